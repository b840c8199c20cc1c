//! Undoing a takeover that nobody confirms.
//!
//! The watcher is meant for a process of its own, so that it outlives the daemon. It
//! alone decides between a confirmation and the deadline, so exactly one of them takes effect.

use std::{io::Write, os::unix::net::UnixListener, thread, time::Duration};

use cll_linux::since_boot;
use tracing::warn;

use super::down::{Down, down};
use crate::{
    control::{
        client,
        socket::{self, SocketPath},
        watcher::{self, CONFIRM, SOCKET},
    },
    error::{Error, InFile, fail},
    folder::paths::Paths,
    network::record::taken_interface,
};

const TICK: Duration = Duration::from_millis(20);
const ATTEMPTS: usize = 3;

/// A promise to run [`down`] unless [`confirm`] comes first.
#[derive(Debug)]
pub struct Rollback {
    paths: Paths,
    interface: String,
    listener: UnixListener,
    deadline: Duration,
}

impl Rollback {
    /// Begins to wait, in place of any earlier watcher for this folder.
    pub fn arm(paths: &Paths, interface: &str, within: Duration) -> Result<Self, Error> {
        let listen = || {
            let path = SocketPath::open(paths, SOCKET)?;
            let earlier = path.connect();
            let listener = path.listen()?;
            listener.set_nonblocking(true)?;
            // The earlier watcher is ended only now, so that there is never a moment without a watcher.
            let _ = earlier.and_then(|mut earlier| earlier.write_all(CONFIRM.as_bytes()));
            std::io::Result::Ok(listener)
        };
        Ok(Self {
            listener: listen().in_file(&paths.runtime.join(SOCKET))?,
            paths: paths.clone(),
            interface: interface.to_owned(),
            deadline: since_boot().saturating_add(within),
        })
    }

    /// Returns `None` once confirmed. At the deadline, or as soon as `is_cut_short` says so, it
    /// undoes the takeover instead, and kills a daemon that does not stop.
    pub fn watch(self, is_cut_short: impl Fn() -> bool) -> Result<Option<Down>, Error> {
        while let Some(left) = self.deadline.checked_sub(since_boot()).filter(|_| !is_cut_short()) {
            let Ok((mut client, _)) = self.listener.accept() else {
                thread::sleep(TICK);
                continue;
            };
            let request = socket::read_request(&client).unwrap_or_default();
            let _ = write!(client, "{}", left.as_secs());
            if request == CONFIRM {
                return Ok(None);
            }
        }
        let Self { paths, interface, listener, .. } = self;
        drop(listener);

        let undo = || {
            // The interface may have come back under another name.
            let taken = taken_interface(&mut cll_linux::Netlink::open()?, &paths).ok().flatten();
            down(&paths, Some(&interface)).or_else(|error| match taken {
                Some(name) if name != interface => down(&paths, Some(&name)),
                _ => Err(error),
            })
        };
        for _ in 1..ATTEMPTS {
            match undo() {
                Ok(down) => return Ok(Some(down)),
                Err(error) => warn!("{error}"),
            }
            client::kill_daemon(&paths).unwrap_or_else(|error| warn!("{error}"));
        }
        undo().map(Some)
    }
}

/// Keeps what `clld run --confirm-within` did.
pub fn confirm(paths: &Paths) -> Result<(), Error> {
    // Without a daemon, confirming would leave the host closed.
    client::status(paths)?;
    if !watcher::confirm(paths)? {
        fail!("nothing waits to be confirmed for {}; see `clld status`", paths.config.display());
    }
    Ok(())
}
