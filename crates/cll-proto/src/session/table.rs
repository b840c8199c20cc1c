//! The table of peers, and the one timer that serves them all.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use cll_pki::Mac;

use super::{
    keys::Keys,
    offer::Offer,
    peer::{Due, Peer},
    status::PeerStatus,
};
use crate::{
    CloseReason, DropReason, Event, context::Context, drops::Result, identity::PeerIdentity,
    time::TIMESTAMP_WINDOW, timer::Timer,
};

/// The whole table is searched for due timers, but no more often than this.
const TICK: Duration = Duration::from_millis(20);
/// When a CA is removed from the bundle, peers have this long to present a certificate of another
/// CA, and a little more for each peer.
const REAUTHENTICATION_TIME: Duration = Duration::from_secs(5);
const REAUTHENTICATION_TIME_PER_PEER: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Peers {
    /// A fixed hash keeps simulations repeatable. Only certified MACs are inserted, so an attacker
    /// cannot choose MACs that collide. The peers are boxed, since half of the slots may be empty.
    peers: HashMap<Mac, Box<Peer>, BuildHasherDefault<DefaultHasher>>,
    timer: Timer,
    /// For compression.
    scratch: Vec<u8>,
}

impl Peers {
    pub(crate) fn get(&self, mac: Mac) -> Option<&Peer> {
        self.peers.get(&mac).map(Box::as_ref)
    }

    pub(crate) fn get_mut(&mut self, mac: Mac) -> Option<&mut Peer> {
        self.peers.get_mut(&mac).map(Box::as_mut)
    }

    /// The peer, if there is a session that can seal a frame for it.
    pub(crate) fn connected(&self, now: Duration, mac: Mac) -> Option<&Peer> {
        self.get(mac).filter(|peer| peer.session(now).is_some())
    }

    pub(crate) fn macs(&self) -> impl Iterator<Item = Mac> {
        self.peers.keys().copied()
    }

    pub(crate) fn statuses(&self, now: Duration) -> impl Iterator<Item = PeerStatus> {
        self.peers.values().map(move |peer| peer.status(now))
    }

    /// Makes sure that the host has an entry. Sessions with the same identity share one copy of it.
    pub(crate) fn insert(
        &mut self,
        cx: &Context,
        mut identity: PeerIdentity,
    ) -> Result<Arc<PeerIdentity>> {
        let identity = match self.get(identity.mac) {
            Some(peer) if **peer.identity() == identity => Arc::clone(peer.identity()),
            Some(peer) if peer.identity().certificate == identity.certificate => {
                identity.certificate = Arc::clone(&peer.identity().certificate);
                Arc::new(identity)
            }
            None if self.peers.len() >= cx.config().max_peers => {
                return Err(DropReason::TooManyPeers);
            }
            _ => Arc::new(identity),
        };
        self.peers
            .entry(identity.mac)
            .or_insert_with(|| Peer::new(cx.now(), identity.clone()).into());
        Ok(identity)
    }

    /// Holds a responder's new keys until the peer confirms them. A `timestamp` is remembered, to
    /// refuse replays of the request.
    pub(crate) fn set_offer(
        &mut self,
        cx: &Context,
        offer: Offer,
        keys: Keys,
        timestamp: Option<u64>,
    ) {
        let Some(peer) = self.peers.get_mut(&keys.identity().mac) else { return };
        peer.set_offer(offer, keys, timestamp);
        self.timer.no_later_than(peer.deadline(cx.config().idle_timeout).max(cx.now() + TICK));
    }

    /// Starts to send with `keys`, and compares the peer's clock with ours.
    pub(crate) fn install(&mut self, cx: &mut Context, keys: Keys) {
        let (name, mac) = (keys.identity().name(), keys.identity().mac);
        let Some(peer) = self.get_mut(mac) else { return };
        if peer.current().is_none() {
            cx.out.report(Event::Established { name: name.clone(), mac });
        }
        let offset = keys.peer_clock().0.read(cx.now()).wrapping_sub(cx.timestamp()) as i64;
        if offset.unsigned_abs() > TIMESTAMP_WINDOW {
            cx.out.report(Event::ClockDiffers { name, mac, seconds: offset / 1_000_000 });
        } else if cx.clock.confirm(cx.clocks()) {
            cx.out.save.request();
        }
        peer.install(cx, keys);
    }

