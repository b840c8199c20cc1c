//! Keeps the TAP in the wanted state, with the raw interface's carrier and MTU.

use std::time::{Duration, Instant};

use cll_linux::{Link, LinkKind, Netlink, Settings};
use ipnet::IpNet;

use super::{
    record::SavedRecord,
    repair_limit::RepairLimit,
    tap::{self, Carrier},
    tap_drift::{self, Observed, Situation, TapDrift},
    wanted::Wanted,
};
use crate::{
    error::Error,
    findings::{Finding, Kind},
};

const REPAIRS_PER_PERIOD: u32 = 20;
const VLAN_TAG_LEN: u32 = 4;
/// How long `status` shows a repair.
const NOTE_FOR: Duration = Duration::from_secs(600);
/// A DHCP client gets this long on a working link before its missing lease is reported.
const LEASE_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(super) struct TapReconciler {
    /// As it was last seen.
    tap: Link,
    carrier: Carrier,
    /// The MTU that we last chose. A network manager may set a lower one.
    mtu: u32,
    /// The TAP's routes when it was last up and had its addresses, to put back after a flush.
    intact: Settings,
    repairs: RepairLimit,
    last_repair: Option<(Instant, Finding)>,
    leaseless_since: Option<Instant>,
}

impl TapReconciler {
    pub(super) fn new(tap: Link, carrier: Carrier) -> Self {
        Self {
            mtu: tap.mtu,
            tap,
            carrier,
            intact: Settings::default(),
            repairs: RepairLimit::new(REPAIRS_PER_PERIOD),
            last_repair: None,
            leaseless_since: None,
        }
    }

    pub(super) fn tap(&self) -> &Link {
        &self.tap
    }

    pub(super) fn set_carrier(&mut self, netlink: &mut Netlink, is_on: bool) -> Result<(), Error> {
        self.carrier.set(netlink, &self.tap, is_on)
    }

    /// Gives the TAP `mtu`, whatever a network manager has set.
    pub(super) fn set_mtu(&mut self, netlink: &mut Netlink, mtu: u32) -> Result<(), Error> {
        netlink.set_mtu(&self.tap, mtu)?;
        (self.mtu, self.tap.mtu) = (mtu, mtu);
        Ok(())
    }

    /// `link_mtu` is the MTU at which the workers use the raw interface.
    pub(super) fn reconcile(
        &mut self,
        netlink: &mut Netlink,
        record: &SavedRecord,
        wanted: &Wanted,
        link_mtu: u32,
        has_carrier: bool,
    ) -> Result<Vec<Finding>, Error> {
        // If the TAP has been deleted, the workers are ending the daemon.
        let links = netlink.links()?;
        let Some(tap) = links.iter().find(|link| link.index == self.tap.index) else {
            return Ok(Vec::new());
        };
        self.tap = tap.clone();
        if self.tap.has_carrier != has_carrier {
            self.set_carrier(netlink, has_carrier)?;
        }
        let max_mtu = wanted.tap_mtu_over(link_mtu);
        if max_mtu != self.mtu && (self.tap.mtu == self.mtu || self.tap.mtu > max_mtu) {
            self.set_mtu(netlink, max_mtu)?;
        }
        self.mtu = max_mtu;

        let (settings, fences) = (netlink.settings(&self.tap)?, netlink.fences()?);
        let found = Observed { tap: self.tap.clone(), settings, fences };
        let is_paused = record.parked.is_some();
        let situation = Situation { alias: &record.mark, max_mtu, is_paused };
        let drifts = tap_drift::compare(wanted, situation, &found);
        let mut findings = self.repair_all(netlink, wanted, situation, &drifts);

        findings.extend(self.fit_vlans(netlink, &links));
        let no_lease = tap_drift::missing_lease(wanted, &self.tap, &found.settings);
        match no_lease.filter(|_| has_carrier && !is_paused) {
            Some(finding) => {
                let since = self.leaseless_since.get_or_insert_with(Instant::now);
                findings.extend((since.elapsed() >= LEASE_WAIT).then_some(finding));
            }
            None => self.leaseless_since = None,
        }
        if !drifts.iter().any(TapDrift::loses_routes) {
            self.remember(netlink, found.settings)?;
        }
        self.last_repair.take_if(|(at, _)| at.elapsed() >= NOTE_FOR);
        findings.extend(self.last_repair.iter().map(|(_, note)| note.clone()));
        Ok(findings)
    }

