//! The ML-KEM-768 exchange that follows a handshake. The responder's key travels right behind the
//! reply, and the initiator's ciphertext right ahead of its first frame, so no round trip is added.
//!
//! Encapsulating and decapsulating run outside any job. Each happens at most once for a verified
//! handshake, after the tag of the peer's message has verified.

use cll_pki::Mac;
use ml_kem::{Decapsulate, DecapsulationKey768, EncapsulationKey768, KeyExport, TryKeyInit};
use zeroize::Zeroizing;

use super::key_schedule::{KeyPair, SharedSecret};
use crate::{
    DropReason, ETHERTYPE,
    drops::Result,
    wire::{Ethernet, Kind, TAG_LEN, kem},
};

/// The random bytes that a responder's ML-KEM key is made from.
pub(crate) struct KemSeed(Box<Zeroizing<[u8; 64]>>);

impl KemSeed {
    pub(crate) fn random(fill: &mut dyn FnMut(&mut [u8])) -> Self {
        let mut seed = Box::new(Zeroizing::new([0; 64]));
        fill(&mut **seed);
        Self(seed)
    }
}

/// The responder's side, until the initiator's ciphertext comes.
pub(crate) struct Decapsulator {
    secret: SharedSecret,
    key: Box<DecapsulationKey768>,
    key_frame: Vec<u8>,
}

impl Decapsulator {
    pub(crate) fn new(secret: SharedSecret, seed: &KemSeed, macs: (Mac, Mac)) -> Self {
        let key = Box::new(DecapsulationKey768::from_seed((**seed.0).into()));
        let key_frame = seal(&secret, macs, Kind::KemKey, &key.encapsulation_key().to_bytes());
        Self { secret, key, key_frame }
    }

    /// The frame with our KemKey message. It is sealed once, and may be sent any number of times.
    pub(crate) fn key_frame(&self) -> &[u8] {
        &self.key_frame
    }

    /// Takes the frame with the initiator's KemCiphertext message, and returns the final keys.
    pub(crate) fn finish(&self, frame: &[u8]) -> Result<KeyPair> {
        let ciphertext = open(&self.secret, frame)?;
        let secret = self.key.decapsulate_slice(&ciphertext).map_err(|_| DropReason::Malformed)?;
        let key = self.key.encapsulation_key().to_bytes();
        Ok(self.secret.hybrid_keys(&key, &ciphertext, &Zeroizing::new(secret)))
    }
}

/// The responder's ML-KEM key, from a KemKey message whose tag has verified.
pub(crate) struct KemKey(Vec<u8>);

impl KemKey {
    pub(crate) fn open(secret: &SharedSecret, frame: &[u8]) -> Result<Self> {
        open(secret, frame).map(Self)
    }

    /// Returns the final keys, and the frame with our KemCiphertext message. This consumes the
    /// secret, because a second ciphertext would be sealed with the same nonce.
    pub(crate) fn encapsulate(
        self,
        secret: SharedSecret,
        random: &[u8; 32],
        macs: (Mac, Mac),
    ) -> Result<(KeyPair, Vec<u8>)> {
        let key = EncapsulationKey768::new_from_slice(&self.0);
        let key = key.map_err(|_| DropReason::BadKeyShare)?;
        let (ciphertext, kem_secret) = key.encapsulate_deterministic(random.into());
        let keys = secret.hybrid_keys(&self.0, &ciphertext, &Zeroizing::new(kem_secret));
        Ok((keys, seal(&secret, macs, Kind::KemCiphertext, &ciphertext)))
    }
}

fn seal(
    secret: &SharedSecret,
    (source, destination): (Mac, Mac),
    kind: Kind,
    content: &[u8],
) -> Vec<u8> {
    let key = secret.exchange_keys().sealing;
    let header = Ethernet { destination, source, ethertype: ETHERTYPE };
    let mut frame = header.frame(&kem::unsealed(kind, key.id(), content));
    key.seal(0, kem::CONTENT_AT, &mut frame);
    frame
}

/// The frame's length has been checked by [`kem::key_id`].
fn open(secret: &SharedSecret, frame: &[u8]) -> Result<Vec<u8>> {
    let mut frame = frame.to_vec();
    secret.exchange_keys().opening.open(0, kem::CONTENT_AT, &mut frame)?;
    Ok(frame[kem::CONTENT_AT..frame.len() - TAG_LEN].to_vec())
}
