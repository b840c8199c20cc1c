//! The control socket. A client sends one line, and the daemon answers and hangs up.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::{
        fd::AsRawFd,
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use crate::{
    Error, Paths, Status,
    daemon::Mailbox,
    error::{InFile, fail},
};

const SOCKET: &str = "control.sock";
const STATUS: &str = "1 status\n";
const STOP: &str = "1 stop\n";
const MAX_REQUEST_LEN: u64 = 64;
const MAX_ANSWER_LEN: u64 = 1 << 30;
const TIMEOUT: Duration = Duration::from_secs(5);

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
#[derive(Debug)]
struct Place(File);

impl Place {
    fn open(paths: &Paths) -> io::Result<Self> {
        File::open(&paths.runtime).map(Self)
    }

    fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{SOCKET}", self.0.as_raw_fd()).into()
    }
}

/// Answers clients, one at a time, until it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    place: Place,
    is_over: Arc<AtomicBool>,
}

impl Server {
    /// The caller holds the lock, so a socket that is already there is a dead daemon's.
    pub(crate) fn start(paths: &Paths, mailbox: Mailbox) -> Result<Self, Error> {
        let start = || {
            let place = Place::open(paths)?;
            let _ = fs::remove_file(place.socket());
            let listener = UnixListener::bind(place.socket())?;
            fs::set_permissions(place.socket(), Permissions::from_mode(0o600))?;
            let is_over = Arc::new(AtomicBool::new(false));
            let stop = Arc::clone(&is_over);
            thread::Builder::new().name("control".into()).spawn(move || {
                for client in listener.incoming().take_while(|_| !stop.load(Ordering::Relaxed)) {
                    // A failure harms only that client; the pause keeps a lasting one from spinning.
                    if client.and_then(|client| answer(&client, &mailbox)).is_err() {
                        thread::sleep(Duration::from_millis(10));
                    }
                }
            })?;
            io::Result::Ok(Self { place, is_over })
        };
        start().in_file(&paths.runtime.join(SOCKET))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        let _ = UnixStream::connect(self.place.socket()); // ends the thread's `accept`
        let _ = fs::remove_file(self.place.socket());
    }
}

fn answer(mut client: &UnixStream, mailbox: &Mailbox) -> io::Result<()> {
    client.set_read_timeout(Some(Duration::from_secs(1)))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut request = String::new();
    BufReader::new(client.take(MAX_REQUEST_LEN)).read_line(&mut request)?;
    match request.as_str() {
        STATUS => {
            client.write_all(&serde_json::to_vec(&mailbox.status().ok_or(ErrorKind::BrokenPipe)?)?)
        }
        STOP => {
            mailbox.stop();
            Ok(())
        }
        _ => Err(ErrorKind::InvalidInput.into()),
    }
}

/// `None` if no daemon is running.
fn ask(paths: &Paths, request: &str) -> Result<Option<Vec<u8>>, Error> {
    let exchange = || {
        let place = Place::open(paths)?;
        let mut daemon = UnixStream::connect(place.socket())?;
        daemon.set_read_timeout(Some(TIMEOUT))?;
        daemon.write_all(request.as_bytes())?;
        let mut answer = Vec::new();
        daemon.take(MAX_ANSWER_LEN).read_to_end(&mut answer).map(|_| answer)
    };
    let path = paths.runtime.join(SOCKET);
    match exchange() {
        Ok(answer) => Ok(Some(answer)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Ok(None),
            ErrorKind::PermissionDenied => Err("permission denied; run as root").in_file(&path),
            ErrorKind::WouldBlock => Err("the daemon does not answer; kill it").in_file(&path),
            _ => Err(error).in_file(&path),
        },
    }
}

/// Asks the running daemon how it is doing.
pub fn status(paths: &Paths) -> Result<Status, Error> {
    let Some(answer) = ask(paths, STATUS)?.filter(|answer| !answer.is_empty()) else {
        fail!("no clld is running for {}; start one with `clld run`", paths.config.display());
    };
    serde_json::from_slice(&answer).in_file(&paths.runtime.join(SOCKET))
}

pub(crate) fn request_stop(paths: &Paths) -> Result<(), Error> {
    ask(paths, STOP).map(drop)
}
