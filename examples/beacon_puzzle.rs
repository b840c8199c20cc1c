//! A service that demands puzzles derived from a beacon, all on loopback: an honest client, a
//! replay, a solution made in advance, and an outage of the beacon server.

use std::{
    error::Error,
    net::SocketAddr,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use cll_beacon::{
    Beacon, Client, ClientConfig, Folder, FolderConfig, Refusal, Server, ServerConfig, Source,
    Status, TrustBundle,
};
use cll_puzzles::{Binding, Control, Difficulty, Puzzle, Solution, admission};
use tokio::time::timeout;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Short, so that the example is. A real period is a minute or so.
const PERIOD: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(20);

/// What a client sends: no challenge comes first.
struct Submission {
    request: &'static str,
    beacon: Option<[u8; Beacon::LEN]>,
    solution: Solution,
}

fn binding(request: &str, beacon: Option<Beacon>) -> Binding {
    match beacon {
        Some(beacon) => Binding::new(&[&beacon.puzzle_seed(request.as_bytes())]),
        None => Binding::new(&[b"no beacon", request.as_bytes()]),
    }
}

fn submit(request: &'static str, beacon: Option<Beacon>, demand: Difficulty) -> Result<Submission> {
    let solution = Puzzle::new(demand)?.solve(&binding(request, beacon), &Control::new())?;
    Ok(Submission { request, beacon: beacon.map(|beacon| beacon.to_bytes()), solution })
}

struct Service {
    beacons: Client,
    redeemed: admission::Verifier,
    demand: Difficulty,
}

impl Service {
    fn admit(&self, submission: &Submission) -> Result {
        let beacon =
            match self.beacons.accept(submission.beacon.as_ref().map_or(&[], |bytes| bytes)) {
                Ok(beacon) => Some(beacon),
                // An outage must not lock everyone out. Puzzles still cost, but can be made ahead.
                Err(Refusal::NoBeacon) => None,
                Err(refusal) => return Err(format!("its beacon is refused: {refusal}").into()),
            };
        let binding = binding(submission.request, beacon);
        self.redeemed.redeem(Instant::now(), &submission.solution, &binding, self.demand)?;
        Ok(())
    }

    fn show(&self, what: &str, submission: &Submission, should_pass: bool) -> Result {
        let outcome = self.admit(submission);
        match &outcome {
            Ok(()) => println!("{what}: admitted"),
            Err(error) => println!("{what}: {error}"),
        }
        if outcome.is_ok() == should_pass { Ok(()) } else { Err("that was not expected".into()) }
    }

    async fn wait_until(&mut self, is_done: impl Fn(Status) -> bool) -> Result<Status> {
        let wait = async {
            loop {
                let status = self.beacons.status();
                if is_done(status) {
                    return status;
                }
                self.beacons.changed().await;
            }
        };
        Ok(timeout(PATIENCE, wait).await?)
    }
}

struct Running {
    address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<std::result::Result<(), cll_beacon::Error>>,
}

impl Running {
    fn start(folder: &Path, address: SocketAddr) -> Result<Self> {
        let mut config = ServerConfig::default();
        config.unicast.push(address);
        let server = Server::bind(Folder::open(folder, SystemTime::now())?, &config)?;
        let (address, stop) = (server.unicast_addresses()[0], Arc::<AtomicBool>::default());
        let stopped = Arc::clone(&stop);
        Ok(Self { address, stop, thread: thread::spawn(move || server.run(&stopped)) })
    }

    fn stop(self) -> Result<SocketAddr> {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().map_err(|_| "the server panicked")??;
        Ok(self.address)
    }
}

#[tokio::main]
async fn main() -> Result {
    let (folder, mut config) = (tempfile::tempdir()?, FolderConfig::default());
    (config.period, config.span) = (PERIOD, Duration::from_secs(3600));
    Folder::create(folder.path(), &config, SystemTime::now())?;
    let server = Running::start(folder.path(), "127.0.0.1:0".parse()?)?;

    // One follower stands for both the service's and the client's.
    let trust = TrustBundle::load(&Folder::trust_file(folder.path()))?;
    let beacons = Client::start(ClientConfig::new(trust, Source::Unicast(server.address))).await?;
    // Solutions are remembered for longer than their beacons are accepted.
    let redeemed = admission::Verifier::new(100_000, Duration::from_secs(300))?;
    let demand = Difficulty::hash_reversal(16)?;
    let mut service = Service { beacons, redeemed, demand };

    let first = timeout(PATIENCE, service.beacons.beacon()).await?;
    let honest = submit("POST /signup alice", Some(first), demand)?;
    service.show("an honest request", &honest, true)?;
    service.show("the same again", &honest, false)?;
    service.show("one without a beacon", &submit("POST /signup eve", None, demand)?, false)?;

    let hoarded = submit("POST /signup mallory", Some(first), demand)?;
    let is_later = |now: Beacon| now.index() >= first.index() + 2;
    service.wait_until(|status| status.beacon().is_some_and(is_later)).await?;
    service.show("one solved two beacons ago", &hoarded, false)?;

    let address = server.stop()?;
    println!("warning: {}", service.wait_until(|status| status.beacon().is_none()).await?);
    service.show("one during the outage", &submit("POST /signup bob", None, demand)?, true)?;

    let server = Running::start(folder.path(), address)?;
    let beacon = timeout(PATIENCE, service.beacons.beacon()).await?;
    service.show("one after it", &submit("POST /signup carol", Some(beacon), demand)?, true)?;
    server.stop().map(drop)
}
