//! Observe, then verify: which of a flood of headers and certificates to check, and in what order.
//!
//! While observing, a Misra-Gries table keeps whatever makes up more than 1/8193 of the
//! candidates. A full 1 Gbit/s link carries 84,000 a second and the server sends each of its own
//! 20 times, which is 1/4200. A faster flood is met by the hash puzzle: the hardest few are kept
//! however rare they are.

use std::{cmp::Reverse, collections::HashMap, time::Duration};

const OBSERVATION: Duration = Duration::from_millis(500);
const MOST_FREQUENT: usize = 8192;
const HARDEST: usize = 16;

/// A whole message without its padding.
pub(super) type Candidate = Box<[u8]>;

#[derive(Debug)]
struct Count {
    copies: u32,
    /// Breaks ties, so that the order does not depend on the table's random key.
    arrival: u64,
}

#[derive(Debug, Default)]
struct Observation {
    ends: Duration,
    arrivals: u64,
    frequent: HashMap<Candidate, Count>,
    /// The candidates with the hardest puzzles, each with its zero bits, hardest first.
    hardest: Vec<(u8, Candidate)>,
}

impl Observation {
    fn count(&mut self, candidate: &[u8]) {
        self.arrivals += 1;
        if let Some(count) = self.frequent.get_mut(candidate) {
            count.copies = count.copies.saturating_add(1);
        } else if self.frequent.len() < MOST_FREQUENT {
            self.frequent.insert(candidate.into(), Count { copies: 1, arrival: self.arrivals });
        } else {
            self.frequent.retain(|_, count| {
                count.copies -= 1;
                count.copies > 0
            });
        }
    }

    fn rank(&mut self, candidate: &[u8], bits: u8) {
        let place = self.hardest.partition_point(|(harder, _)| *harder >= bits);
        if place < HARDEST && self.hardest.iter().all(|(_, other)| **other != *candidate) {
            self.hardest.insert(place, (bits, candidate.into()));
            self.hardest.truncate(HARDEST);
        }
    }

    /// The candidates that were kept, best last.
    fn finish(mut self) -> Vec<Candidate> {
        for (_, candidate) in &self.hardest {
            self.frequent.remove(candidate);
        }
        let mut frequent: Vec<_> = self.frequent.into_iter().collect();
        frequent.sort_unstable_by_key(|(_, count)| (count.copies, Reverse(count.arrival)));
        let hardest = self.hardest.into_iter().rev().map(|(_, candidate)| candidate);
        frequent.into_iter().map(|(candidate, _)| candidate).chain(hardest).collect()
    }
}

/// Holds at most 8208 candidates, which is 12 MB.
#[derive(Debug, Default)]
pub(super) struct Candidates {
    observation: Option<Observation>,
    /// The candidates to verify, best last. Observing waits for them, so no flood starves them.
    ready: Vec<Candidate>,
    /// Headers whose certificate may still arrive, best first.
    deferred: Vec<Candidate>,
}

impl Candidates {
    pub(super) fn is_observing(&self) -> bool {
        self.ready.is_empty()
    }

    pub(super) fn observe(&mut self, now: Duration, candidate: &[u8], bits: u8) {
        self.deferred.clear();
        let begin = || Observation { ends: now.saturating_add(OBSERVATION), ..Default::default() };
        let observation = self.observation.get_or_insert_with(begin);
        observation.count(candidate);
        observation.rank(candidate, bits);
    }

    /// The best candidate that is left.
    pub(super) fn pop(&mut self, now: Duration) -> Option<Candidate> {
        if let Some(observation) = self.observation.take_if(|observation| observation.ends <= now) {
            self.ready = observation.finish();
        }
        self.ready.pop()
    }

    pub(super) fn defer(&mut self, candidate: Candidate) {
        self.deferred.push(candidate);
    }

    pub(super) fn retry_deferred(&mut self) {
        self.ready.extend(self.deferred.drain(..).rev());
    }

    pub(super) fn len(&self) -> usize {
        let observed = self.observation.iter().map(|seen| seen.frequent.len() + seen.hardest.len());
        observed.sum::<usize>() + self.ready.len() + self.deferred.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENUINE: &[u8] = b"genuine";

    /// Where the genuine candidate comes, when one in `share` is a copy and all others differ.
    fn place(share: u32, bits: u8) -> Option<usize> {
        let mut candidates = Candidates::default();
        for n in 0..100_000_u32 {
            if n % share == 0 {
                candidates.observe(Duration::ZERO, GENUINE, bits);
            }
            candidates.observe(Duration::ZERO, &n.to_be_bytes(), (n % 12) as u8);
            assert!(candidates.len() <= MOST_FREQUENT + HARDEST);
        }
        assert_eq!(candidates.pop(OBSERVATION / 2), None);
        std::iter::from_fn(|| candidates.pop(OBSERVATION)).position(|found| *found == *GENUINE)
    }

    #[test]
    fn what_is_repeated_comes_right_after_the_hardest() {
        assert_eq!(place(4200, 0), Some(HARDEST));
    }

    #[test]
    fn a_hard_puzzle_saves_what_is_too_rare_to_count() {
        assert_eq!(place(60_000, 0), None);
        assert_eq!(place(60_000, 12), Some(0));
    }
}
