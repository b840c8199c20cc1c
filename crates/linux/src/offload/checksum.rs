//! The Internet checksum of RFC 1071.

/// The one's complement sum of `bytes` as big-endian words, not inverted.
pub(crate) fn sum(bytes: &[u8]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 128 && is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has AVX2.
        return unsafe { sum_avx2(bytes) };
    }
    sum_portable(bytes)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn sum_avx2(bytes: &[u8]) -> u16 {
    sum_portable(bytes)
}

/// Byte order commutes with this sum, so native words are added and the result is swapped once.
#[inline(always)]
fn sum_portable(bytes: &[u8]) -> u16 {
    let (words, tail) = bytes.as_chunks::<4>();
    let last: [u8; 4] = std::array::from_fn(|i| tail.get(i).copied().unwrap_or(0));
    let value = |word: &[u8; 4]| u64::from(u32::from_ne_bytes(*word));
    let total = words.iter().map(value).fold(value(&last), u64::wrapping_add);
    u16::from_be(add((0..4).map(|quarter| (total >> (16 * quarter)) as u16)))
}

/// The one's complement sum of a few words.
pub(crate) fn add(words: impl IntoIterator<Item = u16>) -> u16 {
    let total: u32 = words.into_iter().map(u32::from).sum();
    let folded = (total & 0xffff) + (total >> 16);
    (folded + (folded >> 16)) as u16
}
