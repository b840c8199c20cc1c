//! The OAEP encoding of RFC 8017, with SHA-256 and an empty label.
//!
//! RSA libraries offer it only together with their own exponentiation, which refuses a
//! time-lock's exponent.

use crypto_bigint::{Choice, CtAssign, CtEq};
use sha2::{Digest as _, Sha256};
use zeroize::Zeroizing;

use crate::Error;
use crate::error::within;
use crate::hash::Digest;

const HASH_LEN: usize = 32;

/// Pads `message` to `len` bytes.
pub(super) fn encode(message: &[u8], seed: &Digest, len: usize) -> Result<Vec<u8>, Error> {
    within("the message's length", message.len(), 0..=len - 2 * HASH_LEN - 2)?;
    let mut block = vec![0; len];
    let (masked_seed, data) = block[1..].split_at_mut(HASH_LEN);
    let start = data.len() - message.len();
    data[..HASH_LEN].copy_from_slice(&Sha256::digest([]));
    data[start - 1] = 1;
    data[start..].copy_from_slice(message);
    masked_seed.copy_from_slice(seed);
    mask(data, masked_seed);
    mask(masked_seed, data);
    Ok(block)
}

/// Removes the padding. The time taken does not tell which check failed, since that would let an
/// attacker decrypt.
pub(super) fn decode(block: &mut [u8]) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut valid = block[0].ct_eq(&0);
    let (seed, data) = block[1..].split_at_mut(HASH_LEN);
    mask(seed, data);
    mask(data, seed);
    let (label, rest) = data.split_at(HASH_LEN);
    valid &= label.ct_eq(&Sha256::digest([])[..]);

    let (mut in_padding, mut start) = (Choice::TRUE, 0u32);
    for (next, byte) in (1u32..).zip(rest) {
        let is_end = in_padding & !byte.ct_eq(&0);
        valid &= !is_end | byte.ct_eq(&1);
        start.ct_assign(&next, is_end);
        in_padding &= !is_end;
    }
    if !(valid & !in_padding).to_bool() {
        return Err(Error::Undecryptable);
    }
    Ok(rest[start as usize..].to_vec().into())
}

/// XORs MGF1 of `seed` into `target`.
fn mask(target: &mut [u8], seed: &[u8]) {
    for (counter, chunk) in (0u32..).zip(target.chunks_mut(HASH_LEN)) {
        let mask = Sha256::new_with_prefix(seed).chain_update(counter.to_be_bytes()).finalize();
        chunk.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What OpenSSL 3.0 makes of "a sealed bid" for a key of 1024 bits.
    const FROM_OPENSSL: &str = "\
        00891b345a7a9554804074801743f9275d82ce18c7be49fc329792838f42f94a636b768eda0aab3bf069d1\
        e161315d0410ef9b5f25fda92c5a8f316b01bb406879a2a3506bb12266644809a81b26cae2289ea5ec7ed7\
        4adba6e2022c33917e27df802929f6733a72a201cf905f564ede916a8a84c0398a11f1f80dfca642c4e6";

    #[test]
    fn agrees_with_openssl() {
        let theirs = hex::decode(FROM_OPENSSL).unwrap();
        let mut unmasked = theirs.clone();
        assert_eq!(*decode(&mut unmasked).unwrap(), b"a sealed bid");
        let seed = unmasked[1..33].try_into().unwrap();
        assert_eq!(encode(b"a sealed bid", &seed, 128).unwrap(), theirs);
    }

    #[test]
    fn each_rule_of_the_padding_is_enforced() {
        let mut unmasked = encode(b"", &[7; 32], 128).unwrap();
        decode(&mut unmasked).unwrap();
        // The first byte, the label's hash, the zeros, and a wrong and a missing separator.
        for (index, flip) in [(0, 1), (40, 1), (70, 2), (127, 2), (127, 1)] {
            let mut block = unmasked.clone();
            block[index] ^= flip;
            let (seed, data) = block[1..].split_at_mut(HASH_LEN);
            mask(data, seed);
            mask(seed, data);
            assert_eq!(decode(&mut block), Err(Error::Undecryptable), "byte {index}");
        }
    }
}
