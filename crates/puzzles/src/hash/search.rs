//! The brute-force search that all three hash puzzles share.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use super::{Digest, Kernel, hash_block, pad};
use crate::Error;
use crate::control::{Meter, OnDrop};

/// The client's nonce fills the message up to the counter, which thus sits as late in the block
/// as it can. The rounds before it are done once, as an attacker's solver would do them.
pub(crate) const NONCE_LEN: usize = 12;

const COUNTER: Range<usize> = 32 + NONCE_LEN..40 + NONCE_LEN;

/// Tries between looks at the clock and the cancel flag. A power of two, so that a slice never
/// carries into the counter's upper word.
const SLICE: u64 = 1 << 14;

/// A condition on 64 bits of a digest, read as a big-endian number.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    LeadingAtMost(u64),
    TrailingAtMost { mask: u64, max: u64 },
    TrailingEquals(u64),
}

impl Goal {
    pub(crate) fn trailing(digest: &Digest) -> u64 {
        u64::from_be_bytes(digest.as_chunks().0[3])
    }

    pub(crate) fn is_met(self, digest: &Digest) -> bool {
        match self {
            Self::LeadingAtMost(max) => u64::from_be_bytes(digest.as_chunks().0[0]) <= max,
            Self::TrailingAtMost { mask, max } => Self::trailing(digest) & mask <= max,
            Self::TrailingEquals(target) => Self::trailing(digest) == target,
        }
    }
}

/// The digests SHA-256(seed ‖ nonce ‖ counter).
pub(crate) struct Search {
    block: [u8; 64],
}

impl Search {
    pub(crate) fn new(seed: &Digest, nonce: &[u8; NONCE_LEN]) -> Self {
        let mut message = [0; COUNTER.end];
        message[..32].copy_from_slice(seed);
        message[32..COUNTER.start].copy_from_slice(nonce);
        Self { block: pad(&message) }
    }

    fn block_at(&self, counter: u64) -> [u8; 64] {
        let mut block = self.block;
        block[COUNTER].copy_from_slice(&counter.to_be_bytes());
        block
    }

    pub(crate) fn digest(&self, counter: u64) -> Digest {
        hash_block(&self.block_at(counter))
    }

    /// A counter below `limit` that meets `goal`.
    pub(crate) fn find(&self, goal: Goal, limit: u64, meter: &Meter<'_>) -> Result<u64, Error> {
        let (next, found) = (AtomicU64::new(0), OnceLock::new());
        let scan_next_slice = || {
            let start = next.fetch_add(SLICE, Relaxed);
            if start >= limit {
                return false;
            }
            let slice = start..limit.min(start + SLICE);
            if let Some(counter) = self.scan(Kernel::fastest(), goal, slice) {
                found.get_or_init(|| counter);
            }
            found.get().is_none()
        };
        let lead = || loop {
            meter.tick(next.load(Relaxed).min(limit))?;
            if !scan_next_slice() {
                return Ok(());
            }
        };
        let outcome = thread::scope(|scope| {
            for _ in 1..meter.threads().min(limit.div_ceil(SLICE)) {
                // If the system has no more threads, those that run share the work.
                let helper = || while scan_next_slice() {};
                if thread::Builder::new().spawn_scoped(scope, helper).is_err() {
                    break;
                }
            }
            // Helpers finish their slice and take no other, even if a progress callback panics.
            let _stop = OnDrop(|| next.store(limit, Relaxed));
            lead()
        });
        match found.get() {
            Some(&counter) => Ok(counter),
            None => outcome.and(Err(Error::NoSolution)),
        }
    }

    fn scan(&self, kernel: Kernel, goal: Goal, mut counters: Range<u64>) -> Option<u64> {
        match kernel {
            #[cfg(target_arch = "x86_64")]
            Kernel::ShaNi(sha_ni) => sha_ni.scan(&self.block_at(counters.start), goal, counters),
            Kernel::Portable => counters.find(|&counter| goal.is_met(&self.digest(counter))),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Control;
    use crate::oracle::{ring_sha256, seeded};

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn both_kernels_find_what_ring_finds(
            seed: [u8; 32],
            nonce: [u8; NONCE_LEN],
            upper: u32,
            lower in prop_oneof![Just(0), Just(u32::MAX - 199), 0..u32::MAX - 200],
            len in 0u64..=200,
            kind in 0..3,
        ) {
            let start = u64::from(upper >> 1) << 32 | u64::from(lower);
            let hash = |x: u64| ring_sha256(&[&seed[..], &nonce, &x.to_be_bytes()].concat());
            let word = |x, at: usize| u64::from_be_bytes(hash(x)[at..at + 8].try_into().unwrap());
            let target = word(start + 101, 24);
            let (goal, expected) = match kind {
                0 => (
                    Goal::LeadingAtMost(u64::MAX >> 6),
                    (start..start + len).find(|&x| hash(x)[0] < 4),
                ),
                1 => (
                    Goal::TrailingAtMost { mask: 0x1ff, max: 5 },
                    (start..start + len).find(|&x| word(x, 24) % 512 <= 5),
                ),
                _ => (Goal::TrailingEquals(target), (len > 101).then_some(start + 101)),
            };
            let search = Search::new(&seed, &nonce);
            prop_assert_eq!(search.digest(start), hash(start));
            for kernel in [Kernel::fastest(), Kernel::Portable] {
                prop_assert_eq!(search.scan(kernel, goal, start..start + len), expected);
            }
        }
    }

    #[test]
    fn threads_cover_every_counter_below_the_limit_and_no_more() {
        let search = Search::new(&[7; 32], &[0; NONCE_LEN]);
        let limit = 5 * SLICE + 3;
        for threads in [1, 2, 9] {
            let control = Control::new().threads(threads);
            let find = |counter| {
                let goal = Goal::TrailingEquals(Goal::trailing(&search.digest(counter)));
                search.find(goal, limit, &control.meter(limit))
            };
            for counter in [0, SLICE - 1, SLICE, 4 * SLICE + 1, limit - 1] {
                assert_eq!(find(counter), Ok(counter));
            }
            assert_eq!(find(limit), Err(Error::NoSolution));
        }
    }
}
