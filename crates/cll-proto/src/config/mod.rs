//! An endpoint's settings and credentials.

mod credentials;
mod error;
mod options;

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use ipnet::{IpNet, Ipv4Net};

pub use self::{
    credentials::Credentials,
    error::ConfigError,
    options::{Defence, Legacy, Mode, PostQuantum},
};
use crate::{
    Cipher, ETHERTYPE, OVERHEAD,
    cipher::{CipherOffer, sha256},
    packet,
    wire::{
        extensions::{Features, LanId},
        kem,
    },
};

/// The most copies of a puzzle's solution that a host may demand.
pub(crate) const MAX_COPIES: u8 = 8;
pub(crate) const KEY_LIFETIMES: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3600);
const MAX_LEGACY: usize = 4096;
const MAX_LEGACY_SUBNETS: usize = 64;
const MAX_PASSED: usize = 16;
const MAX_LAN_LEN: usize = 64;
const REKEY_FRAMES: RangeInclusive<u32> = 100..=1 << 27;
const IDLE_TIMEOUTS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(7 * 86_400);

/// The settings of an [`Endpoint`](crate::Endpoint). Start from the default.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The wire's MTU. The host's own MTU is [`OVERHEAD`] less. Default: 1500.
    pub link_mtu: u16,
    /// The cipher to send with, if the peer accepts it. Default: AES-256-GCM.
    pub cipher: Cipher,
    /// The weakest cipher allowed in either direction. Default: AES-128-GCM.
    pub min_cipher: Cipher,
    /// Keys are replaced at this age, or at the peer's if that is lower: 1 s to 1 h. Default: 15 minutes.
    pub rekey_after: Duration,
    /// Keys are also replaced after sending this many frames: 100 to 2²⁷. Default: 2²⁶.
    pub rekey_after_frames: u32,
    /// An association with no traffic for this long ends: 1 s to 7 days. Default: 30 minutes.
    pub idle_timeout: Duration,
    /// The most peers at once. Default: 16,384.
    pub max_peers: usize,
    /// The LAN's own networks. A router may send only from outside them. DHCP and router
    /// advertisements add to them, and with none known a router has no more rights than a host.
    pub networks: Vec<IpNet>,
    /// What to do about a flood of handshakes. Default: both defences.
    pub defence: Defence,
    /// Whether to solve square roots, where they fit a frame, and not hashes. Default: yes.
    pub square_root_puzzles: bool,
    /// How many copies of a solution to demand: 1 to 8. Default: 1.
    pub puzzle_copies: u8,
    /// What becomes of plaintext. Default: [`Mode::Enforce`].
    pub mode: Mode,
    /// The hosts that are reached in plaintext: up to 4096 addresses.
    pub legacy: Vec<Legacy>,
    /// Up to 64 subnets whose addresses any host without a certificate may use in plaintext.
    pub legacy_subnets: Vec<Ipv4Net>,
    /// Up to 16 EtherTypes that pass in plaintext, to and from anyone, such as LLDP's.
    pub pass_ethertypes: Vec<u16>,
    /// Whether to use LZ4 with peers that also do. Lengths then reveal contents. Default: no.
    pub compression: bool,
    /// Whether keys come from ML-KEM as well as X25519. Default: [`PostQuantum::Prefer`].
    pub post_quantum: PostQuantum,
    /// The LAN's name, of up to 64 bytes. Default: empty.
    pub lan: String,
    /// With 2, hosts of version 1 and hosts with another [`lan`](Self::lan) are refused, and
    /// multicast goes to [`MULTICAST_GROUP`](crate::MULTICAST_GROUP). Default: 1.
    pub min_protocol: u8,
    /// With 1, the endpoint sends and accepts only the messages of version 1. Default: 2.
    #[doc(hidden)] // no part of the API
    pub max_protocol: u8,
    /// Whether the driver sends and receives sealed frames in UDP, as `clld` does.
    #[doc(hidden)] // no part of the API
    pub offers_udp: bool,
    /// Whether to ask peers for [`cipher`](Self::cipher) in both directions.
    #[doc(hidden)] // no part of the API
    pub insists_on_cipher: bool,
    /// How many handshakes one core verifies in a second.
    #[doc(hidden)] // no part of the API
    pub verification_rate: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            link_mtu: 1500,
            cipher: Cipher::Aes256Gcm,
            min_cipher: Cipher::Aes128Gcm,
            rekey_after: Duration::from_secs(15 * 60),
            rekey_after_frames: 1 << 26,
            idle_timeout: Duration::from_secs(30 * 60),
            max_peers: 16_384,
            networks: Vec::new(),
            defence: Defence::Auto,
            square_root_puzzles: true,
            puzzle_copies: 1,
            mode: Mode::Enforce,
            legacy: Vec::new(),
            legacy_subnets: Vec::new(),
            pass_ethertypes: Vec::new(),
            compression: false,
            post_quantum: PostQuantum::Prefer,
            lan: String::new(),
            min_protocol: 1,
            max_protocol: 2,
            offers_udp: false,
            insists_on_cipher: false,
            verification_rate: u32::MAX,
        }
    }
}

