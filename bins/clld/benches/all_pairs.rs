//! A hundred real daemons in namespaces, which all connect to each other at once. It needs root.

use std::time::Duration;

use cll_lab::lan::connect_all_pairs;

const HOSTS: u8 = 100;

fn main() {
    let run = connect_all_pairs(env!("CARGO_BIN_EXE_clld"), HOSTS, Duration::from_secs(120));
    let peers = run.statuses.iter().flat_map(|status| status["peers"].as_array().unwrap());
    let hybrid = peers.filter(|peer| peer["post_quantum"] == true).count();
    let alerts = run.statuses.iter().map(|status| &status["flood"]["counts"]["alerts_sent"]);
    println!(
        "{HOSTS} daemons connected in {:.1} s; {} pairs have hybrid keys; {} alerts were sent",
        run.time.as_secs_f64(),
        hybrid / 2,
        alerts.map(|count| count.as_u64().unwrap()).sum::<u64>(),
    );
}
