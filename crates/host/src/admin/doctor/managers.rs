//! Programs that would put addresses back on the raw interface.

use std::{fs, path::Path};

use cll_linux::{Link, Netlink};

/// Each program that configures IP on `link`, with the way to stop that. A manager may keep the
/// interface with IP off, and has to for Wi-Fi and 802.1X.
pub(super) fn on(link: &Link) -> Vec<String> {
    let own_network = fs::read_link("/proc/thread-self/ns/net").ok();
    let links = Netlink::open().and_then(|mut netlink| netlink.links()).unwrap_or_default();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    let here =
        processes.filter(|process| fs::read_link(process.join("ns/net")).ok() == own_network);
    let mut found: Vec<String> =
        here.filter_map(|process| examine(&process, link, &links)).collect();
    found.sort();
    found.dedup();
    found
}

fn examine(process: &Path, link: &Link, links: &[Link]) -> Option<String> {
    let read = |file: &str| {
        Some(String::from_utf8_lossy(&fs::read(process.join(file)).ok()?).into_owned())
    };
    let Link { name, index, .. } = link;
    // The kernel keeps 15 bytes of a program's name.
    match read("comm")?.trim_end() {
        "NetworkManager" => {
            let device = read(&format!("root/run/NetworkManager/devices/{index}"))?;
            let uuid = device.lines().find_map(|line| line.strip_prefix("connection-uuid="));
            let is_managed = device.lines().any(|line| line == "managed=true");
            // Without a profile, NetworkManager would make one with DHCP for a wired interface.
            let has_ip = match uuid {
                Some(uuid) => !profile(process, uuid).is_some_and(|text| has_ip_off(&text)),
                None => !Path::new("/sys/class/net").join(name).join("wireless").exists(),
            };
            (is_managed && has_ip).then(|| {
                format!(
                    "NetworkManager configures IP on {name}; run `clld setup`, or `nmcli connection \
                     modify {} ipv4.method disabled ipv6.method disabled` and activate it again",
                    uuid.unwrap_or("PROFILE")
                )
            })
        }
        "systemd-network" => {
            let state = read(&format!("root/run/systemd/netif/links/{index}"))?;
            let is_managed = state.lines().any(|line| line.starts_with("ADMIN_STATE=configur"));
            let file = state.lines().find_map(|line| line.strip_prefix("NETWORK_FILE="));
            let text = file.and_then(|file| read(&format!("root{}", file.trim_matches('"'))));
            (is_managed && text.is_none_or(|text| network_file_has_ip(&text))).then(|| {
                format!(
                    "systemd-networkd configures IP on {name}; run `clld setup`, or take DHCP= and \
                     Address= out of its .network file and run `networkctl reload`"
                )
            })
        }
        program @ ("dhclient" | "dhcpcd" | "udhcpc" | "busybox") => {
            let client = dhcp_client(program, &read("cmdline")?, name, links)?;
            Some(format!("{client} serves {name}; stop it, and start it on the TAP instead"))
        }
        _ => None,
    }
}

/// The text of the profile with this `uuid`, as the NetworkManager `process` sees it.
fn profile(process: &Path, uuid: &str) -> Option<String> {
    let folders = ["run", "etc", "usr/lib"]
        .map(|root| process.join("root").join(root).join("NetworkManager/system-connections"));
    let files = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut texts = files.flat_map(|file| fs::read_to_string(file.path()));
    texts.find(|text| settings(text).any(|setting| setting == ("connection", "uuid", uuid)))
}

/// The profile of a bridge's or bond's port has no IP settings.
fn has_ip_off(profile: &str) -> bool {
    let is_port = settings(profile)
        .any(|setting| matches!(setting, ("connection", "master" | "controller", _)));
    is_port
        || ["ipv4", "ipv6"].into_iter().all(|family| {
            settings(profile).any(|(section, key, value)| {
                (section, key) == (family, "method") && ["disabled", "ignore"].contains(&value)
            })
        })
}

fn network_file_has_ip(text: &str) -> bool {
    settings(text).any(|(_, key, value)| match key {
        "DHCP" => !["no", "none", "false", "off", "0"].contains(&value),
        "Address" | "Gateway" => !value.is_empty(),
        _ => false,
    })
}

/// The section, key and value of each line of an INI file.
fn settings(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut section = "";
    text.lines().map(str::trim).filter_map(move |line| {
        section = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(section);
        line.split_once('=').map(|(key, value)| (section, key.trim(), value.trim()))
    })
}

/// The DHCP client that this command runs on the interface `name`, if any.
fn dhcp_client<'a>(program: &'a str, command: &str, name: &str, links: &[Link]) -> Option<&'a str> {
    // dhcpcd rewrites its command line, with spaces.
    let words: Vec<&str> = command.split(['\0', ' ', '=']).collect();
    let names = |name: &str| {
        words.iter().any(|word| *word == name || word.strip_prefix("-i") == Some(name))
    };
    let names_none = !links.iter().any(|link| names(&link.name));
    let (client, serves_unnamed) = match program {
        "busybox" if !words.contains(&"udhcpc") => return None,
        "busybox" | "udhcpc" => ("udhcpc", name == "eth0"),
        // Once it runs, it has a helper that names each interface that it serves.
        "dhcpcd" => (program, !command.starts_with("dhcpcd: ")),
        _ => (program, true),
    };
    (names(name) || (names_none && serves_unnamed)).then_some(client)
}