impl Config {
    pub(crate) fn lan_id(&self) -> LanId {
        let hash = sha256(&[b"CLL2 lan\0", self.lan.as_bytes()].concat());
        std::array::from_fn(|index| hash[index])
    }

    /// What a host with these settings tells its peers, unless it keeps to version 1.
    pub(crate) fn features(&self, epoch: u32) -> Option<Features> {
        (self.max_protocol >= 2).then(|| Features {
            hybrid_keys: self.post_quantum != PostQuantum::Off && self.link_mtu >= kem::MIN_MTU,
            takes_udp: self.offers_udp,
            link_mtu: self.link_mtu,
            lan: self.lan_id(),
            epoch,
        })
    }

    pub(crate) fn cipher_offer(&self) -> CipherOffer {
        match self.insists_on_cipher {
            true => CipherOffer::only(self.cipher),
            false => CipherOffer::new(self.cipher, self.min_cipher),
        }
    }

    pub(crate) fn has_legacy_hosts(&self) -> bool {
        !self.legacy.is_empty() || !self.legacy_subnets.is_empty()
    }

    fn check_plaintext(&self, credentials: Option<&Credentials>) -> Result<(), ConfigError> {
        let is_reserved = |ethertype: &u16| {
            *ethertype < 0x0600 || *ethertype == ETHERTYPE || packet::is_inspected(*ethertype)
        };
        if let Some(ethertype) = self.pass_ethertypes.iter().copied().find(is_reserved) {
            return Err(ConfigError::EthertypeReserved(ethertype));
        }
        let mut macs = BTreeMap::new();
        for &Legacy { ip, mac, .. } in &self.legacy {
            let fault = if !mac.is_unicast() || ip.is_unspecified() || ip.is_multicast() {
                "is not one host's"
            } else if credentials.is_some_and(|own| mac == own.mac || own.covers(ip)) {
                "is this host's own"
            } else if macs.insert(ip, mac).is_some_and(|other| other != mac) {
                "has an address that is also listed with another MAC"
            } else {
                continue;
            };
            return Err(ConfigError::Legacy { ip, mac, fault });
        }
        Ok(())
    }

    pub(crate) fn check(&self, credentials: &Credentials) -> Result<(), ConfigError> {
        self.check_for(Some(credentials))
    }

    /// Fails if an endpoint would refuse these settings, with these `credentials` or with any.
    #[doc(hidden)] // no part of the API
    pub fn check_for(&self, credentials: Option<&Credentials>) -> Result<(), ConfigError> {
        let in_range = |holds: bool, key, range| {
            holds.then_some(()).ok_or(ConfigError::OutOfRange { key, range })
        };
        in_range(KEY_LIFETIMES.contains(&self.rekey_after), "rekey_after", "1s to 1h")?;
        in_range(
            REKEY_FRAMES.contains(&self.rekey_after_frames),
            "rekey_after_frames",
            "100 to 134217728",
        )?;
        in_range(IDLE_TIMEOUTS.contains(&self.idle_timeout), "idle_timeout", "1s to 7d")?;
        in_range((1..=1 << 20).contains(&self.max_peers), "max_peers", "1 to 1048576")?;
        in_range((1..=MAX_COPIES).contains(&self.puzzle_copies), "puzzle_copies", "1 to 8")?;
        in_range(self.legacy.len() <= MAX_LEGACY, "legacy", "up to 4096 entries")?;
        in_range(self.legacy_subnets.len() <= MAX_LEGACY_SUBNETS, "legacy_subnets", "up to 64")?;
        in_range(self.pass_ethertypes.len() <= MAX_PASSED, "pass_ethertypes", "up to 16")?;
        in_range(self.lan.len() <= MAX_LAN_LEN, "lan", "up to 64 bytes")?;
        in_range((1..=2).contains(&self.min_protocol), "min_protocol", "1 or 2")?;
        let max_protocols = self.min_protocol..=2;
        in_range(max_protocols.contains(&self.max_protocol), "max_protocol", "min_protocol to 2")?;
        if self.post_quantum == PostQuantum::Require {
            in_range(self.max_protocol == 2, "max_protocol", "2 with post-quantum keys")?;
            if self.link_mtu < kem::MIN_MTU {
                return Err(ConfigError::MtuTooSmallForPostQuantum(self.link_mtu));
            }
        }
        self.check_plaintext(credentials)?;
        if self.cipher.is_below(self.min_cipher) {
            return Err(ConfigError::CipherBelowMinimum(self.cipher, self.min_cipher));
        }
        let needed = credentials.map_or(0, Credentials::max_handshake_len) + OVERHEAD;
        if needed > usize::from(self.link_mtu) {
            return Err(ConfigError::MtuTooSmall { mtu: self.link_mtu, needed });
        }
        Ok(())
    }
}
