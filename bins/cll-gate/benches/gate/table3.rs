//! Rangasamy's Table 3. Their clients had machines of their own and ours share the server's, so
//! the figure to compare is connections for each second of the gate's and nginx's CPU time.

use std::{sync::Arc, time::Duration};

use cll_gate::{Connector, ConnectorConfig, keys};
use cll_lab::gate::{
    Proxy, Site, TlsClient,
    load::{Attack, Flood},
};
use cll_puzzles::ModulusSize;
use tokio::time::sleep;

use crate::{
    GATE,
    measure::{cpu_seconds, paced, saturate, summary},
};

const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(300);
const FLOOD_SECONDS: u32 = 2;
const TWELVE_BITS: &str = "--puzzles always --min-work 2^12 --max-work 2^12";

/// One kind of client authentication.
struct Column {
    name: &'static str,
    client: TlsClient,
    /// Without puzzles, and with them.
    gates: [Proxy; 2],
}

pub(crate) async fn run(site: &Site) {
    let key = keys::create_client(&site.folder().join("alice"), ModulusSize::Bits2048).unwrap();
    let columns = [
        ("none", site.address, "", None),
        ("RSA-2048", site.mutual, "", None),
        ("FVDS-2048", site.address, "--clients alice/client.pub", Some(Arc::new(key))),
    ]
    .map(|(name, backend, flags, key)| {
        let mut config = ConnectorConfig::default();
        config.key = key;
        let client = TlsClient::new(site).through(Connector::new(config).unwrap());
        let gates = ["--puzzles never", TWELVE_BITS]
            .map(|puzzles| Proxy::serve(GATE, site, backend, &format!("{flags} {puzzles}")));
        Column { name, client, gates }
    });

    // The six cells take turns, so that the machine's moods fall on all alike.
    let mut totals = [[(0.0, 0.0); 2]; 3];
    for _ in 0..ROUNDS {
        for (column, cells) in columns.iter().zip(&mut totals) {
            for (gate, (connections, seconds)) in column.gates.iter().zip(cells) {
                let before = cpu(site, gate);
                *connections +=
                    saturate(&column.client, (gate.address, "/"), 8, TURN).await.requests;
                *seconds += cpu(site, gate) - before;
            }
        }
    }
    for (column, cells) in columns.iter().zip(totals) {
        let [without, with] = cells.map(|(connections, seconds)| connections / seconds);
        println!("client authentication: {}", column.name);
        println!(
            "  for each second of CPU: {without:.0} with no puzzle, {with:.0} with solved ones"
        );
        garbage(site, &column.gates[1], &column.client).await;
    }
}

async fn garbage(site: &Site, gate: &Proxy, client: &TlsClient) {
    let (before, seen) = (cpu(site, gate), site.connections());
    let flood = Flood::start(gate.address, 64, client.hello(), Attack::Garbage);
    sleep(Duration::from_secs(FLOOD_SECONDS.into())).await;
    let refused = flood.refused();
    let (rate, seen) = (refused as f64 / (cpu(site, gate) - before), site.connections() - seen);
    println!("  garbage for each second of CPU: {rate:.0}; nginx saw {seen} of {refused}");

    let samples = paced(client, gate.address, 100, FLOOD_SECONDS).await;
    let garbage = (flood.refused() - refused) / u64::from(FLOOD_SECONDS);
    println!("  100 honest a second beside {garbage} garbage: {}", summary(&samples));
}

fn cpu(site: &Site, gate: &Proxy) -> f64 {
    cpu_seconds(&gate.process) + cpu_seconds(&site.process)
}
