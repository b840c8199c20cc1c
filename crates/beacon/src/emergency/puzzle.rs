//! The hash puzzle on a header or a certificate.
//!
//! It has no set difficulty: a message is as good as the zero bits that its nonce achieves, so the
//! server can improve it for as long as it has time.

use crate::{
    MAX_MESSAGE_LEN,
    wire::{self, Digest, ENVELOPE_LEN, Kind},
};

pub(super) const NONCE_LEN: usize = 8;
/// A puzzle of this many bits takes one core about a day.
pub(crate) const MAX_BITS: u8 = 40;

fn seed(kind: Kind, content: &[u8]) -> Digest {
    wire::sha256(&[b"cll-beacon 1 stamp", &[kind as u8], content])
}

fn zero_bits(seed: &Digest, nonce: &[u8]) -> u8 {
    u64::from_be_bytes(wire::prefix(&wire::sha256(&[seed, nonce]))).leading_zeros() as u8
}

/// The zero bits that a message's body achieves, and what follows its nonce.
pub(super) fn open(kind: Kind, body: &[u8]) -> Option<(u8, &[u8])> {
    let (nonce, content) = body.split_at_checked(NONCE_LEN)?;
    Some((zero_bits(&seed(kind, content), nonce), content))
}

/// A full-size message with the best nonce found so far.
#[derive(Debug, Clone)]
pub(crate) struct PuzzleMessage {
    pub(crate) message: Vec<u8>,
    seed: Digest,
    tried: u64,
    bits: u8,
}

impl PuzzleMessage {
    pub(crate) fn new(kind: Kind, content: &[u8]) -> Self {
        let (seed, nonce) = (seed(kind, content), [0; NONCE_LEN]);
        let mut message = kind.message(&[&nonce, content]);
        message.resize(MAX_MESSAGE_LEN, 0);
        Self { message, seed, tried: 0, bits: zero_bits(&seed, &nonce) }
    }

    pub(crate) fn bits(&self) -> u8 {
        self.bits
    }

    pub(crate) fn improve(&mut self, tries: u32) {
        for _ in 0..tries {
            self.tried += 1;
            let nonce = self.tried.to_be_bytes();
            let bits = zero_bits(&self.seed, &nonce);
            if bits > self.bits {
                self.bits = bits;
                self.message[ENVELOPE_LEN..][..NONCE_LEN].copy_from_slice(&nonce);
            }
        }
    }
}
