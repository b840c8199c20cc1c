use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
};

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
    /// A peer's clock is more than two minutes from ours.
    #[non_exhaustive]
    ClockDiffers {
        /// The peer's certified name.
        name: String,
        /// The peer's MAC.
        mac: Mac,
        /// How far the peer's clock is ahead.
        seconds: i64,
    },
    /// DHCP gave this host a new address.
    #[non_exhaustive]
    Leased {
        /// The address.
        address: Ipv4Addr,
        /// Whether it came with a lease certificate.
        is_signed: bool,
    },
    /// Another host is certified for one of this host's fixed addresses, and uses it.
    #[non_exhaustive]
    Duplicate {
        /// The address.
        address: IpAddr,
        /// The other host's MAC.
        mac: Mac,
    },
    /// A revocation list has come into force.
    #[non_exhaustive]
    Revoked {
        /// The list's number.
        number: u64,
        /// How many keys the list revokes.
        keys: usize,
        /// Whether this host's own key is among them.
        bans_us: bool,
    },
    /// A later [site policy](crate::Endpoint::policy) has come. The driver is to store and apply it.
    #[non_exhaustive]
    Policy {
        /// The policy's number.
        number: u64,
    },
    /// A flood of handshakes for this host began.
    #[non_exhaustive]
    AttackBegan,
    /// The flood has been over for a second.
    #[non_exhaustive]
    AttackEnded,
    /// Another device seems to send from this host's MAC, which draws this host's frames to that
    /// device's switch port. The endpoint is taking the port back.
    #[non_exhaustive]
    PortStolen {
        /// The peer whose unicast did not arrive, or `None` if this host heard its own MAC.
        reported_by: Option<String>,
    },
    /// A handshake, broadcast or lease was refused. Anyone can cause this, so limit its logging.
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
    /// The association carried no traffic.
    Idle,
    /// The peer ended it.
    ByPeer,
    /// The keys expired before a rekey, or the peer's certificate expired.
    Expired,
    /// The peer never used the new keys.
    Unconfirmed,
    /// The peer's key, or the key that signed its lease, was revoked.
    Revoked,
    /// The settings no longer accept the peer's CA, its address, its version or the keys.
    Distrusted,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Established { name, mac } => write!(f, "connected to {name} ({mac})"),
            Self::ClockDiffers { name, mac, seconds } => {
                let (by, way) =
                    (seconds.unsigned_abs(), if *seconds > 0 { "ahead of" } else { "behind" });
                write!(f, "the clock of {name} ({mac}) is {by} s {way} ours; correct one of them")
            }
            Self::Leased { address, is_signed } => {
                let how = if *is_signed { "with" } else { "without" };
                write!(f, "leased {address}, {how} a lease certificate")
            }
            Self::Duplicate { address, mac } => write!(f, "{mac} uses {address} too"),
            Self::Revoked { number, keys, bans_us } => {
                let own = if *bans_us { ", THIS HOST'S AMONG THEM" } else { "" };
                write!(f, "revocation list number {number} is in force; banned keys: {keys}{own}")
            }
            Self::Policy { number } => write!(f, "took site policy number {number}"),
            Self::AttackBegan => {
                f.write_str("under a flood of handshakes; `clld status` shows the defence")
            }
            Self::AttackEnded => f.write_str("the flood of handshakes has ended"),
            Self::PortStolen { reported_by: Some(name) } => write!(
                f,
                "broadcasts from {name} arrive and its unicast does not, so another device may be \
                 sending from this host's MAC"
            ),
            Self::PortStolen { reported_by: None } => {
                f.write_str("another device is sending from this host's MAC")
            }
            Self::Closed { name, mac, reason } => {
                let why = match reason {
                    CloseReason::Idle => "no traffic",
                    CloseReason::ByPeer => "the peer closed",
                    CloseReason::Expired => "the keys or its certificate expired",
                    CloseReason::Unconfirmed => "it stopped answering",
                    CloseReason::Revoked => "its key or its lease is revoked",
                    CloseReason::Distrusted => {
                        "its CA, address, version or keys are no longer accepted"
                    }
                };
                write!(f, "disconnected from {name} ({mac}): {why}")
            }
            Self::Refused { mac, reason, detail } => {
                write!(f, "refused {mac}: ")?;
                match (detail, reason) {
                    (Some(detail), _) => write!(f, "{detail}"),
                    (None, DropReason::StaleTimestamp) => {
                        write!(f, "{reason}; a recording, or a wrong clock during a flood")
                    }
                    (None, _) => write!(f, "{reason}"),
                }
            }
        }
    }
}
