//! One handshake that we began: its request, its timers and the frames that wait for it.

use std::{mem, sync::Arc, time::Duration};

use cll_pki::Mac;

use super::exchange::{Channel, Signed};
use crate::{
    DropReason,
    drops::Result,
    timer::{HANDSHAKE_TIMEOUT, Retry},
};

const MAX_QUEUED_FRAMES: usize = 128;
/// How long a request for an address stays open after a reply. Several hosts can be certified for
/// one address, and the first host to reply need not be the one that has the address now.
const LINGER: Duration = Duration::from_millis(250);
/// The most hosts that can answer one request for an address.
const MAX_RESPONDERS: usize = 8;
/// A rekey that has gone unanswered this often is broadcast: the peer may have lost the keys.
const SEALED_TRIES: u8 = 3;
/// The age at which a request is signed afresh, if we have made another request since.
const REFRESH_AGE: Duration = Duration::from_millis(600);
/// How long a request is held back when the LAN is too busy for it.
const HOLD_BACK: Duration = Duration::from_millis(30);
/// A host that may run CLL gets this long to answer before we try plaintext.
const FALLBACK_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Our stack has something to send.
    Connect,
    /// The keys are getting old. The handshake travels under them.
    Rekey,
    /// An unauthenticated frame gave a reason to connect. Anyone can forge such a frame, so we
    /// try only briefly.
    Probe,
}

impl Purpose {
    fn timeout(self) -> Duration {
        match self {
            Self::Connect | Self::Rekey => HANDSHAKE_TIMEOUT,
            Self::Probe => Duration::from_millis(500),
        }
    }
}

enum Stage {
    /// A request is signed when the next retry is due.
    Waiting,
    Signing {
        key_id: u32,
    },
    Sent(Arc<Signed>),
}

pub(super) struct Pending {
    purpose: Purpose,
    stage: Stage,
    retry: Retry,
    give_up_at: Duration,
    /// The request's timestamp and when it was made, until the request has been replaced once.
    first_request: Option<(u64, Duration)>,
    responders: Vec<Mac>,
    /// When the queued frames are sent in plaintext.
    fall_back_at: Option<Duration>,
    has_fallen_back: bool,
    queue: Vec<Vec<u8>>,
}

impl Pending {
    pub(super) fn new(purpose: Purpose, start: Duration) -> Self {
        Self {
            purpose,
            stage: Stage::Waiting,
            retry: Retry::starting(start),
            give_up_at: start + purpose.timeout(),
            first_request: None,
            responders: Vec::new(),
            fall_back_at: None,
            has_fallen_back: false,
            queue: Vec::new(),
        }
    }

    pub(super) fn purpose(&self) -> Purpose {
        self.purpose
    }

    pub(super) fn request(&self) -> Option<&Arc<Signed>> {
        if let Stage::Sent(request) = &self.stage { Some(request) } else { None }
    }

    pub(super) fn channel(&self) -> Channel {
        let is_sealed = self.purpose == Purpose::Rekey && self.retry.sent <= SEALED_TRIES;
        if is_sealed { Channel::Sealed } else { Channel::Broadcast }
    }

    pub(super) fn is_answered(&self) -> bool {
        !self.responders.is_empty()
    }

    pub(super) fn is_answered_by(&self, mac: Mac) -> bool {
        self.responders.contains(&mac)
    }

    /// Queues a frame, if it fits in `room` bytes. Our own traffic makes a probe a full handshake.
    pub(super) fn enqueue(&mut self, now: Duration, frame: &[u8], room: usize) -> Result {
        if self.purpose == Purpose::Probe {
            (self.purpose, self.give_up_at) = (Purpose::Connect, now + Purpose::Connect.timeout());
        }
        if self.queue.len() == MAX_QUEUED_FRAMES || frame.len() > room {
            return Err(DropReason::QueueFull);
        }
        self.queue.push(frame.to_vec());
        Ok(())
    }

    pub(super) fn take_queue(&mut self) -> Vec<Vec<u8>> {
        mem::take(&mut self.queue)
    }

