//! A tokio service that asks for puzzles when it is busy, and a crowd of clients, all on loopback.
//!
//! Each message is a 16-bit length and that many bytes. The client sends a request. The server
//! answers with a puzzle, or with an empty message if it wants none. After the solution, if one is
//! due, the server sends its reply.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use cll_puzzles::admission::{Governor, GovernorConfig, Issuer, Queue, Secret};
use cll_puzzles::{Binding, Control, Difficulty, Puzzle, Scheme, Solution, Work};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const MAX_MESSAGE: usize = 1024;
const MAX_CONNECTIONS: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);

/// Stands for whatever makes the service worth protecting, such as a password hash.
const COST_OF_A_REQUEST: Duration = Duration::from_millis(20);

struct Service {
    issuer: Issuer,
    governor: Mutex<Governor>,
    /// Each waiting connection is told when its request is done.
    queue: Mutex<Queue<oneshot::Sender<()>>>,
    queued: Notify,
}

impl Service {
    fn new() -> Result<Self> {
        let mut config = GovernorConfig::default();
        (config.low, config.high, config.interval) = (1, 4, Duration::from_millis(100));
        Ok(Self {
            issuer: Issuer::new(&Secret::generate()?, Default::default())?,
            governor: Governor::new(config)?.into(),
            queue: Queue::new(64, PATIENCE)?.into(),
            queued: Notify::new(),
        })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let slot = slots.clone().acquire_owned().await?;
            let ((stream, peer), service) = (listener.accept().await?, self.clone());
            tokio::spawn(async move {
                let outcome = timeout(PATIENCE, service.serve(stream)).await;
                if let Err(error) = outcome.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                    eprintln!("server: dropped {peer}: {error}");
                }
                drop(slot);
            });
        }
    }

    async fn serve(&self, mut stream: TcpStream) -> Result<()> {
        let request = receive(&mut stream).await?;
        let work = self.charge(&mut stream, &binding(&request)).await?;
        let (done, wait) = oneshot::channel();
        // Whoever loses its place is dropped here, which ends its connection.
        self.queue.lock().unwrap().push(Instant::now(), work, done);
        self.queued.notify_one();
        wait.await.map_err(|_| "it lost its place in the queue")?;
        send(&mut stream, &request.to_ascii_uppercase()).await
    }

    /// Has the client pay what the load calls for.
    async fn charge(&self, stream: &mut TcpStream, binding: &Binding) -> Result<Work> {
        let backlog = self.queue.lock().unwrap().len();
        let Some(work) = self.governor.lock().unwrap().update(Instant::now(), backlog) else {
            return send(stream, &[]).await.map(|()| Work::default());
        };
        let difficulty = Difficulty::for_work(Scheme::Gpuz, work)?;
        send(stream, &self.issuer.issue(SystemTime::now(), difficulty, binding).to_bytes()).await?;
        let solution = Solution::from_bytes(&receive(stream).await?)?;
        Ok(self.issuer.redeem(SystemTime::now(), &solution, binding)?)
    }

    async fn work(&self) {
        loop {
            let next = self.queue.lock().unwrap().pop(Instant::now());
            match next {
                Some(done) => {
                    sleep(COST_OF_A_REQUEST).await;
                    // The client may have left.
                    let _ = done.send(());
                }
                None => self.queued.notified().await,
            }
        }
    }
}

fn binding(request: &[u8]) -> Binding {
    Binding::new(&[b"the example service", request])
}

async fn send(stream: &mut TcpStream, message: &[u8]) -> Result<()> {
    let len = u16::try_from(message.len())?.to_be_bytes();
    Ok(stream.write_all(&[&len, message].concat()).await?)
}

async fn receive(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let len = usize::from(stream.read_u16().await?);
    if len > MAX_MESSAGE {
        return Err(format!("a message of {len} bytes is over the limit of {MAX_MESSAGE}").into());
    }
    let mut message = vec![0; len];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn client(server: SocketAddr, request: String) -> Result<()> {
    let mut stream = TcpStream::connect(server).await?;
    send(&mut stream, request.as_bytes()).await?;
    let (challenge, mut paid) = (receive(&mut stream).await?, Work::default());
    if !challenge.is_empty() {
        let (puzzle, control) = (Puzzle::from_bytes(&challenge)?, Control::new().budget(PATIENCE));
        let solution = puzzle.solve_async(&binding(request.as_bytes()), &control).await?;
        send(&mut stream, &solution.to_bytes()).await?;
        paid = puzzle.difficulty().work();
    }
    println!("{} (paid {paid})", String::from_utf8(receive(&mut stream).await?)?);
    Ok(())
}

/// Forty clients at four times the service's pace, and one more when it is quiet again.
async fn crowd(server: SocketAddr) -> Result<()> {
    let mut clients = JoinSet::new();
    for number in 1..=40 {
        clients.spawn(client(server, format!("hello from client {number}")));
        sleep(COST_OF_A_REQUEST / 4).await;
    }
    clients.join_all().await.into_iter().collect::<Result<()>>()?;
    sleep(Duration::from_secs(1)).await;
    client(server, "hello from a latecomer".into()).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let (service, listener) = (Arc::new(Service::new()?), TcpListener::bind("127.0.0.1:0").await?);
    let address = listener.local_addr()?;
    tokio::select! {
        outcome = service.clone().accept(listener) => outcome,
        () = service.work() => Ok(()),
        outcome = crowd(address) => outcome,
    }
}
