//! Reading files as people save them, and writing them whole or not at all.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use ring::rand::{self, SystemRandom};
use zeroize::Zeroizing;

use crate::{Error, FileError};

/// The largest file that [`read_text`] reads.
const MAX_LEN: u64 = 1 << 20;

/// Reads up to 1 MiB of UTF-8, or of UTF-16 with a byte order mark, and drops the mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    read_text_up_to(path, MAX_LEN)
}

pub(crate) fn read_text_up_to(path: &Path, max_len: u64) -> Result<String, FileError> {
    let read = || {
        let file = File::open(path)?;
        // Sized once, so that growing leaves no copy of a key behind.
        let capacity = file.metadata()?.len().min(max_len) as usize + 1;
        let mut bytes = Zeroizing::new(Vec::with_capacity(capacity));
        if file.take(max_len + 1).read_to_end(&mut bytes)? as u64 > max_len {
            return Err(Error::FileTooLarge(max_len));
        }
        // Our formats are ASCII, so bytes of a legacy code page can only be in comments.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') { Err(Error::NotText) } else { Ok(text.into_owned()) }
    };
    read().map_err(|error| error.in_file(path))
}

pub(crate) fn load<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, Error>,
) -> Result<T, FileError> {
    parse(&Zeroizing::new(read_text(path)?)).map_err(|error| error.in_file(path))
}

/// A file for [`create_all`] to write.
#[derive(Clone, Copy)]
pub struct NewFile<'a> {
    name: &'a str,
    text: &'a str,
    secret: bool,
}

impl<'a> NewFile<'a> {
    /// A file that anyone may read.
    pub fn public(name: &'a str, text: &'a str) -> Self {
        Self { name, text, secret: false }
    }

    /// A file that only its owner may read.
    pub fn secret(name: &'a str, text: &'a str) -> Self {
        Self { name, text, secret: true }
    }
}

/// Creates a file that must not exist, fills it and syncs it. A failure leaves no file.
#[cfg_attr(
    not(unix),
    expect(unused_variables, reason = "there a file has its folder's access list")
)]
fn create<T>(
    path: &Path,
    secret: bool,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if secret { 0o600 } else { 0o644 });
    let mut file = options.open(path)?;
    let filled = fill(&mut file).and_then(|filled| file.sync_all().map(|()| filled));
    drop(file);
    filled.inspect_err(|_| _ = fs::remove_file(path))
}

/// Creates `folder` if needed and writes all of `files` into it, or none. Replaces nothing.
pub fn create_all(folder: &Path, files: &[NewFile<'_>]) -> Result<(), FileError> {
    fs::create_dir_all(folder).map_err(|error| Error::Io(error).in_file(folder))?;
    for (index, file) in files.iter().enumerate() {
        let path = folder.join(file.name);
        if let Err(error) = create(&path, file.secret, |new| new.write_all(file.text.as_bytes())) {
            for created in &files[..index] {
                let _ = fs::remove_file(folder.join(created.name));
            }
            let exists = error.kind() == io::ErrorKind::AlreadyExists;
            return Err(if exists { Error::Exists } else { Error::Io(error) }.in_file(&path));
        }
    }
    Ok(())
}

/// Writes or replaces `path` in one step: a crash or a full disk leaves the old file whole.
///
/// Only its owner may read a `secret` file. A symbolic link stays, and its target is replaced.
pub fn replace(path: &Path, bytes: impl AsRef<[u8]>, secret: bool) -> Result<(), FileError> {
    let write = || {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let suffix = rand::generate(&SystemRandom::new()).map_err(|_| Error::Random)?.expose();
        let scratch =
            target.with_added_extension(format!("{:016x}.tmp", u64::from_ne_bytes(suffix)));
        Ok(replace_via(&target, &scratch, secret, |file| file.write_all(bytes.as_ref()))?)
    };
    write().map_err(|error: Error| error.in_file(path))
}

/// Like [`replace`], with contents that `fill` streams into the file `scratch`, which is then
/// renamed to `path`. No symbolic link is followed.
///
/// What a crash left at `scratch` is removed first, so only one writer may use that name.
#[doc(hidden)] // no part of the API
pub fn replace_via<T>(
    path: &Path,
    scratch: &Path,
    secret: bool,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let _ = fs::remove_file(scratch);
    let filled = create(scratch, secret, fill)?;
    fs::rename(scratch, path).inspect_err(|_| _ = fs::remove_file(scratch))?;
    sync_parent(path).map(|()| filled)
}

/// Files that are on the disk under temporary names. Dropping this removes them.
///
/// Every file is written before any is renamed, so a full disk changes nothing. No symbolic link is
/// followed.
#[derive(Debug)]
#[doc(hidden)] // no part of the API
pub struct Staged {
    /// Each temporary path, and the path that it is to replace.
    renames: Vec<(PathBuf, PathBuf)>,
}

impl Staged {
    /// Writes each of `files` as `.NAME.new` in `folder`.
    pub fn write(folder: &Path, files: &[NewFile<'_>]) -> Result<Self, FileError> {
        let names: Vec<_> = files.iter().map(|file| format!(".{}.new", file.name)).collect();
        let scratch: Vec<_> =
            files.iter().zip(&names).map(|(file, name)| NewFile { name, ..*file }).collect();
        names.iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        create_all(folder, &scratch)?;
        let paths = |(file, name): (&NewFile<'_>, _)| (folder.join(name), folder.join(file.name));
        Ok(Self { renames: files.iter().zip(&names).map(paths).collect() })
    }

    /// Gives the files their names, in the order in which they were listed.
    pub fn commit(self) -> Result<(), FileError> {
        self.renames.iter().try_for_each(|(scratch, path)| {
            let renamed = fs::rename(scratch, path).and_then(|()| sync_parent(path));
            renamed.map_err(|error| Error::Io(error).in_file(path))
        })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.renames.iter().for_each(|(scratch, _)| _ = fs::remove_file(scratch));
    }
}

/// Makes the name of a new file or folder durable, where the system has a way.
#[doc(hidden)] // no part of the API
pub fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        File::open(parent.unwrap_or(Path::new(".")))?.sync_all()?;
    }
    Ok(())
}
