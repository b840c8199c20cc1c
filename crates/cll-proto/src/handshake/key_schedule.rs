//! From two key shares to a key for each direction.

use std::sync::Arc;

use ring::{aead, hkdf};
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use crate::{
    DropReason,
    drops::Result,
    session::FrameKey,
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

/// Returns our sealing key and our opening key.
///
/// The reply holds the request's hash, so the hash `reply` covers the whole transcript.
pub(crate) fn derive(
    side: Side,
    share: &KeyShare,
    (ours, theirs): (&Parameters, &Parameters),
    reply: &Hash,
) -> Result<(FrameKey, FrameKey)> {
    let shared = share.secret.diffie_hellman(&theirs.key_share.into());
    if !shared.was_contributory() {
        return Err(DropReason::BadKeyShare);
    }
    let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, reply).extract(shared.as_bytes());
    let key = |label: &[u8], sender: &Parameters, receiver: &Parameters| {
        let cipher = sender.ciphers.toward(receiver.ciphers).ok_or(DropReason::NoCommonCipher)?;
        let expand = |purpose: &[u8], out: &mut [u8]| {
            let info = [label, purpose];
            let filled = secret.expand(&info, Len(out.len())).and_then(|okm| okm.fill(out));
            filled.expect("HKDF gives far more than a key's length");
        };
        let (mut key, mut iv) = (Zeroizing::new([0; 32]), [0; aead::NONCE_LEN]);
        let key = &mut key[..cipher.algorithm().key_len()];
        expand(b" key", key);
        expand(b" iv", &mut iv);
        Ok(FrameKey::new(cipher, receiver.key_id, key, iv))
    };
    let (initiator, responder): (&[u8], &[u8]) = (b"CLL1 initiator", b"CLL1 responder");
    let (own, other) = match side {
        Side::Initiator => (initiator, responder),
        Side::Responder => (responder, initiator),
    };
    Ok((key(own, ours, theirs)?, key(other, theirs, ours)?))
}

struct Len(usize);

impl hkdf::KeyType for Len {
    fn len(&self) -> usize {
        self.0
    }
}
