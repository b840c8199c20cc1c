//! What can be wrong with an interface, found while the host is still untouched.

use std::fs;

use cll_linux::{Link, Netlink};
use cll_pki::Mac;
use cll_proto::{ConfigError, Credentials, Endpoint, OVERHEAD};

use crate::{
    Error, Paths,
    config::Config,
    error::{InFile, fail},
    paths::CONFIG,
};

const IPV6_MIN_MTU: u32 = 1280;

/// The most that a frame's 16-bit length fields leave room for.
const MAX_LINK_MTU: u32 = 65_000;

pub(crate) fn find_link(netlink: &mut Netlink, name: &str) -> Result<Link, Error> {
    let links = netlink.links()?;
    if let Some(link) = links.iter().find(|link| link.name == name) {
        return Ok(link.clone());
    }
    let ethernet = links.iter().filter(|link| link.mac.is_some()).take(16);
    let names: Vec<&str> = ethernet.map(|link| link.name.as_str()).collect();
    if names.is_empty() {
        fail!("there is no interface {name:?}, and this host has no Ethernet interface");
    }
    fail!("there is no interface {name:?}; choose from {}", names.join(", "))
}

pub(crate) fn check_kind(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    let name = &link.name;
    if link.mac.is_none() {
        fail!("{name} is not an Ethernet interface; choose one that is");
    }
    let links = netlink.links()?;
    // Linux hands some of a bridge's frames to the stack on the port, past a guard on the bridge.
    if let Some(controller) = links.iter().find(|other| Some(other.index) == link.controller) {
        fail!("{name} is a port of {}; take it out of that, or choose another", controller.name);
    }
    if let Some(port) = links.iter().find(|other| other.controller == Some(link.index)) {
        fail!(
            "{name} has ports, such as {}, which would stay open; choose a plain interface",
            port.name
        );
    }
    Ok(())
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

/// Tells `config` the link's MTU, if that is enough for its addresses.
pub(crate) fn fit_mtu(config: &mut Config, link: &Link) -> Result<(), Error> {
    let needed = IPV6_MIN_MTU + OVERHEAD as u32;
    if link.mtu < needed && config.addresses.iter().any(|address| address.ip().is_ipv6()) {
        fail!("{} has an MTU of {}, but IPv6 needs {needed}; raise it", link.name, link.mtu);
    }
    config.protocol.link_mtu = link.mtu.min(MAX_LINK_MTU) as u16;
    Ok(())
}

pub(crate) fn new_endpoint(
    paths: &Paths,
    config: &Config,
    credentials: Credentials,
    link: &Link,
) -> Result<Endpoint, Error> {
    blame(
        Endpoint::new(crate::daemon::read_clocks(), config.protocol.clone(), credentials),
        paths,
        link,
    )
}

/// Names the interface or the file that the endpoint objects to.
pub(crate) fn blame<T>(
    verdict: Result<T, ConfigError>,
    paths: &Paths,
    link: &Link,
) -> Result<T, Error> {
    match verdict {
        Err(error @ ConfigError::MtuTooSmall { .. }) => fail!("{}: {error}", link.name),
        other => other.in_file(&paths.config.join(CONFIG)),
    }
}
