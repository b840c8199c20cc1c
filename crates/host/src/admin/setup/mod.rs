//! `clld setup`: having the host's network manager and systemd run the daemon, and taking that back.
//!
//! The manager keeps the interface, with IP off, and runs the interface's IP settings on the TAP.
//! `detect` reads those settings, a planner for each manager turns them into steps without any
//! I/O, and `system` carries the steps out.
//!
//! The units and rules that it writes call the running program with `clld`'s arguments, so this
//! module is for `clld` alone, and is no part of the library's API.

mod bridge;
mod change;
mod detect;
mod ifupdown;
mod ini;
mod network_manager;
mod networkd;
mod pause;
mod plan;
mod record;
mod service;
mod system;
#[cfg(all(test, feature = "_checkout"))]
mod tests;

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use cll_linux::Netlink;
use cll_proto::ETHERTYPE;

pub use self::pause::{follow_pause, pause};
use self::{change::Change, record::Record, service::Service};
use crate::{Error, Paths, error::InFile, status};

const ADDRESS_TIMEOUT: Duration = Duration::from_secs(30);

/// The options of `clld setup`.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Without one, it is the config's, or else the interface with the certified MAC.
    pub interface: Option<String>,
    /// Take an earlier setup back.
    pub undo: bool,
    /// Reverse the change after this time, unless [`confirm`] comes first.
    pub confirm_within: Option<Duration>,
    /// This is that reversal, and does nothing if [`confirm`] did come first.
    pub is_unconfirmed: bool,
}

impl Request {
    /// Checks everything, and describes each change without making it.
    pub fn dry_run(&self, paths: &Paths) -> Result<String, Error> {
        Ok(Change::plan(paths, &Service::required(paths)?, self)?.to_string())
    }

    /// Has a transient unit call [`apply`](Self::apply), so that losing the SSH session cannot
    /// leave the change half made. Returns whether that succeeded, and what it printed.
    pub fn apply_detached(&self, paths: &Paths) -> Result<(bool, String), Error> {
        let service = Service::required(paths)?;
        let log = service.runtime_path("log")?;
        fs::write(&log, "").in_file(&log)?;
        let mut arguments = vec!["setup".to_owned(), "--foreground".to_owned()];
        arguments.extend(self.interface.iter().map(|name| format!("--interface={name}")));
        arguments.extend(self.undo.then(|| "--undo".to_owned()));
        arguments.extend(self.is_unconfirmed.then(|| "--unconfirmed".to_owned()));
        arguments.extend(
            self.confirm_within.map(|time| format!("--confirm-within={}s", time.as_secs())),
        );
        let output = format!("StandardOutput=append:{}", log.display());
        let ran = system::output_of(&service.detached(&["Type=oneshot", &output], &arguments));
        let printed = fs::read_to_string(&log).in_file(&log)?;
        match ran {
            Err(error) if printed.is_empty() => Err(error),
            _ => Ok((ran.is_ok(), printed.trim_end().to_owned())),
        }
    }

    /// Makes the change, and tells `report` of each step. A setup that fails is undone.
    pub fn apply(&self, paths: &Paths, report: &dyn Fn(&str)) -> Result<(), Error> {
        let service = Service::required(paths)?;
        let _lock = service.lock()?;
        if self.is_unconfirmed && !service.is_timer_armed() {
            return Ok(());
        }
        Change::plan(paths, &service, self)?.apply(paths, &service, report)
    }
}

/// Whether `clld setup` has set up the service that reads these folders.
pub fn is_set_up(paths: &Paths) -> bool {
    Service::of(paths).is_some_and(|service| service.record_path().exists())
}

/// Waits for the TAP of a host that is set up to get an address, and says what it has.
pub fn await_address(paths: &Paths) -> Result<Option<String>, Error> {
    let Some(Record { tap, .. }) = Record::load(&Service::required(paths)?.record_path())? else {
        return Ok(None);
    };
    let (mut netlink, start) = (Netlink::open()?, Instant::now());
    while start.elapsed() < ADDRESS_TIMEOUT {
        let settings = netlink.link(&tap).and_then(|link| netlink.settings(&link))?;
        let addresses: Vec<String> = settings.addresses().map(|net| net.to_string()).collect();
        if !addresses.is_empty() {
            return Ok(Some(format!("{tap} has {}", addresses.join(", "))));
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(Some(format!("{tap} has no address yet; see `clld doctor`")))
}

/// Keeps what `clld setup --confirm-within` did. Returns false if nothing of that kind waits.
pub fn confirm(paths: &Paths) -> Result<bool, Error> {
    let Some(service) = Service::of(paths).filter(Service::is_timer_armed) else {
        return Ok(false);
    };
    let _lock = service.lock()?;
    if !service.is_timer_armed() {
        return Ok(false);
    }
    if is_set_up(paths) {
        // Without a daemon, confirming would leave the host closed.
        status(paths)?;
    }
    service.disarm_timer().iter().try_for_each(|step| system::carry_out(step, paths))?;
    Ok(true)
}

/// The interfaces that are closed, whether or not a daemon runs. The package's removal asks this.
pub fn closed_interfaces() -> Result<Vec<String>, Error> {
    let (mut netlink, mut closed) = (Netlink::open()?, Vec::new());
    for link in netlink.links()? {
        if netlink.guard(&link)?.is_on {
            closed.push(link.name);
        }
    }
    Ok(closed)
}

/// Closes an interface to everything but CLL's frames. The udev rule calls this.
pub fn guard(interface: &str) -> Result<(), Error> {
    let mut netlink = Netlink::open()?;
    let link = netlink.link(interface)?;
    Ok(netlink.install_guard(&link, ETHERTYPE)?)
}