    /// A VLAN takes the TAP's MTU, but its tag travels inside the seal and needs room too.
    fn fit_vlans(&mut self, netlink: &mut Netlink, links: &[Link]) -> Option<Finding> {
        let (tap, mtu) = (&self.tap, self.mtu.saturating_sub(VLAN_TAG_LEN));
        let is_ours = |link: &&Link| {
            (link.kind, link.parent, link.parent_namespace)
                == (LinkKind::Vlan, Some(tap.index), None)
        };
        let mut too_wide = links.iter().filter(is_ours).filter(|vlan| vlan.mtu > mtu);
        let failed = too_wide.find(|vlan| {
            !self.repairs.allows(Instant::now()) || netlink.set_mtu(vlan, mtu).is_err()
        })?;
        Some(Kind::Mtu.problem(format_args!(
            "{} is a VLAN on {}, and loses its large frames; give it an MTU of {mtu}",
            failed.name, tap.name
        )))
    }

    fn find(&self, netlink: &mut Netlink) -> Result<Option<Link>, Error> {
        Ok(netlink.links()?.into_iter().find(|link| link.index == self.tap.index))
    }

    /// Keeps `settings`, unless the TAP was flushed or set down while they were being read.
    fn remember(&mut self, netlink: &mut Netlink, settings: Settings) -> Result<(), Error> {
        if settings != self.intact
            && netlink.settings(&self.tap)?.addresses().eq(settings.addresses())
            && self.find(netlink)?.is_some_and(|tap| tap.is_up)
        {
            self.intact = settings;
        }
        Ok(())
    }

    /// Returns a finding for what is left unrepaired.
    fn repair_all(
        &mut self,
        netlink: &mut Netlink,
        wanted: &Wanted,
        situation: Situation<'_>,
        drifts: &[TapDrift],
    ) -> Vec<Finding> {
        let Some(first) = drifts.first() else { return Vec::new() };
        let name = self.tap.name.clone();
        if !self.repairs.allows(Instant::now()) {
            return vec![Kind::TapChanged.problem(format_args!(
                "{name}: another program {first}, and does so again after each repair; stop it"
            ))];
        }
        let mut failure = None;
        for drift in drifts {
            if let Err(error) = self.repair(netlink, wanted, situation, drift) {
                failure.get_or_insert(Kind::TapChanged.problem(format_args!("{name}: {error}")));
            } else if !drift.is_routine() {
                let note = format!("{name}: another program {drift}; clld has repaired that");
                self.last_repair = Some((Instant::now(), Kind::TapRepaired.note(note)));
            }
        }
        if drifts.iter().any(TapDrift::loses_routes) {
            // A route whose gateway was reached through another program's address stays lost.
            let _ = netlink.adopt_routes(&self.tap, &self.intact);
        }
        failure.into_iter().collect()
    }

    fn repair(
        &mut self,
        netlink: &mut Netlink,
        wanted: &Wanted,
        situation: Situation<'_>,
        drift: &TapDrift,
    ) -> Result<(), Error> {
        let tap = &self.tap;
        match *drift {
            TapDrift::WrongAlias => netlink.set_alias(tap, situation.alias)?,
            TapDrift::WrongMac(_) => {
                tap::reconfigure(netlink, tap, &tap.name, wanted.mac, tap.mtu)?
            }
            TapDrift::MtuTooLarge(_) => self.set_mtu(netlink, situation.max_mtu)?,
            TapDrift::Down => netlink.set_up(tap)?,
            TapDrift::LacksAddress(address) => netlink.add_address(tap, address)?,
            TapDrift::HasAddressWhilePaused(address) => netlink.delete_address(tap, address)?,
            TapDrift::LacksFence(network) => netlink.add_fence(network)?,
            TapDrift::LacksNeighbour(address, mac) => netlink.pin_neighbour(tap, address, mac)?,
        }
        Ok(())
    }

