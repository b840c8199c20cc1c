use std::time::{Duration, UNIX_EPOCH};

use crate::Now;

/// Microseconds since 1970.
pub(crate) fn timestamp(now: Now) -> u64 {
    let since_epoch = now.wall.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_micros().try_into().unwrap_or(u64::MAX)
}

/// How far a request's timestamp may be from our clock, in microseconds.
pub(crate) const TIMESTAMP_WINDOW: u64 = 120_000_000;

/// The earliest of the times that it has been told.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Alarm(pub(crate) Option<Duration>);

impl Alarm {
    pub(crate) fn no_later_than(&mut self, time: Duration) {
        self.0 = Some(self.0.map_or(time, |set| set.min(time)));
    }

    /// Whether it is due. If so, it is cleared.
    pub(crate) fn take_due(&mut self, now: Duration) -> bool {
        self.0.take_if(|set| *set <= now).is_some()
    }
}

/// When to repeat a frame that may be lost: at once, then after 100, 200, 400 and each 800 ms.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retry {
    pub(crate) at: Duration,
    pub(crate) sent: u8,
}

impl Retry {
    pub(crate) fn starting(at: Duration) -> Self {
        Self { at, sent: 0 }
    }

    /// Whether to send now. If so, the next time is planned.
    pub(crate) fn take_due(&mut self, now: Duration) -> bool {
        if now < self.at {
            return false;
        }
        self.at = now + Duration::from_millis(100 << self.sent.min(3));
        self.sent = self.sent.saturating_add(1);
        true
    }
}
