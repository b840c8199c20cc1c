//! `clld status`.

use std::{collections::BTreeMap, net::IpAddr, time::SystemTime};

use cll_host::{
    FailedHost, Failure, Flood, Guest, LegacyHost, Paths, Peer, PlainNeighbour, Status, Verdict,
};

use crate::{Result, list, print, table};

/// The drops that point to a mistake in a DHCP server's set-up, which its own log does not show.
const DHCP_ADVICE: [(&str, &str); 2] = [
    (
        "outside_pool",
        "a DHCP server gave an address outside its pool\n  keep its range and its reservations inside the pool of its dhcp.crt, or of its `dhcp_server` in clld.toml",
    ),
    (
        "address_in_use",
        "the DHCP server gave, or a client asked for, an address that another host still holds\n  if the server has lost its lease file, restore that, or wait until the leases are renewed",
    ),
];

pub(crate) fn show(paths: &Paths, json: bool) -> Result {
    let status = cll_host::status(paths)?;
    if json {
        return print(&serde_json::to_string_pretty(&status)?);
    }
    let offloads = if status.offload { "" } else { ", no offloads" };
    let revoked = (status.revocations.iter())
        .map(|list| format!("{} in list {} of {}", list.keys, list.number, list.issuer));
    let protocol = describe_protocol(&status);
    let own = [
        (
            "interface",
            format!("{} on {}, MTU {}{offloads}", status.tap, status.interface, status.mtu),
        ),
        ("bridge", status.bridge.clone().unwrap_or_default()),
        ("mode", if status.paused { "PAUSED, not protected".to_owned() } else { status.mode }),
        ("LAN", status.lan.escape_debug().to_string()),
        ("protocol", protocol),
        ("MAC", status.mac),
        ("addresses", list(&status.addresses)),
        ("groups", list(&status.groups)),
        ("lease", list(status.lease.as_slice())),
        (
            "leases given",
            list((!status.leases.is_empty()).then_some(status.leases.len()).as_slice()),
        ),
        ("revoked keys", list(&revoked.collect::<Vec<_>>())),
        ("certificate", ends(&status.certificate_expires)),
        ("CA", ends(&status.ca_expires)),
    ];
    let mut sections = vec![format!("host {}\n{}", status.name, table(&own))];
    sections.extend(status.warnings.iter().map(|warning| format!("WARNING: {warning}")));
    let notes = status.findings.iter().filter(|finding| finding.verdict == Verdict::Note);
    sections.extend(notes.map(|note| format!("note: {}", note.message)));
    if let Some(number) = status.policy {
        let rows = status.settings.iter().map(|(key, setting)| {
            (key.as_str(), format!("{}, from {}", setting.value, setting.source))
        });
        sections.push(format!("site policy {number}\n{}", table(&rows.collect::<Vec<_>>())));
    }
    sections.push(describe_flood(&status.flood));
    sections.extend(status.peers.iter().map(describe));
    if status.peers.is_empty() {
        sections.push("no peers yet: the first packet to one connects to it".to_owned());
    }
    sections.extend(status.guests.iter().map(describe_guest));
    sections.extend(status.failed_hosts.iter().map(describe_failed_host));
    if !status.legacy_hosts.is_empty() {
        let hosts: Vec<String> = status.legacy_hosts.iter().map(describe_legacy_host).collect();
        sections.push(format!("legacy hosts, reached in plaintext\n{}", hosts.join("\n")));
    }
    if !status.legacy_subnets.is_empty() {
        let subnets = list(&status.legacy_subnets);
        sections.push(format!("legacy subnets, reached in plaintext\n  {subnets}"));
    }
    if !status.unanswered.is_empty() {
        sections.push(format!(
            "no answer from {}\n  `clld doctor --peer ADDRESS` says why",
            list(&status.unanswered)
        ));
    }
    sections.extend(describe_counts("dropped frames", &status.drops));
    sections.extend(describe_counts("frames that enforce would drop", &status.would_drop));
    for (reason, advice) in DHCP_ADVICE {
        let counts = [&status.drops, &status.would_drop].map(|counts| counts.get(reason));
        sections.extend(
            counts
                .into_iter()
                .flatten()
                .any(|&count| count > 0)
                .then(|| format!("{reason}: {advice}")),
        );
    }
    if !status.foreign_sources.is_empty() && status.bridge.is_none() {
        sections.push(format!(
            "foreign_source is caused by guests that are bridged onto {}: {}\n  set `bridge` in clld.toml, and issue each a folder under guests/",
            status.tap,
            list(&status.foreign_sources)
        ));
    }
    // These come last, so that the rest of the output can be pasted into clld.toml.
    if !status.plaintext_neighbours.is_empty() {
        sections.push(
            "# Plaintext neighbours. Check each, and append those to keep to clld.toml.".into(),
        );
        let mut users = BTreeMap::new();
        for &address in status.plaintext_neighbours.iter().flat_map(|host| &host.addresses) {
            *users.entry(address).or_default() += 1;
        }
        sections.extend(status.plaintext_neighbours.iter().map(|host| as_legacy(host, &users)));
    }
    print(sections.join("\n\n"))
}

fn describe_protocol(status: &Status) -> String {
    const SHOWN: usize = 5;
    match (status.min_protocol, &status.outdated_hosts[..]) {
        (None, _) => String::new(),
        (Some(1), []) => "1 and 2; every host seen could follow min_protocol = 2".to_owned(),
        (Some(1), hosts) => format!(
            "1 and 2; min_protocol = 2 would refuse {}{}",
            list(&hosts[..hosts.len().min(SHOWN)]),
            if hosts.len() > SHOWN { " and more" } else { "" }
        ),
        (Some(least), _) => format!("{least} only"),
    }
}

