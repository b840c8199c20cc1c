//! From the host to the wire.

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;

use super::Endpoint;
use crate::{
    Defence, DropReason, ETHERTYPE, HEADROOM, Now, OVERHEAD,
    attempt::Purpose,
    defence::Echo,
    inspect::{self, Claims, Discovery},
    job::Channel,
    wire::{
        ETHERNET_LEN, Ethernet, Kind,
        handshake::{PADDED_LEN, Target},
    },
};

const MAX_TRANSMITS: usize = 2048;

/// How long a peer has to answer a question inside the association before we ask the whole LAN.
const ANSWER_WAIT: Duration = Duration::from_millis(200);

impl Endpoint {
    /// Takes the Ethernet frame of `len` bytes that starts at `buffer[HEADROOM]`.
    ///
    /// Returns the length of a sealed frame that now starts at `buffer[0]`, which needs
    /// [`OVERHEAD`] more than `len`. `None` means that the frame was queued or dropped.
    #[must_use]
    pub fn handle_outbound(&mut self, now: Now, buffer: &mut [u8], len: usize) -> Option<usize> {
        let frame = buffer
            .get_mut(..len.saturating_add(OVERHEAD))
            .filter(|frame| frame.len() <= ETHERNET_LEN + usize::from(self.config.link_mtu));
        let routed = frame.ok_or(DropReason::TooLarge).and_then(|frame| self.route(now, frame));
        let sealed = routed.inspect_err(|&reason| self.drops.add(reason, 1)).ok()?;
        sealed.then_some(len + OVERHEAD)
    }

    /// Returns whether `frame` was sealed in place.
    fn route(&mut self, now: Now, frame: &mut [u8]) -> Result<bool, DropReason> {
        let plain = &frame[HEADROOM..][..frame.len() - OVERHEAD];
        let (Ethernet { destination, source, ethertype }, _) = Ethernet::parse(plain)?;
        if source != self.credentials.mac {
            return Err(DropReason::ForeignSource);
        }
        if ethertype == ETHERTYPE {
            return Err(DropReason::ReservedEthertype);
        }
        let claims = Claims::read(plain)?;
        if let Some(Discovery::Question(address)) = claims.discovery {
            return self.ask(now, destination, address, plain).map(|()| false);
        }
        if !destination.is_unicast() {
            return Err(DropReason::UnprotectedBroadcast);
        }
        let is_connected =
            || self.peers.get(&destination).is_some_and(|peer| peer.can_seal(now.monotonic));
        if claims.discovery.is_some() && is_connected() {
            self.send_traffic(now, destination, plain);
            return Ok(false);
        }
        if self.seal_traffic(now, destination, &claims, frame)? {
            return Ok(true);
        }
        let plain = &frame[HEADROOM..][..frame.len() - OVERHEAD];
        self.connect(now, Target::Mac(destination), Duration::ZERO, plain).map(|()| false)
    }

    /// Puts the host's question to the peers that may hold `address`. A handshake follows unless
    /// one answers, for the address may have moved or its holder lost the keys.
    fn ask(
        &mut self,
        now: Now,
        destination: Mac,
        address: IpAddr,
        plain: &[u8],
    ) -> Result<(), DropReason> {
        let connected = self.peers.iter().filter(|(_, peer)| peer.can_seal(now.monotonic));
        let holders = connected.filter(|&(&mac, peer)| {
            (mac == destination || !destination.is_unicast())
                && inspect::owns(&peer.certificate, address)
        });
        let holders: Vec<Mac> = holders.map(|(&mac, _)| mac).collect();
        for &holder in &holders {
            self.send_traffic(now, holder, plain);
        }
        let wait = if holders.is_empty() { Duration::ZERO } else { ANSWER_WAIT };
        self.connect(now, Target::Address(address), wait, plain)
    }

    /// Returns whether there were keys.
    fn seal_traffic(
        &mut self,
        now: Now,
        mac: Mac,
        claims: &Claims,
        frame: &mut [u8],
    ) -> Result<bool, DropReason> {
        let Some(peer) = self.peers.get_mut(&mac) else { return Ok(false) };
        let Some(keys) = peer.current.as_mut().filter(|keys| keys.can_seal(now.monotonic)) else {
            return Ok(false);
        };
        if !claims.is_fit_for(&keys.opener.certificate, &self.config.networks) {
            return Err(DropReason::WrongDestination);
        }
        keys.sealer.seal(frame);
        if keys.sealer.sent >= self.config.rekey_after_frames && !keys.is_worn {
            (keys.is_worn, keys.renew_at) = (true, now.monotonic);
            self.peer_alarm.no_later_than(now.monotonic);
        }
        peer.last_traffic_at = now.monotonic;
        peer.tx_bytes += (frame.len() - OVERHEAD) as u64;
        Ok(true)
    }

