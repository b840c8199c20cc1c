use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cll_pki::rfc3339;
use humantime::format_duration;

use crate::metadata::MAX_SPAN;

/// Why a package, a setting or a socket cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A period is outside its limits.
    #[error(
        "{} cannot be a period; use whole milliseconds, from 100ms to 1d",
        format_duration(*.0)
    )]
    Period(Duration),
    /// A span has too few or too many periods.
    #[error(
        "a span of {} does not suit a period of {}; make it 2 to {MAX_SPAN} periods long",
        format_duration(*span),
        format_duration(*period)
    )]
    #[non_exhaustive]
    Span {
        /// The span that was asked for.
        span: Duration,
        /// The schedule's period.
        period: Duration,
    },
    /// The bytes do not begin as a package does.
    #[error("not a fingerprint package; use the server's fingerprints.pkg")]
    NotPackage,
    /// A file has this format version, which is not supported.
    #[error("it has format version {0}, and this program reads version 1; upgrade the program")]
    Version(u32),
    /// A package is damaged in this way.
    #[error("the package is damaged: {0}; copy it from the server again")]
    Damaged(&'static str),
    /// A package has expired.
    #[error(
        "the package has expired: it ran out at {} and the time here is {}; copy the server's \
         present one, or correct the clock",
        rfc3339(*ended),
        rfc3339(*now)
    )]
    Expired {
        /// When its last beacon was replaced.
        ended: SystemTime,
        /// The time here.
        now: SystemTime,
    },
    /// The signer's certificate is refused.
    #[error("the beacon server is not trusted: {0}")]
    Untrusted(#[from] cll_pki::VerifyError),
    /// A certificate or header failed its [`Check`](crate::Check).
    #[error("a certificate or header from the network is forged or damaged")]
    Forged,
    /// A setting cannot be used. The text is for people, and may change.
    #[error("{0}")]
    Setting(String),
    /// A key or a certificate cannot be read or made.
    #[error(transparent)]
    Pki(#[from] cll_pki::Error),
    /// A file or a socket failed.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was tried, in words.
        action: String,
        /// The system's error.
        cause: io::Error,
    },
    /// A network interface cannot be used.
    #[error(transparent)]
    Link(Box<dyn std::error::Error + Send + Sync>),
    /// Another error, with the file that it is about.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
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
    pub(crate) fn check_multicast(group: std::net::SocketAddr) -> Result<(), Self> {
        if group.ip().is_multicast() && group.port() != 0 {
            return Ok(());
        }
        Err(Self::Setting(format!(
            "{group} is not a multicast group and port; write it like 239.255.7.208:7208 or \
             [ff15::7d0]:7208"
        )))
    }

    #[cfg(any(feature = "tokio", feature = "server"))]
    pub(crate) fn check_broadcast_port(port: u16) -> Result<(), Self> {
        if port != 0 {
            return Ok(());
        }
        Err(Self::Setting("nothing can be broadcast to port 0; use one like 7208".to_owned()))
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

/// Why a message, or the beacon that a client names, is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The message's length or padding is wrong.
    #[error("it has the wrong length or padding")]
    Malformed,
    /// The message's version or kind is unknown.
    #[error("its version or kind is unknown")]
    Unsupported,
    /// No package here has the beacon's fingerprint.
    #[error("no package here covers it")]
    NotCovered,
    /// The message is further from the time here than the skew allows.
    #[error("it is too far from the time here: a clock is wrong, or it is a replay")]
    OutsideWindow,
    /// The message does not match its fingerprint or digest.
    #[error("it does not match its fingerprint")]
    Forged,
    /// The beacon is older than the previous beacon.
    #[error("it is neither the current nor the previous beacon")]
    Outdated,
    /// The beacon comes from an older server than the one that is followed.
    #[error("it comes from an older server than the one that is followed")]
    OtherServer,
    /// The message's hash puzzle has fewer zero bits than are demanded.
    #[error("its hash puzzle is too easy")]
    TooEasy,
    /// This host has no current beacon to judge by.
    #[error("there is no current beacon here")]
    NoBeacon,
}
