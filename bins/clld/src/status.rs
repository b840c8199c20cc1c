//! `clld status`.

use std::time::Duration;

use cll_host::{Flood, Paths, Peer};

use crate::{Result, list, print, table};

pub(crate) fn show(paths: &Paths, json: bool) -> Result {
    let status = cll_host::status(paths)?;
    if json {
        return print(&serde_json::to_string_pretty(&status)?);
    }
    let offloads = if status.offload { "" } else { ", no offloads" };
    let own = [
        (
            "interface",
            format!("{} on {}, MTU {}{offloads}", status.tap, status.interface, status.mtu),
        ),
        ("MAC", status.mac),
        ("addresses", list(&status.addresses)),
        ("certified", format!("until {}", status.certificate_expires)),
    ];
    let mut sections = vec![format!("host {}\n{}", status.name, table(&own))];
    sections.push(describe_flood(&status.flood));
    sections.extend(status.peers.iter().map(describe));
    if status.peers.is_empty() {
        sections.push("no peers yet: the first packet to one connects to it".to_owned());
    }
    let drops = status.drops.iter().filter(|(_, count)| **count > 0);
    let drops: Vec<_> = drops.map(|(reason, count)| (reason.as_str(), count.to_string())).collect();
    if !drops.is_empty() {
        sections.push(format!("dropped frames\n{}", table(&drops)));
    }
    print(&sections.join("\n\n"))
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
    let age = peer.key_age_seconds.map(|age| humantime::format_duration(Duration::from_secs(age)));
    let rows = [
        ("state", peer.state.clone()),
        ("MAC", peer.mac.clone()),
        ("addresses", list(&peer.addresses)),
        ("cipher", cipher),
        ("key age", list(age.as_slice())),
        ("traffic", format!("{} received, {} sent", size(peer.rx_bytes), size(peer.tx_bytes))),
    ];
    format!("peer {}\n{}", peer.name, table(&rows))
}

fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    let decimals = usize::from(power > 0);
    format!("{:.decimals$} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
}
