//! One handshake that we began: its request, its timers and the frames that wait for it.

use std::{mem, sync::Arc, time::Duration};

use cll_pki::Mac;

use super::{
    exchange::{Channel, Negotiated, Signed},
    unicast::UnicastTries,
};
use crate::{
    DropReason,
    drops::Result,
    session::SharedSecret,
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
/// The same for a target that may not exist.
const HOLD_BACK_UNKNOWN: Duration = Duration::from_millis(120);
/// How long unicast is tried alone, if nothing tells whether the target speaks version 2.
const SHORT_HEAD_START: Duration = Duration::from_millis(25);
/// The same for a target that is known to speak version 2, or has advertised itself. For any
/// other known target, and under a flood, the broadcast gets this head start instead.
const HEAD_START: Duration = Duration::from_millis(100);
/// A responder that has not sent its ML-KEM key by then may have restarted, and may reply anew.
const EXCHANGE_TIMEOUT: Duration = Duration::from_millis(500);
/// A rekey goes unsealed from this time on.
const SEALED_TIME: Duration = Duration::from_millis(700);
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

/// Which way is tried first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Approach {
    /// The target is known to speak version 2.
    Unicast,
    /// Nothing is known of the target.
    BrieflyUnicast,
    /// There is a flood, or the target is known as a host of version 1.
    Broadcast,
    /// We keep to version 1.
    BroadcastOnly,
}

/// A verified reply that waits for the responder's ML-KEM key.
pub(super) type Exchange = (Negotiated, SharedSecret);

enum Stage {
    /// A request is signed when the next retry is due.
    Waiting,
    Signing {
        key_id: u32,
    },
    /// The request, and the exchanges that replies have begun, each with its start.
    Sent(Arc<Signed>, Vec<(Exchange, Duration)>),
}

pub(super) struct Pending {
    purpose: Purpose,
    stage: Stage,
    started_at: Duration,
    /// The schedule of the broadcast request, or of the sealed one.
    retry: Retry,
    /// That request has been found due and allowed, and waits only for its signature.
    is_granted: bool,
    pub(super) unicast: UnicastTries,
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
    pub(super) fn new(
        (purpose, approach): (Purpose, Approach),
        start: Duration,
        candidates: impl Iterator<Item = Mac>,
    ) -> Self {
        let (unicast_at, retry_at) = match approach {
            Approach::BroadcastOnly => (Duration::MAX, start),
            _ if purpose == Purpose::Rekey => (start + SEALED_TIME, start),
            Approach::Unicast => (start, start + HEAD_START),
            Approach::BrieflyUnicast => (start, start + SHORT_HEAD_START),
            Approach::Broadcast => (start + HEAD_START, start),
        };
        Self {
            purpose,
            stage: Stage::Waiting,
            started_at: start,
            retry: Retry::starting(retry_at),
            is_granted: false,
            unicast: UnicastTries::new(unicast_at, candidates),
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
        if let Stage::Sent(request, _) = &self.stage { Some(request) } else { None }
    }

    /// Whether there is any sign that the target exists.
    pub(super) fn is_known(&self) -> bool {
        self.unicast.has_candidates() || self.is_answered()
    }

    pub(super) fn started_at(&self) -> Duration {
        self.started_at
    }

    /// Anyone can forge an advertisement. So it delays the broadcast only by a fixed time.
    pub(super) fn on_advertisement(&mut self, mac: Mac) {
        if !self.unicast.has_candidates() && self.retry.sent == 0 && !self.is_granted {
            self.retry.at = self.retry.at.max(self.started_at + HEAD_START);
        }
        self.unicast.add_candidate(mac);
    }

    /// The exchange with `responder`, if its reply has been verified.
    pub(super) fn exchange_with(&self, responder: Mac) -> Option<&Exchange> {
        let Stage::Sent(_, exchanges) = &self.stage else { return None };
        let mut exchanges = exchanges.iter().map(|(exchange, _)| exchange);
        exchanges.find(|(negotiated, _)| negotiated.peer.identity.mac == responder)
    }

    pub(super) fn begin_exchange(&mut self, now: Duration, exchange: Exchange) -> Result {
        match &mut self.stage {
            Stage::Sent(_, exchanges) if exchanges.len() < MAX_RESPONDERS => {
                exchanges.push((exchange, now));
                Ok(())
            }
            _ => Err(DropReason::Busy),
        }
    }

    pub(super) fn end_exchange(&mut self, responder: Mac) -> Option<Exchange> {
        let Stage::Sent(_, exchanges) = &mut self.stage else { return None };
        let at = exchanges.iter().position(|((it, _), _)| it.peer.identity.mac == responder)?;
        Some(exchanges.remove(at).0)
    }

    pub(super) fn expire_exchanges(&mut self, now: Duration) {
        if let Stage::Sent(_, exchanges) = &mut self.stage {
            exchanges.retain(|&(_, began_at)| now < began_at + EXCHANGE_TIMEOUT);
        }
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
        let retry_at = (!self.is_signing()).then(|| self.retry.at.min(self.unicast.deadline()));
        retry_at.into_iter().chain(self.fall_back_at).fold(self.give_up_at, Duration::min)
    }

    pub(super) fn is_signing(&self) -> bool {
        matches!(self.stage, Stage::Signing { .. })
    }

    pub(super) fn has_timed_out(&self, now: Duration) -> bool {
        now >= self.give_up_at
    }

    /// Returns whether to broadcast or seal the request now. `allows` is asked whether the LAN has
    /// room for a first broadcast, or with `true` for a retransmission.
    pub(super) fn take_due(
        &mut self,
        now: Duration,
        expects_loss: bool,
        allows: impl FnOnce(bool) -> bool,
    ) -> bool {
        if now < self.retry.at {
            return false;
        }
        let is_sealed = self.purpose == Purpose::Rekey && self.retry.sent < SEALED_TRIES;
        if !mem::take(&mut self.is_granted) && !is_sealed && !allows(self.retry.sent > 0) {
            self.retry.at = now + if self.is_known() { HOLD_BACK } else { HOLD_BACK_UNKNOWN };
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

    pub(super) fn on_signing(&mut self, key_id: u32, is_granted: bool) {
        (self.stage, self.is_granted) = (Stage::Signing { key_id }, is_granted);
    }

    /// Returns whether this is the request that we were waiting for.
    pub(super) fn on_signed(&mut self, now: Duration, request: Signed) -> bool {
        let is_awaited =
            matches!(self.stage, Stage::Signing { key_id } if key_id == request.key_id());
        if is_awaited {
            self.stage = Stage::Sent(Arc::new(request), Vec::new());
            if self.is_granted {
                self.retry = Retry::starting(now);
            }
        }
        is_awaited
    }

    /// Withdraws the request, and makes a new one at `again_at`.
    pub(super) fn postpone(&mut self, again_at: Duration) {
        let unicast_at = again_at.max(self.unicast.deadline());
        self.unicast.restart(unicast_at);
        (self.stage, self.retry) = (Stage::Waiting, Retry::starting(again_at));
        self.is_granted = false;
    }

    /// Stops sending, and waits a little for other hosts' replies. Returns copies of the queued
    /// frames for `responder`, or `None` if the handshake cannot stay open.
    pub(super) fn linger(&mut self, now: Duration, responder: Mac) -> Option<Vec<Vec<u8>>> {
        self.request().filter(|_| self.responders.len() < MAX_RESPONDERS)?;
        if !self.is_answered() {
            (self.give_up_at, self.retry.at, self.fall_back_at) =
                (now + LINGER, Duration::MAX, None);
            self.unicast.restart(Duration::MAX);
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
