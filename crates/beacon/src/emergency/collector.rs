//! The receiving side: from a pile of candidates to a whole package.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use cll_pki::TrustBundle;

use super::{
    Check, Header, PartName, Signer,
    check::{Against, Proven},
    part_name,
    pile::Pile,
    puzzle,
};
use crate::{
    Heard, MAX_MESSAGE_LEN, Package, Refusal,
    terms::{self, FINGERPRINTS_PER_PART, PackageId, Terms},
    time::{self, Millis},
    wire::{Digest, ENVELOPE_LEN, Kind},
};

/// Several signers and headers are kept, so that replays of genuine ones whose parts never come
/// cannot keep out those of the live server.
const MAX_SIGNERS: usize = 64;
const MAX_ASSEMBLIES: usize = 8;

/// A package whose header is verified.
#[derive(Debug)]
struct Assembly {
    signer: Arc<Signer>,
    terms: Terms,
    id: PackageId,
    signature: Vec<u8>,
    /// The digest of each part, until that part has come.
    missing: Vec<Option<Digest>>,
    fingerprints: Vec<Digest>,
}

impl Assembly {
    fn new(signer: Arc<Signer>, header: Header<'_>) -> Self {
        Self {
            signer,
            terms: header.terms,
            id: header.terms.id(),
            signature: header.signature.to_vec(),
            missing: header.part_digests.iter().copied().map(Some).collect(),
            fingerprints: vec![[0; 32]; header.terms.count()],
        }
    }

    fn add(&mut self, number: usize, bytes: &[u8]) -> Result<(), Refusal> {
        let mut slots = self.fingerprints.chunks_mut(FINGERPRINTS_PER_PART);
        let slot = slots.nth(number).filter(|slot| size_of_val(*slot) == bytes.len());
        let slot = slot.ok_or(Refusal::Malformed)?;
        let Some(expected) = self.missing[number] else { return Ok(()) };
        let (fingerprints, _) = bytes.as_chunks();
        if terms::part_digest(fingerprints) != expected {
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
        let Self { signer, terms, id, signature, fingerprints, .. } = self;
        let certificate = signer.certificate.clone();
        (Package { terms, id, certificate, signature, fingerprints }, signer.trusted_until)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Collector {
    pile: Pile,
    /// Newest first, as are the assemblies.
    signers: VecDeque<Arc<Signer>>,
    assemblies: VecDeque<Assembly>,
}

impl Collector {
    pub(crate) fn is_assembling(&self, terms: Terms) -> bool {
        self.assemblies.iter().any(|assembly| assembly.terms == terms)
    }

    /// Takes note of a certificate or a header.
    pub(crate) fn observe(
        &mut self,
        now: Duration,
        (kind, body): (Kind, &[u8]),
        message: &[u8],
        min_bits: u8,
    ) -> Result<Heard, Refusal> {
        // Short ones would let a flood carry more candidates than the pile is sized for.
        if message.len() < MAX_MESSAGE_LEN {
            return Err(Refusal::Malformed);
        }
        if !self.pile.is_observing() {
            return Ok(Heard::Nothing);
        }
        let (bits, content) = puzzle::open(kind, body).ok_or(Refusal::Malformed)?;
        if bits < min_bits {
            return Err(Refusal::TooEasy);
        }
        if self.signers.iter().all(|signer| signer.certificate.der() != content) {
            self.pile.observe(now, &message[..ENVELOPE_LEN + body.len()], bits);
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
        while let Some(candidate) = self.pile.pop(now) {
            if candidate[1] == Kind::Certificate as u8 {
                let against = Against::Trust(Arc::clone(trust), time::system_time(time));
                return Some(Check { candidate, against });
            }
            let id = Header::parse(&candidate[ENVELOPE_LEN..]).map(|header| header.terms.signer);
            let signers = self.signers.iter().filter(|signer| Some(signer.id) == id);
            match signers.max_by_key(|signer| signer.trusted_until) {
                Some(signer) => {
                    return Some(Check { candidate, against: Against::Signer(Arc::clone(signer)) });
                }
                None => self.pile.set_aside(candidate),
            }
        }
        None
    }

    pub(crate) fn learn(&mut self, proven: Proven) {
        match proven {
            Proven::Certificate(signer) => self.add_signer(signer),
            Proven::Header(signer, message) => {
                if let Some(header) = Header::parse(&message[ENVELOPE_LEN..])
                    && !self.is_assembling(header.terms)
                {
                    self.assemblies.push_front(Assembly::new(signer, header));
                    self.assemblies.truncate(MAX_ASSEMBLIES);
                }
            }
        }
    }

    pub(crate) fn add_signer(&mut self, signer: Arc<Signer>) {
        self.signers.retain(|known| known.certificate != signer.certificate);
        self.signers.push_front(signer);
        self.signers.truncate(MAX_SIGNERS);
        self.pile.reconsider();
    }

    /// With the last part, returns the package and when its signer's certificate expires.
    pub(crate) fn add_part(&mut self, body: &[u8]) -> Result<Option<(Package, Millis)>, Refusal> {
        let (name, bytes) = body.split_first_chunk().ok_or(Refusal::Malformed)?;
        let number = usize::from(name[4]);
        let is_named = |assembly: &Assembly| part_name(&assembly.id, number) == *name;
        let Some(at) = self.assemblies.iter().position(is_named) else { return Ok(None) };
        self.assemblies[at].add(number, bytes)?;
        if self.assemblies[at].missing().next().is_some() {
            return Ok(None);
        }
        Ok(self.assemblies.remove(at).map(Assembly::finish))
    }

    /// The parts that the newest header still lacks.
    pub(crate) fn missing(&self) -> impl Iterator<Item = PartName> {
        self.assemblies.front().into_iter().flat_map(Assembly::missing)
    }

    pub(crate) fn candidates(&self) -> usize {
        self.pile.len()
    }

    /// Frees all but the signers, while no package is needed.
    pub(crate) fn rest(&mut self) {
        self.pile = Pile::default();
        self.assemblies.clear();
    }
}
