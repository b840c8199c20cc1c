//! Just enough HTTP for a Prometheus scraper.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use socket2::SockRef;

/// Each client has a thread. One more displaces the oldest, so slow clients keep nobody out.
const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_LEN: u64 = 8 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Lets connections end when there are no file descriptors left.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// Answers `GET /metrics` until it is dropped.
#[derive(Debug)]
pub struct MetricsServer {
    address: SocketAddr,
    listener: Arc<TcpListener>,
    is_stopped: Arc<AtomicBool>,
}

impl MetricsServer {
    /// Takes a blocking listener. Clients wait in its backlog until the accept loop runs.
    pub fn new(listener: TcpListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        Ok(Self { address, listener: Arc::new(listener), is_stopped: Arc::default() })
    }

    /// The address that the server listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Returns the accept loop, which the caller runs on a thread of its own.
    ///
    /// `page` makes the body for each request. If it gives `None`, the status is 503.
    pub fn accept_loop<F>(
        &self,
        content_type: &'static str,
        page: F,
    ) -> impl FnOnce() + Send + use<F>
    where
        F: Fn() -> Option<String> + Send + Sync + 'static,
    {
        let (listener, is_stopped) = (Arc::clone(&self.listener), Arc::clone(&self.is_stopped));
        let page = Arc::new(page);
        move || {
            let mut clients: VecDeque<(Weak<TcpStream>, thread::JoinHandle<_>)> = VecDeque::new();
            for client in listener.incoming().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let Ok(client) = client.map(Arc::new) else {
                    thread::sleep(PAUSE_AFTER_ERROR);
                    continue;
                };
                clients.retain(|(_, thread)| !thread.is_finished());
                if clients.len() == MAX_CLIENTS
                    && let Some((oldest, thread)) = clients.pop_front()
                {
                    let _ = oldest.upgrade().map(|oldest| oldest.shutdown(Shutdown::Both));
                    let _ = thread.join();
                }
                let (stream, page) = (Arc::downgrade(&client), Arc::clone(&page));
                let thread =
                    thread::Builder::new().spawn(move || answer(&client, content_type, &*page));
                clients.extend(thread.map(|thread| (stream, thread)));
            }
        }
    }
}

impl Drop for MetricsServer {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        // On Linux this wakes `accept` and frees the port at once. Elsewhere a connection wakes it.
        if SockRef::from(&*self.listener).shutdown(Shutdown::Both).is_err() {
            let own = match self.address {
                address if !address.ip().is_unspecified() => address,
                SocketAddr::V4(any) => (Ipv4Addr::LOCALHOST, any.port()).into(),
                SocketAddr::V6(any) => (Ipv6Addr::LOCALHOST, any.port()).into(),
            };
            let _ = TcpStream::connect_timeout(&own, TIMEOUT);
        }
    }
}

fn answer(
    mut client: &TcpStream,
    content_type: &str,
    page: impl Fn() -> Option<String>,
) -> io::Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let refusal = |status, text: &str| (status, "text/plain", text.to_owned());
    let (status, content_type, body) = match read_head(client)? {
        Some(head) if head.starts_with(b"GET /metrics ") || head.starts_with(b"GET /metrics?") => {
            match page() {
                Some(body) => ("200 OK", content_type, body),
                None => refusal("503 Service Unavailable", "The program is stopping\n"),
            }
        }
        Some(_) => refusal("404 Not Found", "Try GET /metrics\n"),
        None => refusal("400 Bad Request", "The request is cut short or over 8 KiB\n"),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    );
    client.write_all(response.as_bytes())
}

/// The request up to its blank line, if that comes within the limit. Headers need not be UTF-8.
fn read_head(client: &TcpStream) -> io::Result<Option<Vec<u8>>> {
    let (mut client, mut head) = (BufReader::new(client.take(MAX_REQUEST_LEN)), Vec::new());
    while client.read_until(b'\n', &mut head)? > 0 {
        if head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") {
            return Ok(Some(head));
        }
    }
    Ok(None)
}
