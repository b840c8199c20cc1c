use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The time, as the driver reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Now {
    /// Drives every timer. It may start anywhere, must never go back, and should count suspend.
    pub monotonic: Duration,
    /// Judges certificates and timestamps. It may jump.
    pub wall: SystemTime,
}

impl Now {
    /// Joins the readings of the two clocks.
    pub fn new(monotonic: Duration, wall: SystemTime) -> Self {
        Self { monotonic, wall }
    }

    /// Microseconds since 1970.
    pub(crate) fn timestamp(self) -> u64 {
        let since_epoch = self.wall.duration_since(UNIX_EPOCH).unwrap_or_default();
        since_epoch.as_micros().try_into().unwrap_or(u64::MAX)
    }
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

impl From<Now> for cll_beacon::Now {
    fn from(now: Now) -> Self {
        Self::new(now.monotonic, now.wall)
    }
}
