//! Undoing a takeover.

use cll_linux::{Link, Netlink};
use ipnet::IpNet;

use super::{
    bridge_reconciler::{self, bridge_of},
    interface,
    record::{self, Record, refuse_second_daemon},
};
use crate::{
    error::Error,
    folder::{
        config::Config,
        paths::{CONFIG, Paths},
    },
};

/// Deletes the TAP, and gives `link` its settings and its plaintext back. Returns what could not be
/// restored.
pub(crate) fn give_back(
    netlink: &mut Netlink,
    paths: &Paths,
    link: Option<&Link>,
    record: &Record,
) -> Result<Vec<String>, Error> {
    let links = netlink.links()?;
    // An interface that was taken at a boot never had addresses. It gets the TAP's, so that a
    // remote host stays reachable.
    let inherits = record.is_from_boot && record.settings.addresses().next().is_none();
    let mut inherited = None;
    if let Some(tap) = record.tap(&links) {
        inherited = inherits.then(|| netlink.settings(tap)).transpose()?;
        delete_tap(netlink, &links, tap)?;
    }
    let mut lost = Vec::new();
    if let Some(link) = link {
        lost.extend(record.original_mtu.and_then(|mtu| netlink.set_mtu(link, mtu).err()));
        // An interface that is down takes no routes.
        lost.extend(netlink.set_up(link).err());
        let bridge =
            record.bridge.as_ref().and_then(|name| links.iter().find(|it| it.is_called(name)));
        lost.extend(bridge.and_then(|bridge| netlink.set_controller(link, Some(bridge)).err()));
        if let Some(settings) = &inherited {
            lost.extend(
                settings.addresses().filter_map(|own| netlink.add_address(link, own).err()),
            );
            lost.extend(netlink.adopt_routes(link, settings));
        }
        lost.extend(netlink.restore_settings(link, &record.settings));
    }
    remove_fences(netlink, &record.addresses)?;
    if let Some(link) = link {
        if !record.was_up && !record.is_from_boot {
            netlink.set_down(link)?;
        }
        remove_guards(netlink, &links, link, !record.had_qdisc)?;
    }
    Record::retire(paths)?;
    Ok(lost.iter().map(ToString::to_string).collect())
}

/// Opens an interface that has no live record. Returns what could not be restored.
pub(crate) fn open_without_record(
    netlink: &mut Netlink,
    paths: &Paths,
    link: &Link,
) -> Result<Vec<String>, Error> {
    let links = netlink.links()?;
    refuse_second_daemon(&links, &link.name, link.mac)?;
    let tap = record::tap_for(&links, &link.name, link.mac);
    tap.map_or(Ok(()), |tap| delete_tap(netlink, &links, tap))?;
    let bridge = tap.and_then(|tap| bridge_of(&links, tap));
    bridge.map_or(Ok(()), |bridge| netlink.set_controller(link, Some(bridge)))?;
    let config = Config::load(&paths.config.join(CONFIG));
    remove_fences(netlink, &config.map(|config| config.prefixed_addresses()).unwrap_or_default())?;
    remove_guards(netlink, &links, link, true)?;

    // No takeover has come since the boot, or it could not write the record and took nothing off.
    let is_after_boot = Record::load(paths)?.is_some();
    if bridge.is_some()
        || tap.is_none() && (is_after_boot || netlink.settings(link)?.addresses().next().is_some())
    {
        return Record::retire(paths).map(|()| Vec::new());
    }
    Ok(vec![format!(
        "{} is missing, so set the addresses and routes of {} by hand",
        Record::path(paths).display(),
        link.name
    )])
}

/// The fences outlive the guard and the TAP, if both were removed by other means.
pub(crate) fn clear_stale(netlink: &mut Netlink, paths: &Paths) -> Result<(), Error> {
    if let Ok(Some(record)) = Record::load(paths) {
        remove_fences(netlink, &record.addresses)?;
    }
    Record::retire(paths)
}

fn delete_tap(netlink: &mut Netlink, links: &[Link], tap: &Link) -> Result<(), Error> {
    bridge_reconciler::unpin_all(netlink, links, tap)?;
    Ok(netlink.delete(tap)?)
}

fn remove_fences(netlink: &mut Netlink, addresses: &[IpNet]) -> Result<(), Error> {
    Ok(addresses.iter().try_for_each(|address| netlink.remove_fence(address.trunc()))?)
}

fn remove_guards(
    netlink: &mut Netlink,
    links: &[Link],
    link: &Link,
    and_qdisc: bool,
) -> Result<(), Error> {
    let mut members = interface::members(links, link);
    Ok(members.try_for_each(|member| netlink.remove_guard(member, and_qdisc))?)
}
