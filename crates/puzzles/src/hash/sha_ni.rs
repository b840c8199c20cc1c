//! The hash search and MGF1 on x86-64's SHA extensions.
//!
//! One hash is a chain of dependent instructions that leaves the SHA unit half idle, so several
//! independent lanes are interleaved.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array;
use std::ops::Range;

use super::{Digest, Goal, INITIAL};

/// Three fill the SHA unit. More spill so many registers that a busy sibling thread slows them.
const LANES: usize = 3;

/// SHA-256's round constants.
const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// Proof that this CPU has the instructions.
#[derive(Clone, Copy)]
pub(crate) struct ShaNi(());

impl ShaNi {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1")).then_some(Self(()))
    }

    /// The first of `counters` that meets `goal` when its lower half is word 12 of `block`.
    /// They must all have the upper half that is in word 11.
    pub(super) fn scan(self, block: &[u8; 64], goal: Goal, counters: Range<u64>) -> Option<u64> {
        // SAFETY: `self` proves the features that `scan` enables, and it has no other condition.
        unsafe {
            match goal {
                Goal::LeadingAtMost(max) => scan::<0>(block, counters, |word| word <= max),
                Goal::TrailingAtMost { mask, max } => {
                    scan::<3>(block, counters, |word| word & mask <= max)
                }
                Goal::TrailingEquals(target) => scan::<3>(block, counters, |word| word == target),
            }
        }
    }

    /// Fills `out` with the digests of `block` with 0, 1, 2, … as its word 8.
    pub(super) fn expand(self, block: &[u8; 64], out: &mut [Digest]) {
        // SAFETY: `self` proves the features that `expand` enables, and it has no other condition.
        unsafe { expand(block, out) }
    }
}

/// Runs these groups of rounds on every lane. The compiler would not unroll a loop over them.
macro_rules! interleave {
    ($lanes:ident: $($group:literal)*) => {
        $(for lane in &mut $lanes { lane.four_rounds($group); })*
    };
}

/// One hash in progress.
#[derive(Clone, Copy)]
struct Lane {
    abef: __m128i,
    cdgh: __m128i,
    /// The latest sixteen words of the message schedule.
    schedule: [__m128i; 4],
}

impl Lane {
    #[inline]
    #[target_feature(enable = "sse2")]
    fn new(block: &[u8; 64]) -> Self {
        let words: [u32; 16] = array::from_fn(|i| u32::from_be_bytes(block.as_chunks().0[i]));
        let [a, b, c, d, e, f, g, h] = INITIAL;
        let schedule = array::from_fn(|i| vector(words.as_chunks().0[i]));
        Self { abef: vector([f, e, b, a]), cdgh: vector([h, g, d, c]), schedule }
    }

    /// The digest as four big-endian numbers, once all rounds have run from `start`.
    #[inline]
    #[target_feature(enable = "sse4.1")]
    fn digest(&self, start: &Self) -> [u64; 4] {
        let abef = _mm_add_epi32(self.abef, start.abef);
        let cdgh = _mm_add_epi32(self.cdgh, start.cdgh);
        let (ab, cd) = (_mm_extract_epi64::<1>(abef), _mm_extract_epi64::<1>(cdgh));
        [ab, cd, _mm_cvtsi128_si64(abef), _mm_cvtsi128_si64(cdgh)].map(|word| word as u64)
    }

    /// Rounds 4·`group` to 4·`group` + 3.
    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn four_rounds(&mut self, group: usize) {
        let [first, second, third, fourth] = [0, 1, 2, 3].map(|i| self.schedule[(group + i) % 4]);
        if group >= 4 {
            let partial = _mm_sha256msg1_epu32(first, second);
            let partial = _mm_add_epi32(partial, _mm_alignr_epi8::<4>(fourth, third));
            self.schedule[group % 4] = _mm_sha256msg2_epu32(partial, fourth);
        }
        let constants = vector(ROUND_CONSTANTS.as_chunks().0[group]);
        let words = _mm_add_epi32(self.schedule[group % 4], constants);
        self.cdgh = _mm_sha256rnds2_epu32(self.cdgh, self.abef, words);
        self.abef = _mm_sha256rnds2_epu32(self.abef, self.cdgh, _mm_shuffle_epi32::<0x0e>(words));
    }
}

#[inline]
#[target_feature(enable = "sse2")]
fn vector(words: [u32; 4]) -> __m128i {
    _mm_setr_epi32(words[0] as i32, words[1] as i32, words[2] as i32, words[3] as i32)
}

/// Tests word `WORD` of each digest. The rounds that only the other words need are left out.
#[target_feature(enable = "sha,sse4.1")]
fn scan<const WORD: usize>(
    block: &[u8; 64],
    counters: Range<u64>,
    accept: impl Fn(u64) -> bool,
) -> Option<u64> {
    let start = Lane::new(block);
    let mut shared = [start];
    interleave!(shared: 0 1 2);
    for first in counters.clone().step_by(LANES) {
        let mut lanes = [shared[0]; LANES];
        for (counter, lane) in (first..).zip(&mut lanes) {
            lane.schedule[3] = _mm_insert_epi32::<0>(lane.schedule[3], counter as i32);
        }
        interleave!(lanes: 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (counter, lane) in (first..).zip(&lanes) {
            if accept(lane.digest(&start)[WORD]) && counter < counters.end {
                return Some(counter);
            }
        }
    }
    None
}

#[target_feature(enable = "sha,sse4.1")]
fn expand(block: &[u8; 64], out: &mut [Digest]) {
    let start = Lane::new(block);
    let mut shared = [start];
    interleave!(shared: 0 1);
    for (first, digests) in (0..).step_by(LANES).zip(out.chunks_mut(LANES)) {
        let mut lanes = [shared[0]; LANES];
        for (counter, lane) in (first..).zip(&mut lanes) {
            lane.schedule[2] = _mm_insert_epi32::<0>(lane.schedule[2], counter);
        }
        interleave!(lanes: 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (digest, words) in digests.iter_mut().zip(lanes.map(|lane| lane.digest(&start))) {
            digest.copy_from_slice(words.map(u64::to_be_bytes).as_flattened());
        }
    }
}
