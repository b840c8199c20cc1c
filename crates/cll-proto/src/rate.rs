use std::time::Duration;

/// Allows a burst, and then one event in each interval.
#[derive(Debug)]
pub(crate) struct RateLimit {
    interval: Duration,
    burst: u32,
    /// When the events allowed so far will have been paid for.
    paid_at: Duration,
}

impl RateLimit {
    pub(crate) fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, paid_at: Duration::ZERO }
    }

    pub(crate) fn allows(&mut self, now: Duration) -> bool {
        self.allows_many(now, 1)
    }

    pub(crate) fn allows_many(&mut self, now: Duration, events: u32) -> bool {
        let paid_at = self.paid_at.max(now) + self.interval * events;
        let allowed = paid_at <= now + self.interval * self.burst;
        if allowed {
            self.paid_at = paid_at;
        }
        allowed
    }
}
