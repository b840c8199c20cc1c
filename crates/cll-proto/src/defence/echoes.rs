//! A flood fills the switch's queues, which then lose most frames. So beside one, the few frames
//! that complete a handshake are repeated: apart in time, since a full queue loses a whole train.

use std::time::Duration;

use crate::rate::RateLimit;

const PAUSE: Duration = Duration::from_micros(1300);
/// Frames beyond this many at once are sent only once.
const MAX_FRAMES: usize = 32;

/// How a frame is repeated.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Echo {
    /// The copies that go out together.
    pub(crate) copies: usize,
    repeats: u8,
}

impl Echo {
    pub(crate) const PLAIN: Self = Self { copies: 1, repeats: 15 };

    /// Losing a solution costs a puzzle of twice the work, so it is repeated for longer.
    pub(crate) fn solution(copies: u8) -> Self {
        Self { copies: copies.into(), repeats: 47 }
    }
}

#[derive(Debug)]
pub(crate) struct Echoes {
    frames: Vec<(Vec<u8>, Echo)>,
    next_at: Duration,
    /// An insider can draw answers at any rate, and each would be multiplied.
    rate: RateLimit,
}

impl Echoes {
    pub(crate) fn new() -> Self {
        let rate = RateLimit::new(Duration::from_millis(10), 100);
        Self { frames: Vec::new(), next_at: Duration::ZERO, rate }
    }

    pub(crate) fn add(&mut self, now: Duration, frame: &[u8], echo: Echo) {
        if self.frames.is_empty() {
            self.next_at = now + PAUSE;
        }
        if self.frames.len() < MAX_FRAMES && self.rate.allows(now) {
            self.frames.push((frame.to_vec(), echo));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        (!self.frames.is_empty()).then_some(self.next_at)
    }

    /// The frames to send now, each with its number of copies.
    pub(crate) fn take_due(&mut self, now: Duration) -> Vec<(Vec<u8>, usize)> {
        let mut due = Vec::new();
        if self.deadline().is_some_and(|at| at <= now) {
            self.next_at = now + PAUSE;
            self.frames.retain_mut(|(frame, Echo { copies, repeats })| {
                due.push((frame.clone(), *copies));
                *repeats -= 1;
                *repeats > 0
            });
        }
        due
    }
}
