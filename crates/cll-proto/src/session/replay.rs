//! Refuses a replayed sealed frame: the sliding window of RFC 6479 accepts each counter once.

/// Flows take different queues, so one flow may fall a whole receive buffer behind the others.
const BLOCKS: usize = 512;

/// How far a counter may be below the highest counter, and still be accepted.
const WINDOW_LEN: u32 = (BLOCKS as u32 - 1) * u64::BITS;

#[derive(Debug, Default)]
pub(crate) struct ReplayWindow {
    highest: u32,
    /// It grows with the counter, so that a quiet session stays small.
    seen: Vec<u64>,
}

impl ReplayWindow {
    pub(crate) fn is_fresh(&self, counter: u32) -> bool {
        let (block, bit) = position(counter);
        let is_unseen = self.seen.get(block % BLOCKS).is_none_or(|seen| seen & bit == 0);
        counter > self.highest || (self.highest - counter <= WINDOW_LEN && is_unseen)
    }

    /// Call this only for a fresh counter of an authentic frame.
    pub(crate) fn insert(&mut self, counter: u32) {
        let (block, bit) = position(counter);
        if self.seen.len() < BLOCKS.min(block + 1) {
            self.seen.resize(BLOCKS.min((block + 1).next_power_of_two()), 0);
        }
        for entered in (position(self.highest).0 + 1..=block).take(BLOCKS) {
            self.seen[entered % BLOCKS] = 0;
        }
        self.highest = self.highest.max(counter);
        self.seen[block % BLOCKS] |= bit;
    }
}

fn position(counter: u32) -> (usize, u64) {
    ((counter / u64::BITS) as usize, 1 << (counter % u64::BITS))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded(256))]

        #[test]
        fn agrees_with_a_set_of_all_counters(
            start in prop_oneof![Just(0), Just(u32::MAX - 90_000)],
            steps in vec(prop_oneof![-3..4, -70..70, -34_000..34_000, Just(-32_704), Just(-32_705)], 1..400),
        ) {
            let (mut window, mut seen) = (ReplayWindow::default(), BTreeSet::new());
            for step in steps {
                let highest = seen.last().copied();
                let counter: u32 = highest.unwrap_or(start).saturating_add_signed(step);
                let in_reach = highest.unwrap_or(0).saturating_sub(counter) <= 32_704;
                let fresh = in_reach && seen.insert(counter);
                prop_assert_eq!(window.is_fresh(counter), fresh);
                if fresh {
                    window.insert(counter);
                }
            }
        }
    }
}
