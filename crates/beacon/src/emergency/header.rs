use super::puzzle::NONCE_LEN;
use crate::{
    MAX_MESSAGE_LEN, Package,
    terms::{self, Terms},
    wire::{self, Digest, ENVELOPE_LEN, Fields},
};

/// How many parts a header can list beside a signature of this length: the thesis's *g*.
pub(super) const fn max_parts(signature_len: usize) -> usize {
    (MAX_MESSAGE_LEN - ENVELOPE_LEN - NONCE_LEN - Terms::LEN - 2 - signature_len)
        / size_of::<Digest>()
}

/// A package's terms and signature, with the digest of each of its parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header<'a> {
    pub(crate) terms: Terms,
    pub(super) signature: &'a [u8],
    pub(super) part_digests: &'a [Digest],
}

impl<'a> Header<'a> {
    /// Parses the body of a header message.
    pub(crate) fn parse(body: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(body.get(NONCE_LEN..)?);
        let (terms, signature) = (Terms::read(&mut fields)?, fields.counted()?);
        Some(Self { terms, signature, part_digests: fields.digests(terms.part_count())? })
    }

    /// What follows the puzzle's nonce in the header of `package`.
    pub(super) fn content(package: &Package) -> Vec<u8> {
        let digests = terms::part_digests(&package.fingerprints);
        let signature = wire::counted(&package.signature);
        [&package.terms.to_bytes(), &signature, digests.as_flattened()].concat()
    }
}
