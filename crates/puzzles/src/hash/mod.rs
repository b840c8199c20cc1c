//! SHA-256: separate domains, expansion to any width, and the brute-force search.

mod search;
#[cfg(target_arch = "x86_64")]
mod sha_ni;

use sha2::{Digest as _, Sha256};

pub(crate) use search::{Goal, NONCE_LEN, Search};

pub(crate) type Digest = [u8; 32];

/// SHA-256's initial state.
const INITIAL: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// What a hash is for. A digest made for one purpose is of no use for another.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Binding = 1,
    Seed = 2,
    NextRoot = 3,
    SecretId = 4,
    Cookie = 5,
    KeyId = 6,
    SignedMessage = 7,
    SignedSolution = 8,
    OpenEnded = 9,
    Link = 10,
    DelayedSignature = 11,
    Task = 12,
    Checksum = 13,
}

impl Domain {
    /// Short enough that a seed is hashed in one block.
    pub(crate) fn label(self) -> [u8; 13] {
        let mut label = *b"cll-puzzles\0\0";
        label[11..].copy_from_slice(&[crate::wire::VERSION, self as u8]);
        label
    }

    pub(crate) fn hasher(self) -> Sha256 {
        Sha256::new_with_prefix(self.label())
    }
}

/// Hashes `parts`, of which only the last may vary in length.
pub(crate) fn digest(domain: Domain, parts: &[&[u8]]) -> Digest {
    parts.iter().fold(domain.hasher(), Sha256::chain_update).finalize().into()
}

/// A big-endian number below 2^`bits`: MGF1 (RFC 8017) of `seed`, with the excess top bits cleared.
pub(crate) fn expand(seed: &Digest, bits: u64) -> Vec<u8> {
    let len = bits.div_ceil(8) as usize;
    let mut message = [0; 36];
    message[..32].copy_from_slice(seed);
    let (block, mut digests) = (pad(&message), vec![[0; 32]; len.div_ceil(32)]);
    Kernel::fastest().expand(&block, &mut digests);
    let mut out = digests.into_flattened();
    out.truncate(len);
    out[0] &= 0xff >> (8 * len as u64 - bits);
    out
}

/// The code that hashes many similar blocks, chosen at run time.
#[derive(Clone, Copy)]
pub(crate) enum Kernel {
    #[cfg(target_arch = "x86_64")]
    ShaNi(sha_ni::ShaNi),
    Portable,
}

impl Kernel {
    pub(crate) fn fastest() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(sha_ni) = sha_ni::ShaNi::detect() {
            return Self::ShaNi(sha_ni);
        }
        Self::Portable
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::ShaNi(_) => "sha-ni",
            Self::Portable => "portable",
        }
    }

    fn expand(self, block: &[u8; 64], out: &mut [Digest]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::ShaNi(sha_ni) => sha_ni.expand(block, out),
            Self::Portable => {
                let mut block = *block;
                for (counter, digest) in (0u32..).zip(out) {
                    block[32..36].copy_from_slice(&counter.to_be_bytes());
                    *digest = hash_block(&block);
                }
            }
        }
    }
}

/// A message of at most 55 bytes with SHA-256's padding.
fn pad(message: &[u8]) -> [u8; 64] {
    let mut block = [0; 64];
    block[..message.len()].copy_from_slice(message);
    block[message.len()] = 0x80;
    block[56..].copy_from_slice(&(8 * message.len() as u64).to_be_bytes());
    block
}

fn hash_block(block: &[u8; 64]) -> Digest {
    let mut state = INITIAL;
    sha2::block_api::compress256(&mut state, std::slice::from_ref(block));
    let mut digest = [0; 32];
    digest.copy_from_slice(state.map(u32::to_be_bytes).as_flattened());
    digest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::oracle::{ring_mgf1, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn expansion_is_mgf1_cut_to_width(seed: [u8; 32], bits in 1u64..5000) {
            let expected = crate::wire::padded(&ring_mgf1(&seed, bits), bits.div_ceil(8) as usize);
            prop_assert_eq!(expand(&seed, bits), expected);

            let mut digests = [[0; 32]; 5];
            Kernel::Portable.expand(&pad(&[&seed[..], &[0; 4]].concat()), &mut digests);
            prop_assert_eq!(digests.as_flattened(), expand(&seed, 5 * 256));
        }
    }
}
