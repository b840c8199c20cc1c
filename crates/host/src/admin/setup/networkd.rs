//! systemd-networkd, also under netplan. Two files that sort before the interface's own take its
//! place: one keeps the link's settings, and the other gives its IP settings to the TAP.

use std::path::Path;

use super::{
    ini::Ini,
    plan::{Handover, Interface, PauseSteps, Step, header},
};
use crate::{Error, error::fail};

/// The keys that put the interface into a bond or bridge, or another interface on top of it.
const STACKING_KEYS: [&str; 9] = [
    "Bond",
    "Bridge",
    "BatmanAdvanced",
    "VLAN",
    "MACVLAN",
    "MACVTAP",
    "IPVLAN",
    "IPVTAP",
    "MACsec",
];

/// `text` is the interface's `.network` file at `path`, followed by its drop-ins.
pub(super) fn plan(interface: &Interface, path: &Path, text: &str) -> Result<Handover, Error> {
    let tap = &interface.tap;
    let (link, ip) = split(interface, path, parse(text))?;
    let addresses = ip.entries("Network").chain(ip.entries("Address"));
    let addresses = addresses.filter(|entry| entry.0 == "Address");
    let addresses = addresses.filter_map(|entry| entry.1.split('/').next()?.parse().ok()).collect();
    let uses_dhcp = ip.get("Network", "DHCP").is_some_and(|value| {
        ["yes", "y", "true", "t", "on", "1", "ipv4", "v4", "both"].contains(&&*value.to_lowercase())
    });

    let link_file = link_file(interface);
    let tap_file = format!("/etc/systemd/network/00-{tap}.network");
    // It sorts before `tap_file`, and does not outlast a reboot.
    let paused_file = format!("/run/systemd/network/00-{tap}-paused.network");
    let reload = Step::run(&["networkctl", "reload"]);

    Ok(Handover {
        addresses,
        uses_dhcp,
        release: vec![
            Step::write(&link_file, 0o644, link_text(interface, link)),
            Step::write(&tap_file, 0o644, tap_text(interface, path, ip, uses_dhcp)),
            reload.clone(),
        ],
        activate: Vec::new(),
        deactivate: Vec::new(),
        restore: vec![
            Step::remove(&paused_file),
            Step::remove(tap_file),
            Step::remove(link_file),
            reload.clone(),
        ],
        pause: PauseSteps {
            before_pause: vec![Step::write(&paused_file, 0o644, paused_text(tap)), reload.clone()],
            // Its DHCP client is asking already. Starting that again just as a lease comes can
            // leave systemd 252 with the lease and without its address.
            after_pause: Vec::new(),
            after_resume: vec![Step::remove(paused_file), reload],
        },
    })
}

/// Gives a bridge's port its link settings alone. `path` and `text` are as for [`plan`].
pub(super) fn plan_port(interface: &Interface, path: &Path, text: &str) -> Result<Handover, Error> {
    let mut settings = parse(text);
    settings.remove("Network", "Bridge");
    settings.split_off(|section, _| section.starts_with("Bridge"));
    let (link, _) = split(interface, path, settings)?;
    let (file, reload) = (link_file(interface), Step::run(&["networkctl", "reload"]));
    Ok(Handover {
        release: vec![Step::write(&file, 0o644, link_text(interface, link)), reload.clone()],
        restore: vec![Step::remove(file), reload],
        ..Handover::default()
    })
}

/// systemd 252 loses the address of a lease that comes during a restart, so `close` goes first.
pub(super) fn restart_dhcp(bridge: &str, close: Step) -> Handover {
    let release = vec![close, Step::run(&["networkctl", "reconfigure", bridge])];
    Handover { release, ..Handover::default() }
}

fn parse(text: &str) -> Ini {
    Ini::parse(&text.replace("\\\r\n", " ").replace("\\\n", " "))
}

/// The link's settings and the IP settings.
fn split(interface: &Interface, path: &Path, mut settings: Ini) -> Result<(Ini, Ini), Error> {
    let Interface { name, tap, .. } = interface;
    if let Some((key, value)) =
        settings.entries("Network").find(|entry| STACKING_KEYS.contains(&entry.0))
    {
        fail!("{} has {key}={value}, which closing {name} would cut off", path.display());
    }
    if path.file_name().is_some_and(|file| *file.to_string_lossy() <= *format!("00-{tap}.network"))
    {
        fail!("{} would be read before our files; rename it to begin with 10-", path.display());
    }
    settings.split_off(|section, _| section == "Match");
    let ip = settings.split_off(is_about_ip);
    Ok((settings, ip))
}

fn link_file(interface: &Interface) -> String {
    format!("/etc/systemd/network/00-{}-link.network", interface.tap)
}

fn is_about_ip(section: &str, key: &str) -> bool {
    ["Network", "Address", "Neighbor", "NextHop", "Route", "RoutingPolicyRule"].contains(&section)
        || section.starts_with("DHCP")
        || section.starts_with("IPv6")
        || (section == "Link" && key.ends_with("ForOnline"))
}

fn link_text(interface: &Interface, mut link: Ini) -> String {
    if let (None, Some(mtu)) = (link.get("Link", "MTUBytes"), interface.unusual_mtu()) {
        link.set("Link", "MTUBytes", mtu);
    }
    link.set("Link", "RequiredForOnline", "no");
    link.set("Network", "LinkLocalAddressing", "no");
    link.set("Network", "IPv6AcceptRA", "no");
    let matches = match interface.is_mac_permanent {
        // The TAP has the same MAC, and so may a VLAN or a bridge.
        true => format!("MACAddress={}\nDriver=!tun\nType=!vlan bridge", interface.mac),
        false => format!("Name={}", interface.name),
    };
    let header = header(&format!("{} keeps its link settings, with IP off.", interface.name));
    format!("{header}\n[Match]\n{matches}\n{link}")
}

fn tap_text(interface: &Interface, source: &Path, mut ip: Ini, uses_dhcp: bool) -> String {
    ip.map_values(|value| interface.renamed_in(value));
    ip.set("Network", "DHCP", if uses_dhcp { "ipv4" } else { "no" });
    // Long enough for the daemon to restart.
    ip.set("Network", "IgnoreCarrierLoss", "5s");
    // Peers accept only certified IPv6 addresses, and those that follow from the MAC.
    ip.remove("Network", "IPv6Token");
    ip.remove("Network", "IPv6StableSecretAddress");
    ip.set("Network", "IPv6LinkLocalAddressGenerationMode", "eui64");
    ip.set("Network", "IPv6PrivacyExtensions", "no");
    ip.set("IPv6AcceptRA", "Token", "eui64");
    ip.set("IPv6AcceptRA", "DHCPv6Client", "no");
    // The TAP's MTU follows the link's.
    ip.set("IPv6AcceptRA", "UseMTU", "no");
    ip.remove("DHCP", "UseMTU");
    ip.remove("DHCPv4", "UseMTU");
    let header = header(&format!("The IP settings of {}.", source.display()));
    format!("{header}\n[Match]\nName={}\n{ip}", interface.tap)
}

fn paused_text(tap: &str) -> String {
    format!("# In force while clld is paused.\n[Match]\nName={tap}\n\n[Network]\nDHCP=yes\n")
}
