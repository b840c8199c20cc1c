//! Everything that can be wrong before a start, found while the host is still untouched.

use std::{fs, os::unix::fs::PermissionsExt, time::SystemTime};

use cll_linux::{Link, Netlink};
use cll_pki::{Certificate, Mac, PrivateKey, Role, TrustBundle, VerifyError};
use cll_proto::{ConfigError, Credentials, OVERHEAD};
use tracing::warn;

use crate::{
    Error, Paths,
    config::Config,
    error::{InFile, fail},
    paths::{CONFIG, HOST_KEY},
};

const IPV6_MIN_MTU: u32 = 1280;

pub(super) fn load_credentials(paths: &Paths, config: &Config) -> Result<Credentials, Error> {
    let (certificate_file, key_file) = (paths.certificate(), paths.config.join(HOST_KEY));
    let trust = TrustBundle::load(&paths.trust())?;
    let certificate = Certificate::load(&certificate_file)?;
    let key = PrivateKey::load(&key_file)?;
    if fs::metadata(&key_file).in_file(&key_file)?.permissions().mode() & 0o077 != 0 {
        warn!("{0} is open to other users; run `chmod 600 {0}`", key_file.display());
    }

    match trust.verify(&certificate, Role::Host, SystemTime::now()) {
        // A clock that is behind will be set, and until then the interface must not stay open.
        Err(early @ VerifyError::NotYetValid { .. }) => {
            let at_start = trust.verify(&certificate, Role::Host, certificate.not_before());
            at_start.in_file(&certificate_file)?;
            warn!("{}: {early}", certificate_file.display());
        }
        verdict => _ = verdict.in_file(&certificate_file)?,
    }
    let credentials = match Credentials::new(certificate, key, trust) {
        Err(error @ ConfigError::KeyMismatch(_)) => Err(error).in_file(&key_file),
        other => other.in_file(&certificate_file),
    }?;
    if let Some(address) = config.addresses.iter().find(|address| !credentials.covers(address.ip()))
    {
        fail!(
            "{}: {} is not in {}; remove it, or issue a certificate that has it",
            paths.config.join(CONFIG).display(),
            address.ip(),
            certificate_file.display()
        );
    }
    Ok(credentials)
}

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

pub(super) fn check_link(
    netlink: &mut Netlink,
    paths: &Paths,
    config: &Config,
    link: &Link,
    certified: Mac,
) -> Result<(), Error> {
    let name = &link.name;
    let Some(mac) = link.mac.map(Mac) else {
        fail!("{name} is not an Ethernet interface; choose one that is")
    };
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
    if mac != certified {
        fail!(
            "{name} has the MAC {mac}, but {} is for {certified}; issue a certificate for {mac}, \
             or run `ip link set {name} address {certified}`",
            paths.certificate().display()
        );
    }
    refuse_second_daemon(netlink, link)?;
    if links.iter().any(|other| other.name == config.tap) {
        fail!("an interface {} exists already; set `tap` in {CONFIG} to another name", config.tap);
    }
    if let Some(address) = config.addresses.iter().find(|address| address.ip().is_ipv6()) {
        let disabled = fs::read_to_string("/proc/sys/net/ipv6/conf/default/disable_ipv6");
        if !disabled.is_ok_and(|value| value.trim() == "0") {
            fail!("IPv6 is off on this host; turn it on, or remove {address} from {CONFIG}");
        }
        let needed = IPV6_MIN_MTU + OVERHEAD as u32;
        if link.mtu < needed {
            fail!("{name} has an MTU of {}, but IPv6 needs {needed}; raise it", link.mtu);
        }
    }
    Ok(())
}

/// A daemon's TAP has the MAC of the interface under it, and ends with the daemon.
pub(crate) fn refuse_second_daemon(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    let is_its_tap =
        |other: &Link| other.is_tap && other.mac == link.mac && other.index != link.index;
    if let Some(tap) = netlink.links()?.into_iter().find(is_its_tap) {
        fail!("another clld serves {} as {}; use the --dir that it has", link.name, tap.name);
    }
    Ok(())
}
