//! Reading files as people save them, and writing files that must not replace others.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::Path,
};

use zeroize::Zeroizing;

use crate::{Error, FileError};

/// The largest file that [`read_text`] reads.
const MAX_LEN: u64 = 1 << 20;

/// Reads up to 1 MiB of UTF-8, or of UTF-16 with a byte order mark, and drops the mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let read = || {
        let file = File::open(path)?;
        // Sized once, so that growing leaves no copy of a key behind.
        let capacity = file.metadata()?.len().min(MAX_LEN) as usize + 1;
        let mut bytes = Zeroizing::new(Vec::with_capacity(capacity));
        if file.take(MAX_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_LEN {
            return Err(Error::FileTooLarge(MAX_LEN));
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

    fn create(&self, path: &Path) -> Result<(), Error> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if self.secret { 0o600 } else { 0o644 },
        );
        let mut file = options.open(path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::Exists,
            _ => Error::Io(error),
        })?;
        let written = file.write_all(self.text.as_bytes()).and_then(|()| file.sync_all());
        if written.is_err() {
            let _ = fs::remove_file(path);
        }
        Ok(written?)
    }
}

/// Creates `folder` if needed and writes all of `files` into it, or none. Replaces nothing.
pub fn create_all(folder: &Path, files: &[NewFile<'_>]) -> Result<(), FileError> {
    fs::create_dir_all(folder).map_err(|error| Error::Io(error).in_file(folder))?;
    for (index, file) in files.iter().enumerate() {
        let path = folder.join(file.name);
        if let Err(error) = file.create(&path) {
            for created in &files[..index] {
                let _ = fs::remove_file(folder.join(created.name));
            }
            return Err(error.in_file(&path));
        }
    }
    Ok(())
}
