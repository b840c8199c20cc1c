//! The gate's memory, and an honest client's delay, beside connections that have stopped.

use cll_lab::gate::{Proxy, Site, TlsClient, load::stall, wire};

use crate::{
    GATE,
    measure::{paced, peak_memory_mib, summary},
};

const CONNECTIONS: usize = 10_000;

pub(crate) async fn run(site: &Site) {
    let (client, offer) = (TlsClient::new(site), wire::message(wire::kind::OFFER, &[&[0]]));
    let long_hello = wire::records(&[&[1, 2, 0, 0][..], &[0; 16_000]].concat(), 1 << 14);
    for (stage, puzzles, bytes) in [
        ("before any byte", "auto", Vec::new()),
        ("16 KB into a ClientHello", "auto", long_hello),
        ("after the challenge", "always", [offer, client.hello()].concat()),
        ("after the server's answer", "auto", client.hello()),
    ] {
        // No time-out comes to the gate's aid.
        let patience = "--hello-timeout 1m --solve-timeout 1m --handshake-timeout 1m";
        let gate =
            Proxy::serve(GATE, site, site.address, &format!("--puzzles {puzzles} {patience}"));
        let solver = Proxy::connect(GATE, site, gate.address, "");
        let at_rest = peak_memory_mib(&gate.process);
        let mut held = Vec::new();
        // In batches that the queue can take, so that every one reaches its stage.
        while held.len() < CONNECTIONS {
            held.extend(stall(gate.address, 500, &bytes));
            gate.wait_for_metric("queued", 0);
        }
        let samples = paced(&client, solver.address, 50, 2).await;
        let (kept, peak) =
            (gate.metric("waiting") + gate.metric("open"), peak_memory_mib(&gate.process));
        println!("{stage}: {kept} kept, {at_rest:.0} MiB to {peak:.0} MiB; {}", summary(&samples));
    }
}
