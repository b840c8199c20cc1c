//! What an idle layer costs a route that does nothing.

use std::time::{Duration, Instant};

use axum::{Router, routing::get};
use cll_tower::{Config, PuzzleLayer, Puzzles};
use tokio::task::JoinSet;

use crate::{Server, connect, exchange, quantile, request};

const CONNECTIONS: usize = 32;
const TURNS: usize = 101;
const TURN: Duration = Duration::from_millis(100);

pub(crate) async fn run() {
    let mut config = Config::default();
    config.puzzles = Puzzles::Auto;
    let route = || get(async || "hello");
    let layered = route().route_layer(PuzzleLayer::new(config).unwrap());
    let bare = Server::start(Router::new().route("/", route())).await;
    let layered = Server::start(Router::new().route("/", layered)).await;
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        turns.push((requests_per_second(&bare).await, requests_per_second(&layered).await));
    }
    let median = |of: fn(&(f64, f64)) -> f64| quantile(turns.iter().map(of).collect(), 0.5);
    println!(
        "requests a second: {:.0} bare, {:.0} behind an idle layer; median ratio {:.3}",
        median(|turn| turn.0),
        median(|turn| turn.1),
        median(|turn| turn.1 / turn.0),
    );
}

async fn requests_per_second(server: &Server) -> f64 {
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        connections.push(connect(server.address).await.unwrap());
    }
    let start = Instant::now();
    let client = |mut connection| async move {
        let mut requests = 0.0;
        while start.elapsed() < TURN {
            assert!(exchange(&mut connection, request()).await.unwrap().status().is_success());
            requests += 1.0;
        }
        requests
    };
    let clients: JoinSet<f64> = connections.into_iter().map(client).collect();
    clients.join_all().await.iter().sum::<f64>() / start.elapsed().as_secs_f64()
}
