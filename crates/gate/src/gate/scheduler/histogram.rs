//! The work that the queued and committed clients have proven.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cll_puzzles::Work;

/// How many clients have proven each amount of work.
#[derive(Debug, Clone, Default)]
pub(super) struct WorkHistogram(Arc<Mutex<BTreeMap<Work, usize>>>);

/// An entry in a [`WorkHistogram`], until this is dropped.
#[derive(Debug)]
pub(super) struct HistogramEntry {
    histogram: WorkHistogram,
    work: Work,
}

impl WorkHistogram {
    pub(super) fn insert(&self, work: Work) -> HistogramEntry {
        *self.lock().entry(work).or_default() += 1;
        HistogramEntry { histogram: self.clone(), work }
    }

    /// How many clients solved a puzzle that is easier than `demand`. The margin is for square roots,
    /// whose work only comes near the demand.
    pub(super) fn count_below(&self, demand: Work) -> usize {
        let short = Work::from_hashes(demand.hashes() / 3 * 2);
        self.lock().range(..short).map(|(_, count)| count).sum()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Work, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for HistogramEntry {
    fn drop(&mut self) {
        match self.histogram.lock().entry(self.work) {
            Entry::Occupied(last) if *last.get() == 1 => _ = last.remove(),
            entry => _ = entry.and_modify(|count| *count -= 1),
        }
    }
}
