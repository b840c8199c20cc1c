//! Timers, retransmission schedules and rate limits, all in the driver's monotonic time.

use std::time::Duration;

/// How long a handshake is tried: as long as Linux tries to resolve a neighbour.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// During a flood, this many retransmissions come at the short interval.
pub(crate) const FAST_RETRIES: u8 = 5;
const FAST_RETRY_INTERVAL: Duration = Duration::from_millis(60);

/// Fires at the earliest of the times that it has been set to.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Timer(Option<Duration>);

impl Timer {
    pub(crate) fn deadline(self) -> Option<Duration> {
        self.0
    }

    pub(crate) fn no_later_than(&mut self, time: Duration) {
        self.0 = Some(self.0.map_or(time, |set| set.min(time)));
    }

    /// Clears the timer if it is due, and returns whether it was.
    pub(crate) fn take_due(&mut self, now: Duration) -> bool {
        self.0.take_if(|set| *set <= now).is_some()
    }
}

pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Duration>>) -> Option<Duration> {
    deadlines.into_iter().flatten().min()
}

/// When to send a frame that may be lost: at once, then after 100, 200, 400 and each 800 ms.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retry {
    pub(crate) at: Duration,
    pub(crate) sent: u8,
}

impl Retry {
    pub(crate) fn starting(at: Duration) -> Self {
        Self { at, sent: 0 }
    }

    /// During a flood a frame is lost by chance, so backing off does not help the next copy.
    pub(crate) fn skip_backoff(&mut self, now: Duration) {
        if self.sent <= FAST_RETRIES {
            self.at = now + FAST_RETRY_INTERVAL;
        }
    }

    /// Returns whether to send now, and if so schedules the next retransmission.
    pub(crate) fn take_due(&mut self, now: Duration) -> bool {
        if now < self.at {
            return false;
        }
        self.at = now + Duration::from_millis(100 << self.sent.min(3));
        self.sent = self.sent.saturating_add(1);
        true
    }
}

/// A token bucket: it allows a burst, and then one event in each interval.
#[derive(Debug)]
pub(crate) struct RateLimit {
    interval: Duration,
    burst: u32,
    /// When the bucket will be full again.
    full_at: Duration,
}

impl RateLimit {
    pub(crate) fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, full_at: Duration::ZERO }
    }

    pub(crate) fn allows(&mut self, now: Duration) -> bool {
        self.allows_many(now, 1)
    }

    pub(crate) fn allows_many(&mut self, now: Duration, events: u32) -> bool {
        let full_at = self.full_at.max(now) + self.interval * events;
        let allowed = full_at <= now + self.interval * self.burst;
        if allowed {
            self.full_at = full_at;
        }
        allowed
    }

    /// Like [`allows_many`](Self::allows_many), but leaves half of the burst for others.
    pub(crate) fn allows_from_surplus(&mut self, now: Duration, events: u32) -> bool {
        self.full_at < now + self.interval * self.burst / 2 && self.allows_many(now, events)
    }

    pub(crate) fn is_full(&self, now: Duration) -> bool {
        self.full_at <= now
    }
}
