//! Keeps the raw interface closed and bare while it goes, comes back and changes.

use std::{
    mem,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use cll_linux::{Link, Netlink, Settings};
use cll_pki::rfc3339;
use tracing::{info, warn};

use super::{
    interface,
    link_drift::{self, LinkDrift, LinkState},
    record::SavedRecord,
    repair_limit::RepairLimit,
    wanted::Wanted,
};
use crate::{
    error::Error,
    findings::{Finding, Kind},
    folder::paths::Paths,
};

/// A network manager adds an address and then the routes that need it. It gets this long to finish,
/// so that the routes can move to the TAP. The guard lets nothing out meanwhile.
const MOVE_AFTER: Duration = Duration::from_secs(1);
const MOVES_PER_PERIOD: u32 = 3;
/// Before Linux 6.2, udev cannot rename an interface that is up. It gets this long for a new one.
const UDEV_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait for a rename, once udev seems to be done or where there is no udev to ask.
const RENAME_WAIT: Duration = Duration::from_millis(500);
const ARRIVAL_POLL: Duration = Duration::from_millis(100);
/// How long the warning stays after the guard had to be restored.
const WARN_FOR: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(super) struct LinkReconciler {
    paths: Paths,
    /// The indexes of the interfaces that have our guard.
    guarded: Vec<u32>,
    /// Set until an interface that is new, or that we kept down, has been set up.
    arrival: Option<Arrival>,
    /// The MTU that the interface had last, which it gets again when it is plugged in again.
    last_mtu: Option<u32>,
    /// Since when the interface has had addresses or routes.
    configured_since: Option<Instant>,
    moves: RepairLimit,
    guard_warning: Option<(Instant, Finding)>,
}

#[derive(Debug)]
struct Arrival {
    at: Instant,
    udev_done_at: Option<Instant>,
}

/// The raw interface after one pass.
#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) link: Option<Link>,
    pub(super) state: LinkState,
    /// What was taken off the interface. Its routes belong on the TAP.
    pub(super) moved: Option<Settings>,
    pub(super) findings: Vec<Finding>,
}

impl LinkReconciler {
    pub(super) fn new(paths: &Paths) -> Self {
        Self {
            paths: paths.clone(),
            guarded: Vec::new(),
            arrival: None,
            last_mtu: None,
            configured_since: None,
            moves: RepairLimit::new(MOVES_PER_PERIOD),
            guard_warning: None,
        }
    }

    pub(super) fn guarded(&self) -> &[u32] {
        &self.guarded
    }

    /// How soon the next pass is needed even if nothing changes.
    pub(super) fn due_in(&self, state: LinkState) -> Option<Duration> {
        let arrival = self.arrival.as_ref().filter(|_| state == LinkState::Down);
        let since = self.configured_since.map(|since| since.elapsed());
        arrival.map(|_| ARRIVAL_POLL).or(since.and_then(|since| MOVE_AFTER.checked_sub(since)))
    }

    pub(super) fn warn_of_guard(&mut self, link: &Link) {
        let finding = Kind::GuardRestored.problem(format_args!(
            "at {} another program had removed the guard of {} or put a tc filter or qdisc ahead \
             of it, so plaintext may have passed. The guard is first again, and an ingress qdisc \
             or filter that could not stay behind it was deleted. Have that program use clsact \
             and priorities from 2 on; `clld reload` clears this warning",
            rfc3339(SystemTime::now()),
            link.name
        ));
        self.guard_warning = Some((Instant::now(), finding));
    }

    pub(super) fn clear_guard_warning(&mut self) {
        self.guard_warning = None;
    }

    pub(super) fn reconcile(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        wanted: &Wanted,
    ) -> Result<Outcome, Error> {
        let (now, links) = (Instant::now(), netlink.links()?);
        let found = record.link(&links);
        let known = self.update_members(netlink, &links, found)?;
        let mut outcome =
            Outcome { link: None, state: LinkState::Absent, moved: None, findings: Vec::new() };
        if let Some(link) = found {
            if !known.contains(&link.index) {
                self.arrival = Some(Arrival { at: now, udev_done_at: None });
            }
            let (mut configured, mut unreadable) = (None, None);
            let expected = (Some(wanted.mac), wanted.bridge.as_deref());
            for drift in link_drift::compare(netlink, &self.paths, &links, link, expected)? {
                match drift {
                    LinkDrift::Open(member) => match member.close(netlink) {
                        Ok(()) if self.arrival.is_none() && known.contains(&member.link.index) => {
                            self.warn_of_guard(&member.link);
                        }
                        Ok(()) => {}
                        Err(error) => {
                            self.arrival = Some(Arrival { at: now, udev_done_at: None });
                            outcome.findings.push(Kind::GuardOpen.problem(error));
                        }
                    },
                    LinkDrift::Unusable(finding) => outcome.findings.push(finding),
                    LinkDrift::Configured(settings) => configured = Some(settings),
                    LinkDrift::Unreadable(finding) => unreadable = Some(finding),
                }
            }
            let mut link = link.clone();
            if outcome.findings.is_empty() {
                record.update(|record| record.follow(&link));
                link = self.set_up_if_new(netlink, record, wanted, link)?;
                outcome.state = LinkState::of(&link);
                self.strip(netlink, record, &link, configured, &mut outcome)?;
            } else {
                outcome.state = LinkState::Unusable;
            }
            outcome.findings.extend(unreadable);
            outcome.link = Some(link);
        }
        if self.arrival.is_none() || outcome.state != LinkState::Down {
            outcome.findings.extend(outcome.state.outage(&record.interface));
        }
        self.guard_warning.take_if(|(since, _)| now >= *since + WARN_FOR);
        outcome.findings.extend(self.guard_warning.iter().map(|(_, finding)| finding.clone()));
        Ok(outcome)
    }

