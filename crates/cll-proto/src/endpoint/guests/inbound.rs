//! Which endpoint a frame from the wire is for.

use cll_pki::Mac;

use super::Guests;
use crate::{
    ETHERTYPE, Endpoint, Now,
    drops::Result,
    fast_path::{Deferred, Stage},
    packet::{PacketInfo, Service, dhcp},
    wire::{
        Ethernet, Kind, Message,
        handshake::{Header, Received, Target},
        solicitation,
        solved::Solved,
    },
};

impl Guests {
    /// As [`Endpoint::handle_deferred`].
    pub fn handle_deferred<'a>(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        deferred: Deferred<'a, '_>,
    ) -> Option<&'a [u8]> {
        let header = Ethernet::parse(deferred.frame).ok().filter(|_| self.is_bridged);
        match (header.map(|(header, _)| header.destination), &deferred.stage) {
            (Some(mac), _) if self.is_present(mac) => {
                self.call(host, now, mac, |guest| guest.handle_deferred(now, deferred))?
            }
            (Some(mac), Stage::Untouched(_)) if mac != host.cx.mac() => {
                self.handle_inbound(host, now, deferred.frame)
            }
            _ => host.handle_deferred(now, deferred),
        }
    }

    /// As [`Endpoint::handle_inbound`].
    pub fn handle_inbound<'a>(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        frame: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let Some((header, _)) = Ethernet::parse(frame).ok().filter(|_| self.is_bridged) else {
            return host.handle_inbound(now, frame);
        };
        let Ethernet { destination, source, ethertype } = header;
        // A guest refuses its own MAC, and takes its switch port back.
        if let Some(mac) = [source, destination].into_iter().find(|&mac| self.is_present(mac)) {
            return self.call(host, now, mac, |guest| guest.handle_inbound(now, frame))?;
        }
        let passes_through = self.passes_through
            && ethertype == ETHERTYPE
            && ![source, destination].contains(&host.cx.mac())
            && self.wire_sources.admits(now.monotonic, source);
        if destination.is_unicast() {
            return if passes_through { Some(frame) } else { host.handle_inbound(now, frame) };
        }
        if passes_through {
            let delivered = host.cx.out.deliver(frame.to_vec());
            host.cx.out.count(delivered);
        }
        let (guests, is_for_guests_alone) =
            self.addressees(host, ethertype, frame).unwrap_or_default();
        // No broadcast is opened in place, so each endpoint sees the same frame.
        for &mac in &guests {
            self.call(host, now, mac, |guest| _ = guest.handle_inbound(now, frame));
        }
        if is_for_guests_alone && !guests.is_empty() {
            None
        } else {
            host.handle_inbound(now, frame)
        }
    }

    /// The guests that need a broadcast, and whether the host then has no use for it. Whatever the
    /// host accepts reaches all guests through the bridge.
    fn addressees(
        &self,
        host: &Endpoint,
        ethertype: u16,
        frame: &[u8],
    ) -> Result<(Vec<Mac>, bool)> {
        let only = |mac: Mac| (Vec::from_iter(self.is_present(mac).then_some(mac)), true);
        if self.present.is_empty() {
            return Ok(Default::default());
        }
        if ethertype != ETHERTYPE {
            let is_dhcp = PacketInfo::read(frame)?.service == Service::Dhcp;
            let reply = is_dhcp
                .then(|| dhcp::Packet::parse(frame))
                .transpose()?
                .filter(|it| !it.is_from_client());
            return Ok(reply.map(|reply| only(reply.client)).unwrap_or_default());
        }
        let (Ethernet { source, .. }, payload) = Ethernet::parse(frame)?;
        let mut message = Message::parse(payload)?;
        if message.kind == Kind::Solved {
            message = Message::parse(Solved::parse(message)?.handshake)?;
        }
        Ok(match message.kind {
            Kind::Request | Kind::Reply => match Received::parse(source, message)?.header {
                Header::Request { target: Target::Address(address), .. } => {
                    let is_the_hosts =
                        host.lan.directory().owners(address).any(|mac| mac == host.cx.mac());
                    (self.owners(host, address), !is_the_hosts)
                }
                Header::Request { target: Target::Mac(mac), .. }
                | Header::Reply { initiator: mac, .. } => only(mac),
            },
            Kind::WhoAreYou | Kind::Unreachable => only(message.body().mac()?),
            Kind::Solicitation => {
                let mut owners: Vec<Mac> = solicitation::parse(message)?
                    .into_iter()
                    .flat_map(|it| self.owners(host, it))
                    .collect();
                owners.sort_unstable();
                owners.dedup();
                (owners, false)
            }
            Kind::FromClient => {
                let servers = self
                    .guests
                    .iter()
                    .filter(|(_, guest)| guest.endpoint.credentials().dhcp_server.is_some());
                (servers.map(|(&mac, _)| mac).collect(), false)
            }
            Kind::Alert => (self.retrying.iter().copied().collect(), false),
            _ => Default::default(),
        })
    }
}
