//! The way back to plaintext.

use std::{
    fs::File,
    thread,
    time::{Duration, Instant},
};

use cll_linux::{Link, Netlink};

use super::{
    is_taken,
    record::{self, Record},
    record_for, refuse_second_daemon, taken_interface,
};
use crate::{
    Error, Paths, admin::rollback, config::Config, control, error::fail,
    network::checks::find_link, paths::CONFIG,
};

const STOP_WITHIN: Duration = Duration::from_secs(5);

/// What [`down`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Down {
    /// The interface.
    pub interface: String,
    /// Whether it had been taken.
    pub was_guarded: bool,
    /// Whether it is unplugged, so that there was nothing to give back to.
    pub is_absent: bool,
    /// Whether it is set down, and so carries no traffic. One that was down before is left so.
    pub is_left_down: bool,
    /// What could not be put back, each with the reason.
    pub lost: Vec<String>,
}

/// Stops the daemon if it runs, deletes the TAP, and gives the interface its addresses, routes
/// and plaintext back.
///
/// Without `interface`, it is the one that the daemon took.
pub fn down(paths: &Paths, interface: Option<&str>) -> Result<Down, Error> {
    if !paths.config.is_dir() {
        fail!("{} is not a folder; give the one that `clld run` had", paths.config.display());
    }
    let mut netlink = Netlink::open()?;
    let name = match interface {
        Some(name) => Some(name.to_owned()),
        None => taken_interface(&mut netlink, paths)?,
    };
    let name = name.or_else(|| Config::load(&paths.config.join(CONFIG)).ok()?.interface);
    let Some(name) = name else { fail!("no interface is on record; name one with --interface") };
    // Checked before the daemon is stopped, so that a wrong name stops nothing.
    locate(&mut netlink, paths, &name)?;

    let _lock = stop_daemon(paths)?;
    let (link, record) = locate(&mut netlink, paths, &name)?;
    let mut was_guarded = true;
    let lost = match (&link, record) {
        (link, Some(record)) => give_back(&mut netlink, paths, link.as_ref(), &record)?,
        (Some(link), None) if is_taken(&mut netlink, link)? => {
            open_without_record(&mut netlink, paths, link)?
        }
        (_, None) => {
            was_guarded = false;
            clear_stale(&mut netlink, paths).map(|()| Vec::new())?
        }
    };
    rollback::dismiss(paths);
    let is_absent = link.is_none();
    let interface = link.map_or(name, |link| link.name);
    let is_left_down = netlink.link(&interface).is_ok_and(|link| !link.is_up);
    Ok(Down { interface, was_guarded, is_absent, is_left_down, lost })
}

/// The interface that is or was called `name`, and its record.
fn locate(
    netlink: &mut Netlink,
    paths: &Paths,
    name: &str,
) -> Result<(Option<Link>, Option<Record>), Error> {
    let missing = match find_link(netlink, name) {
        Ok(link) => return Ok((Some(link.clone()), record_for(netlink, paths, &link)?)),
        Err(missing) => missing,
    };
    let record = Record::load(paths)?.filter(|record| record.interface == name).ok_or(missing)?;
    match record.link(&netlink.links()?) {
        Some(renamed) => Ok((Some(renamed.clone()), record_for(netlink, paths, renamed)?)),
        None => Ok((None, Some(record))),
    }
}

/// Returns the lock, if there can be one.
fn stop_daemon(paths: &Paths) -> Result<Option<File>, Error> {
    let start = Instant::now();
    loop {
        match paths.lock() {
            Ok(Some(lock)) => return Ok(Some(lock)),
            // A full disk must not keep the interface closed, and no daemon runs without the file.
            Err(_) if matches!(paths.lock_file().try_exists(), Ok(false)) => return Ok(None),
            Err(error) => return Err(error),
            Ok(None) if start.elapsed() > STOP_WITHIN => {
                fail!(
                    "the clld for {} does not stop; kill it and try again",
                    paths.config.display()
                )
            }
            // A daemon that is just starting or ending may not answer; the lock tells the truth.
            Ok(None) => _ = control::client::request_stop(paths),
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// Returns what could not be restored.
pub(super) fn give_back(
    netlink: &mut Netlink,
    paths: &Paths,
    link: Option<&Link>,
    record: &Record,
) -> Result<Vec<String>, Error> {
    if let Some(tap) = record.tap(&netlink.links()?) {
        netlink.delete(tap)?;
    }
    let mut lost = Vec::new();
    if let Some(link) = link {
        // An interface that is down takes no routes.
        lost.extend(netlink.set_up(link).err());
        lost.extend(netlink.restore_settings(link, &record.settings));
    }
    record.addresses.iter().try_for_each(|address| netlink.remove_fence(address.trunc()))?;
    if let Some(link) = link {
        if !record.was_up {
            netlink.set_down(link)?;
        }
        netlink.remove_guard(link, !record.had_qdisc)?;
    }
    Record::retire(paths)?;
    Ok(lost.iter().map(ToString::to_string).collect())
}

fn open_without_record(
    netlink: &mut Netlink,
    paths: &Paths,
    link: &Link,
) -> Result<Vec<String>, Error> {
    let links = netlink.links()?;
    refuse_second_daemon(&links, link)?;
    let tap = record::tap_over(&links, link);
    tap.map_or(Ok(()), |tap| netlink.delete(tap))?;
    let addresses =
        Config::load(&paths.config.join(CONFIG)).map(|config| config.prefixed_addresses());
    for address in addresses.unwrap_or_default() {
        netlink.remove_fence(address.trunc())?;
    }
    netlink.remove_guard(link, true)?;
    // A start that could not write the record took nothing off.
    if tap.is_none() && netlink.settings(link)?.addresses().next().is_some() {
        return Ok(Vec::new());
    }
    Ok(vec![format!(
        "{} is missing, so set the addresses and routes of {} by hand",
        record::path(paths).display(),
        link.name
    )])
}

/// The fences outlive the guard and the TAP, if both were removed by other means.
fn clear_stale(netlink: &mut Netlink, paths: &Paths) -> Result<(), Error> {
    let addresses = Record::load(paths).ok().flatten().map(|record| record.addresses);
    addresses
        .into_iter()
        .flatten()
        .try_for_each(|address| netlink.remove_fence(address.trunc()))?;
    Record::retire(paths)
}
