//! The way back to plaintext.

use std::{
    fs::File,
    thread,
    time::{Duration, Instant},
};

use cll_linux::{Link, Netlink};

use crate::{
    control::{client, watcher},
    error::{Error, fail},
    folder::{
        config::Config,
        paths::{CONFIG, Paths},
    },
    network::{
        interface::find_link,
        record::{Record, is_taken, taken_interface},
        release::{clear_stale, give_back, open_without_record},
    },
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
    // The watcher would otherwise undo a later start.
    let _ = watcher::confirm(paths);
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
        Ok(link) => {
            return Ok((Some(link.clone()), Record::load_live(netlink, paths, Some(&link))?));
        }
        Err(missing) => missing,
    };
    let record = Record::load(paths)?.filter(|record| record.is_for(name)).ok_or(missing)?;
    let links = netlink.links()?;
    let link = match record.is_live(netlink, &links)? {
        true => record.link(&links),
        false => record.link_after_reboot(&links),
    };
    match link {
        Some(renamed) => {
            Ok((Some(renamed.clone()), Record::load_live(netlink, paths, Some(renamed))?))
        }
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
            Ok(None) => _ = client::request_stop(paths),
        }
        thread::sleep(Duration::from_millis(50));
    }
}
