//! The puzzle library's speed beside its baselines, and the spread of its solving times.
//!
//! `cargo bench --features baselines --bench puzzles [-- GROUP]`. Without the feature, only our
//! side is measured. The bench `puzzle_operations` times what has no baseline.

#[cfg(feature = "baselines")]
mod baselines;
mod timing;

use std::thread;
use std::time::{Duration, SystemTime};

use cll_puzzles::admission::{Issuer, Secret};
use cll_puzzles::fvds::{Signature, SigningKey};
use cll_puzzles::square_root::Prime;
use cll_puzzles::timelock::{self, Lock, OpenEndedPrivateKey};
use cll_puzzles::{
    Binding, CancelToken, Control, Difficulty, Error, Kernels, ModulusSize, Puzzle, Scheme,
    Solution, Work, calibrate, hashes_per_second,
};
use timing::{Timer, compare, quantile, seconds, show, timer};

const SIZES: [ModulusSize; 3] =
    [ModulusSize::Bits2048, ModulusSize::Bits3072, ModulusSize::Bits4096];
const SCHEMES: [Scheme; 4] =
    [Scheme::HashReversal, Scheme::PartialPreimage, Scheme::Gpuz, Scheme::SquareRoot];

type Group = fn() -> Result<(), Error>;

macro_rules! baseline {
    ($name:ident($($argument:expr)?)) => {{
        #[cfg(feature = "baselines")]
        let baseline = Some(baselines::$name($($argument)?));
        #[cfg(not(feature = "baselines"))]
        let baseline = None;
        baseline
    }};
}

fn main() -> Result<(), Error> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let groups: [(&str, Group); 7] = [
        ("timelock", time_locks),
        ("roots", square_roots),
        ("hash", hash_search),
        ("fvds", signatures),
        ("cancellation", cancellation),
        ("calibration", calibration),
        ("spread", spread),
    ];
    for (name, run) in groups {
        if filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            println!("\n{name}, {:?}", Kernels::detect());
            run()?;
        }
    }
    Ok(())
}

fn request(number: u64) -> Binding {
    Binding::new(&[&number.to_be_bytes()])
}

fn kernel(size: ModulusSize, millis: u64) -> Timer {
    Box::new(move || timelock::squarings_per_second(size, Duration::from_millis(millis)).recip())
}

fn time_locks() -> Result<(), Error> {
    for size in SIZES {
        let baseline =
            baseline!(squaring(&OpenEndedPrivateKey::generate(size)?.public_key().modulus()));
        compare(&format!("squaring, {} bits", size.bits()), kernel(size, 15), baseline);
    }

    let size = SIZES[0];
    let key = OpenEndedPrivateKey::generate(size)?;
    let mut solver = key.public_key().solver(&request(0));
    let stretch = move || solver.advance(500_000, &Control::new()).map(|()| solver.checkpoint());
    let bare = Some(("the bare kernel", kernel(size, 350)));
    compare("with checks and checkpoints", timer(500_000, stretch), bare);
    Ok(())
}

/// Solves a different instance each time.
fn solving(puzzle: Puzzle) -> Timer {
    let mut number = 0;
    timer(1, move || {
        number += 1;
        puzzle.solve(&request(number), &Control::new()).unwrap()
    })
}

fn square_roots() -> Result<(), Error> {
    for prime in Prime::BUILT_IN.iter().filter(|prime| (2058..=8206).contains(&prime.bits())) {
        let puzzle = Puzzle::new(Difficulty::square_root(*prime, 1)?)?;
        let name = format!("{} bits, {}", prime.bits(), puzzle.difficulty().work());
        compare(&name, solving(puzzle), baseline!(cipolla_lehmer(&prime.to_be_bytes())));
    }
    let puzzle = Puzzle::new(Difficulty::square_root(Prime::with_bits(2058)?, 1)?)?;
    compare("verifying, 2058 bits", verifying(puzzle)?, Some(("solving", solving(puzzle))));
    Ok(())
}

