//! Our stack as a DHCP client: encrypting its requests, and checking the replies.

use std::{net::Ipv4Addr, time::Duration};

use cll_pki::Mac;

use super::{
    envelope::{self, Envelope},
    lease_signing::{Job, VerifiedReply},
    replay::{REPLY_TIMEOUT, SentRequests},
};
use crate::{
    DropReason, Event, OVERHEAD,
    context::Context,
    drops::Result,
    identity::{LocalLease, ValidationTime},
    packet::dhcp::{MessageType, Packet},
    policy::{Lan, plaintext::Case},
    time::{self, PeerClock},
    wire::{
        ADDRESSES_LEN, Message,
        dhcp::{FromClient, FromServer},
        lease::Lease,
    },
};

/// A lease's network is kept this long after the lease, since some clients keep using the address.
const NETWORK_GRACE: Duration = Duration::from_secs(86_400);

/// A reply for the stack, and the lease that becomes ours with it.
pub(crate) struct Accepted {
    pub(crate) frame: Vec<u8>,
    pub(crate) lease: Option<LocalLease>,
}

#[derive(Default)]
pub(crate) struct Client {
    sent: SentRequests,
    /// The type of the stack's last request, and when it was sent.
    last_request: Option<(MessageType, Duration)>,
    /// The stack's last request, until it has been answered or sent a second time.
    to_resend: Option<Vec<u8>>,
    /// A server with CLL has answered the stack's last request.
    is_answered: bool,
    last_timestamp: u64,
    server_clock: Option<PeerClock>,
}

impl Client {
    pub(super) fn send(
        &mut self,
        cx: &mut Context,
        lan: &Lan,
        packet: &Packet,
        frame: &[u8],
    ) -> Result {
        self.last_request = Some((packet.message_type, cx.now()));
        (self.to_resend, self.is_answered) = (Some(frame.to_vec()), false);
        let is_sealed = self.send_sealed(cx, frame);
        if lan.legacy().has_dhcp_server() || accepts_unknown_servers(cx) {
            cx.out.transmit(frame.to_vec());
        } else if !is_sealed {
            return Err(DropReason::NoDhcpKey);
        }
        Ok(())
    }

    /// Returns false if we have no key for DHCP.
    pub(super) fn send_sealed(&mut self, cx: &mut Context, frame: &[u8]) -> bool {
        let Some(key) = cx.credentials().dhcp_client.clone() else { return false };
        let clock = self.server_clock.map_or(cx.timestamp(), |clock| clock.read(cx.now()));
        self.last_timestamp = time::next_timestamp(self.last_timestamp, clock);
        let (salt, server) = (cx.random(), Mac(std::array::from_fn(|index| frame[index])));
        self.sent.insert(cx.now(), salt);
        let (timestamp, content) = (self.last_timestamp, &frame[ADDRESSES_LEN..]);
        let request = FromClient { timestamp, extensions: &[], content }.emit();
        cx.out.transmit(envelope::seal_from_client(request, &key, server, &salt));
        true
    }

    /// Takes a FromServer message. Returns the job that verifies it, unless it only tells the time.
    pub(super) fn receive(
        &mut self,
        cx: &mut Context,
        frame: &[u8],
        message: Message<'_>,
    ) -> Result<Option<Job>> {
        let key = cx.credentials().dhcp_client.as_ref().ok_or(DropReason::NoDhcpKey)?;
        let envelope = Envelope::of_server(frame, message)?;
        let opened = envelope.open(key)?;
        let reply = FromServer::parse(&opened)?;
        self.sent.accept(cx.now(), &reply, envelope.salt)?;
        if reply.is_correction() {
            self.server_clock = Some(PeerClock::new(cx.now(), reply.clock));
            self.last_timestamp = reply.clock;
            self.to_resend.take().inspect(|request| _ = self.send_sealed(cx, request));
            return Ok(None);
        }
        let (address, lease) = (self.parse_reply(cx, reply.plain)?.leased(), reply.lease());
        let certified =
            lease.as_deref().map(|lease| Lease::parse(lease).map(|lease| lease.address));
        if certified.transpose() != Ok(address) {
            return Err(DropReason::BadLease);
        }
        let room = cx.padded_len().saturating_sub(cx.credentials().max_handshake_len() + OVERHEAD);
        if lease.is_some_and(|lease| lease.len() > room) {
            return Err(DropReason::TooLarge);
        }
        // Our clock may need this address to be set, but no server may turn back what has passed.
        let at = time::from_unix(reply.clock / 1_000_000).max(cx.clock.passed(cx.clocks()));
        Ok(Some(Job::Verify(opened, ValidationTime { at, is_lower_bound: true })))
    }

