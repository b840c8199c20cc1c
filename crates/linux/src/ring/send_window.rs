//! Keeps the bytes that wait in the interface's queue to a few milliseconds' worth. No later frame
//! can overtake those, whereas the daemon's own queue is fair between flows.

use std::time::Duration;

/// The kernel doubles a socket's send buffer, and wakes the sender when half of that is free.
const TARGET: Duration = Duration::from_millis(3);
const PERIOD: Duration = Duration::from_millis(20);
const MIN_BYTES: usize = 16 << 10;
/// The usual `net.core.wmem_max`.
const MAX_BYTES: usize = 208 << 10;

#[derive(Debug)]
pub(super) struct SendWindow {
    bytes: usize,
    period_start: Duration,
    sent: usize,
    was_blocked: bool,
}

impl SendWindow {
    pub(super) fn new() -> Self {
        Self { bytes: MAX_BYTES, period_start: Duration::ZERO, sent: 0, was_blocked: false }
    }

    /// The size for the socket's send buffer.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn on_sent(&mut self, bytes: usize) {
        self.sent += bytes;
    }

    pub(super) fn on_blocked(&mut self) {
        self.was_blocked = true;
    }

    /// The interface's queue is shorter than the window.
    pub(super) fn on_overflow(&mut self) {
        (self.bytes, self.was_blocked) = ((self.bytes / 2).max(MIN_BYTES), true);
    }

    /// Follows the link's rate while the link holds us up, and grows otherwise.
    pub(super) fn update(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(self.period_start);
        if elapsed < PERIOD {
            return;
        }
        let wanted = match self.was_blocked {
            true => (self.sent as f64 * TARGET.div_duration_f64(elapsed)) as usize,
            // A window that was not used says nothing about the link.
            false if self.sent < 8 * self.bytes => self.bytes,
            false => usize::MAX,
        };
        let bytes = wanted.clamp(self.bytes / 2, 2 * self.bytes).clamp(MIN_BYTES, MAX_BYTES);
        *self = Self { bytes, period_start: now, sent: 0, was_blocked: false };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_slow_link_and_recovers_on_a_fast_one() {
        let (mut window, mut now) = (SendWindow::new(), Duration::ZERO);
        let mut run = |bytes_per_period, is_blocked| {
            for _ in 0..10 {
                window.on_sent(bytes_per_period);
                window.was_blocked = is_blocked;
                now += PERIOD;
                window.update(now);
            }
            window.bytes()
        };
        assert_eq!(run(250_000, true), 37_500); // 100 Mbit/s
        assert_eq!(run(100, false), 37_500);
        assert_eq!(run(100, true), MIN_BYTES);
        assert_eq!(run(5_000_000, false), MAX_BYTES);
    }
}
