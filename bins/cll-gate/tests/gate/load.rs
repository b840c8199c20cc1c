//! Floods, and a server that has fallen behind.

use cll_lab::{
    gate::load::{Attack, Flood, stall},
    lan::wait_until,
};

use super::*;

#[test]
fn garbage_solutions_never_reach_the_server() {
    let site = Site::start();
    let gate = serve(&site, ALWAYS);
    let flood = Flood::start(gate.address, 8, TlsClient::new(&site).hello(), Attack::Garbage);
    wait_until("many are refused", || flood.refused() > 500);
    curl(&site, &connect(&site, &gate, ""), "").unwrap();
    assert!(gate.metric(r#"refused_total{reason="wrong_solution"}"#) > 500);
    assert_eq!((flood.served(), site.connections()), (0, 1));
}

#[test]
fn puzzles_start_when_the_server_falls_behind_and_stop_when_it_has_caught_up() {
    let site = Site::start();
    let gate = serve(
        &site,
        "--high 4 --min-work 2^12 --max-work 2^12 --handshake-timeout 1m --queue-timeout 1m",
    );
    let solver = connect(&site, &gate, "");
    site.process.signal("SIGSTOP");
    for committed in 1..=4 {
        assert_eq!(gate.metric("work"), 0);
        let _hung_up = stall(gate.address, 1, &TlsClient::new(&site).hello());
        gate.wait_for_metric("committed", committed);
    }
    assert_eq!((gate.metric("committed"), gate.metric("work")), (4, 4096));

    std::thread::scope(|scope| {
        let clients = [&gate, &solver].map(|way| scope.spawn(|| curl(&site, way, "")));
        gate.wait_for_metric("queued", 2);
        site.process.signal("SIGCONT");
        clients.into_iter().for_each(|client| _ = client.join().unwrap().unwrap());
    });
    assert_eq!(gate.metric(r#"admitted_total{class="solved"}"#), 1);
    gate.wait_for_metric("work", 0);
}

#[test]
fn during_a_flood_both_a_solver_and_a_stock_client_are_served() {
    let site = Site::start();
    let gate = serve(&site, "--high 4 --min-work 2^12 --queue-timeout 15s");
    let solver = connect(&site, &gate, "");
    let _flood = Flood::start(gate.address, 50, TlsClient::new(&site).hello(), Attack::Hello);
    wait_until("the solver is challenged", || {
        curl(&site, &solver, "").unwrap();
        gate.metric("challenges_total") > 0
    });
    curl(&site, &gate, "").unwrap();
}
