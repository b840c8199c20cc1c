//! Hashing and writing files, in constant memory and so that a crash leaves no partial file.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cll_pki::files::{read_text, sync_parent};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::error::{InFile, Result, invalid};

const BUFFER_LEN: usize = 1 << 18;

/// A SHA-256 hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut context = Context::new(&SHA256);
        context.update(bytes);
        context.into()
    }

    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        copy(open(path)?, io::sink()).in_file(path)
    }
}

impl From<Context> for Digest {
    fn from(context: Context) -> Self {
        Self(context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// Opens a regular file. A pipe or a device might never end.
pub(crate) fn open(path: &Path) -> Result<File> {
    if !fs::metadata(path).in_file(path)?.is_file() {
        return Err(invalid("not a regular file; check the path")).in_file(path);
    }
    File::open(path).in_file(path)
}

/// Copies everything, and returns the hash of what was written.
pub(crate) fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<Digest> {
    let (mut context, mut buffer) = (Context::new(&SHA256), vec![0; BUFFER_LEN]);
    loop {
        let len = match from.read(&mut buffer) {
            Ok(0) => return Ok(context.into()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        context.update(&buffer[..len]);
        to.write_all(&buffer[..len])?;
    }
}

/// Creates a folder that only its owner may enter, unless it exists.
pub(crate) fn private_folder(path: &Path) -> Result {
    if path.is_dir() {
        return Ok(());
    }
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).and_then(|()| sync_parent(path)).in_file(path)?;
    protect_secrets_in(path)
}

/// Does nothing here, since each secret file has a mode of its own.
#[cfg(not(windows))]
pub(crate) fn protect_secrets_in(_folder: &Path) -> Result {
    Ok(())
}

/// Files inherit their folder's access list, so this gives the folder to the user and the system.
#[cfg(windows)]
pub(crate) fn protect_secrets_in(folder: &Path) -> Result {
    use windows_permissions::{
        LocalBox, SecurityDescriptor,
        constants::{SeObjectType, SecurityInformation},
        utilities::current_process_sid,
        wrappers::SetNamedSecurityInfo,
    };
    const ERROR_NOT_SUPPORTED: i32 = 50;

    let restrict = || {
        let user = current_process_sid()?;
        let descriptor: LocalBox<SecurityDescriptor> =
            format!("D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)").parse()?;
        let parts = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
        let kind = SeObjectType::SE_FILE_OBJECT;
        SetNamedSecurityInfo(folder, kind, parts, None, None, descriptor.dacl(), None)
    };
    match restrict() {
        Err(error) if error.raw_os_error() == Some(ERROR_NOT_SUPPORTED) => {
            tracing::warn!("{}: this drive cannot keep files from other users", folder.display());
            Ok(())
        }
        outcome => outcome.in_file(folder),
    }
}

/// Gives `path` to the owner of `folder`. A server that runs as a user of its own can then open
/// what root has added to its folder. For anyone but root this changes nothing.
pub(crate) fn give_to_owner_of(folder: &Path, path: &Path) {
    #[cfg(unix)]
    if let Ok(folder) = fs::metadata(folder) {
        use std::os::unix::fs::{MetadataExt, lchown};
        let _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
    #[cfg(not(unix))]
    let _ = (folder, path);
}

/// Locks `folder` for this process until the file is closed, unless another process has the lock.
pub(crate) fn try_lock(folder: &Path) -> Result<Option<File>> {
    let path = folder.join("lock");
    let file = File::options().write(true).create(true).truncate(false).open(&path);
    let file = file.in_file(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error).in_file(&path),
    }
}

pub(crate) fn lock(folder: &Path) -> Result<File> {
    let taken = || invalid("another osrtlp is working here; stop that one first");
    try_lock(folder)?.ok_or_else(taken).in_file(folder)
}

/// The entries of a folder, sorted by name.
pub(crate) fn list(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).in_file(folder)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}

/// Such as `2.5 MB`.
pub(crate) fn size_text(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".to_owned(),
        0..1000 => format!("{bytes} bytes"),
        1000..1_000_000 => format!("{} kB", (bytes / 100) as f64 / 10.0),
        _ => format!("{} MB", (bytes / 100_000) as f64 / 10.0),
    }
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Reads a text file of up to 1 MiB as people save it, and names it in any error.
pub(crate) fn load<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    open(path)?;
    parse(&zeroize::Zeroizing::new(read_text(path)?)).in_file(path)
}
