//! Making a [`Status`], away from the workers.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use cll_pki::{Certificate, Mac, RevocationList, rfc3339};
use cll_proto::{
    DefenceStatus, DropReason, Drops, Event, GuestStatus, Mode, PeerStatus, PlaintextNeighbour,
};

use super::{contact::Contact, guests};
use crate::{
    control::status::{
        FailedHost, Failure, Flood, LegacyHost, Peer, PlainNeighbour, Revocations, Status,
    },
    datapath::failures::{Entry, LISTED_FOR},
    findings::{Finding, Kind},
    folder::{config::Config, guests::Guest, revoked_key, site::Site, validity::Validity},
    metrics::page::Report,
    network::{link_drift::LinkState, reconciler::NetworkState},
};

const MAX_UNANSWERED: usize = 256;
pub(super) const MAX_OUTDATED: usize = 256;
/// How long the theft of the switch port is reported after its last sign.
const THEFT_REPORTED_FOR: Duration = Duration::from_secs(600);

/// What the main thread knows.
#[derive(Debug)]
pub(super) struct Snapshot {
    pub(super) taken_at: Duration,
    pub(super) peers: Vec<PeerStatus>,
    pub(super) guests: Vec<GuestStatus>,
    pub(super) passed_through: Vec<Mac>,
    pub(super) contact: Contact,
    pub(super) failures: Vec<(Option<Arc<str>>, Entry)>,
    pub(super) refusals: u64,
    pub(super) drops: Vec<(&'static str, u64)>,
    pub(super) defence: DefenceStatus,
    pub(super) would_drop: Drops,
    pub(super) plaintext_neighbours: Vec<PlaintextNeighbour>,
    pub(super) address_conflicts: Vec<(IpAddr, Mac)>,
    pub(super) foreign_sources: Vec<Mac>,
    pub(super) outdated_hosts: Vec<Mac>,
    pub(super) port_stolen_at: Option<Duration>,
    pub(super) lease: Option<Ipv4Addr>,
    pub(super) leases: Vec<(Ipv4Addr, Mac)>,
    pub(super) revocations: Vec<RevocationList>,
    pub(super) cpu: Duration,
}

/// What the other threads know.
#[derive(Debug, Clone)]
pub(super) struct HostState {
    pub(super) config: Config,
    pub(super) certificate: Certificate,
    pub(super) mac: Mac,
    pub(super) validity: Validity,
    pub(super) site: Site,
    pub(super) guests: Arc<[Guest]>,
    pub(super) digests: BTreeMap<String, String>,
    pub(super) network: NetworkState,
    pub(super) offload: bool,
    pub(super) workers: u8,
}

impl HostState {
    pub(super) fn report(
        self,
        snapshot: Snapshot,
        mut findings: Vec<Finding>,
        mut unanswered: Vec<IpAddr>,
    ) -> Report {
        findings.extend(revoked_key(&self.certificate, &snapshot.revocations));
        findings.extend(snapshot.address_conflicts.iter().map(|(address, mac)| {
            Kind::AddressConflict.problem(format_args!(
                "{mac} uses {address} too; give one of the two another address, and reload"
            ))
        }));
        findings.extend(self.isolation(&snapshot));
        let bridge = &self.network.bridge;
        let (uncertified, finding) = guests::uncertified(bridge, &snapshot.passed_through);
        findings.extend(finding);
        findings.extend(self.guests.iter().filter_map(|guest| {
            let mac = revoked_key(&guest.certificate, &snapshot.revocations).map(|_| guest.mac)?;
            Some(Kind::GuestRefused.problem(format_args!(
                "the key of the guest {mac} is revoked; issue it a new folder"
            )))
        }));
        if snapshot.port_stolen_at.is_some_and(|at| snapshot.taken_at < at + THEFT_REPORTED_FOR) {
            findings.push(Kind::PortStolen.problem(format_args!(
                "another device seems to have sent from {}, which diverts this host's frames; look \
                 for that MAC in the switch's table, and turn on port security",
                self.mac
            )));
        }
        unanswered.sort_unstable();
        unanswered.truncate(MAX_UNANSWERED);

        let (now, protocol) = (snapshot.taken_at, &self.config.protocol);
        let (peers, failed_hosts) = describe_hosts(&snapshot);
        let would_drop = snapshot.would_drop.iter().filter(|&(_, count)| count > 0);
        let mut status = Status {
            name: self.certificate.name().to_owned(),
            mac: self.mac.to_string(),
            addresses: self.config.addresses.iter().map(ToString::to_string).collect(),
            certificate_expires: rfc3339(self.validity.host.end),
            ca_expires: rfc3339(self.validity.ca.end),
            interface: self.network.interface,
            link: self.network.state.name().to_owned(),
            tap: self.network.tap.name,
            mtu: self.network.tap.mtu,
            bridge: self.config.bridge.clone(),
            guests: self
                .guests
                .iter()
                .map(|guest| guests::describe(guest, bridge, &snapshot.guests))
                .collect(),
            offload: self.offload,
            workers: self.workers,
            mode: protocol.mode.to_string(),
            paused: self.network.is_paused,
            lan: protocol.lan.clone(),
            min_protocol: Some(protocol.min_protocol),
            outdated_hosts: snapshot.outdated_hosts.iter().map(Mac::to_string).collect(),
            groups: self.certificate.groups().iter().map(ToString::to_string).collect(),
            policy: self.site.policy.as_ref().map(|policy| policy.number()),
            settings: self.config.settings(),
            legacy_subnets: protocol.legacy_subnets.iter().map(ToString::to_string).collect(),
            lease: snapshot.lease,
            leases: snapshot.leases.iter().map(|(ip, mac)| (*ip, mac.to_string())).collect(),
            revocations: snapshot.revocations.iter().map(Revocations::new).collect(),
            legacy_hosts: protocol.legacy.iter().map(LegacyHost::new).collect(),
            plaintext_neighbours: (snapshot.plaintext_neighbours.iter())
                .map(|host| PlainNeighbour::new(host, now))
                .collect(),
            unanswered,
            foreign_sources: snapshot
                .foreign_sources
                .iter()
                .chain(&uncertified)
                .map(Mac::to_string)
                .collect(),
            would_drop: would_drop.map(|(reason, count)| (reason.name().into(), count)).collect(),
            warnings: Vec::new(),
            findings: Vec::new(),
            peers,
            failed_hosts,
            refusals: snapshot.refusals,
            flood: Flood::new(protocol.defence, &snapshot.defence, snapshot.cpu),
            drops: snapshot.drops.iter().map(|&(name, count)| (name.to_owned(), count)).collect(),
            loaded_files: self.digests,
        };
        status.add_findings(findings);
        Report {
            status,
            is_link_up: self.network.state == LinkState::Up,
            validity: self.validity,
            peer_states: snapshot.peers.iter().map(|peer| peer.state).collect(),
        }
    }

