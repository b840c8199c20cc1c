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

const SECONDS: u32 = 2;
const TURN: Duration = Duration::from_secs(SECONDS as u64);
const TWELVE_BITS: &str = "--puzzles always --min-work 2^12 --max-work 2^12";

pub(crate) async fn run(site: &Site) {
    let key =
        Arc::new(keys::create_client(&site.folder().join("alice"), ModulusSize::Bits2048).unwrap());
    for (authentication, backend, flags, key) in [
        ("none", site.address, "", None),
        ("RSA-2048", site.mutual, "", None),
        ("FVDS-2048", site.address, "--clients alice/client.pub", Some(key)),
    ] {
        println!("client authentication: {authentication}");
        let mut config = ConnectorConfig::default();
        config.key = key;
        let client = TlsClient::new(site).through(Connector::new(config).unwrap());
        let [open, gate] = ["--puzzles never", TWELVE_BITS]
            .map(|puzzles| Proxy::serve(GATE, site, backend, &format!("{flags} {puzzles}")));
        let cpu = |gate: &Proxy| cpu_seconds(&gate.process) + cpu_seconds(&site.process);

        for (row, gate) in [("no puzzle", &open), ("solved puzzles", &gate)] {
            let before = cpu(gate);
            let done = saturate(&client, (gate.address, "/"), 16, TURN).await;
            report(row, done.requests, cpu(gate) - before, done.seconds);
        }

        let (before, seen) = (cpu(&gate), site.connections());
        let flood = Flood::start(gate.address, 64, client.hello(), Attack::Garbage);
        sleep(TURN).await;
        let refused = flood.refused();
        report("garbage", refused as f64, cpu(&gate) - before, TURN.as_secs_f64());
        println!("    nginx saw {} of those {refused}", site.connections() - seen);

        let samples = paced(&client, gate.address, 100, SECONDS).await;
        let garbage = (flood.refused() - refused) / u64::from(SECONDS);
        println!("  100 honest a second beside {garbage} garbage: {}", summary(&samples));
    }
}

fn report(row: &str, connections: f64, cpu_seconds: f64, seconds: f64) {
    let (per_cpu, per_wall) = (connections / cpu_seconds, connections / seconds);
    println!("  {row}: {per_cpu:.0} for each second of CPU, {per_wall:.0} a second");
}
