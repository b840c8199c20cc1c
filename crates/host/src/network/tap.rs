//! Making the TAP, or bringing the one that an earlier daemon left up to date.

use std::{fs, io::ErrorKind};

use cll_linux::{Link, Netlink, Tap};
use tracing::warn;

use crate::{Error, config::Config};

/// Each with its family and value.
const SYSCTLS: [(&str, &str, &str); 5] = [
    // By default a router asks for a neighbour from the packet's source, which peers refuse.
    ("ipv4", "arp_announce", "2"),
    // Removing an address of ours must not take others' with it.
    ("ipv4", "promote_secondaries", "1"),
    // While no daemon runs the TAP has no carrier, and its traffic must take no other way.
    ("ipv4", "ignore_routes_with_linkdown", "0"),
    ("ipv6", "ignore_routes_with_linkdown", "0"),
    // Peers accept only certified addresses and those that follow from the MAC.
    ("ipv6", "use_tempaddr", "0"),
];

pub(super) fn open(
    netlink: &mut Netlink,
    existing: Option<&Link>,
    raw: &Link,
    config: &Config,
    mtu: u32,
) -> Result<(Vec<Tap>, Link), Error> {
    let mac = raw.mac.unwrap_or_default();
    if let Some(old) = existing {
        let is_named = old.name == config.tap || netlink.rename(old, &config.tap).is_ok();
        // Only setting it down renews the link-local address, or lets an old kernel rename it.
        if !is_named || old.mac != raw.mac {
            let settings = netlink.settings(old)?;
            netlink.set_down(old)?;
            let changed =
                netlink.rename(old, &config.tap).and_then(|()| netlink.configure(old, mac, mtu));
            netlink.set_up(old)?;
            netlink.restore_settings(old, &settings).iter().for_each(|lost| warn!("{lost}"));
            changed?;
        }
    }
    let queues = attach(config)?;
    let link = netlink.link(&config.tap)?;
    netlink.configure(&link, mac, mtu)?;
    for (family, key, value) in SYSCTLS {
        let path = format!("/proc/sys/net/{family}/conf/{}/{key}", config.tap);
        match fs::write(&path, value) {
            Err(error) if family == "ipv6" && error.kind() == ErrorKind::NotFound => {}
            Err(error) => warn!("cannot set {path} to {value}: {error}; set it by hand"),
            Ok(()) => {}
        }
    }
    Ok((queues, link))
}

fn attach(config: &Config) -> Result<Vec<Tap>, Error> {
    match config.offload.then(|| Tap::with_offloads(&config.tap, config.workers())) {
        Some(Ok(queues)) => {
            if queues.len() < config.workers().into() {
                warn!("{} was made for one worker; to have more, run `clld down` once", config.tap);
            }
            Ok(queues)
        }
        Some(Err(refusal)) => {
            let tap = Tap::plain(&config.tap)?;
            warn!("{refusal}; going on without offloads, which is slower");
            Ok(vec![tap])
        }
        None => Ok(vec![Tap::plain(&config.tap)?]),
    }
}
