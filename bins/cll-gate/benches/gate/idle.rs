//! The cost of a gate that asks for nothing, against HAProxy's. The two take turns.

use std::time::Duration;

use cll_lab::gate::{Proxy, Site, TlsClient};

use crate::{
    GATE,
    measure::{cpu_seconds, quantile, saturate},
};

const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(500);

pub(crate) async fn run(site: &Site) {
    let (gate, haproxy) = (Proxy::serve(GATE, site, site.address, ""), site.haproxy());
    let (client, sides) =
        (TlsClient::new(site), [(&gate.process, gate.address), (&haproxy.0, haproxy.1)]);
    let megabits = Site::BULK_LEN as f64 * 8e-6;
    for (unit, path, clients, each) in
        [("connections", "/", 16, 1.0), ("Mbit", "/bulk", 1, megabits)]
    {
        let (mut rates, mut totals) = ([Vec::new(), Vec::new()], [0.0; 2]);
        let before = sides.map(|(process, _)| cpu_seconds(process));
        for round in 0..ROUNDS {
            for side in [round % 2, 1 - round % 2] {
                let turn = saturate(&client, (sides[side].1, path), clients, TURN).await;
                rates[side].push(each * turn.requests / turn.seconds);
                totals[side] += each * turn.requests;
            }
        }
        let ratios: Vec<_> =
            rates[0].iter().zip(&rates[1]).map(|(ours, theirs)| ours / theirs).collect();
        let [ours, theirs, ratio] =
            [&rates[0], &rates[1], &ratios].map(|values| quantile(values, 0.5));
        println!("{unit} a second: {ours:.0}, HAProxy {theirs:.0}, median ratio {ratio:.2}");
        let [ours, theirs] =
            [0, 1].map(|side| 1e6 * (cpu_seconds(sides[side].0) - before[side]) / totals[side]);
        println!("  the proxy's own CPU for each: {ours:.0} µs, HAProxy {theirs:.0} µs");
    }
    assert_eq!(gate.metric("work"), 0, "the gate was not idle");
}
