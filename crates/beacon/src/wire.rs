//! The envelope of every message, on every transport. `docs/beacons.md` has the layouts.

use ring::digest::{Context, SHA256};

use crate::Refusal;

/// The EtherType of raw frames, which beacons share with the rest of CLL.
pub const ETHERTYPE: u16 = 0x07d0;

/// The longest message: what UDP over IPv6 carries in a frame of 1500 bytes.
pub const MAX_MESSAGE_LEN: usize = 1452;

/// A message with its padding is at most the payload of a full frame.
const MAX_PADDED_LEN: usize = 1500;

#[cfg(any(all(feature = "tokio", feature = "linux"), feature = "server"))]
pub(crate) const ETHERNET_LEN: usize = 14;
pub(crate) const VERSION: u8 = 1;
pub(crate) const ENVELOPE_LEN: usize = 4;

pub(crate) type Digest = [u8; 32];

/// Whether the payload of a CLL frame is for a [`Verifier`](crate::Verifier), by its kind alone.
pub fn is_beacon_message(payload: &[u8]) -> bool {
    matches!(payload, [VERSION, 0x20..=0x2f, ..])
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Beacon = 0x20,
    Certificate = 0x21,
    Header = 0x22,
    Part = 0x23,
    Request = 0x24,
}

impl Kind {
    /// A message whose body is `fields`, one after the other.
    pub(crate) fn message(self, fields: &[&[u8]]) -> Vec<u8> {
        let body = fields.concat();
        [&[VERSION, self as u8], &(body.len() as u16).to_be_bytes(), &body[..]].concat()
    }
}

/// The kind and the body of a message, which only zeros may follow.
pub(crate) fn open(message: &[u8]) -> Result<(Kind, &[u8]), Refusal> {
    if message.len() > MAX_PADDED_LEN {
        return Err(Refusal::Malformed);
    }
    let mut fields = Reader(message);
    let kind = match fields.array().ok_or(Refusal::Malformed)? {
        [VERSION, 0x20] => Kind::Beacon,
        [VERSION, 0x21] => Kind::Certificate,
        [VERSION, 0x22] => Kind::Header,
        [VERSION, 0x23] => Kind::Part,
        [VERSION, 0x24] => Kind::Request,
        _ => return Err(Refusal::Unsupported),
    };
    let body = fields.length_prefixed().filter(|body| body.len() <= MAX_MESSAGE_LEN - ENVELOPE_LEN);
    let is_padding = fields.0.iter().fold(0, |any, byte| any | byte) == 0;
    Ok((kind, body.filter(|_| is_padding).ok_or(Refusal::Malformed)?))
}

/// The bytes that are still to be read.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// A field that follows its 16-bit length.
    pub(crate) fn length_prefixed(&mut self) -> Option<&'a [u8]> {
        let len = u16::from_be_bytes(self.array()?);
        self.0.split_off(..usize::from(len))
    }

    /// The remaining bytes, if they are exactly `count` digests.
    pub(crate) fn digests(self, count: usize) -> Option<&'a [Digest]> {
        match self.0.as_chunks() {
            (digests, []) if digests.len() == count => Some(digests),
            _ => None,
        }
    }
}

/// The inverse of [`Reader::length_prefixed`].
pub(crate) fn length_prefixed(field: &[u8]) -> Vec<u8> {
    [&(field.len() as u16).to_be_bytes(), field].concat()
}

pub(crate) fn sha256(fields: &[&[u8]]) -> Digest {
    let mut context = Context::new(&SHA256);
    fields.iter().for_each(|field| context.update(field));
    prefix(context.finish().as_ref())
}

pub(crate) fn prefix<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|at| bytes[at])
}
