//! Keeps the TAP in the raw interface's place on a bridge, and each guest's MAC on its own port.

use std::{collections::BTreeSet, time::Instant};

use cll_linux::{BridgeEntry, Link, LinkKind, Netlink};
use cll_pki::Mac;
use cll_proto::ETHERTYPE;

use super::{
    bindings::{self, Bindings},
    interface,
    repair_limit::RepairLimit,
    wanted::Wanted,
};
use crate::{
    error::{Error, fail},
    findings::{Finding, Kind},
};

const REPAIRS_PER_PERIOD: u32 = 20;
const MAX_UNCERTIFIED: usize = 256;

/// The bridge after one pass.
#[derive(Debug, Clone, Default)]
pub(crate) struct BridgeState {
    pub(crate) link: Option<Link>,
    pub(crate) bindings: Bindings,
    /// Whether any port has no certified guest.
    pub(crate) has_other_ports: bool,
    /// The MACs without a certificate that have sent lately, each with its port.
    pub(crate) uncertified: Vec<(Mac, String)>,
}

#[derive(Debug)]
pub(super) struct BridgeReconciler {
    name: String,
    /// The index of the bridge whose MAC we have set, so that it no longer follows its ports.
    pinned: Option<u32>,
    repairs: RepairLimit,
}

impl BridgeReconciler {
    pub(super) fn new(name: String) -> Self {
        Self { name, pinned: None, repairs: RepairLimit::new(REPAIRS_PER_PERIOD) }
    }

    /// After an error the link must not be used, since a guest's frames might pass for another's.
    pub(super) fn reconcile(
        &mut self,
        netlink: &mut Netlink,
        wanted: &Wanted,
        (raw, tap): (Option<u32>, u32),
    ) -> Result<(BridgeState, Vec<Finding>), Error> {
        let (links, name) = (netlink.links()?, &self.name);
        let with_index = |index| links.iter().find(|link| link.index == index);
        let Some(tap) = with_index(tap) else { return Ok(Default::default()) };
        let Some(bridge) = links.iter().find(|link| link.is_called(name)) else {
            fail!(
                "there is no bridge {name}; make it, or run `clld down` and start again without it"
            );
        };
        interface::check_bridge(bridge)?;
        if !cll_linux::has_checksum_offload(tap) {
            // The kernel would then write checksums wherever a guest says, after the source filter.
            fail!(
                "without checksum offload on {0} a guest could forge its MAC; run `ethtool -K {0} tx on`",
                tap.name
            );
        }

        let is_port = |link: &&Link| link.controller == Some(bridge.index);
        let ports = links
            .iter()
            .filter(is_port)
            .filter(|port| ![raw, Some(tap.index)].contains(&Some(port.index)));
        let ports: Vec<&Link> = ports.collect();
        let earlier =
            netlink.source_bindings(tap)?.into_iter().map(|(mac, port)| (Mac(mac), port)).collect();
        let (bindings, mut findings) =
            bindings::choose(&wanted.guests, &ports, &earlier, |port| netlink.peer_mac(port));
        let rules: Vec<_> = bindings.iter().map(|(mac, port)| (mac.0, port.clone())).collect();
        netlink.filter_sources(tap, wanted.mac.0, ETHERTYPE, &rules)?;
        self.take_place(
            netlink,
            (bridge, wanted.mac),
            raw.and_then(with_index).filter(is_port),
            tap,
        )?;

        let entries = netlink.bridge_entries(bridge)?;
        pin(netlink, &ports, &entries, (&earlier, &bindings))?;
        let (uncertified, misplaced) = unbound_senders(wanted, &ports, &entries, &bindings);
        findings.extend(misplaced);
        let bound: BTreeSet<&String> = bindings.values().collect();
        let has_other_ports = ports.len() > bound.len();
        Ok((
            BridgeState { link: Some(bridge.clone()), bindings, has_other_ports, uncertified },
            findings,
        ))
    }