fn describe_counts(title: &str, counts: &BTreeMap<String, u64>) -> Option<String> {
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    let rows: Vec<_> = counts.map(|(reason, count)| (reason.as_str(), count.to_string())).collect();
    (!rows.is_empty()).then(|| format!("{title}\n{}", table(&rows)))
}

/// `users` tells how many neighbours have used each address.
fn as_legacy(host: &PlainNeighbour, users: &BTreeMap<IpAddr, usize>) -> String {
    let PlainNeighbour { mac, frames, .. } = host;
    let mut text = format!("# {mac}: {frames} frames, the last {} ago", span(host.age_seconds));
    if host.addresses.is_empty() {
        text += "; it has used no free address of this LAN";
    }
    for address in &host.addresses {
        if users[address] > 1 {
            text += &format!("\n# Another MAC has used {address} too. Find out whose it is.");
            continue;
        }
        text += &format!("\n[[legacy]]\nip = \"{address}\"\nmac = \"{mac}\"");
        if host.router {
            text += "\nrouter = true";
        }
        if host.dhcp_server && address.is_ipv4() {
            text += "\n# It serves DHCP. To allow that, add its pool: dhcp_server = \"FIRST-LAST\"";
        }
    }
    text
}

fn describe_flood(flood: &Flood) -> String {
    let state = match (flood.attacked, flood.overheard) {
        (true, _) => "AIMED AT THIS HOST",
        (false, true) => "on the LAN, aimed at others",
        (false, false) => "none",
    };
    let beacon = flood.beacon.map_or("none heard".to_owned(), |index| format!("number {index}"));
    let mut rows = vec![("defence", flood.defence.clone()), ("beacon", beacon)];
    let done = flood.counts.iter().filter(|(_, count)| **count > 0);
    rows.extend(done.map(|(name, count)| (name.as_str(), count.to_string())));
    format!("handshake flood: {state}\n{}", table(&rows))
}

fn describe(peer: &Peer) -> String {
    let cipher = match (&peer.tx_cipher, &peer.rx_cipher) {
        (Some(tx), Some(rx)) if tx != rx => format!("{tx} out, {rx} in"),
        (cipher, _) => cipher.clone().unwrap_or_default(),
    };
    let key_exchange = (peer.key_age_seconds)
        .map(|_| if peer.post_quantum { "X25519 and ML-KEM-768" } else { "X25519 alone" });
    let handshake = |age| format!("{} ago, number {}", span(age), peer.handshakes);
    let rows = [
        ("state", peer.state.clone()),
        ("MAC", peer.mac.clone()),
        ("addresses", list(&peer.addresses)),
        ("groups", list(&peer.groups)),
        ("cipher", cipher + if peer.compression { ", compressed" } else { "" }),
        ("key exchange", key_exchange.unwrap_or_default().to_owned()),
        ("encapsulation", peer.encapsulation.clone()),
        ("certificate", ends(&peer.certificate_expires)),
        ("latest handshake", peer.key_age_seconds.map(handshake).unwrap_or_default()),
        ("traffic", format!("{} received, {} sent", size(peer.rx_bytes), size(peer.tx_bytes))),
        ("last failure", peer.last_failure.as_ref().map(describe_failure).unwrap_or_default()),
    ];
    format!("peer {}\n{}", peer.name, table(&rows))
}

fn describe_guest(guest: &Guest) -> String {
    let peers = guest.peers.iter().filter(|peer| peer.key_age_seconds.is_some());
    let rows = [
        (
            "port",
            guest
                .port
                .clone()
                .unwrap_or_else(|| "none: it is off, or its `interface` is not set".into()),
        ),
        ("MAC", guest.mac.clone()),
        ("addresses", list(&guest.addresses)),
        ("certificate", ends(&guest.certificate_expires)),
        ("peers", list(&peers.map(|peer| &peer.name).collect::<Vec<_>>())),
    ];
    format!("guest {}\n{}", guest.name, table(&rows))
}

fn describe_legacy_host(host: &LegacyHost) -> String {
    let router = if host.router { ", a router" } else { "" };
    let pool = host.dhcp_server.as_ref().map(|pool| format!(", leases {pool}")).unwrap_or_default();
    format!("  {} at {}{router}{pool}", host.ip, host.mac)
}

fn describe_failed_host(host: &FailedHost) -> String {
    let rows = [("MAC", host.mac.clone()), ("last failure", describe_failure(&host.last_failure))];
    let title =
        host.name.as_ref().map_or("unknown host".into(), |name| format!("former peer {name}"));
    format!("{title}\n{}", table(&rows))
}

fn describe_failure(failure: &Failure) -> String {
    format!("{} ago, {} in all: {}", span(failure.age_seconds), failure.count, failure.message)
}

fn ends(time: &str) -> String {
    match humantime::parse_rfc3339(time).map(|end| end.duration_since(SystemTime::now())) {
        Ok(Ok(left)) => format!("ends in {}, at {time}", span(left.as_secs())),
        Ok(Err(since)) => format!("ended {} ago, at {time}", span(since.duration().as_secs())),
        Err(_) => format!("ends at {time}"),
    }
}

/// A duration in its two largest units.
fn span(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..86_400 => format!("{hours}h {}m", minutes % 60),
        _ => format!("{days}d {}h", hours % 24),
    }
}

fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    let decimals = usize::from(power > 0);
    format!("{:.decimals$} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
}
