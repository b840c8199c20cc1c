//! Closing the raw interface and moving its addresses and routes to the TAP, and the way back.
//!
//! The record is written before the guard goes on, and the guard comes off last. So a record
//! matters exactly when the guard is there; any other is from before a reboot.

mod record;

use std::{fs::File, thread, time::Duration};

use cll_linux::{Guard, Link, Netlink};
use cll_proto::ETHERTYPE;
use tracing::warn;

use self::record::Record;
use crate::{Address, Error, Paths, config::Config, control, error::fail, paths::CONFIG};

/// A takeover that has passed every check and changed nothing yet.
#[derive(Debug)]
pub(crate) struct Takeover {
    record: Record,
    /// An earlier daemon left the interface closed.
    is_resumed: bool,
}

impl Takeover {
    pub(crate) fn plan(netlink: &mut Netlink, paths: &Paths, link: &Link) -> Result<Self, Error> {
        let guard = netlink.guard(link)?;
        if guard.is_obstructed {
            fail!(
                "{0} has an ingress qdisc or a tc filter of priority 1, where the guard must go; \
                 use a clsact qdisc and later priorities (see `tc filter show dev {0} ingress`)",
                link.name
            );
        }
        let record = match live_record(netlink, paths, link, guard)? {
            Some(earlier) => earlier,
            None if guard.is_on => fail!(
                "{} was closed by a clld with another folder, which holds its addresses and \
                 routes; run `clld down` with that folder, or move its interface.json to {}",
                link.name,
                paths.state.display()
            ),
            None => Record::new(link, guard.has_qdisc),
        };
        Ok(Self { record, is_resumed: guard.is_on })
    }

    /// If it fails, an interface that was open is opened again, and one that was closed stays so.
    pub(crate) fn carry_out(
        mut self,
        netlink: &mut Netlink,
        paths: &Paths,
        (link, tap): (&Link, &Link),
        addresses: &[Address],
    ) -> Result<(), Error> {
        let present = netlink.settings(link)?;
        self.record.settings.merge(&present);
        for network in addresses.iter().map(|address| address.0.trunc()) {
            if !self.record.fences.contains(&network) {
                self.record.fences.push(network);
            }
        }
        self.record.save(paths)?;

        let mut move_over = || {
            netlink.install_guard(link, ETHERTYPE)?;
            self.record.fences.iter().try_for_each(|&network| netlink.add_fence(network))?;
            netlink.remove_settings(link, &present)?;
            netlink.set_up(link)?;
            netlink.set_up(tap)?;
            addresses.iter().try_for_each(|address| netlink.add_address(tap, address.0))
        };
        if let Err(error) = move_over() {
            if !self.is_resumed {
                give_back(netlink, paths, link, &self.record)?
                    .iter()
                    .for_each(|lost| warn!("{lost}"));
            }
            return Err(error.into());
        }
        for had in self.record.settings.addresses() {
            if !addresses.iter().any(|address| address.ip() == had.addr()) {
                warn!("{had} is not in {CONFIG}, so it is off until `clld down`");
            }
        }
        netlink
            .adopt_routes(tap, &self.record.settings)
            .iter()
            .for_each(|refused| warn!("{refused}"));
        Ok(())
    }
}

/// The record for `link`, if its guard is on.
fn live_record(
    netlink: &mut Netlink,
    paths: &Paths,
    link: &Link,
    guard: Guard,
) -> Result<Option<Record>, Error> {
    let record = match Record::load(paths) {
        Err(_) if !guard.is_on => None,
        loaded => loaded?,
    };
    if let Some(record) = record.as_ref().filter(|record| !record.is_for(link))
        && let Some(other) = netlink.links()?.into_iter().find(|other| record.is_for(other))
        && netlink.guard(&other)?.is_on
    {
        fail!(
            "{} is in use for {1}, not {2}; open that with `clld down --interface {1}`",
            paths.config.display(),
            other.name,
            link.name
        );
    }
    Ok(record.filter(|record| record.is_for(link) && guard.is_on))
}

