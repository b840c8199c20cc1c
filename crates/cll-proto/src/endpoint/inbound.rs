//! From the wire to the host. The cheapest checks come first.

use cll_pki::Mac;

use super::Endpoint;
use crate::{
    CloseReason, DropReason, ETHERTYPE, Now,
    inspect::{Claims, Discovery},
    wire::{
        ETHERNET_LEN, Ethernet, Kind, Message,
        handshake::{Handshake, Opening, Target},
        sealed,
        solved::Solved,
    },
};

/// How a handshake came to us.
#[derive(Debug, Clone, Copy)]
pub(super) enum Entry<'a> {
    Broadcast,
    /// Inside this message, which has a puzzle's solution.
    Solved(Message<'a>),
    /// It was broadcast, and a defence has now picked it.
    Admitted,
    Sealed,
}

impl Endpoint {
    /// Takes an Ethernet frame from the wire, and returns the plain frame for the host if it
    /// holds one. The frame is opened in place.
    #[must_use]
    pub fn handle_inbound<'a>(&mut self, now: Now, frame: &'a mut [u8]) -> Option<&'a [u8]> {
        self.receive(now, frame).inspect_err(|&reason| self.drops.add(reason, 1)).ok()?
    }

    fn receive<'a>(
        &mut self,
        now: Now,
        frame: &'a mut [u8],
    ) -> Result<Option<&'a [u8]>, DropReason> {
        let (Ethernet { destination, source, ethertype }, payload) = Ethernet::parse(frame)?;
        if ethertype != ETHERTYPE {
            return Err(DropReason::NotCll);
        }
        if source == self.credentials.mac || !source.is_unicast() {
            return Err(DropReason::SpoofedMac);
        }
        if cll_beacon::is_beacon_message(payload) {
            return self.receive_beacon_message(now, payload).map(|()| None);
        }
        let message = Message::parse(payload)?;
        match message.kind {
            Kind::Sealed if destination == self.credentials.mac => {
                let (header, len) = (sealed::Header::parse(message)?, message.bytes.len());
                self.receive_sealed(now, source, header, &mut frame[..ETHERNET_LEN + len])
            }
            Kind::Request | Kind::Reply | Kind::Solved if destination == Mac::BROADCAST => {
                if payload.len() < self.padded_len() {
                    return Err(DropReason::ShortHandshake);
                }
                self.insistence
                    .overhear(now.monotonic, &frame[6..ETHERNET_LEN + message.bytes.len()]);
                let (handshake, entry) = match message.kind {
                    Kind::Solved => {
                        (Message::parse(Solved::parse(message)?.handshake)?, Entry::Solved(message))
                    }
                    _ => (message, Entry::Broadcast),
                };
                self.receive_handshake(now, source, handshake, entry).map(|()| None)
            }
            Kind::Alert => self.receive_alert(now, message).map(|()| None),
            Kind::Sealed | Kind::Request | Kind::Reply | Kind::Solved => Err(DropReason::NotForUs),
            Kind::Confirm | Kind::Acknowledge | Kind::Close => Err(DropReason::Malformed),
        }
    }

    fn receive_sealed<'a>(
        &mut self,
        now: Now,
        source: Mac,
        sealed::Header { key_id, counter }: sealed::Header,
        frame: &'a mut [u8],
    ) -> Result<Option<&'a [u8]>, DropReason> {
        let Some(peer) = self.peers.get_mut(&source) else { return Err(self.recover(now, source)) };
        let Some(opener) = peer.opener(now.monotonic, key_id) else {
            return Err(self.recover(now, source));
        };
        let plain = opener.open(now.monotonic, counter, frame)?;
        let (Ethernet { ethertype, .. }, payload) = Ethernet::parse(plain)?;
        let claims = Claims::read(plain).and_then(|claims| {
            claims.check(&opener.certificate, &self.config.networks).map(|()| claims)
        });
        if ethertype != ETHERTYPE && claims.is_ok() {
            peer.last_traffic_at = now.monotonic;
            peer.rx_bytes += plain.len() as u64;
        }
        if let Some(offer) = peer.offer.take_if(|offer| offer.keys.is_confirmed()) {
            self.establish(now, source, offer.keys);
        }
        if ethertype == ETHERTYPE {
            return self
                .receive_control(now, source, key_id, Message::parse(payload)?)
                .map(|()| None);
        }
        if let Some(Discovery::Answer(address)) = claims?.discovery {
            self.end_attempt(Target::Address(address));
        }
        Ok(Some(plain))
    }

    fn receive_control(
        &mut self,
        now: Now,
        source: Mac,
        key_id: u32,
        message: Message<'_>,
    ) -> Result<(), DropReason> {
        match message.kind {
            Kind::Request | Kind::Reply => {
                return self.receive_handshake(now, source, message, Entry::Sealed);
            }
            Kind::Sealed | Kind::Alert | Kind::Solved => return Err(DropReason::Malformed),
            Kind::Confirm => _ = self.send_control(now, source, &Kind::Acknowledge.header(0)),
            Kind::Acknowledge => {} // opening it has confirmed the keys
            Kind::Close => {
                // Under older keys it was overtaken by a new handshake.
                let keys = self.peers.get(&source).and_then(|peer| peer.current.as_ref());
                if keys.is_some_and(|keys| keys.opener.key.id == key_id) {
                    self.end_association(source, CloseReason::ByPeer);
                }
            }
        }
        Ok(())
    }

    pub(super) fn receive_handshake(
        &mut self,
        now: Now,
        source: Mac,
        message: Message<'_>,
        entry: Entry<'_>,
    ) -> Result<(), DropReason> {
        match Handshake::parse(message)?.0.opening {
            Opening::Request { target, timestamp } => {
                self.receive_request(now, source, target, timestamp, message.bytes, entry)
            }
            Opening::Reply { initiator, .. } if initiator != self.credentials.mac => {
                Err(DropReason::NotForUs)
            }
            Opening::Reply { request, .. } => {
                self.receive_reply(now, source, request, message.bytes, entry)
            }
        }
    }

    /// The last step before public-key work. False if a defence has taken the handshake for now.
    pub(super) fn may_verify(
        &mut self,
        now: Now,
        source: Mac,
        message: &[u8],
        entry: Entry<'_>,
    ) -> Result<bool, DropReason> {
        match entry {
            Entry::Broadcast => self.screen(now, source, message),
            Entry::Solved(solved) => self.take_payment(now, source, solved).map(|()| false),
            Entry::Admitted => Ok(true),
            Entry::Sealed => {
                let peer = self.peers.get_mut(&source).ok_or(DropReason::UnknownKeys)?;
                peer.renewals.allows(now.monotonic).then_some(true).ok_or(DropReason::Busy)
            }
        }
    }
}
