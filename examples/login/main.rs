//! A login page behind client puzzles, under a strict Content-Security-Policy.
//!
//! `cargo run --example login [-- ADDRESS:PORT [WORK]]`, where the work is in hashes.

mod site;

use cll_tower::{Config, PuzzleLayer, Work};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().unwrap_or("127.0.0.1:8080".to_owned());
    let mut config = Config::default();
    if let Some(work) = arguments.next() {
        let hashes = work.parse().map_err(|_| format!("the work {work:?} is not a number"))?;
        config.min_work = Work::from_hashes(hashes);
        config.max_work = config.max_work.max(config.min_work);
    }
    let site = site::router(PuzzleLayer::new(config)?);

    let listener = TcpListener::bind(&address).await;
    let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("Open http://{}/", listener.local_addr()?);
    Ok(axum::serve(listener, site).await?)
}
