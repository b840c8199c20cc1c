//! The server's background work, which no beacon waits for.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{Folder, Shared};
use crate::Error;

const INTERVAL: Duration = Duration::from_millis(100);
const PUBLISH_RETRY: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
const EXPIRY_NOTICE: Duration = Duration::from_secs(30 * 86_400);

/// Renews the package file and watches the certificate. Signing a large package takes a second,
/// so this has its own thread.
pub(super) fn run(folder: &Folder, shared: &Shared) -> Result<(), Error> {
    let (mut published, mut failed, mut warned) = (None, None::<Instant>, None::<Instant>);
    while shared.is_running() {
        // This uses the beacon's time, since the wall clock may have jumped.
        if let Some(beacon) = shared.offer().map(|offer| offer.beacon()) {
            let until = cll_pki::rfc3339(folder.trusted_until);
            let Ok(left) = folder.trusted_until.duration_since(beacon.time()) else {
                return Err(Error::Setting(format!(
                    "the server's certificate expired at {until}; make a new folder"
                )));
            };
            if left < EXPIRY_NOTICE && warned.is_none_or(|at| at.elapsed() > DAY) {
                tracing::warn!("the server's certificate expires at {until}; make a new folder");
                warned = Some(Instant::now());
            }

            let due = Some(folder.due_package(beacon.index())?);
            if due != published && failed.is_none_or(|at| at.elapsed() > PUBLISH_RETRY) {
                match folder.publish(beacon.index()) {
                    Ok(()) => published = due,
                    Err(error) => {
                        tracing::error!("{error}; trying again in a minute");
                        failed = Some(Instant::now());
                    }
                }
            }
        }
        thread::sleep(INTERVAL);
    }
    Ok(())
}
