use cll_beacon::{Pause, Refusal, Status};
use cll_lab::beacon::{Simulator, beacon_message};
use proptest::prelude::*;

use super::*;

/// How far ahead of its true time any beacon went out.
fn most_ahead(sim: &Simulator) -> Duration {
    let lead = |&(time, index)| sim.generator.beacon(index).time().duration_since(time).ok();
    sim.sent.iter().filter_map(lead).max().unwrap_or_default()
}

fn pause(sim: &Simulator) -> Option<Pause> {
    sim.server.as_ref().unwrap().offer().err()
}

#[test]
fn a_server_whose_clock_jumps_ahead_reveals_nothing_and_resumes_when_it_is_set_back() {
    let mut sim = synchronised(10 * SECOND);
    sim.server_clock_error = 3600;
    sim.run(5 * MINUTE);
    assert_eq!(pause(&sim), Some(Pause::ClockJumped(HOUR)));
    assert!(matches!(sim.status(), Status::Silent(_)));
    sim.server_clock_error = 0;
    catches_up(&mut sim, SECOND);
    assert_eq!(most_ahead(&sim), Duration::ZERO);
}

#[test]
fn many_small_steps_do_not_add_up_to_a_large_one() {
    let mut sim = synchronised(SECOND);
    for _ in 0..100 {
        sim.server_clock_error += 5;
        sim.run(SECOND);
    }
    assert!(pause(&sim).is_some());
    assert!(most_ahead(&sim) < SECOND / 4);
}

#[test]
fn a_small_correction_is_followed() {
    let mut sim = Simulator::new(0, SECOND, DAY);
    sim.server_clock_error = -5;
    sim.start_server(true, 0);
    sim.run(10 * SECOND);
    sim.server_clock_error = 0;
    sim.run(101 * SECOND);
    stays_in_step(&mut sim, 10 * SECOND);
}

#[test]
fn a_server_whose_clock_steps_back_does_not_take_hosts_with_it() {
    let mut sim = synchronised(10 * SECOND);
    sim.server_clock_error = -60;
    sim.run(40 * SECOND);
    assert_eq!(sim.sent.last().unwrap().1, sim.true_index() - 6);
    sim.server_clock_error = 0;
    catches_up(&mut sim, 2 * SECOND);
    assert!(sim.host.accepted.is_sorted_by(|old, new| old.index() < new.index()));
}

#[test]
fn a_host_whose_clock_steps_back_carries_on_and_takes_no_old_beacon() {
    let mut sim = synchronised(10 * SECOND);
    sim.install_package(7 * DAY);
    sim.host.clock_error = -3600;
    for _ in 0..10 {
        let old = beacon_message(&sim.generator, sim.true_index() - 360);
        assert_eq!(sim.inject(&old), Err(Refusal::OutsideWindow));
        stays_in_step(&mut sim, MINUTE);
    }
}

#[test]
fn a_host_whose_clock_steps_ahead_says_so_and_recovers_when_it_is_set_back() {
    for error in [600, 400 * 86_400] {
        let mut sim = synchronised(10 * SECOND);
        sim.host.clock_error = error;
        sim.run(MINUTE);
        assert!(sim.status().to_string().contains("clock"), "{}", sim.status());
        sim.host.clock_error = 0;
        catches_up(&mut sim, 3 * SECOND);
    }
}

#[test]
fn when_both_clocks_were_fast_the_index_follows_the_correction() {
    let mut sim = Simulator::new(0, 10 * SECOND, DAY);
    (sim.server_clock_error, sim.host.clock_error) = (86_400, 86_400);
    sim.start_server(true, 0);
    sim.run(MINUTE);
    assert_eq!(sim.status().beacon().unwrap().index(), sim.true_index() + 8640);
    (sim.server_clock_error, sim.host.clock_error) = (0, 0);
    catches_up(&mut sim, 25 * SECOND);
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn restarts_keep_to_the_schedule(
        period in 100u64..20_000,
        spells in prop::collection::vec((1u64..20_000, 0u64..60_000), 1..6),
    ) {
        let mut sim = Simulator::new(0, Duration::from_millis(period), DAY);
        for (up, down) in spells {
            sim.start_server(false, 0);
            sim.run(Duration::from_millis(up));
            sim.server = None;
            sim.run(Duration::from_millis(down));
        }
        prop_assert!(!sim.sent.is_empty());
        for &(time, index) in &sim.sent {
            prop_assert_eq!(sim.generator.schedule().index_at(time), Some(index));
        }
    }
}
