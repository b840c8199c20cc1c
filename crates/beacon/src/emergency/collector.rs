//! The receiving side: from unverified candidates to a whole package.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use cll_pki::TrustBundle;

use super::{
    Check, Header, PartName, Signer,
    candidates::Candidates,
    check::{Verified, VerifyWith},
    part_name, puzzle,
};
use crate::{
    Heard, MAX_MESSAGE_LEN, Package, Refusal,
    metadata::{self, FINGERPRINTS_PER_PART, Metadata, PackageId},
    time::{self, Millis},
    wire::{Digest, ENVELOPE_LEN, Kind},
};

/// Several signers and headers are kept, so that replays of genuine ones whose parts never come
/// cannot displace the live server's.
const MAX_SIGNERS: usize = 64;
const MAX_REASSEMBLIES: usize = 8;

/// A package whose header is verified.
#[derive(Debug)]
struct Reassembly {
    signer: Arc<Signer>,
    metadata: Metadata,
    id: PackageId,
    signature: Vec<u8>,
    /// The digest of each part, until that part has come.
    missing: Vec<Option<Digest>>,
    fingerprints: Vec<Digest>,
}

impl Reassembly {
    fn new(signer: Arc<Signer>, header: Header<'_>) -> Self {
        Self {
            signer,
            metadata: header.metadata,
            id: header.metadata.id(),
            signature: header.signature.to_vec(),
            missing: header.part_digests.iter().copied().map(Some).collect(),
            fingerprints: vec![[0; 32]; header.metadata.count()],
        }
    }

    fn add(&mut self, number: usize, bytes: &[u8]) -> Result<(), Refusal> {
        let mut slots = self.fingerprints.chunks_mut(FINGERPRINTS_PER_PART);
        let slot = slots.nth(number).filter(|slot| size_of_val(*slot) == bytes.len());
        let slot = slot.ok_or(Refusal::Malformed)?;
        let Some(expected) = self.missing[number] else { return Ok(()) };
        let (fingerprints, _) = bytes.as_chunks();
        if metadata::part_digest(fingerprints) != expected {
            return Err(Refusal::Forged);
        }
        slot.copy_from_slice(fingerprints);
        self.missing[number] = None;
        Ok(())
    }

    fn missing(&self) -> impl Iterator<Item = PartName> {
        let numbers = (0..self.missing.len()).filter(|&number| self.missing[number].is_some());
        numbers.map(|number| part_name(&self.id, number))
    }

    fn finish(self) -> (Package, Millis) {
        let Self { signer, metadata, id, signature, fingerprints, .. } = self;
        let certificate = signer.certificate.clone();
        (Package { metadata, id, certificate, signature, fingerprints }, signer.trusted_until)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Collector {
    candidates: Candidates,
    /// Newest first, as are the assemblies.
    signers: VecDeque<Arc<Signer>>,
    reassemblies: VecDeque<Reassembly>,
}

impl Collector {
    pub(crate) fn is_reassembling(&self, metadata: Metadata) -> bool {
        self.reassemblies.iter().any(|reassembly| reassembly.metadata == metadata)
    }

    /// Counts a certificate or a header as a candidate.
    pub(crate) fn observe(
        &mut self,
        now: Duration,
        (kind, body): (Kind, &[u8]),
        message: &[u8],
        min_bits: u8,
    ) -> Result<Heard, Refusal> {
        // Short messages would let a flood carry more candidates than the table is sized for.
        if message.len() < MAX_MESSAGE_LEN {
            return Err(Refusal::Malformed);
        }
        if !self.candidates.is_observing() {
            return Ok(Heard::Nothing);
        }
        let (bits, content) = puzzle::open(kind, body).ok_or(Refusal::Malformed)?;
        if bits < min_bits {
            return Err(Refusal::TooEasy);
        }
        if self.signers.iter().all(|signer| signer.certificate.der() != content) {
            self.candidates.observe(now, &message[..ENVELOPE_LEN + body.len()], bits);
        }
        Ok(Heard::Nothing)
    }

    pub(crate) fn next_check(
        &mut self,
        now: Duration,
        time: Millis,
        trust: &Arc<TrustBundle>,
    ) -> Option<Check> {
        self.signers.retain(|signer| time <= signer.trusted_until);
        while let Some(candidate) = self.candidates.pop(now) {
            if candidate[1] == Kind::Certificate as u8 {
                let verify_with = VerifyWith::Trust(Arc::clone(trust), time::system_time(time));
                return Some(Check { candidate, verify_with });
            }
            let id = Header::parse(&candidate[ENVELOPE_LEN..]).map(|header| header.metadata.signer);
            let signers = self.signers.iter().filter(|signer| Some(signer.id) == id);
            match signers.max_by_key(|signer| signer.trusted_until) {
                Some(signer) => {
                    return Some(Check {
                        candidate,
                        verify_with: VerifyWith::Signer(Arc::clone(signer)),
                    });
                }
                None => self.candidates.defer(candidate),
            }
        }
        None
    }

    pub(crate) fn add_verified(&mut self, verified: Verified) {
        match verified {
            Verified::Certificate(signer) => self.add_signer(signer),
            Verified::Header(signer, message) => {
                if let Some(header) = Header::parse(&message[ENVELOPE_LEN..])
                    && !self.is_reassembling(header.metadata)
                {
                    self.reassemblies.push_front(Reassembly::new(signer, header));
                    self.reassemblies.truncate(MAX_REASSEMBLIES);
                }
            }
        }
    }

    pub(crate) fn add_signer(&mut self, signer: Arc<Signer>) {
        self.signers.retain(|known| known.certificate != signer.certificate);
        self.signers.push_front(signer);
        self.signers.truncate(MAX_SIGNERS);
        self.candidates.retry_deferred();
    }

    /// With the last part, returns the package and when its signer's certificate expires.
    pub(crate) fn add_part(&mut self, body: &[u8]) -> Result<Option<(Package, Millis)>, Refusal> {
        let (name, bytes) = body.split_first_chunk().ok_or(Refusal::Malformed)?;
        let number = usize::from(name[4]);
        let is_named = |reassembly: &Reassembly| part_name(&reassembly.id, number) == *name;
        let Some(at) = self.reassemblies.iter().position(is_named) else { return Ok(None) };
        self.reassemblies[at].add(number, bytes)?;
        if self.reassemblies[at].missing().next().is_some() {
            return Ok(None);
        }
        Ok(self.reassemblies.remove(at).map(Reassembly::finish))
    }

    /// The parts that the newest header still lacks.
    pub(crate) fn missing(&self) -> impl Iterator<Item = PartName> {
        self.reassemblies.front().into_iter().flat_map(Reassembly::missing)
    }

    pub(crate) fn candidates(&self) -> usize {
        self.candidates.len()
    }

    /// Frees all but the signers, while no package is needed.
    pub(crate) fn clear(&mut self) {
        self.candidates = Candidates::default();
        self.reassemblies.clear();
    }
}
