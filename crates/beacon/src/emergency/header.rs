use super::puzzle::NONCE_LEN;
use crate::{
    MAX_MESSAGE_LEN, Package,
    metadata::{self, Metadata},
    wire::{self, Digest, ENVELOPE_LEN, Reader},
};

/// How many parts a header can list beside a signature of this length: the thesis's *g*.
pub(super) const fn max_parts(signature_len: usize) -> usize {
    (MAX_MESSAGE_LEN - ENVELOPE_LEN - NONCE_LEN - Metadata::LEN - 2 - signature_len)
        / size_of::<Digest>()
}

/// A package's metadata and signature, with the digest of each of its parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header<'a> {
    pub(crate) metadata: Metadata,
    pub(super) signature: &'a [u8],
    pub(super) part_digests: &'a [Digest],
}

impl<'a> Header<'a> {
    /// Parses the body of a header message.
    pub(crate) fn parse(body: &'a [u8]) -> Option<Self> {
        let mut fields = Reader(body.get(NONCE_LEN..)?);
        let (metadata, signature) = (Metadata::read(&mut fields)?, fields.length_prefixed()?);
        Some(Self { metadata, signature, part_digests: fields.digests(metadata.part_count())? })
    }

    /// What follows the puzzle's nonce in the header of `package`.
    pub(super) fn content(package: &Package) -> Vec<u8> {
        let digests = metadata::part_digests(&package.fingerprints);
        let signature = wire::length_prefixed(&package.signature);
        [&package.metadata.to_bytes(), &signature, digests.as_flattened()].concat()
    }
}
