//! From the wire to the host. The cheapest checks come first.

use std::{borrow::Cow, sync::Arc, time::Duration};

use cll_pki::Mac;

use super::Endpoint;
use crate::{
    DropReason, ETHERTYPE, MAX_ENROLMENT_LEN, MULTICAST_GROUP, Now,
    broadcast::Report,
    dhcp::Accepted,
    drops::Result,
    handshake::{Channel, Handshakes},
    packet::{PacketInfo, Service},
    policy::{
        addresses::check_frame,
        inbound,
        plaintext::{self, Case},
    },
    session::{Content, Keys},
    wire::{ETHERNET_LEN, Ethernet, Kind, Message, sealed},
};

/// An Unreachable is ignored if its sender's unicast has arrived this recently.
const JUST_HEARD: Duration = Duration::from_millis(100);

impl Endpoint {
    /// Takes an Ethernet frame from the wire, and returns the plain frame for the host if it
    /// holds one. The frame is opened in place.
    #[must_use]
    pub fn handle_inbound<'a>(&mut self, now: Now, frame: &'a mut [u8]) -> Option<&'a [u8]> {
        self.cx.set_time(now);
        let len = frame.len();
        let result =
            self.receive(frame).inspect_err(|&why| self.flood.on_dropped(&self.cx, why, len));
        self.cx.out.count(result)?
    }

    fn receive<'a>(&mut self, frame: &'a mut [u8]) -> Result<Option<&'a [u8]>> {
        let (header @ Ethernet { destination, source, .. }, payload) = Ethernet::parse(frame)?;
        // A beacon server on this host shares our MAC.
        if source == self.cx.mac() && !cll_beacon::is_beacon_message(payload) {
            self.port.on_own_source(&mut self.cx);
        }
        if source == self.cx.mac() || !source.is_unicast() {
            return Err(DropReason::SpoofedMac);
        }
        if header.ethertype != ETHERTYPE {
            return Ok(self.receive_plaintext(header, frame)?.then_some(frame));
        }
        if cll_beacon::is_beacon_message(payload) {
            return self.flood.receive_beacon(self.cx.clocks(), payload).map(|()| None);
        }
        let message = Message::parse(payload)?;
        if message.kind.protocol() > self.cx.config().max_protocol {
            return Err(DropReason::Unsupported);
        }
        let end = ETHERNET_LEN + message.bytes.len();
        let (is_for_us, is_broadcast) =
            (destination == self.cx.mac(), destination == Mac::BROADCAST);
        let is_multicast = destination == MULTICAST_GROUP && self.cx.local().features.is_some();
        let Self { cx, lan, peers, revocations, .. } = self;
        match message.kind {
            Kind::Sealed if is_for_us => {
                return self.receive_sealed(
                    source,
                    sealed::Header::parse(message)?,
                    &mut frame[..end],
                );
            }
            Kind::Request | Kind::Reply | Kind::Solved if is_broadcast => {
                if payload.len() < cx.padded_len() {
                    return Err(DropReason::ShortHandshake);
                }
                self.flood.overhear(cx.now(), &frame[6..end]);
                self.with_handshakes(|it, env| {
                    it.receive(env, source, message, Channel::Broadcast)
                })?;
            }
            Kind::Request | Kind::Reply if is_for_us && cx.local().features.is_some() => {
                self.with_handshakes(|it, env| it.receive(env, source, message, Channel::Unicast))?;
            }
            Kind::Solicitation if is_broadcast => {
                self.with_handshakes(|it, env| it.receive_discovery(env, source, message))?;
            }
            Kind::Advertisement if is_for_us => {
                self.with_handshakes(|it, env| it.receive_discovery(env, source, message))?;
            }
            Kind::KemKey if is_for_us => {
                let frame = (source, &frame[..end]);
                let keys =
                    self.with_handshakes(|it, env| it.receive_kem_key(env, frame, message))?;
                keys.into_iter().for_each(|keys| self.on_established(keys));
            }
            Kind::KemCiphertext if is_for_us => {
                let frame = (source, &frame[..end]);
                self.with_handshakes(|it, env| it.receive_kem_ciphertext(env, frame, message))?
                    .into_iter()
                    .for_each(|early| self.receive_copy(source, early));
            }
            Kind::Unreachable if is_broadcast => {
                let mut body = message.body();
                (body.mac()? == cx.mac()).then_some(()).ok_or(DropReason::NotForUs)?;
                // Its unicast does arrive. We were only slow to read it, as after a suspend.
                let heard_at = peers.get(source).and_then(|peer| peer.heard_at());
                if heard_at.is_some_and(|at| cx.now() < at + JUST_HEARD) {
                    return Ok(None);
                }
                let header = Ethernet { destination: cx.mac(), ..header };
                self.receive_copy(source, header.frame(body.0));
            }
            Kind::Credential | Kind::WhoAreYou | Kind::Manifest | Kind::Part
                if is_broadcast || is_multicast =>
            {
                let report = self.broadcasts.receive(cx, peers, source, message)?;
                self.on_broadcast(report);
            }
            Kind::FromClient | Kind::FromServer
                if is_for_us || is_broadcast && message.kind == Kind::FromClient =>
            {
                self.dhcp.receive(cx, (lan, revocations), (source, frame), message)?;
            }
            Kind::Inventory if is_broadcast => {
                // A hint from a plaintext neighbour shows that the neighbour has come to run CLL.
                if revocations.receive_hint(cx, message)? || lan.neighbours().has(source) {
                    self.with_handshakes(|it, env| it.refresh(env, source));
                }
            }
            // These are for other processes. Longer ones count as junk, as in a flood.
            Kind::Enrolment if payload.len() <= MAX_ENROLMENT_LEN => {}
            Kind::Enrolment => return Err(DropReason::Malformed),
            Kind::Alert => self.flood.receive_alert(cx.now(), message)?,
            Kind::Confirm | Kind::Acknowledge | Kind::Close => return Err(DropReason::Malformed),
            Kind::Fetch | Kind::Chunk | Kind::Compressed => return Err(DropReason::Malformed),
            Kind::UdpProbe | Kind::UdpAnswer => return Err(DropReason::Malformed),
            _ => return Err(DropReason::NotForUs),
        }
        Ok(None)
    }

    /// Takes a sealed frame that is not in the driver's buffer, so its content has to be queued.
    fn receive_copy(&mut self, source: Mac, mut frame: Vec<u8>) {
        let message = Message::parse(&frame[ETHERNET_LEN..]);
        let result = message.and_then(sealed::Header::parse).and_then(|header| {
            let plain = self.receive_sealed(source, header, &mut frame)?;
            plain.map_or(Ok(()), |plain| self.cx.out.deliver(plain.to_vec()))
        });
        self.cx.out.count(result);
    }

    fn receive_sealed<'a>(
        &mut self,
        source: Mac,
        header: sealed::Header,
        frame: &'a mut [u8],
    ) -> Result<Option<&'a [u8]>> {
        let opener =
            self.peers.get(source).and_then(|peer| peer.opener(self.cx.now(), header.key_id));
        let Some(opener) = opener else {
            let keys = (source, header.key_id);
            return self
                .with_handshakes(|it, env| it.on_unknown_keys(env, keys, frame))
                .map(|()| None);
        };
        let plain = opener.open(self.cx.now(), header.counter, frame)?;
        self.receive_opened(source, header.key_id, plain)
    }

    /// Takes a frame that `source` sealed under the keys `key_id`.
    pub(super) fn receive_opened<'a>(
        &mut self,
        source: Mac,
        key_id: u32,
        plain: &'a [u8],
    ) -> Result<Option<&'a [u8]>> {
        let peer = self.peers.get_mut(source).ok_or(DropReason::UnknownKeys)?;
        let check = |frame: &[u8], sender: &_| check_frame(frame, sender, &self.lan);
        let (content, confirmed) = peer.read(&self.cx, key_id, plain, check)?;
        if let Some(keys) = confirmed {
            self.on_established(keys);
        }
        match content {
            Content::Control(message) => self.receive_control(source, key_id, message?)?,
            Content::Traffic(frame, verdict) => {
                self.accept(source, &frame, verdict)?;
                match frame {
                    Cow::Borrowed(frame) => return Ok(Some(frame)),
                    Cow::Owned(frame) => self.cx.out.deliver(frame)?,
                }
            }
        }
        Ok(None)
    }

    fn receive_control(&mut self, source: Mac, key_id: u32, message: Message<'_>) -> Result {
        match message.kind {
            Kind::Request | Kind::Reply => {
                self.with_handshakes(|it, env| it.receive(env, source, message, Channel::Sealed))?;
            }
            Kind::Inventory | Kind::Fetch | Kind::Chunk => {
                self.revocations.receive(&mut self.cx, &self.peers, source, message)?;
            }
            Kind::Confirm => {
                self.with_handshakes(|_, env| Handshakes::confirm(env, source, Kind::Acknowledge))
            }
            Kind::Unreachable => {
                let peer = self.peers.get(source).map(|peer| peer.identity().name());
                self.port.on_stolen(&mut self.cx, peer);
                self.with_handshakes(|_, env| Handshakes::confirm(env, source, Kind::Acknowledge));
            }
            Kind::UdpProbe => {
                let answer = Kind::UdpAnswer.message(&[&message.body().array::<4>()?]);
                self.peers.send_control(&mut self.cx, source, &answer);
            }
            Kind::UdpAnswer => {
                let peer = self.peers.get_mut(source).ok_or(DropReason::UnknownKeys)?;
                peer.on_udp_answer(self.cx.now(), message.body().u32()?);
            }
            Kind::Acknowledge => {} // opening the frame has confirmed the keys
            Kind::Close => self
                .peers
                .get_mut(source)
                .into_iter()
                .for_each(|peer| peer.on_close(&mut self.cx, key_id)),
            Kind::Compressed => return Err(DropReason::BadCompression),
            _ => return Err(DropReason::Malformed),
        }
        Ok(())
    }

    /// Returns whether the frame goes to the host as it is.
    fn receive_plaintext(&mut self, header: Ethernet, frame: &[u8]) -> Result<bool> {
        if plaintext::is_exempt(self.cx.config(), header.ethertype) {
            return Ok(true);
        }
        let (packet, source) = (PacketInfo::read(frame), header.source);
        if self.groups.may_match(&packet) {
            let is_copy = !header.destination.is_unicast() && self.lan.directory().has(source);
            return packet.and(Err(if is_copy {
                DropReason::PlainCopy
            } else {
                DropReason::Downgrade
            }));
        }
        if inbound::admit_membership_query(&self.cx, &mut self.lan, (header, frame)) {
            return Ok(true);
        }
        let has_signed = || self.broadcasts.has_just_signed(self.cx.now(), source);
        let known = (&mut self.lan, &self.peers);
        let sender = inbound::admit_sender(
            &self.cx,
            known,
            (header, frame),
            packet.unwrap_or_default(),
            has_signed,
        )?;
        let is_dhcp = packet.is_ok_and(|packet| packet.service == Service::Dhcp);
        let verdict = packet.and_then(|packet| {
            if is_dhcp {
                let reply =
                    self.dhcp.receive_plaintext(&mut self.cx, &mut self.lan, (source, frame))?;
                return self.on_dhcp_reply(reply);
            }
            inbound::check_packet(&self.cx, (&self.lan, &self.peers), (source, frame), packet)?;
            self.lan.learn_prefixes(&mut self.cx, &packet, frame)?;
            if let Some(address) = packet.advertised() {
                self.with_handshakes(|it, env| it.on_plain_advertisement(env, address));
            }
            Ok(())
        });
        // DHCP that passed has been queued for the host already.
        inbound::conclude(&mut self.cx, sender, verdict).map(|()| !is_dhcp || verdict.is_err())
    }

    /// Acts on the verdict of the address checks, for a frame that `source` sealed or signed.
    fn accept(&mut self, source: Mac, frame: &[u8], verdict: Result<PacketInfo>) -> Result {
        let verdict = verdict.and_then(|packet| {
            if let Some(address) = packet.advertised() {
                self.with_handshakes(|it, env| it.on_advertisement(env, address));
                self.conflicts.on_advertisement(&mut self.cx, address, source);
            }
            self.lan.learn_prefixes(&mut self.cx, &packet, frame)
        });
        verdict.or_else(|reason| match self.groups.may_match(&PacketInfo::read(frame)) {
            true => Err(reason),
            false => Case::FailedCheck.apply(&mut self.cx, reason),
        })
    }

    /// Starts to use new keys, beginning with the frames that waited for this peer.
    pub(super) fn on_established(&mut self, keys: Keys) {
        let peer = Arc::clone(keys.identity());
        self.peers.install(&mut self.cx, keys);
        for frame in self.with_handshakes(|it, env| it.on_established(env, &peer)) {
            self.send_copy(peer.mac, &frame);
        }
        self.lan.remember(&mut self.cx, &peer);
        self.groups.update(peer.mac, &self.lan, &self.peers);
        self.revocations.send_inventory_to(self.cx.now(), peer.mac);
        self.with_handshakes(|it, env| it.advance_peer(env, peer.mac));
        let known = (&mut self.lan, &self.peers, &self.revocations);
        for report in self.broadcasts.on_established(&mut self.cx, known, peer.mac) {
            self.on_broadcast(report);
        }
    }

    pub(super) fn on_broadcast(&mut self, report: Report) {
        match report {
            Report::Nothing => {}
            Report::ClockDiffers(mac) => self.with_handshakes(|it, env| it.refresh(env, mac)),
            Report::NeedsHandshake(mac) => {
                self.with_handshakes(|it, env| it.confirm_freshness(env, mac));
            }
            Report::Authentic(frames) => {
                for (frame, sender) in frames {
                    let verdict =
                        self.accept(sender.mac, &frame, check_frame(&frame, &*sender, &self.lan));
                    let result = verdict.and_then(|()| self.cx.out.deliver(frame));
                    self.cx.out.count(result);
                }
            }
        }
    }

    pub(super) fn on_dhcp_reply(&mut self, reply: Option<Accepted>) -> Result {
        let Some(Accepted { frame, lease }) = reply else { return Ok(()) };
        if lease.is_some() {
            self.cx.local_mut().lease = lease;
            self.peers.rekey_all(&mut self.cx);
            self.cx.out.save.request_urgently();
        }
        self.cx.out.deliver(frame)
    }
}
