use std::{
    net::{SocketAddr, SocketAddrV4},
    time::Duration,
};

use super::sink::Target;
use crate::{DomainName, EmitterConfig, Error, Request, Schedule, dns::zone::Zone};

/// The TTL is half the period, and some resolvers raise a TTL of under 30 s.
const MIN_DNS_PERIOD: Duration = Duration::from_secs(60);

/// The transports of a [`Server`](crate::Server). By default there are none.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The interfaces to broadcast raw frames on. That takes `CAP_NET_RAW`.
    pub interfaces: Vec<String>,
    /// The broadcast addresses to send datagrams to.
    pub broadcast: Vec<SocketAddrV4>,
    /// The groups to send datagrams to.
    pub multicast: Vec<SocketAddr>,
    /// The interface for broadcast and multicast datagrams. Without it, multicast takes the first
    /// of `interfaces`, and otherwise the routes decide.
    pub via: Option<String>,
    /// The hop limit of multicast datagrams. The default, 1, keeps them on the LAN.
    pub hops: u8,
    /// Where to answer requests.
    pub unicast: Vec<SocketAddr>,
    /// Ignores shorter requests: up to 1200 bytes. One shorter than its reply is always ignored.
    pub min_request_len: usize,
    /// Where to answer DNS, over UDP and TCP.
    pub dns: Vec<SocketAddr>,
    /// The zone to answer for.
    pub zone: Option<DomainName>,
    /// The zone's NS records. By default there is one, `ns` in the zone, at the `dns` addresses.
    pub nameservers: Vec<DomainName>,
    /// What is broadcast besides beacons.
    pub emitter: EmitterConfig,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            interfaces: Vec::new(),
            broadcast: Vec::new(),
            multicast: Vec::new(),
            via: None,
            hops: 1,
            unicast: Vec::new(),
            min_request_len: 0,
            dns: Vec::new(),
            zone: None,
            nameservers: Vec::new(),
            emitter: EmitterConfig::default(),
        }
    }
}

impl ServerConfig {
    pub(super) fn check(&self) -> Result<(), Error> {
        self.multicast.iter().copied().try_for_each(Error::check_multicast)?;
        self.broadcast.iter().try_for_each(|to| Error::check_broadcast_port(to.port()))?;
        let cause = if self.targets().count() + self.unicast.len() + self.dns.len() == 0 {
            "there is nowhere to send beacons; give at least one transport".to_owned()
        } else if self.dns.is_empty() != self.zone.is_none() {
            "DNS needs both an address and a zone; give both or neither".to_owned()
        } else if let Some(zone) = &self.zone
            && let Some(name) = self.nameservers.iter().find(|name| name.lacks_address_in(zone))
        {
            format!("{name} would have no address; use ns.{zone}, or a name outside the zone")
        } else if self.min_request_len > Request::PADDED_LEN {
            let (len, most) = (self.min_request_len, Request::PADDED_LEN);
            format!("no client sends requests of {len} bytes; demand at most {most}")
        } else {
            return Ok(());
        };
        Err(Error::Setting(cause))
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = Target> {
        let frames = self.interfaces.iter().cloned().map(|interface| Target::Frames { interface });
        // A broadcast address picks its own link, which a group does not.
        let broadcast = self.broadcast.iter().map(|&to| (to.into(), self.via.as_ref()));
        let multicast =
            (self.multicast.iter()).map(|&to| (to, self.via.as_ref().or(self.interfaces.first())));
        frames.chain(broadcast.chain(multicast).map(|(to, via)| Target::Datagrams {
            to,
            interface: via.cloned(),
            hops: self.hops,
        }))
    }

    pub(super) fn zone(&self, schedule: Schedule) -> Option<Zone> {
        let name = self.zone.clone()?;
        if schedule.period() < MIN_DNS_PERIOD {
            tracing::warn!(
                "resolvers may cache a beacon for too long; use a period of 60s or more"
            );
        }
        if self.nameservers.is_empty() && self.dns.iter().all(|on| on.ip().is_unspecified()) {
            tracing::warn!(
                "ns.{name} has no address; name the zone's servers before delegating it"
            );
        }
        Some(Zone::new(name, schedule, &self.nameservers, self.dns.iter().map(SocketAddr::ip)))
    }
}
