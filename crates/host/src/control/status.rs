//! What a daemon reports, in the form that `clld status --json` promises.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use cll_pki::{RevocationList, rfc3339};
use cll_proto::{Defence, DefenceStatus, Event, Legacy, PeerState, PeerStatus, PlaintextNeighbour};
use serde::{Deserialize, Serialize};

use crate::{
    findings::{Finding, Verdict},
    folder::config::policy::Setting,
};

const CLOCK_DIFFERS: &str = "clock_differs";

/// What a daemon says about itself. It serializes as `clld status --json` prints it.
// A newer command reads it from an older daemon, so a field that is added here or to any of its
// parts needs `#[serde(default)]`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The host's certified name.
    pub name: String,
    /// Its MAC.
    pub mac: String,
    /// Its addresses, each with its prefix length.
    pub addresses: Vec<String>,
    /// When its certificate ends, in RFC 3339.
    pub certificate_expires: String,
    /// When the CA behind that certificate ends, in RFC 3339.
    pub ca_expires: String,
    /// The interface on the wire.
    pub interface: String,
    /// Its state: `up`, `no-carrier`, `down`, `absent` or `unusable`.
    pub link: String,
    /// The interface that programs use.
    pub tap: String,
    /// The MTU of `tap`.
    pub mtu: u32,
    /// The bridge on which `tap` has the place of `interface`.
    #[serde(default)]
    pub bridge: Option<String>,
    /// The guests that it speaks for, in the order of their folders.
    #[serde(default)]
    pub guests: Vec<Guest>,
    /// Whether `tap` passes frames larger than its MTU for the daemon to cut.
    pub offload: bool,
    /// How many threads move frames.
    pub workers: u8,
    /// `enforce`, `mixed` or `observe`.
    pub mode: String,
    /// Whether [`pause`](crate::pause) is in force, so that all traffic passes in plaintext.
    #[serde(default)]
    pub paused: bool,
    /// The `lan` of the config.
    #[serde(default)]
    pub lan: String,
    /// The `min_protocol` of the config. A daemon of the first release gives none.
    #[serde(default)]
    pub min_protocol: Option<u8>,
    /// The MACs of the hosts that `min_protocol = 2` would refuse, as they were last seen: up to 256.
    #[serde(default)]
    pub outdated_hosts: Vec<String>,
    /// The groups that it is in.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The number of the site policy in force.
    #[serde(default)]
    pub policy: Option<u64>,
    /// Each setting that a site policy can carry, by its key.
    #[serde(default)]
    pub settings: BTreeMap<String, Setting>,
    /// The subnets in which any host without a certificate is reached in plaintext.
    #[serde(default)]
    pub legacy_subnets: Vec<String>,
    /// The address that DHCP last gave it.
    pub lease: Option<Ipv4Addr>,
    /// The live leases that it has signed as a DHCP server, each with its holder's MAC.
    pub leases: BTreeMap<Ipv4Addr, String>,
    /// The revocation lists in force.
    pub revocations: Vec<Revocations>,
    /// The hosts that the config lists as reached in plaintext.
    #[serde(default)]
    pub legacy_hosts: Vec<LegacyHost>,
    /// The addresses on the LAN that this host has tried to reach, with no answer: up to 256.
    #[serde(default)]
    pub unanswered: Vec<IpAddr>,
    /// The hosts that were heard in plaintext and are not listed as legacy.
    pub plaintext_neighbours: Vec<PlainNeighbour>,
    /// The MACs of guests that are cut off, since they have no certificate.
    pub foreign_sources: Vec<String>,
    /// The frames that `observe` passed, by the reason for which `enforce` would drop them.
    pub would_drop: BTreeMap<String, u64>,
    /// The messages of the `findings` that are problems.
    pub warnings: Vec<String>,
    /// What needs attention, each with its fix, and what was repaired lately.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Its peers, by name.
    pub peers: Vec<Peer>,
    /// Hosts that failed within the last hour and are not peers, the latest first.
    pub failed_hosts: Vec<FailedHost>,
    /// How many handshakes, broadcasts and leases were refused, whether or not their senders are
    /// still listed.
    pub refusals: u64,
    /// Whether it is flooded, and what it has done about floods.
    pub flood: Flood,
    /// How many frames were dropped, for each reason.
    pub drops: BTreeMap<String, u64>,
    /// The SHA-256 of each public file of the folder, as the daemon last read it.
    #[serde(default)]
    pub(crate) loaded_files: BTreeMap<String, String>,
}

