//! Another device sends from a host's MAC, and so draws the host's unicast to its own port.

use std::{cell::Cell, rc::Rc};

use cll_lab::mac;
use cll_proto::Event;

use crate::*;

/// The switch loses Bob's unicast from now until Bob next sends a frame.
fn steal_bobs_port(sim: &mut Simulator) -> Rc<Cell<bool>> {
    let is_stolen = Rc::new(Cell::new(true));
    let switch = Rc::clone(&is_stolen);
    sim.block(move |frame| {
        switch.set(switch.get() && sender(frame) != BOB);
        switch.get() && frame[..6] == mac(BOB).0
    });
    is_stolen
}

fn reports(sim: &Simulator) -> Vec<Option<&str>> {
    let events = sim[BOB].events.iter();
    events
        .filter_map(|event| match event {
            Event::PortStolen { reported_by, .. } => Some(reported_by.as_deref()),
            _ => None,
        })
        .collect()
}

/// Alice sends Bob 20 datagrams a second. Returns how many are lost.
fn stream(sim: &mut Simulator, seconds: usize) -> usize {
    let datagram = packets::udp(ALICE, BOB, b"one way");
    (0..20 * seconds).filter(|_| !arrives(sim, &datagram, BOB, 50 * MS)).count()
}

#[test]
fn a_silent_theft_is_noticed_through_a_peer_and_undone() {
    let mut sim = connected(|_| {});
    assert_eq!((stream(&mut sim, 5), reports(&sim).len()), (0, 0));
    assert!(sent(&sim, UNREACHABLE).is_empty());

    steal_bobs_port(&mut sim);
    assert!((1..=30).contains(&stream(&mut sim, 3)), "within 1.5 s");
    assert_eq!(reports(&sim), [Some("host1")]);
    steal_bobs_port(&mut sim);
    assert!(stream(&mut sim, 1) <= 1, "Bob is on guard");
}

#[test]
fn a_host_that_hears_its_own_mac_takes_the_port_back_at_once_and_comes_to_rest() {
    let mut sim = connected(|_| {});
    let (is_stolen, start) = (steal_bobs_port(&mut sim), sim.wire.len());
    (0..1000).for_each(|_| sim.inject_at(BOB, &packets::broadcast(BOB, b"forged")));
    assert!(!is_stolen.get());
    sim.run_for(60 * SECOND);
    assert_eq!((reports(&sim), sim.wire.len() - start), (vec![None], 100));
}

#[test]
fn a_link_that_echoes_broadcasts_is_no_theft() {
    let mut sim = pair(|_| {});
    sim.send(BOB, &packets::broadcast(BOB, b"hello"));
    sim.run_for(300 * MS);
    sim.wire.clone().iter().for_each(|frame| sim.inject_at(BOB, frame));
    assert!(reports(&sim).is_empty());
}

#[test]
fn a_report_cannot_be_forged_or_replayed() {
    let mut sim = connected(|_| {});
    sim.block(|_| true);
    stream(&mut sim, 2);
    let report = sent(&sim, UNREACHABLE).remove(0);
    for at in 6..report.len() {
        let mut forged = report.clone();
        forged[at] ^= 1;
        sim.inject_at(BOB, &forged);
    }
    assert_eq!(sim[BOB].endpoint.port_stolen_at(), None);
    let accepted_at = sim.now(BOB).monotonic;
    for _ in 0..2 {
        sim.inject(&report);
        sim.run_for(SECOND);
    }
    assert_eq!(sim[BOB].endpoint.port_stolen_at(), Some(accepted_at));
}

#[test]
fn a_host_that_wakes_to_a_queue_of_probes_and_reports_sees_no_theft() {
    let mut sim = connected(|_| {});
    let asleep_from = sim.wire.len();
    sim.block(|_| true);
    stream(&mut sim, 2);
    assert!(!sent(&sim, UNREACHABLE).is_empty());
    let queued = sim.wire.split_off(asleep_from);
    queued
        .iter()
        .filter(|frame| sender(frame) == ALICE)
        .for_each(|frame| sim.inject_at(BOB, frame));
    assert!(reports(&sim).is_empty());
}
