//! The contents of the encrypted messages that carry DHCP.

use cll_pki::Mac;

use super::{Reader, emit_prefixed, extensions};
use crate::drops::Result;

/// Random for each message, so that each message gets a key of its own.
pub(crate) type Salt = [u8; 16];

/// What a client sends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FromClient<'a> {
    pub(crate) timestamp: u64,
    pub(crate) extensions: &'a [u8],
    /// The plain frame, from its EtherType on.
    pub(crate) content: &'a [u8],
}

impl<'a> FromClient<'a> {
    pub(crate) fn parse(opened: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(opened);
        Ok(Self {
            timestamp: reader.u64()?,
            extensions: extensions::read_unknown(&mut reader)?,
            content: reader.0,
        })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        let mut out = self.timestamp.to_be_bytes().to_vec();
        emit_prefixed(self.extensions, &mut out);
        out.extend(self.content);
        out
    }
}

/// What a server sends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FromServer<'a> {
    /// The salt of the client's last message, which shows that the reply is fresh.
    pub(crate) answers: Salt,
    pub(crate) clock: u64,
    /// The certificate of the server's lease key.
    pub(crate) signer: &'a [u8],
    pub(crate) signature: &'a [u8],
    /// A lease certificate without its signer. Empty unless this is an ACK for an address.
    pub(crate) grant: &'a [u8],
    pub(crate) extensions: &'a [u8],
    /// Empty if the client is to send its message again, by the server's clock.
    pub(crate) plain: &'a [u8],
}

impl<'a> FromServer<'a> {
    /// What a whole message adds to an IP packet, besides the signer and the two signatures: the
    /// header, two salts, the clock, four lengths, a grant, the Ethernet header and the tag.
    pub(crate) const OVERHEAD: usize = 4 + 2 * 16 + 8 + 4 * 2 + (4 + 8 + 2 * 2) + 14 + 16;

    /// Tells the client the server's clock. A replay can trigger a correction, so it is not signed.
    pub(crate) fn correction(answers: Salt, clock: u64) -> Self {
        Self {
            answers,
            clock,
            signer: &[],
            signature: &[],
            grant: &[],
            extensions: &[],
            plain: &[],
        }
    }

    pub(crate) fn parse(opened: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(opened);
        Ok(Self {
            answers: reader.array()?,
            clock: reader.u64()?,
            signer: reader.prefixed()?,
            signature: reader.prefixed()?,
            grant: reader.prefixed()?,
            extensions: extensions::read_unknown(&mut reader)?,
            plain: reader.0,
        })
    }

    pub(crate) fn is_correction(&self) -> bool {
        self.plain.is_empty()
    }

    pub(crate) fn lease(&self) -> Option<Vec<u8>> {
        (!self.grant.is_empty()).then(|| [self.grant, self.signer].concat())
    }

    pub(crate) fn signed_bytes(&self, client: Mac) -> Vec<u8> {
        let mut out =
            [&b"CLL1 dhcp\0"[..], &client.0, &self.answers, &self.clock.to_be_bytes()].concat();
        emit_prefixed(self.extensions, &mut out);
        out.extend(self.plain);
        out
    }

    pub(crate) fn emit(&self) -> Vec<u8> {
        let mut out = [&self.answers[..], &self.clock.to_be_bytes()].concat();
        for field in [self.signer, self.signature, self.grant, self.extensions] {
            emit_prefixed(field, &mut out);
        }
        out.extend(self.plain);
        out
    }
}
