//! The share of a core that public-key work may take.

use std::time::Duration;

/// This much work may be done at once, so that ordinary handshakes never wait.
const BURST: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct Budget {
    percent: u32,
    /// When the work done so far will have been earned.
    earned_at: Duration,
    spent: Duration,
}

impl Budget {
    pub(super) fn new(percent: u8) -> Self {
        Self { percent: percent.max(1).into(), earned_at: Duration::ZERO, spent: Duration::ZERO }
    }

    pub(super) fn set_percent(&mut self, percent: u8) {
        self.percent = percent.max(1).into();
    }

    pub(super) fn charge(&mut self, now: Duration, cpu: Duration) {
        self.earned_at = self.earned_at.max(now) + cpu * 100 / self.percent;
        self.spent += cpu;
    }

    /// How long until there is time for another job. `None` if there is now.
    pub(super) fn wait(&self, now: Duration) -> Option<Duration> {
        self.earned_at.checked_sub(now + BURST * 100 / self.percent).filter(|wait| !wait.is_zero())
    }

    pub(super) fn spent(&self) -> Duration {
        self.spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_work_gets_its_share_and_no_more() {
        let (mut budget, job) = (Budget::new(25), Duration::from_micros(200));
        let mut now = Duration::ZERO;
        while now < Duration::from_secs(10) {
            now += budget.wait(now).unwrap_or_default() + job;
            budget.charge(now, job);
        }
        assert!((2500..=2525).contains(&budget.spent().as_millis()));
    }
}
