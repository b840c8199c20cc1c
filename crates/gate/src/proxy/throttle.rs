//! Keeps a flood out of the log.

use std::{
    fmt::Display,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// Logs one warning in each interval, and counts the rest.
#[derive(Debug)]
pub(super) struct Throttle {
    interval: Duration,
    /// When the last was logged, and how many were left out since.
    last: Mutex<Option<(Instant, u64)>>,
}

impl Throttle {
    pub(super) fn new(interval: Duration) -> Self {
        Self { interval, last: Mutex::default() }
    }

    pub(super) fn once_a_minute() -> Self {
        Self::new(Duration::from_secs(60))
    }

    pub(super) fn warn(&self, warning: impl Display) {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((logged, left_out)) = &mut *last
            && logged.elapsed() < self.interval
        {
            *left_out += 1;
            return;
        }
        let previous = last.replace((Instant::now(), 0));
        drop(last);
        match previous {
            Some((_, left_out @ 1..)) => tracing::warn!("{warning} ({left_out} more not shown)"),
            _ => tracing::warn!("{warning}"),
        }
    }
}
