//! Each way that a handshake can go.

use cll_lab::{ip, mac};
use cll_proto::Event;

use crate::*;

#[test]
fn an_arp_request_connects_and_is_answered_inside_the_association() {
    let mut sim = Simulator::new(1, [ALICE, BOB, 3].map(|n| Spec::new(n).version_1()));
    sim.connect(ALICE, BOB);

    assert_established(&sim);
    assert_eq!(sim[ALICE].received, [packets::arp_reply(BOB, ALICE, (mac(BOB), ip(BOB)))]);
    assert!(matches!(&sim[BOB].events[..], [Event::Established { name, .. }] if name == "host1"));
    assert_eq!(sim[ALICE].all_dropped() + sim[BOB].all_dropped(), 0);
    for frame in [sent(&sim, REQUEST), sent(&sim, REPLY)].concat() {
        assert_eq!((frame.len(), &frame[..6]), (1514, &[0xff; 6][..]));
    }
    assert_eq!(sim[3].dropped(DropReason::NotForUs), 2, "one request and one reply");
    assert!(sim.peer(3, ALICE).is_none());
}

#[test]
fn a_refresh_needs_no_handshake() {
    let mut sim = connected(|_| {});
    sim.connect(ALICE, BOB);
    sim.connect(BOB, ALICE);
    assert_eq!(sent(&sim, REQUEST).len(), 1);
    assert_eq!([sim[ALICE].received.len(), sim[BOB].received.len()], [3, 3]);
}

#[test]
fn a_lost_request_is_repeated_unchanged() {
    let mut sim = pair(version_1);
    lose(&mut sim, 2, |frame| kind(frame) == REQUEST);
    sim.connect(ALICE, BOB);
    assert_established(&sim);
    let requests = sent(&sim, REQUEST);
    assert_eq!(requests, vec![requests[0].clone(); 3]);
}

#[test]
fn a_lost_unicast_request_or_reply_is_repeated_unchanged_by_both_ways() {
    for lost in [REQUEST, REPLY] {
        let mut sim = pair(|_| {});
        lose(&mut sim, 3, move |frame| kind(frame) == lost);
        sim.connect(ALICE, BOB);
        assert_established(&sim);
        let frames = sent(&sim, lost);
        assert!(frames.iter().all(|frame| frame[6..].starts_with(&frames[0][6..])));
        assert!(!is_broadcast(&frames[0]) && frames.iter().any(|frame| is_broadcast(frame)));
    }
}

#[test]
fn a_lost_reply_is_repeated_unchanged() {
    let mut sim = pair(version_1);
    lose(&mut sim, 2, |frame| kind(frame) == REPLY);
    sim.connect(ALICE, BOB);
    assert_established(&sim);
    let replies = sent(&sim, REPLY);
    assert_eq!(replies, vec![replies[0].clone(); 3]);
}

#[test]
fn the_responder_is_incomplete_until_a_frame_comes_under_the_new_keys() {
    let mut sim = pair(|_| {});
    lose(&mut sim, 2, |frame| kind(frame) == SEALED);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(10 * MS);
    assert_eq!(state(&sim, BOB, ALICE), Some(PeerState::Incomplete));

    sim.send(BOB, &packets::udp(BOB, ALICE, b"early"));
    sim.run_for(10 * MS);
    assert!(sim.wire.iter().all(|frame| sender(frame) == ALICE || kind(frame) != SEALED));

    sim.run_for(SECOND);
    assert_established(&sim);
    assert_eq!(sim[ALICE].datagrams(), [b"early"]);
    assert_eq!(sent(&sim, REQUEST).len(), 1, "the repeated confirmation was enough");
}

#[test]
fn an_incomplete_responder_that_must_send_begins_its_own_handshake() {
    let mut sim = pair(|_| {});
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    lose(&mut sim, 1, |frame| kind(frame) == REPLY);
    sim.run_for(10 * MS);
    sim.restart(ALICE);
    assert!(arrives(&mut sim, &packets::udp(BOB, ALICE, b"hello"), ALICE, 300 * MS));
}

