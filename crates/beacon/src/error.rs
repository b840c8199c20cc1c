use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use humantime::format_duration;

use crate::{terms::MAX_SPAN, time::rfc3339};

/// Why a package, a setting or a socket cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum Error {
    #[error(
        "{} cannot be a period; use whole milliseconds, from 100ms to 1d",
        format_duration(*.0)
    )]
    Period(Duration),
    #[error(
        "a span of {} does not suit a period of {}; make it 2 to {MAX_SPAN} periods long",
        format_duration(*span),
        format_duration(*period)
    )]
    Span { span: Duration, period: Duration },
    #[error("not a fingerprint package; use the server's fingerprints.pkg")]
    NotPackage,
    #[error("it has format version {0}, and this program reads version 1; upgrade the program")]
    Version(u32),
    #[error("the package is damaged: {0}; copy it from the server again")]
    Damaged(&'static str),
    #[error(
        "the package has expired: it ran out at {} and the time here is {}; copy the server's \
         present one, or correct the clock",
        rfc3339(ended),
        rfc3339(now)
    )]
    Expired { ended: SystemTime, now: SystemTime },
    #[error("the beacon server is not trusted: {0}")]
    Untrusted(#[from] cll_pki::VerifyError),
    #[error("a certificate or header from the network is forged or damaged")]
    Forged,
    #[error("{0}")]
    Setting(String),
    #[error(transparent)]
    Pki(#[from] cll_pki::Error),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error(transparent)]
    Link(Box<dyn std::error::Error + Send + Sync>),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
}

impl Error {
    /// Names the file that this error is about.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        Self::File { path: path.to_owned(), cause: Box::new(self) }
    }

    pub(crate) fn io(action: impl ToString, cause: io::Error) -> Self {
        Self::Io { action: action.to_string(), cause }
    }

    #[cfg(any(feature = "tokio", feature = "server"))]
    pub(crate) fn unless_multicast(group: std::net::SocketAddr) -> Result<(), Self> {
        if group.ip().is_multicast() && group.port() != 0 {
            return Ok(());
        }
        Err(Self::Setting(format!(
            "{group} is not a multicast group and port; write it like 239.255.7.208:7208 or \
             [ff15::7d0]:7208"
        )))
    }

    #[cfg(any(all(feature = "tokio", feature = "linux"), feature = "server"))]
    pub(crate) fn link(cause: cll_linux::Error) -> Self {
        Self::Link(cause.into())
    }
}

impl From<cll_pki::FileError> for Error {
    fn from(error: cll_pki::FileError) -> Self {
        Self::Pki(error.cause).in_file(&error.path)
    }
}

/// Why a message, or the beacon that a client names, is turned down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum Refusal {
    #[error("it has the wrong length or padding")]
    Malformed,
    #[error("its version or kind is unknown")]
    Unsupported,
    #[error("no package here covers it")]
    NotCovered,
    #[error("it is too far from the time here: a clock is wrong, or it is a replay")]
    OutsideWindow,
    #[error("it does not match its fingerprint")]
    Forged,
    #[error("it is neither the current nor the previous beacon")]
    Outdated,
    #[error("it comes from an older server than the one that is followed")]
    OtherServer,
    #[error("its hash puzzle is too easy")]
    TooEasy,
    #[error("there is no current beacon here")]
    NoBeacon,
}
