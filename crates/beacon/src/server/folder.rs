//! The files of a beacon server.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use cll_pki::{
    Authority, Certificate, KeyType, PrivateKey, Role, Template, TrustBundle,
    files::{self, NewFile},
};
use ring::rand::{SecureRandom, SystemRandom};
use zeroize::Zeroizing;

use super::settings;
use crate::{Error, Generator, Package, Schedule, time};

const CA: &str = "ca.crt";
const CERTIFICATE: &str = "server.crt";
const KEY: &str = "server.key";
const SECRET: &str = "beacons.key";
const SETTINGS: &str = "beacond.toml";
const PACKAGE: &str = "fingerprints.pkg";

/// In `beacons.key`, the text between the version and the hex digits.
const SECRET_LABEL: &str = "-cll-beacon-secret-";
const DAY: Duration = Duration::from_secs(86_400);

/// What [`Folder::create`] sets up.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FolderConfig {
    /// How long each beacon is current; a minute by default.
    pub period: Duration,
    /// How long each published package lasts; 30 days by default.
    pub span: Duration,
    /// The name in the server's certificate.
    pub name: String,
    /// How long that certificate lasts, unless its CA ends sooner; ten years by default.
    pub valid_for: Duration,
    /// A folder with `ca.crt` and `ca.key`. Without it, a CA is made to sign this one certificate
    /// and its key is thrown away.
    pub ca: Option<PathBuf>,
}

impl Default for FolderConfig {
    fn default() -> Self {
        let (period, name) = (Duration::from_secs(60), "beacond".to_owned());
        Self { period, span: 30 * DAY, name, valid_for: 3650 * DAY, ca: None }
    }
}

/// A server's folder, read and checked. Only the package in it ever changes, so copies of it run
/// servers that agree.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    pub(super) generator: Arc<Generator>,
    span: Duration,
    pub(super) trusted_until: SystemTime,
}

impl Folder {
    /// Makes keys and a schedule that starts `now`, and writes the first package. Replaces nothing.
    pub fn create(path: &Path, config: &FolderConfig, now: SystemTime) -> Result<Self, Error> {
        let start = time::system_time(time::since_epoch(now) / 1000 * 1000);
        let schedule = Schedule::new(start, config.period)?;
        let (authority, trust) = authority(config, now)?;
        let key = PrivateKey::generate(KeyType::Ed25519)?;
        let holder = Template::beacon(&config.name);
        let certificate = authority.issue(&holder, key.public_key(), now, config.valid_for)?;
        trust.verify(&certificate, Role::Beacon, now)?;
        let mut secret = Zeroizing::new([0; 32]);
        SystemRandom::new().fill(&mut *secret).map_err(|_| cll_pki::Error::Random)?;

        let (key_text, certificate_text) = (key.to_pem(), certificate.to_pem());
        let package =
            Generator::new(schedule, &secret, certificate, key)?.package(1, config.span)?;
        let digits = Zeroizing::new(hex::encode(&secret[..]));
        let secret_text = Zeroizing::new(["1", SECRET_LABEL, &digits, "\n"].concat());
        if path.join(PACKAGE).exists() {
            return Err(cll_pki::Error::Exists.in_file(&path.join(PACKAGE)).into());
        }
        files::create_all(
            path,
            &[
                NewFile::secret(KEY, &key_text),
                NewFile::secret(SECRET, &secret_text),
                NewFile::public(CERTIFICATE, &certificate_text),
                NewFile::public(CA, &trust.to_pem()),
                NewFile::public(SETTINGS, &settings::text(schedule, config.span)),
            ],
        )?;
        let folder = Self::open(path, now)?;
        folder.replace_package(&package)?;
        Ok(folder)
    }