#[test]
fn when_both_begin_at_once_the_higher_mac_wins() {
    let mut sim = pair(|spec| spec.config.post_quantum = cll_proto::PostQuantum::Off);
    sim.send(ALICE, &packets::udp(ALICE, BOB, b"from alice"));
    sim.send(BOB, &packets::udp(BOB, ALICE, b"from bob"));
    sim.run_for(5 * SECOND);

    assert_established(&sim);
    assert_eq!(sent(&sim, REQUEST).len(), 2);
    assert_eq!([ALICE, BOB].map(|n| sim[n].dropped(DropReason::UnexpectedReply)), [1, 0]);
    assert_eq!(sim.peer(ALICE, BOB).unwrap().handshakes, 1);
    assert_eq!(sim[BOB].datagrams(), [b"from alice"]);
    assert_eq!(sim[ALICE].datagrams(), [b"from bob"]);
}

#[test]
fn two_addresses_of_one_host_share_one_association() {
    let bob = Spec::new(BOB).with(|spec| spec.template.addresses.push(ip(20).into()));
    let mut sim = Simulator::new(1, [Spec::new(ALICE), bob]);
    sim.send(ALICE, &packets::arp_request(ALICE, 20));
    sim.connect(ALICE, BOB);
    assert_eq!(sim[ALICE].received.len(), 2);
    assert_eq!(sim.peer(BOB, ALICE).unwrap().handshakes, 1);
}

#[test]
fn a_request_that_a_later_one_overtook_is_made_afresh() {
    let mut sim = connected(|_| {});
    sim.restart(ALICE);
    // Her search is lost. Bob answers her short recovery, and those answers are lost too.
    sim.block(|frame| kind(frame) == REPLY || kind(frame) == REQUEST && frame[18] == 0xff);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.send(BOB, &packets::udp(BOB, ALICE, b"under the old keys"));
    sim.run_for(600 * MS);
    sim.block(|_| false);
    sim.run_for(200 * MS);
    assert_eq!(sim[ALICE].received.len(), 1);
}

#[test]
fn an_address_that_moved_to_another_host_is_found_there() {
    let heir = Spec::new(3).with(|spec| spec.template.addresses.push(ip(BOB).into()));
    let mut sim = Simulator::new(1, [Spec::new(ALICE), Spec::new(BOB), heir]);
    sim.block(|frame| sender(frame) == 3);
    sim.connect(ALICE, BOB);
    sim.block(|frame| sender(frame) == BOB);
    sim.connect(ALICE, BOB);
    assert_eq!(sim[ALICE].received.last(), Some(&packets::arp_reply(3, ALICE, (mac(3), ip(BOB)))));
}

#[test]
fn frames_wait_for_the_handshake_in_order() {
    let mut sim = pair(|_| {});
    (0..50).for_each(|n| sim.send(ALICE, &packets::udp(ALICE, BOB, &[n])));
    sim.run_for(SECOND);
    assert_eq!(sim[BOB].datagrams().concat(), Vec::from_iter(0..50));
}

#[test]
fn an_unanswered_handshake_ends_and_its_frames_are_counted() {
    let mut sim = pair(|_| {});
    (0..3).for_each(|_| sim.send(ALICE, &packets::udp(ALICE, 9, b"anyone?")));
    sim.run_for(60 * SECOND);
    assert_eq!(sim[ALICE].dropped(DropReason::HandshakeTimeout), 3);
    assert_eq!(sim.wire.len(), 2 * 6, "by unicast and by broadcast");
    assert_eq!(sim[ALICE].endpoint.poll_timeout(), None);
}

#[test]
fn a_restarted_peer_reconnects_on_the_first_frame_either_way() {
    for restarted in [ALICE, BOB] {
        for (from, to) in [(ALICE, BOB), (BOB, ALICE)] {
            let mut sim = connected(|_| {});
            sim.restart(restarted);
            sim.send(from, &packets::udp(from, to, b"may be lost"));
            sim.run_for(10 * MS);
            assert_established(&sim);
            assert_traffic_flows(&mut sim);
        }
    }
}

#[test]
fn a_peer_that_says_goodbye_costs_no_frame() {
    let mut sim = connected(|_| {});
    sim.close(BOB);
    sim.run_for(10 * MS);
    assert_eq!(state(&sim, ALICE, BOB), Some(PeerState::Closed));
    sim.restart(BOB);
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_host_of_another_ca_is_refused_in_both_roles() {
    for (from, to) in [(ALICE, BOB), (BOB, ALICE)] {
        let mut sim = pair(|spec| spec.authority = u8::from(spec.n == BOB));
        sim.connect(from, to);
        assert!(sim.peer(ALICE, BOB).is_none());
        assert!(sim[ALICE].dropped(DropReason::UntrustedCertificate) > 0);
        assert!(sim[ALICE].events[0].to_string().contains("no trusted CA signed"));
    }
}
