//! Compares the wanted state with the kernel's, and repairs or reports each difference.

use std::{collections::BTreeSet, time::Duration};

use cll_linux::{Link, LinkKind, Netlink};
use cll_pki::Mac;
use cll_proto::OVERHEAD;
use ipnet::IpNet;
use tracing::info;

use super::{
    bridge_reconciler::{BridgeReconciler, BridgeState},
    interface,
    link_drift::LinkState,
    link_reconciler::{self, LinkReconciler},
    record::SavedRecord,
    tap_reconciler::TapReconciler,
    wanted::Wanted,
};
use crate::{
    error::{Error, ErrorKind, fail},
    findings::{Finding, Kind},
    folder::paths::CONFIG,
};

/// What the reconciler needs from the workers that move frames.
pub(crate) trait Datapath {
    /// Has the workers use `link`, which is new or has a new MTU.
    fn attach(&self, link: &Link) -> Result<(), Error>;
    /// Says that the link carries frames, for the first time or again.
    fn link_up(&self);
    /// Says which guests are tied to a port now, and whether the bridge has any other ports.
    fn set_guests(&self, present: BTreeSet<Mac>, has_other_ports: bool);

    /// Has the workers pass plaintext, or stop doing so. Returns once they do.
    fn set_paused(&self, is_paused: bool) -> Result<(), Error>;
}

/// The interfaces after one pass.
#[derive(Debug, Clone)]
pub(crate) struct NetworkState {
    /// The name that the raw interface has, or had last.
    pub(crate) interface: String,
    pub(crate) link: Option<Link>,
    pub(crate) state: LinkState,
    pub(crate) tap: Link,
    pub(crate) is_paused: bool,
    pub(crate) bridge: BridgeState,
}

impl NetworkState {
    /// The interface that has the host's addresses.
    pub(crate) fn ip_link(&self) -> &Link {
        self.bridge.link.as_ref().unwrap_or(&self.tap)
    }
}

/// One connection of the raw interface to one network. It changes with any loss of the carrier,
/// even one that was over before we looked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Connection {
    index: u32,
    carrier_changes: u32,
    /// It changes with a bond's active port, after which the switches have to learn our place again.
    kind: LinkKind,
}

#[derive(Debug)]
pub(crate) struct Reconciler {
    netlink: Netlink,
    record: SavedRecord,
    wanted: Wanted,
    link_side: LinkReconciler,
    tap_side: TapReconciler,
    bridge_side: Option<BridgeReconciler>,
    bridge: BridgeState,
    link: Option<Link>,
    state: LinkState,
    /// The index of the interface on which the workers have their sockets.
    attached: Option<u32>,
    /// The MTU that the workers assume for the raw interface.
    link_mtu: u32,
    /// The connection that the workers were last told of. `None` while the link is not up.
    connection: Option<Connection>,
    /// What needed attention after the last pass.
    findings: Vec<Finding>,
}

impl Reconciler {
    /// Takes up the state that a takeover has left, and sets the raw interface up if it may. The
    /// workers begin on the interface with the index `attached`, and with `link_mtu`.
    pub(super) fn new(
        netlink: Netlink,
        record: SavedRecord,
        wanted: Wanted,
        (link_side, tap_side): (LinkReconciler, TapReconciler),
        (attached, link_mtu): (Option<u32>, u32),
    ) -> Result<Self, Error> {
        let mut this = Self {
            bridge_side: wanted.bridge.clone().map(BridgeReconciler::new),
            bridge: BridgeState::default(),
            netlink,
            record,
            wanted,
            link_side,
            tap_side,
            link: None,
            state: LinkState::Absent,
            attached,
            link_mtu,
            connection: None,
            findings: Vec::new(),
        };
        let Self { netlink, record, wanted, link_side, tap_side, .. } = &mut this;
        // No pause outlasts the daemon that was asked for it.
        tap_side.unpark(netlink, record, wanted)?;
        tap_side.set_addresses(netlink, record, &wanted.addresses)?;
        tap_side.set_neighbours(netlink, record, wanted);
        let outcome = link_side.reconcile(netlink, record, wanted)?;
        (this.link, this.state, this.findings) = (outcome.link, outcome.state, outcome.findings);
        let findings = this.reconcile_bridge();
        this.findings.extend(findings);
        this.tap_side.set_carrier(&mut this.netlink, this.state == LinkState::Up)?;
        Ok(this)
    }

    pub(crate) fn state(&self) -> NetworkState {
        NetworkState {
            interface: self.record.interface.clone(),
            link: self.link.clone(),
            state: self.state,
            tap: self.tap_side.tap().clone(),
            is_paused: self.is_paused(),
            bridge: self.bridge.clone(),
        }
    }

