//! Redundant sends. A flood fills the switch's queues, which then lose most frames. So during a
//! flood, the few frames that complete a handshake are sent many times. The copies are apart in
//! time, since a full queue loses a whole train of frames.

use std::time::Duration;

use crate::{output::Output, timer::RateLimit};

const INTERVAL: Duration = Duration::from_micros(1300);
/// Frames beyond this many at once are sent only once.
const MAX_FRAMES: usize = 32;

#[derive(Debug, Clone, Copy)]
pub(super) struct Redundancy {
    /// The copies that go out together.
    pub(super) copies: usize,
    repeats: u8,
}

impl Redundancy {
    pub(super) const NORMAL: Self = Self { copies: 1, repeats: 15 };

    /// Losing a solution costs a puzzle of twice the work, so a solution is repeated for longer.
    pub(super) fn for_solution(copies: u8) -> Self {
        Self { copies: copies.into(), repeats: 47 }
    }
}

#[derive(Debug)]
pub(super) struct RedundantSends {
    frames: Vec<(Vec<u8>, Redundancy)>,
    next_at: Duration,
    /// An insider can trigger answers at any rate, and each answer would be multiplied.
    rate: RateLimit,
}

impl RedundantSends {
    pub(super) fn new() -> Self {
        let rate = RateLimit::new(Duration::from_millis(10), 100);
        Self { frames: Vec::new(), next_at: Duration::ZERO, rate }
    }

    pub(super) fn add(&mut self, now: Duration, frame: &[u8], redundancy: Redundancy) {
        if self.frames.is_empty() {
            self.next_at = now + INTERVAL;
        }
        if self.frames.len() < MAX_FRAMES && self.rate.allows(now) {
            self.frames.push((frame.to_vec(), redundancy));
        }
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        (!self.frames.is_empty()).then_some(self.next_at)
    }

    pub(super) fn on_timeout(&mut self, now: Duration, out: &mut Output) {
        if self.deadline().is_some_and(|at| at <= now) {
            self.next_at = now + INTERVAL;
            self.frames.retain_mut(|(frame, Redundancy { copies, repeats })| {
                out.transmit_copies(frame.clone(), *copies);
                *repeats -= 1;
                *repeats > 0
            });
        }
    }
}
