//! Load generators. They refuse any address but loopback, and stop by themselves.

use std::{
    io::{self, Write},
    net::{self, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use cll_gate::Connector;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    runtime,
    sync::oneshot,
    time::{sleep, timeout},
};

use super::wire::{self, kind};

const MAX_CONNECTIONS: usize = 10_000;
const MAX_DURATION: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS_EACH: usize = 1_000_000;

/// What each connection of a [`Flood`] does with its ClientHello before it hangs up.
#[derive(Debug, Clone)]
pub enum Attack {
    /// Sends it, and waits for the server's first byte.
    Hello,
    /// The same, after solving what a gate asks.
    Solving(Connector),
    /// Offers to solve, and answers wrongly.
    Garbage,
}

#[derive(Debug, Default)]
struct Outcome {
    served: AtomicU64,
    refused: AtomicU64,
}

/// Connections that are reopened as fast as they end, on a thread of their own, until this is
/// dropped or a minute has passed.
#[derive(Debug)]
pub struct Flood {
    outcome: Arc<Outcome>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Flood {
    /// Keeps `connections` open to `target`, each with the same `hello`.
    pub fn start(target: SocketAddr, connections: usize, hello: Vec<u8>, attack: Attack) -> Self {
        check(target, connections);
        let (outcome, (stop, stopped)) = (Arc::<Outcome>::default(), oneshot::channel());
        let plan = Arc::new((hello, attack, Arc::clone(&outcome)));
        let flood = async move {
            for plan in std::iter::repeat_n(plan, connections) {
                tokio::spawn(async move { repeat(target, &plan.0, &plan.1, &plan.2).await });
            }
            let _ = timeout(MAX_DURATION, stopped).await;
        };
        let runtime = || runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = thread::spawn(move || runtime().block_on(flood));
        Self { outcome, running: Some((stop, thread)) }
    }

    /// How many connections the server has done a handshake's work for.
    pub fn served(&self) -> u64 {
        self.outcome.served.load(Relaxed)
    }

    /// How many were turned away.
    pub fn refused(&self) -> u64 {
        self.outcome.refused.load(Relaxed)
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn repeat(target: SocketAddr, hello: &[u8], attack: &Attack, outcome: &Outcome) {
    for _ in 0..MAX_ATTEMPTS_EACH {
        match attempt(target, hello, attack).await {
            Ok(true) => _ = outcome.served.fetch_add(1, Relaxed),
            Ok(false) => _ = outcome.refused.fetch_add(1, Relaxed),
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn attempt(target: SocketAddr, hello: &[u8], attack: &Attack) -> io::Result<bool> {
    let mut stream = TcpStream::connect(target).await?;
    // A reset leaves no port in TIME-WAIT.
    stream.set_zero_linger()?;
    match attack {
        Attack::Hello => is_answered(stream, hello).await,
        Attack::Solving(connector) => is_answered(connector.wrap(stream), hello).await,
        Attack::Garbage => {
            stream.write_all(&[&wire::message(kind::OFFER, &[&[0]]), hello].concat()).await?;
            let mut reply = wire::read(&mut stream).await?;
            if reply.0 == kind::CHALLENGE {
                stream.write_all(&wire::garbage_answer(&reply.1)).await?;
                reply = wire::read(&mut stream).await?;
            }
            Ok(reply.0 == kind::ADMITTED)
        }
    }
}

async fn is_answered(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    hello: &[u8],
) -> io::Result<bool> {
    stream.write_all(hello).await?;
    Ok(stream.read_u8().await? == hello[0])
}

/// Opens connections that send `bytes` and then nothing, for as long as they are held.
pub fn stall(target: SocketAddr, connections: usize, bytes: &[u8]) -> Vec<net::TcpStream> {
    check(target, connections);
    let open = |_| {
        let mut stream = net::TcpStream::connect(target).unwrap();
        stream.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
        // It may have been evicted already.
        let _ = stream.write_all(bytes);
        stream
    };
    (0..connections).map(open).collect()
}

fn check(target: SocketAddr, connections: usize) {
    assert!(target.ip().is_loopback(), "load stays on loopback");
    assert!(connections <= MAX_CONNECTIONS);
}
