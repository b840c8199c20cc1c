//! The handshakes that others begin.

use std::sync::Arc;

use cll_pki::Mac;

use super::{Endpoint, inbound::Entry};
use crate::{
    DropReason, Now,
    attempt::Stage,
    inspect,
    job::{Agreement, Channel, Received, Refusal, Task},
    peer::{OFFER_HOLD, Offer},
    time::{self, Retry, TIMESTAMP_WINDOW},
    wire::handshake::Target,
};

impl Endpoint {
    pub(super) fn receive_request(
        &mut self,
        now: Now,
        source: Mac,
        target: Target,
        timestamp: u64,
        message: &[u8],
        entry: Entry<'_>,
    ) -> Result<(), DropReason> {
        let channel =
            if matches!(entry, Entry::Sealed) { Channel::Sealed } else { Channel::Broadcast };
        if !inspect::is_target(&self.credentials.certificate, target) {
            return Err(DropReason::NotForUs);
        }
        // Inside an association the replay window proves freshness, and clocks may drift apart.
        if channel == Channel::Broadcast
            && timestamp.abs_diff(time::timestamp(now)) > TIMESTAMP_WINDOW
        {
            return Err(self.refuse(Refusal::new(source, DropReason::StaleTimestamp)));
        }
        let offer = self.peers.get_mut(&source).and_then(|peer| peer.offer.as_mut());
        if let Some(offer) = offer.filter(|offer| offer.request == message) {
            if !offer.repeats.allows(now.monotonic) {
                return Err(DropReason::Replay);
            }
            let reply = offer.reply.clone();
            self.send_handshake(now, Target::Mac(source), channel, &reply);
            return Ok(());
        }
        self.check_new_request(now, source, timestamp)?;
        if !self.may_verify(now, source, message, entry)? {
            return Ok(());
        }
        let request = Received { source, message: message.to_vec(), at: now.wall };
        let (terms, share) = self.work.fresh_terms(&self.config);
        self.work.push(Task::Answer { request, timestamp, channel, terms, share })
    }

    fn check_new_request(&self, now: Now, source: Mac, timestamp: u64) -> Result<(), DropReason> {
        match self.peers.get(&source) {
            Some(peer) if peer.has_answered(timestamp) => Err(DropReason::Replay),
            Some(peer) if now.monotonic < peer.held_until() => Err(DropReason::HandshakeInProgress),
            _ => Ok(()),
        }
    }

    pub(super) fn make_offer(
        &mut self,
        now: Now,
        agreement: Agreement,
        request: Vec<u8>,
        timestamp: u64,
        channel: Channel,
        reply: Vec<u8>,
    ) -> Result<(), DropReason> {
        let mac = agreement.mac;
        // Another request may have been answered while this one was being verified.
        self.check_new_request(now, mac, timestamp)?;
        let keys = self.admit(now, agreement)?;
        let certificate = Arc::clone(&keys.opener.certificate);
        self.send_handshake(now, Target::Mac(mac), channel, &reply);
        if let Some(peer) = self.peers.get_mut(&mac) {
            peer.offer = Some(Box::new(Offer::new(keys, request, reply)));
            peer.last_request = Some(timestamp);
            peer.last_handshake_at = now.monotonic;
        }
        self.advance_peer(now, mac);

        // When both sides begin at once, the lower MAC withdraws. It asks again if nothing comes.
        if self.credentials.mac < mac {
            let again_at = now.monotonic + OFFER_HOLD;
            for (_, attempt) in self
                .attempts
                .iter_mut()
                .filter(|(target, _)| inspect::is_target(&certificate, **target))
            {
                (attempt.stage, attempt.retry) = (Stage::Waiting, Retry::starting(again_at));
                self.attempt_alarm.no_later_than(again_at);
            }
        }
        Ok(())
    }
}
