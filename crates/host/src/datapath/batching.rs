//! Interrupt moderation for the receive ring.
//!
//! Waking for each frame of a bulk transfer costs more than the frame does, and leaves nothing
//! to join. So under load the ring is read at intervals; otherwise no frame waits.

use std::time::Duration;

const WINDOW: Duration = Duration::from_millis(1);
/// This many frames that found another ahead of them, within a window, are load.
const LOAD: usize = 16;
const NAP: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    window_end: Duration,
    queued: usize,
    loaded_until: Duration,
    nap_end: Duration,
}

impl Pace {
    /// Takes note of a batch. A lone frame, as in a dialogue, is never load.
    pub(crate) fn record(&mut self, now: Duration, frames: usize) {
        if now >= self.window_end {
            if self.queued >= LOAD {
                self.loaded_until = self.window_end + WINDOW;
            }
            (self.window_end, self.queued) = (now + WINDOW, 0);
        }
        self.queued += frames.saturating_sub(1);
    }

    /// Begins a nap if there is load, and returns whether there is.
    pub(crate) fn begin_nap(&mut self, now: Duration) -> bool {
        let is_loaded = now < self.loaded_until;
        if is_loaded {
            self.nap_end = now + NAP;
        }
        is_loaded
    }

    /// What is left of the nap.
    pub(crate) fn nap(&self, now: Duration) -> Option<Duration> {
        self.nap_end.checked_sub(now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the ring naps after a batch every 50 µs for 3 ms, and then after a silence.
    fn naps(batch: usize) -> (bool, bool) {
        let mut pace = Pace::default();
        (0..=60).for_each(|step| pace.record(Duration::from_micros(50) * step, batch));
        let during = pace.begin_nap(3 * WINDOW);
        pace.record(9 * WINDOW, batch);
        (during, pace.begin_nap(9 * WINDOW))
    }

    #[test]
    fn only_a_lasting_queue_is_load() {
        assert_eq!(naps(1), (false, false));
        assert_eq!(naps(3), (true, false));
    }
}
