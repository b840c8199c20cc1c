use cll_beacon::{Refusal, Schedule, Status};
use cll_lab::beacon::{Simulator, epoch};

use super::*;

#[test]
fn a_host_reports_an_outage_of_100_periods_and_recovers() {
    let mut sim = synchronised(MINUTE);
    let last = sim.status().beacon().unwrap();
    sim.server = None;
    let noticed = sim.run_until(HOUR, |sim| sim.status() == Status::Silent(last));
    assert!(noticed <= Some(2 * MINUTE + 3 * SECOND) && noticed.is_some());
    sim.run(98 * MINUTE);
    assert_eq!(sim.status(), Status::Silent(last));
    let stale = sim.host.verifier.accept(sim.host_now(), &last.to_bytes());
    assert_eq!(stale, Err(Refusal::NoBeacon));
    sim.start_server(true, 0);
    catches_up(&mut sim, SECOND);
}

#[test]
fn a_host_reports_a_package_that_has_run_out_and_takes_one_from_the_wire() {
    let mut sim = Simulator::new(0, SECOND, Duration::ZERO);
    sim.start_server(false, 0);
    sim.install_package(MINUTE);
    stays_in_step(&mut sim, 59 * SECOND);
    sim.run(10 * SECOND);
    assert_eq!(sim.status(), Status::RunOut(epoch() + MINUTE));
    sim.start_server(true, 0);
    catches_up(&mut sim, 3 * SECOND);
}

#[test]
fn short_packages_follow_each_other_without_a_gap() {
    for period in [SECOND / 10, SECOND, 10 * SECOND] {
        let mut sim = synchronised(period);
        stays_in_step(&mut sim, 800 * period);
        assert!(sim.host.checks <= 6, "a package costs one check, not {}", sim.host.checks);
    }
}

#[test]
fn the_previous_beacon_stays_good_across_a_package_boundary() {
    // Beacon 31 is the first of the second package, and this host never had the first.
    let mut sim = Simulator::new(0, SECOND, 30 * SECOND);
    sim.start_server(false, 0);
    sim.install_package(MINUTE);
    catches_up(&mut sim, SECOND);
    let previous = sim.generator.beacon(30);
    assert_eq!(sim.host.verifier.accept(sim.host_now(), &previous.to_bytes()), Ok(previous));

    for _ in 0..4 {
        stays_in_step(&mut sim, 45 * SECOND);
        let previous = sim.generator.beacon(sim.true_index() - 1);
        sim.install_package(2 * MINUTE);
        assert_eq!(sim.host.verifier.accept_index(sim.host_now(), previous.index()), Ok(previous));
    }
}

#[test]
fn a_host_moves_to_a_server_that_was_set_up_anew() {
    let mut sim = synchronised(10 * SECOND);
    sim.install_package(7 * DAY);
    sim.generator = sim.ca.server(2, sim.time(), MINUTE);
    sim.start_server(true, 0);
    catches_up(&mut sim, 25 * SECOND);
}

#[test]
fn beacons_end_with_the_certificate() {
    let mut sim = Simulator::new(0, SECOND, DAY);
    let schedule = Schedule::new(epoch(), SECOND).unwrap();
    sim.generator = sim.ca.server_until(1, schedule, epoch() + MINUTE);
    sim.start_server(true, 0);
    catches_up(&mut sim, 3 * SECOND);
    sim.run(2 * MINUTE);
    assert_eq!(sim.status(), Status::RunOut(epoch() + MINUTE));
    assert_eq!(sim.host.accepted.last().unwrap().time(), epoch() + MINUTE);
}
