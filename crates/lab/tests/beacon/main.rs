//! The beacon protocol in virtual time.

mod clocks;
mod floods;
mod messages;
mod outages;
mod packages;
mod synchronising;

use std::time::Duration;

use cll_lab::beacon::Simulator;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// A host in step with a server that has run for a day.
fn synchronised(period: Duration) -> Simulator {
    let mut sim = Simulator::new(0, period, DAY);
    catches_up(&mut sim, 3 * SECOND);
    sim
}

#[track_caller]
fn catches_up(sim: &mut Simulator, within: Duration) {
    assert!(sim.run_until(within, |sim| sim.is_in_step()).is_some(), "{}", sim.status());
}

#[track_caller]
fn stays_in_step(sim: &mut Simulator, time: Duration) {
    assert_eq!(sim.run_until(time, |sim| !sim.is_in_step()), None, "{}", sim.status());
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
