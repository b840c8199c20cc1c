//! Replicas that share a real Redis.

use std::thread;

use cll_lab::gate::{
    Redis, unused_address,
    wire::{self, kind},
};
use cll_puzzles::{Binding, Control, Puzzle};

use super::*;

const REPLAYED: (u8, &[u8]) = (kind::REFUSED, &[12]);

fn replica(site: &Site, store: &str) -> Proxy {
    serve(site, &format!("{ALWAYS} --secret gate/gate.secret --replay-store {store}"))
}

fn site_with_secret() -> Site {
    let site = Site::start();
    run(&site, GATE, "keygen --secret --out gate").unwrap();
    site
}

/// The kind and the body of the gate's reply to a first flight.
fn reply(gate: &Proxy, flight: &[u8]) -> (u8, Vec<u8>) {
    let (mut stream, mut header) = (send(gate.address, flight), [0; 8]);
    stream.read_exact(&mut header).unwrap();
    let mut body = vec![0; header[7].into()];
    stream.read_exact(&mut body).unwrap();
    (header[5], body)
}

/// An answer to one of the gate's challenges, followed by its ClientHello.
fn solved_flight(site: &Site, gate: &Proxy) -> Vec<u8> {
    let hello = TlsClient::new(site).hello();
    let (_, challenge) = reply(gate, &[&wire::message(kind::OFFER, &[&[0]]), &hello[..]].concat());
    let binding = Binding::new(&[b"cll-gate 1 issued", b"", &[0], &hello]);
    let solution = Puzzle::from_bytes(&challenge[1..]).unwrap().solve(&binding, &Control::new());
    [wire::message(kind::ANSWER, &[&[0], &solution.unwrap().to_bytes()]), hello].concat()
}

/// Sends the flight on 64 connections at once, and counts those that are admitted.
fn admitted_of_64(gates: &[Proxy; 2], flight: &[u8]) -> usize {
    let replies = thread::scope(|scope| {
        let clients: Vec<_> =
            gates.iter().cycle().take(64).map(|gate| scope.spawn(|| reply(gate, flight))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect::<Vec<_>>()
    });
    let others: Vec<_> =
        replies.iter().filter(|(kind, body)| (*kind, &body[..]) != REPLAYED).collect();
    assert!(others.iter().all(|(kind, _)| *kind == kind::ADMITTED), "{others:?}");
    others.len()
}

#[test]
fn of_64_submissions_to_two_replicas_one_succeeds_also_across_a_restart() {
    let (site, redis) = (site_with_secret(), Redis::start());
    let start = || replica(&site, &format!("{} --replay-store-timeout 20s", redis.url()));
    let mut gates = [start(), start()];
    let flight = solved_flight(&site, &gates[0]);
    assert_eq!(admitted_of_64(&gates, &flight), 1);
    gates[0] = start();
    assert_eq!(admitted_of_64(&gates, &flight), 0);
}

#[test]
fn without_its_store_a_replica_warns_and_uses_its_own_memory_unless_told_to_refuse() {
    let (site, nobody) = (site_with_secret(), format!("redis://{}", unused_address()));
    let gates = [replica(&site, &nobody), replica(&site, &nobody)];
    assert_eq!(admitted_of_64(&gates, &solved_flight(&site, &gates[0])), 2);
    gates[0].process.wait_for("the replay store failed");
    assert_eq!(gates[0].metric("replay_store_failures_total"), 1);

    let strict = replica(&site, &format!("{nobody} --replay-store-required"));
    assert_eq!(reply(&strict, &solved_flight(&site, &strict)), (kind::REFUSED, vec![6]));
}
