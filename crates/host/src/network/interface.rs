//! Finding the raw interface, and what rules out protecting it.

use std::fs;

use cll_linux::{Link, LinkKind, Netlink};
use cll_pki::Mac;
use cll_proto::{ConfigError, OVERHEAD};
use ipnet::IpNet;

use crate::{
    error::{Error, ErrorKind, InFile, fail},
    folder::{
        config::{Config, MAX_LINK_MTU},
        paths::{CONFIG, Paths},
    },
};

const IPV6_MIN_MTU: u32 = 1280;

/// How to recognise the raw interface. It keeps its index when it is renamed, and its MAC or its
/// name when it is plugged in again.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Identity<'a> {
    /// The name that the administrator gave, and never one that the interface had in passing.
    pub(crate) name: &'a str,
    /// `None` for an interface such as a VLAN, whose MAC is also that of the one under it.
    pub(crate) mac: Option<[u8; 6]>,
    /// `None` if the interface has not been seen since the machine booted.
    pub(crate) index: Option<u32>,
}

impl Identity<'_> {
    pub(crate) fn find(self, links: &[Link]) -> Option<&Link> {
        let likeness = |link: &Link| {
            let (has_name, has_mac) = (link.is_called(self.name), link.mac == self.mac);
            [
                has_name && has_mac,
                Some(link.index) == self.index,
                has_mac && !link.is_stacked,
                has_name,
            ]
        };
        let ethernet = links.iter().filter(|link| link.mac.is_some());
        ethernet.filter(|link| likeness(link).contains(&true)).max_by_key(|link| likeness(link))
    }
}

/// The interfaces that need a guard for `link` to be closed: itself, and its ports. Linux hands
/// some frames to the stack on the port of a bridge or bond, past a guard on the bridge or bond.
pub(crate) fn members<'a>(links: &'a [Link], link: &'a Link) -> impl Iterator<Item = &'a Link> {
    [link].into_iter().chain(links.iter().filter(|port| port.controller == Some(link.index)))
}

pub(crate) fn find_link(netlink: &mut Netlink, name: &str) -> Result<Link, Error> {
    named(&netlink.links()?, name).cloned()
}

pub(super) fn named<'a>(links: &'a [Link], name: &str) -> Result<&'a Link, Error> {
    if let Some(link) = links.iter().find(|link| link.is_called(name)) {
        return Ok(link);
    }
    let ethernet = links.iter().filter(|link| link.mac.is_some()).take(16);
    let names: Vec<&str> = ethernet.map(|link| link.name.as_str()).collect();
    if names.is_empty() {
        fail!("there is no interface {name:?}, and this host has no Ethernet interface");
    }
    fail!("there is no interface {name:?}; choose from {}", names.join(", "))
}

/// `link` may be a port of `bridge`, and of nothing else.
pub(crate) fn check_kind(links: &[Link], link: &Link, bridge: Option<&str>) -> Result<(), Error> {
    let name = &link.name;
    if link.mac.is_none() {
        fail!("{name} is not an Ethernet interface; choose one that is");
    }
    match links.iter().find(|other| Some(other.index) == link.controller) {
        None => {}
        Some(above) if bridge.is_some_and(|bridge| above.is_called(bridge)) => {}
        Some(Link { kind: LinkKind::Bond { .. }, name: bond, .. }) => {
            fail!("{name} is a port of the bond {bond}; protect that instead")
        }
        Some(Link { kind: LinkKind::Bridge { .. }, name: other, .. }) => {
            fail!("{name} has become a port of {other}; restart clld to serve that bridge")
        }
        Some(other) => {
            fail!("{name} is a port of {}; take it out of that, or choose another", other.name)
        }
    }
    match link.kind {
        LinkKind::Bond { rewrites_macs: true, .. } => {
            fail!("{name} sends from several MACs; use the mode active-backup or 802.3ad")
        }
        LinkKind::Bond { monitors_by_arp: true, .. } => {
            fail!("{name} watches its ports by ARP, which the guard drops; use miimon")
        }
        LinkKind::Bond { .. } => Ok(()),
        LinkKind::Bridge { .. } => fail!("{name} is a bridge; give its port that leads to the LAN"),
        _ if link.takes_ports || members(links, link).nth(1).is_some() => {
            fail!("{name} takes ports and is no bond, so clld cannot serve it; choose another")
        }
        _ => Ok(()),
    }
}

/// Refuses a bridge on which a guest's MAC cannot be tied to one port.
pub(crate) fn check_bridge(bridge: &Link) -> Result<(), Error> {
    match bridge.kind {
        LinkKind::Bridge { filters_vlans: false } => Ok(()),
        LinkKind::Bridge { .. } => fail!(
            "{} filters VLANs, so one MAC may be behind several ports; use a bridge for each VLAN",
            bridge.name
        ),
        _ => fail!("{} is not a Linux bridge; correct `bridge` in {CONFIG}", bridge.name),
    }
}

pub(crate) fn check_mac(paths: &Paths, link: &Link, certified: Mac) -> Result<(), Error> {
    let (name, mac) = (&link.name, Mac(link.mac.unwrap_or_default()));
    if mac != certified {
        fail!(
            "{name} has the MAC {mac}, but {} is for {certified}; issue a certificate for {mac}, \
             or run `ip link set {name} address {certified}`",
            paths.certificate().display()
        );
    }
    Ok(())
}

pub(crate) fn check_ipv6(config: &Config) -> Result<(), Error> {
    if let Some(address) = config.addresses.iter().find(|address| address.ip().is_ipv6()) {
        let disabled = fs::read_to_string("/proc/sys/net/ipv6/conf/default/disable_ipv6");
        if !disabled.is_ok_and(|value| value.trim() == "0") {
            fail!("IPv6 is off on this host; turn it on, or remove {address} from {CONFIG}");
        }
    }
    Ok(())
}

/// How much of the MTU of the interface `name` the endpoint uses. Fails if that is too little for
/// the host's `addresses`.
pub(crate) fn usable_mtu(name: &str, mtu: u32, addresses: &[IpNet]) -> Result<u16, Error> {
    let needed = IPV6_MIN_MTU + OVERHEAD as u32;
    if mtu < needed && addresses.iter().any(|address| address.addr().is_ipv6()) {
        let message = format!("{name} has an MTU of {mtu}, but IPv6 needs {needed}; raise it");
        return Err(Error::of_kind(ErrorKind::MtuTooSmall, message));
    }
    Ok(mtu.min(MAX_LINK_MTU) as u16)
}

/// Says whether the endpoint objects to the interface `name` or to the config.
pub(crate) fn explain<T>(
    result: Result<T, ConfigError>,
    paths: &Paths,
    name: &str,
) -> Result<T, Error> {
    match result {
        Err(error @ ConfigError::MtuTooSmall { .. }) => {
            Err(Error::of_kind(ErrorKind::MtuTooSmall, format_args!("{name}: {error}")))
        }
        other => other.in_file(&paths.config.join(CONFIG)),
    }
}