    /// `raw` is given if the raw interface is a port of the bridge.
    fn take_place(
        &mut self,
        netlink: &mut Netlink,
        (bridge, mac): (&Link, Mac),
        raw: Option<&Link>,
        tap: &Link,
    ) -> Result<(), Error> {
        let needs_mac = self.pinned != Some(bridge.index) || bridge.mac != Some(mac.0);
        let needs_tap = tap.controller != Some(bridge.index);
        if (needs_mac || needs_tap || raw.is_some()) && !self.repairs.allows(Instant::now()) {
            fail!(
                "another program keeps changing the ports or the MAC of {}; stop it",
                bridge.name
            );
        }
        if needs_mac {
            netlink.set_mac(bridge, mac.0)?;
            self.pinned = Some(bridge.index);
        }
        raw.map_or(Ok(()), |raw| netlink.set_controller(raw, None))?;
        if needs_tap {
            netlink.set_controller(tap, Some(bridge))?;
        }
        Ok(())
    }
}

/// Fixes each guest's entry in the bridge's table, or a forged source would draw its frames away.
fn pin(
    netlink: &mut Netlink,
    ports: &[&Link],
    entries: &[BridgeEntry],
    (earlier, bindings): (&Bindings, &Bindings),
) -> Result<(), Error> {
    let port_called = |name: &String| ports.iter().find(|port| port.name == *name);
    for (mac, port) in earlier.iter().filter(|(mac, port)| bindings.get(mac) != Some(port)) {
        port_called(port).map_or(Ok(()), |port| netlink.unpin_from_port(port, mac.0))?;
    }
    for (&Mac(mac), port) in
        bindings.iter().filter_map(|(mac, port)| Some((mac, port_called(port)?)))
    {
        if !entries.contains(&BridgeEntry { mac, port: port.index, is_pinned: true }) {
            // A port that has just left the bridge takes no entry, and causes another pass.
            netlink.pin_to_port(port, mac).or_else(|error| match netlink.link(&port.name) {
                Ok(now) if now.controller == port.controller => Err(error),
                _ => Ok(()),
            })?;
        }
    }
    Ok(())
}

/// The MACs that send and are cut off: those without a certificate, and a finding for each other.
fn unbound_senders(
    wanted: &Wanted,
    ports: &[&Link],
    entries: &[BridgeEntry],
    bindings: &Bindings,
) -> (Vec<(Mac, String)>, Vec<Finding>) {
    let (mut uncertified, mut findings) = (Vec::new(), Vec::new());
    for entry in entries.iter().filter(|entry| !bindings.contains_key(&Mac(entry.mac))) {
        let Some(port) = ports.iter().find(|port| port.index == entry.port) else { continue };
        match wanted.guests.iter().find(|guest| guest.mac.0 == entry.mac) {
            Some(guest) => findings.push(Kind::GuestUnbound.problem(format_args!(
                "the guest {} sends on {1} and is cut off, since nothing shows that the port is its \
                 own; if it is, set `interface = \"{1}\"` in {2} and reload",
                guest.mac,
                port.name,
                guest.config.display()
            ))),
            None if uncertified.len() < MAX_UNCERTIFIED => uncertified.push((Mac(entry.mac), port.name.clone())),
            None => {}
        }
    }
    (uncertified, findings)
}

/// Removes the entries that [`pin`] made for the guests of `tap`.
pub(super) fn unpin_all(netlink: &mut Netlink, links: &[Link], tap: &Link) -> Result<(), Error> {
    for (mac, name) in netlink.source_bindings(tap)? {
        links
            .iter()
            .filter(|port| port.name == name)
            .try_for_each(|port| netlink.unpin_from_port(port, mac))?;
    }
    Ok(())
}

/// The bridge that `link` is a port of.
pub(crate) fn bridge_of<'a>(links: &'a [Link], link: &Link) -> Option<&'a Link> {
    links
        .iter()
        .find(|it| Some(it.index) == link.controller && matches!(it.kind, LinkKind::Bridge { .. }))
}
