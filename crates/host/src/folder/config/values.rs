//! The values in `clld.toml` that are more than a number or a flag.

use std::{
    fmt::Display,
    net::{IpAddr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use cll_pki::{Mac, Pool};
use cll_proto::Legacy;
use serde::{Deserialize, Deserializer, de};

use crate::error::{Error, fail};

/// A value that is written as a string.
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Puzzle {
    SquareRoot,
    Hash,
}

/// How sealed frames travel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encapsulation {
    #[default]
    Auto,
    Ethernet,
    Udp,
}

impl Encapsulation {
    /// `speed` is the link's, in Mbit/s. The CPU can fill a slow link anyway, so there the headers
    /// would only take room.
    pub(crate) fn offers_udp(self, speed: Option<u32>) -> bool {
        self == Self::Udp || self == Self::Auto && speed.is_none_or(|speed| speed > 1000)
    }
}

pub(super) struct Span(pub(super) Duration);

impl FromStr for Span {
    type Err = cll_pki::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        cll_pki::parse_duration(text).map(Self)
    }
}

pub(super) struct Listen(pub(super) SocketAddr);

impl FromStr for Listen {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().parse::<SocketAddr>() {
            Ok(address) if address.port() != 0 => Ok(Self(address)),
            _ => fail!("{text:?} is not an address and port; write it like 127.0.0.1:9107"),
        }
    }
}

pub(super) struct InterfaceName(pub(super) String);

impl FromStr for InterfaceName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        interface_name(name, 15).map(Self)
    }
}

/// The name of an interface that exists, which may be one of its longer alternative names.
pub(super) struct LinkName(pub(super) String);

impl FromStr for LinkName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        interface_name(name, 127).map(Self)
    }
}

fn interface_name(name: &str, max_len: usize) -> Result<String, Error> {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"/:%".contains(&byte);
    if !(1..=max_len).contains(&name.len()) || !name.bytes().all(is_allowed) {
        fail!("{name:?} cannot name an interface; use 1 to {max_len} letters and digits");
    }
    Ok(name.to_owned())
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "an EtherType: \"lldp\", \"802.1x\", \"ptp\" or a number like 0x88cc"
)]
pub(super) enum Ethertype {
    Number(u16),
    Text(Parsed<NamedEthertype>),
}

pub(super) struct NamedEthertype(u16);

impl FromStr for NamedEthertype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        let number = match text.as_str() {
            "lldp" => Some(0x88cc),
            "802.1x" | "eapol" => Some(0x888e),
            "ptp" => Some(0x88f7),
            other => other.strip_prefix("0x").and_then(|hex| u16::from_str_radix(hex, 16).ok()),
        };
        number.map(Self).ok_or_else(|| Error::new(text))
    }
}

impl From<Ethertype> for u16 {
    fn from(ethertype: Ethertype) -> Self {
        match ethertype {
            Ethertype::Number(number) | Ethertype::Text(Parsed(NamedEthertype(number))) => number,
        }
    }
}

/// A `[[legacy]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LegacyKeys {
    ip: Parsed<BareAddress>,
    mac: Parsed<Mac>,
    #[serde(default)]
    router: bool,
    dhcp_server: Option<Parsed<Pool>>,
}

impl LegacyKeys {
    pub(super) const NAMES: [&str; 4] = ["ip", "mac", "router", "dhcp_server"];
}

impl From<LegacyKeys> for Legacy {
    fn from(keys: LegacyKeys) -> Self {
        let mut legacy = Self::new(keys.ip.0.0, keys.mac.0);
        (legacy.is_router, legacy.dhcp_pool) = (keys.router, keys.dhcp_server.map(|pool| pool.0));
        legacy
    }
}

struct BareAddress(IpAddr);

impl FromStr for BareAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().parse::<IpAddr>() {
            Ok(address) => Ok(Self(address.to_canonical())),
            Err(_) => fail!("{text:?} is not one address; write it like 192.0.2.9, with no length"),
        }
    }
}

pub(super) struct Subnet(pub(super) ipnet::Ipv4Net);

impl FromStr for Subnet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().parse::<ipnet::Ipv4Net>() {
            Ok(subnet) if subnet == subnet.trunc() => Ok(Self(subnet)),
            _ => fail!("{text:?} is not an IPv4 subnet; write it like 192.0.2.64/28"),
        }
    }
}

/// The SHA-256 of a public key.
pub(super) struct Fingerprint(pub(super) [u8; 32]);

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match hex::FromHex::from_hex(text.trim()) {
            Ok(key) => Ok(Self(key)),
            Err(_) => fail!("{text:?} is not a key's SHA-256; copy it from `clld cert inspect`"),
        }
    }
}
