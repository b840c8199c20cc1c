//! Nothing grows, or is sent, without limit.

use crate::*;

#[test]
fn the_queue_for_one_peer_is_bounded() {
    let mut sim = pair(|_| {});
    (0..200).for_each(|n| sim.send(ALICE, &packets::udp(ALICE, BOB, &[n])));
    sim.run_for(SECOND);
    assert_eq!(sim[BOB].datagrams().concat(), Vec::from_iter(0..128));
    assert_eq!(sim[ALICE].dropped(DropReason::QueueFull), 72);
}

#[test]
fn all_queues_together_are_bounded_and_drain() {
    let mut sim = pair(|_| {});
    for absent in (100..132).cycle().take(32 * 100) {
        sim.send(ALICE, &packets::udp(ALICE, absent, &[0; 1024 - 42]));
    }
    assert_eq!(sim[ALICE].dropped(DropReason::QueueFull), 3200 - 2048);
    sim.run_for(4 * SECOND);
    assert_eq!(sim[ALICE].dropped(DropReason::HandshakeTimeout), 2048);
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_scan_opens_a_bounded_number_of_handshakes() {
    let mut sim = pair(|_| {});
    for n in 0..1500u16 {
        let mut request = packets::arp_request(ALICE, 0);
        request[38..].copy_from_slice(&[[10, 0], n.to_be_bytes()].concat());
        sim.send(ALICE, &request);
    }
    assert_eq!(sim[ALICE].dropped(DropReason::Busy), 1500 - 1024);
}

#[test]
fn forged_frames_draw_few_requests_and_leave_room_for_ours() {
    let mut sim = Simulator::new(1, [ALICE, BOB, 3].map(Spec::new));
    sim.connect(ALICE, BOB);
    let mut forged = sent(&sim, SEALED).into_iter().find(|frame| sender(frame) == BOB).unwrap();
    for n in 0..10_000u16 {
        forged[7..9].copy_from_slice(&(n + 1).to_be_bytes());
        sim.inject(&forged);
        sim.run_for(MS / 10);
    }
    assert_eq!(sim[ALICE].dropped(DropReason::UnknownKeys), 10_000);
    let (padded, short): (Vec<_>, Vec<_>) =
        sent(&sim, REQUEST).into_iter().partition(|frame| is_broadcast(frame));
    assert!(padded.len() <= 67 && short.len() <= 3 * (200 + 5), "{}", short.len());
    assert!(arrives(&mut sim, &packets::udp(ALICE, 3, b"hello"), 3, 10 * MS));
}

#[test]
fn a_repeated_request_draws_few_replies() {
    let mut sim = pair(|_| {});
    sim.block(|frame| kind(frame) == REPLY);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(MS);
    let request = sent(&sim, REQUEST).remove(0);
    for _ in 0..1000 {
        sim.inject(&request);
        sim.run_for(MS);
    }
    let replies = sent(&sim, REPLY);
    assert!((10..=22).contains(&replies.iter().filter(|frame| !is_broadcast(frame)).count()));
}

#[test]
fn verifications_wait_in_a_bounded_queue() {
    let mut sim = pair(|spec| spec.config.defence = cll_proto::Defence::Off);
    sim.block(|_| true);
    sim.connect(ALICE, BOB);
    let mut forged = sent(&sim, REQUEST).remove(0);
    forged[60] ^= 1;
    (0..1000).for_each(|_| sim.inject(&forged));
    sim.run_for(SECOND);
    assert_eq!(
        [DropReason::BadSignature, DropReason::Busy].map(|reason| sim[BOB].dropped(reason)),
        [257, 743]
    );
}

#[test]
fn the_table_of_peers_is_bounded() {
    let mut sim =
        Simulator::new(1, (1..=4).map(|n| Spec::new(n).with(|spec| spec.config.max_peers = 2)));
    (2..=4).for_each(|n| sim.connect(n, ALICE));
    assert!(sim.peer(ALICE, 4).is_none());
    assert!(sim[ALICE].dropped(DropReason::TooManyPeers) > 0);
    assert_traffic_flows(&mut sim);
}
