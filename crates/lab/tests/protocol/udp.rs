//! Agreeing on UDP, and probing whether it arrives.

use crate::*;

fn offering(spec: &mut Spec) {
    spec.config.offers_udp = true;
}

/// Alice sends for `time`. Returns whether she then uses UDP.
fn send_for(sim: &mut Simulator, time: Duration) -> bool {
    for _ in 0..time.as_millis() / 10 {
        sim.send(ALICE, &packets::udp(ALICE, BOB, b"traffic"));
        sim.run_for(10 * MS);
    }
    sim.peer(ALICE, BOB).unwrap().uses_udp
}

#[test]
fn it_takes_both_offers_and_an_answered_probe() {
    assert!(send_for(&mut connected(offering), 20 * MS));
    for n in [ALICE, BOB] {
        assert!(!send_for(&mut connected(|spec| spec.config.offers_udp = spec.n == n), SECOND));
    }
    let with_old_bob =
        |spec: &mut Spec| (spec.config.offers_udp, spec.config.max_protocol) = (true, 3 - spec.n);
    assert!(!send_for(&mut connected(with_old_bob), SECOND));
    let compressing =
        |spec: &mut Spec| (spec.config.offers_udp, spec.config.compression) = (true, true);
    assert!(!send_for(&mut connected(compressing), SECOND));

    let mut sim = pair(offering);
    sim.drops_udp = true;
    assert!(!send_for(&mut sim, 5 * SECOND));
}

#[test]
fn it_falls_back_in_under_a_second_whenever_the_loss_begins_and_comes_back() {
    for offset in 0..25 {
        let mut sim = connected(offering);
        assert!(send_for(&mut sim, SECOND + 10 * MS * offset));
        sim.drops_udp = true;
        assert!(!send_for(&mut sim, 650 * MS), "{offset}");
        sim.drops_udp = false;
        assert!(send_for(&mut sim, 1100 * MS), "{offset}");
    }
}

#[test]
fn an_idle_association_sends_no_probes_and_keeps_its_choice_across_a_rekey() {
    let mut sim =
        connected(|spec| (spec.config.offers_udp, spec.config.rekey_after) = (true, 30 * SECOND));
    assert!(send_for(&mut sim, SECOND));
    sim.wire.clear();
    sim.run_for(20 * SECOND);
    assert_eq!(sim.wire.len(), 0);
    sim.run_for(20 * SECOND);
    assert!(sim.peer(ALICE, BOB).is_some_and(|bob| bob.handshakes == 2 && bob.uses_udp));
}

#[test]
fn either_host_can_withdraw_its_offer() {
    for n in [ALICE, BOB] {
        let mut sim = connected(offering);
        assert!(send_for(&mut sim, SECOND));
        sim.call(n, |endpoint, _| endpoint.set_offers_udp(false));
        assert!(!send_for(&mut sim, 50 * MS) && !send_for(&mut sim, 2 * SECOND));
    }
}