impl Status {
    pub(crate) fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            if finding.verdict == Verdict::Problem {
                self.warnings.push(finding.message.clone());
            }
            self.findings.push(finding);
        }
    }
}

/// A folder under `guests/`, in a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guest {
    /// Its certified name.
    pub name: String,
    /// Its certified MAC.
    pub mac: String,
    /// Its certified and leased addresses.
    pub addresses: Vec<IpAddr>,
    /// The bridge's port that it is tied to. Without one it sends and receives nothing.
    pub port: Option<String>,
    /// When its certificate ends, in RFC 3339.
    pub certificate_expires: String,
    /// Its peers, by name.
    pub peers: Vec<Peer>,
}

/// A `[[legacy]]` table of the config, in a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LegacyHost {
    /// Its address.
    pub ip: IpAddr,
    /// Its MAC.
    pub mac: String,
    /// Whether it may forward from other networks.
    pub router: bool,
    /// The pool that it may lease.
    pub dhcp_server: Option<String>,
}

impl LegacyHost {
    pub(crate) fn new(host: &Legacy) -> Self {
        let dhcp_server = host.dhcp_pool.map(|pool| pool.to_string());
        Self { ip: host.ip, mac: host.mac.to_string(), router: host.is_router, dhcp_server }
    }
}

/// One peer in a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Peer {
    /// Its certified name.
    pub name: String,
    /// Its certified MAC.
    pub mac: String,
    /// Its certified and leased addresses.
    pub addresses: Vec<IpAddr>,
    /// The groups in its certificate.
    #[serde(default)]
    pub groups: Vec<String>,
    /// `established`, `incomplete` or `closed`.
    pub state: String,
    /// The cipher of frames to it.
    pub tx_cipher: Option<String>,
    /// The cipher of frames from it.
    pub rx_cipher: Option<String>,
    /// Whether frames are compressed.
    pub compression: bool,
    /// Whether the keys in use came from ML-KEM as well as X25519.
    #[serde(default)]
    pub post_quantum: bool,
    /// How frames travel to it: `ethernet` or `udp`.
    #[serde(default = "ethernet")]
    pub encapsulation: String,
    /// The MTU of its link, unless it runs the first release.
    #[serde(default)]
    pub link_mtu: Option<u16>,
    /// When its certificate ends, in RFC 3339.
    pub certificate_expires: String,
    /// The time since the latest handshake, which made the keys in use.
    pub key_age_seconds: Option<u64>,
    /// How many handshakes were completed, rekeys included.
    pub handshakes: u64,
    /// The bytes of plain frames received from it.
    pub rx_bytes: u64,
    /// The bytes of plain frames sent to it.
    pub tx_bytes: u64,
    /// What last went wrong with it.
    pub last_failure: Option<Failure>,
}

/// A host in a [`Status`] that has failed to become or to stay a peer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedHost {
    /// Its certified name, if it has been a peer.
    pub name: Option<String>,
    /// The source of its frames.
    pub mac: String,
    /// What last went wrong with it.
    pub last_failure: Failure,
}

/// A refusal, whose source may be forged, a clock that differs, or the end of an association in use.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The drop reason of a refusal, or else `clock_differs` or `closed`.
    pub reason: String,
    /// The same in words, as in the log.
    pub message: String,
    /// How long ago it was.
    pub age_seconds: u64,
    /// How many failures the host has had since it was listed, of any kind.
    pub count: u64,
}

impl Failure {
    pub(crate) fn new(event: &Event, age: Duration, count: u64) -> Self {
        let reason = match event {
            Event::Refused { reason, .. } => reason.name(),
            Event::ClockDiffers { .. } => CLOCK_DIFFERS,
            _ => "closed",
        };
        Self {
            reason: reason.into(),
            message: event.to_string(),
            age_seconds: age.as_secs(),
            count,
        }
    }

    pub(crate) fn is_clock_skew(&self) -> bool {
        self.reason == CLOCK_DIFFERS
    }
}

