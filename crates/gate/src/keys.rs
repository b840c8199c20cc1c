//! The files that hold clients' keys and replicas' secrets.
//!
//! Each is text with one entry to a line: a label with its version, the value in hex, and an
//! optional comment. Blank lines and those that start with `#` are skipped, so lists can be joined
//! with `cat`. A file holds at most 1 MiB.

use std::path::Path;

use cll_pki::{
    FileError,
    files::{self, NewFile},
};
use cll_puzzles::{
    ModulusSize,
    admission::Secret,
    fvds::{SigningKey, VerifyingKey},
};
use zeroize::Zeroizing;

use crate::Error;

/// The name of a client's private key in the folder of [`create_client`].
pub const CLIENT_KEY_FILE: &str = "client.key";
/// The name of its public key.
pub const CLIENT_PUBLIC_FILE: &str = "client.pub";
/// The name of the secret in the folder of [`create_secret`].
pub const SECRET_FILE: &str = "gate.secret";

const PRIVATE: Kind = Kind { label: "cll-gate-private-1", file: CLIENT_KEY_FILE };
const PUBLIC: Kind = Kind { label: "cll-gate-public-1", file: CLIENT_PUBLIC_FILE };
const SECRET: Kind = Kind { label: "cll-gate-secret-1", file: SECRET_FILE };

/// Makes a client's key and writes both halves into `folder`. Replaces nothing.
pub fn create_client(folder: &Path, size: ModulusSize) -> Result<SigningKey, Error> {
    let key = SigningKey::generate(size)?;
    let (private, public) =
        (PRIVATE.line(&key.to_bytes()), PUBLIC.line(&key.verifying_key().to_bytes()));
    let both = [NewFile::secret(PRIVATE.file, &private), NewFile::public(PUBLIC.file, &public)];
    files::create_all(folder, &both).map_err(unusable)?;
    Ok(key)
}

/// Makes a secret for replicas to share and writes it into `folder`. Replaces nothing.
pub fn create_secret(folder: &Path) -> Result<(), Error> {
    let line = SECRET.line(Secret::generate()?.as_bytes());
    files::create_all(folder, &[NewFile::secret(SECRET.file, &line)]).map_err(unusable)
}

/// Reads a client's private key.
pub fn load_client_key(path: &Path) -> Result<SigningKey, Error> {
    let keys = PRIVATE.load(path, |bytes| SigningKey::from_bytes(bytes).ok())?;
    match <[_; 1]>::try_from(keys) {
        Ok([key]) => Ok(key),
        Err(keys) => Err(PRIVATE.miscount(path, keys.len(), "one")),
    }
}

/// Reads a list of clients' public keys, which may be empty.
pub fn load_clients(path: &Path) -> Result<Vec<VerifyingKey>, Error> {
    PUBLIC.load(path, |bytes| VerifyingKey::from_bytes(bytes).ok())
}

/// Reads from one to eight secrets. A gate issues puzzles under the first and accepts all.
pub fn load_secrets(path: &Path) -> Result<Vec<Secret>, Error> {
    let secrets = SECRET.load(path, |bytes| bytes.try_into().ok().map(Secret::from_bytes))?;
    match secrets.len() {
        1..=8 => Ok(secrets),
        count => Err(SECRET.miscount(path, count, "from one to eight")),
    }
}

struct Kind {
    label: &'static str,
    file: &'static str,
}

impl Kind {
    fn line(&self, value: &[u8]) -> Zeroizing<String> {
        Zeroizing::new([self.label, " ", &Zeroizing::new(hex::encode(value)), "\n"].concat())
    }

    fn load<T>(&self, path: &Path, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Vec<T>, Error> {
        let text = Zeroizing::new(files::read_text(path).map_err(unusable)?);
        let lines = text.lines().zip(1..).flat_map(|(line, number)| {
            // A lone CR ends a line too; else a key after a comment would be lost in it.
            line.split('\r').map(move |line| (line, number))
        });
        let entries = lines.filter_map(|(line, number)| {
            let entry = self.entry(line, &parse).transpose()?;
            Some(entry.map_err(|problem| key_file_error(path, format!("line {number} {problem}"))))
        });
        entries.collect()
    }

    /// No error quotes the line, which may hold a secret.
    fn entry<T>(
        &self,
        line: &str,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, String> {
        // Joining files leaves byte order marks in the middle.
        let words = line.split(|c: char| c.is_whitespace() || c == '\u{feff}');
        let mut words = words.filter(|word| !word.is_empty());
        let Some(label) = words.next().filter(|word| !word.starts_with('#')) else {
            return Ok(None);
        };
        if label != self.label {
            let (label, file) = (self.label, self.file);
            return Err(format!(
                "does not start with {label}; use a {file} from `cll-gate keygen`"
            ));
        }
        let value = words.next().and_then(|word| hex::decode(word).ok()).map(Zeroizing::new);
        if words.any(|word| word.contains(self.label)) {
            return Err("has two entries; put each on a line of its own".to_owned());
        }
        let entry = value.and_then(|value| parse(&value));
        entry.map(Some).ok_or_else(|| "is damaged or cut short; copy it again".to_owned())
    }

    fn miscount(&self, path: &Path, count: usize, wanted: &str) -> Error {
        key_file_error(path, format!("it has {count} lines of {}, but needs {wanted}", self.label))
    }
}

fn key_file_error(path: &Path, problem: String) -> Error {
    Error::KeyFile(format!("{}: {problem}", path.display()))
}

fn unusable(cause: FileError) -> Error {
    Error::KeyFile(cause.to_string())
}
