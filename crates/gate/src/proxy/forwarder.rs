//! A local port that takes unmodified clients through a gate.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{
    descriptors,
    listener::{Listener, resolve},
    relay::{IdleTimeouts, relay},
    throttle::Throttle,
};
use crate::{
    ConnectError, Connector, Error, Refusal, client::Exchange, gate::limiter::ConnectionLimiter,
    hello::Scanner,
};

const MAX_CONNECTIONS: usize = 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than a gate's defaults, so that the gate decides.
const IDLE_TIMEOUTS: IdleTimeouts =
    IdleTimeouts { handshake: Duration::from_secs(60), idle: Duration::from_secs(86_400) };

/// Solves puzzles for the TLS clients that connect to it, up to 1024 at a time.
///
/// Whoever can reach its port spends this host's time and uses its key.
#[derive(Debug)]
pub struct Forwarder {
    listener: Listener,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    connector: Connector,
    server: String,
    open: ConnectionLimiter,
    failures: Throttle,
}

impl Forwarder {
    /// Listens for clients of the gate at `server`, a `host:port` that is resolved for each
    /// connection. It raises the process's limit on open files to its hard limit.
    pub async fn bind(
        connector: Connector,
        listen: SocketAddr,
        server: &str,
    ) -> Result<Self, Error> {
        descriptors::reserve(2 * MAX_CONNECTIONS)?;
        resolve(server).await?;
        let (open, failures) =
            (ConnectionLimiter::new(MAX_CONNECTIONS), Throttle::new(Duration::from_secs(1)));
        let shared = Shared { connector, server: server.to_owned(), open, failures };
        Ok(Self { listener: Listener::bind(listen)?, shared: Arc::new(shared) })
    }

    /// Where clients connect.
    pub fn local_addr(&self) -> SocketAddr {
        self.listener.address
    }

    /// Serves until `stop` resolves, then closes the port and gives open connections 30 s to
    /// finish. Dropping the future cuts them.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let handle = |stream, peer| Arc::clone(&self.shared).handle(stream, peer);
        self.listener.serve(2 * MAX_CONNECTIONS, stop, handle).await.drain(DRAIN_TIMEOUT).await;
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, mut client: TcpStream, peer: SocketAddr) {
        let (permit, eviction) = self.open.acquire(peer.ip(), false);
        let forward = async {
            match self.get_through(&mut client).await {
                Ok(Some(mut gate)) => {
                    drop(relay(&mut client, &mut gate, IDLE_TIMEOUTS, permit).await)
                }
                Ok(None) => {}
                Err(error) => {
                    self.failures.warn(format_args!("{peer} to {}: {error}", self.server));
                    let refusal =
                        if let ConnectError::Refused(it) = error { it } else { Refusal::Busy };
                    let _ = client.try_write(&refusal.alert());
                }
            }
        };
        tokio::select! {
            () = forward => {}
            _ = eviction => {}
        }
    }

    /// The admitted connection to the gate, unless the client has left.
    async fn get_through(&self, client: &mut TcpStream) -> Result<Option<TcpStream>, ConnectError> {
        let mut received = Vec::with_capacity(2 << 10);
        let hello = timeout(IDLE_TIMEOUTS.handshake, read_hello(client, &mut received)).await;
        let Some(hello_len) = hello.unwrap_or(Ok(None))? else { return Ok(None) };
        let (hello, early_data) = received.split_at(hello_len);
        let hang_up = async {
            // Early data hides a hang-up behind it.
            if let Ok(1..) = client.peek(&mut [0]).await {
                std::future::pending().await
            }
        };
        let mut gate = tokio::select! {
            gate = self.exchange(hello) => gate?,
            () = hang_up => return Ok(None),
        };
        gate.write_all(early_data).await?;
        Ok(Some(gate))
    }

    async fn exchange(&self, hello: &[u8]) -> Result<TcpStream, ConnectError> {
        let mut exchange = Exchange::new(&self.connector, hello);
        let opening = exchange.opening().await;
        let mut gate = self.dial().await?;
        let Some(answer) = exchange.open(&mut gate, &opening).await? else { return Ok(gate) };
        match exchange.conclude(&mut gate, &answer).await {
            // The gate gave up on this connection while we solved, but the solution is still good.
            Err(
                ConnectError::Io(_) | ConnectError::Refused(Refusal::Evicted | Refusal::TimedOut),
            ) => {
                gate = self.dial().await?;
                if exchange.open(&mut gate, &answer).await?.is_some() {
                    return Err(ConnectError::NotAGate);
                }
            }
            outcome => outcome?,
        }
        Ok(gate)
    }

    async fn dial(&self) -> Result<TcpStream, ConnectError> {
        let stream = timeout(self.connector.config().timeout, TcpStream::connect(&self.server));
        let stream = stream.await.map_err(|_| ConnectError::TimedOut)??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// The length of the ClientHello at the start of `received`, unless the client leaves first.
async fn read_hello(
    client: &mut TcpStream,
    received: &mut Vec<u8>,
) -> Result<Option<usize>, ConnectError> {
    let mut scanner = Scanner::default();
    while let Ok(1..) = client.read_buf(received).await {
        if let Some(len) = scanner.scan(received).map_err(|_| ConnectError::NotTls)? {
            return Ok(Some(len));
        }
    }
    Ok(None)
}
