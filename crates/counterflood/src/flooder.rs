use std::time::Duration;

use crate::Parameters;

/// The last burst covers a whole period twice over, which helps a victim with a slow CPU.
const MAX_BURSTS: u32 = 4;
/// A 10 Gbit/s link carries this many full frames in 80 ms.
const MAX_COPIES: u32 = 1 << 16;

/// Times the bursts of one packet: at most four, each twice as long as the last and of at most
/// 65,536 copies.
#[derive(Debug, Clone)]
pub struct Flooder {
    first_burst: Duration,
    bursts: u32,
    end: Duration,
    copies_left: u32,
}

impl Flooder {
    /// A flooder that has not begun.
    pub fn new(parameters: &Parameters) -> Self {
        // Copies come in whole numbers, and on a slow link one copy lost to rounding matters.
        let first_burst = parameters.burst().mul_f64(1.25);
        Self { first_burst, bursts: 0, end: Duration::ZERO, copies_left: 0 }
    }

    /// How long the next burst would be. `None` if there are no more.
    pub fn next_burst(&self) -> Option<Duration> {
        (self.bursts < MAX_BURSTS).then(|| self.first_burst * (1 << self.bursts))
    }

    /// Begins a burst, if one is left: at first, and again whenever the last burst got no answer.
    pub fn begin(&mut self, now: Duration) {
        if let Some(length) = self.next_burst() {
            self.bursts += 1;
            (self.end, self.copies_left) = (now.saturating_add(length), MAX_COPIES);
        }
    }

    /// Whether a burst is going on.
    pub fn is_bursting(&self, now: Duration) -> bool {
        now < self.end && self.copies_left > 0
    }

    /// Whether to send a copy. Ask whenever the link has room for one.
    pub fn take_copy(&mut self, now: Duration) -> bool {
        let is_due = self.is_bursting(now);
        self.copies_left -= u32::from(is_due);
        is_due
    }
}
