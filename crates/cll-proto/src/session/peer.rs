//! One certified neighbour: its current, previous and offered sessions, and their timers.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{
    cipher_state::{Opener, Session},
    compression,
    keys::{Keys, is_too_weak},
    liveness::{Liveness, Probe},
    offer::{Answer, Offer},
    status::{PeerState, PeerStatus},
    traffic::{SharedSession, Traffic},
    udp_probe::{Step, UdpProbe},
};
use crate::{
    CloseReason, DropReason, ETHERTYPE, Event, OVERHEAD,
    context::Context,
    drops::Result,
    identity::PeerIdentity,
    time::REPLAY_HORIZON,
    timer::{HANDSHAKE_TIMEOUT, RateLimit, Retry, earliest},
    wire::{ADDRESSES_LEN, ETHERNET_LEN, Ethernet, Kind, Message, sealed},
};

/// What an opened frame holds.
pub(crate) enum Content<'a, T> {
    /// A message for CLL itself.
    Control(Result<Message<'a>>),
    /// A frame for the host's stack, and the verdict of the caller's check on it.
    Traffic(Cow<'a, [u8]>, Result<T>),
}

/// What a peer's timers need from the handshake component.
pub(crate) enum Due {
    /// A Confirm, behind this frame with our ML-KEM ciphertext if there is one.
    Confirm(Option<Vec<u8>>),
    Rekey,
    Answer(Answer),
    /// A broadcast that tells the peer that our unicast goes unanswered.
    Unreachable,
}

pub(crate) struct Peer {
    identity: Arc<PeerIdentity>,
    /// The keys that we send with.
    current: Option<Keys>,
    /// These open the frames that the peer sent before it changed keys. After simultaneous
    /// handshakes the peer may be sending under either of two older sessions.
    previous: [Option<Arc<Opener>>; 2],
    offer: Option<Box<(Offer, Keys)>>,
    /// Runs until the peer has used the current keys.
    confirm: Retry,
    liveness: Liveness,
    udp_probe: UdpProbe,
    /// The timestamp of the last request that we answered, not counting clock-skewed requests.
    last_timestamp: Option<u64>,
    /// Limits the verifications that the peer can ask for inside the association, or waste.
    verifications: RateLimit,
    last_handshake_at: Duration,
    handshakes: u64,
    traffic: Arc<Traffic>,
}

impl Peer {
    pub(super) fn new(now: Duration, identity: Arc<PeerIdentity>) -> Self {
        Self {
            identity,
            current: None,
            previous: [None, None],
            offer: None,
            confirm: Retry::starting(now),
            liveness: Liveness::default(),
            last_timestamp: None,
            verifications: RateLimit::new(Duration::from_millis(20), 8),
            last_handshake_at: now,
            handshakes: 0,
            udp_probe: UdpProbe::default(),
            traffic: Arc::default(),
        }
    }

    pub(crate) fn identity(&self) -> &Arc<PeerIdentity> {
        &self.identity
    }

    pub(crate) fn current(&self) -> Option<&Keys> {
        self.current.as_ref()
    }

    /// The current session, if it can still seal.
    pub(crate) fn session(&self, now: Duration) -> Option<&Arc<Session>> {
        self.current().map(|keys| &keys.session).filter(|session| session.can_seal(now))
    }

    pub(crate) fn offer(&self) -> Option<&Offer> {
        self.offer.as_ref().map(|offered| &offered.0)
    }

    pub(crate) fn offer_mut(&mut self) -> Option<&mut Offer> {
        self.offer.as_mut().map(|offered| &mut offered.0)
    }

    pub(super) fn set_offer(&mut self, offer: Offer, keys: Keys, timestamp: Option<u64>) {
        self.last_timestamp = timestamp.or(self.last_timestamp);
        self.last_handshake_at = keys.created_at;
        self.offer = Some(Box::new((offer, keys)));
    }

    /// The peer as it proved itself in the request that our offer answers.
    pub(crate) fn offered_identity(&self) -> Option<&Arc<PeerIdentity>> {
        self.offer.as_ref().map(|offered| offered.1.identity())
    }

    /// Whether `key_id` names offered keys that still lack the peer's ML-KEM ciphertext.
    pub(crate) fn awaits_ciphertext(&self, key_id: u32) -> bool {
        self.offer.as_deref().is_some_and(|(offer, keys)| {
            offer.decapsulator.is_some() && keys.session.opener().key_id() == key_id
        })
    }

    /// Takes the frame with a KemCiphertext message, and makes the offer's final keys.
    pub(crate) fn on_kem_ciphertext(&mut self, key_id: u32, frame: &[u8]) -> Result {
        let is_awaited = self.awaits_ciphertext(key_id);
        let offered = self.offer.as_deref_mut().filter(|_| is_awaited);
        let (offer, keys) = offered.ok_or(DropReason::UnexpectedReply)?;
        let decapsulator = offer.decapsulator.as_ref().ok_or(DropReason::UnexpectedReply)?;
        keys.replace_keys(decapsulator.finish(frame)?);
        offer.decapsulator = None;
        Ok(())
    }

    /// The longest frame that the peer's link carries, if the peer has told it.
    pub(crate) fn max_frame_len(&self) -> Option<usize> {
        self.identity.features.map(|features| ETHERNET_LEN + usize::from(features.link_mtu))
    }

    pub(crate) fn last_timestamp(&self) -> Option<u64> {
        self.last_timestamp
    }

    pub(crate) fn allows_verifications(&mut self, now: Duration, count: u32) -> bool {
        self.verifications.allows_many(now, count)
    }

    pub(crate) fn has_ever_connected(&self) -> bool {
        self.handshakes > 0
    }

    pub(crate) fn heard_at(&self) -> Option<Duration> {
        self.openers().filter_map(|opener| opener.heard_at()).max()
    }

    fn openers(&self) -> impl Iterator<Item = &Arc<Opener>> {
        let current = self.current.iter().map(|keys| keys.session.opener());
        let offered = self.offer.iter().map(|offered| offered.1.session.opener());
        current.chain(self.previous.iter().flatten()).chain(offered)
    }

    /// Sends with `keys` from now on.
    pub(super) fn install(&mut self, cx: &Context, keys: Keys) {
        let now = cx.now();
        self.identity = Arc::clone(keys.identity());
        match self.current.replace(keys) {
            Some(old) => {
                self.previous.sort_by_key(|slot| slot.as_ref().map(|opener| opener.heard_at()));
                self.previous[0] = Some(Arc::clone(old.session.opener()));
            }
            None => self.traffic.touch(now),
        }
        (self.confirm, self.last_handshake_at) = (Retry::starting(now), now);
        self.liveness = Liveness::default();
        self.handshakes += 1;
        self.review_udp(cx);
    }

    /// Compressed frames differ in length, so they would gain nothing from UDP's offloads.
    fn may_use_udp(&self, cx: &Context) -> bool {
        let offers = [cx.local().features, self.identity.features];
        offers.iter().all(|features| features.is_some_and(|it| it.takes_udp))
            && self.current().is_some_and(|keys| !keys.session.opener().options().compresses)
    }

    /// Stops using UDP if it is no longer agreed on.
    pub(super) fn review_udp(&mut self, cx: &Context) {
        if !self.may_use_udp(cx) {
            self.udp_probe.cancel();
            self.traffic.set_uses_udp(false);
        }
    }

    pub(crate) fn on_udp_answer(&mut self, now: Duration, round: u32) {
        if self.udp_probe.on_answer(now, round) {
            self.traffic.set_uses_udp(true);
        }
    }

    /// The current session for another thread, unless it compresses.
    pub(crate) fn share(&self, cx: &Context) -> Option<SharedSession> {
        let keys = self.current().filter(|keys| !keys.session.opener().options().compresses)?;
        let limit = (!keys.is_past_frame_limit).then(|| cx.config().rekey_after_frames);
        Some(SharedSession {
            session: Arc::clone(&keys.session),
            traffic: Arc::clone(&self.traffic),
            max_frame_len: self.max_frame_len().unwrap_or(usize::MAX).min(cx.max_frame_len()),
            rekey_after_frames: limit.unwrap_or(u32::MAX),
        })
    }

    /// Seals a frame of the host's in place. Returns its length.
    pub(super) fn seal(
        &mut self,
        cx: &Context,
        frame: &mut [u8],
        scratch: &mut Vec<u8>,
    ) -> Result<usize> {
        if self.max_frame_len().is_some_and(|most| frame.len() > most) {
            return Err(DropReason::TooLarge);
        }
        let keys = self.current.as_mut().ok_or(DropReason::UnknownKeys)?;
        let compresses = keys.session.opener().options().compresses && cx.config().compression;
        let len = if compresses { compression::compress(frame, scratch) } else { frame.len() };
        keys.session.seal(&mut frame[..len])?;
        self.traffic.on_sent(cx.now(), frame.len() - OVERHEAD);
        Ok(len)
    }

    /// Starts the timers that run while we send traffic. Returns whether one has become due.
    pub(super) fn on_send(&mut self, cx: &Context) -> bool {
        let is_probe_due = self.may_use_udp(cx) && self.udp_probe.on_send(cx.now());
        let Some(keys) = &mut self.current else { return false };
        let is_rekey_due = !keys.is_past_frame_limit
            && keys.session.frames_sent() >= cx.config().rekey_after_frames;
        if is_rekey_due {
            (keys.is_past_frame_limit, keys.rekey_at) = (true, cx.now());
        }

        // A host of version 1 would not understand the broadcast that follows a failed check.
        let is_check_due = self.identity.features.is_some()
            && cx.local().features.is_some()
            && self.liveness.on_send(cx.now(), || keys.session.opener().heard_at());
        is_probe_due || is_rekey_due || is_check_due
    }

    pub(crate) fn opener(&self, now: Duration, key_id: u32) -> Option<&Arc<Opener>> {
        let opener = self.openers().find(|opener| opener.key_id() == key_id && opener.is_live(now));
        opener.filter(|_| !self.awaits_ciphertext(key_id))
    }

    /// Reads a frame that the keys `key_id` have opened, and has `check` decide on traffic. If this
    /// is the first frame under the offered keys, also returns those keys for the caller to install.
    pub(crate) fn read<'a, T>(
        &mut self,
        cx: &Context,
        key_id: u32,
        plain: &'a [u8],
        check: impl FnOnce(&[u8], &PeerIdentity) -> Result<T>,
    ) -> Result<(Content<'a, T>, Option<Keys>)> {
        let opener = self.opener(cx.now(), key_id).ok_or(DropReason::UnknownKeys)?;
        let (Ethernet { ethertype, .. }, payload) = Ethernet::parse(plain)?;
        let traffic = |frame: Cow<'a, [u8]>| {
            let verdict = check(&frame, opener.identity());
            Content::Traffic(frame, verdict)
        };
        let content = match (ethertype == ETHERTYPE).then(|| Message::parse(payload)) {
            None => traffic(plain.into()),
            Some(Ok(message))
                if message.kind == Kind::Compressed && opener.options().compresses =>
            {
                let (addresses, mtu) = (&plain[..ADDRESSES_LEN], cx.config().link_mtu);
                traffic(compression::expand(addresses, message, mtu)?.into())
            }
            Some(message) => Content::Control(message),
        };
        if let Content::Traffic(frame, Ok(_)) = &content {
            self.traffic.on_received(cx.now(), frame.len());
        }
        if let (Content::Control(_), Some(keys)) = (&content, &mut self.current)
            && keys.is_confirmed()
        {
            keys.kem_ciphertext = None;
        }
        let confirmed = self.offer.take_if(|offered| offered.1.is_confirmed());
        Ok((content, confirmed.map(|offered| offered.1)))
    }

    /// The sealed frame for a CLL message, if there is a session and both links carry the frame.
    pub(super) fn seal_control(&self, cx: &Context, message: &[u8]) -> Option<Vec<u8>> {
        let session = self.session(cx.now())?;
        let mut frame = sealed::with_room(&cx.frame(self.identity.mac, message));
        if frame.len() > self.max_frame_len().unwrap_or(usize::MAX).min(cx.max_frame_len()) {
            return None;
        }
        session.seal(&mut frame).ok().map(|()| frame)
    }

    pub(super) fn send_close(&self, cx: &mut Context) {
        if let Some(frame) = self.seal_control(cx, &Kind::Close.header(0)) {
            cx.out.transmit(frame);
        }
    }

    /// A Close under older keys does not count: a new handshake has overtaken it.
    pub(crate) fn on_close(&mut self, cx: &mut Context, key_id: u32) {
        if self.current().is_some_and(|keys| keys.session.opener().key_id() == key_id) {
            self.end(cx, CloseReason::ByPeer);
        }
    }

    /// Ends the association. An offer stays, because it may be the peer coming back.
    fn end(&mut self, cx: &mut Context, reason: CloseReason) {
        if self.current.take().is_some() {
            self.previous = [None, None];
            self.review_udp(cx);
            let (name, mac) = (self.identity.name(), self.identity.mac);
            cx.out.report(Event::Closed { name, mac, reason });
            cx.out.closed.insert(mac);
        }
    }

    fn close(&mut self, cx: &mut Context, reason: CloseReason) {
        self.send_close(cx);
        self.end(cx, reason);
    }

    /// Erases each session whose identity is no longer trusted.
    pub(super) fn distrust(
        &mut self,
        cx: &mut Context,
        reason: CloseReason,
        is_distrusted: impl Fn(&PeerIdentity) -> bool,
    ) {
        self.offer.take_if(|offered| is_distrusted(offered.1.identity()));
        self.erase_previous(|opener| is_distrusted(opener.identity()));
        if is_distrusted(&self.identity) {
            self.close(cx, reason);
        }
    }

    /// Erases each session whose cipher or key exchange the settings no longer allow.
    pub(super) fn erase_weak_sessions(&mut self, cx: &mut Context) {
        self.offer.take_if(|offered| offered.1.is_too_weak(cx.config()));
        self.erase_previous(|opener| is_too_weak(opener, cx.config()));
        if self.current().is_some_and(|keys| keys.is_too_weak(cx.config())) {
            self.close(cx, CloseReason::Distrusted);
        }
    }

    fn erase_previous(&mut self, is_erased: impl Fn(&Opener) -> bool) {
        self.previous.iter_mut().for_each(|slot| _ = slot.take_if(|opener| is_erased(opener)));
    }

    pub(super) fn rekey_current(&mut self, now: Duration) {
        self.current.iter_mut().for_each(|keys| keys.rekey_at = now);
    }

    pub(super) fn rekey_offered(&mut self, now: Duration) {
        self.offer.iter_mut().for_each(|offered| offered.1.rekey_at = now);
    }

    pub(super) fn expire_by(&self, end: Duration) {
        self.openers().for_each(|opener| opener.expire_by(end));
    }

    /// Once the peer has no keys, the deadline is the time at which it can be forgotten.
    pub(super) fn deadline(&self, idle_timeout: Duration) -> Duration {
        let current = self.current().map(|keys| {
            keys.session.opener().expires_at().min(match keys.is_confirmed() {
                true => keys.rekey_at.min(self.traffic.last_at() + idle_timeout),
                false => self.confirm.at.min(keys.created_at + HANDSHAKE_TIMEOUT),
            })
        });
        let previous = self.previous.iter().flatten().map(|opener| opener.expires_at()).min();
        let check = current.and(self.liveness.deadline());
        earliest([
            current,
            previous,
            self.offer().map(Offer::deadline),
            check,
            self.udp_probe.deadline(),
        ])
        .unwrap_or(self.last_handshake_at + REPLAY_HORIZON)
    }

    pub(super) fn on_timeout(&mut self, cx: &mut Context) -> [Option<Due>; 3] {
        let (now, current) = (cx.now(), self.advance_current(cx));
        if self
            .offer
            .take_if(|offered| offered.0.has_expired(now))
            .is_some_and(|offered| offered.0.is_clock_skewed())
        {
            cx.out.drops.add(DropReason::StaleTimestamp, 1);
        }
        self.erase_previous(|opener| !opener.is_live(now));
        self.advance_udp_probe(cx);
        let probe = self.liveness.on_timeout(now, self.heard_at()).map(|probe| match probe {
            Probe::Unicast => Due::Confirm(None),
            Probe::Broadcast => Due::Unreachable,
        });
        [current, self.offer_mut().and_then(|offer| offer.on_timeout(now)).map(Due::Answer), probe]
    }

    fn advance_udp_probe(&mut self, cx: &mut Context) {
        match self.udp_probe.on_timeout(cx.now()) {
            Some(Step::Probe(round)) => {
                let probe = self.seal_control(cx, &Kind::UdpProbe.message(&[&round.to_be_bytes()]));
                probe.into_iter().for_each(|probe| cx.out.transmit_udp_probe(probe));
            }
            Some(Step::FallBack) => self.traffic.set_uses_udp(false),
            None => {}
        }
    }

    fn advance_current(&mut self, cx: &mut Context) -> Option<Due> {
        let (now, keys) = (cx.now(), self.current.as_mut()?);
        if !keys.session.opener().is_live(now) {
            self.end(cx, CloseReason::Expired);
        } else if !keys.is_confirmed() {
            if now < keys.created_at + HANDSHAKE_TIMEOUT {
                // The ciphertext has just gone ahead of the first Confirm.
                let ciphertext = keys.kem_ciphertext.as_ref().filter(|_| self.confirm.sent > 0);
                return self.confirm.take_due(now).then(|| Due::Confirm(ciphertext.cloned()));
            }
            self.end(cx, CloseReason::Unconfirmed);
        } else if now >= self.traffic.last_at() + cx.config().idle_timeout {
            self.close(cx, CloseReason::Idle);
        } else if now >= keys.rekey_at {
            // If this rekey fails or finds no room, the next one follows it.
            keys.rekey_at = now + HANDSHAKE_TIMEOUT + Duration::from_millis(500);
            return Some(Due::Rekey);
        }
        None
    }

    pub(super) fn status(&self, now: Duration) -> PeerStatus {
        let keys = self.current().filter(|keys| keys.session.can_seal(now));
        let options = keys.map(|keys| keys.session.opener().options());
        let (rx_bytes, tx_bytes) = self.traffic.bytes();
        PeerStatus {
            uses_udp: self.traffic.uses_udp(),
            mac: self.identity.mac,
            certificate: Arc::clone(&self.identity.certificate),
            lease: self.identity.lease.map(|lease| lease.address),
            is_compressed: options.is_some_and(|options| options.compresses),
            is_post_quantum: options.is_some_and(|options| options.is_post_quantum),
            link_mtu: self.identity.features.map(|features| features.link_mtu),
            state: match keys {
                Some(keys) if keys.is_confirmed() => PeerState::Established,
                None if self.offer.is_none() => PeerState::Closed,
                _ => PeerState::Incomplete,
            },
            ciphers: keys.map(|keys| keys.session.ciphers()),
            key_age: keys.map(|keys| now.saturating_sub(keys.created_at)),
            handshakes: self.handshakes,
            rx_bytes,
            tx_bytes,
        }
    }
}
