//! Our stack as a DHCP server: checking clients' requests, and passing its replies on to be signed.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use cll_pki::Mac;

use super::{
    envelope::{self, Envelope},
    lease_signing::{Job, UnsignedReply},
    lease_table::{LeaseRecord, LeaseTable},
    replay::{KnownClient, Recipient},
};
use crate::{
    DropReason,
    context::Context,
    drops::Result,
    identity::{AddressOwner, Fingerprint},
    packet::dhcp::{MessageType, Packet},
    policy::{Lan, inbound::COPY_WINDOW, plaintext::Case},
    revocation::Revocations,
    time::{self, REPLAY_HORIZON},
    timer::RateLimit,
    wire::{
        ADDRESSES_LEN, Message,
        dhcp::{FromClient, FromServer},
    },
};

const MAX_CLIENTS: usize = 1 << 16;

pub(crate) struct Server {
    clients: BTreeMap<Mac, KnownClient>,
    leases: LeaseTable,
    /// Plaintext clients share one limit, since their MACs prove nothing.
    plaintext_requests: RateLimit,
}

impl Server {
    pub(super) fn new() -> Self {
        let plaintext_requests = RateLimit::new(Duration::from_millis(20), 100);
        Self { clients: BTreeMap::new(), leases: LeaseTable::default(), plaintext_requests }
    }

    /// Every lease on record. Some may have ended.
    pub(crate) fn leases(&self) -> impl Iterator<Item = (Ipv4Addr, LeaseRecord)> {
        self.leases.0.iter().map(|(&address, &lease)| (address, lease))
    }

    pub(crate) fn restore(&mut self, leases: Vec<(Ipv4Addr, LeaseRecord)>) {
        self.leases.0.extend(leases);
    }

    pub(crate) fn on_revoked(&mut self, is_revoked: impl Fn(&Fingerprint) -> bool) {
        self.leases.0.retain(|_, lease| !is_revoked(&lease.key));
        self.clients.values_mut().for_each(|client| client.on_revoked(&is_revoked));
    }

    pub(super) fn receive(
        &mut self,
        cx: &mut Context,
        (lan, revocations): (&Lan, &Revocations),
        (source, frame): (Mac, &[u8]),
        message: Message<'_>,
    ) -> Result {
        let server = cx.credentials().dhcp_server.as_ref().ok_or(DropReason::NotForUs)?;
        let (master, id, envelope) = Envelope::of_client(frame, source, message)?;
        let master = server.masters.iter().find(|known| known.id() == master);
        let key = master.ok_or(DropReason::NoDhcpKey)?.client_key(&id);
        let opened = envelope.open(&key)?;
        let FromClient { timestamp, content, .. } = FromClient::parse(&opened)?;
        if id.not_after <= unix_time(cx) {
            return Err(DropReason::CertificateExpired);
        }
        if revocations.is_revoked(&id.key) {
            return Err(DropReason::CertificateRevoked);
        }
        if !self.clients.contains_key(&source) {
            self.clients.retain(|_, client| cx.now() < client.heard_at() + REPLAY_HORIZON);
            if self.clients.len() == MAX_CLIENTS {
                return Err(DropReason::TooManyPeers);
            }
        }
        let client = self.clients.entry(source).or_insert_with(|| KnownClient::new(cx));
        let from = Recipient { key, salt: envelope.salt };
        match client.accept(cx, timestamp, &from)? {
            Some(clock) => send_sealed(cx, &from, FromServer::correction(from.salt, clock).emit()),
            None => self.deliver(cx, lan, source, [&frame[..ADDRESSES_LEN], content].concat()),
        }
    }

    pub(super) fn receive_plaintext(
        &mut self,
        cx: &mut Context,
        lan: &Lan,
        source: Mac,
        frame: &[u8],
    ) -> Result {
        self.plaintext_requests.allows(cx.now()).then_some(()).ok_or(DropReason::DhcpRateLimit)?;
        let client = self.clients.get_mut(&source);
        // A client that may have given up CLL is refused only beside its own encrypted request.
        let is_refused = if lan.legacy().get(source).is_some()
            || Case::CertifiedDhcpClient.is_allowed(cx.config())
        {
            client.as_ref().is_some_and(|known| cx.now() <= known.heard_at() + COPY_WINDOW)
        } else {
            client.is_some() || self.leases.held_by(unix_time(cx), source).next().is_some()
        };
        if is_refused {
            return Err(DropReason::PlainCopy);
        }
        client.into_iter().for_each(|client| client.recipient = None);
        self.deliver(cx, lan, source, frame.to_vec())
    }