    pub(super) fn on_verified(
        &mut self,
        cx: &mut Context,
        lan: &mut Lan,
        reply: VerifiedReply,
    ) -> Result<Accepted> {
        // A replay of the answered request triggers a correction too, which must not resend it.
        (self.to_resend, self.is_answered) = (None, true);
        let lease = self.take_lease(cx, lan, &Packet::parse(&reply.frame)?, reply.lease);
        Ok(Accepted { frame: reply.frame, lease })
    }

    pub(super) fn receive_plaintext(
        &self,
        cx: &mut Context,
        lan: &mut Lan,
        server: Mac,
        frame: &[u8],
    ) -> Result<Accepted> {
        let is_listed = lan.legacy().get(server).is_some_and(|server| server.serves_dhcp);
        if !is_listed && !accepts_unknown_servers(cx) {
            return Err(DropReason::UnprotectedProtocol);
        }
        let packet = self.parse_reply(cx, frame)?;
        let is_usable = |address: Ipv4Addr| {
            cx.credentials().covers(address.into()) || lan.legacy().has_in_pool(address)
        };
        if is_listed && !packet.your_address.is_none_or(is_usable) {
            return Err(DropReason::OutsidePool);
        }
        Ok(Accepted { frame: frame.to_vec(), lease: self.take_lease(cx, lan, &packet, None) })
    }

    fn parse_reply(&self, cx: &Context, frame: &[u8]) -> Result<Packet> {
        let packet = Packet::parse(frame)?;
        if packet.is_from_client() || packet.client != cx.mac() {
            return Err(DropReason::NotForUs);
        }
        // An ACK without an address carries no lease to check, so it may answer only an INFORM.
        let is_bare = packet.message_type == MessageType::Ack && packet.your_address.is_none();
        match self.last_request.filter(|&(_, at)| cx.now() < at + REPLY_TIMEOUT) {
            Some((sent, _)) if !is_bare || sent == MessageType::Inform => Ok(packet),
            _ => Err(DropReason::UnexpectedReply),
        }
    }

    /// Learns an ACK's network, and returns its lease if that is to replace ours.
    fn take_lease(
        &self,
        cx: &mut Context,
        lan: &mut Lan,
        ack: &Packet,
        certificate: Option<Vec<u8>>,
    ) -> Option<LocalLease> {
        let (address, is_signed) = (ack.leased()?, certificate.is_some());
        let until = cx.now() + ack.lease_time.unwrap_or_default() + NETWORK_GRACE;
        if ack.network().is_some_and(|network| lan.join(network, until)) {
            cx.out.save.request();
        }
        let old = cx.local().lease.as_ref().filter(|old| old.address == address);
        let was_signed = old.map(|old| old.certificate.is_some());
        // While both kinds of server answer, the signed lease stands. Once only the plain server
        // answers, the signed lease would run out, so it is replaced.
        if !is_signed && was_signed.is_some_and(|signed| !signed || self.is_answered) {
            return None;
        }
        if was_signed != Some(is_signed) {
            cx.out.report(Event::Leased { address, is_signed });
        }
        Some(LocalLease { address, certificate })
    }
}

fn accepts_unknown_servers(cx: &Context) -> bool {
    let is_signed = cx.local().lease.as_ref().is_some_and(|lease| lease.certificate.is_some());
    if is_signed { Case::DhcpDowngrade } else { Case::UnknownDhcpServer }.is_allowed(cx.config())
}