    /// Gives the TAP the `wanted` addresses in place of those that we gave it before, and leaves
    /// other programs' addresses alone.
    pub(super) fn set_addresses(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        wanted: &[IpNet],
    ) -> Result<(), Error> {
        record.update_now(|record| record.add_addresses(wanted))?;
        let to_add = if record.parked.is_some() { &[] } else { wanted };
        // The new ones come first, since routes go with the last address that reaches their gateway.
        self.add_addresses(netlink, to_add)?;
        let old: Vec<IpNet> =
            record.addresses.iter().filter(|address| !wanted.contains(address)).copied().collect();
        for &address in &old {
            netlink.delete_address(&self.tap, address)?;
            if !wanted.iter().any(|other| other.trunc() == address.trunc()) {
                netlink.remove_fence(address.trunc())?;
            }
        }
        if record.update(|record| record.addresses.retain(|address| wanted.contains(address))) {
            // An IPv6 address cannot be there with two prefix lengths at once.
            self.add_addresses(netlink, to_add)?;
        }
        Ok(())
    }

    fn add_addresses(&self, netlink: &mut Netlink, addresses: &[IpNet]) -> Result<(), Error> {
        for &address in addresses {
            netlink.add_address(&self.tap, address)?;
            netlink.add_fence(address.trunc())?;
        }
        Ok(())
    }

    /// Gives the TAP the `wanted` permanent neighbours in place of those that we gave it before. The
    /// next pass reports a failure; the endpoint checks these hosts' ARP in any case.
    pub(super) fn set_neighbours(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        wanted: &Wanted,
    ) {
        let pins: Vec<_> = wanted.neighbours.iter().map(|&(address, _)| address).collect();
        for &old in record.pins.iter().filter(|old| !pins.contains(old)) {
            let _ = netlink.unpin_neighbour(&self.tap, old);
        }
        for &(address, mac) in wanted.neighbours.iter().filter(|_| record.parked.is_none()) {
            let _ = netlink.pin_neighbour(&self.tap, address, mac);
        }
        record.update(|record| record.pins = pins);
    }

    /// Clears the TAP for a foreign network. What it had is parked in the record, so that even a
    /// daemon that starts after a crash can put it back. The fences stay, or traffic for the protected
    /// networks would follow the foreign default route.
    pub(super) fn park(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
    ) -> Result<(), Error> {
        let parked = netlink.settings(&self.tap)?.without_leases();
        record.update_now(|record| record.parked = Some(parked))?;
        self.flush(netlink)
    }

    /// Takes the foreign network's settings off the TAP, and puts the parked ones back.
    pub(super) fn unpark(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        wanted: &Wanted,
    ) -> Result<(), Error> {
        let Some(parked) = record.parked.clone() else { return Ok(()) };
        self.flush(netlink)?;
        record.update(|record| record.parked = None);
        // An address that has left the config meanwhile is not put back.
        self.add_addresses(netlink, &wanted.addresses)?;
        let _ = netlink.adopt_routes(&self.tap, &parked);
        self.set_neighbours(netlink, record, wanted);
        Ok(())
    }

    fn flush(&mut self, netlink: &mut Netlink) -> Result<(), Error> {
        self.intact = Settings::default();
        let settings = netlink.settings(&self.tap)?;
        netlink.remove_settings(&self.tap, &settings)?;
        Ok(settings.neighbours().try_for_each(|(ip, _)| netlink.unpin_neighbour(&self.tap, ip))?)
    }
}
