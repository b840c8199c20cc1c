use std::{fmt::Display, path::Path};

/// What went wrong, in a message that names the file or value, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl From<cll_linux::Error> for Error {
    fn from(error: cll_linux::Error) -> Self {
        Self::new(error)
    }
}

impl From<cll_pki::Error> for Error {
    fn from(error: cll_pki::Error) -> Self {
        Self::new(error)
    }
}

impl From<cll_pki::FileError> for Error {
    fn from(error: cll_pki::FileError) -> Self {
        Self::new(error)
    }
}

pub(crate) trait InFile<T> {
    /// Names the file that the error is about.
    fn in_file(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error(format!("{}: {cause}", path.display())))
    }
}

/// Returns an [`Error`] with a formatted message.
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::Error::new(format_args!($($message)+)))
    };
}
pub(crate) use fail;