    /// The finding for a host that has reached no certified host since its link came up. Anyone can
    /// cause it, so the daemon never acts on it.
    fn isolation(&self, snapshot: &Snapshot) -> Option<Finding> {
        let (protocol, interface) = (&self.config.protocol, &self.network.interface);
        let is_trying = self.network.state == LinkState::Up && !self.network.is_paused;
        if !is_trying || snapshot.contact == Contact::Made {
            return None;
        }
        let other_ca = snapshot.failures.iter().find(|(_, entry)| {
            let reason = DropReason::UntrustedCertificate;
            matches!(*entry.event, Event::Refused { reason: found, .. } if found == reason)
                && snapshot.taken_at < entry.at + LISTED_FOR
        });
        if let Some((_, Entry { mac, .. })) = other_ca {
            return Some(Kind::OtherCa.problem(format_args!(
                "no host of this host's CA has answered on {interface}, and {mac} has a \
                 certificate of another CA; check that ca.crt and host.crt are this LAN's"
            )));
        }
        if snapshot.contact != Contact::Failed || protocol.mode != Mode::Enforce {
            return None;
        }
        let message = format!(
            "no certified host has answered on {interface}; `clld doctor --peer ADDRESS` says why. \
             If this is a network without CLL, `clld pause` lets you use it in plaintext"
        );
        // A host that lists legacy hosts may have no other neighbours.
        Some(match protocol.legacy.is_empty() && protocol.legacy_subnets.is_empty() {
            true => Kind::NoAnswer.problem(message),
            false => Kind::NoAnswer.note(message),
        })
    }
}

/// The peers by name, and the other hosts that have failed lately, the latest first.
fn describe_hosts(snapshot: &Snapshot) -> (Vec<Peer>, Vec<FailedHost>) {
    let describe = |entry: &Entry| {
        Failure::new(&entry.event, snapshot.taken_at.saturating_sub(entry.at), entry.count)
    };
    let mut failures: HashMap<Mac, _> =
        snapshot.failures.iter().map(|failure| (failure.1.mac, failure)).collect();
    let describe_peer = |peer: &PeerStatus| {
        Peer::new(peer, failures.remove(&peer.mac).map(|(_, entry)| describe(entry)))
    };
    let mut peers: Vec<Peer> = snapshot.peers.iter().map(describe_peer).collect();
    peers.sort_by(|a, b| (&a.name, &a.mac).cmp(&(&b.name, &b.mac)));

    let recent =
        failures.into_values().filter(|(_, entry)| snapshot.taken_at < entry.at + LISTED_FOR);
    let mut failed_hosts: Vec<FailedHost> = recent
        .map(|(name, entry)| FailedHost {
            name: name.as_deref().map(str::to_owned),
            mac: entry.mac.to_string(),
            last_failure: describe(entry),
        })
        .collect();
    failed_hosts.sort_by_cached_key(|host| (host.last_failure.age_seconds, host.mac.clone()));
    (peers, failed_hosts)
}
