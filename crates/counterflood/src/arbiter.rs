use std::{cmp::Reverse, collections::HashMap};

use crate::Parameters;

/// Picks the packets that came most often in a period: every one that makes up more than
/// 1/(*v* + 1) of them, in whatever order they came.
///
/// It is a Misra-Gries table, which holds *v* packets however fast the link is. Drop packets that
/// are stale, short or already verified before offering them, and bound their length.
#[derive(Debug)]
pub struct Arbiter {
    capacity: usize,
    /// Under a random key, so that no attacker can make packets collide.
    table: HashMap<Box<[u8]>, Tally>,
    offered: u64,
}

#[derive(Debug)]
struct Tally {
    /// Falls by one whenever a packet finds no room.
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
    /// It came at least this often.
    pub copies: u64,
}

impl Arbiter {
    /// An arbiter at the start of a period.
    pub fn new(parameters: &Parameters) -> Self {
        let capacity = parameters.verifications();
        Self { capacity, table: HashMap::with_capacity(capacity), offered: 0 }
    }

    /// Counts one packet.
    pub fn offer(&mut self, packet: &[u8]) {
        self.offered += 1;
        if let Some(tally) = self.table.get_mut(packet) {
            tally.lead += 1;
            tally.copies += 1;
        } else if self.table.len() < self.capacity {
            self.table.insert(packet.into(), Tally { lead: 1, copies: 1, arrival: self.offered });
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
        let mut survivors: Vec<_> = self.table.drain().collect();
        survivors.sort_unstable_by_key(|(_, tally)| (Reverse(tally.copies), tally.arrival));
        survivors
            .into_iter()
            .map(|(packet, tally)| Winner { packet, copies: tally.copies })
            .collect()
    }
}
