//! What we know of the LAN: its networks, and who is on it.

use std::{
    net::IpAddr,
    time::{Duration, UNIX_EPOCH},
};

use cll_pki::Mac;
use ipnet::{IpNet, Ipv4Net};

use super::{
    directory::{Directory, Entry},
    generation::{Generation, Stamp},
    legacy::LegacyHosts,
    neighbours::{Neighbours, PlaintextNeighbour},
};
use crate::{
    Config, DropReason,
    context::Context,
    drops::Result,
    identity::{AddressOwner, PeerIdentity},
    packet::{PacketInfo, Service},
    session::Peers,
    timer::RateLimit,
    wire::{extensions::LanId, lease::Lease},
};

const MAX_LEARNED: usize = 32;
/// A shorter prefix would make much of the Internet a neighbour, which no router may forward for.
const MIN_ADVERTISED_PREFIX_LEN: u8 = 32;
const MAX_ADVERTISED_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// Twice the longest pause between two advertisements (RFC 4861, 6.2.1).
const READVERTISED_WITHIN: Duration = Duration::from_secs(3600);

/// A switch asks every minute or two, and a few times after a host has left a group.
#[derive(Debug)]
struct QueryLimit(RateLimit);

impl Default for QueryLimit {
    fn default() -> Self {
        Self(RateLimit::new(Duration::from_millis(100), 20))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Lan {
    /// Advances with the settings, and with all else that [`is_remote`](Self::is_remote) reads.
    generation: Generation,
    membership_queries: QueryLimit,
    configured: Vec<IpNet>,
    /// From DHCP and router advertisements, each with its end.
    learned: Vec<(IpNet, Duration)>,
    directory: Directory,
    legacy: LegacyHosts,
    neighbours: Neighbours,
}

impl Lan {
    pub(crate) fn configure(&mut self, config: &Config) {
        self.generation.advance();
        self.configured.clone_from(&config.networks);
        self.legacy = LegacyHosts::new(&config.legacy);
        self.neighbours.forget(|mac| self.legacy.get(mac).is_some());
    }

    pub(crate) fn stamp(&self) -> Stamp {
        self.generation.stamp()
    }

    pub(crate) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(crate) fn legacy(&self) -> &LegacyHosts {
        &self.legacy
    }

    pub(crate) fn neighbours(&self) -> &Neighbours {
        &self.neighbours
    }

    pub(super) fn neighbours_mut(&mut self) -> &mut Neighbours {
        &mut self.neighbours
    }

    /// Certified hosts are left out: listing one as legacy would let anyone pose as it.
    pub(crate) fn unknown_neighbours(&self) -> impl Iterator<Item = &PlaintextNeighbour> {
        self.neighbours.iter().filter(|neighbour| !self.directory.has(neighbour.mac))
    }

    pub(crate) fn learned_networks(&self) -> &[(IpNet, Duration)] {
        &self.learned
    }

    pub(super) fn allows_membership_query(&mut self, now: Duration) -> bool {
        self.membership_queries.0.allows(now)
    }

    /// Remembers a host that has just proved who it is.
    pub(crate) fn remember(&mut self, cx: &mut Context, identity: &PeerIdentity) {
        self.neighbours.remove(identity.mac);
        if self.directory.record(identity) {
            self.generation.advance();
            cx.out.save.request();
        }
    }

    /// Remembers a guest or its host, so that the others on that bridge take it for certified.
    pub(crate) fn remember_local(&mut self, cx: &Context) {
        let local = cx.local();
        let lease = local.lease.as_ref().map(|lease| {
            let signed = lease.certificate.as_deref().and_then(|bytes| Lease::parse(bytes).ok());
            (lease.address, signed.map_or(0, |signed| signed.not_after))
        });
        let fixed = cx.credentials().certificate.addresses().into();
        if self.directory.insert(cx.mac(), Entry { fixed, lease, is_router: local.is_router() }) {
            self.generation.advance();
        }
        self.directory.set_lan(cx.mac(), local.features.map(|features| features.lan));
    }

    /// Whether `address` is ours, or that of a host with CLL.
    pub(super) fn is_certified(&self, cx: &Context, peers: &Peers, address: IpAddr) -> bool {
        let has_session = |mac| peers.get(mac).is_some_and(|peer| peer.current().is_some());
        // An unsigned lease has no end, so it counts for as long as its owner is connected.
        cx.local().owns(address)
            || self.directory.is_certified(address, cx.validation_time().at)
            || self.directory.owners(address).any(has_session)
    }

    /// Whether any host without a certificate may use `address` in plaintext.
    pub(super) fn is_in_legacy_subnet(&self, cx: &Context, peers: &Peers, address: IpAddr) -> bool {
        let subnets = &cx.config().legacy_subnets;
        matches!(address, IpAddr::V4(v4) if subnets.iter().any(|subnet| subnet.contains(&v4)))
            && !self.is_certified(cx, peers, address)
            && !self.legacy.has_address(address)
    }

    /// Learns the prefixes in an accepted frame, if it is a router advertisement. After an error
    /// the frame must be dropped, or its router could pose as the neighbours in a lost prefix.
    pub(crate) fn learn_prefixes(
        &mut self,
        cx: &mut Context,
        packet: &PacketInfo,
        frame: &[u8],
    ) -> Result {
        let mut verdict = Ok(());
        if packet.service == Service::RouterAdvertisement {
            PacketInfo::read_with_prefixes(frame, &mut |prefix, lifetime| match self.learn(
                cx.now(),
                prefix,
                lifetime,
            ) {
                Ok(true) => cx.out.save.request(),
                Ok(false) => {}
                Err(reason) => verdict = Err(reason),
            })?;
        }
        verdict
    }

    /// Takes the network of our lease in place of an earlier lease's. Returns whether it is new.
    pub(crate) fn join(&mut self, network: Ipv4Net, until: Duration) -> bool {
        let network = IpNet::from(network.trunc());
        let is_new = self.learned.iter().all(|(known, _)| *known != network);
        self.learned.retain(|(known, _)| known.addr().is_ipv6());
        self.learned.push((network, until));
        self.generation.advance();
        is_new
    }

    /// Takes an advertised network, and returns whether it is new.
    fn learn(&mut self, now: Duration, network: IpNet, lasts: Duration) -> Result<bool> {
        self.expire(now);
        let (network, until) = (network.trunc(), now + lasts.min(MAX_ADVERTISED_LIFETIME));
        let has_room = self.learned.len() < MAX_LEARNED;
        match self.learned.iter_mut().find(|(known, _)| *known == network) {
            // A lifetime is never shortened, or a router could make a neighbour's address a remote one.
            Some((_, end)) => *end = until.max(*end),
            None if lasts.is_zero() => {}
            None if has_room && network.prefix_len() >= MIN_ADVERTISED_PREFIX_LEN => {
                self.learned.push((network, until));
                self.generation.advance();
                return Ok(true);
            }
            None => return Err(DropReason::TooLarge),
        }
        Ok(false)
    }

    /// Takes saved networks, each with its end, up to a full table and our lease's network.
    pub(crate) fn restore_networks(&mut self, networks: impl Iterator<Item = (IpNet, Duration)>) {
        self.learned = networks.take(MAX_LEARNED + 1).collect();
        self.generation.advance();
    }

    pub(crate) fn restore_host(&mut self, mac: Mac, entry: Entry) {
        self.directory.insert(mac, entry);
        self.generation.advance();
    }

    pub(crate) fn restore_lan_of(&mut self, mac: Mac, lan: LanId) {
        self.directory.set_lan(mac, Some(lan));
    }

    /// Lets advertised networks expire soon, unless a router that we still trust repeats them.
    pub(crate) fn shorten_advertised_lifetimes(&mut self, now: Duration) {
        let advertised = self.learned.iter_mut().filter(|(network, _)| network.addr().is_ipv6());
        advertised.for_each(|(_, end)| *end = (*end).min(now + READVERTISED_WITHIN));
    }

    pub(crate) fn expire(&mut self, now: Duration) {
        if self.learned.extract_if(.., |(_, end)| *end <= now).count() > 0 {
            self.generation.advance();
        }
    }

    /// Whether `address` is behind a router. While we know no network of its family, any address
    /// may be a neighbour's.
    pub(crate) fn is_remote(&self, address: IpAddr) -> bool {
        let is_link_local = match address {
            IpAddr::V4(v4) => v4.is_link_local() || v4.is_unspecified(),
            IpAddr::V6(v6) => {
                v6.is_unicast_link_local() || v6.is_unspecified() || v6.to_ipv4_mapped().is_some()
            }
        };
        let is_alike = |network: &IpNet| network.addr().is_ipv4() == address.is_ipv4();
        let learned = || self.learned.iter().map(|(network, _)| network);
        if is_link_local
            || self.configured.iter().chain(learned()).any(|net| net.contains(&address))
            || matches!(address, IpAddr::V4(v4) if self.legacy.has_in_pool(v4))
            // A router can advertise a prefix to one known host, and hide that prefix from us.
            || self.directory.eui64_owner(address).is_some()
        {
            return false;
        }
        // Learned networks may be incomplete, or have a forged mask. A signed lease shows that its
        // address is on this LAN even after it has ended, but an unsigned lease does not.
        self.configured.iter().any(is_alike)
            || learned().any(is_alike) && !self.directory.is_certified(address, UNIX_EPOCH)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn prefix(n: u16) -> IpNet {
        IpNet::new(Ipv6Addr::new(0x2001, 0xdb8, n, 0, 0, 0, 0, 0).into(), 64).unwrap()
    }

    #[test]
    fn a_signed_lease_keeps_an_address_from_the_router_and_a_claim_does_not() {
        for (end, is_remote) in [(1, false), (0, true)] {
            let (mut lan, address) = (Lan::default(), Ipv4Addr::new(198, 51, 100, 53));
            lan.join("192.0.2.0/24".parse().unwrap(), HOUR);
            let entry = Entry { fixed: [].into(), lease: Some((address, end)), is_router: false };
            lan.directory.insert(cll_pki::Mac([2, 0, 0, 0, 0, 1]), entry);
            assert_eq!(lan.is_remote(address.into()), is_remote);
        }
    }

    #[test]
    fn a_full_table_is_restored_whole_and_a_longer_one_no_further() {
        let (mut full, mut restored) = (Lan::default(), Lan::default());
        let learned = (0..100).take_while(|&n| full.learn(Duration::ZERO, prefix(n), HOUR).is_ok());
        assert_eq!(learned.count(), 32);
        full.join("192.0.2.0/24".parse().unwrap(), HOUR);

        let surplus = (100..1000).map(|n| (prefix(n), HOUR));
        restored.restore_networks(full.learned.iter().copied().chain(surplus));
        assert_eq!(restored.learned, full.learned);
    }
}
