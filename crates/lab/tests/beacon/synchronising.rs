use cll_beacon::{Heard, Refusal, Status};
use cll_lab::beacon::{Simulator, beacon_message, broadcasts, epoch};
use proptest::prelude::*;

use super::*;

#[test]
fn a_host_that_waits_for_the_start_gets_beacon_one_and_no_sooner() {
    let mut sim = Simulator::new(0, MINUTE, Duration::ZERO);
    sim.generator = sim.ca.server(1, epoch() + MINUTE, MINUTE);
    sim.start_server(false, 0);
    sim.install_package(DAY);
    assert_eq!(sim.run_until(HOUR, |sim| sim.status() != Status::Synchronising), Some(MINUTE));
    assert_eq!(sim.sent, [(epoch() + MINUTE, 1)]);
    assert!(sim.is_in_step());
}

#[test]
fn each_beacon_is_repeated_every_second() {
    let mut sim = Simulator::new(0, MINUTE, Duration::ZERO);
    sim.run(2 * MINUTE);
    let expected: Vec<_> = (0..=120).map(|n| (epoch() + n * SECOND, n / 60 + 1)).collect();
    assert_eq!(sim.sent, expected);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_host_joins_midway_despite_skew_and_loss(
        seed: u64,
        period in 1u32..90,
        age in 0u32..10_000_000,
        skew in prop_oneof![Just(-120), Just(120), -120i64..=120],
    ) {
        let mut sim = Simulator::new(seed, period * SECOND, age * SECOND);
        (sim.host.clock_error, sim.loss) = (skew, 0.3);
        catches_up(&mut sim, 15 * SECOND);
        let is_lost = |sim: &mut Simulator| {
            sim.status().beacon().is_none_or(|beacon| beacon.index() + 2 < sim.true_index())
        };
        prop_assert_eq!(sim.run_until(3 * MINUTE, is_lost), None);
        let genuine = |beacon: &cll_beacon::Beacon| *beacon == sim.generator.beacon(beacon.index());
        prop_assert!(sim.host.accepted.iter().all(genuine));
    }
}

#[test]
fn skew_beyond_the_limit_is_refused_until_the_clock_is_set() {
    for skew in [-125, 125] {
        let mut sim = Simulator::new(0, SECOND, DAY);
        sim.install_package(HOUR);
        sim.host.clock_error = skew;
        sim.run(MINUTE);
        assert_eq!(sim.host.accepted, []);
        let genuine = beacon_message(&sim.generator, sim.true_index());
        assert_eq!(sim.inject(&genuine), Err(Refusal::OutsideWindow));
        sim.host.clock_error = 0;
        catches_up(&mut sim, SECOND);
    }
}

#[test]
fn missed_beacons_are_skipped() {
    let mut sim = synchronised(10 * SECOND);
    sim.loss = 1.0;
    sim.run(MINUTE);
    sim.loss = 0.0;
    catches_up(&mut sim, SECOND);
}

#[test]
fn only_the_current_and_the_previous_beacon_are_accepted() {
    let mut sim = synchronised(10 * SECOND);
    sim.run(35 * SECOND);
    let (index, now) = (sim.true_index(), sim.host_now());
    let verifier = &mut sim.host.verifier;
    for (index, is_good) in [(index, true), (index - 1, true), (index - 2, false)] {
        let beacon = sim.generator.beacon(index);
        let expected = if is_good { Ok(beacon) } else { Err(Refusal::Outdated) };
        assert_eq!(verifier.accept(now, &beacon.to_bytes()), expected);
        assert_eq!(verifier.accept_index(now, index), expected);
    }
    for index in [index - 1, index, index + 1] {
        let mut forged = sim.generator.beacon(index).to_bytes();
        forged[39] ^= 1;
        assert!(verifier.accept(now, &forged).is_err());
    }
}

#[test]
fn a_client_may_bring_a_beacon_that_was_not_heard_here() {
    let mut sim = synchronised(MINUTE);
    let index = sim.true_index();
    let [previous, next] = [index - 1, index + 1].map(|index| sim.generator.beacon(index));
    assert_eq!(sim.host.verifier.accept(sim.host_now(), &previous.to_bytes()), Ok(previous));
    sim.loss = 1.0;
    sim.run(70 * SECOND);
    let late = sim.host.verifier.accept(sim.host_now(), &previous.to_bytes());
    assert!(late.is_err(), "by the schedule it is two behind now");
    assert_eq!(sim.host.verifier.accept(sim.host_now(), &next.to_bytes()), Ok(next));
    assert!(sim.is_in_step());
}

#[test]
fn a_puzzle_seed_depends_on_the_request_and_the_beacon() {
    let generator = synchronised(MINUTE).generator;
    let seed = |index, request| generator.beacon(index).puzzle_seed(request);
    assert_ne!(seed(1, b"a"), seed(1, b"b"));
    assert_ne!(seed(1, b"a"), seed(2, b"a"));
}

#[test]
fn paced_replays_cannot_keep_a_host_behind() {
    let mut sim = Simulator::new(0, 10 * SECOND, DAY + 5 * SECOND);
    sim.install_package(7 * DAY);
    // The attacker gets in first, and then plays each old beacon just as the host would expect it.
    let replay =
        |sim: &mut Simulator| sim.inject(&beacon_message(&sim.generator, sim.true_index() - 5));
    assert!(matches!(replay(&mut sim), Ok(Heard::Beacon(_))));
    assert_eq!(sim.status(), Status::Synchronising, "an old first beacon is not used at once");
    catches_up(&mut sim, SECOND);
    for _ in 0..30 {
        assert_eq!(replay(&mut sim), Err(Refusal::Outdated));
        stays_in_step(&mut sim, 10 * SECOND);
    }
}

#[test]
fn replays_in_place_of_the_server_fall_behind_by_no_more_than_the_skew() {
    let mut sim = synchronised(10 * SECOND);
    sim.loss = 1.0;
    for index in (sim.true_index()..).take(60) {
        sim.run(15 * SECOND);
        let _ = sim.inject(&beacon_message(&sim.generator, index + 1));
        let behind = sim.status().beacon().map(|beacon| sim.true_index() - beacon.index());
        assert!(behind <= Some(12 + 2), "{behind:?}");
    }
    assert!(matches!(sim.status(), Status::Silent(_)));
}

#[test]
fn repeating_the_last_beacon_does_not_keep_it_alive() {
    let mut sim = synchronised(10 * SECOND);
    let last = beacon_message(&sim.generator, sim.true_index());
    sim.server = None;
    sim.run_until(25 * SECOND, |sim| sim.inject(&last).is_ok_and(|heard| heard != Heard::Nothing));
    assert!(matches!(sim.status(), Status::Silent(_)));
}

#[test]
fn of_two_servers_a_host_settles_on_the_later_one() {
    let mut sim = synchronised(10 * SECOND);
    let later = sim.ca.server(2, epoch() - HOUR + 3 * SECOND, 10 * SECOND);
    sim.host.verifier.install(sim.host_now(), later.package(1, DAY).unwrap()).unwrap();
    sim.run(5 * SECOND);
    for _ in 0..30 {
        let _ = sim.inject(&broadcasts(&later, sim.time())[0]);
        sim.run(SECOND);
        assert_eq!(sim.status().beacon().unwrap().schedule(), later.schedule());
    }
    // When that one stops, the other will do.
    catches_up(&mut sim, 25 * SECOND);
}
