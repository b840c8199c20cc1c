//! One sender against three attackers on a simulated 1 Gbit/s link, with and without
//! counter-flooding.

use std::time::Duration;

use counterflood::{Arbiter, Assumptions, Detector, Flooder, Lottery, Parameters};

const FRAME_TIME: Duration = Duration::from_nanos(12_304);
const TRIALS: u32 = 200;

/// What reaches the victim in two periods. The sender's packet is number 0.
fn link(parameters: &Parameters, start: Duration, may_flood: bool) -> [Vec<u32>; 2] {
    let mut detector = Detector::new(parameters.period(), parameters.verifications() / 2);
    let (mut flooder, mut has_begun) = (Flooder::new(parameters), false);
    let turns = (1.0 / parameters.link_share()) as u32;
    let mut periods = [Vec::new(), Vec::new()];
    for (n, now) in
        (1..).map(|n| (n, FRAME_TIME * n)).take_while(|&(_, now)| now < 2 * parameters.period())
    {
        let begins = !has_begun && now >= start;
        has_begun |= begins;
        if begins && may_flood && detector.is_flooded(now) {
            flooder.begin(now);
        }
        let packet = if begins || (n % turns == 0 && flooder.take_copy(now)) { 0 } else { n };
        detector.observe(now, &packet.to_be_bytes());
        periods[usize::from(now >= parameters.period())].push(packet);
    }
    periods
}

fn main() -> Result<(), counterflood::Error> {
    let parameters = Parameters::new(&Assumptions::new(6000.0))?;
    let (v, t) = (parameters.verifications(), parameters.period());
    println!(
        "The victim verifies {v} packets every {t:.1?}; a burst needs {:.1?}.",
        parameters.burst()
    );

    let (mut arbiter, mut lottery) = (Arbiter::new(&parameters), Lottery::new(&parameters, 1));
    for (name, may_flood) in [("one copy", false), ("one burst", true)] {
        let (mut by_arbiter, mut by_lottery) = (0, 0);
        for trial in 0..TRIALS {
            let start = Duration::from_millis(1) + (t * trial / TRIALS).mul_f64(0.9);
            let (mut was_picked, mut was_drawn) = (false, false);
            for period in link(&parameters, start, may_flood) {
                for packet in period.iter().map(|packet| packet.to_be_bytes()) {
                    arbiter.offer(&packet);
                    lottery.offer(&packet);
                }
                was_picked |= arbiter.end_period().iter().any(|winner| *winner.packet == [0; 4]);
                was_drawn |= lottery.end_period().iter().any(|packet| **packet == [0; 4]);
            }
            by_arbiter += u32::from(was_picked);
            by_lottery += u32::from(was_drawn);
        }
        println!(
            "{name:>9}: verified {by_arbiter} times of {TRIALS} by the arbiter, {by_lottery} by lot"
        );
    }
    Ok(())
}
