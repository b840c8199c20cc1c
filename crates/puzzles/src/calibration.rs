//! From a time to a difficulty, by measuring this machine.

use std::time::{Duration, Instant};

use crate::arith::Backend;
use crate::difficulty::Parameters;
use crate::error::within;
use crate::hash::{self, Goal, NONCE_LEN, Search};
use crate::square_root::{Prime, Roots};
use crate::{Control, Difficulty, Error, Scheme, Work};

/// Each rate is the median of this many samples.
const SAMPLES: u8 = 7;

/// The difficulty that takes `target` on average, on one thread of this machine as it runs now.
///
/// It blocks for some tens of milliseconds for a hash puzzle, and for up to twenty times `target`,
/// but at most a few seconds, for square roots. `target` is from 100 µs to an hour; square roots
/// reach a few seconds. Clients may be much slower than the machine that calibrates, and an
/// unoptimised build measures far too low a rate.
///
/// ```
/// use std::time::Duration;
/// use cll_puzzles::{Scheme, calibrate};
///
/// let difficulty = calibrate(Scheme::Gpuz, Duration::from_millis(100))?;
/// println!("100 ms is {}", difficulty.work());
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
pub fn calibrate(scheme: Scheme, target: Duration) -> Result<Difficulty, Error> {
    within("the target time in µs", target.as_micros(), 100..=3_600_000_000)?;
    match scheme {
        Scheme::SquareRoot => choose_roots(target, seconds_per_root),
        _ => {
            let hashes = (target.as_secs_f64() * hashes_per_second()) as u64;
            Difficulty::for_work(scheme, Work::from_hashes(hashes.max(1)))
        }
    }
}

/// Measures the hash search on one thread, which takes some tens of milliseconds.
pub fn hashes_per_second() -> f64 {
    const TRIES: u64 = 1 << 18;
    let (search, control) = (Search::new(&[0; 32], &[0; NONCE_LEN]), Control::new());
    // No counter in this range meets the goal, so all are tried.
    let time = median_time(|_| search.find(Goal::LeadingAtMost(0), TRIES, &control.meter(TRIES)));
    TRIES as f64 / time
}

/// The code that was chosen for this CPU, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernels {
    /// `"adx"`, `"gmp"` or `"portable"`.
    pub arithmetic: &'static str,
    /// `"sha-ni"` or `"portable"`.
    pub hash: &'static str,
}

impl Kernels {
    /// What the solvers use here.
    pub fn detect() -> Self {
        Self { arithmetic: Backend::fastest().name(), hash: hash::Kernel::fastest().name() }
    }
}

/// Measures each prime that might fit, since no formula fits every CPU.
fn choose_roots(target: Duration, seconds: impl Fn(Prime) -> f64) -> Result<Difficulty, Error> {
    let (wanted, mut costs) = (target.as_micros() as u64, Vec::new());
    for &prime in Prime::BUILT_IN {
        let micros = ((1e6 * seconds(prime)).round() as u64).max(1);
        costs.push((prime, micros));
        // The next prime takes at least twice as long.
        if micros > wanted * 2 / 3 {
            break;
        }
    }
    Roots::costing("the time of square roots in µs", wanted, usize::MAX, costs.into_iter())
        .map(|roots| Difficulty(Parameters::SquareRoot(roots)))
}

fn seconds_per_root(prime: Prime) -> f64 {
    median_time(|sample| Roots { prime, count: 1 }.solve(&[sample; 32], &Control::new()))
}

/// In seconds, and never zero.
fn median_time<T>(job: impl Fn(u8) -> T) -> f64 {
    let mut times: Vec<_> = (0..SAMPLES)
        .map(|sample| {
            let start = Instant::now();
            std::hint::black_box(job(sample));
            start.elapsed()
        })
        .collect();
    times.sort();
    times[times.len() / 2].max(Duration::from_nanos(1)).as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_land_within_a_tenth_on_a_machine_unlike_the_formula() {
        let seconds = |prime: Prime| 1e-3 * (f64::from(prime.level()) / 2048.0).powf(2.9);
        for millis in [1, 2, 5, 10, 20, 50, 70, 100, 150, 200, 500, 1000] {
            let target = Duration::from_millis(millis);
            let Parameters::SquareRoot(roots) = choose_roots(target, seconds).unwrap().0 else {
                panic!("wrong scheme");
            };
            let ratio = f64::from(roots.count) * seconds(roots.prime) / target.as_secs_f64();
            assert!((0.89..=1.11).contains(&ratio), "{millis} ms: {ratio}");
        }
    }

    #[test]
    fn absurd_targets_are_refused() {
        for target in [Duration::ZERO, Duration::MAX] {
            assert!(matches!(calibrate(Scheme::Gpuz, target), Err(Error::OutOfRange { .. })));
        }
        let too_long = choose_roots(Duration::from_secs(600), |_| 0.1);
        assert!(matches!(too_long, Err(Error::OutOfRange { .. })));
    }
}
