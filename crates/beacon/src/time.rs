use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A duration, or a time since 1970, in milliseconds.
pub(crate) type Millis = u64;

/// The last second of the year 9999, beyond which times cannot be printed.
pub(crate) const END_OF_TIME: Millis = 253_402_300_799_000;

/// Readings of the two clocks, which the verifier and the emitter never take themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Now {
    /// The time since any fixed moment. It never goes back, and should count suspend.
    pub monotonic: Duration,
    /// The time of day, which may jump.
    pub wall: SystemTime,
}

impl Now {
    /// Pairs two readings.
    pub fn new(monotonic: Duration, wall: SystemTime) -> Self {
        Self { monotonic, wall }
    }

    /// Reads this machine's clocks.
    #[cfg(any(feature = "tokio", feature = "server"))]
    pub(crate) fn read() -> Self {
        #[cfg(feature = "linux")]
        let monotonic = cll_linux::since_boot();
        #[cfg(not(feature = "linux"))]
        let monotonic = {
            use std::{sync::LazyLock, time::Instant};
            static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
            FIRST_READING.elapsed()
        };
        Self { monotonic, wall: SystemTime::now() }
    }
}

/// Saturates low enough that adding a few results cannot overflow.
pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_secs().min(END_OF_TIME / 1000) * 1000 + Millis::from(duration.subsec_millis())
}

pub(crate) fn since_epoch(time: SystemTime) -> Millis {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn system_time(time: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(time.min(END_OF_TIME))
}

/// The times that the server's clock may show, given ours.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    pub(crate) time: Millis,
    pub(crate) skew: Millis,
}

impl Window {
    pub(crate) fn is_before(self, begins: Millis) -> bool {
        self.time + self.skew < begins
    }

    pub(crate) fn is_after(self, ends: Millis) -> bool {
        ends + self.skew <= self.time
    }

    pub(crate) fn meets(self, begins: Millis, ends: Millis) -> bool {
        !self.is_before(begins) && !self.is_after(ends)
    }
}
