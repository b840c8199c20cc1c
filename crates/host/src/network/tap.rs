//! Making the TAP, or bringing one that exists already up to date.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
};

use cll_linux::{Link, Netlink, Tap};
use cll_pki::Mac;
use tracing::warn;

use crate::{error::Error, folder::config::Config};

const IGNORE_ROUTES: &str = "ignore_routes_with_linkdown";

/// Each with its family and value.
const SYSCTLS: [(&str, &str, &str); 5] = [
    // By default a router's ARP request has the packet's source address, which peers refuse.
    ("ipv4", "arp_announce", "2"),
    // Removing an address of ours must not take other programs' addresses with it.
    ("ipv4", "promote_secondaries", "1"),
    // While no daemon runs the TAP has no carrier, and its traffic must take no other route.
    ("ipv4", IGNORE_ROUTES, "0"),
    ("ipv6", IGNORE_ROUTES, "0"),
    // Peers accept only certified addresses and those that follow from the MAC.
    ("ipv6", "use_tempaddr", "0"),
];

/// Switches the TAP's carrier, and with it whether its routes count.
///
/// The TAP lacks a carrier both when the cable is out and when the daemon has ended. Only in the
/// first case may another interface, such as Wi-Fi, take over its routes. The sysctl files stay
/// open, since the confined daemon could not open them again.
#[derive(Debug)]
pub(super) struct Carrier(Vec<File>);

impl Carrier {
    pub(super) fn open(tap: &Link) -> Self {
        let open = |family| File::options().write(true).open(sysctl(family, tap, IGNORE_ROUTES));
        // `set_sysctls` has warned of any file that should be there and cannot be written.
        Self(["ipv4", "ipv6"].into_iter().flat_map(open).collect())
    }

    pub(super) fn set(&self, netlink: &mut Netlink, tap: &Link, is_on: bool) -> Result<(), Error> {
        // First, since only the change of the carrier flushes the kernel's route cache.
        for file in &self.0 {
            let _ = file.write_at(if is_on { b"0" } else { b"1" }, 0);
        }
        Ok(netlink.set_carrier(tap, is_on)?)
    }
}

/// Whether a process has a queue of `tap`.
pub(super) fn is_held(tap: &Link) -> bool {
    tap.has_carrier || tap.held_queues > 0
}

/// Opens the TAP's queues. An `existing` TAP keeps its flags.
pub(super) fn open(
    netlink: &mut Netlink,
    existing: Option<&Link>,
    config: &Config,
    is_multi_queue: bool,
    (mac, mtu): (Mac, u32),
) -> Result<(Vec<Tap>, Link), Error> {
    if let Some(old) = existing {
        let is_named = old.name == config.tap || netlink.rename(old, &config.tap).is_ok();
        if !is_named || old.mac != Some(mac.0) {
            reconfigure(netlink, old, &config.tap, mac, mtu)?;
        }
    }
    let queues = attach(config, is_multi_queue)?;
    let created = netlink.link(&config.tap)?;
    netlink.configure(&created, mac.0, mtu)?;
    let tap = netlink.link(&config.tap)?;
    set_sysctls(&tap);
    Ok((queues, tap))
}

/// Sets `tap` down for the change, and then gives it its settings back. Nothing else renews its
/// link-local address, or lets a kernel before 6.2 rename it.
pub(super) fn reconfigure(
    netlink: &mut Netlink,
    tap: &Link,
    name: &str,
    mac: Mac,
    mtu: u32,
) -> Result<(), Error> {
    let settings = netlink.settings(tap)?;
    netlink.set_down(tap)?;
    let changed = netlink.rename(tap, name).and_then(|()| netlink.configure(tap, mac.0, mtu));
    netlink.set_up(tap)?;
    netlink.restore_settings(tap, &settings).iter().for_each(|lost| warn!("{lost}"));
    Ok(changed?)
}

fn attach(config: &Config, is_multi_queue: bool) -> Result<Vec<Tap>, Error> {
    let (name, workers) = (&config.tap, config.workers());
    let queues = match (is_multi_queue, config.offload) {
        (true, offload) => Tap::multi_queue(name, workers, offload),
        (false, true) => Tap::with_offloads(name, workers),
        (false, false) => return Ok(vec![Tap::plain(name)?]),
    };
    match queues {
        Ok(queues) => {
            if queues.len() < usize::from(workers) {
                warn!("{name} was made for one worker; to have more, run `clld down` once");
            }
            Ok(queues)
        }
        Err(refusal) => {
            let tap = Tap::plain(name)?;
            warn!("{refusal}; going on without offloads, which is slower");
            Ok(vec![tap])
        }
    }
}

fn set_sysctls(tap: &Link) {
    for (family, key, value) in SYSCTLS {
        let path = sysctl(family, tap, key);
        match fs::write(&path, value) {
            Err(error) if family == "ipv6" && error.kind() == ErrorKind::NotFound => {}
            Err(error) => warn!("cannot set {path} to {value}: {error}; set it by hand"),
            Ok(()) => {}
        }
    }
}

fn sysctl(family: &str, tap: &Link, key: &str) -> String {
    format!("/proc/sys/net/{family}/conf/{}/{key}", tap.name)
}
