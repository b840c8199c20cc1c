//! Unix sockets in the runtime folder. A client sends one line, and gets an answer and a hang-up.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::PathBuf,
    time::Duration,
};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::{
    error::{Error, InFile},
    folder::paths::Paths,
};

const MAX_REQUEST_LEN: u64 = 64;
const MAX_ANSWER_LEN: u64 = 1 << 30;
const BACKLOG: i32 = 1024;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
#[derive(Debug)]
pub(crate) struct SocketPath {
    folder: File,
    name: &'static str,
}

impl SocketPath {
    pub(crate) fn open(paths: &Paths, name: &'static str) -> io::Result<Self> {
        Ok(Self { folder: File::open(&paths.runtime)?, name })
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{}", self.folder.as_raw_fd(), self.name).into()
    }

    /// Takes the place of any socket that is there. Only the owner can ever connect.
    pub(crate) fn listen(&self) -> io::Result<UnixListener> {
        // Linux gives the file the mode that the socket has when it is bound.
        let unbound = File::from(OwnedFd::from(Socket::new(Domain::UNIX, Type::STREAM, None)?));
        unbound.set_permissions(Permissions::from_mode(0o600))?;
        let socket = Socket::from(OwnedFd::from(unbound));
        self.remove();
        socket.bind(&SockAddr::unix(self.path())?)?;
        socket.listen(BACKLOG)?;
        Ok(OwnedFd::from(socket).into())
    }

    pub(crate) fn connect(&self) -> io::Result<UnixStream> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_write_timeout(Some(TIMEOUT))?; // which also bounds the wait in a full backlog
        socket.connect(&SockAddr::unix(self.path())?)?;
        Ok(OwnedFd::from(socket).into())
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_file(self.path());
    }
}

pub(crate) fn read_request(client: &UnixStream) -> io::Result<String> {
    client.set_read_timeout(Some(Duration::from_secs(1)))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut request = String::new();
    BufReader::new(client.take(MAX_REQUEST_LEN)).read_line(&mut request)?;
    Ok(request)
}

/// Sends `request`, and returns the answer. `None` if nobody listens, or the server hangs up without
/// an answer.
pub(crate) fn exchange(
    paths: &Paths,
    name: &'static str,
    request: &str,
    timeout: Duration,
) -> Result<Option<Vec<u8>>, Error> {
    let attempt = || {
        let mut server = SocketPath::open(paths, name)?.connect()?;
        server.set_read_timeout(Some(timeout))?;
        server.write_all(request.as_bytes())?;
        let mut answer = Vec::new();
        server.take(MAX_ANSWER_LEN).read_to_end(&mut answer).map(|_| answer)
    };
    let path = paths.runtime.join(name);
    match attempt() {
        Ok(answer) => Ok(Some(answer).filter(|answer| !answer.is_empty())),
        Err(error) => match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::BrokenPipe => Ok(None),
            ErrorKind::PermissionDenied => Err("permission denied; run as root").in_file(&path),
            ErrorKind::WouldBlock => Err("the daemon does not answer; kill it").in_file(&path),
            _ => Err(error).in_file(&path),
        },
    }
}
