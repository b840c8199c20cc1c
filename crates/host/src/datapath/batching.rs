//! Interrupt moderation for the receive ring.
//!
//! Waking for each frame of a bulk transfer costs more than the frame does, and leaves nothing
//! to join. So under load the ring is read at intervals; otherwise no frame waits.

use std::time::Duration;

const WINDOW: Duration = Duration::from_millis(1);
/// The ring is under load if, within one window, this many frames had to queue behind another.
const LOAD: usize = 16;
const BATCH_WAIT: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(super) struct ReceiveBatching {
    window_end: Duration,
    queued: usize,
    loaded_until: Duration,
    wait_end: Duration,
}

impl ReceiveBatching {
    /// Counts a batch. A lone frame, as in request and response, never counts as load.
    pub(super) fn record(&mut self, now: Duration, frames: usize) {
        if now >= self.window_end {
            if self.queued >= LOAD {
                self.loaded_until = self.window_end + WINDOW;
            }
            (self.window_end, self.queued) = (now + WINDOW, 0);
        }
        self.queued += frames.saturating_sub(1);
    }

    /// Begins to wait for a batch if there is load, and returns whether there is.
    pub(super) fn begin_wait(&mut self, now: Duration) -> bool {
        let is_loaded = now < self.loaded_until;
        if is_loaded {
            self.wait_end = now + BATCH_WAIT;
        }
        is_loaded
    }

    /// What is left of the wait.
    pub(super) fn wait_left(&self, now: Duration) -> Option<Duration> {
        self.wait_end.checked_sub(now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the ring waits after a batch every 50 µs for 3 ms, and then after a silence.
    fn waits(batch: usize) -> (bool, bool) {
        let mut batching = ReceiveBatching::default();
        (0..=60).for_each(|step| batching.record(Duration::from_micros(50) * step, batch));
        let during = batching.begin_wait(3 * WINDOW);
        batching.record(9 * WINDOW, batch);
        (during, batching.begin_wait(9 * WINDOW))
    }

    #[test]
    fn only_a_lasting_queue_is_load() {
        assert_eq!(waits(1), (false, false));
        assert_eq!(waits(3), (true, false));
    }
}
