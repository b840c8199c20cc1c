//! Keeps the reconciler out of an endless fight with another program.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);

/// Allows a number of repairs in each period. Beyond that, differences are only reported.
#[derive(Debug)]
pub(super) struct RepairLimit {
    per_period: u32,
    used: u32,
    period_start: Instant,
}

impl RepairLimit {
    pub(super) fn new(per_period: u32) -> Self {
        Self { per_period, used: 0, period_start: Instant::now() }
    }

    pub(super) fn allows(&mut self, now: Instant) -> bool {
        if now >= self.period_start + PERIOD {
            (self.period_start, self.used) = (now, 0);
        }
        self.used = self.used.saturating_add(1);
        self.used <= self.per_period
    }
}
