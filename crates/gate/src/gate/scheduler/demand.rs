//! The work that a gate demands, which follows the load.

use std::{sync::Arc, time::Instant};

use cll_puzzles::{Work, admission::Governor};

use super::histogram::{HistogramEntry, WorkHistogram};
use crate::{Error, GateConfig, Puzzles};

#[derive(Debug)]
pub(super) struct DemandControl {
    config: Arc<GateConfig>,
    governor: Governor,
    proven: WorkHistogram,
}

impl DemandControl {
    pub(super) fn new(config: Arc<GateConfig>) -> Result<Self, Error> {
        let governor = Governor::new(config.load.clone())?;
        Ok(Self { governor, proven: WorkHistogram::default(), config })
    }

    /// Records the work that a queued or committed client has proven, until the entry is dropped.
    pub(super) fn record(&self, work: Work) -> HistogramEntry {
        self.proven.insert(work)
    }

    /// The work to demand, if any.
    ///
    /// `load` counts the clients that harder puzzles could deter. Those among them that solved an
    /// earlier, easier puzzle do not raise the work, since that would hurt only the other clients.
    /// `is_full` says that a new client would have to wait. That starts puzzles whoever the cause
    /// is, so that clients that solve can go first.
    pub(super) fn update(&mut self, now: Instant, load: usize, is_full: bool) -> Option<Work> {
        let GateConfig { puzzles, load: ref limits, .. } = *self.config;
        let underpaid = self.governor.demand().map_or(0, |demand| self.proven.count_below(demand));
        let load = load.saturating_sub(underpaid).max(load.min(limits.high - 1));
        let for_load = match self.governor.update_sustained(now, load) {
            None if is_full => self.governor.update(now, limits.high),
            for_load => for_load,
        };
        match puzzles {
            Puzzles::Auto => for_load,
            Puzzles::Always => for_load.or(Some(limits.min_work)),
            Puzzles::Never => None,
        }
    }
}
