//! The time that certificates are checked against, on a host whose clock may be wrong.

use std::time::SystemTime;

use cll_pki::Certificate;

use crate::Now;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ValidationTime {
    pub(crate) at: SystemTime,
    /// The clock is known to be behind, so the true time is `at` or any time after.
    pub(crate) is_lower_bound: bool,
}

impl ValidationTime {
    /// With only a lower bound no certificate is too new: its CA's signature shows that its
    /// start has come.
    pub(crate) fn for_certificate(self, certificate: &Certificate) -> SystemTime {
        if self.is_lower_bound { self.at.max(certificate.not_before()) } else { self.at }
    }
}

#[derive(Debug)]
pub(crate) struct Clock {
    /// A time that is known to have passed, and the monotonic time at which we learned that.
    lower_bound: Now,
    /// When a peer's clock last agreed with ours. Only such a time is saved, or one wrong
    /// setting of our clock would raise the lower bound for good.
    confirmed: Option<Now>,
}

impl Clock {
    pub(crate) fn new(now: Now, lower_bound: SystemTime) -> Self {
        Self { lower_bound: Now::new(now.monotonic, lower_bound), confirmed: None }
    }

    pub(crate) fn raise_lower_bound(&mut self, now: Now, time: SystemTime) {
        if time > self.lower_bound.wall {
            self.lower_bound = Now::new(now.monotonic, time);
        }
    }

    pub(crate) fn read(&self, now: Now) -> ValidationTime {
        let is_lower_bound = now.wall < self.lower_bound.wall;
        let at = if is_lower_bound { extrapolate(self.lower_bound, now) } else { now.wall };
        ValidationTime { at, is_lower_bound }
    }

    /// Notes that a peer's clock agrees with ours. Returns whether that is news to save.
    pub(crate) fn confirm(&mut self, now: Now) -> bool {
        !self.read(now).is_lower_bound && self.confirmed.replace(now).is_none()
    }

    /// The latest time that is known to have passed. It is the lower bound for the next start.
    pub(crate) fn passed(&self, now: Now) -> SystemTime {
        let bound = self.lower_bound.wall;
        self.confirmed.map_or(bound, |confirmed| extrapolate(confirmed, now).max(bound))
    }
}

fn extrapolate(then: Now, now: Now) -> SystemTime {
    then.wall + now.monotonic.saturating_sub(then.monotonic)
}
