use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

use crate::Error;

/// A host's address with the length of its LAN's prefix, such as `192.0.2.1/24`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address(IpNet);

impl Address {
    /// The address without its prefix length.
    pub fn ip(self) -> IpAddr {
        self.0.addr()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AddressError {
    #[error(
        "{0} lacks the length of the LAN's prefix; write it like {0}/{usual}",
        usual = usual_prefix_len(.0)
    )]
    NoPrefixLength(IpAddr),
    #[error("{0:?} is not an address; write it like 192.0.2.1/24")]
    Syntax(String),
    #[error("{0} stands for the whole network; give the host's own address")]
    WholeNetwork(IpNet),
}

fn usual_prefix_len(ip: &IpAddr) -> u8 {
    if ip.is_ipv4() { 24 } else { 64 }
}

impl TryFrom<IpNet> for Address {
    type Error = Error;

    fn try_from(address: IpNet) -> Result<Self, Error> {
        if let IpNet::V4(v4) = address
            && v4.prefix_len() < 31
            && [v4.network(), v4.broadcast()].contains(&v4.addr())
        {
            return Err(AddressError::WholeNetwork(address).into());
        }
        Ok(Self(address))
    }
}

impl From<Address> for IpNet {
    fn from(address: Address) -> Self {
        address.0
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if let Ok(ip) = text.parse() {
            return Err(AddressError::NoPrefixLength(ip).into());
        }
        // Only the standard parser refuses a leading zero, which some programs read as octal.
        let parse = |(ip, len): (&str, &str)| IpNet::new(ip.parse().ok()?, len.parse().ok()?).ok();
        let address = text.split_once('/').and_then(parse);
        address.ok_or_else(|| AddressError::Syntax(text.to_owned()))?.try_into()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
