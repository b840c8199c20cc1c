//! From the host to the wire.

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;

use super::Endpoint;
use crate::{
    DropReason, ETHERTYPE, HEADROOM, Now, OVERHEAD,
    drops::Result,
    identity::AddressOwner,
    packet::{
        PacketInfo, Service,
        oversize::{self, Remedy},
    },
    policy::{
        addresses::{check_broadcast, check_destination},
        outbound::{self, Route},
        plaintext::{self, Case},
    },
    wire::{ETHERNET_LEN, Ethernet, handshake::Target, sealed},
};

/// How long a peer has to answer a sealed solicitation before we ask the whole LAN.
const SOLICITATION_WAIT: Duration = Duration::from_millis(200);

/// What has become of a frame of the host's.
enum Sent {
    /// The frame is sealed in place, and has this length.
    Sealed(usize),
    Plaintext,
    Queued,
}

impl Endpoint {
    /// Takes the Ethernet frame of `len` bytes that starts at `buffer[HEADROOM]`.
    ///
    /// Returns the length of a frame for the wire that now starts at `buffer[0]`. `None` means that
    /// the frame was queued, or was dropped and counted in [`drops`](Self::drops).
    ///
    /// The buffer must hold `len` + [`OVERHEAD`] bytes. With a shorter buffer the frame is dropped
    /// as [`DropReason::TooLarge`], like a frame that the link cannot carry.
    #[must_use]
    pub fn handle_outbound(&mut self, now: Now, buffer: &mut [u8], len: usize) -> Option<usize> {
        use DropReason::{Busy, QueueFull, ReservedEthertype, TooLarge};
        self.cx.set_time(now);
        let frame = buffer.get_mut(..len.saturating_add(OVERHEAD));
        let frame = frame.filter(|frame| frame.len() <= self.cx.max_frame_len());
        let sent = match frame.ok_or(TooLarge).and_then(|frame| self.send(frame)) {
            Err(reason @ (Busy | QueueFull | ReservedEthertype | TooLarge)) => Err(reason),
            Err(reason) => Case::FailedCheck.apply(&mut self.cx, reason).map(|()| Sent::Plaintext),
            sent => sent,
        };
        match self.cx.out.count(sent)? {
            Sent::Sealed(len) => Some(len),
            Sent::Plaintext => {
                buffer.copy_within(HEADROOM..HEADROOM + len, 0);
                Some(len)
            }
            Sent::Queued => None,
        }
    }

    fn send(&mut self, buffer: &mut [u8]) -> Result<Sent> {
        let frame = sealed::plain(buffer);
        let (Ethernet { destination, source, ethertype }, payload) = Ethernet::parse(frame)?;
        if ethertype == ETHERTYPE && cll_beacon::is_beacon_message(payload) {
            // The wire does not bring back what a beacon server on this host sends.
            let _ = self.flood.receive_beacon(self.cx.clocks(), payload);
            return Ok(Sent::Queued);
        }
        if ethertype == ETHERTYPE {
            return Err(DropReason::ReservedEthertype);
        }
        if source != self.cx.mac() {
            self.conflicts.on_foreign_source(source);
            return Err(DropReason::ForeignSource);
        }
        if plaintext::is_exempt(self.cx.config(), ethertype) {
            return Ok(Sent::Plaintext);
        }
        let packet = PacketInfo::read(frame)?;
        if packet.service == Service::Dhcp {
            return self.dhcp.send(&mut self.cx, &self.lan, frame).map(|()| Sent::Queued);
        }
        if let Some(address) = packet.solicited() {
            return self.resolve(destination, address, frame);
        }
        if !destination.is_unicast() {
            check_broadcast(&packet, &self.lan)?;
            return self.broadcasts.send(frame).map(|()| Sent::Queued);
        }
        if packet.discovery.is_some() && self.peers.connected(self.cx.now(), destination).is_some()
        {
            self.send_copy(destination, frame);
            return Ok(Sent::Queued);
        }
        match self.seal(destination, &packet, buffer) {
            Ok(Some(len)) => return Ok(Sent::Sealed(len)),
            Ok(None) => {}
            Err(DropReason::TooLarge) => {
                return self
                    .send_oversized(destination, sealed::plain(buffer))
                    .map(|()| Sent::Queued);
            }
            Err(reason) => return Err(reason),
        }
        let (frame, known) = (sealed::plain(buffer), (&self.lan, &self.peers));
        let route = outbound::route_unicast(&mut self.cx, known, (destination, frame), &packet)?;
        self.send_without_session(route, Target::Mac(destination), frame)
    }

