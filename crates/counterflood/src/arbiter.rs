use std::{
    cmp::Reverse,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use crate::Parameters;

/// Picks the packets that came most often in a period: every one that makes up more than
/// 1/(*v* + 1) of them, in whatever order they came.
///
/// It is a Misra-Gries table, which holds *v* packets however fast the link is. Drop packets that
/// are stale, short or already verified before offering them, and bound their length.
#[derive(Debug)]
pub struct Arbiter {
    capacity: usize,
    /// Keyed by the packet's hash. Hashing is most of the cost, so each packet is hashed once.
    table: HashMap<u64, Tally>,
    /// The hasher has a random key, so that no attacker can make packets collide.
    hasher: RandomState,
    offered: u64,
}

#[derive(Debug)]
struct Tally {
    packet: Box<[u8]>,
    /// Every count falls by one whenever a new packet finds the table full.
    lead: u64,
    copies: u64,
    arrival: u64,
}

/// A packet to verify.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Winner {
    /// The packet.
    pub packet: Box<[u8]>,
    /// The packet came at least this often.
    pub copies: u64,
}

impl Arbiter {
    /// An arbiter at the start of a period.
    pub fn new(parameters: &Parameters) -> Self {
        let capacity = parameters.verifications();
        Self {
            capacity,
            table: HashMap::with_capacity(capacity),
            hasher: RandomState::new(),
            offered: 0,
        }
    }

    /// Counts one packet.
    pub fn offer(&mut self, packet: &[u8]) {
        self.offered += 1;
        let hash = self.hasher.hash_one(packet);
        if let Some(tally) = self.table.get_mut(&hash) {
            // A packet that only shares the hash of another is left out of this period.
            let is_copy = u64::from(*tally.packet == *packet);
            tally.lead += is_copy;
            tally.copies += is_copy;
        } else if self.table.len() < self.capacity {
            let tally = Tally { packet: packet.into(), lead: 1, copies: 1, arrival: self.offered };
            self.table.insert(hash, tally);
        } else {
            // This cancels v + 1 different packets, so it happens at most N/(v + 1) times.
            self.table.retain(|_, tally| {
                tally.lead -= 1;
                tally.lead > 0
            });
        }
    }

    /// How many packets were offered in this period.
    pub fn offered(&self) -> u64 {
        self.offered
    }

    /// Returns at most *v* packets, the most frequent first, and begins the next period.
    pub fn end_period(&mut self) -> Vec<Winner> {
        self.offered = 0;
        let mut survivors: Vec<_> = self.table.drain().map(|(_, tally)| tally).collect();
        survivors.sort_unstable_by_key(|tally| (Reverse(tally.copies), tally.arrival));
        survivors
            .into_iter()
            .map(|Tally { packet, copies, .. }| Winner { packet, copies })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Assumptions;

    #[test]
    fn a_packet_gains_nothing_from_another_with_its_hash() {
        let mut arbiter = Arbiter::new(&Parameters::new(&Assumptions::new(6000.0)).unwrap());
        arbiter.offer(b"one");
        arbiter.table.values_mut().for_each(|tally| tally.packet = b"two"[..].into());
        arbiter.offer(b"one");
        assert_eq!(arbiter.end_period()[0].copies, 1);
    }
}
