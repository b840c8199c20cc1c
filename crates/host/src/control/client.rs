//! The commands' end of the control socket.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{
    request::{CHANGE_WITHIN, Change, Request, SOCKET},
    socket::{self, SocketPath, TIMEOUT},
    status::Status,
    watcher,
};
use crate::{
    error::{Error, InFile, fail},
    folder::paths::Paths,
};

/// Asks the running daemon how it is doing.
pub fn status(paths: &Paths) -> Result<Status, Error> {
    let Some(status) = status_if_running(paths)? else {
        fail!("no clld is running for {}; start one with `clld run`", paths.config.display())
    };
    Ok(status)
}

pub(crate) fn status_if_running(paths: &Paths) -> Result<Option<Status>, Error> {
    let mut status: Option<Status> = send(paths, Request::Status, TIMEOUT)?;
    if let Some(status) = &mut status {
        status.add_findings(watcher::pending(paths));
    }
    Ok(status)
}

/// Has the running daemon read its folder again. After an error it goes on as it was.
pub fn reload(paths: &Paths) -> Result<(), Error> {
    change(paths, Change::Reload)
}

/// Has the running daemon pass all traffic in plaintext, for a network without CLL. The TAP first
/// loses its addresses and routes.
///
/// The pause lasts until [`resume`], until the link changes, until a certified host completes a
/// handshake, or until the daemon ends.
pub fn pause(paths: &Paths) -> Result<(), Error> {
    change(paths, Change::Pause)
}

/// Ends a [`pause`], if there is one.
pub fn resume(paths: &Paths) -> Result<(), Error> {
    change(paths, Change::Resume)
}

pub(crate) fn change(paths: &Paths, change: Change) -> Result<(), Error> {
    let answer =
        send::<Result<(), String>>(paths, Request::Change(change), CHANGE_WITHIN + TIMEOUT);
    let Some(result) = answer? else {
        // A daemon hangs up on a request that it does not know.
        status(paths)?;
        fail!("the running clld is older than this command; restart it");
    };
    result.map_err(Error::new)
}

/// `None` if no daemon answers.
fn send<T: DeserializeOwned>(
    paths: &Paths,
    request: Request,
    timeout: Duration,
) -> Result<Option<T>, Error> {
    let answer = socket::exchange(paths, SOCKET, request.line(), timeout)?;
    let answer = answer.map(|answer| serde_json::from_slice(&answer)).transpose();
    answer.in_file(&paths.runtime.join(SOCKET))
}

pub(crate) fn request_stop(paths: &Paths) -> Result<(), Error> {
    socket::exchange(paths, SOCKET, Request::Stop.line(), Duration::from_secs(1)).map(drop)
}

/// For a daemon that does not stop when it is asked.
pub(crate) fn kill_daemon(paths: &Paths) -> Result<(), Error> {
    let daemon = SocketPath::open(paths, SOCKET).and_then(|path| path.connect());
    Ok(cll_linux::process::kill_listener(&daemon.in_file(&paths.runtime.join(SOCKET))?)?)
}
