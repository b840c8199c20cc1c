//! Solicitations and unicast handshakes, the fallback to padded broadcasts, and its budget.

use std::net::Ipv4Addr;

use cll_lab::{campus, ip, mac};
use cll_pki::Mac;
use cll_proto::{Config, ETHERTYPE};

use crate::*;

/// 1% of 100 Mbit/s, in bytes a second.
const STORM_LIMIT: usize = 125_000;

fn message(from: Mac, to: Mac, kind: u8, body: &[u8]) -> Vec<u8> {
    packets::ethernet(from, to, ETHERTYPE, &[&[1, kind, 0, body.len() as u8], body].concat())
}

fn advertisement(from: u8, about: u8) -> Vec<u8> {
    message(mac(from), mac(ALICE), ADVERTISEMENT, &[4, 192, 0, 2, about])
}

fn broadcast_bytes(frames: &[Vec<u8>]) -> usize {
    frames.iter().filter(|frame| is_broadcast(frame)).map(Vec::len).sum()
}

/// Alice's stack asks for 3000 unused addresses a second, beginning with the number `from`.
fn sweep(sim: &mut Simulator, from: u32, millis: u32) {
    for n in from..from + 3 * millis {
        let unused = Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + n);
        sim.send(ALICE, &packets::who_has((mac(ALICE), ip(ALICE)), unused));
        sim.run_for(MS / 3);
    }
}

#[test]
fn finding_a_neighbour_takes_one_short_broadcast() {
    let mut sim = Simulator::new(1, [ALICE, BOB, 3].map(Spec::new));
    sim.connect(ALICE, BOB);
    assert_established(&sim);
    assert_eq!(broadcast_bytes(&sim.wire), 60);
    assert_eq!(sim[3].all_dropped(), 1);
}

#[test]
fn a_host_of_version_1_is_reached_by_the_fallback_and_next_time_at_once() {
    let mut sim = Simulator::new(1, [Spec::new(ALICE), Spec::new(BOB).version_1()]);
    for patience in [30 * MS, MS] {
        sim.send(ALICE, &packets::arp_request(ALICE, BOB));
        sim.run_for(patience);
        assert_established(&sim);
        sim.close(ALICE);
        sim.run_for(SECOND);
    }
    assert!(sent(&sim, REPLY).iter().all(|frame| frame.len() == 1514 && is_broadcast(frame)));
}

#[test]
fn forged_advertisements_neither_cancel_the_fallback_nor_delay_it_for_long() {
    let mut sim = pair(|_| {});
    sim.block(|frame| kind(frame) == ADVERTISEMENT);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    for forger in 100..202 {
        sim.inject(&advertisement(forger, BOB));
        sim.run_for(MS);
    }
    assert_established(&sim);
    assert!(sent(&sim, REQUEST).len() <= 2 * 8 + 1);
}

#[test]
fn an_alert_makes_the_next_request_a_padded_broadcast_at_once() {
    let mut sim = pair(|_| {});
    sim.inject(&message(mac(9), Mac::BROADCAST, ALERT, &[0]));
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(MS);
    assert_established(&sim);
    assert!([REQUEST, REPLY].iter().all(|&kind| sent(&sim, kind)[0].len() == 1514));
}

#[test]
fn a_flood_of_unicast_forgeries_never_reaches_the_arbiter_and_keeps_nobody_out() {
    let mut sim = Simulator::new(1, [ALICE, BOB, MALLORY].map(Spec::new));
    sim.job_time = 600 * MS / 1000;
    sim.block(|frame| sender(frame) == MALLORY);
    sim.send(MALLORY, &packets::udp(MALLORY, BOB, b""));
    sim.run_for(MS);
    let mut forged = sent(&sim, REQUEST).remove(0);
    for n in 0..10_000u32 {
        forged[50..54].copy_from_slice(&n.to_be_bytes());
        sim.inject(&forged);
        sim.run_for(MS / 50);
        if n == 5000 {
            sim.send(ALICE, &packets::arp_request(ALICE, BOB));
        }
    }
    assert_established(&sim);
    assert_eq!(sim[BOB].endpoint.defence(sim.now(BOB)).arbitrated, 1);
    assert!(sim[BOB].dropped(DropReason::ShortHandshake) > 9000);
}

#[test]
fn unicast_copies_of_a_request_do_not_use_up_its_broadcast_reply() {
    let mut sim = pair(|_| {});
    sim.block(|frame| kind(frame) == REPLY && !is_broadcast(frame));
    sim.send(ALICE, &packets::udp(ALICE, BOB, b"hello"));
    sim.run_for(MS);
    let request = sent(&sim, REQUEST).remove(0);
    for _ in 0..300 {
        sim.inject(&request);
        sim.run_for(MS / 10);
    }
    assert_eq!(sim[BOB].datagrams(), [b"hello"]);
}

#[test]
fn during_a_sweep_live_hosts_answer_and_the_lan_stays_quiet() {
    let old = 3;
    let mut sim = Simulator::new(1, [Spec::new(ALICE), Spec::new(BOB), Spec::new(old).version_1()]);
    sim.connect(ALICE, old);
    sim.close(ALICE);
    let start = sim.wire.len();
    sweep(&mut sim, 0, 1000);
    assert!(broadcast_bytes(&sim.wire[start..]) < STORM_LIMIT);

    let (start, answers) = (sim.wire.len(), sim[ALICE].received.len());
    [BOB, old].into_iter().for_each(|n| sim.send(ALICE, &packets::arp_request(ALICE, n)));
    sweep(&mut sim, 3000, 20);
    assert_eq!(sim[ALICE].received.len(), answers + 2);
    sweep(&mut sim, 4000, 980);
    assert!(broadcast_bytes(&sim.wire[start..]) < STORM_LIMIT);
}

#[test]
fn blind_bursts_share_the_budget() {
    let mut sim = connected(|_| {});
    sim.close(BOB);
    sim.run_for(SECOND);
    sim.block(|_| true);
    let start = sim.wire.len();
    sim.connect(ALICE, BOB);
    assert_eq!(sim[ALICE].endpoint.defence(sim.now(ALICE)).bursts, 1);
    assert!((10_000..STORM_LIMIT / 2).contains(&broadcast_bytes(&sim.wire[start..])));
}

#[test]
fn solicitations_draw_few_advertisements() {
    let mut sim = pair(|_| {});
    for _ in 0..5000 {
        sim.inject(&message(mac(9), Mac::BROADCAST, SOLICITATION, &[4, 192, 0, 2, BOB]));
        sim.run_for(MS / 10);
    }
    assert!((1000..=1500).contains(&sent(&sim, ADVERTISEMENT).len()));
}

#[test]
fn two_hundred_hosts_start_together_behind_storm_control() {
    let outcome = campus::start_together(200, 10, &Config::default(), 30 * SECOND);
    assert_eq!((outcome.unconnected, outcome.suppressed), (0, 0), "{outcome:?}");
}
