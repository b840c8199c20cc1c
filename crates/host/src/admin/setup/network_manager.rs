//! NetworkManager. The interface gets a copy of its profile, with IP off and the highest priority,
//! so it keeps its MTU, Wi-Fi and 802.1X. The TAP gets a profile with the IP settings.
//!
//! NetworkManager ignores a TAP's carrier. So two dispatcher scripts take the TAP's profile up and
//! down with the interface's, which lets another network take over and checks the lease on return.

use std::path::Path;

use super::{
    ini::Ini,
    plan::{Handover, Interface, PauseSteps, Step, header},
};
use crate::{Error, error::fail};

const PROFILES: &str = "/etc/NetworkManager/system-connections";
const SCRIPTS: &str = "/etc/NetworkManager/dispatcher.d";
/// The keys of `[connection]` that belong with the addresses.
const IP_KEYS: [&str; 6] = ["zone", "mdns", "llmnr", "dns-over-tls", "metered", "secondaries"];
/// The keys of `[connection]` that name a port's bridge, in their old and new spelling.
const PORT_KEYS: [&str; 4] = ["master", "slave-type", "controller", "port-type"];
/// NetworkManager's "infinity". A profile that gave up would stay down until the link changed.
const DHCP_TIMEOUT: i32 = i32::MAX;

#[derive(Debug, Clone, Copy)]
enum Profile {
    Link,
    Tap,
    Paused,
}

impl Profile {
    fn uuid(self, interface: &Interface) -> String {
        let mac = interface.mac.to_string().replace(':', "");
        format!("c11d000{}-0000-8000-8000-{mac}", self as u8)
    }

    fn id(self, interface: &Interface) -> String {
        interface.tap.clone() + ["-link", "-protected", "-paused"][self as usize]
    }

    fn path(self, interface: &Interface) -> String {
        format!("{PROFILES}/{}.nmconnection", self.id(interface))
    }

    fn write(self, interface: &Interface, purpose: &str, mut settings: Ini) -> Step {
        settings.set("connection", "id", self.id(interface));
        settings.set("connection", "uuid", self.uuid(interface));
        Step::write(self.path(interface), 0o600, format!("{}{settings}", header(purpose)))
    }
}