    /// Sends the host's solicitation to the peers that own `address`. A handshake follows unless
    /// one of them answers, since the address may have moved, or its owner may have lost the keys.
    fn resolve(&mut self, destination: Mac, address: IpAddr, frame: &[u8]) -> Result<Sent> {
        let is_asked = |&mac: &Mac| {
            let peer = self.peers.connected(self.cx.now(), mac);
            (mac == destination || !destination.is_unicast())
                && peer.is_some_and(|peer| peer.identity().owns(address))
        };
        let owners: Vec<Mac> = self.lan.directory().owners(address).filter(is_asked).collect();
        let target = Target::Address(address);
        if owners.is_empty() {
            let route = outbound::route_solicitation(&self.cx, &mut self.lan, &self.peers, address);
            return self.send_without_session(route, target, frame);
        }
        owners.into_iter().for_each(|owner| self.send_copy(owner, frame));
        self.with_handshakes(|it, env| it.connect(env, target, frame, SOLICITATION_WAIT))?;
        Ok(Sent::Queued)
    }

    fn send_without_session(&mut self, route: Route, target: Target, frame: &[u8]) -> Result<Sent> {
        self.with_handshakes(|handshakes, env| match route {
            Route::Plaintext => Ok(Sent::Plaintext),
            Route::PlaintextAndProbe => handshakes.probe(env, target).map(|()| Sent::Plaintext),
            Route::HandshakeOrPlaintext if handshakes.has_fallen_back(target) => {
                Ok(Sent::Plaintext)
            }
            Route::HandshakeOrPlaintext | Route::Handshake => {
                handshakes.connect(env, target, frame, Duration::ZERO)?;
                if matches!(route, Route::HandshakeOrPlaintext) {
                    handshakes.allow_fallback(env.cx.now(), target);
                }
                Ok(Sent::Queued)
            }
        })
    }

    /// Returns the sealed frame's length, or `None` if there is no session with `mac`.
    fn seal(&mut self, mac: Mac, packet: &PacketInfo, buffer: &mut [u8]) -> Result<Option<usize>> {
        self.peers.seal(&self.cx, mac, buffer, |peer| check_destination(packet, peer, &self.lan))
    }

    /// Fragments a packet that the peer's link cannot carry, or tells our stack the peer's MTU.
    fn send_oversized(&mut self, mac: Mac, frame: &[u8]) -> Result {
        let limit = self.peers.get(mac).and_then(|peer| peer.max_frame_len()).unwrap_or(0);
        let mtu = limit.saturating_sub(ETHERNET_LEN + OVERHEAD);
        match oversize::remedy(frame, mtu, || self.cx.random()) {
            Some(Remedy::Fragments(fragments)) => {
                fragments.iter().for_each(|fragment| self.send_copy(mac, fragment));
                Ok(())
            }
            Some(Remedy::Error(error)) => self.cx.out.deliver(error).and(Err(DropReason::TooLarge)),
            None => Err(DropReason::TooLarge),
        }
    }

    /// Seals a copy of a frame of the host's for `mac`, whatever its destination was.
    pub(super) fn send_copy(&mut self, mac: Mac, frame: &[u8]) {
        let mut buffer = sealed::with_room(frame);
        buffer[HEADROOM..][..6].copy_from_slice(&mac.0);
        let result = PacketInfo::read(frame).and_then(|packet| {
            let len = match self.seal(mac, &packet, &mut buffer) {
                Err(DropReason::TooLarge) => {
                    return self.send_oversized(mac, sealed::plain(&buffer));
                }
                sealed => sealed?.ok_or(DropReason::UnknownKeys)?,
            };
            buffer.truncate(len);
            match packet.discovery {
                Some(_) => self.flood.send_redundantly(&mut self.cx, buffer),
                None => self.cx.out.transmit(buffer),
            }
            Ok(())
        });
        self.cx.out.count(result);
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub(crate) fn session(&self, mac: Mac) -> Option<std::sync::Arc<crate::session::Session>> {
        self.peers.get(mac)?.session(self.cx.now()).cloned()
    }
}

/// What a certified host can send once it removes its own checks. No receiver's check changes.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
impl Endpoint {
    /// Seals or signs any frame.
    pub fn send_unchecked(&mut self, now: Now, plain: &[u8]) {
        self.cx.set_time(now);
        let Ok((Ethernet { destination, .. }, _)) = Ethernet::parse(plain) else { return };
        let mut frame = sealed::with_room(plain);
        match self.session(destination).map(|session| session.seal(&mut frame)) {
            Some(Ok(())) => self.cx.out.transmit(frame),
            _ => _ = self.broadcasts.send(plain),
        }
    }

    /// Seals any frame as a DHCP client's message.
    pub fn send_unchecked_dhcp(&mut self, now: Now, plain: &[u8]) {
        self.cx.set_time(now);
        if Ethernet::parse(plain).is_ok() {
            self.dhcp.send_unchecked(&mut self.cx, plain);
        }
    }
}
