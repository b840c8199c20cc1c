//! How the raw interface differs from the wanted state: closed, bare, and able to carry frames.

use cll_linux::{Link, Netlink, Settings};
use cll_pki::Mac;

use super::{
    guard::{self, Member},
    interface,
};
use crate::{
    error::Error,
    findings::{Finding, Kind},
    folder::paths::Paths,
};

/// Whether the raw interface can carry frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkState {
    Up,
    /// Its cable is out, or it is not yet authenticated.
    NoCarrier,
    Down,
    Absent,
    /// It has another MAC or too small an MTU, or cannot be guarded.
    Unusable,
}

impl LinkState {
    pub(crate) fn of(link: &Link) -> Self {
        match (link.is_up, link.has_carrier && !link.is_dormant) {
            (true, true) => Self::Up,
            (true, false) => Self::NoCarrier,
            (false, _) => Self::Down,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::NoCarrier => "no-carrier",
            Self::Down => "down",
            Self::Absent => "absent",
            Self::Unusable => "unusable",
        }
    }

    /// The finding for an interface `name` in this state. An unusable one has its own.
    pub(crate) fn outage(self, name: &str) -> Option<Finding> {
        let (kind, text) = match self {
            Self::Up | Self::Unusable => return None,
            Self::NoCarrier => (Kind::NoCarrier, "has no carrier; check its cable or Wi-Fi".into()),
            Self::Down => (Kind::LinkDown, format!("is down; run `ip link set {name} up`")),
            Self::Absent => (Kind::LinkAbsent, "is gone; plug it in, and clld takes it".to_owned()),
        };
        Some(kind.problem(format_args!("{name} {text}")))
    }
}

#[derive(Debug)]
pub(crate) enum LinkDrift {
    /// On this member of the link, the guard is missing, changed or not first.
    Open(Member),
    /// The interface has addresses or routes, which draw traffic away from the TAP.
    Configured(Settings),
    /// Only the administrator can make the interface fit for use.
    Unusable(Finding),
    /// The interface's addresses and routes could not be listed.
    Unreadable(Finding),
}

/// Lists the differences, the most urgent first. Without `mac`, any MAC will do, as it will
/// in front of a `bridge`.
pub(crate) fn compare(
    netlink: &mut Netlink,
    paths: &Paths,
    links: &[Link],
    link: &Link,
    (mac, bridge): (Option<Mac>, Option<&str>),
) -> Result<Vec<LinkDrift>, Error> {
    let mut drifts = Vec::new();
    for member in Member::all_of(links, link) {
        if !member.is_closed(netlink)? {
            drifts.push(LinkDrift::Open(member));
        }
    }
    let wrong_kind = interface::check_kind(links, link, bridge).err();
    let wrong_mac = mac
        .filter(|_| bridge.is_none())
        .and_then(|mac| interface::check_mac(paths, link, mac).err());
    let faults = [(Kind::LinkUnusable, wrong_kind), (Kind::WrongMac, wrong_mac)];
    let faults = faults.into_iter().filter_map(|(kind, error)| Some(kind.problem(error?)));
    drifts.extend(faults.map(LinkDrift::Unusable));
    // One route that cannot be decoded must neither keep the guard off nor take the link away.
    drifts.extend(match netlink.settings(link) {
        Ok(settings) => settings.draws_traffic().then_some(LinkDrift::Configured(settings)),
        Err(error) => Some(LinkDrift::Unreadable(Kind::LinkConfigured.problem(error))),
    });
    Ok(drifts)
}

impl LinkDrift {
    /// What to report while the difference lasts on `link`.
    pub(crate) fn finding(&self, link: &Link) -> Finding {
        let name = &link.name;
        match self {
            Self::Open(Member { link: member, .. }) => Kind::GuardOpen.problem(match guard::refuse_tcx(member) {
                Err(bypassed) => bypassed.to_string(),
                Ok(()) => format!(
                    "{} has lost its guard, or a tc filter is ahead of it, so it is open; start \
                     clld again",
                    member.name
                ),
            }),
            Self::Configured(settings) => {
                let (what, fix) = match settings.addresses().next() {
                    Some(address) => {
                        (format!("the address {address}"), format!("address delete {address}"))
                    }
                    None => ("a route".to_owned(), "route flush".to_owned()),
                };
                Kind::LinkConfigured.problem(format_args!(
                    "{name} has {what}, which draws traffic into the guard; run \
                     `ip {fix} dev {name}`, and stop the program that adds it"
                ))
            }
            Self::Unusable(finding) | Self::Unreadable(finding) => finding.clone(),
        }
    }
}