/// `text` is the keyfile at `path`, of the profile that is active on the interface.
pub(super) fn plan(interface: &Interface, path: &Path, text: &str) -> Result<Handover, Error> {
    let (name, source) = (&*interface.name, path.display());
    let mut link = Ini::parse(text);
    let is_wifi = is_wifi(path, &link)?;
    let ip = link.split_off(|section, key| {
        ["ipv4", "ipv6", "proxy"].contains(&section)
            || (section == "connection" && IP_KEYS.contains(&key))
    });
    let addresses = ip.entries("ipv4").chain(ip.entries("ipv6"));
    let addresses = addresses.filter(|entry| entry.0.starts_with("address"));
    let addresses =
        addresses.filter_map(|entry| entry.1.split(['/', ',', ';']).next()?.parse().ok()).collect();
    let uses_dhcp = ip.get("ipv4", "method").is_none_or(|method| method == "auto");

    let [link_uuid, tap_uuid, paused_uuid] =
        [Profile::Link, Profile::Tap, Profile::Paused].map(|profile| profile.uuid(interface));
    let tap_up = format!("nmcli --wait 0 connection up {tap_uuid}");
    let tap_down = format!("nmcli --wait 0 connection down {tap_uuid}");
    let script = |folder: &str, action: &str, command: &str| {
        let header = header(&format!("{}'s profile follows {name}'s.", interface.tap));
        let test = format!(r#"[ "$2 $CONNECTION_UUID" = "{action} {link_uuid}" ] || exit 0"#);
        let path = format!("{SCRIPTS}/{folder}50-{}", interface.tap);
        Step::write(path, 0o755, format!("#!/bin/sh\n{header}{test}\n{command} || true\n"))
    };
    let mut files = vec![
        Profile::Link.write(
            interface,
            &format!("{source}, with IP off."),
            link_profile(interface, link, is_wifi),
        ),
        Profile::Tap.write(
            interface,
            &format!("The IP settings of {source}."),
            tap_profile(interface, ip, is_wifi),
        ),
        Profile::Paused.write(
            interface,
            "Active while clld is paused.",
            on_tap(interface, Ini::parse("[ipv4]\nmethod=auto\n[ipv6]\nmethod=auto"), is_wifi),
        ),
    ];
    if is_wifi {
        let purpose = format!("{name} keeps its certified MAC while it scans.");
        files.push(write_device_setting(
            interface,
            &purpose,
            name,
            "wifi.scan-rand-mac-address=no",
        ));
    }
    // Before "up", so that NetworkManager-wait-online waits for the TAP too.
    let scripts = [script("pre-up.d/", "pre-up", &tap_up), script("", "down", &tap_down)];
    let down = |uuid: &str| Step::attempt(&["nmcli", "connection", "down", uuid]);
    let tap_up_with_link = format!(
        "nmcli -g UUID connection show --active | grep -qx {link_uuid} || exit 0; {tap_up}"
    );
    let tap_up_with_link = Step::run(&["sh", "-c", &tap_up_with_link]);
    // On another Wi-Fi network the interface has a profile that is not ours, with IP on.
    let ip_off = ["ipv4.method", "disabled", "ipv6.method", "disabled"];
    let ip_off = Step::attempt(&[&["nmcli", "device", "modify", name][..], &ip_off].concat());
    Ok(Handover {
        addresses,
        uses_dhcp,
        release: [&files[..], &reload(), &[link_up(interface)]].concat(),
        // Only now, or NetworkManager would make the TAP itself.
        activate: [scripts.to_vec(), vec![tap_up_with_link.clone()]].concat(),
        deactivate: [removals(&scripts), vec![down(&tap_uuid), down(&paused_uuid)]].concat(),
        restore: [&removals(&files)[..], &reload(), &[connect(name)]].concat(),
        pause: PauseSteps {
            before_pause: [is_wifi.then_some(ip_off), Some(down(&tap_uuid))]
                .into_iter()
                .flatten()
                .collect(),
            after_pause: vec![Step::run(&[
                "nmcli",
                "--wait",
                "0",
                "connection",
                "up",
                &paused_uuid,
            ])],
            after_resume: vec![down(&paused_uuid), tap_up_with_link],
        },
    })
}

/// Gives a bridge's port a copy of its profile that names no bridge. `path` and `text` are as for
/// [`plan`].
pub(super) fn plan_port(
    interface: &Interface,
    bridge: &str,
    path: &Path,
    text: &str,
) -> Result<Handover, Error> {
    let mut link = Ini::parse(text);
    let is_wifi = is_wifi(path, &link)?;
    link.split_off(|section, key| {
        section == "bridge-port" || (section == "connection" && PORT_KEYS.contains(&key))
    });
    let purpose = format!("{}, off its bridge.", path.display());
    let profile = Profile::Link.write(interface, &purpose, link_profile(interface, link, is_wifi));
    let purpose = format!("{bridge} gets its profile even if the daemon has added a port first.");
    let files =
        [profile, write_device_setting(interface, &purpose, bridge, "keep-configuration=no")];
    Ok(Handover {
        release: [&files[..], &reload(), &[link_up(interface)]].concat(),
        restore: [&removals(&files)[..], &reload(), &[connect(&interface.name)]].concat(),
        ..Handover::default()
    })
}

/// NetworkManager restarts the client only if an IP setting changes. The change is not saved.
pub(super) fn restart_dhcp(device: &str) -> Handover {
    let set_timeout = |seconds: i32| {
        Step::run(&["nmcli", "device", "modify", device, "ipv4.dhcp-timeout", &seconds.to_string()])
    };
    let activate = vec![set_timeout(DHCP_TIMEOUT - 1), set_timeout(DHCP_TIMEOUT)];
    Handover { activate, ..Handover::default() }
}

/// Fails unless the `profile` at `path` is for Wi-Fi or Ethernet.
fn is_wifi(path: &Path, profile: &Ini) -> Result<bool, Error> {
    let source = path.display();
    match profile.get("connection", "type") {
        Some("ethernet" | "802-3-ethernet") => Ok(false),
        Some("wifi" | "802-11-wireless") => Ok(true),
        Some(other) => {
            fail!("{source} is a {other} profile; only Ethernet and Wi-Fi can be set up")
        }
        None => fail!("{source} is not a keyfile; convert it with `nmcli connection migrate`"),
    }
}

fn write_device_setting(interface: &Interface, purpose: &str, device: &str, setting: &str) -> Step {
    let (tap, header) = (&interface.tap, header(purpose));
    let text = format!("{header}[device-{tap}]\nmatch-device=interface-name:{device}\n{setting}\n");
    Step::write(format!("/etc/NetworkManager/conf.d/50-{tap}.conf"), 0o644, text)
}

fn reload() -> [Step; 2] {
    [
        Step::run(&["nmcli", "general", "reload", "conf"]),
        Step::run(&["nmcli", "connection", "reload"]),
    ]
}

fn link_up(interface: &Interface) -> Step {
    let uuid = Profile::Link.uuid(interface);
    Step::run(&["nmcli", "connection", "up", &uuid, "ifname", &interface.name])
}

/// It picks the best of the earlier profiles, even one that does not connect by itself.
fn connect(device: &str) -> Step {
    Step::attempt(&["nmcli", "--wait", "0", "device", "connect", device])
}

fn removals(writes: &[Step]) -> Vec<Step> {
    writes.iter().filter_map(Step::written_path).map(Step::remove).collect()
}

fn link_profile(interface: &Interface, mut profile: Ini, is_wifi: bool) -> Ini {
    profile.split_off(|section, key| {
        [".nmmeta", "match"].contains(&section)
            || (section == "connection" && ["timestamp", "interface-name"].contains(&key))
    });
    // A section has two names, and NetworkManager reads only one of them.
    let [short, long] =
        if is_wifi { ["wifi", "802-11-wireless"] } else { ["ethernet", "802-3-ethernet"] };
    let section = if profile.entries(long).next().is_some() { long } else { short };
    if interface.is_mac_permanent {
        profile.set(section, "mac-address", interface.mac);
    } else {
        profile.set("connection", "interface-name", &interface.name);
    }
    profile.set(section, "cloned-mac-address", interface.mac);
    if let Some(mtu) = interface.unusual_mtu() {
        profile.set(section, "mtu", mtu);
    }
    profile.set("connection", "autoconnect", true);
    profile.set("connection", "autoconnect-priority", 999);
    profile.set("ipv4", "method", "disabled");
    profile.set("ipv6", "method", "disabled");
    profile
}

fn tap_profile(interface: &Interface, mut ip: Ini, is_wifi: bool) -> Ini {
    ip.map_values(|value| interface.renamed_in(value));
    // Peers accept only certified IPv6 addresses, and those that follow from the MAC.
    ip.remove("ipv6", "token");
    ip.set("ipv6", "addr-gen-mode", "eui64");
    ip.set("ipv6", "ip6-privacy", 0);
    on_tap(interface, ip, is_wifi)
}

fn on_tap(interface: &Interface, mut profile: Ini, is_wifi: bool) -> Ini {
    profile.set("connection", "type", "tun");
    profile.set("connection", "interface-name", &interface.tap);
    profile.set("connection", "autoconnect", false);
    // NetworkManager takes the TAP only if these say how the daemon made it.
    profile.set("tun", "mode", 2);
    profile.set("tun", "owner", 0);
    profile.set("tun", "vnet-hdr", true);
    profile.set("tun", "multi-queue", true);
    profile.set("ethernet", "cloned-mac-address", "preserve");
    for family in ["ipv4", "ipv6"] {
        if profile.get(family, "method").is_none() {
            profile.set(family, "method", "auto");
        }
        // A TAP's routes would otherwise rank between Ethernet's and Wi-Fi's.
        if profile.get(family, "route-metric").is_none_or(|metric| metric == "-1") {
            profile.set(family, "route-metric", if is_wifi { 600 } else { 100 });
        }
    }
    profile.set("ipv4", "dhcp-timeout", DHCP_TIMEOUT);
    profile
}
