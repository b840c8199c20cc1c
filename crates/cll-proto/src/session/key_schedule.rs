//! From two key shares to a key for each direction.

use std::sync::Arc;

use ring::{aead, hkdf};
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use super::cipher_state::FrameKey;
use crate::{
    Cipher, DropReason,
    cipher::sha256,
    drops::Result,
    wire::handshake::{Hash, Parameters},
};

/// One side's X25519 key for one handshake.
#[derive(Clone)]
pub(crate) struct KeyShare {
    /// The secret stays in one place and is wiped there. A move would leave a copy behind.
    secret: Arc<StaticSecret>,
    public: Option<PublicKey>,
}

impl KeyShare {
    pub(crate) fn random(fill: &mut dyn FnMut(&mut [u8])) -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        fill(&mut *seed);
        Self { secret: Arc::new(StaticSecret::from(*seed)), public: None }
    }

    /// The first call costs a multiplication on the curve.
    pub(crate) fn public(&mut self) -> [u8; 32] {
        self.public.get_or_insert_with(|| PublicKey::from(&*self.secret)).to_bytes()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Initiator,
    Responder,
}

/// Our keys for the two directions.
pub(crate) struct KeyPair {
    pub(crate) sealing: FrameKey,
    pub(crate) opening: FrameKey,
}

/// What a request and its reply have established.
pub(crate) struct SharedSecret {
    side: Side,
    /// Boxed, since a move would leave a copy behind.
    x25519: Box<x25519_dalek::SharedSecret>,
    /// The reply holds the request's hash, so the reply's hash covers both messages.
    reply: Hash,
    /// The cipher and the key id for sealing, and for opening.
    directions: [(Cipher, u32); 2],
}

impl SharedSecret {
    pub(crate) fn agree(
        side: Side,
        share: &KeyShare,
        (ours, theirs): (&Parameters, &Parameters),
        reply: Hash,
    ) -> Result<Self> {
        let x25519 = Box::new(share.secret.diffie_hellman(&theirs.key_share.into()));
        if !x25519.was_contributory() {
            return Err(DropReason::BadKeyShare);
        }
        let direction = |sender: &Parameters, receiver: &Parameters| {
            let cipher = sender.ciphers.toward(receiver.ciphers);
            cipher.map(|cipher| (cipher, receiver.key_id)).ok_or(DropReason::NoCommonCipher)
        };
        let directions = [direction(ours, theirs)?, direction(theirs, ours)?];
        Ok(Self { side, x25519, reply, directions })
    }

    /// The keys of a session without ML-KEM.
    pub(crate) fn classical_keys(&self) -> KeyPair {
        self.derive("CLL1 ", &self.reply, self.x25519.as_bytes())
    }

    /// The keys that seal the ML-KEM exchange: one message in each direction.
    pub(super) fn exchange_keys(&self) -> KeyPair {
        self.derive("CLL2 kem ", &self.reply, self.x25519.as_bytes())
    }

    /// The keys that follow from both secrets, and from everything that the hosts have exchanged.
    pub(super) fn hybrid_keys(&self, kem_key: &[u8], ciphertext: &[u8], secret: &[u8]) -> KeyPair {
        let transcript = sha256(&[&self.reply, kem_key, ciphertext].concat());
        let secrets = Zeroizing::new([secret, self.x25519.as_bytes()].concat());
        self.derive("CLL2 hybrid ", &transcript, &secrets)
    }

    fn derive(&self, label: &str, salt: &Hash, secret: &[u8]) -> KeyPair {
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(secret);
        let key = |sender: &str, (cipher, key_id): (Cipher, u32)| {
            let expand = |purpose: &str, out: &mut [u8]| {
                let info = [label, sender, purpose].map(str::as_bytes);
                let filled = secret.expand(&info, Len(out.len())).and_then(|okm| okm.fill(out));
                filled.expect("HKDF gives far more than a key's length");
            };
            let (mut key, mut iv) = (Zeroizing::new([0; 32]), [0; aead::NONCE_LEN]);
            let key = &mut key[..cipher.algorithm().key_len()];
            expand(" key", key);
            expand(" iv", &mut iv);
            FrameKey::new(cipher, key_id, key, iv)
        };
        let (own, other) = match self.side {
            Side::Initiator => ("initiator", "responder"),
            Side::Responder => ("responder", "initiator"),
        };
        let [sealing, opening] = self.directions;
        KeyPair { sealing: key(own, sealing), opening: key(other, opening) }
    }
}

struct Len(usize);

impl hkdf::KeyType for Len {
    fn len(&self) -> usize {
        self.0
    }
}