/// Decodes, hashes and verifies.
fn verifying(puzzle: Puzzle) -> Result<Timer, Error> {
    let difficulty = puzzle.difficulty();
    let solve = |number| puzzle.solve(&request(number), &Control::new()).map(|s| s.to_bytes());
    let solutions = (0..16).map(solve).collect::<Result<Vec<_>, _>>()?;
    let verify_all = move || {
        for (number, bytes) in (0..).zip(&solutions) {
            Solution::from_bytes(bytes).unwrap().verify(&request(number), difficulty).unwrap();
        }
    };
    Ok(timer(16, verify_all))
}

fn hash_search() -> Result<(), Error> {
    // About as long as the baseline's second, so that both see the same noise.
    let ours = || mean(&[(); 25].map(|()| hashes_per_second())).recip();
    compare("one try", Box::new(ours), baseline!(sha256()));
    Ok(())
}

fn signatures() -> Result<(), Error> {
    for size in SIZES {
        let key = SigningKey::generate(size)?;
        let (public, signature) = (key.verifying_key().clone(), key.sign(&[7; 32])?.to_bytes());
        let verify =
            move || public.verify(&[7; 32], &Signature::from_bytes(&signature).unwrap()).unwrap();
        let baseline = baseline!(rsa_verification(size.bits()));
        compare(&format!("verifying, {} bits", size.bits()), timer(1, verify), baseline);
    }
    Ok(())
}

fn cancellation() -> Result<(), Error> {
    let search = Puzzle::new(Difficulty::hash_reversal(48)?)?;
    let roots = Puzzle::new(Difficulty::square_root(Prime::BUILT_IN[11], 15)?)?;
    let lock = Lock::seal(SIZES[2], u64::MAX, b"")?;
    worst_delay("hash search", |control| search.solve(&request(0), control));
    worst_delay("largest roots", |control| roots.solve(&request(0), control));
    worst_delay("widest time-lock", |control| lock.solver().solve(control));
    Ok(())
}

fn worst_delay<T: Send>(name: &str, solve: impl Fn(&Control) -> T + Sync) {
    let delays = (20..40).map(|millis| {
        let token = CancelToken::new();
        let control = Control::new().max_work(Work::from_hashes(u64::MAX)).cancel_on(&token);
        thread::scope(|scope| {
            let solver = scope.spawn(|| solve(&control));
            thread::sleep(Duration::from_millis(millis));
            token.cancel();
            seconds(|| solver.join())
        })
    });
    println!("{:<34}{:>11}", format!("{name}, worst of 20"), show(quantile(delays.collect(), 1.0)));
}

/// The seconds that `count` different puzzles take.
fn solve_times(difficulty: Difficulty, count: u64) -> Result<Vec<f64>, Error> {
    let (issuer, control) =
        (Issuer::new(&Secret::generate()?, Default::default())?, Control::new());
    let puzzles = (0..count).map(|_| issuer.issue(SystemTime::now(), difficulty, &request(0)));
    Ok(puzzles.map(|puzzle| seconds(|| puzzle.solve(&request(0), &control).unwrap())).collect())
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

fn calibration() -> Result<(), Error> {
    // The hash searches vary so much that it takes many to find their mean.
    for (scheme, count) in SCHEMES.into_iter().zip([12, 6, 12, 3]) {
        let mut times = Vec::new();
        // Calibrating again and again follows a machine whose speed drifts.
        for _ in 0..10 {
            times.extend(solve_times(calibrate(scheme, Duration::from_millis(100))?, count)?);
        }
        let (name, took) = (scheme.to_string(), show(mean(&times)));
        println!("{name:<18}asked for 100 ms, took {took} on average over {}", times.len());
    }
    Ok(())
}

fn spread() -> Result<(), Error> {
    for scheme in SCHEMES {
        let times = solve_times(calibrate(scheme, Duration::from_millis(2))?, 2000)?;
        let [median, slow] = [0.5, 0.99].map(|at| quantile(times.clone(), at) / mean(&times));
        println!(
            "{:<18}median {median:.2}, 99th percentile {slow:.2} times the mean",
            scheme.to_string()
        );
    }
    Ok(())
}