    /// Opens each interface that no longer belongs to the link, such as an adapter that had the
    /// configured name for a while. Returns the indexes of the earlier members.
    fn update_members(
        &mut self,
        netlink: &mut Netlink,
        links: &[Link],
        link: Option<&Link>,
    ) -> Result<Vec<u32>, Error> {
        let members = link.into_iter().flat_map(|link| interface::members(links, link));
        let members: Vec<u32> = members.map(|member| member.index).collect();
        for former in links {
            if self.guarded.contains(&former.index) && !members.contains(&former.index) {
                netlink.remove_guard(former, true)?;
            }
        }
        Ok(mem::replace(&mut self.guarded, members))
    }

    /// Returns `link` as it is afterwards.
    fn set_up_if_new(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        wanted: &Wanted,
        link: Link,
    ) -> Result<Link, Error> {
        let has_name = link.is_called(record.configured_name());
        if self.arrival.take_if(|arrival| arrival.is_over(&link, has_name)).is_none() {
            self.last_mtu =
                self.last_mtu.map(|last| if self.arrival.is_some() { last } else { link.mtu });
            return Ok(link);
        }
        let mtu = wanted.link_mtu.or(self.last_mtu.filter(|&last| last > link.mtu));
        if let Some(mtu) = mtu {
            set_mtu(netlink, record, &link, mtu);
        }
        netlink.set_up(&link)?;
        netlink.settle(&link)?;
        let link = netlink.link(&link.name)?;
        self.last_mtu = Some(link.mtu);
        Ok(link)
    }

    /// Takes the addresses and routes that another program has `configured` off the interface, and
    /// keeps them for `clld down`.
    fn strip(
        &mut self,
        netlink: &mut Netlink,
        record: &mut SavedRecord,
        link: &Link,
        configured: Option<Settings>,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let Some(settings) = configured else {
            self.configured_since = None;
            return Ok(());
        };
        if self.configured_since.get_or_insert_with(Instant::now).elapsed() < MOVE_AFTER {
            return Ok(());
        }
        if !self.moves.allows(Instant::now()) {
            outcome.findings.push(LinkDrift::Configured(settings).finding(link));
            return Ok(());
        }
        if record.update(|record| record.settings.merge(&settings)) {
            let addresses: Vec<String> = settings.addresses().map(|net| net.to_string()).collect();
            info!("took addresses and routes off {}: {}", link.name, addresses.join(", "));
        }
        netlink.remove_settings(link, &settings)?;
        (self.configured_since, outcome.moved) = (None, Some(settings));
        Ok(())
    }
}

/// Sets the MTU of the raw interface, and records the first one for `clld down`.
pub(super) fn set_mtu(netlink: &mut Netlink, record: &mut SavedRecord, link: &Link, mtu: u32) {
    if link.mtu != mtu {
        record.update(|record| _ = record.original_mtu.get_or_insert(link.mtu));
        netlink.set_mtu(link, mtu).unwrap_or_else(|error| warn!("{error}"));
    }
}

impl Arrival {
    /// Whether setting `link` up can no longer keep udev from renaming it.
    fn is_over(&mut self, link: &Link, has_configured_name: bool) -> bool {
        // Landlock allows `stat` on any file.
        let is_with_udev = Path::new("/run/udev/control").exists()
            && !Path::new(&format!("/run/udev/data/n{}", link.index)).exists()
            && self.at.elapsed() < UDEV_TIMEOUT;
        if link.is_up || is_with_udev {
            return link.is_up;
        }
        let done_at = self.udev_done_at.get_or_insert_with(Instant::now);
        has_configured_name || done_at.elapsed() >= RENAME_WAIT
    }
}
