//! Timing for a noisy machine.
//!
//! Criterion measures one function after another, so a ratio of its results includes whatever the
//! machine did in between. Here the two sides take turns, and the ratio is taken within each turn.

use std::hint::black_box;
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;
const TURN: Duration = Duration::from_millis(15);

/// Runs a few times and returns the seconds that one operation took.
pub(crate) type Timer = Box<dyn FnMut() -> f64>;

/// Times `job`, each call of which does `operations` operations.
pub(crate) fn timer<T>(operations: u64, mut job: impl FnMut() -> T + 'static) -> Timer {
    let mut calls = 1;
    Box::new(move || {
        let each = seconds(|| (0..calls).for_each(|_| drop(black_box(job())))) / f64::from(calls);
        calls = ((TURN.as_secs_f64() / each) as u32).clamp(1, 100_000);
        each / operations as f64
    })
}

pub(crate) fn seconds<T>(job: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    black_box(job());
    start.elapsed().as_secs_f64()
}

pub(crate) fn quantile(mut samples: Vec<f64>, fraction: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * fraction).round() as usize]
}

pub(crate) fn show(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.1} ns", seconds * 1e9),
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

/// Prints the median times, and the median of how many times faster `ours` was.
pub(crate) fn compare(name: &str, mut ours: Timer, baseline: Option<(&str, Timer)>) {
    ours();
    let Some((against, mut theirs)) = baseline else {
        return println!(
            "{name:<34}{:>11}",
            show(quantile((0..ROUNDS).map(|_| ours()).collect(), 0.5))
        );
    };
    // Slow baselines get fewer turns.
    let rounds = if seconds(&mut theirs) > 0.1 { 5 } else { ROUNDS };
    let turns: Vec<_> = (0..rounds).map(|_| (ours(), theirs())).collect();
    let median = |of: fn(&(f64, f64)) -> f64| quantile(turns.iter().map(of).collect(), 0.5);
    println!(
        "{name:<34}{:>11}{:>10.3} × {against} ({})",
        show(median(|turn| turn.0)),
        median(|turn| turn.1 / turn.0),
        show(median(|turn| turn.1)),
    );
}
