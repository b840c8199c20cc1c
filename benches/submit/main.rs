//! What `osrtlp` adds to the bare arithmetic: `taskset -c 0 cargo bench --bench submit`.
//!
//! A machine's speed drifts by more than the difference, so the solver and the bare kernel run at
//! the same time. On one core they also share every disturbance.
//!
//! `cargo bench --bench submit -- class` has a class of 500 upload from one address instead.

mod class;

use std::{
    error::Error,
    fs,
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

use cll_puzzles::{
    Binding, ModulusSize,
    timelock::{OpenEndedPrivateKey, Proof, squarings_per_second},
};
use cll_submit::{Check, Controls, Course, Event, Job, Setup, Time, solve};

const PAIRS: usize = 5;
const SPELL: Duration = Duration::from_secs(4);

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    if let Some(course) = std::env::var_os(class::SERVE) {
        return class::serve(course.as_ref());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    if std::env::args().any(|argument| argument == "class") {
        return class::upload(folder.path());
    }
    let setup = Setup::new("Benchmark".parse()?, Time::now(), 1_000_000);
    let course = Course::create(&folder.path().join("course"), &setup)?;
    let mut job = Job::new(&folder.path().join("essay"), "Ada".parse()?);
    (job.duration, job.keep_awake) = (SPELL, false);
    fs::write(&job.document, "Finished.")?;

    compare_with_kernel(&course, &job)?;
    let whole = milliseconds(|| course.verify(&job.document, &Check::default()));
    println!("verifying a small document and its proof: {whole:.2} ms");
    verify_any_count()
}

/// From the first squaring until the last checkpoint is on the disk.
fn compare_with_kernel(course: &Course, job: &Job) -> Result {
    let mut ratios = Vec::new();
    for _ in 0..PAIRS {
        let mut begun = None;
        let outcome = solve(course.puzzle(), job, &Controls::new(), |event| {
            if let Event::Started(progress) = event {
                let kernel = thread::spawn(|| squarings_per_second(ModulusSize::Bits2048, SPELL));
                begun = Some((Instant::now(), progress.squarings, kernel));
            }
        })?;
        let (start, before, kernel) = begun.ok_or("the solver did not start")?;
        let rate = (outcome.progress.squarings - before) as f64 / start.elapsed().as_secs_f64();
        let kernel = kernel.join().map_err(|_| "the kernel panicked")?;
        println!("kernel {kernel:.0}/s, solve {rate:.0}/s");
        ratios.push(100.0 * rate / kernel);
    }
    let middle = median(&mut ratios);
    println!(
        "solve keeps {middle:.1}% of the kernel ({:.1} to {:.1})",
        ratios[0],
        ratios[PAIRS - 1]
    );
    Ok(())
}

/// Nobody can wait for such proofs, but a false one costs the same to check as a true one.
fn verify_any_count() -> Result {
    let key = OpenEndedPrivateKey::generate(ModulusSize::Bits2048)?;
    let binding = Binding::new(&[b"benchmark"]);
    let mut encoded = key.public_key().solver(&binding).output()?.to_bytes();
    for exponent in [10, 30, 60] {
        encoded[2..10].copy_from_slice(&(1u64 << exponent).to_be_bytes());
        let proof = Proof::from_bytes(&encoded)?;
        let time = milliseconds(|| key.verify(&binding, &proof));
        println!("checking a claim of 2^{exponent} squarings: {time:.2} ms");
    }
    Ok(())
}

fn milliseconds<T>(work: impl Fn() -> T) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64() * 1e3
    };
    median(&mut (0..101).map(once).collect::<Vec<_>>())
}

fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}
