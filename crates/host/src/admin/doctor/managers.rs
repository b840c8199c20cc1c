//! Programs that would put addresses back on the raw interface.

use std::{fs, path::Path};

use cll_linux::{Link, Netlink};

/// Each one that manages `link`, with the way to stop it.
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
            device.lines().any(|line| line == "managed=true").then(|| {
                format!(
                    "NetworkManager manages {name}; run `nmcli device set {name} managed no`, and \
                     add it to unmanaged-devices in NetworkManager.conf"
                )
            })
        }
        "systemd-network" => {
            let state = read(&format!("root/run/systemd/netif/links/{index}"))?;
            state.lines().any(|line| line.starts_with("ADMIN_STATE=configur")).then(|| {
                format!(
                    "systemd-networkd manages {name}; set Unmanaged=yes under [Link] in its \
                     .network file, and run `networkctl reload`"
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
