//! The checks of the raw interface, its guard, the TAP and the firewall. They make the reconciler's
//! comparisons, so they also hold where no daemon runs.

use cll_linux::{Firewall, Link, Netlink};
use cll_proto::{Credentials, Endpoint};

use super::{checkup::Checkup, files::Host, managers};
use crate::{
    datapath::engine::read_clocks,
    error::{Error, fail},
    findings::{Finding, Kind, Verdict},
    folder::config::Config,
    network::{
        bridge_reconciler::bridge_of,
        firewall, guard, interface,
        link_drift::{self, LinkDrift, LinkState},
        record,
        survey::{Hints, Survey},
        tap_drift,
        wanted::Wanted,
    },
};

/// Returns the raw interface, if there is one.
pub(super) fn check(checkup: &mut Checkup<'_>, mut host: Host, name: Option<&str>) -> Option<Link> {
    let mut netlink = checkup.require("interface", Netlink::open().map_err(Error::from))?;
    let taken = checkup.require("guard", record::taken_interface(&mut netlink, checkup.paths));
    let configured = host.config.as_ref().and_then(|config| config.interface.clone());
    let name = name.map(str::to_owned).or(taken.flatten()).or(configured);
    let link = checkup.require("interface", find(&mut netlink, name))?;

    match LinkState::of(&link) {
        LinkState::Down if checkup.status.is_none() => {
            checkup.note("interface", format_args!("{} is down; `clld run` sets it up", link.name));
        }
        state => checkup.expect_none(
            "interface",
            state.outage(&link.name),
            format!("{} is up", link.name),
        ),
    }
    if let Some(config) = &mut host.config {
        let survey = Survey::new(&mut netlink, checkup.paths, Hints::default());
        config.bridge = checkup.require("interface", survey)?.bridge(config, Some(&link));
    }
    let compared = guard_and_mac(checkup, &mut netlink, &link, &host);
    checkup.require("guard", compared);
    if let Host { config: Some(config), credentials: Some(credentials) } = host {
        let wanted = Wanted::new(&config, &credentials, &[]);
        if let Ok(tap) = netlink.link(&config.tap) {
            let leased = lease(checkup, &mut netlink, &wanted, &tap);
            checkup.require("lease", leased);
        }
        firewall_rules(checkup, &mut netlink, &link, &config.tap);
        mtu(checkup, &link, &wanted, config, credentials);
    }
    let managers = managers::on(&link).into_iter();
    let managers = managers.map(|advice| Finding::new("managers", Verdict::Problem, advice));
    checkup.expect_none("managers", managers, format_args!("none configures IP on {}", link.name));
    Some(link)
}

fn find(netlink: &mut Netlink, name: Option<String>) -> Result<Link, Error> {
    let Some(name) = name else { fail!("no interface is named; give --interface") };
    let link = interface::find_link(netlink, &name)?;
    let links = netlink.links()?;
    interface::check_kind(&links, &link, bridge_of(&links, &link).map(|bridge| &*bridge.name))?;
    Ok(link)
}

fn guard_and_mac(
    checkup: &mut Checkup<'_>,
    netlink: &mut Netlink,
    link: &Link,
    host: &Host,
) -> Result<(), Error> {
    let (name, mac, links) =
        (&link.name, host.credentials.as_ref().map(Credentials::mac), netlink.links()?);
    let bridge = host.config.as_ref().and_then(|config| config.bridge.as_deref());
    let drifts = link_drift::compare(netlink, checkup.paths, &links, link, (mac, bridge))?;
    let (unusable, of_guard): (Vec<_>, Vec<_>) =
        drifts.iter().partition(|drift| matches!(drift, LinkDrift::Unusable(_)));
    let findings = |drifts: Vec<&LinkDrift>| -> Vec<Finding> {
        drifts.into_iter().map(|drift| drift.finding(link)).collect()
    };
    if let Some(mac) = mac {
        let mut faults = findings(unusable);
        if let Some(bridge) =
            links.iter().find(|link| bridge.is_some_and(|name| link.is_called(name)))
        {
            faults.extend(
                interface::check_bridge(bridge)
                    .err()
                    .map(|error| Kind::BridgeUnusable.problem(error)),
            );
            faults.extend(
                interface::check_mac(checkup.paths, bridge, mac)
                    .err()
                    .map(|error| Kind::WrongMac.problem(error)),
            );
        }
        checkup.expect_none(
            "mac",
            faults,
            format!("{} has the certified MAC, {mac}", bridge.unwrap_or(name)),
        );
    }

    let is_open = of_guard.iter().any(|drift| matches!(drift, LinkDrift::Open(_)));
    if checkup.status.is_some() {
        checkup.expect_none(
            "guard",
            findings(of_guard),
            format!("{name} is closed to all but CLL"),
        );
    } else if record::is_taken(netlink, link)? {
        if !is_open {
            let advice = "run `clld run` or `clld down`";
            checkup.problem("guard", format_args!("{name} is closed and no clld runs; {advice}"));
        }
        checkup.add(findings(of_guard));
    } else {
        guard::refuse_obstruction(netlink, link)?;
        checkup.note("guard", format_args!("{name} is open until `clld run`"));
    }
    Ok(())
}

/// The daemon gives a DHCP client some time before it reports this. `doctor` does not.
fn lease(
    checkup: &mut Checkup<'_>,
    netlink: &mut Netlink,
    wanted: &Wanted,
    tap: &Link,
) -> Result<(), Error> {
    if checkup.status.is_some() && tap.has_carrier {
        checkup.add(tap_drift::missing_lease(wanted, tap, &netlink.settings(tap)?));
    }
    Ok(())
}

fn firewall_rules(checkup: &mut Checkup<'_>, netlink: &mut Netlink, link: &Link, tap_name: &str) {
    // Before the first start there is no TAP, and only its name can be in a rule.
    let tap = netlink.link(tap_name).unwrap_or_else(|_| {
        let mut planned = link.clone();
        (planned.name, planned.index) = (tap_name.to_owned(), 0);
        planned
    });
    let findings = match Firewall::open() {
        Ok(mut rules) => firewall::stale_rules(&mut rules, link, &tap),
        Err(error) => vec![Kind::FirewallUnreadable.note(error)],
    };
    checkup.expect_none("firewall", findings, format_args!("no rule names only {}", link.name));
}

fn mtu(
    checkup: &mut Checkup<'_>,
    link: &Link,
    wanted: &Wanted,
    mut config: Config,
    credentials: Credentials,
) {
    // A start would set `link_mtu` first.
    let mtu = wanted.link_mtu.filter(|_| checkup.status.is_none()).unwrap_or(link.mtu);
    let usable = interface::usable_mtu(&link.name, mtu, &wanted.addresses).and_then(|usable| {
        config.protocol.link_mtu = usable;
        let endpoint = Endpoint::new(read_clocks(), config.protocol, credentials);
        interface::explain(endpoint, checkup.paths, &link.name).map(|_| usable)
    });
    match usable {
        Ok(usable) => {
            let room = wanted.tap_mtu_over(usable.into());
            checkup
                .ok("mtu", format_args!("{} has an MTU of {mtu}, which leaves {room}", link.name));
        }
        Err(error) => checkup.add([Kind::Mtu.problem(error)]),
    }
}
