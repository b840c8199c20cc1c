//! Timestamps on the wire, which are microseconds since 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Now;

/// How far a timestamp may be from the receiver's clock, in microseconds.
pub(crate) const TIMESTAMP_WINDOW: u64 = 120_000_000;
/// How long an accepted timestamp must be remembered. After that the window refuses it.
pub(crate) const REPLAY_HORIZON: Duration = Duration::from_micros(2 * TIMESTAMP_WINDOW);

pub(crate) fn timestamp(now: Now) -> u64 {
    micros(now.wall.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Seconds since 1970.
pub(crate) fn unix(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Later times are cut off at the year 36,812, which every system can represent.
pub(crate) fn from_unix(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.min(1 << 40))
}

/// Timestamps rise even if the clock steps back a little, but follow a large step back.
pub(crate) fn next_timestamp(last: u64, clock: u64) -> u64 {
    if clock > last || is_stepped_back(last, clock) { clock } else { last.saturating_add(1) }
}

/// Whether the sender's clock must have been set back between `last` and `timestamp`, because
/// the two cannot both be in the window of one clock.
pub(crate) fn is_stepped_back(last: u64, timestamp: u64) -> bool {
    last.saturating_sub(timestamp) > 2 * TIMESTAMP_WINDOW
}

/// Another host's wall clock, as an offset from our monotonic clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PeerClock(u64);

impl PeerClock {
    pub(crate) fn new(now: Duration, timestamp: u64) -> Self {
        Self(timestamp.wrapping_sub(micros(now)))
    }

    pub(crate) fn read(self, now: Duration) -> u64 {
        self.0.wrapping_add(micros(now))
    }
}
