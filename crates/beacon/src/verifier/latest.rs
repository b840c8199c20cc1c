use std::time::Duration;

use crate::{
    Beacon,
    time::{self, Millis, Window},
};

/// Allows for a lost repetition or two before a beacon counts as overdue.
const GRACE: Duration = Duration::from_secs(2);
/// A first beacon that looks old may be a replay. The server has this long to send a newer one.
pub(super) const SETTLING: Duration = Duration::from_secs(2);

/// The newest genuine beacon that a host has heard.
#[derive(Debug, Clone, Copy)]
pub(super) struct LatestBeacon {
    pub(super) beacon: Beacon,
    pub(super) previous: Option<Beacon>,
    /// When the beacon was first received. Repetitions do not change this.
    pub(super) received_at: Duration,
    /// The time of day when the beacon was first received.
    pub(super) clock: Millis,
    /// When the beacon may first be used; see [`SETTLING`].
    pub(super) usable_at: Duration,
    pub(super) trusted_until: Millis,
}

impl LatestBeacon {
    fn is_younger_than(&self, now: Duration, periods: u32) -> bool {
        now.saturating_sub(self.received_at) < periods * self.beacon.schedule.period() + GRACE
    }

    /// The time of day as the monotonic clock has it, for as long as beacons keep coming.
    pub(super) fn projected_time(&self, now: Duration) -> Option<Millis> {
        let elapsed = time::millis(now.saturating_sub(self.received_at));
        self.is_younger_than(now, 2).then_some(self.clock + elapsed)
    }

    /// Whether the beacon can still be the server's current or previous beacon.
    pub(super) fn is_live(&self, now: Duration, window: Window) -> bool {
        self.is_younger_than(now, 2)
            && self.beacon.is_within(window)
            && window.time <= self.trusted_until
    }

    /// Whether the beacon before this one can still be the server's previous one.
    pub(super) fn allows_previous(&self, now: Duration) -> bool {
        self.is_younger_than(now, 1)
    }
}