/// Returns what could not be restored.
fn give_back(
    netlink: &mut Netlink,
    paths: &Paths,
    link: &Link,
    record: &Record,
) -> Result<Vec<String>, Error> {
    let lost = netlink.restore_settings(link, &record.settings);
    record.fences.iter().try_for_each(|&network| netlink.remove_fence(network))?;
    if !record.was_up {
        netlink.set_down(link)?;
    }
    netlink.remove_guard(link, !record.had_qdisc)?;
    Record::retire(paths)?;
    Ok(lost.iter().map(ToString::to_string).collect())
}

/// What [`down`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Down {
    /// The interface.
    pub interface: String,
    /// Whether it had been closed.
    pub was_guarded: bool,
    /// What could not be put back, each with the reason.
    pub lost: Vec<String>,
}

/// Stops the daemon if it runs, and gives the interface its addresses, routes and plaintext back.
///
/// Without `interface`, it is the one that the daemon took.
pub fn down(paths: &Paths, interface: Option<&str>) -> Result<Down, Error> {
    if !paths.config.is_dir() {
        fail!("{} is not a folder; give the one that `clld run` had", paths.config.display());
    }
    let mut netlink = Netlink::open()?;
    let name = match interface {
        Some(name) => Some(name.to_owned()),
        None => {
            let links = netlink.links()?;
            Record::load(paths)?.map(|record| {
                let renamed = links.into_iter().find(|link| record.is_for(link));
                renamed.map_or(record.interface, |link| link.name)
            })
        }
    };
    let name = name.or_else(|| Config::load(&paths.config.join(CONFIG)).ok()?.interface);
    let Some(name) = name else { fail!("no interface is on record; name one with --interface") };
    let link = crate::daemon::find_link(&mut netlink, &name)?;
    // Checked before the daemon is stopped, so that a wrong name stops nothing.
    let guard = netlink.guard(&link)?;
    live_record(&mut netlink, paths, &link, guard)?;

    let _lock = stop_daemon(paths)?;
    let guard = netlink.guard(&link)?;
    let lost = match live_record(&mut netlink, paths, &link, guard)? {
        Some(record) => give_back(&mut netlink, paths, &link, &record)?,
        None if guard.is_on => vec![open_without_record(&mut netlink, paths, &link)?],
        None => clear_stale(&mut netlink, paths).map(|()| Vec::new())?,
    };
    Ok(Down { interface: name, was_guarded: guard.is_on, lost })
}

fn stop_daemon(paths: &Paths) -> Result<File, Error> {
    for _ in 0..100 {
        match paths.lock()? {
            Some(lock) => return Ok(lock),
            // A daemon that is just starting or ending may not answer; the lock tells the truth.
            None => _ = control::request_stop(paths).inspect_err(|error| warn!("{error}")),
        }
        thread::sleep(Duration::from_millis(50));
    }
    fail!("the clld for {} does not stop; kill it and try again", paths.config.display())
}

fn open_without_record(netlink: &mut Netlink, paths: &Paths, link: &Link) -> Result<String, Error> {
    crate::daemon::refuse_second_daemon(netlink, link)?;
    let networks = Config::load(&paths.config.join(CONFIG)).map(|config| config.protocol.networks);
    networks
        .unwrap_or_default()
        .into_iter()
        .try_for_each(|network| netlink.remove_fence(network))?;
    netlink.remove_guard(link, true)?;
    let path = record::path(paths);
    Ok(format!(
        "{} is missing, so set the addresses and routes of {} by hand",
        path.display(),
        link.name
    ))
}

/// The fences outlive an interface that was unplugged and came back without its guard.
fn clear_stale(netlink: &mut Netlink, paths: &Paths) -> Result<(), Error> {
    let fences = Record::load(paths).ok().flatten().map(|record| record.fences);
    fences.into_iter().flatten().try_for_each(|network| netlink.remove_fence(network))?;
    Record::retire(paths)
}