    /// Hands a request to the stack, if it is about its sender alone.
    fn deliver(&self, cx: &mut Context, lan: &Lan, client: Mac, mut frame: Vec<u8>) -> Result {
        let packet = Packet::parse(&frame)?;
        packet.bind_to(client, &mut frame)?;
        if let Some(server) = &cx.credentials().dhcp_server
            && self.clients.get(&client).is_some_and(|client| client.recipient.is_some())
        {
            let signature_len = server.certificate.public_key().max_signature_len();
            let overhead =
                FromServer::OVERHEAD + server.certificate.der().len() + 2 * signature_len;
            packet.limit_reply(cx.padded_len().saturating_sub(overhead), &mut frame);
        }
        if !packet.destination.is_broadcast() && !cx.local().owns(packet.destination.into()) {
            return Err(DropReason::UnprotectedProtocol);
        }
        let source = packet.source.into();
        if cx.local().owns(source)
            || lan.directory().is_fixed_for_another(source, client)
            || lan.legacy().is_for_another(source, client)
        {
            return Err(DropReason::SpoofedAddress);
        }
        let pool = cx.credentials().dhcp_server.as_ref().map(|server| server.pool);
        let offered = self.clients.get(&client).and_then(|client| client.offered);
        self.leases.check_request(unix_time(cx), &packet, pool, offered)?;
        cx.out.deliver(frame)
    }

    /// Takes a reply from the stack. Returns the job that signs it, unless it went in plaintext.
    pub(super) fn send(
        &mut self,
        cx: &mut Context,
        lan: &Lan,
        packet: &Packet,
        frame: &[u8],
    ) -> Result<Option<Job>> {
        let (mac, now, server) =
            (packet.client, unix_time(cx), cx.credentials().dhcp_server.clone());
        if let Some(address) = packet.your_address {
            self.leases.check_free(now, address, mac)?;
        }
        let client = self.clients.get_mut(&mac).and_then(|it| Some((it.recipient.clone()?, it)));
        let Some((server, (to, client))) = server.zip(client) else {
            let case = if lan.legacy().get(mac).is_some() {
                Case::LegacyHost
            } else {
                Case::UnknownDhcpClient
            };
            case.apply(cx, DropReason::NoDhcpKey)?;
            cx.out.transmit(frame.to_vec());
            return Ok(None);
        };
        if packet.your_address.is_some_and(|address| !server.pool.contains(address)) {
            return Err(DropReason::OutsidePool);
        }
        let mut lease = None;
        if let Some(address) = packet.leased() {
            let (id, lasts) = (to.key.client_id(), packet.lease_time.ok_or(DropReason::Malformed)?);
            let not_after = (now + lasts.as_secs())
                .min(id.not_after)
                .min(time::unix(server.certificate.not_after()));
            self.leases.insert(now, address, LeaseRecord { mac, key: id.key, not_after })?;
            cx.out.save.request_urgently();
            lease = Some((address, not_after));
        } else if packet.message_type == MessageType::Offer {
            client.offered = packet.your_address.or(client.offered);
        }
        Ok(Some(Job::Sign(UnsignedReply {
            to,
            clock: cx.timestamp(),
            lease,
            frame: frame.to_vec(),
        })))
    }
}

pub(super) fn send_sealed(cx: &mut Context, to: &Recipient, content: Vec<u8>) -> Result {
    let frame = envelope::seal_from_server(content, &to.key, cx.mac(), &cx.random());
    if frame.len() > cx.max_frame_len() {
        return Err(DropReason::TooLarge);
    }
    cx.out.transmit(frame);
    Ok(())
}

fn unix_time(cx: &Context) -> u64 {
    time::unix(cx.validation_time().at)
}
