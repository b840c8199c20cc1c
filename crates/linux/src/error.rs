use std::io;

/// A call into the kernel that has failed, and what it was meant to do.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}{}", self.advice())]
pub struct Error {
    action: String,
    cause: io::Error,
}

impl Error {
    fn advice(&self) -> &'static str {
        match self.cause.kind() {
            io::ErrorKind::PermissionDenied => "; run as root",
            _ => "",
        }
    }

    /// Whether the interface in question no longer exists.
    pub fn is_link_gone(&self) -> bool {
        matches!(self.errno(), Some(libc::ENXIO | libc::ENODEV))
    }

    pub(crate) fn errno(&self) -> Option<i32> {
        self.cause.raw_os_error()
    }
}

pub(crate) trait Doing<T> {
    /// Names the action, in words that follow "cannot".
    fn doing(self, action: impl ToString) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl ToString) -> Result<T, Error> {
        self.map_err(|cause| Error { action: action.to_string(), cause: cause.into() })
    }
}

/// Treats the listed error numbers as success: they say that the work is done already.
pub(crate) fn unless_done(result: Result<(), Error>, errnos: &[i32]) -> Result<(), Error> {
    match result {
        Err(error) if error.errno().is_some_and(|errno| errnos.contains(&errno)) => Ok(()),
        other => other,
    }
}
