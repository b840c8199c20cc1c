//! The metrics in Prometheus's text format. Names and labels are promised for good.

use std::{
    collections::BTreeMap,
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

use cll_proto::PeerState;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeGaugeValue, text},
    metrics::MetricType,
    registry::Registry,
};

use crate::{
    control::status::{Peer, Status, peer_state_name},
    findings::Kind,
    folder::validity::{Phase, Validity, Window},
};

/// Only this many peers, the first by name, have series of their own.
const MAX_PEERS: usize = 256;

/// A [`Status`], and in typed form those of its values that it holds as text.
#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) status: Status,
    pub(crate) is_link_up: bool,
    pub(crate) validity: Validity,
    pub(crate) peer_states: Vec<PeerState>,
}

impl Report {
    pub(super) fn render(self) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("clld"), String::new());
        registry.register_collector(Box::new(self));
        text::encode_registry(&mut page, &registry).expect("writing to a String cannot fail");
        page
    }

    fn encode_host(&self, page: &mut Page<'_>) -> fmt::Result {
        let Status { name, mac, interface, tap, mode, findings, .. } = &self.status;
        let labels = [
            ("name", name.as_str()),
            ("mac", mac),
            ("interface", interface),
            ("tap", tap),
            ("version", env!("CARGO_PKG_VERSION")),
        ];
        page.family("info", "The host, as labels.", [(labels, 1_u64)])?;
        page.family("mode", "The mode in force.", [([("mode", mode.as_str())], 1_u64)])?;
        page.single(
            "link_up",
            "Whether the raw interface carries frames.",
            self.is_link_up.into(),
        )?;
        page.single("paused", "Whether protection is paused.", self.status.paused.into())?;
        page.single("warnings", "The warnings in the status.", self.status.warnings.len() as u64)?;
        let by_kind = Kind::NAMED.iter().map(|&(kind, name)| {
            let count = findings.iter().filter(|finding| finding.kind == Some(kind)).count();
            ([("kind", name)], count as u64)
        });
        page.family("findings", "The findings of each kind.", by_kind)?;

        let ends = [("host", &self.validity.host), ("ca", &self.validity.ca)];
        let by_end = |value: fn(&Window) -> u64| {
            ends.map(|(whose, window)| ([("certificate", whose)], value(window)))
        };
        page.family(
            "certificate_expiry_timestamp_seconds",
            "When a certificate ends.",
            by_end(|it| it.end.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()),
        )?;
        page.family(
            "certificate_expiring",
            "Whether a certificate has 30 days or less left, or its automatic renewal is overdue.",
            by_end(|it| {
                matches!(it.phase(SystemTime::now()), Phase::Ending | Phase::Expired).into()
            }),
        )
    }

    fn encode_peers(&self, page: &mut Page<'_>) -> fmt::Result {
        let status = &self.status;
        let mut states =
            BTreeMap::from(["established", "incomplete", "closed"].map(|state| (state, 0)));
        for &state in &self.peer_states {
            *states.entry(peer_state_name(state)).or_default() += 1_u64;
        }
        let states = states.into_iter().map(|(state, count)| ([("state", state)], count));
        page.family("peers", "The peers in each state.", states)?;
        let mut per_peer = |name, help, value: fn(&Peer) -> u64| {
            let peers = status.peers.iter().take(MAX_PEERS);
            let series =
                peers.map(|peer| ([("name", &*peer.name), ("mac", &*peer.mac)], value(peer)));
            page.family(name, help, series)
        };
        per_peer("peer_received_bytes_total", "Plain bytes from a peer.", |peer| peer.rx_bytes)?;
        per_peer("peer_sent_bytes_total", "Plain bytes to a peer.", |peer| peer.tx_bytes)?;
        per_peer("peer_handshakes_total", "Handshakes with a peer.", |peer| peer.handshakes)?;

        let unlisted = status.plaintext_neighbours.len() as u64;
        page.single(
            "plaintext_neighbours",
            "Unlisted hosts that were heard in plaintext.",
            unlisted,
        )?;
        let leases = status.leases.len() as u64;
        page.single("leases", "The live leases that this DHCP server has signed.", leases)?;
        let revoked = status.revocations.iter().map(|list| list.keys as u64).sum();
        page.single("revoked_keys", "The keys on the revocation lists in force.", revoked)
    }

    fn encode_drops_and_floods(&self, page: &mut Page<'_>) -> fmt::Result {
        let Status { refusals, drops, would_drop, flood, .. } = &self.status;
        page.single(
            "refusals_total",
            "Handshakes, broadcasts and leases that were refused.",
            *refusals,
        )?;
        for (name, help, label, counts) in [
            ("dropped_frames_total", "Frames that were dropped, for each reason.", "reason", drops),
            (
                "would_drop_frames_total",
                "Frames that only the observe mode let through.",
                "reason",
                would_drop,
            ),
            ("defence_actions_total", "What was done about floods.", "action", &flood.counts),
        ] {
            page.family(name, help, counts.iter().map(|(key, &count)| ([(label, &**key)], count)))?;
        }
        let targets = [("host", flood.attacked), ("lan", flood.overheard)];
        let targets =
            targets.map(|(target, is_flooded)| ([("target", target)], u64::from(is_flooded)));
        page.family("flood", "Whether handshakes flood this host or the LAN.", targets)?;
        let help = "The CPU time of public-key work and puzzles.";
        page.family("handshake_cpu_seconds_total", help, [([], flood.cpu_seconds)])
    }
}

impl Collector for Report {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut page = Page(encoder);
        self.encode_host(&mut page)?;
        self.encode_peers(&mut page)?;
        self.encode_drops_and_floods(&mut page)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn single(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.family(name, help, [([], value)])
    }

    /// A counter is encoded as a gauge is, with `_total` in its family's name. The library would
    /// otherwise name the family as OpenMetrics does, without that suffix.
    fn family<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'a str, &'a str); N], impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let kind = if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge };
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        // The library leaves escaping to its caller.
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        for (labels, value) in series {
            match labels.map(|(label, text)| (label, escape(text))).to_vec() {
                labels if labels.is_empty() => family.encode_gauge(&value)?,
                labels => family.encode_family(&labels)?.encode_gauge(&value)?,
            }
        }
        Ok(())
    }
}
