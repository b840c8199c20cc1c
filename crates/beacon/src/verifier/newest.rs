use std::time::Duration;

use crate::{
    Beacon,
    time::{self, Millis, Window},
};

/// Allows for a lost repetition or two before a beacon counts as overdue.
const GRACE: Duration = Duration::from_secs(2);
/// A first beacon that looks old may be a replay. The server gets this long to outbid it.
pub(super) const SETTLING: Duration = Duration::from_secs(2);

/// The newest genuine beacon that a host has heard.
#[derive(Debug, Clone, Copy)]
pub(super) struct Newest {
    pub(super) beacon: Beacon,
    pub(super) previous: Option<Beacon>,
    /// When it was first heard. Hearing it again does not make it any younger.
    pub(super) heard: Duration,
    /// The time of day at that moment.
    pub(super) clock: Millis,
    pub(super) settles: Duration,
    pub(super) trusted_until: Millis,
}

impl Newest {
    fn is_younger_than(&self, now: Duration, periods: u32) -> bool {
        now.saturating_sub(self.heard) < periods * self.beacon.schedule.period() + GRACE
    }

    /// The time of day as the monotonic clock has it, for as long as beacons keep coming.
    pub(super) fn projected_time(&self, now: Duration) -> Option<Millis> {
        let elapsed = time::millis(now.saturating_sub(self.heard));
        self.is_younger_than(now, 2).then_some(self.clock + elapsed)
    }

    /// Whether it can still be the server's current or previous beacon.
    pub(super) fn is_live(&self, now: Duration, window: Window) -> bool {
        self.is_younger_than(now, 2)
            && self.beacon.is_within(window)
            && window.time <= self.trusted_until
    }

    /// Whether the beacon before it can still be the server's previous one.
    pub(super) fn allows_previous(&self, now: Duration) -> bool {
        self.is_younger_than(now, 1)
    }
}
