//! The socket of the process that undoes a takeover which nobody confirms.

use super::socket::{self, TIMEOUT};
use crate::{
    error::Error,
    findings::{Finding, Kind},
    folder::paths::Paths,
};

pub(crate) const SOCKET: &str = "confirm.sock";
pub(crate) const CONFIRM: &str = "1 confirm\n";
const TIME_LEFT: &str = "1 time-left\n";

/// Ends the watcher. Returns whether there was one.
pub(crate) fn confirm(paths: &Paths) -> Result<bool, Error> {
    Ok(socket::exchange(paths, SOCKET, CONFIRM, TIMEOUT)?.is_some())
}

/// A finding, if a watcher waits.
pub(crate) fn pending(paths: &Paths) -> Option<Finding> {
    let seconds = socket::exchange(paths, SOCKET, TIME_LEFT, TIMEOUT).ok()??;
    let seconds = String::from_utf8_lossy(&seconds);
    let message = format!("everything is undone in {seconds} s unless you run `clld confirm`");
    Some(Kind::RollbackPending.problem(message))
}
