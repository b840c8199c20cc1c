//! The components that a handshake works through, and the steps that both of its sides share.

use std::time::Duration;

use cll_pki::Mac;

use super::exchange::{Channel, Negotiated};
use crate::{
    DropReason, PostQuantum,
    context::Context,
    drops::Result,
    flood::FloodDefence,
    identity::{AddressOwner, Refusal},
    policy::{self, Lan},
    revocation::Revocations,
    session::{Answer, KeyPair, Keys, Opener, Peers, Session, Side},
    wire::handshake::{Received, Target},
};

/// Keys last a quarter beyond their lifetime, and at least this, so that a rekey can be retried.
const MIN_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Env<'a> {
    pub(crate) cx: &'a mut Context,
    pub(crate) peers: &'a mut Peers,
    pub(crate) flood: &'a mut FloodDefence,
    pub(crate) lan: &'a mut Lan,
    pub(crate) revocations: &'a Revocations,
}

impl Env<'_> {
    /// Sends a request or reply. `may_flood` is false if a forged or recorded frame could have
    /// triggered the message, since such a frame must not be able to start a burst.
    pub(super) fn send(&mut self, to: Target, channel: Channel, message: &[u8], may_flood: bool) {
        if let Target::Mac(mac) = to {
            if channel == Channel::Unicast {
                let frame = self.cx.frame(mac, message);
                return self.send_unicast(frame, may_flood);
            }
            if channel == Channel::Sealed && self.peers.send_control(self.cx, mac, message) {
                return;
            }
        }
        // Nobody can divert a broadcast by taking the addressee's place in the switch's table.
        if !may_flood {
            return self.cx.out.transmit(self.cx.padded_frame(message));
        }
        let is_known_peer = match to {
            Target::Mac(mac) => self.peers.get(mac).is_some_and(|peer| peer.has_ever_connected()),
            Target::Address(address) => {
                self.lan.directory().owners(address).any(|mac| self.peers.get(mac).is_some())
            }
        };
        self.flood.broadcast(self.cx, to, message, is_known_peer);
    }

    fn send_unicast(&mut self, frame: Vec<u8>, may_flood: bool) {
        match may_flood {
            true => self.flood.send_redundantly(self.cx, frame),
            false => self.cx.out.transmit(frame),
        }
    }

    /// Answers a request that came by `channel`.
    pub(super) fn answer(&mut self, mac: Mac, channel: Channel, answer: Answer, may_flood: bool) {
        let initiator = self.peers.get(mac).and_then(|peer| peer.offered_identity());
        let takes_unicast = initiator.and_then(|it| it.features).and(self.cx.local().features);
        let is_rationed = channel == Channel::Broadcast && takes_unicast.is_some();
        let channel = match is_rationed && !self.flood.allows_broadcast(self.cx, true) {
            true => Channel::Unicast,
            false => channel,
        };
        self.send(Target::Mac(mac), channel, &answer.reply, may_flood);
        answer.kem_key.into_iter().for_each(|frame| self.send_unicast(frame, may_flood));
    }

    /// Notes that a handshake failed after it was verified, and returns the reason.
    pub(super) fn reject(&mut self, handshake: &Received<'_>, reason: DropReason) -> DropReason {
        self.flood.on_refused(self.cx.now(), (handshake.source, &handshake.message), reason);
        reason
    }

    /// Reports why a handshake did not verify, and returns the reason.
    pub(super) fn refuse(&mut self, handshake: &Received<'_>, refusal: Refusal) -> DropReason {
        let reason = self.cx.out.refuse(refusal);
        self.reject(handshake, reason)
    }

    /// Authorises the peer, gives it an entry in the table, and makes the session. If we asked
    /// for a `target`, the peer must be that target.
    pub(super) fn make_session(
        &mut self,
        (negotiated, KeyPair { sealing, opening }): (Negotiated, KeyPair),
        target: Option<Target>,
    ) -> Result<Keys> {
        let Negotiated { peer, side, lifetime, options, clock, generation } = negotiated;
        let (cx, mac) = (&mut *self.cx, peer.identity.mac);
        // The minimum may have been raised since we made our proposal.
        if [&sealing, &opening].iter().any(|key| key.cipher().is_below(cx.config().min_cipher)) {
            return Err(cx.out.refuse(Refusal::new(mac, DropReason::NoCommonCipher)));
        }
        if cx.config().post_quantum == PostQuantum::Require && !options.is_post_quantum {
            return Err(cx.out.refuse(Refusal::new(mac, DropReason::NoPostQuantum)));
        }
        let (identity, trusted_for) = policy::authorise(cx, self.lan, self.revocations, peer)?;
        if target.is_some_and(|target| !identity.is_target(target)) {
            return Err(cx.out.refuse(Refusal::new(mac, DropReason::SpoofedAddress)));
        }
        let identity = self.peers.insert(cx, identity)?;
        let mut expires_at = cx.now() + (lifetime + MIN_GRACE.max(lifetime / 4)).min(trusted_for);
        if generation < cx.local().trusted_generation {
            expires_at = expires_at.min(self.peers.reauthentication_deadline(cx.now()));
        }
        let rekey_after = match side {
            _ if generation != cx.local().generation => Duration::ZERO,
            Side::Initiator => lifetime,
            // The responder waits longer, so that the two sides seldom rekey at once.
            Side::Responder => lifetime * 9 / 8,
        };
        let session = Session::new(sealing, Opener::new(opening, identity, expires_at, options));
        Ok(Keys::new(cx.now(), session, clock.unwrap_or(cx.timestamp()), rekey_after))
    }
}
