//! The messages of a signed broadcast: a manifest, its parts, and their sender's credential.

use cll_pki::Mac;

use super::{HEADER_LEN, Kind, Message, emit_prefixed, handshake::Hash};
use crate::{DropReason, drops::Result};

/// The group address of signed multicast. A driver must have its interface receive it.
pub const MULTICAST_GROUP: Mac = Mac([0x03, b'C', b'L', b'L', 0, 1]);

/// The most frames under one signature.
pub(crate) const MAX_PARTS: usize = 32;

/// The start of the hash of a [`Credential`] message.
pub(crate) type CredentialId = [u8; 16];

/// The sender's certificate and lease. Each is signed already, so the message is not.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Credential<'a> {
    pub(crate) certificate: &'a [u8],
    pub(crate) extensions: &'a [u8],
}

impl<'a> Credential<'a> {
    pub(crate) fn parse(message: Message<'a>) -> Result<Self> {
        let mut body = message.body();
        Ok(Self { certificate: body.prefixed()?, extensions: body.0 })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        let mut body = Vec::new();
        emit_prefixed(self.certificate, &mut body);
        Kind::Credential.message(&[&body, self.extensions])
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Manifest<'a> {
    pub(crate) credential: CredentialId,
    pub(crate) timestamp: u64,
    pub(crate) hashes: &'a [Hash],
}

impl<'a> Manifest<'a> {
    /// How many parts fit a manifest of `room` bytes.
    pub(crate) fn capacity(room: usize, signature_len: usize) -> usize {
        (room.saturating_sub(HEADER_LEN + 16 + 8 + 2 + signature_len) / 32).clamp(1, MAX_PARTS)
    }

    /// Returns the message's fields and its signature.
    pub(crate) fn parse(message: Message<'a>) -> Result<(Self, &'a [u8])> {
        let mut body = message.body();
        let (credential, timestamp) = (body.array()?, body.u64()?);
        match body.prefixed()?.as_chunks() {
            (hashes, []) if (1..=MAX_PARTS).contains(&hashes.len()) && body.0.len() <= 512 => {
                Ok((Self { credential, timestamp, hashes }, body.0))
            }
            _ => Err(DropReason::Malformed),
        }
    }

    fn fields(&self) -> Vec<u8> {
        let mut out = [&self.credential[..], &self.timestamp.to_be_bytes()].concat();
        emit_prefixed(self.hashes.as_flattened(), &mut out);
        out
    }

    pub(crate) fn signed_bytes(&self, source: Mac) -> Vec<u8> {
        [&b"CLL1 broadcast\0"[..], &source.0, &self.fields()].concat()
    }

    pub(crate) fn emit(&self, signature: &[u8]) -> Vec<u8> {
        Kind::Manifest.message(&[&self.fields(), signature])
    }
}

/// The message that asks `host` for its [`Credential`].
pub(crate) fn who_are_you(host: Mac) -> Vec<u8> {
    Kind::WhoAreYou.message(&[&host.0])
}

/// The Part message for a plain frame. It carries all of the frame but the source MAC.
pub(crate) fn part(plain: &[u8]) -> Vec<u8> {
    Kind::Part.message(&[&plain[..6], &plain[12..]])
}

/// The plain frame in a part.
pub(crate) fn plain_frame(source: Mac, part: Message<'_>) -> Result<Vec<u8>> {
    let mut body = part.body();
    match body.mac()? {
        group if group.0[0] & 1 == 1 => Ok([&group.0[..], &source.0, body.0].concat()),
        _ => Err(DropReason::Malformed),
    }
}
