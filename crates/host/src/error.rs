use std::{fmt::Display, io, path::Path};

/// What went wrong, in a message that names the file or value, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The causes that a caller in this crate acts on. No code looks into the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// A file's permissions, or Landlock, refused access.
    FileAccessDenied,
    /// The raw interface's MTU is too small for a handshake or for IPv6.
    MtuTooSmall,
    Other,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.kind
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
        match &error.cause {
            cll_pki::Error::Io(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Self::of_kind(ErrorKind::FileAccessDenied, error)
            }
            _ => Self::new(error),
        }
    }
}

pub(crate) trait InFile<T> {
    /// Names the file that the error is about.
    fn in_file(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::new(format_args!("{}: {cause}", path.display())))
    }
}

/// Returns an [`Error`] with a formatted message.
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::error::Error::new(format_args!($($message)+)))
    };
}
pub(crate) use fail;
