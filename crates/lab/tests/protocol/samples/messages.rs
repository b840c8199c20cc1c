//! Every kind and extension that `docs/protocol-vectors.txt` lacks.

use cll_lab::dhcp::Message;
use cll_proto::{CloseReason, Event};

use super::*;
use crate::dhcp::FROM_CLIENT;

/// A host that has heard these recordings, and has dropped none of their frames.
#[track_caller]
fn hearing(subject: Spec, names: &[&str]) -> Simulator {
    let (n, mut sim) = (subject.n, alone(subject));
    names.iter().for_each(|name| play(&mut sim, name, n));
    let drops: Vec<_> = sim[n].endpoint.drops().iter().filter(|(_, count)| *count > 0).collect();
    assert_eq!(drops, [], "{names:?}");
    sim
}

#[test]
fn compressed_frames_a_sealed_renewal_and_close() {
    let mut sim = hearing(compressing(BOB), &["handshake", "compressed"]);
    assert!(sim.peer(BOB, ALICE).unwrap().is_compressed);
    assert_eq!(sim[BOB].datagrams(), [b"again and ".repeat(100)]);
    play(&mut sim, "renewal", BOB);
    assert_eq!(sim.peer(BOB, ALICE).unwrap().handshakes, 2);
    play(&mut sim, "close", BOB);
    let last = sim[BOB].events.last();
    assert!(matches!(last, Some(Event::Closed { reason: CloseReason::ByPeer, .. })), "{last:?}");
}

#[test]
fn a_reply_with_the_responders_clock() {
    // The recorded reply holds the hash of a request of version 1.
    let mut sim = alone(Spec::new(BOB).version_1());
    sim.send(BOB, &packets::arp_request(BOB, ALICE));
    sim.run_for(MS);
    play(&mut sim, "reply-with-clock", BOB);
    assert_eq!(state(&sim, BOB, ALICE), Some(PeerState::Established));
    let is_told = |event| matches!(event, &Event::ClockDiffers { seconds: 3599..=3600, .. });
    assert!(sim[BOB].events.iter().any(is_told), "{:?}", sim[BOB].events);
}

#[test]
fn credential_manifest_and_parts() {
    let sim = hearing(Spec::new(BOB), &["broadcasts"]);
    let expected = [b"one", b"two", b"six"].map(|text| packets::broadcast(ALICE, text));
    assert_eq!(sim[BOB].received, expected);
}

#[test]
fn who_are_you() {
    assert_eq!(sent(&hearing(Spec::new(BOB), &["who-are-you"]), CREDENTIAL).len(), 1);
}

#[test]
fn dhcp_from_a_client() {
    let sim = hearing(dhcp_server(), &["dhcp-request"]);
    let mut request = Message::request(LAPTOP, LAPTOP).frame(LAPTOP);
    request[35] = 68; // the source port
    assert_eq!(sim[SERVER].received, [request]);
}

fn asking_for_a_lease(answer: &str) -> Simulator {
    let mut sim = alone(Spec::dhcp_client(LAPTOP));
    sim.run_for(SECOND);
    sim.send(LAPTOP, &Message::request(LAPTOP, LAPTOP).frame(LAPTOP));
    play(&mut sim, answer, LAPTOP);
    sim
}

#[test]
fn dhcp_from_a_server_with_a_lease_certificate() {
    let sim = asking_for_a_lease("dhcp-ack");
    assert_eq!(sim[LAPTOP].endpoint.leased_address(), Some(ip(LAPTOP)));
    assert!(matches!(sim[LAPTOP].events[..], [Event::Leased { is_signed: true, .. }]));
    assert_eq!((sim[LAPTOP].received.len(), sent(&sim, FROM_CLIENT).len()), (1, 1));
}

#[test]
fn dhcp_from_a_server_that_corrects_the_clock() {
    assert_eq!(sent(&asking_for_a_lease("dhcp-clock"), FROM_CLIENT).len(), 2);
}

#[test]
fn a_signed_or_claimed_address_in_a_credential_and_in_a_handshake() {
    for (bob, name) in
        [(Spec::new(BOB), "signed-lease"), (with_legacy_server(Spec::new(BOB)), "claimed-address")]
    {
        let sim = hearing(bob, &[name]);
        assert_eq!(sim[BOB].datagrams(), [b"to all", b"to bob"], "{name}");
        assert_eq!(sim.peer(BOB, LAPTOP).unwrap().lease, Some(ip(LAPTOP)), "{name}");
    }
}

#[test]
fn an_inventory_as_a_hint() {
    let sim = hearing(Spec::new(BOB), &["list-hint"]);
    assert_eq!(sent(&sim, REQUEST)[0][18..24], mac(ALICE).0);
}

#[test]
fn an_inventory_and_a_chunk() {
    let sim = hearing(Spec::new(BOB), &["list-offered"]);
    let [list] = sim[BOB].endpoint.revocations() else { panic!("no list") };
    assert_eq!((list.number(), list.keys()), (1, &[BANNED][..]));
}

#[test]
fn a_fetch() {
    let mut sim = alone(Spec::new(BOB));
    let len = give_list(&mut sim, BOB);
    play(&mut sim, "list-fetched", BOB);
    assert_eq!(sent(&sim, SEALED).iter().filter(|frame| frame.len() > len).count(), 1);
}

#[test]
fn an_alert_that_demands_three_copies_of_a_solution() {
    let mut sim = alone(Spec::new(ALICE));
    play(&mut sim, "beacons", ALICE);
    play(&mut sim, "alert", ALICE);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(MS);
    let copies = sent(&sim, SOLVED).len();
    assert!(copies > 0 && copies.is_multiple_of(3), "{copies}");
}

#[test]
fn beacons_and_a_solution_in_either_scheme() {
    for name in ["solved-root", "solved-hash"] {
        let mut sim = alone(Spec::new(BOB));
        play(&mut sim, "beacons", BOB);
        play(&mut sim, name, BOB);
        let defence = sim[BOB].endpoint.defence(sim.now(BOB));
        assert_eq!((defence.beacon, defence.puzzles_accepted), (Some(1), 1), "{name}");
        assert_eq!(sent(&sim, REPLY).len(), 1, "{name}");
    }
}