fn ethernet() -> String {
    "ethernet".to_owned()
}

pub(crate) fn peer_state_name(state: PeerState) -> &'static str {
    match state {
        PeerState::Established => "established",
        PeerState::Closed => "closed",
        _ => "incomplete",
    }
}

impl Peer {
    pub(crate) fn new(peer: &PeerStatus, last_failure: Option<Failure>) -> Self {
        Self {
            name: peer.certificate.name().to_owned(),
            mac: peer.mac.to_string(),
            addresses: (peer.certificate.addresses().iter().copied())
                .chain(peer.lease.map(IpAddr::V4))
                .collect(),
            compression: peer.is_compressed,
            groups: peer.certificate.groups().iter().map(ToString::to_string).collect(),
            post_quantum: peer.is_post_quantum,
            encapsulation: if peer.uses_udp { "udp".to_owned() } else { ethernet() },
            link_mtu: peer.link_mtu,
            state: peer_state_name(peer.state).to_owned(),
            tx_cipher: peer.ciphers.map(|(cipher, _)| cipher.to_string()),
            rx_cipher: peer.ciphers.map(|(_, cipher)| cipher.to_string()),
            certificate_expires: rfc3339(peer.certificate.not_after()),
            last_failure,
            key_age_seconds: peer.key_age.map(|age| age.as_secs()),
            handshakes: peer.handshakes,
            rx_bytes: peer.rx_bytes,
            tx_bytes: peer.tx_bytes,
        }
    }
}

/// One CA's revocation list, in a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revocations {
    /// The CA's name.
    pub issuer: String,
    /// The list's number.
    pub number: u64,
    /// How many keys it revokes.
    pub keys: usize,
}

impl Revocations {
    pub(crate) fn new(list: &RevocationList) -> Self {
        Self { issuer: list.issuer().to_owned(), number: list.number(), keys: list.len() }
    }
}

/// A host without CLL, in a [`Status`]. Anyone can forge all of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlainNeighbour {
    /// Its MAC.
    pub mac: String,
    /// The addresses on this LAN that it used.
    pub addresses: Vec<IpAddr>,
    /// It forwarded from other networks, or advertised itself as a router.
    pub router: bool,
    /// It answered DHCP.
    pub dhcp_server: bool,
    /// How many frames it sent.
    pub frames: u64,
    /// The time since the last one.
    pub age_seconds: u64,
}

impl PlainNeighbour {
    pub(crate) fn new(host: &PlaintextNeighbour, now: Duration) -> Self {
        Self {
            mac: host.mac.to_string(),
            addresses: host.addresses.clone(),
            router: host.is_router,
            dhcp_server: host.is_dhcp_server,
            frames: host.frames,
            age_seconds: now.saturating_sub(host.heard_at).as_secs(),
        }
    }
}

/// The defence against floods of handshakes, in a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flood {
    /// The `defence` of the config.
    pub defence: String,
    /// A flood is aimed at this host.
    pub attacked: bool,
    /// There is one on the LAN, whoever it is aimed at.
    pub overheard: bool,
    /// The index of the current beacon, if there is one.
    pub beacon: Option<u32>,
    /// The CPU time of all public-key work and puzzles.
    pub cpu_seconds: f64,
    /// What was done: `arbitrated`, `bursts`, `copies_sent`, `alerts_sent`, `puzzles_solved` and
    /// `puzzles_accepted`.
    pub counts: BTreeMap<String, u64>,
}

impl Flood {
    pub(crate) fn new(defence: Defence, status: &DefenceStatus, cpu: Duration) -> Self {
        let counts = [
            ("arbitrated", status.arbitrated),
            ("bursts", status.bursts),
            ("copies_sent", status.copies_sent),
            ("alerts_sent", status.alerts_sent),
            ("puzzles_solved", status.puzzles_solved),
            ("puzzles_accepted", status.puzzles_accepted),
        ];
        Self {
            defence: defence.to_string(),
            attacked: status.is_attacked,
            overheard: status.is_lan_flooded,
            beacon: status.beacon,
            cpu_seconds: cpu.as_secs_f64(),
            counts: counts.map(|(name, count)| (name.to_owned(), count)).into(),
        }
    }
}
