//! The server's clock, which a jump of the wall clock cannot push forward.

use std::time::Duration;

use crate::{
    Now,
    time::{self, Millis},
};

/// A wall clock that gains more than this on the monotonic one has been stepped.
const MAX_STEP: Millis = 10_000;
/// A smaller gain is made up at one part in this many.
const SLEW: Millis = 20;

#[derive(Debug)]
pub(super) struct PacedClock {
    monotonic: Millis,
    /// An upper bound on the time: the wall clock at the start, plus the monotonic time since.
    paced: Millis,
}

impl PacedClock {
    pub(super) fn new(now: Now) -> Self {
        // Rounded up, so that the two clocks' fractions of a millisecond never look like a gain.
        Self { monotonic: time::millis(now.monotonic), paced: time::since_epoch(now.wall) + 2 }
    }

    /// The time to emit for, or how far the wall clock has jumped ahead.
    pub(super) fn time(&mut self, now: Now) -> Result<Millis, Duration> {
        let (monotonic, wall) = (time::millis(now.monotonic), time::since_epoch(now.wall));
        let slew = (monotonic / SLEW).saturating_sub(self.monotonic / SLEW);
        self.paced += monotonic.saturating_sub(self.monotonic);
        self.monotonic = self.monotonic.max(monotonic);

        let gain = wall.saturating_sub(self.paced);
        if gain > MAX_STEP {
            return Err(Duration::from_secs((gain + 500) / 1000));
        }
        self.paced += gain.min(slew);
        // Following a clock that went back reveals nothing.
        Ok(self.paced.min(wall))
    }
}
