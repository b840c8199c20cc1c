use std::{fmt, time::SystemTime};

use cll_pki::rfc3339;

use crate::Beacon;

/// Whether a host has a beacon, and if not, why. It displays as a line for a log.
///
/// Every state but the first ends by itself once its cause is gone. Meanwhile a service should
/// warn and admit its clients in another way, such as with interactive puzzles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// This is the beacon to build puzzles from.
    Current(Beacon),
    /// No package has been installed or received.
    NoPackage,
    /// There is a package, but no beacon yet that is known to be the newest.
    Synchronising,
    /// This was the last beacon, and it is too old to use.
    Silent(Beacon),
    /// The last package, or its signer's certificate, ended at this time.
    RunOut(SystemTime),
}

impl Status {
    /// The current beacon, if there is one.
    pub fn beacon(self) -> Option<Beacon> {
        match self {
            Self::Current(beacon) => Some(beacon),
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Current(beacon) => write!(f, "beacon {} is current", beacon.index()),
            Self::NoPackage => f.write_str("no fingerprint package has come yet"),
            Self::Synchronising => f.write_str("no current beacon has come yet"),
            Self::Silent(last) => write!(
                f,
                "no new beacon since number {} of {}; check the server, the network and the clock",
                last.index(),
                rfc3339(last.time())
            ),
            Self::RunOut(ended) => write!(
                f,
                "the fingerprint package ran out at {}; waiting for a new one, unless the clock \
                 here is wrong",
                rfc3339(*ended)
            ),
        }
    }
}

/// What a message added to the verifier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heard {
    /// A genuine beacon, newer than any before it.
    Beacon(Beacon),
    /// The last part of a package, which is now installed.
    Package,
    /// A repetition, a piece of a package, or something that is not needed.
    Nothing,
}
