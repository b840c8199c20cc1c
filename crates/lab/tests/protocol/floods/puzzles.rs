//! Paying for a handshake with work.

use super::*;

#[test]
fn a_forged_alert_costs_one_solve_and_only_while_a_handshake_waits() {
    let mut siege = Siege::new(|_| {}).with_beacons();
    let alert = packets::ethernet(mac(MALLORY), Mac::BROADCAST, ETHERTYPE, &[1, ALERT, 0, 1, 255]);
    (0..100).for_each(|_| siege.sim.inject(&alert));
    siege.run_for(2 * SECOND);
    assert_eq!(siege.status(ALICE).puzzles_solved, 0);

    (100..110).for_each(|absent| siege.sim.send(ALICE, &packets::arp_request(ALICE, absent)));
    siege.sim.inject(&alert);
    siege.run_for(4 * SECOND);
    assert_eq!((siege.status(ALICE).puzzles_solved, sent(&siege.sim, SOLVED).len()), (1, 8));
}

/// Bob is flooded, and Alice's solutions are held back. Returns the different ones.
fn withheld_solutions(siege: &mut Siege, time: Duration) -> Vec<Vec<u8>> {
    siege.attack(Aim::Responder(ip(BOB)), Style::Different);
    siege.sim.block(|frame| kind(frame) == SOLVED);
    assert!(!siege.connects_within(time));
    let mut solutions = sent(&siege.sim, SOLVED);
    let mut seen = BTreeSet::new();
    solutions.retain(|solution| seen.insert(solution.clone()));
    solutions
}

#[test]
fn the_work_doubles_with_each_retry_in_either_scheme() {
    for (roots, first) in [(true, Scheme::SquareRoot), (false, Scheme::HashReversal)] {
        let change = |spec: &mut Spec| {
            (spec.config.defence, spec.config.square_root_puzzles) = (Defence::Puzzles, roots)
        };
        let frames = withheld_solutions(&mut Siege::new(change).with_beacons(), 400 * MS);
        let difficulties: Vec<_> =
            frames.iter().map(|frame| solution(frame).difficulty()).collect();
        let bits: Vec<_> =
            difficulties.iter().map(|each| (each.work().hashes() as f64).log2().round()).collect();
        assert_eq!((difficulties[0].scheme(), bits), (first, vec![18.0, 19.0, 20.0]));
    }
}

#[test]
fn a_solution_is_good_once_and_only_for_its_handshake_and_beacon() {
    let mut siege = Siege::defended_by(Defence::Puzzles);
    let genuine = withheld_solutions(&mut siege, 50 * MS).remove(0);
    let beacon_at = 20 + stated_len(&genuine, 18);
    let end = 18 + stated_len(&genuine, 16);
    for (at, reason) in [
        (70, DropReason::BadSolution),
        (beacon_at + 20, DropReason::BadBeacon),
        (end - 9, DropReason::BadSolution),
    ] {
        let (mut changed, before) = (genuine.clone(), siege.sim[BOB].dropped(reason));
        changed[at] ^= 1;
        siege.sim.inject(&changed);
        assert_eq!(siege.sim[BOB].dropped(reason), before + 1, "byte {at}");
    }
    (0..10).for_each(|_| siege.sim.inject(&genuine));
    assert_eq!(siege.status(BOB).puzzles_accepted, 1);
}

#[test]
fn a_solution_from_an_old_beacon_is_refused() {
    let mut siege = Siege::defended_by(Defence::Puzzles);
    let genuine = withheld_solutions(&mut siege, 50 * MS).remove(0);
    siege.forgers.clear();
    siege.sim.block(|_| true);
    siege.run_for(25 * SECOND);
    siege.sim.restart(ALICE);
    let before = siege.sim[BOB].dropped(DropReason::BadBeacon);
    siege.sim.inject(&genuine);
    assert_eq!(siege.sim[BOB].dropped(DropReason::BadBeacon), before + 1);
}

#[test]
fn several_copies_can_be_demanded() {
    let change =
        |spec: &mut Spec| (spec.config.defence, spec.config.puzzle_copies) = (Defence::Puzzles, 4);
    let mut siege = Siege::new(change).with_beacons();
    let genuine = withheld_solutions(&mut siege, 50 * MS).remove(0);
    let accepted = [0; 4].map(|_| {
        siege.sim.inject(&genuine);
        siege.status(BOB).puzzles_accepted
    });
    assert_eq!(accepted, [0, 0, 0, 1]);
    siege.run_for(40 * MS);
    assert_eq!(sent(&siege.sim, SOLVED).len(), 4 * 48);
}

#[test]
fn a_host_takes_the_beacons_of_a_server_on_its_own_stack_and_sends_none_of_them() {
    let (mut sim, mut server) = (pair(|_| {}), beacon_server());
    for _ in 0..80 {
        server.handle_timeout(sim.now(ALICE)).unwrap();
        while let Some(message) = server.poll_transmit() {
            sim.send(ALICE, &packets::ethernet(mac(ALICE), Mac::BROADCAST, ETHERTYPE, &message));
        }
        sim.run_for(100 * MS);
    }
    assert!(sim[ALICE].endpoint.defence(sim.now(ALICE)).beacon.is_some() && sim.wire.is_empty());
}