    /// Seals a frame of the host's in place, if `check` accepts the peer as its receiver. Returns
    /// the sealed frame's length, or `None` if there is no session.
    pub(crate) fn seal(
        &mut self,
        cx: &Context,
        mac: Mac,
        frame: &mut [u8],
        check: impl FnOnce(&PeerIdentity) -> Result,
    ) -> Result<Option<usize>> {
        let peer = self.peers.get_mut(&mac).filter(|peer| peer.session(cx.now()).is_some());
        let Some(peer) = peer else { return Ok(None) };
        check(peer.identity())?;
        let len = peer.seal(cx, frame, &mut self.scratch)?;
        if peer.on_send(cx) {
            self.timer.no_later_than(cx.now());
        }
        Ok(Some(len))
    }

    /// Notes that another thread is sending traffic to `mac`.
    pub(crate) fn on_send(&mut self, cx: &Context, mac: Mac) {
        if self.get_mut(mac).is_some_and(|peer| peer.on_send(cx)) {
            self.timer.no_later_than(cx.now());
        }
    }

    /// The sealed frame for a CLL message, if there is a session with `mac`.
    pub(crate) fn seal_control(&self, cx: &Context, mac: Mac, message: &[u8]) -> Option<Vec<u8>> {
        self.get(mac)?.seal_control(cx, message)
    }

    /// Sends a CLL message sealed. Returns false if there is no session with `mac`.
    pub(crate) fn send_control(&self, cx: &mut Context, mac: Mac, message: &[u8]) -> bool {
        self.seal_control(cx, mac, message).map(|frame| cx.out.transmit(frame)).is_some()
    }

    pub(crate) fn close_all(&mut self, cx: &mut Context) {
        self.peers.drain().for_each(|(_, peer)| peer.send_close(cx));
    }

    /// Erases every session whose identity is no longer trusted.
    pub(crate) fn distrust(
        &mut self,
        cx: &mut Context,
        reason: CloseReason,
        is_distrusted: impl Fn(&PeerIdentity) -> bool,
    ) {
        self.peers.values_mut().for_each(|peer| peer.distrust(cx, reason, &is_distrusted));
    }

    /// Sessions that have become too weak end at once, because anyone can drop a rekey.
    pub(crate) fn reconfigure(&mut self, cx: &mut Context) {
        for peer in self.peers.values_mut() {
            peer.erase_weak_sessions(cx);
            peer.review_udp(cx);
        }
        self.timer.no_later_than(cx.now());
    }

    pub(crate) fn rekey(&mut self, now: Duration, mac: Mac) {
        self.get_mut(mac).into_iter().for_each(|peer| peer.rekey_current(now));
        self.timer.no_later_than(now);
    }

    /// Our identity has changed, and peers learn of that from a rekey.
    pub(crate) fn rekey_all(&mut self, cx: &mut Context) {
        cx.local_mut().generation += 1;
        for peer in self.peers.values_mut() {
            peer.rekey_current(cx.now());
            peer.rekey_offered(cx.now());
        }
        self.timer.no_later_than(cx.now());
    }

    /// Lets every session expire soon, so that each peer must pass a handshake again.
    pub(crate) fn require_reauthentication(&mut self, now: Duration) {
        let end = self.reauthentication_deadline(now);
        self.peers.values().for_each(|peer| peer.expire_by(end));
    }

    pub(crate) fn reauthentication_deadline(&self, now: Duration) -> Duration {
        now + REAUTHENTICATION_TIME + REAUTHENTICATION_TIME_PER_PEER * self.peers.len() as u32
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    /// Returns the peers to [`advance`](Self::advance).
    pub(crate) fn on_timeout(&mut self, cx: &Context) -> Vec<Mac> {
        let (now, mut due) = (cx.now(), Vec::new());
        if self.timer.take_due(now) {
            for (&mac, peer) in &self.peers {
                match peer.deadline(cx.config().idle_timeout) {
                    deadline if deadline <= now => due.push(mac),
                    deadline => self.timer.no_later_than(deadline.max(now + TICK)),
                }
            }
        }
        due
    }

    /// Runs one peer's timers, and returns what they need from the handshake component.
    pub(crate) fn advance(&mut self, cx: &mut Context, mac: Mac) -> [Option<Due>; 3] {
        let Some(peer) = self.get_mut(mac) else { return Default::default() };
        let (now, due) = (cx.now(), peer.on_timeout(cx));
        match peer.deadline(cx.config().idle_timeout) {
            deadline if deadline <= now && peer.current().is_none() => _ = self.peers.remove(&mac),
            deadline => self.timer.no_later_than(deadline.max(now + TICK)),
        }
        due
    }
}
