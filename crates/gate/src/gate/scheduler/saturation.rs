//! Decides whether a place that is not in use is really free.
//!
//! A server that is short of CPU answers as many handshakes a second with 8 in progress as with 40.
//! Lending the other 32 places to a flood then serves nobody more, and makes every client wait five
//! times as long inside the server. A server that is far away, or has many cores, does need all its
//! places. So the gate measures the server's throughput both ways, and holds unproven clients to
//! their share only if they are a flood and the server keeps most of its throughput.

use std::time::{Duration, Instant};

use crate::GateConfig;

/// How often a flood lets the other number of places be measured again.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// The part of its throughput that the server must keep.
///
/// A flood is twice as many clients as are served. Above a half, this fraction thus ensures that
/// no load within the server's full capacity can go on looking like a flood.
const KEPT_THROUGHPUT: f64 = 0.55;
/// The weight of the past in a moving average.
const SMOOTHING: f64 = 7.0 / 8.0;

/// The state of the server when it was given one handshake.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) admitted: Instant,
    /// The committed handshakes, this one included.
    pub(super) committed: usize,
    /// Those among them that are for unproven clients.
    pub(super) unproven: usize,
}

/// Handshakes a second, by Little's law: the number in progress, over the time that each takes.
#[derive(Debug, Default)]
struct Throughput {
    in_progress: f64,
    seconds: f64,
}

impl Throughput {
    fn add(&mut self, in_progress: usize, latency: Duration) {
        self.in_progress = SMOOTHING * self.in_progress + in_progress as f64;
        self.seconds = SMOOTHING * self.seconds + latency.as_secs_f64();
    }

    fn per_second(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.in_progress / self.seconds)
    }
}

#[derive(Debug)]
pub(super) struct Saturation {
    places: usize,
    share: usize,
    /// Unproven clients that were dropped from their queue, less those that were admitted. It stays
    /// from zero to twice `places`, so that it soon forgets a burst.
    excess: usize,
    /// The throughput while unproven clients had no more than their share.
    narrow: Throughput,
    /// The throughput while they had more, and most places were in use.
    wide: Throughput,
    last_narrow_sample: Option<Instant>,
    last_full: Option<Instant>,
}

impl Saturation {
    pub(super) fn new(config: &GateConfig) -> Self {
        Self {
            places: config.load.high,
            share: config.unproven_share(),
            excess: 0,
            narrow: Throughput::default(),
            wide: Throughput::default(),
            last_narrow_sample: None,
            last_full: None,
        }
    }

    pub(super) fn on_unproven_dropped(&mut self) {
        self.excess = (self.excess + 1).min(2 * self.places);
    }

    pub(super) fn on_unproven_admitted(&mut self) {
        self.excess = self.excess.saturating_sub(1);
    }

    pub(super) fn on_committed(&mut self, sample: Sample) {
        if sample.committed >= self.places {
            self.last_full = Some(sample.admitted);
        }
    }

    pub(super) fn on_answered(&mut self, now: Instant, sample: Sample) {
        let latency = now.saturating_duration_since(sample.admitted);
        if sample.unproven <= self.share {
            self.narrow.add(sample.committed, latency);
            self.last_narrow_sample = Some(now);
        } else if 2 * sample.committed > self.places {
            self.wide.add(sample.committed, latency);
        }
    }

    /// Whether unproven clients are to get no place beyond their share.
    pub(super) fn holds_to_share(&self, now: Instant) -> bool {
        if self.excess < self.places {
            return false;
        }
        let Some(wide) = self.wide.per_second() else { return false };
        let is_recent = |time: Option<Instant>| {
            time.is_some_and(|time| now.saturating_duration_since(time) < PROBE_INTERVAL)
        };
        // Whichever figure is not being measured goes stale, so switch over briefly to renew it.
        match self.narrow.per_second().is_some_and(|narrow| narrow >= KEPT_THROUGHPUT * wide) {
            true => is_recent(self.last_full),
            false => !is_recent(self.last_narrow_sample),
        }
    }
}
