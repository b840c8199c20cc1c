//! The responder's half of a handshake, until the initiator confirms the new keys.

use std::time::Duration;

use super::hybrid::Decapsulator;
use crate::{
    DropReason,
    drops::Result,
    time,
    timer::{FAST_RETRIES, HANDSHAKE_TIMEOUT, RateLimit, Retry},
};

/// An offer this young is not replaced, and we begin no handshake of our own with its peer.
pub(crate) const OFFER_HOLD: Duration = Duration::from_millis(250);
/// An offer outlasts the initiator's retries of the request, and then of the confirmation.
const OFFER_LIFETIME: Duration = Duration::from_secs(10);

/// What the responder sends.
pub(crate) struct Answer {
    pub(crate) reply: Vec<u8>,
    /// The frame with our ML-KEM key, until the initiator's ciphertext has come.
    pub(crate) kem_key: Option<Vec<u8>>,
}

/// A request and our reply to it. Anyone can replay a request, so the keys that go with an offer
/// are not used until a frame arrives under them.
pub(crate) struct Offer {
    request: Vec<u8>,
    timestamp: u64,
    /// The request's timestamp was far from our clock.
    is_clock_skewed: bool,
    reply: Vec<u8>,
    /// Until this has made the final keys, the offer opens no frame.
    pub(super) decapsulator: Option<Decapsulator>,
    made_at: Duration,
    /// Limit how often a retransmitted request triggers the reply again. Broadcast requests have
    /// their own limit, so that unicast copies cannot use it up.
    repeats: [RateLimit; 2],
    /// During a flood, the reply is retransmitted without being asked for.
    retry: Option<Retry>,
}

impl Offer {
    pub(crate) fn new(
        now: Duration,
        (request, timestamp): (Vec<u8>, u64),
        is_clock_skewed: bool,
        (reply, decapsulator): (Vec<u8>, Option<Decapsulator>),
    ) -> Self {
        let repeats = [(); 2].map(|()| RateLimit::new(Duration::from_millis(50), 1));
        let (made_at, retry) = (now, None);
        Self { request, timestamp, is_clock_skewed, reply, decapsulator, made_at, repeats, retry }
    }

    pub(crate) fn is_clock_skewed(&self) -> bool {
        self.is_clock_skewed
    }

    pub(crate) fn answers(&self, request: &[u8]) -> bool {
        self.request == request
    }

    pub(crate) fn answer(&self) -> Answer {
        let kem_key = self.decapsulator.as_ref().map(|it| it.key_frame().to_vec());
        Answer { reply: self.reply.clone(), kem_key }
    }

    /// The answer to a retransmission of the request.
    pub(crate) fn repeat_answer(&mut self, now: Duration, is_broadcast: bool) -> Result<Answer> {
        let is_allowed = self.repeats[usize::from(is_broadcast)].allows(now);
        is_allowed.then(|| self.answer()).ok_or(DropReason::Replay)
    }

    pub(crate) fn start_retransmitting(&mut self, now: Duration) {
        self.retry.insert(Retry { at: now, sent: 1 }).skip_backoff(now);
    }

    /// Whether another request from the same peer must wait. A much later request need not, or an
    /// attacker could save up old requests and use them to keep their sender out.
    pub(crate) fn blocks(&self, now: Duration, timestamp: u64, is_clock_skewed: bool) -> bool {
        let is_much_later =
            timestamp.saturating_sub(self.timestamp) >= time::micros(2 * OFFER_HOLD);
        let held_for = match (self.is_clock_skewed, is_clock_skewed) {
            (false, false) if !is_much_later => OFFER_HOLD,
            (false, true) => HANDSHAKE_TIMEOUT,
            (true, true) => OFFER_HOLD,
            (_, false) => Duration::ZERO,
        };
        now < self.made_at + held_for
    }

    /// The earliest time at which we may begin a handshake with the same peer.
    pub(crate) fn held_until(&self) -> Duration {
        if self.is_clock_skewed { Duration::ZERO } else { self.made_at + OFFER_HOLD }
    }

    pub(super) fn has_expired(&self, now: Duration) -> bool {
        self.made_at + OFFER_LIFETIME <= now
    }

    pub(super) fn deadline(&self) -> Duration {
        self.retry.map_or(self.made_at + OFFER_LIFETIME, |retry| retry.at)
    }

    /// Returns the answer if it is time to retransmit it.
    pub(super) fn on_timeout(&mut self, now: Duration) -> Option<Answer> {
        let retry = self.retry.as_mut()?;
        retry.take_due(now).then(|| retry.skip_backoff(now))?;
        self.retry.take_if(|retry| retry.sent > FAST_RETRIES);
        Some(self.answer())
    }
}