    /// The indexes of the interfaces whose addresses and routes matter.
    pub(crate) fn indexes(&self) -> Vec<u32> {
        [self.link_side.guarded(), &[self.tap_side.tap().index]].concat()
    }

    /// How soon the next pass is needed even if nothing changes.
    pub(crate) fn due_in(&self) -> Option<Duration> {
        self.link_side.due_in(self.state)
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = Finding> {
        let message = "PAUSED: all traffic passes in plaintext, until the link changes, a \
                       certified host answers or you run `clld resume`";
        let paused = self.is_paused().then(|| Kind::Paused.problem(message));
        paused.into_iter().chain(self.findings.iter().cloned())
    }

    /// Makes one pass.
    pub(crate) fn reconcile(&mut self, datapath: &impl Datapath) {
        let mut findings = self.reconcile_link(datapath).unwrap_or_else(|error| {
            self.state = LinkState::Unusable;
            vec![Kind::LinkUnusable.problem(error)]
        });
        findings.extend(self.reconcile_bridge());
        self.report_guests(datapath);
        let followed = self.follow_connection(datapath).and_then(|()| {
            let Self { netlink, record, wanted, link_mtu, .. } = self;
            self.tap_side.reconcile(netlink, record, wanted, *link_mtu, self.state == LinkState::Up)
        });
        findings.extend(followed.unwrap_or_else(|error| vec![Kind::TapChanged.problem(error)]));
        self.findings = findings;
    }

    /// A fault on the bridge takes the TAP's carrier away.
    fn reconcile_bridge(&mut self) -> Vec<Finding> {
        let Some(bridge_side) = &mut self.bridge_side else { return Vec::new() };
        let indexes = (self.link.as_ref().map(|link| link.index), self.tap_side.tap().index);
        let outcome = bridge_side.reconcile(&mut self.netlink, &self.wanted, indexes);
        let (bridge, findings) = outcome.unwrap_or_else(|error| {
            self.state = LinkState::Unusable;
            (BridgeState::default(), vec![Kind::BridgeUnusable.problem(error)])
        });
        self.bridge = bridge;
        findings
    }

    fn report_guests(&self, datapath: &impl Datapath) {
        if self.bridge_side.is_some() {
            datapath.set_guests(
                self.bridge.bindings.keys().copied().collect(),
                self.bridge.has_other_ports,
            );
        }
    }

    fn reconcile_link(&mut self, datapath: &impl Datapath) -> Result<Vec<Finding>, Error> {
        let outcome =
            self.link_side.reconcile(&mut self.netlink, &mut self.record, &self.wanted)?;
        let mut findings = outcome.findings;
        (self.link, self.state) = (outcome.link.clone(), outcome.state);
        if let Some(moved) = outcome.moved.filter(|_| !self.is_paused()) {
            // The routes of an address that the TAP does not have are refused, and stay off.
            let _ = self.netlink.adopt_routes(self.tap_side.tap(), &moved);
        }
        let Some(link) = outcome.link.filter(|_| outcome.state != LinkState::Unusable) else {
            return Ok(findings);
        };
        findings.extend(self.check_mtu_keys(&link));
        if let Err(error) = self.attach(datapath, link) {
            self.state = LinkState::Unusable;
            let kind =
                if error.kind() == ErrorKind::MtuTooSmall { Kind::Mtu } else { Kind::LinkUnusable };
            findings.push(kind.problem(error));
        }
        Ok(findings)
    }

    fn attach(&mut self, datapath: &impl Datapath, mut link: Link) -> Result<(), Error> {
        link.mtu = interface::usable_mtu(&link.name, link.mtu, &self.wanted.addresses)?.into();
        if (self.attached, self.link_mtu) != (Some(link.index), link.mtu) {
            datapath.attach(&link)?;
            (self.attached, self.link_mtu) = (Some(link.index), link.mtu);
        }
        Ok(())
    }

    fn check_mtu_keys(&self, link: &Link) -> Option<Finding> {
        let Link { name, mtu, .. } = link;
        let message = match self.wanted {
            Wanted { link_mtu: Some(wanted), .. } if wanted != *mtu => format!(
                "{name} has an MTU of {mtu}, but link_mtu in {CONFIG} is {wanted}; run \
                 `ip link set {name} mtu {wanted}`"
            ),
            Wanted { tap_mtu: Some(wanted), bridge: None, .. }
                if wanted + OVERHEAD as u32 > *mtu =>
            {
                format!(
                    "{name} has an MTU of {mtu}, too small for mtu = {wanted} in {CONFIG}; lower that, \
                 or set link_mtu = {}",
                    wanted + OVERHEAD as u32
                )
            }
            _ => return None,
        };
        Some(Kind::Mtu.problem(message))
    }

    /// Ends a pause when the link has changed, and tells the workers when the link is up.
    fn follow_connection(&mut self, datapath: &impl Datapath) -> Result<(), Error> {
        let link = self.link.clone().filter(|_| self.state == LinkState::Up);
        let connection = (link.as_ref()).map(|link| Connection {
            index: link.index,
            carrier_changes: link.carrier_changes,
            kind: link.kind,
        });
        if connection == self.connection {
            return Ok(());
        }
        self.resume(datapath, "the link has changed")?;
        if let Some(link) = link {
            self.netlink.settle(&link)?;
            datapath.link_up();
        }
        self.connection = connection;
        Ok(())
    }

    pub(crate) fn set_addresses(&mut self, addresses: &[IpNet]) -> Result<(), Error> {
        let addresses = if self.bridge_side.is_some() { &[] } else { addresses };
        self.tap_side.set_addresses(&mut self.netlink, &mut self.record, addresses)?;
        self.wanted.addresses = addresses.to_vec();
        Ok(())
    }

    /// Takes the wanted state of a reload.
    pub(crate) fn set_wanted(
        &mut self,
        wanted: Wanted,
        datapath: &impl Datapath,
    ) -> Result<(), Error> {
        let addresses_set = self.set_addresses(&wanted.addresses);
        self.findings.retain(|finding| finding.kind != Some(Kind::GuardRestored));
        let old = std::mem::replace(&mut self.wanted, wanted);
        let Self { netlink, record, wanted, .. } = self;
        self.link_side.clear_guard_warning();
        self.tap_side.set_neighbours(netlink, record, wanted);
        let link = self.link.as_ref().filter(|_| self.state != LinkState::Unusable);
        if let (Some(link), Some(mtu)) = (link, wanted.link_mtu) {
            link_reconciler::set_mtu(netlink, record, link, mtu);
        }
        if wanted.tap_mtu != old.tap_mtu {
            self.tap_side.set_mtu(netlink, wanted.tap_mtu_over(self.link_mtu))?;
        }
        self.findings.retain(|finding| {
            !matches!(finding.kind, Some(Kind::GuestUnbound | Kind::BridgeUnusable))
        });
        let findings = self.reconcile_bridge();
        self.findings.extend(findings);
        self.report_guests(datapath);
        addresses_set
    }

    fn is_paused(&self) -> bool {
        self.record.parked.is_some()
    }

    /// Passes plaintext through the TAP, once the protected LAN's settings are off it. The guard
    /// stays on, so the host is closed again if the daemon ends.
    pub(crate) fn pause(&mut self, datapath: &impl Datapath) -> Result<(), Error> {
        if self.is_paused() {
            return Ok(());
        }
        if let Some(bridge) = &self.wanted.bridge {
            fail!("a pause would open every guest on {bridge}; use `clld down` if you mean that");
        }
        let tap = self.tap_side.tap();
        let is_on_tap =
            |link: &Link| (link.parent, link.parent_namespace) == (Some(tap.index), None);
        if let Some(upper) =
            self.netlink.links()?.into_iter().find(|link| link.is_up && is_on_tap(link))
        {
            fail!(
                "a pause would open {}, which is on top of {}; set it down first",
                upper.name,
                tap.name
            );
        }
        if self.connection.is_none() {
            fail!(
                "{} is not connected, and a pause ends when it connects; connect it first",
                self.record.interface
            );
        }
        // Losing the carrier tells a DHCP client to start over, and empties the neighbour cache.
        self.tap_side.set_carrier(&mut self.netlink, false)?;
        let paused = (self.tap_side.park(&mut self.netlink, &mut self.record))
            .and_then(|()| datapath.set_paused(true));
        if paused.is_err() {
            self.resume(datapath, "the pause failed")?;
        }
        self.tap_side.set_carrier(&mut self.netlink, true).and(paused)
    }

    /// Ends a pause, if there is one. Plaintext stops before the protected LAN's settings return.
    pub(crate) fn resume(&mut self, datapath: &impl Datapath, reason: &str) -> Result<(), Error> {
        if !self.is_paused() {
            return Ok(());
        }
        datapath.set_paused(false)?;
        self.tap_side.set_carrier(&mut self.netlink, false)?;
        self.tap_side.unpark(&mut self.netlink, &mut self.record, &self.wanted)?;
        info!("protection is on again: {reason}");
        self.tap_side.set_carrier(&mut self.netlink, self.state == LinkState::Up)
    }
}
