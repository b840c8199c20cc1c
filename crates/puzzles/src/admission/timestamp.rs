//! The two ways in which a caller can state the time.

use std::time::Duration;

use crate::clock::Instant;

/// A point in time: an `Instant`, or the `Duration` since a start of the caller's choice, for code
/// that has no clock.
///
/// It is public only to be named in bounds, and is not exported.
pub trait Timestamp: Copy + Ord {
    /// The time `duration` later, if the type can hold it.
    fn after(self, duration: Duration) -> Option<Self>;
}

impl Timestamp for Instant {
    fn after(self, duration: Duration) -> Option<Self> {
        self.checked_add(duration)
    }
}

impl Timestamp for Duration {
    fn after(self, duration: Duration) -> Option<Self> {
        self.checked_add(duration)
    }
}
