//! The messages that spread revocation lists.

use cll_pki::RevocationList;

use super::{Kind, Message, Reader};
use crate::drops::Result;

/// One list for each CA that a trust bundle can hold.
pub(crate) const MAX_LISTS: usize = 64;

/// The length of a Chunk message, less the bytes of the list.
pub(crate) const CHUNK_OVERHEAD: usize = 4 + 20 + 4;

/// Names one revocation list by its CA, its CRL number and its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ListVersion {
    pub(crate) issuer: [u8; 8],
    pub(crate) number: u64,
    pub(crate) len: u32,
}

impl ListVersion {
    pub(crate) fn of(list: &RevocationList) -> Self {
        Self { issuer: list.issuer_id(), number: list.number(), len: list.der().len() as u32 }
    }

    fn parse(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { issuer: reader.array()?, number: reader.u64()?, len: reader.u32()? })
    }

    fn emit(self) -> Vec<u8> {
        [&self.issuer[..], &self.number.to_be_bytes(), &self.len.to_be_bytes()].concat()
    }
}

/// The lists that its sender holds.
#[derive(Debug, Clone)]
pub(crate) struct Inventory {
    pub(crate) wants_answer: bool,
    pub(crate) versions: Vec<ListVersion>,
}

impl Inventory {
    pub(crate) fn parse(message: Message<'_>) -> Result<Self> {
        let mut body = message.body();
        let mut inventory = Self { wants_answer: body.u8()? & 1 == 1, versions: Vec::new() };
        while !body.0.is_empty() && inventory.versions.len() < MAX_LISTS {
            inventory.versions.push(ListVersion::parse(&mut body)?);
        }
        Ok(inventory)
    }

    pub(crate) fn emit(&self) -> Vec<u8> {
        let versions: Vec<u8> = self.versions.iter().flat_map(|version| version.emit()).collect();
        Kind::Inventory.message(&[&[self.wants_answer.into()], &versions])
    }

    /// Whether the sender has the list `other`, or a later list of the same CA.
    pub(crate) fn covers(&self, other: ListVersion) -> bool {
        self.versions.iter().any(|own| own.issuer == other.issuer && own.number >= other.number)
    }
}

/// Asks for up to 64 chunks of a list.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fetch {
    pub(crate) version: ListVersion,
    pub(crate) chunk_len: u16,
    pub(crate) first: u32,
    /// Bit 2ⁿ stands for the chunk `first + n`.
    pub(crate) wanted: u64,
}

impl Fetch {
    pub(crate) fn parse(message: Message<'_>) -> Result<Self> {
        let mut body = message.body();
        let version = ListVersion::parse(&mut body)?;
        Ok(Self { version, chunk_len: body.u16()?, first: body.u32()?, wanted: body.u64()? })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        Kind::Fetch.message(&[
            &self.version.emit(),
            &self.chunk_len.to_be_bytes(),
            &self.first.to_be_bytes(),
            &self.wanted.to_be_bytes(),
        ])
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub(crate) version: ListVersion,
    pub(crate) index: u32,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Chunk<'a> {
    pub(crate) fn parse(message: Message<'a>) -> Result<Self> {
        let mut body = message.body();
        Ok(Self { version: ListVersion::parse(&mut body)?, index: body.u32()?, bytes: body.0 })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        Kind::Chunk.message(&[&self.version.emit(), &self.index.to_be_bytes(), self.bytes])
    }
}
