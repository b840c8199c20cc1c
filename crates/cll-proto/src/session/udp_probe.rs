//! Finds out whether UDP datagrams reach a peer, for as long as we send traffic to it.

use std::time::Duration;

/// From an answer to the next round of probes.
const INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const PROBES_PER_ROUND: u8 = 4;
/// The wait after a round without an answer doubles from the first of these to the second.
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(32);

/// What a timeout calls for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// A probe with the number of this round.
    Probe(u32),
    FallBack,
}

#[derive(Default)]
pub(super) struct UdpProbe {
    round: u32,
    /// While a round is under way: the time of its next step, and how many probes it has sent.
    next: Option<(Duration, u8)>,
    quiet_until: Duration,
    backoff: Duration,
}

impl UdpProbe {
    /// Notes that we are sending traffic. Returns whether a round has begun.
    pub(super) fn on_send(&mut self, now: Duration) -> bool {
        let begins = self.next.is_none() && now >= self.quiet_until;
        if begins {
            (self.round, self.next) = (self.round.wrapping_add(1), Some((now, 0)));
        }
        begins
    }

    /// Returns whether the answer belongs to the round that is under way.
    pub(super) fn on_answer(&mut self, now: Duration, round: u32) -> bool {
        let is_awaited = round == self.round && self.next.take().is_some();
        if is_awaited {
            (self.quiet_until, self.backoff) = (now + INTERVAL, Duration::ZERO);
        }
        is_awaited
    }

    pub(super) fn cancel(&mut self) {
        *self = Self { round: self.round, ..Self::default() };
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.next.map(|(at, _)| at)
    }

    pub(super) fn on_timeout(&mut self, now: Duration) -> Option<Step> {
        let (_, sent) = self.next.take_if(|(at, _)| *at <= now)?;
        if sent < PROBES_PER_ROUND {
            self.next = Some((now + RETRY_INTERVAL, sent + 1));
            return Some(Step::Probe(self.round));
        }
        self.backoff = (2 * self.backoff).clamp(MIN_BACKOFF, MAX_BACKOFF);
        self.quiet_until = now + self.backoff;
        Some(Step::FallBack)
    }
}
