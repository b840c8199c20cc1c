//! The commands' end of the control socket.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{
    RELOAD, SOCKET, STATUS, STOP,
    socket::{self, Place, TIMEOUT},
};
use crate::{
    Error, Paths, Status,
    admin::rollback,
    daemon::RELOAD_WITHIN,
    error::{InFile, fail},
};

/// `None` if no daemon is running.
fn ask<T: DeserializeOwned>(
    paths: &Paths,
    request: &str,
    patience: Duration,
) -> Result<Option<T>, Error> {
    let answer = socket::ask(paths, SOCKET, request, patience)?;
    let answer = answer.map(|answer| serde_json::from_slice(&answer)).transpose();
    answer.in_file(&paths.runtime.join(SOCKET))
}

fn not_running<T>(paths: &Paths) -> Result<T, Error> {
    fail!("no clld is running for {}; start one with `clld run`", paths.config.display())
}

/// Asks the running daemon how it is doing.
pub fn status(paths: &Paths) -> Result<Status, Error> {
    status_if_running(paths)?.map_or_else(|| not_running(paths), Ok)
}

pub(crate) fn status_if_running(paths: &Paths) -> Result<Option<Status>, Error> {
    let mut status: Option<Status> = ask(paths, STATUS, TIMEOUT)?;
    if let Some(status) = &mut status {
        status.warnings.extend(rollback::warning(paths));
    }
    Ok(status)
}

/// Has the running daemon read its folder again. After an error it goes on as it was.
pub fn reload(paths: &Paths) -> Result<(), Error> {
    let verdict: Option<Result<(), String>> = ask(paths, RELOAD, RELOAD_WITHIN + TIMEOUT)?;
    verdict.map_or_else(|| not_running(paths), |verdict| verdict.map_err(Error::new))
}

pub(crate) fn request_stop(paths: &Paths) -> Result<(), Error> {
    socket::ask(paths, SOCKET, STOP, Duration::from_secs(1)).map(drop)
}

/// For a daemon that does not stop when it is asked.
pub(crate) fn kill_daemon(paths: &Paths) -> Result<(), Error> {
    let daemon = Place::open(paths, SOCKET).and_then(|place| place.connect());
    Ok(cll_linux::process::kill_listener(&daemon.in_file(&paths.runtime.join(SOCKET))?)?)
}
