//! The Ethernet header, and the header that every CLL message starts with.

use cll_pki::Mac;

use super::reader::Reader;
use crate::{DropReason, drops::Result};

/// How many bytes sealing adds to a frame.
pub const OVERHEAD: usize = HEADROOM + TAG_LEN;

/// How many of those bytes go in front. They must be free before a frame that is to be sealed.
pub const HEADROOM: usize = 2 + HEADER_LEN + 8;

/// The version and the kind that begin the messages between a host and an issuer.
pub const ENROLMENT_PREFIX: [u8; 2] = [VERSION, Kind::Enrolment as u8];
/// The longest of those messages, which fits the smallest MTU.
pub const MAX_ENROLMENT_LEN: usize = 600;
pub(crate) const ADDRESSES_LEN: usize = 12;
pub(crate) const ETHERNET_LEN: usize = ADDRESSES_LEN + 2;
pub(super) const HEADER_LEN: usize = 4;
pub(crate) const TAG_LEN: usize = 16;
const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ethernet {
    pub(crate) destination: Mac,
    pub(crate) source: Mac,
    pub(crate) ethertype: u16,
}

impl Ethernet {
    pub(crate) fn parse(frame: &[u8]) -> Result<(Self, &[u8])> {
        let mut reader = Reader(frame);
        let header =
            Self { destination: reader.mac()?, source: reader.mac()?, ethertype: reader.u16()? };
        Ok((header, reader.0))
    }

    pub(crate) fn frame(self, payload: &[u8]) -> Vec<u8> {
        [&self.destination.0[..], &self.source.0, &self.ethertype.to_be_bytes(), payload].concat()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Sealed = 1,
    Request = 2,
    Reply = 3,
    /// Asks for proof that the peer uses the new keys. This and the next two are always sealed.
    Confirm = 4,
    Acknowledge = 5,
    Close = 6,
    /// Says that its sender is flooded with forgeries, and whether it takes puzzles.
    Alert = 7,
    Solved = 8,
    Credential = 9,
    /// Asks a host for its credential.
    WhoAreYou = 10,
    Manifest = 11,
    Part = 12,
    FromClient = 13,
    FromServer = 14,
    /// Sealed, or broadcast as a hint. The next three are always sealed.
    Inventory = 15,
    Fetch = 16,
    Chunk = 17,
    Compressed = 18,
    /// Asks who has some addresses. This and all later kinds came with version 2.
    Solicitation = 19,
    Advertisement = 20,
    /// The two messages of the ML-KEM exchange.
    KemKey = 21,
    KemCiphertext = 22,
    /// Tells a peer that its unicast does not arrive. It is sealed, and then broadcast in a
    /// second message of the same kind.
    Unreachable = 23,
    /// Part of an exchange with an issuer. An endpoint ignores it.
    Enrolment = 24,
    /// Travels in a UDP datagram, and is answered in an ordinary frame. Both are always sealed.
    UdpProbe = 25,
    UdpAnswer = 26,
}

impl Kind {
    /// The version of the protocol that brought this kind.
    pub(crate) fn protocol(self) -> u8 {
        if self as u8 >= Self::Solicitation as u8 { 2 } else { 1 }
    }

    pub(crate) fn header(self, body_len: usize) -> [u8; HEADER_LEN] {
        let [high, low] = (body_len as u16).to_be_bytes();
        [VERSION, self as u8, high, low]
    }

    /// A message whose body is `fields`, joined.
    pub(crate) fn message(self, fields: &[&[u8]]) -> Vec<u8> {
        let len = fields.iter().map(|field| field.len()).sum();
        let mut message = Vec::with_capacity(HEADER_LEN + len);
        message.extend(self.header(len));
        fields.iter().for_each(|field| message.extend_from_slice(field));
        message
    }
}

/// A CLL header and its body, without the padding that followed them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) kind: Kind,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Message<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self> {
        use Kind::*;
        #[rustfmt::skip]
const KINDS: [Kind; 26] = [
    Sealed, Request, Reply, Confirm, Acknowledge, Close, Alert, Solved, Credential,
    WhoAreYou, Manifest, Part, FromClient, FromServer, Inventory, Fetch, Chunk, Compressed,
            Solicitation, Advertisement, KemKey, KemCiphertext, Unreachable, Enrolment, UdpProbe,
            UdpAnswer,
];
        let mut reader = Reader(payload);
        let [version, number] = reader.array()?;
        let kind = KINDS.get(usize::from(number).wrapping_sub(1)).filter(|_| version == VERSION);
        let kind = *kind.ok_or(DropReason::Unsupported)?;
        let body = reader.prefixed()?;
        if reader.0.iter().fold(0, |any, byte| any | byte) != 0 {
            return Err(DropReason::BadPadding);
        }
        Ok(Self { kind, bytes: &payload[..HEADER_LEN + body.len()] })
    }

    pub(crate) fn body(self) -> Reader<'a> {
        Reader(&self.bytes[HEADER_LEN..])
    }
}

pub(crate) fn emit_prefixed(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u16).to_be_bytes());
    out.extend(bytes);
}
