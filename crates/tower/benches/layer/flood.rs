//! Honest clients during a flood of a route that costs 50 ms of CPU.

use std::{hint::black_box, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use cll_tower::{
    CHALLENGE_HEADER, Challenge, Config, PuzzleLayer, Puzzles, SOLUTION_HEADER, Solver,
};
use ring::digest::{SHA512, digest};
use tokio::{
    sync::Semaphore,
    task::{JoinSet, spawn_blocking},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{Error, Server, connect, exchange, quantile, request};

const COST: Duration = Duration::from_millis(50);
const FLOOD_CONNECTIONS: usize = 500;
/// Each connection of the flood waits this long after a response: up to 5000 requests a second.
const FLOOD_PAUSE: Duration = Duration::from_millis(100);
const HONEST_PER_SECOND: u32 = 10;
const SECONDS: u32 = 20;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Flood {
    Plain,
    /// Solves on one core, with the native solver.
    Solving,
}

pub(crate) async fn run() {
    let rounds = rounds_for(COST);
    let route = || get(move || async move { spawn_blocking(move || burn(rounds)).await.unwrap() });
    for (name, puzzles, flood) in [
        ("puzzles under load", Some(Puzzles::Auto), Flood::Plain),
        ("puzzles always", Some(Puzzles::Always), Flood::Plain),
        ("puzzles under load, and the flood solves", Some(Puzzles::Auto), Flood::Solving),
        // Last, since its backlog keeps the cores busy afterwards.
        ("no layer", None, Flood::Plain),
    ] {
        let layer = puzzles.map(|puzzles| {
            let mut config = Config::default();
            config.puzzles = puzzles;
            PuzzleLayer::new(config).unwrap()
        });
        let route = layer.iter().fold(route(), |route, layer| route.route_layer(layer.clone()));
        let server = Server::start(Router::new().route("/", route)).await;
        let cores = Arc::new(Semaphore::new(1));
        let attacker = |_| attack(server.address, flood, Arc::clone(&cores));
        let _flood: JoinSet<_> = (0..FLOOD_CONNECTIONS).map(attacker).collect();
        let delays = honest_delays(server.address).await;
        let [median, p99] = [0.5, 0.99].map(|fraction| 1e3 * quantile(delays.clone(), fraction));
        println!(
            "{name}: {} of {} served within {CLIENT_TIMEOUT:?}, median {median:.0} ms, \
             99th percentile {p99:.0} ms; final work {}",
            delays.len(),
            HONEST_PER_SECOND * SECONDS,
            layer.and_then(|layer| layer.demand()).unwrap_or_default(),
        );
    }
}

fn burn(rounds: u32) {
    (0..rounds).for_each(|_| _ = black_box(digest(&SHA512, black_box(&[0; 4096]))));
}

/// By the fastest of many short samples, which no other process has interrupted.
fn rounds_for(cost: Duration) -> u32 {
    let sample = |_| {
        let start = Instant::now();
        burn(100);
        start.elapsed()
    };
    (100.0 * cost.div_duration_f64((0..200).map(sample).min().unwrap())) as u32
}

async fn attack(address: SocketAddr, flood: Flood, cores: Arc<Semaphore>) -> Result<(), Error> {
    let (mut connection, start) = (connect(address).await?, Instant::now());
    while start.elapsed().as_secs() < u64::from(SECONDS) {
        let mut attempt = request();
        if flood == Flood::Solving {
            let (_core, mut asking) = (cores.acquire().await?, request());
            asking.headers_mut().insert(CHALLENGE_HEADER, "?".try_into()?);
            let response = exchange(&mut connection, asking).await?;
            let challenge = Challenge::from_headers(response.headers())?.ok_or("no challenge")?;
            let solution =
                challenge.puzzle.solve_async(&challenge.binding, &Default::default()).await?;
            attempt.headers_mut().insert(SOLUTION_HEADER, solution.to_string().try_into()?);
        }
        exchange(&mut connection, attempt).await?;
        sleep(FLOOD_PAUSE).await;
    }
    Ok(())
}

/// The seconds that each served client took. Clients start at a steady rate, on new connections.
async fn honest_delays(address: SocketAddr) -> Vec<f64> {
    let start = Instant::now();
    let client = |index| async move {
        let due = start + Duration::from_secs(index) / HONEST_PER_SECOND;
        sleep_until(due).await;
        let send = |request| async move { exchange(&mut connect(address).await?, request).await };
        let response = timeout(CLIENT_TIMEOUT, Solver::default().send(request(), send)).await;
        response.ok()?.ok()?.status().is_success().then(|| due.elapsed().as_secs_f64())
    };
    let clients: JoinSet<_> = (0..u64::from(HONEST_PER_SECOND * SECONDS)).map(client).collect();
    clients.join_all().await.into_iter().flatten().collect()
}
