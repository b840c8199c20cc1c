//! Bursts of copies, and the arbiter that picks them.

use super::*;

#[test]
fn the_arbiter_alone_does_not_save_a_sender_that_sends_once() {
    let mut siege = Siege::new(|spec| {
        spec.config.defence = if spec.n == BOB { Defence::Auto } else { Defence::Off }
    });
    siege.attack(Aim::Responder(ip(BOB)), Style::Different);
    assert!(!siege.connects_within(SECOND));
}

#[test]
fn without_beacons_puzzles_fall_back_to_counter_flooding() {
    let mut siege = Siege::new(|spec| spec.config.defence = Defence::Puzzles);
    siege.attack(Aim::Responder(ip(BOB)), Style::Different);
    assert!(siege.connects_within(250 * MS));
    assert_eq!((siege.status(ALICE).bursts, siege.status(ALICE).puzzles_solved), (1, 0));
}

#[test]
fn bursts_take_a_bounded_share_of_the_time() {
    let mut siege = Siege::defended_by(Defence::CounterFlooding);
    siege.attack(Aim::Responder(ip(BOB)), Style::Different);
    for absent in 100..140 {
        siege.sim.send(ALICE, &packets::arp_request(ALICE, absent));
        siege.run_for(100 * MS);
    }
    let airtime = FRAME_TIME * siege.status(ALICE).copies_sent as u32;
    assert!((SECOND..=SECOND + 4 * SECOND / 4).contains(&airtime), "{airtime:?}");
}

#[test]
fn replays_of_a_hosts_own_frames_make_it_repeat_its_reply_against_loss() {
    let mut sim = connected(|_| {});
    let mut own = sent(&sim, REPLY).pop().unwrap();
    own.resize(1514, 0);
    sim.restart(ALICE);
    for _ in 0..2000 {
        sim.inject_at(BOB, &own);
        sim.run_for(MS / 8);
    }
    sim.wire.clear();
    sim.block(|frame| kind(frame) == REPLY);
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(40 * MS);
    assert_eq!(sent(&sim, REPLY).len(), 16);
}
