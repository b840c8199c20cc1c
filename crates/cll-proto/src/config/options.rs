//! The settings that have types of their own.

use std::{fmt, net::IpAddr, str::FromStr};

use cll_pki::{Mac, Pool};

use super::error::ConfigError;
use crate::Cipher;

/// What becomes of plaintext. Parses from the name that it displays as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `enforce`: plaintext only with the listed legacy hosts.
    Enforce,
    /// `mixed`: also with every host that has never shown a certificate.
    Mixed,
    /// `observe`: everything passes, and what `enforce` would drop is counted.
    Observe,
}

/// What a host does about a flood of handshakes. Parses from the name that it displays as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defence {
    /// `auto`: puzzles while there are beacons, and counter-flooding beside them.
    Auto,
    /// `counter-flooding`
    CounterFlooding,
    /// `puzzles`: only puzzles while there are beacons, and otherwise counter-flooding.
    Puzzles,
    /// `off`: first come, first served.
    Off,
}

/// Whether keys come from ML-KEM-768 as well as X25519. Parses from the name that it displays as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PostQuantum {
    /// `prefer`: with every peer that offers it too.
    Prefer,
    /// `require`: a peer that does not offer it is refused.
    Require,
    /// `off`: X25519 alone.
    Off,
}

/// An address of a host that is reached in plaintext. Anyone on the LAN can pose as that host.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Legacy {
    /// The host's address.
    pub ip: IpAddr,
    /// The host's MAC.
    pub mac: Mac,
    /// Whether the host forwards from other networks, and may advertise itself. Default: no.
    pub is_router: bool,
    /// The pool that the host serves by DHCP. Any certified host may claim an address in it.
    pub dhcp_pool: Option<Pool>,
}

impl Legacy {
    /// A host that is neither a router nor a DHCP server.
    pub fn new(ip: IpAddr, mac: Mac) -> Self {
        Self { ip, mac, is_router: false, dhcp_pool: None }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["enforce", "mixed", "observe"][*self as usize])
    }
}

impl fmt::Display for Defence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auto", "counter-flooding", "puzzles", "off"][*self as usize])
    }
}

impl fmt::Display for PostQuantum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["prefer", "require", "off"][*self as usize])
    }
}

impl FromStr for PostQuantum {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        named(text, [Self::Prefer, Self::Require, Self::Off])
            .ok_or(ConfigError::OutOfRange { key: "post_quantum", range: "prefer, require or off" })
    }
}

impl FromStr for Mode {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        named(text, [Self::Enforce, Self::Mixed, Self::Observe])
            .ok_or(ConfigError::OutOfRange { key: "mode", range: "enforce, mixed or observe" })
    }
}

impl FromStr for Defence {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let range = "auto, counter-flooding, puzzles or off";
        named(text, [Self::Auto, Self::CounterFlooding, Self::Puzzles, Self::Off])
            .ok_or(ConfigError::OutOfRange { key: "defence", range })
    }
}

impl FromStr for Cipher {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        named(text, Self::ALL).ok_or_else(|| ConfigError::CipherName(text.to_owned()))
    }
}

fn named<T: fmt::Display>(text: &str, values: impl IntoIterator<Item = T>) -> Option<T> {
    values.into_iter().find(|value| value.to_string().eq_ignore_ascii_case(text.trim()))
}