    /// Reads a folder whose certificate is valid `now`.
    pub fn open(path: &Path, now: SystemTime) -> Result<Self, Error> {
        let file = |name| path.join(name);
        if !file(SETTINGS).try_exists().unwrap_or(true) {
            let cause = format!("there is no {SETTINGS} here; make the folder with `beacond init`");
            return Err(Error::Setting(cause).in_file(path));
        }
        let (schedule, span) = settings::parse(&files::read_text(&file(SETTINGS))?)
            .map_err(|error| error.in_file(&file(SETTINGS)))?;
        let certificate = Certificate::load(&file(CERTIFICATE))?;
        let trusted_until = TrustBundle::load(&file(CA))?
            .verify(&certificate, Role::Beacon, now)
            .map_err(|error| Error::from(error).in_file(&file(CERTIFICATE)))?;
        let (secret, key) = (read_secret(&file(SECRET))?, PrivateKey::load(&file(KEY))?);
        let generator = Generator::new(schedule, &secret, certificate, key)
            .map_err(|error| error.in_file(&file(KEY)))?;
        generator.due_metadata(1, span).map_err(|error| error.in_file(&file(SETTINGS)))?;
        Ok(Self { path: path.to_owned(), generator: Arc::new(generator), span, trusted_until })
    }

    /// Where the folder at `path` keeps the package that hosts should be given.
    pub fn package_file(path: &Path) -> PathBuf {
        path.join(PACKAGE)
    }

    /// Where the folder at `path` keeps the CA certificates that hosts must trust.
    pub fn trust_file(path: &Path) -> PathBuf {
        path.join(CA)
    }

    /// The server's secrets.
    pub fn generator(&self) -> &Arc<Generator> {
        &self.generator
    }

    /// The first and last beacon of the package that is due while `index` is current.
    pub(super) fn due_package(&self, index: u32) -> Result<(u32, u32), Error> {
        self.generator
            .due_metadata(index, self.span)
            .map(|metadata| (metadata.first, metadata.last))
    }

    /// Brings the package file up to date for beacon `index`.
    pub(super) fn publish(&self, index: u32) -> Result<(), Error> {
        let due = self.generator.due_metadata(index, self.span)?;
        match Package::load(&self.path.join(PACKAGE)) {
            Ok(old) if old.metadata == due && old.certificate == *self.generator.certificate() => {
                return Ok(());
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("signing the package again, because {error}"),
        }
        let package = self.generator.sign(due)?;
        self.replace_package(&package)?;
        tracing::info!(
            "signed the package of beacons {} to {}, which lasts until {}",
            due.first,
            due.last,
            cll_pki::rfc3339(package.ends())
        );
        Ok(())
    }

    /// Readers, and other servers on the same folder, see the old file or the new one.
    fn replace_package(&self, package: &Package) -> Result<(), Error> {
        let path = self.path.join(PACKAGE);
        files::replace(&path, package.to_bytes(), false)?;
        // The package is meant to be published, whatever the umask.
        fs::set_permissions(&path, Permissions::from_mode(0o644))
            .map_err(|cause| Error::io("make it readable", cause).in_file(&path))
    }
}

fn authority(config: &FolderConfig, now: SystemTime) -> Result<(Authority, TrustBundle), Error> {
    if let Some(folder) = &config.ca {
        let authority = Authority::load(&folder.join(CA), &folder.join("ca.key"))?;
        return Ok((authority, TrustBundle::load(&folder.join(CA))?));
    }
    let key = PrivateKey::generate(KeyType::Ed25519)?;
    let authority = Authority::create("beacond CA", key, now, config.valid_for)?;
    let trust = TrustBundle::new([authority.certificate().clone()])?;
    Ok((authority, trust))
}

fn read_secret(path: &Path) -> Result<Zeroizing<[u8; 32]>, Error> {
    let (text, mut secret) = (Zeroizing::new(files::read_text(path)?), Zeroizing::new([0; 32]));
    let (version, digits) = text.trim().split_once(SECRET_LABEL).unwrap_or_default();
    let digits = match version.parse() {
        Ok(1) => digits,
        Ok(other) => return Err(Error::Version(other).in_file(path)),
        Err(_) => "",
    };
    hex::decode_to_slice(digits, &mut *secret).map_err(|_| {
        let cause = "not a beacon secret, or a damaged one; restore it, or make a new folder";
        Error::Setting(cause.to_owned()).in_file(path)
    })?;
    Ok(secret)
}
