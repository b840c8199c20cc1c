//! One run of `clld setup`: the checks, the whole list of steps, and what happens when one fails.

use std::{collections::BTreeSet, fmt, fs};

use cll_linux::{Link, Netlink};
use cll_pki::{Mac, Role};
use cll_proto::Credentials;

use super::{
    Request,
    bridge::Layout,
    detect::Source,
    plan::{Handover, Interface, Step},
    record::{self, Record},
    service::Service,
    system,
};
use crate::{
    Error, Paths, down,
    error::fail,
    folder::{Folder, guests::Guest},
    network::{
        bridge_reconciler::bridge_of,
        guard::refuse_obstruction,
        interface::{check_bridge, check_kind, check_mac, find_link, members},
    },
};

#[derive(Debug)]
pub(super) struct Change {
    /// Arms the timer of `--confirm-within`, before anything can cut the user off.
    arm: Vec<Step>,
    action: Action,
    /// Removes an earlier change's timer. It comes last, in case this change is interrupted.
    disarm: Vec<Step>,
    outcome: String,
}

#[derive(Debug)]
enum Action {
    None,
    SetUp(Record, Vec<Step>),
    Undo(Record),
}

impl Change {
    pub(super) fn plan(paths: &Paths, service: &Service, request: &Request) -> Result<Self, Error> {
        let earlier = Record::load(&service.record_path())?;
        if let (Some(Record { interface, .. }), Some(name)) = (&earlier, &request.interface)
            && interface != name
        {
            fail!("this host is set up for {interface}, not {name}; run `clld setup --undo` first");
        }
        let (action, mut outcome, reverse) = match (earlier, request.undo) {
            (None, true) => (Action::None, "nothing is set up".to_owned(), None),
            (Some(Record { interface, .. }), false) => {
                (Action::None, format!("{interface} is set up already"), None)
            }
            (Some(record), true) => {
                let Record { interface, manager, .. } = &record;
                let outcome = format!("{interface} is open again, and {manager} has it back");
                let reverse = format!("--interface={interface}");
                (Action::Undo(record), outcome, Some(reverse))
            }
            (None, false) => {
                let (record, steps) = examine(paths, service, request.interface.as_deref())?;
                let Record { interface, manager, tap, .. } = &record;
                let outcome = format!("{interface} is protected, and {manager} configures {tap}");
                (Action::SetUp(record, steps), outcome, Some("--undo".to_owned()))
            }
        };
        let (mut arm, mut disarm) = (Vec::new(), Vec::new());
        if let (Some(within), Some(reverse)) = (request.confirm_within, &reverse) {
            arm = service.arm_timer(within, reverse);
            let within = humantime::format_duration(within);
            outcome += &format!("; that is reversed in {within} unless you run `clld confirm`");
        } else if service.is_timer_armed() && (reverse.is_some() || request.is_unconfirmed) {
            disarm = service.disarm_timer();
        }
        Ok(Self { arm, action, disarm, outcome })
    }

    pub(super) fn apply(
        &self,
        paths: &Paths,
        service: &Service,
        report: &dyn Fn(&str),
    ) -> Result<(), Error> {
        let carry_out = |step: &Step| {
            report(&step.to_string());
            system::carry_out(step, paths)
        };
        // It goes on after a failure, and keeps the record then, so that it can be run again.
        let undo = |record: &Record| {
            let errors = record.undo.iter().filter_map(|step| carry_out(step).err());
            let errors: Vec<String> = errors.map(|error| error.to_string()).collect();
            if !errors.is_empty() {
                fail!("{}; put that right, and run `clld setup --undo`", errors.join("; "));
            }
            carry_out(&Step::Remove(service.record_path()))
        };

        self.arm.iter().try_for_each(carry_out)?;
        match &self.action {
            Action::None => {}
            Action::Undo(record) => undo(record)?,
            Action::SetUp(record, steps) => {
                // An earlier daemon's record would have the new one make the TAP as it was then.
                down(paths, Some(&record.interface))?;
                record.save(&service.record_path())?;
                if let Err(error) = steps.iter().try_for_each(carry_out) {
                    report(&error.to_string());
                    undo(record)?;
                    if service.is_timer_armed() {
                        service.disarm_timer().iter().try_for_each(carry_out)?;
                    }
                    fail!("{error}; the setup was undone");
                }
            }
        }
        self.disarm.iter().try_for_each(carry_out)?;
        report(&self.outcome);
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = match &self.action {
            Action::None => return f.write_str(&self.outcome),
            Action::SetUp(_, steps) | Action::Undo(Record { undo: steps, .. }) => steps,
        };
        for step in [&self.arm, steps, &self.disarm].into_iter().flatten() {
            writeln!(f, "{step}")?;
            for line in step.shown_lines() {
                writeln!(f, "{}", format!("    {line}").trim_end())?;
            }
        }
        write!(f, "nothing was changed; without --dry-run, {}", self.outcome)
    }
}

