//! `connect` and `keygen` with a gate that asks for something.

use std::fs;

use cll_lab::{
    gate::{BeaconServer, load::stall},
    lan::wait_until,
};

use super::*;

#[test]
fn only_a_client_that_solves_gets_through_with_any_scheme() {
    let site = Site::start();
    for scheme in ["gpuz", "partial-preimage", "square-root"] {
        let gate = serve(&site, &format!("{ALWAYS} --scheme {scheme} --allow 127.0.0.77"));
        let (solver, before) = (connect(&site, &gate, ""), site.connections());
        assert!(curl(&site, &gate, "").unwrap_err().contains("access denied"));
        assert_eq!(site.connections(), before);
        for flags in ["--tls-max 1.2", "--tlsv1.3"] {
            curl(&site, &solver, flags).unwrap();
        }
        curl(&site, &gate, "--interface 127.0.0.77").unwrap();
        assert_eq!(gate.metric(r#"admitted_total{class="solved"}"#), 2);
    }
}

#[test]
fn connect_says_why_it_failed() {
    let site = Site::start();
    let hard = serve(&site, "--puzzles always --scheme square-root --min-work 2^26");
    let named = serve(&site, &format!("{ALWAYS} --name example.org"));
    for (solver, reason) in [
        (connect(&site, &hard, "--budget 5ms"), "within the budget of 5ms"),
        (connect(&site, &named, ""), "same name"),
        (Proxy::connect(GATE, &site, site.address, ""), "not a gate"),
    ] {
        curl(&site, &solver, "").unwrap_err();
        solver.process.wait_for(reason);
    }
    curl(&site, &connect(&site, &named, "--name example.org"), "").unwrap();
}

#[test]
fn a_solution_outlives_the_connection_that_it_was_asked_on() {
    let site = Site::start();
    let gate =
        serve(&site, "--puzzles always --scheme square-root --min-work 2^24 --solve-timeout 1ms");
    curl(&site, &connect(&site, &gate, ""), "").unwrap();
    assert_eq!(gate.metric(r#"refused_total{reason="timed_out"}"#), 1);
    assert_eq!(gate.metric("challenges_total"), 1);
}

#[test]
fn keys_are_checked_and_a_reload_changes_the_list_only_if_it_is_good() {
    let site = Site::start();
    for arguments in ["--out alice", "--out bob", "--secret --out gate"] {
        run(&site, GATE, &format!("keygen {arguments}")).unwrap();
    }
    let list = site.folder().join("list");
    fs::copy(site.folder().join("alice/client.pub"), &list).unwrap();
    let gate = serve(&site, "--clients list --authenticated-only --secret gate/gate.secret");
    let [alice, bob] =
        ["alice", "bob"].map(|name| connect(&site, &gate, &format!("--key {name}/client.key")));
    let who_passes = || [&alice, &bob, &gate].map(|way| curl(&site, way, "").is_ok());
    assert_eq!(who_passes(), [true, false, false]);
    bob.process.wait_for("not listed");

    fs::write(&list, "oops").unwrap();
    gate.process.signal("SIGHUP");
    gate.process.wait_for("list: line 1");
    assert_eq!(who_passes(), [true, false, false]);

    fs::copy(site.folder().join("bob/client.pub"), &list).unwrap();
    gate.process.signal("SIGHUP");
    gate.process.wait_for("reloaded");
    assert_eq!(who_passes(), [false, true, false]);
    assert_eq!(site.connections(), 3);
}

#[test]
fn with_beacons_no_challenge_is_needed() {
    let (site, beacons) = (Site::start(), BeaconServer::start(Duration::from_secs(3600)));
    let flags =
        format!("--beacon-trust {} --beacon-unicast {}", beacons.trust.display(), beacons.address);
    let gate = serve(&site, &format!("{ALWAYS} {flags}"));
    let solver = connect(&site, &gate, &flags);
    // Until both have heard a beacon, a challenge stands in.
    wait_until("a client passes unchallenged", || {
        let challenges = gate.metric("challenges_total");
        curl(&site, &solver, "").unwrap();
        gate.metric("challenges_total") == challenges
    });
}

#[test]
fn a_solver_passes_beside_more_stalled_connections_than_there_is_room_for() {
    let site = Site::start();
    let gate = serve(&site, &format!("{ALWAYS} --max-waiting 128 --hello-timeout 1m"));
    let _stalled = stall(gate.address, 300, &[22, 3]);
    gate.wait_for_metric(r#"refused_total{reason="evicted"}"#, 300 - 128);
    curl(&site, &connect(&site, &gate, ""), "").unwrap();
    assert_eq!(site.connections(), 1);
}
