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
    request::{Change, Request, SOCKET},
    socket::{self, SocketPath},
    status::Status,
};
use crate::{
    error::{Error, InFile},
    folder::paths::Paths,
    threads::Supervisor,
};

/// What the server needs from the daemon.
pub(crate) trait Service: Send + 'static {
    /// `None` if the daemon has ended.
    fn status(&self) -> Option<Status>;
    fn change(&self, change: Change) -> Result<(), Error>;
    fn stop(&self);
}

/// Answers clients, one at a time, until it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    path: SocketPath,
    listener: Arc<UnixListener>,
}

impl Server {
    /// The caller holds the lock, so a socket that is already there is a dead daemon's.
    pub(crate) fn bind(paths: &Paths) -> Result<Self, Error> {
        let bind = |path: SocketPath| Ok(Self { listener: Arc::new(path.listen()?), path });
        SocketPath::open(paths, SOCKET).and_then(bind).in_file(&paths.runtime.join(SOCKET))
    }

    pub(crate) fn serve(&self, supervisor: &Supervisor, daemon: impl Service) -> Result<(), Error> {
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
        supervisor.spawn("control", &[], serve).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = SockRef::from(&*self.listener).shutdown(Shutdown::Both);
        self.path.remove();
    }
}

fn answer(mut client: &UnixStream, daemon: &impl Service) -> io::Result<()> {
    let answer =
        match Request::parse(&socket::read_request(client)?).ok_or(ErrorKind::InvalidInput)? {
            Request::Status => serde_json::to_vec(&daemon.status().ok_or(ErrorKind::BrokenPipe)?)?,
            Request::Change(change) => {
                serde_json::to_vec(&daemon.change(change).map_err(|error| error.to_string()))?
            }
            Request::Stop => {
                daemon.stop();
                return Ok(());
            }
        };
    client.write_all(&answer)
}
