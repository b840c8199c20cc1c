//! Having the network manager get a foreign network's lease while the daemon is paused.
//!
//! The daemon resumes by itself and may start no program. So `clld pause` leaves a transient unit,
//! which watches the daemon and then gives the TAP its own settings back.

use std::{thread, time::Duration};

use tracing::warn;

use super::{is_set_up, plan::Step, record::Record, service::Service, system};
use crate::{Error, Paths, status};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Takes the protected network's settings off the TAP, calls `pause_daemon`, and asks for a lease.
/// On a host that is not set up, it only calls `pause_daemon`.
pub fn pause(paths: &Paths, pause_daemon: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    if !is_set_up(paths) || status(paths)?.paused {
        return pause_daemon();
    }
    let service = Service::required(paths)?;
    let _lock = service.lock()?;
    let Some(record) = Record::load(&service.record_path())? else { return pause_daemon() };
    // It waits for the lock, and then puts things right however this process ends.
    system::output_of(&service.detached(&[], &["follow-pause".to_owned()]))?;
    record.pause.before_pause.iter().try_for_each(|step| system::carry_out(step, paths))?;
    pause_daemon()
}

/// The work of the unit that [`pause`] leaves. Returns once the daemon is no longer paused.
pub fn follow_pause(paths: &Paths) -> Result<(), Error> {
    let service = Service::required(paths)?;
    // A daemon that starts again is not paused.
    let is_paused = || status(paths).is_ok_and(|status| status.paused);
    let carry_out = |steps: &[Step]| {
        let errors = steps.iter().filter_map(|step| system::carry_out(step, paths).err());
        errors.for_each(|error| warn!("{error}"));
    };
    loop {
        let lock = service.lock()?;
        let Some(record) = Record::load(&service.record_path())? else { return Ok(()) };
        if !is_paused() {
            carry_out(&record.pause.after_resume);
            return Ok(());
        }
        carry_out(&record.pause.after_pause);
        drop(lock);
        while is_paused() {
            thread::sleep(POLL_INTERVAL);
        }
    }
}
