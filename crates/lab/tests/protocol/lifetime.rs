//! Renewal and expiry.

use cll_proto::{CloseReason, Event};

use crate::*;

/// Both hosts send a numbered datagram after each `pause`, and every one must arrive.
fn assert_nothing_is_lost(sim: &mut Simulator, count: u32, pause: Duration) {
    for n in 0..count {
        sim.send(ALICE, &packets::udp(ALICE, BOB, &n.to_be_bytes()));
        sim.send(BOB, &packets::udp(BOB, ALICE, &n.to_be_bytes()));
        sim.run_for(pause);
    }
    sim.run_for(SECOND / 10);
    assert_eq!([ALICE, BOB].map(|n| sim[n].datagrams().len()), [count as usize; 2]);
}

fn handshakes(sim: &Simulator) -> u64 {
    sim.peer(ALICE, BOB).unwrap().handshakes
}

fn closed_for(sim: &Simulator, n: u8) -> Option<CloseReason> {
    sim[n].events.iter().find_map(|event| match event {
        Event::Closed { reason, .. } => Some(*reason),
        _ => None,
    })
}

#[test]
fn keys_roll_over_at_the_shorter_lifetime_without_losing_a_frame() {
    let mut sim = connected(|spec| spec.config.rekey_after = u32::from(spec.n) * 2 * SECOND);
    sim.faults.jitter = 5 * MS;
    assert_nothing_is_lost(&mut sim, 10_000, 2 * MS);
    assert_eq!(handshakes(&sim), 11);
    assert_eq!(sent(&sim, REQUEST).len(), 1, "renewals travel inside the association");
}

#[test]
fn keys_roll_over_by_frame_count_without_losing_a_frame() {
    let mut sim = connected(|spec| spec.config.rekey_after_frames = 500);
    sim.faults.jitter = 5 * MS;
    assert_nothing_is_lost(&mut sim, 10_000, MS);
    assert!((15..=40).contains(&handshakes(&sim)), "{}", handshakes(&sim));
    let counters =
        sent(&sim, SEALED).into_iter().map(|frame| u16::from_be_bytes([frame[24], frame[25]]));
    assert!(counters.max() < Some(800));
}

#[test]
fn a_renewal_survives_the_loss_of_its_messages() {
    let mut sim = connected(|spec| spec.config.rekey_after = 2 * SECOND);
    lose(&mut sim, 8, |frame| frame.len() > 400);
    assert_nothing_is_lost(&mut sim, 800, 10 * MS);
    assert!(handshakes(&sim) > 1);
}

#[test]
fn renewal_needs_no_agreement_of_clocks() {
    let mut sim = connected(|spec| spec.config.rekey_after = 2 * SECOND);
    sim[BOB].spec.clock_ahead = 3600 * SECOND;
    assert_nothing_is_lost(&mut sim, 200, 100 * MS);
    assert!(handshakes(&sim) > 5);
}

#[test]
fn a_renewal_checks_the_certificate_again() {
    let mut sim = connected(|spec| {
        spec.config.rekey_after = 10 * SECOND;
        spec.valid_for = u32::from(spec.n) * 3600 * SECOND;
    });
    sim[BOB].spec.clock_ahead = 5000 * SECOND; // by which Alice's has expired
    sim.run_for(30 * SECOND);
    assert!(sim[BOB].dropped(DropReason::CertificateExpired) > 0);
    assert_eq!(closed_for(&sim, BOB), Some(CloseReason::Expired));
    assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"too late"), BOB, 5 * SECOND));
}

#[test]
fn keys_end_with_the_peers_certificate() {
    let mut sim = connected(|spec| spec.valid_for = u32::from(spec.n) * 60 * SECOND);
    sim.run_for(58 * SECOND);
    assert_traffic_flows(&mut sim);
    sim.run_for(2 * SECOND);
    assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"too late"), BOB, 5 * SECOND));
}

#[test]
fn an_idle_association_ends_on_both_sides_and_returns_without_loss() {
    let mut sim = connected(|spec| {
        spec.config.rekey_after = 10 * SECOND;
        spec.config.idle_timeout = u32::from(spec.n) * 60 * SECOND;
    });
    sim.run_for(58 * SECOND);
    assert_established(&sim);
    sim.run_for(2 * SECOND);
    assert_eq!(
        [ALICE, BOB].map(|n| closed_for(&sim, n)),
        [CloseReason::Idle, CloseReason::ByPeer].map(Some)
    );

    sim.run_for(300 * SECOND);
    assert!(sim.peer(ALICE, BOB).is_none() && sim.peer(BOB, ALICE).is_none());
    assert_eq!(sim[BOB].endpoint.poll_timeout(), None);
    assert_traffic_flows(&mut sim);
}

#[test]
fn no_expired_key_is_used_after_a_suspend() {
    let mut sim = connected(|_| {});
    sim.block(|_| true);
    sim.send(BOB, &packets::udp(BOB, ALICE, b"held back"));
    let (held_back, sealed) = (sim.wire.last().unwrap().clone(), sent(&sim, SEALED).len());
    sim.block(|_| false);

    sim.suspend_for(7200 * SECOND);
    sim.inject(&held_back);
    sim.send(ALICE, &packets::udp(ALICE, BOB, b"good morning"));
    assert!(sim[ALICE].datagrams().is_empty());
    assert_eq!(sent(&sim, SEALED).len(), sealed);
    sim.run_for(10 * MS);
    assert_eq!(sim[BOB].datagrams(), [b"good morning"]);
}

#[test]
fn keys_that_the_peer_never_uses_are_given_up() {
    let mut sim = pair(|_| {});
    sim.block(|frame| kind(frame) == SEALED);
    sim.connect(ALICE, BOB);
    sim.run_for(10 * SECOND);
    assert_eq!(closed_for(&sim, ALICE), Some(CloseReason::Unconfirmed));
    assert_eq!(state(&sim, BOB, ALICE), Some(PeerState::Closed));
}

#[test]
fn renewals_that_cross_leave_both_able_to_open() {
    let mut sim = connected(|spec| spec.config.rekey_after = 2 * SECOND);
    // Alice renews, and all that she seals under the new keys is held up.
    let old_key = sent(&sim, SEALED).into_iter().find(|frame| sender(frame) == ALICE).unwrap()
        [18..22]
        .to_vec();
    sim.block(move |frame| {
        kind(frame) == SEALED && sender(frame) == ALICE && frame[18..22] != old_key
    });
    sim.run_for(SECOND + 100 * MS);
    let confirm = sim.wire.last().unwrap().clone();
    // Bob renews too. Alice's sealed replies are lost, so he asks by broadcast and gets his keys.
    sim.block(|frame| kind(frame) == SEALED && (sender(frame) == ALICE || frame.len() < 100));
    sim.run_for(900 * MS);
    assert_eq!(sim.peer(BOB, ALICE).unwrap().handshakes, 2);

    sim.send(BOB, &packets::udp(BOB, ALICE, &[7; 100]));
    sim.run_for(MS);
    sim.block(|_| false);
    sim.inject(&confirm);
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_host_that_has_closed_looks_for_nobody_any_more() {
    let mut sim = Simulator::new(1, [Spec::new(1)]);
    for absent in 10..20 {
        sim.send(1, &packets::arp_request(1, absent));
        sim.send(1, &packets::udp(1, absent, b"waits for keys"));
    }
    sim.run_for(Duration::from_millis(1));
    sim.close(1);
    assert!(!sim.wire.is_empty());
    sim.wire.clear();
    sim.run_for(Duration::from_secs(5));
    assert!(sim.wire.is_empty(), "{:02x?}", sim.wire);
}
