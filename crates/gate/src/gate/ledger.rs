//! The work that the queued and committed clients have proven.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cll_puzzles::Work;

/// How many receipts are held for each amount of work.
#[derive(Debug, Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<BTreeMap<Work, usize>>>);

/// An entry in a [`Ledger`], until this is dropped.
#[derive(Debug)]
pub(super) struct Receipt {
    ledger: Ledger,
    work: Work,
}

impl Ledger {
    pub(super) fn enter(&self, work: Work) -> Receipt {
        *self.lock().entry(work).or_default() += 1;
        Receipt { ledger: self.clone(), work }
    }

    /// How many paid an earlier, lower price. Square roots only come near the price that is asked.
    pub(super) fn below(&self, price: Work) -> usize {
        let short = Work::from_hashes(price.hashes() / 3 * 2);
        self.lock().range(..short).map(|(_, count)| count).sum()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Work, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        match self.ledger.lock().entry(self.work) {
            Entry::Occupied(last) if *last.get() == 1 => _ = last.remove(),
            entry => _ = entry.and_modify(|count| *count -= 1),
        }
    }
}
