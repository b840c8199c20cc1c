//! Dean and Stubblefield's experiment: an honest client's delay during a flood of handshakes.

use std::{fs, net::SocketAddr, path::Path, time::Instant};

use cll_gate::Connector;
use cll_lab::gate::{
    Proxy, Site, TlsClient,
    load::{Attack, Flood},
};

use crate::{
    GATE,
    measure::{Sample, cpu_seconds, paced, summary},
    plot,
};

const FLOOD_CONNECTIONS: usize = 2000;
const PER_SECOND: u32 = 25;
const SECONDS: u32 = 12;

pub(crate) async fn of_hellos() {
    println!("without the gate");
    let site = Site::start();
    let without = during(&site, Attack::Hello, site.address, site.address).await;
    // It would be busy with its backlog for seconds more.
    drop(site);
    println!("with the gate");
    let with = through_gate(Attack::Hello).await;

    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tls-gate.svg");
    let series = [("without the gate", &without[..]), ("with the gate", &with)];
    fs::write(&path, plot::delays(SECONDS, series)).unwrap();
    println!("the plot is {}", path.display());
}

/// The attacker solves on all cores, and so takes time from the honest client's solver too.
pub(crate) async fn of_solvers() {
    through_gate(Attack::Solving(Connector::new(Default::default()).unwrap())).await;
}

async fn through_gate(attack: Attack) -> Vec<Sample> {
    let site = &Site::start();
    let gate = Proxy::serve(GATE, site, site.address, "");
    let solver = Proxy::connect(GATE, site, gate.address, "");
    during(site, attack, gate.address, solver.address).await
}

async fn during(site: &Site, attack: Attack, target: SocketAddr, entry: SocketAddr) -> Vec<Sample> {
    let (client, start, cpu) = (TlsClient::new(site), Instant::now(), cpu_seconds(&site.process));
    let flood = Flood::start(target, FLOOD_CONNECTIONS, client.hello(), attack);
    let (samples, stock) = tokio::join!(
        paced(&client, entry, PER_SECOND, SECONDS),
        paced(&client, target, 5, SECONDS)
    );
    let seconds = start.elapsed().as_secs_f64();
    println!("  honest client: {}", summary(&samples));
    if entry != target {
        println!("  one that cannot solve: {}", summary(&stock));
    }
    println!(
        "  flood: {:.0} served and {:.0} refused a second; nginx used {:.0}% of a core",
        flood.served() as f64 / seconds,
        flood.refused() as f64 / seconds,
        100.0 * (cpu_seconds(&site.process) - cpu) / seconds,
    );
    samples
}
