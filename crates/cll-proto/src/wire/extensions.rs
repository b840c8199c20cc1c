//! Type-length-value extensions, in handshakes, credentials, DHCP messages and leases.

use std::net::Ipv4Addr;

use super::{Reader, emit_prefixed};
use crate::{DropReason, drops::Result};

const LEASE: u16 = 1;
const CLAIMED_ADDRESS: u16 = 2;
const COMPRESSION: u16 = 3;
const CLOCK: u16 = 4;
const FEATURES: u16 = 5;
const CRITICAL: u16 = 0x8000;

const HYBRID_KEYS: u8 = 1;
const TAKES_UDP: u8 = 2;

/// The start of the hash of a LAN's name.
pub(crate) type LanId = [u8; 8];

/// What a host of version 2 says about itself. A host of version 1 skips the extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Features {
    pub(crate) hybrid_keys: bool,
    pub(crate) takes_udp: bool,
    pub(crate) link_mtu: u16,
    pub(crate) lan: LanId,
    /// A random number that the host replaces when it starts, and when its clock steps back.
    pub(crate) epoch: u32,
}

impl Features {
    fn parse(mut value: Reader<'_>) -> Result<Self> {
        let flags = value.u8()?;
        Ok(Self {
            hybrid_keys: flags & HYBRID_KEYS != 0,
            takes_udp: flags & TAKES_UDP != 0,
            link_mtu: value.u16()?,
            lan: value.array()?,
            epoch: value.u32()?,
        })
    }

    fn emit(self) -> Vec<u8> {
        let flags = u8::from(self.hybrid_keys) * HYBRID_KEYS + u8::from(self.takes_udp) * TAKES_UDP;
        [&[flags][..], &self.link_mtu.to_be_bytes(), &self.lan, &self.epoch.to_be_bytes()].concat()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Extensions<'a> {
    pub(crate) lease: Option<&'a [u8]>,
    /// An address from a DHCP server that signs no leases.
    pub(crate) claimed_address: Option<Ipv4Addr>,
    pub(crate) compression: bool,
    /// The responder's clock, if the request's timestamp was off.
    pub(crate) clock: Option<u64>,
    pub(crate) features: Option<Features>,
}

impl<'a> Extensions<'a> {
    /// The longest encoding, not counting a lease certificate or the features. The features fit
    /// into the room that is kept for sealing, so they never rule out a certificate or an MTU.
    pub(crate) const MAX_LEN: usize = 3 * 4 + 8 + 4;

    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (mut reader, mut found) = (Reader(bytes), Self::default());
        while !reader.0.is_empty() {
            let (kind, mut value) = (reader.u16()?, Reader(reader.prefixed()?));
            match kind {
                LEASE => found.lease = Some(value.0),
                CLAIMED_ADDRESS => found.claimed_address = Some(value.array()?.into()),
                COMPRESSION => found.compression = true,
                CLOCK => found.clock = Some(value.u64()?),
                FEATURES => found.features = Some(Features::parse(value)?),
                _ => pass_over(kind)?,
            }
        }
        Ok(found)
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        let (address, clock) =
            (self.claimed_address.map(|ip| ip.octets()), self.clock.map(u64::to_be_bytes));
        let (features, mut out) = (self.features.map(Features::emit), Vec::new());
        for (kind, value) in [
            (LEASE, self.lease),
            (CLAIMED_ADDRESS, address.as_ref().map(|octets| &octets[..])),
            (COMPRESSION, self.compression.then_some(&[][..])),
            (CLOCK, clock.as_ref().map(|bytes| &bytes[..])),
            (FEATURES, features.as_deref()),
        ] {
            if let Some(value) = value {
                out.extend(kind.to_be_bytes());
                emit_prefixed(value, &mut out);
            }
        }
        out
    }
}

/// Reads a length-prefixed field of extensions for which this version defines no types.
pub(super) fn read_unknown<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8]> {
    let field = reader.prefixed()?;
    let mut rest = Reader(field);
    while !rest.0.is_empty() {
        let (kind, _) = (rest.u16()?, rest.prefixed()?);
        pass_over(kind)?;
    }
    Ok(field)
}

/// An unknown extension is skipped, unless it is marked critical.
fn pass_over(kind: u16) -> Result {
    (kind < CRITICAL).then_some(()).ok_or(DropReason::Unsupported)
}
