//! Making a [`Status`], away from the data loop.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use cll_linux::Link;
use cll_pki::{Certificate, Mac, RevocationList};
use cll_proto::{DefenceStatus, Drops, Event, OVERHEAD, PeerStatus, Stranger};

use crate::{
    FailedHost, Failure, Flood, Peer, PlainNeighbour, Revocations, Status,
    config::Config,
    control::status::BANNED,
    datapath::failures::{Entry, MEMORY},
    network::LinkState,
    validity::{Validity, rfc3339},
};

/// What the data loop knows.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) taken_at: Duration,
    pub(crate) peers: Vec<PeerStatus>,
    pub(crate) failures: Vec<(Option<Arc<str>>, Entry)>,
    pub(crate) refusals: u64,
    pub(crate) drops: Vec<(&'static str, u64)>,
    pub(crate) defence: DefenceStatus,
    pub(crate) tolerated: Drops,
    pub(crate) strangers: Vec<Stranger>,
    pub(crate) duplicates: Vec<(IpAddr, Mac)>,
    pub(crate) guests: Vec<Mac>,
    pub(crate) lease: Option<Ipv4Addr>,
    pub(crate) leases: Vec<(Ipv4Addr, Mac)>,
    pub(crate) revocations: Vec<RevocationList>,
    pub(crate) cpu: Duration,
}

/// What the other threads know.
#[derive(Debug, Clone)]
pub(crate) struct About {
    pub(crate) config: Config,
    pub(crate) certificate: Certificate,
    pub(crate) mac: Mac,
    pub(crate) validity: Validity,
    /// As it was last seen, with the MTU of the start.
    pub(crate) link: Link,
    pub(crate) link_state: LinkState,
    pub(crate) offload: bool,
    pub(crate) workers: u8,
}

impl About {
    pub(crate) fn status(&self, snapshot: Snapshot, mut warnings: Vec<String>) -> Status {
        let now = snapshot.taken_at;
        let mut failures: HashMap<Mac, _> =
            snapshot.failures.into_iter().map(|failure| (failure.1.mac, failure)).collect();
        let describe_peer = |peer: &PeerStatus| {
            Peer::new(peer, failures.remove(&peer.mac).map(|(_, entry)| describe(&entry, now)))
        };
        let mut peers: Vec<Peer> = snapshot.peers.iter().map(describe_peer).collect();
        peers.sort_by(|a, b| (&a.name, &a.mac).cmp(&(&b.name, &b.mac)));

        let recent = failures.into_values().filter(|(_, entry)| now < entry.at + MEMORY);
        let describe_failed_host = |(name, entry): (Option<Arc<str>>, Entry)| FailedHost {
            name: name.as_deref().map(str::to_owned),
            mac: entry.mac.to_string(),
            last_failure: describe(&entry, now),
        };
        let mut failed_hosts: Vec<FailedHost> = recent.map(describe_failed_host).collect();
        failed_hosts.sort_by_cached_key(|host| (host.last_failure.age_seconds, host.mac.clone()));

        let key = self.certificate.public_key().fingerprint();
        warnings.extend(
            snapshot.revocations.iter().any(|list| list.bans(&key)).then(|| BANNED.to_owned()),
        );
        warnings.extend(snapshot.duplicates.iter().map(|(address, mac)| {
            format!("{mac} uses {address} too; give one of the two another address, and reload")
        }));
        let tolerated = snapshot.tolerated.iter().filter(|&(_, count)| count > 0);
        let defence = self.config.protocol.defence.to_string();
        Status {
            name: self.certificate.name().to_owned(),
            mac: self.mac.to_string(),
            addresses: self.config.addresses.iter().map(ToString::to_string).collect(),
            certificate_expires: rfc3339(self.validity.host.end),
            ca_expires: rfc3339(self.validity.ca.end),
            interface: self.link.name.clone(),
            link: self.link_state.name().to_owned(),
            tap: self.config.tap.clone(),
            mtu: self.link.mtu - OVERHEAD as u32,
            offload: self.offload,
            workers: self.workers,
            mode: self.config.protocol.mode.to_string(),
            lease: snapshot.lease,
            leases: snapshot
                .leases
                .iter()
                .map(|(address, mac)| (*address, mac.to_string()))
                .collect(),
            revocations: snapshot.revocations.iter().map(Revocations::new).collect(),
            plaintext_neighbours: snapshot
                .strangers
                .iter()
                .map(|host| PlainNeighbour::new(host, now))
                .collect(),
            foreign_sources: snapshot.guests.iter().map(Mac::to_string).collect(),
            would_drop: tolerated
                .map(|(reason, count)| (reason.name().to_owned(), count))
                .collect(),
            warnings,
            peers,
            failed_hosts,
            refusals: snapshot.refusals,
            flood: Flood::new(&defence, &snapshot.defence, snapshot.cpu),
            drops: snapshot.drops.iter().map(|&(name, count)| (name.to_owned(), count)).collect(),
        }
    }
}

fn describe(entry: &Entry, now: Duration) -> Failure {
    let reason = match *entry.event {
        Event::Refused { reason, .. } => reason.name(),
        Event::ClockDiffers { .. } => "clock_differs",
        _ => "closed",
    };
    Failure {
        reason: reason.to_owned(),
        message: entry.event.to_string(),
        age_seconds: now.saturating_sub(entry.at).as_secs(),
        count: entry.count,
    }
}
