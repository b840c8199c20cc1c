//! Why a gate cannot be set up, and why a client did not get through one.

use std::{io, net::SocketAddr, ops::RangeInclusive, time::Duration};

use crate::Refusal;

/// Why a gate, a proxy or a key could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is outside its limits, or does not fit another.
    #[error("{0}")]
    Setting(String),
    /// A port cannot be opened.
    #[error("cannot listen on {address}: {cause}; choose a free port on an address of this host")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The server or the gate has no address.
    #[error("cannot resolve {address:?}: {cause}; write it like 127.0.0.1:4443 or example.org:443")]
    #[non_exhaustive]
    Resolve {
        /// The `host:port` as it was given.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A file of keys or secrets cannot be read or written, or holds something else. The text
    /// names it.
    #[error("{0}")]
    KeyFile(String),
    /// The scheme cannot prove the work asked for, or a key cannot be made.
    #[error(transparent)]
    Puzzles(#[from] cll_puzzles::Error),
}

/// Why a client did not get through a gate.
///
/// A [`ClientStream`](crate::ClientStream) returns it inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The gate turned the connection away.
    #[error("the gate refused: {0}")]
    Refused(Refusal),
    /// The gate turned the connection away, for a reason from a later version.
    #[error("the gate refused for a reason, number {0}, that this version does not know")]
    UnknownRefusal(u8),
    /// The reply was not a gate's message.
    #[error("the server is not a gate of this version; check the address, or connect directly")]
    NotAGate,
    /// What was written first is not a ClientHello.
    #[error("the client did not start with a TLS ClientHello; is it using https?")]
    NotTls,
    /// Solving took longer than the [`budget`](crate::ConnectorConfig::budget).
    #[error("the puzzle was not solved within the budget of {0:?}; allow more, or try later")]
    OverBudget(Duration),
    /// The puzzle is absurdly hard, or its solution cannot be signed.
    #[error("cannot solve the gate's puzzle: {0}")]
    Unsolvable(cll_puzzles::Error),
    /// The gate was silent for the [`timeout`](crate::ConnectorConfig::timeout).
    #[error("the gate did not answer in time")]
    TimedOut,
    /// The stream underneath failed.
    #[error("the connection to the gate failed: {0}")]
    Io(#[from] io::Error),
}

impl From<ConnectError> for io::Error {
    fn from(error: ConnectError) -> Self {
        let kind = match &error {
            ConnectError::Refused(_) | ConnectError::UnknownRefusal(_) => {
                io::ErrorKind::ConnectionRefused
            }
            ConnectError::OverBudget(_) | ConnectError::TimedOut => io::ErrorKind::TimedOut,
            ConnectError::Io(cause) => cause.kind(),
            _ => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}

pub(crate) fn check_range<T: PartialOrd + std::fmt::Debug>(
    what: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (min, max) = range.into_inner();
    Err(Error::Setting(format!("{what} is {value:?}, but must be from {min:?} to {max:?}")))
}

/// From a millisecond to 30 days, so that adding it to an instant cannot overflow.
pub(crate) fn check_timeout(what: &str, timeout: Duration) -> Result<(), Error> {
    check_range(what, timeout, Duration::from_millis(1)..=Duration::from_secs(30 * 86_400))
}
