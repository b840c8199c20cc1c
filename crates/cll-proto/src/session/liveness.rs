//! Notices that our frames no longer reach a peer, as when its switch port has been stolen.

use std::time::Duration;

use crate::timer::Retry;

/// A check begins when we have kept sending for this long, and have heard nothing.
const SILENCE: Duration = Duration::from_millis(500);
/// Frames that are further apart than this are not one stream.
const MAX_PAUSE: Duration = Duration::from_secs(5);
const UNICAST_PROBES: u8 = 2;
const ALL_PROBES: u8 = 4;

/// How to ask the peer for a sign of life.
pub(crate) enum Probe {
    Unicast,
    Broadcast,
}

#[derive(Default)]
pub(super) struct Liveness {
    /// When the current period of sending began.
    sending_since: Option<Duration>,
    /// The check that is under way, and the time from which a frame of the peer's ends it.
    check: Option<(Retry, Duration)>,
}

impl Liveness {
    /// Notes that we are sending traffic. Returns whether a check has begun.
    pub(super) fn on_send(
        &mut self,
        now: Duration,
        heard_at: impl FnOnce() -> Option<Duration>,
    ) -> bool {
        if self.sending_since.is_some_and(|since| now < since + SILENCE) {
            return false;
        }
        let since = self.sending_since.replace(now).filter(|&since| now < since + MAX_PAUSE);
        let is_silent = self.check.is_none() && since.is_some() && heard_at() < since;
        if is_silent {
            self.check = Some((Retry::starting(now), now));
        }
        is_silent
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.check.map(|(retry, _)| retry.at)
    }

    pub(super) fn on_timeout(
        &mut self,
        now: Duration,
        heard_at: Option<Duration>,
    ) -> Option<Probe> {
        self.check.take_if(|(retry, since)| heard_at >= Some(*since) || retry.sent == ALL_PROBES);
        let (retry, _) = self.check.as_mut()?;
        retry.take_due(now).then_some(if retry.sent <= UNICAST_PROBES {
            Probe::Unicast
        } else {
            Probe::Broadcast
        })
    }
}
