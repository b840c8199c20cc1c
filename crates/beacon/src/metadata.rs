//! What a package covers, and what is hashed and signed for it.

use cll_pki::PublicKey;

use crate::{
    Schedule,
    beacon::{RawBeacon, Series},
    time::Millis,
    wire::{self, Digest, Reader},
};

/// The most beacons in a span. A package also repeats a few from before its span.
pub(crate) const MAX_SPAN: u32 = 1 << 20;
/// A package starts this many beacons early, for the previous beacon and for DNS caches.
pub(crate) const LOOK_BACK: u32 = 2;
/// As many fingerprints as fit one message.
pub(crate) const FINGERPRINTS_PER_PART: usize = 45;

pub(crate) type PackageId = [u8; 16];
/// Finds a certificate among those already verified. It proves nothing.
pub(crate) type KeyId = [u8; 8];

pub(crate) fn key_id(key: &PublicKey) -> KeyId {
    wire::prefix(&key.fingerprint())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub(crate) signer: KeyId,
    pub(crate) series: Series,
    pub(crate) schedule: Schedule,
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Metadata {
    pub(crate) const LEN: usize = 32;

    pub(crate) fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let (signer, series) = (fields.array()?, fields.array()?);
        let start = u64::from_be_bytes(fields.array()?);
        let schedule = Schedule::from_millis(start, fields.u32()?.into())?;
        let (first, last) = (fields.u32()?, fields.u32()?);
        (first >= 1 && last.checked_sub(first)? < MAX_SPAN + LOOK_BACK).then_some(Self {
            signer,
            series,
            schedule,
            first,
            last,
        })
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.schedule.period as u32, self.first, self.last].map(u32::to_be_bytes);
        let start = self.schedule.start.to_be_bytes();
        [&self.signer[..], &self.series, &start, numbers.as_flattened()].concat()
    }

    pub(crate) fn id(self) -> PackageId {
        wire::prefix(&wire::sha256(&[b"cll-beacon 1 identity", &self.to_bytes()]))
    }

    pub(crate) fn count(self) -> usize {
        (self.last - self.first) as usize + 1
    }

    pub(crate) fn part_count(self) -> usize {
        self.count().div_ceil(FINGERPRINTS_PER_PART)
    }

    pub(crate) fn begins(self) -> Millis {
        self.schedule.begins(self.first)
    }

    pub(crate) fn ends(self) -> Millis {
        self.schedule.ends(self.last)
    }

    pub(crate) fn has(self, series: Series, index: u32) -> bool {
        self.series == series && (self.first..=self.last).contains(&index)
    }

    pub(crate) fn includes(self, other: Self) -> bool {
        self.has(other.series, other.first) && self.has(other.series, other.last)
    }

    /// The signature covers the parts' digests, so it serves a file and a header alike.
    pub(crate) fn to_be_signed(self, part_digests: &[Digest]) -> Vec<u8> {
        let root = wire::sha256(&[part_digests.as_flattened()]);
        [&b"cll-beacon 1 package"[..], &self.to_bytes(), &root].concat()
    }
}

pub(crate) fn part_digest(fingerprints: &[Digest]) -> Digest {
    wire::sha256(&[fingerprints.as_flattened()])
}

pub(crate) fn part_digests(fingerprints: &[Digest]) -> Vec<Digest> {
    fingerprints.chunks(FINGERPRINTS_PER_PART).map(part_digest).collect()
}

/// The input is 55 bytes, the most that SHA-256 takes in one block.
pub(crate) fn fingerprint(package: &PackageId, raw: &RawBeacon) -> Digest {
    let mut block = [0; 55];
    block[..3].copy_from_slice(b"cb1");
    block[3..19].copy_from_slice(package);
    block[19..].copy_from_slice(&raw.to_bytes()[4..]);
    wire::sha256(&[&block])
}
