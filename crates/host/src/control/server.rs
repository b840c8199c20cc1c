//! The daemon's end of the control socket.

use std::{
    io::{self, ErrorKind, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::Arc,
    thread,
    time::Duration,
};

use socket2::SockRef;

use super::{
    RELOAD, SOCKET, STATUS, STOP,
    socket::{self, Place},
};
use crate::{Error, Handle, Paths, error::InFile, threads};

/// Answers clients, one at a time, until it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    place: Place,
    listener: Arc<UnixListener>,
}

impl Server {
    /// The caller holds the lock, so a socket that is already there is a dead daemon's.
    pub(crate) fn bind(paths: &Paths) -> Result<Self, Error> {
        let bind = |place: Place| Ok(Self { listener: Arc::new(place.listen()?), place });
        Place::open(paths, SOCKET).and_then(bind).in_file(&paths.runtime.join(SOCKET))
    }

    pub(crate) fn serve(&self, daemon: Handle) -> Result<(), Error> {
        let listener = Arc::clone(&self.listener);
        let serve = move || {
            for client in listener.incoming() {
                match client {
                    Ok(client) => _ = answer(&client, &daemon), // a failure harms only that client
                    Err(error) if error.kind() == ErrorKind::InvalidInput => break, // shut down
                    Err(_) => thread::sleep(Duration::from_millis(10)),
                }
            }
        };
        threads::spawn("control", &[], serve).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = SockRef::from(&*self.listener).shutdown(Shutdown::Both);
        self.place.remove();
    }
}

fn answer(mut client: &UnixStream, daemon: &Handle) -> io::Result<()> {
    let answer = match socket::read_request(client)?.as_str() {
        STATUS => serde_json::to_vec(&daemon.status().ok_or(ErrorKind::BrokenPipe)?)?,
        RELOAD => serde_json::to_vec(&daemon.reload().map_err(|error| error.to_string()))?,
        STOP => {
            daemon.stop();
            return Ok(());
        }
        _ => return Err(ErrorKind::InvalidInput.into()),
    };
    client.write_all(&answer)
}