    pub(super) fn deadline(&self) -> Duration {
        let retry_at = (!matches!(self.stage, Stage::Signing { .. })).then_some(self.retry.at);
        retry_at.into_iter().chain(self.fall_back_at).fold(self.give_up_at, Duration::min)
    }

    pub(super) fn has_timed_out(&self, now: Duration) -> bool {
        now >= self.give_up_at
    }

    /// Returns whether to send the request now. `allows` is asked whether the LAN has room for a
    /// first request, or with `true` for a retransmission.
    pub(super) fn take_due(
        &mut self,
        now: Duration,
        expects_loss: bool,
        allows: impl FnOnce(bool) -> bool,
    ) -> bool {
        if now < self.deadline() {
            return false;
        }
        let is_retry = self.retry.sent > 0;
        let is_paced =
            self.purpose != Purpose::Rekey && (is_retry || matches!(self.stage, Stage::Waiting));
        if is_paced && !allows(is_retry) {
            self.retry.at = now + HOLD_BACK;
        }
        let is_due = self.retry.take_due(now);
        if is_due && self.purpose == Purpose::Connect && expects_loss {
            self.retry.skip_backoff(now);
        }
        is_due
    }

    /// Returns whether a request that is due must be signed first, with the timestamp `next`.
    ///
    /// An old request is replaced if we have made a later one: the same host may have answered
    /// that later request, and would then refuse the old timestamp for ever.
    pub(super) fn needs_signing(&mut self, now: Duration, last: u64, next: u64) -> bool {
        let old = self.first_request.take_if(|(_, made_at)| now >= *made_at + REFRESH_AGE);
        if old.is_some_and(|(timestamp, _)| timestamp != last) {
            self.stage = Stage::Waiting;
        } else if matches!(self.stage, Stage::Waiting) {
            self.first_request = Some((next, now));
        }
        matches!(self.stage, Stage::Waiting)
    }

    pub(super) fn on_signing(&mut self, key_id: u32) {
        self.stage = Stage::Signing { key_id };
    }

    /// Returns whether this is the request that we were waiting for.
    pub(super) fn on_signed(&mut self, now: Duration, request: Signed) -> bool {
        let is_awaited =
            matches!(self.stage, Stage::Signing { key_id } if key_id == request.key_id());
        if is_awaited {
            (self.stage, self.retry) = (Stage::Sent(Arc::new(request)), Retry::starting(now));
        }
        is_awaited
    }

    /// Withdraws the request, and makes a new one at `again_at`.
    pub(super) fn postpone(&mut self, again_at: Duration) {
        (self.stage, self.retry) = (Stage::Waiting, Retry::starting(again_at));
    }

    /// Stops sending, and waits a little for other hosts' replies. Returns copies of the queued
    /// frames for `responder`, or `None` if the handshake cannot stay open.
    pub(super) fn linger(&mut self, now: Duration, responder: Mac) -> Option<Vec<Vec<u8>>> {
        self.request().filter(|_| self.responders.len() < MAX_RESPONDERS)?;
        if !self.is_answered() {
            (self.give_up_at, self.retry.at, self.fall_back_at) =
                (now + LINGER, Duration::MAX, None);
        }
        self.responders.push(responder);
        Some(self.queue.clone())
    }

    pub(super) fn allow_fallback(&mut self, now: Duration) {
        self.fall_back_at.get_or_insert(now + FALLBACK_WAIT);
    }

    pub(super) fn take_fallback(&mut self, now: Duration) -> bool {
        let is_due = self.fall_back_at.take_if(|at| *at <= now).is_some();
        self.has_fallen_back |= is_due;
        is_due
    }

    pub(super) fn has_fallen_back(&self) -> bool {
        self.has_fallen_back
    }

    /// Makes only one or two more tries, now that somebody has answered in plaintext.
    pub(super) fn wind_down(&mut self, now: Duration) {
        self.purpose = Purpose::Probe;
        self.give_up_at = self.give_up_at.min(now + self.purpose.timeout());
    }
}
