use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

use crate::error::Error;

/// A host's address with the length of its LAN's prefix, such as `192.0.2.1/24`.
///
/// It is [`cll_ca::Address`] with this crate's [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address(pub(crate) IpNet);

impl Address {
    /// The address without its prefix length.
    pub fn ip(self) -> IpAddr {
        self.0.addr()
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self(text.parse::<cll_ca::Address>()?.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
