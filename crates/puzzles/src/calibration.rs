//! From a time to a difficulty, by measuring this machine.

use std::time::Duration;

use crate::arith::{Backend, Squarer};
use crate::clock::Instant;
use crate::difficulty::Parameters;
use crate::error::within;
use crate::hash::{self, Goal, NONCE_LEN, Search};
use crate::square_root::{Prime, Roots};
use crate::{Control, Difficulty, Error, Scheme, Work};

/// Each rate is the median of this many samples.
const SAMPLES: u8 = 7;
/// The tries in one sample of the hash search.
const TRIES: u64 = 1 << 18;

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
        _ => choose_search(scheme, target, hashes_per_second()),
    }
}

/// Measures the hash search on one thread, which takes some tens of milliseconds.
pub fn hashes_per_second() -> f64 {
    TRIES as f64 / median_time(|_| exhaust_search(&Control::new()))
}

/// No counter in the range meets the goal, so all are tried.
fn exhaust_search(control: &Control) -> Result<u64, Error> {
    let search = Search::new(&[0; 32], &[0; NONCE_LEN]);
    search.find(Goal::LeadingAtMost(0), TRIES, &control.meter(TRIES))
}

/// The code that was chosen for this CPU, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernels {
    /// For square roots and FVDS, such as `"adx"`, `"gmp"` or `"portable"`.
    pub arithmetic: &'static str,
    /// For time-locks, such as `"avx2"` or one of the above.
    pub time_lock: &'static str,
    /// For the hash search, such as `"sha-ni"` or `"portable"`.
    pub hash: &'static str,
}

impl Kernels {
    /// What the solvers use here.
    pub fn detect() -> Self {
        Self {
            arithmetic: Backend::fastest().name(),
            time_lock: Squarer::fastest_name(),
            hash: hash::Kernel::fastest().name(),
        }
    }
}

fn choose_search(scheme: Scheme, target: Duration, rate: f64) -> Result<Difficulty, Error> {
    let hashes = (target.as_secs_f64() * rate) as u64;
    Difficulty::for_work(scheme, Work::from_hashes(hashes.max(1)))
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
    use std::time::SystemTime;

    use super::*;
    use crate::Binding;
    use crate::admission::{Issuer, Secret};

    #[test]
    fn the_search_that_is_timed_runs_to_its_end() {
        assert_eq!(exhaust_search(&Control::new()), Err(Error::NoSolution));
    }

    /// One thread counts up from zero, so an answer's counter is the tries that it took.
    #[test]
    fn hash_puzzles_take_the_tries_that_fit_the_target() {
        let issuer = Issuer::new(&Secret::from_bytes([1; 32]), Default::default()).unwrap();
        let (target, binding) = (Duration::from_millis(100), Binding::new(&[]));
        for scheme in [Scheme::HashReversal, Scheme::PartialPreimage, Scheme::Gpuz] {
            let difficulty = choose_search(scheme, target, 3000.0).unwrap();
            assert_eq!((difficulty.scheme(), difficulty.work().hashes()), (scheme, 300));
            let tries = (0..10_000).map(|_| {
                let puzzle = issuer.issue(SystemTime::UNIX_EPOCH, difficulty, &binding);
                let answer = puzzle.solve(&binding, &Control::new()).unwrap().answer;
                1 + u64::from_be_bytes(*answer.last_chunk().unwrap())
            });
            // A tenth is ten standard deviations of this mean.
            let mean = tries.sum::<u64>() / 10_000;
            assert!((270..=330).contains(&mean), "{scheme}: {mean}");

            assert_eq!(choose_search(scheme, target, 0.1).unwrap().work().hashes(), 1);
            assert_eq!(calibrate(scheme, target).unwrap().scheme(), scheme);
        }
    }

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
