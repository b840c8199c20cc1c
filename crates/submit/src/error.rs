//! The crate's one error type.

use std::{fmt::Display, io, path::Path};

use crate::name::printable;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why something failed, in words that name the file or value, the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: Kind,
    message: String,
}

/// The class of an error, which decides the HTTP status and whether an upload is retried soon.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Invalid,
    Forbidden,
    NotFound,
    Stalled,
    TooLarge,
    /// A configured quota is used up.
    Full,
    /// The disk is full. The message names a path, so it is for the log alone.
    DiskFull,
    /// A change looks like a typing mistake, and is made only when it is confirmed.
    Unconfirmed,
    /// Something answered an upload, but not the submission server.
    Misdirected,
    /// The program's own fault, whose details are for the log alone.
    Internal,
}

impl Error {
    /// Whether the refused change would be made if it were confirmed.
    #[doc(hidden)] // no part of the API
    pub fn needs_confirmation(&self) -> bool {
        self.kind == Kind::Unconfirmed
    }
}

impl Kind {
    /// Removes control characters, since messages quote untrusted text and end up on terminals.
    pub(crate) fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: printable(&message.to_string()) }
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    Kind::Invalid.because(message)
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of our own errors may have passed through a function that returns `io::Result`.
        let error = match error.downcast() {
            Ok(own) => return own,
            Err(error) => error,
        };
        let (kind, fix) = match error.kind() {
            io::ErrorKind::NotFound => (Kind::Internal, "; check the path"),
            io::ErrorKind::PermissionDenied => (Kind::Internal, "; check its permissions"),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                (Kind::DiskFull, "; free some space")
            }
            _ => (Kind::Internal, ""),
        };
        kind.because(format!("{error}{fix}"))
    }
}

macro_rules! conversions {
    ($($source:ty => $kind:ident,)*) => { $(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Kind::$kind.because(error)
            }
        }
    )* };
}

conversions! {
    cll_pki::Error => Invalid,
    cll_pki::FileError => Invalid,
    cll_pki::VerifyError => Invalid,
    cll_puzzles::Error => Invalid,
}

/// Puts a file's name before an error.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let Error { kind, message } = error.into();
            kind.because(format!("{}: {message}", path.display()))
        })
    }
}

/// Converts the ZIP library's error, and keeps its type out of our API.
pub(crate) fn zip_error(error: zip::result::ZipError) -> Error {
    match error {
        zip::result::ZipError::Io(error) => error.into(),
        other => invalid(other),
    }
}

/// Marks another library's failure as no fault of the input, and keeps its type out of our API.
pub(crate) fn internal(cause: impl Display) -> Error {
    Kind::Internal.because(cause)
}
