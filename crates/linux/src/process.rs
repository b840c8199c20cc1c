//! Sessions, users and other processes.

use std::os::unix::net::UnixStream;

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        socket::{getsockopt, sockopt::PeerCredentials},
    },
    unistd::{Pid, geteuid, setsid},
};

use crate::{Error, error::Doing};

/// The user that this process acts as.
pub fn user() -> u32 {
    geteuid().as_raw()
}

/// Leaves the terminal, session and process group, so that this process outlives them.
pub fn detach() -> Result<(), Error> {
    setsid().map(drop).doing("start a session")
}

/// Kills the process that listens at the other end of `stream`.
pub fn kill_listener(stream: &UnixStream) -> Result<(), Error> {
    let killed = getsockopt(stream, PeerCredentials).and_then(|peer| match peer.pid() {
        // The listener is in another PID namespace, and this number would mean our own group.
        ..=0 => Err(Errno::ESRCH),
        pid => kill(Pid::from_raw(pid), Signal::SIGKILL),
    });
    killed.doing("kill the daemon")
}
