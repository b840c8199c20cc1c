use std::time::{Duration, SystemTime};

use crate::{
    Error,
    time::{self, END_OF_TIME, Millis},
};

pub(crate) const MIN_PERIOD: Millis = 100;
const MAX_PERIOD: Millis = 24 * 60 * 60 * 1000;

/// When each beacon is due: number 1 at the start, and the next after every period.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    pub(crate) start: Millis,
    pub(crate) period: Millis,
}

impl Schedule {
    /// `period` is a whole number of milliseconds, from 100 ms to a day. `start` is rounded down
    /// to a millisecond.
    pub fn new(start: SystemTime, period: Duration) -> Result<Self, Error> {
        let is_whole = period.subsec_nanos().is_multiple_of(1_000_000);
        let start = time::since_epoch(start).min(END_OF_TIME);
        Self::from_millis(start, time::millis(period))
            .filter(|_| is_whole)
            .ok_or(Error::Period(period))
    }

    pub(crate) fn from_millis(start: Millis, period: Millis) -> Option<Self> {
        (start <= END_OF_TIME && (MIN_PERIOD..=MAX_PERIOD).contains(&period))
            .then_some(Self { start, period })
    }

    /// When beacon 1 is due.
    pub fn start(self) -> SystemTime {
        time::system_time(self.start)
    }

    /// How long each beacon is the current one.
    pub fn period(self) -> Duration {
        Duration::from_millis(self.period)
    }

    /// The beacon that is current at `time`. There is none before the start or after 2³² − 1.
    pub fn index_at(self, time: SystemTime) -> Option<u32> {
        self.index(time::since_epoch(time))
    }

    pub(crate) fn index(self, time: Millis) -> Option<u32> {
        (time.checked_sub(self.start)? / self.period + 1).try_into().ok()
    }

    pub(crate) fn begins(self, index: u32) -> Millis {
        self.ends(index.saturating_sub(1))
    }

    pub(crate) fn ends(self, index: u32) -> Millis {
        self.start + Millis::from(index) * self.period
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beacon_begins_exactly_on_its_boundary() {
        let schedule = Schedule::from_millis(5_000, 60_000).unwrap();
        let indices = [4_999, 5_000, 64_999, 65_000, 125_000].map(|time| schedule.index(time));
        assert_eq!(indices, [None, Some(1), Some(1), Some(2), Some(3)]);
        assert_eq!((schedule.begins(2), schedule.ends(2)), (65_000, 125_000));
        assert_eq!(schedule.index(schedule.ends(u32::MAX)), None);
    }

    #[test]
    fn odd_periods_are_refused() {
        for micros in [0, 99_000, 100_500, 86_400_001_000, u64::MAX] {
            let schedule = Schedule::new(SystemTime::UNIX_EPOCH, Duration::from_micros(micros));
            assert!(matches!(schedule, Err(Error::Period(_))), "{micros}");
        }
    }
}
