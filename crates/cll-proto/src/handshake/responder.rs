//! The handshakes that others begin. A replayed request is refused here, by its timestamp.

use std::{sync::Arc, time::Duration};

use cll_pki::Mac;

use super::{
    env::Env,
    exchange::{Channel, CheckedRequest, Response},
};
use crate::{
    DropReason,
    drops::Result,
    identity::{AddressOwner, PeerIdentity, Refusal},
    session::Offer,
    time::{self, TIMESTAMP_WINDOW},
    timer::RateLimit,
    wire::{
        Kind, Message,
        handshake::{Received, Target},
        solicitation,
    },
};

pub(super) struct Responder {
    clock_skewed: RateLimit,
    advertisements: RateLimit,
}

impl Responder {
    pub(super) fn new() -> Self {
        Self {
            clock_skewed: RateLimit::new(Duration::from_millis(10), 100),
            advertisements: RateLimit::new(Duration::from_millis(1), 1000),
        }
    }

    /// Tells the sender of a solicitation which of its addresses are ours.
    pub(super) fn on_solicitation(
        &mut self,
        env: &mut Env<'_>,
        source: Mac,
        message: Message<'_>,
    ) -> Result {
        let mut addresses = solicitation::parse(message)?;
        addresses.retain(|&address| env.cx.local().owns(address));
        if addresses.is_empty() {
            return Err(DropReason::NotForUs);
        }
        if env.flood.is_attacked(env.cx.now()) || !self.advertisements.allows(env.cx.now()) {
            return Err(DropReason::Busy);
        }
        let advertisement = solicitation::emit(Kind::Advertisement, &addresses);
        env.cx.out.transmit(env.cx.frame(source, &advertisement));
        Ok(())
    }

    /// The cheap checks of a request. `None` means that it was a retransmission, and is answered.
    pub(super) fn check_request(
        &mut self,
        env: &mut Env<'_>,
        (request, channel): (&Received<'_>, Channel),
        (target, timestamp): (Target, u64),
    ) -> Result<Option<CheckedRequest>> {
        let (now, source) = (env.cx.now(), request.source);
        if !env.cx.local().is_target(target) {
            return Err(DropReason::NotForUs);
        }
        let offer = env.peers.get_mut(source).and_then(|peer| peer.offer_mut());
        if let Some(offer) = offer.filter(|offer| offer.answers(&request.message)) {
            let answer = offer.repeat_answer(now, channel == Channel::Broadcast)?;
            let may_flood = !offer.is_clock_skewed();
            env.answer(source, channel, answer, may_flood);
            return Ok(None);
        }
        let checked = check_freshness(env, source, timestamp, channel)?;
        // Any recording looks like a host with a wrong clock. So few such requests are verified,
        // and none while they could crowd out a timely request.
        if checked.is_clock_skewed && (env.flood.is_attacked(now) || !self.clock_skewed.allows(now))
        {
            return Err(env.cx.out.refuse(Refusal::new(source, DropReason::StaleTimestamp)));
        }
        Ok(Some(checked))
    }

    /// Sends the reply to a verified request, and holds the new keys as an offer. Returns the
    /// peer if our own requests for it must give way.
    pub(super) fn on_verified(
        &self,
        env: &mut Env<'_>,
        (request, CheckedRequest { timestamp, channel, .. }): (Received<'_>, CheckedRequest),
        Response { negotiated, reply, keys, decapsulator }: Response,
    ) -> Result<Option<Arc<PeerIdentity>>> {
        let (now, mac) = (env.cx.now(), request.source);
        // Another request may have been answered while this one was being verified.
        let checked = check_freshness(env, mac, timestamp, channel).inspect_err(|_| {
            // An honest host has at most one request and its replacement on their way.
            if env.peers.get_mut(mac).is_some_and(|peer| !peer.allows_verifications(now, 2)) {
                env.flood.on_wasted(now);
            }
        })?;
        let keys = env
            .make_session((negotiated, keys), None)
            .map_err(|reason| env.reject(&request, reason))?;
        let (identity, is_skewed) = (Arc::clone(keys.identity()), checked.is_clock_skewed);
        if !env.lan.directory().has(mac) {
            env.lan.remember(env.cx, &identity);
        }
        let mut offer =
            Offer::new(now, (request.message.into(), timestamp), is_skewed, (reply, decapsulator));
        if channel != Channel::Sealed && !is_skewed && env.flood.expects_loss(env.cx) {
            offer.start_retransmitting(now);
        }
        let timely = is_timely(env, timestamp).then_some(timestamp);
        let answer = offer.answer();
        env.peers.set_offer(env.cx, offer, keys, timely);
        env.answer(mac, channel, answer, !is_skewed);
        Ok(Some(identity).filter(|_| env.cx.mac() < mac && !is_skewed))
    }
}

/// A sealed request is never clock-skewed, because the replay window shows that it is fresh.
fn check_freshness(
    env: &Env<'_>,
    source: Mac,
    timestamp: u64,
    channel: Channel,
) -> Result<CheckedRequest> {
    let (is_timely, peer) = (is_timely(env, timestamp), env.peers.get(source));
    let is_clock_skewed = !is_timely && channel != Channel::Sealed;
    let is_older = |last| timestamp < last && !time::is_stepped_back(last, timestamp);
    let last = peer.and_then(|peer| peer.last_timestamp());
    if last.is_some_and(|last| last == timestamp || is_timely && is_older(last)) {
        return Err(DropReason::Replay);
    }
    let offer = peer.and_then(|peer| peer.offer());
    if offer.is_some_and(|offer| offer.blocks(env.cx.now(), timestamp, is_clock_skewed)) {
        return Err(DropReason::HandshakeInProgress);
    }
    Ok(CheckedRequest { timestamp, channel, is_clock_skewed })
}

fn is_timely(env: &Env<'_>, timestamp: u64) -> bool {
    timestamp.abs_diff(env.cx.timestamp()) <= TIMESTAMP_WINDOW
}
