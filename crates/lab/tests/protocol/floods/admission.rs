//! The cheap checks that keep a handshake from being verified.

use super::*;

#[test]
fn a_handshake_that_is_not_padded_is_refused() {
    let mut sim = pair(|_| {});
    sim.block(|_| true);
    sim.connect(ALICE, BOB);
    sim.inject(&sent(&sim, REQUEST)[0][..1513]);
    assert_eq!(sim[BOB].dropped(DropReason::ShortHandshake), 1);
}

#[test]
fn an_insider_cannot_ask_for_verifications_without_limit() {
    let mut sim = connected(|spec| spec.config.rekey_after_frames = 100);
    for _ in 0..500 {
        (0..100).for_each(|_| sim.send(ALICE, &packets::udp(ALICE, BOB, b"")));
        sim.run_for(MS);
    }
    assert!((5..=8 + 25 + 1).contains(&sim.peer(BOB, ALICE).unwrap().handshakes));
    assert!(sim[BOB].dropped(DropReason::Busy) > 0);
}

#[test]
fn a_forgery_that_has_been_refused_is_not_verified_again() {
    let mut siege = Siege::defended_by(Defence::CounterFlooding);
    siege.attack(Aim::Responder(ip(BOB)), Style::Groups(10));
    siege.run_for(SECOND);
    assert!(siege.status(BOB).arbitrated <= 2 * 30, "{}", siege.status(BOB).arbitrated);
}

#[test]
fn requests_that_were_saved_up_do_not_keep_their_sender_out() {
    let mut sim = pair(|_| {});
    sim.block(|_| true);
    sim.connect(ALICE, BOB);
    sim.run_for(5 * SECOND);
    let withheld = sent(&sim, REQUEST).remove(0);
    sim.block(|_| false);
    sim.inject(&withheld);
    sim.run_for(MS);
    assert!(arrives(&mut sim, &packets::udp(ALICE, BOB, b"hello"), BOB, 10 * MS));
}
