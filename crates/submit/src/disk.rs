//! Hashing and writing files, in constant memory and so that a crash leaves no half of one.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::error::{InFile, Result, invalid};

const BUFFER_LEN: usize = 1 << 18;

/// A SHA-256 hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
        return Err(invalid("not a regular file; pack a folder into one archive")).in_file(path);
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

/// Replaces `path` by what `write` puts into `scratch`, once that is on the disk.
pub(crate) fn replace<T>(
    path: &Path,
    scratch: &Path,
    write: impl FnOnce(&mut File) -> io::Result<T>,
) -> Result<T> {
    let attempt = || {
        let mut file = File::create(scratch)?;
        let written = write(&mut file)?;
        file.sync_all()?;
        drop(file);
        fs::rename(scratch, path)?;
        sync_parent(path).map(|()| written)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(scratch))).in_file(path)
}

/// Makes the name of a new file durable, where the system has a way.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        File::open(parent.unwrap_or(Path::new(".")))?.sync_all()?;
    }
    Ok(())
}

/// Creates a folder that only its owner may enter, unless it exists.
pub(crate) fn private_folder(path: &Path) -> Result {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).and_then(|()| sync_parent(path)).in_file(path)
}

/// Holds `folder` for this process, until the file is closed.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("lock");
    let file = File::create(&path).in_file(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(fs::TryLockError::WouldBlock) => {
            Err(invalid("another osrtlp is working here; stop that one first")).in_file(folder)
        }
        Err(fs::TryLockError::Error(error)) => Err(error).in_file(&path),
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
    parse(&zeroize::Zeroizing::new(cll_pki::files::read_text(path)?)).in_file(path)
}