    /// Sends a copy of a frame of the host's to `mac`, whatever its destination was.
    pub(super) fn send_traffic(&mut self, now: Now, mac: Mac, plain: &[u8]) {
        let mut frame = with_room(plain);
        frame[HEADROOM..][..6].copy_from_slice(&mac.0);
        let claims = Claims::read(plain);
        let is_discovery = claims.is_ok_and(|claims| claims.discovery.is_some());
        match claims.and_then(|claims| self.seal_traffic(now, mac, &claims, &mut frame)) {
            Ok(true) if is_discovery => self.transmit_surely(now, frame, Echo::PLAIN),
            Ok(true) => self.transmit(frame, 1),
            Ok(false) => self.drops.add(DropReason::UnknownKeys, 1),
            Err(reason) => self.drops.add(reason, 1),
        }
    }

    /// Sends a CLL message inside the association. False if there is none.
    pub(super) fn send_control(&mut self, now: Now, mac: Mac, message: &[u8]) -> bool {
        let keys = self.peers.get_mut(&mac).and_then(|peer| peer.current.as_mut());
        let Some(keys) = keys.filter(|keys| keys.can_seal(now.monotonic)) else { return false };
        let header =
            Ethernet { destination: mac, source: self.credentials.mac, ethertype: ETHERTYPE };
        let mut frame = with_room(&header.frame(message));
        keys.sealer.seal(&mut frame);
        if [Kind::Confirm, Kind::Acknowledge].iter().any(|kind| kind.header(0) == message) {
            self.transmit_surely(now, frame, Echo::PLAIN);
        } else {
            self.transmit(frame, 1);
        }
        true
    }

    pub(super) fn send_handshake(
        &mut self,
        now: Now,
        target: Target,
        channel: Channel,
        message: &[u8],
    ) {
        if let (Channel::Sealed, Target::Mac(mac)) = (channel, target)
            && self.send_control(now, mac, message)
        {
            return;
        }
        // Broadcast, so that nobody can divert it by taking the addressee's place in the switch.
        let frame = self.padded_broadcast(message);
        // A forged frame can begin a recovery, and must not be able to begin a flood.
        let is_recovery = self.attempts.get(&target).is_some_and(|attempt| {
            attempt.purpose == Purpose::Recover
                && attempt.request().is_some_and(|request| request.message == message)
        });
        if self.config.defence == Defence::Off || is_recovery {
            self.transmit(frame, 1);
        } else {
            self.transmit_surely(now, frame, Echo::PLAIN);
            let is_known = match target {
                Target::Mac(mac) => self.peers.get(&mac).is_some_and(|peer| peer.handshakes > 0),
                Target::Address(_) => {
                    self.peers.values().any(|peer| inspect::is_target(&peer.certificate, target))
                }
            };
            self.insistence.record(now.monotonic, target, message, is_known);
        }
    }

    pub(super) fn broadcast(&self, message: &[u8]) -> Vec<u8> {
        let source = self.credentials.mac;
        Ethernet { destination: Mac::BROADCAST, source, ethertype: ETHERTYPE }.frame(message)
    }

    pub(super) fn padded_len(&self) -> usize {
        PADDED_LEN.min(self.config.link_mtu.into())
    }

    pub(super) fn padded_broadcast(&self, message: &[u8]) -> Vec<u8> {
        let mut frame = self.broadcast(message);
        frame.resize(ETHERNET_LEN + self.padded_len(), 0);
        frame
    }

    pub(super) fn transmit(&mut self, frame: Vec<u8>, copies: usize) {
        match copies.min(MAX_TRANSMITS - self.transmits.len()) {
            0 => self.drops.add(DropReason::QueueFull, 1),
            copies => self.transmits.extend(std::iter::repeat_n(frame, copies)),
        }
    }
}

fn with_room(plain: &[u8]) -> Vec<u8> {
    [&[0; HEADROOM], plain, &[0; OVERHEAD - HEADROOM]].concat()
}
