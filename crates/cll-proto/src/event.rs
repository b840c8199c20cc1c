use std::fmt;

use cll_pki::{Mac, VerifyError};

use crate::DropReason;

/// Something worth a line in a log. It displays as that line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// An association began.
    #[non_exhaustive]
    Established {
        /// The peer's certified name.
        name: String,
        /// The peer's MAC.
        mac: Mac,
    },
    /// An association ended.
    #[non_exhaustive]
    Closed {
        /// The peer's certified name.
        name: String,
        /// The peer's MAC.
        mac: Mac,
        /// Why it ended.
        reason: CloseReason,
    },
    /// A flood of handshakes for this host began.
    AttackBegan,
    /// It has been over for a second.
    AttackEnded,
    /// A handshake was refused. Anyone can cause this, so limit how often it is logged.
    #[non_exhaustive]
    Refused {
        /// The frame's source, which may be forged.
        mac: Mac,
        /// Why it was refused.
        reason: DropReason,
        /// What is wrong with the certificate, if that is why.
        detail: Option<VerifyError>,
    },
}

/// Why an association ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseReason {
    /// It carried no traffic.
    Idle,
    /// The peer ended it.
    ByPeer,
    /// Its keys or the peer's certificate ran out before they were renewed.
    Expired,
    /// The peer never used the new keys.
    Unconfirmed,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Established { name, mac } => write!(f, "connected to {name} ({mac})"),
            Self::AttackBegan => {
                f.write_str("under a flood of handshakes; `clld status` shows the defence")
            }
            Self::AttackEnded => f.write_str("the flood of handshakes has ended"),
            Self::Closed { name, mac, reason } => {
                let why = match reason {
                    CloseReason::Idle => "no traffic",
                    CloseReason::ByPeer => "the peer closed",
                    CloseReason::Expired => "the keys or its certificate expired",
                    CloseReason::Unconfirmed => "it stopped answering",
                };
                write!(f, "disconnected from {name} ({mac}): {why}")
            }
            Self::Refused { mac, reason, detail } => {
                write!(f, "refused a handshake from {mac}: ")?;
                match (detail, reason) {
                    (Some(detail), _) => write!(f, "{detail}"),
                    (None, DropReason::StaleTimestamp) => {
                        write!(f, "{reason}; the two clocks must agree within two minutes")
                    }
                    (None, _) => write!(f, "{reason}"),
                }
            }
        }
    }
}