/// Reads the host's folder, the interface and its manager's settings, and plans the setup.
fn examine(
    paths: &Paths,
    service: &Service,
    name: Option<&str>,
) -> Result<(Record, Vec<Step>), Error> {
    let Folder { config, credentials, guests, .. } = Folder::load(paths)?;
    let mut netlink = Netlink::open()?;
    let link = match name.or(config.interface.as_deref()) {
        Some(name) => find_link(&mut netlink, name)?,
        None => certified_link(&mut netlink, &credentials)?,
    };
    let links = netlink.links()?;
    let bridge = bridge_of(&links, &link);
    check_kind(&links, &link, bridge.map(|bridge| &*bridge.name))?;
    bridge.map_or(Ok(()), check_bridge)?;
    check_mac(paths, bridge.unwrap_or(&link), credentials.mac())?;
    let name = &link.name;
    // Undoing a failed setup would open it.
    if netlink.guard(&link)?.is_on {
        fail!(
            "{name} is protected already, without setup; to change over, run `systemctl disable \
             --now clld; clld down` and give {name} back to its network manager first"
        );
    }
    members(&links, &link).try_for_each(|member| refuse_obstruction(&mut netlink, member))?;
    if system::output_of(&["systemctl", "cat", &service.unit]).is_err() {
        fail!("there is no {}.service; install the package, or that unit", service.unit);
    }

    let assigned_by = fs::read_to_string(format!("/sys/class/net/{name}/addr_assign_type"));
    let interface = Interface {
        name: name.clone(),
        mac: Mac(link.mac.unwrap_or_default()),
        is_stacked: link.is_stacked,
        is_mac_permanent: !link.is_stacked && assigned_by.is_ok_and(|kind| kind.trim() == "0"),
        mtu: link.mtu,
        tap: config.tap,
    };
    let layout = match bridge {
        Some(bridge) => {
            let settings = netlink.settings(bridge)?;
            let leases: Vec<_> = settings.leases().collect();
            let fixed = settings.addresses().filter(|address| !leases.contains(address));
            let uses_dhcp = leases.iter().any(|lease| lease.addr().is_ipv4());
            Layout::Bridge {
                name: bridge.name.clone(),
                addresses: fixed.map(|it| it.addr()).collect(),
                dhcp_manager: uses_dhcp
                    .then(|| Source::find(&bridge.name, bridge.index))
                    .transpose()?,
                port_manager: Source::find_if_any(name, link.index)?,
            }
        }
        None if guests.list.is_empty() => Layout::Plain(Source::find(name, link.index)?),
        None => {
            let ports = guests.list.iter().map(|guest| device_port(&mut netlink, guest, &link));
            let ports = ports.collect::<Result<BTreeSet<_>, _>>()?.into_iter().collect();
            Layout::Box { manager: Source::find(name, link.index)?, ports }
        }
    };
    let (record, steps) = assemble(paths, service, &interface, &layout, &credentials)?;
    if let Some(path) = steps.iter().filter_map(Step::written_path).find(|path| path.exists()) {
        fail!("{} exists already, and would be lost; move it away", path.display());
    }
    Ok((record, steps))
}

/// The name of the port that the device `guest` is plugged into.
fn device_port(netlink: &mut Netlink, guest: &Guest, uplink: &Link) -> Result<String, Error> {
    let file = guest.config_file();
    let Some(name) = &guest.port else {
        fail!(
            "{} is on no bridge, so setup makes one for the guests; set `interface` in {} to the port \
             that this one is plugged into",
            uplink.name,
            file.display()
        );
    };
    let port = find_link(netlink, name)?;
    if port.index == uplink.index
        || port.controller.is_some()
        || netlink.settings(&port)?.draws_traffic()
    {
        fail!(
            "{name} is in use; take its addresses off, or correct `interface` in {}",
            file.display()
        );
    }
    Ok(port.name)
}

fn certified_link(netlink: &mut Netlink, credentials: &Credentials) -> Result<Link, Error> {
    let mac = credentials.mac();
    match netlink.links()?.into_iter().find(|link| link.mac == Some(mac.0) && !link.is_stacked) {
        Some(link) => Ok(link),
        None => fail!("no interface has the certified MAC {mac}; plug it in, or give --interface"),
    }
}

/// Puts the service's and the manager's steps in order. It does no I/O.
pub(super) fn assemble(
    paths: &Paths,
    service: &Service,
    interface: &Interface,
    layout: &Layout,
    credentials: &Credentials,
) -> Result<(Record, Vec<Step>), Error> {
    // These go into scripts, rules and units, each of which has its own way to quote.
    let ports = if let Layout::Box { ports, .. } = layout { &ports[..] } else { &[] };
    let bridge = layout.bridge(interface);
    for word in [&interface.name, &interface.tap, &service.program, &service.stem()]
        .into_iter()
        .chain(&bridge)
        .chain(ports)
    {
        if !word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
            fail!("setup needs a name of letters, digits, '.', '_' and '-'; rename {word:?}");
        }
    }
    let Handover { addresses, uses_dhcp, release, activate, deactivate, restore, pause } =
        layout.plan(interface, &service.program)?;
    let (name, manager, certificate) = (&interface.name, layout.manager(), paths.certificate());
    let certificate = certificate.display();
    if let Some(address) = addresses.iter().find(|&&address| !credentials.covers(address)) {
        fail!(
            "{manager} gives {name} the address {address}, which is not in {certificate}, so \
             peers would refuse it; issue a certificate that has it, or remove the address"
        );
    }
    if uses_dhcp && !credentials.certificate().roles().contains(&Role::DhcpClient) {
        fail!(
            "{manager} runs DHCP on {name}, but {certificate} was issued without --dhcp; issue \
             one with it, or give {name} its fixed address first"
        );
    }
    let install = service.install(interface, bridge.as_deref());
    let record = Record {
        version: record::VERSION,
        interface: name.clone(),
        tap: bridge.unwrap_or_else(|| interface.tap.clone()),
        manager,
        undo: [deactivate, service.uninstall(interface), restore].concat(),
        pause,
    };
    Ok((record, [install, release, vec![service.start()], activate].concat()))
}
