//! The time of each operation of the puzzle library, on one thread.
//!
//! `cargo bench --bench puzzle_operations [-- FILTER]`. The bench `puzzles` has the ratios to
//! OpenSSL and GMP.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use cll_puzzles::admission::{Issuer, Secret};
use cll_puzzles::fvds::{Signature, SignedSolution, SigningKey};
use cll_puzzles::square_root::Prime;
use cll_puzzles::timelock::{
    Chain, Encryption, Lock, OpenEndedPrivateKey, PrivateKey, Proof, Signing,
};
use cll_puzzles::{Binding, Control, Difficulty, Error, ModulusSize, Puzzle, Solution};
use criterion::{BatchSize, Bencher, BenchmarkId, Criterion, Throughput};

const SIZES: [ModulusSize; 3] =
    [ModulusSize::Bits2048, ModulusSize::Bits3072, ModulusSize::Bits4096];

fn main() -> Result<(), Error> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for group in [time_locks, square_roots, hash_puzzles, gradual_authentication] {
        group(&mut criterion)?;
    }
    criterion.final_summary();
    Ok(())
}

fn request(number: u64) -> Binding {
    Binding::new(&[&number.to_be_bytes()])
}

fn time_locks(criterion: &mut Criterion) -> Result<(), Error> {
    let (mut group, binding) = (criterion.benchmark_group("timelock"), request(0));
    // The rates of the reference machine in the thesis's Table 6.2.
    for (size, rate) in [(SIZES[0], 386_330u64), (SIZES[2], 104_780)] {
        let key = OpenEndedPrivateKey::generate(size)?;
        for (time, seconds) in [("10 minutes", 600), ("72 hours", 72 * 3600)] {
            // A claim costs as much to refuse as to accept, so it need not be solved.
            let mut claim = key.public_key().solver(&binding).output()?.to_bytes();
            claim[2..10].copy_from_slice(&(seconds * rate).to_be_bytes());
            let claim = Proof::from_bytes(&claim)?;
            let id = BenchmarkId::new(format!("verify {time}"), size.bits());
            group.bench_function(id, |b| b.iter(|| key.verify(&binding, &claim)));
        }
    }

    let (size, control) = (SIZES[0], Control::new());
    let (keys, mut chain) = ([PrivateKey::generate(size, 20_000)?], Chain::new());
    chain.push(chain.solver(keys[0].public_key(), &binding).solve(&control)?)?;
    group.bench_function("verify a link", |b| b.iter(|| chain.verify(&keys, &binding).unwrap()));
    let key = PrivateKey::<Encryption>::generate(size, 20_000)?;
    let ciphertext = key.public_key().encryptor(b"")?.solve(&control)?;
    group.bench_function("decrypt", |b| b.iter(|| key.decrypt(&ciphertext).unwrap()));
    let key = PrivateKey::<Signing>::generate(size, 20_000)?;
    group.bench_function("make a delayed signature", |b| b.iter(|| key.sign(b"")));

    const SQUARINGS: u64 = 10_000;
    group.throughput(Throughput::Elements(SQUARINGS));
    for size in SIZES {
        let lock = Lock::seal(size, SQUARINGS, b"")?;
        let id = BenchmarkId::new("open a lock", size.bits());
        group.bench_function(id, |b| b.iter(|| lock.solver().solve(&control).unwrap()));
    }
    Ok(())
}

/// Decodes, hashes and verifies several solutions in turn, since their times differ.
fn verify(bencher: &mut Bencher<'_>, puzzle: Puzzle) {
    let solve =
        |number| (number, puzzle.solve(&request(number), &Control::new()).unwrap().to_bytes());
    let solutions: Vec<_> = (0..4).map(solve).collect();
    let mut solutions = solutions.iter().cycle();
    bencher.iter(|| {
        let (number, bytes) = solutions.next().unwrap();
        Solution::from_bytes(bytes).unwrap().verify(&request(*number), puzzle.difficulty()).unwrap()
    });
}

fn square_roots(criterion: &mut Criterion) -> Result<(), Error> {
    let mut group = criterion.benchmark_group("roots");
    for &prime in Prime::BUILT_IN {
        let (puzzle, mut requests) =
            (Puzzle::new(Difficulty::square_root(prime, 1)?)?, (0..).map(request));
        group.bench_function(BenchmarkId::new("solve", prime.bits()), |b| {
            b.iter(|| puzzle.solve(&requests.next().unwrap(), &Control::new()).unwrap());
        });
        group.bench_function(BenchmarkId::new("verify", prime.bits()), |b| verify(b, puzzle));
    }
    Ok(())
}

fn hash_puzzles(criterion: &mut Criterion) -> Result<(), Error> {
    let mut group = criterion.benchmark_group("hash");
    for difficulty in [Difficulty::hash_reversal(12)?, Difficulty::gpuz(12, 0)?] {
        let (id, puzzle) =
            (BenchmarkId::new("verify", difficulty.scheme()), Puzzle::new(difficulty)?);
        group.bench_function(id, |b| verify(b, puzzle));
    }

    let (now, binding, difficulty) = (SystemTime::now(), request(0), Difficulty::gpuz(20, 0)?);
    let issuer = Issuer::new(&Secret::generate()?, Default::default())?;
    let issue = || issuer.issue(now, difficulty, &binding);
    let mut wrong = issue().solve(&binding, &Control::new())?.to_bytes();
    wrong[50] ^= 1;
    group.bench_function("issue", |b| b.iter(|| issue().to_bytes()));
    group.bench_function("refuse a wrong answer", |b| {
        b.iter(|| {
            issuer.redeem(now, &Solution::from_bytes(&wrong).unwrap(), &binding).unwrap_err()
        });
    });
    Ok(())
}

/// What the gate does for each client: Rangasamy's Tables 1 and 2.
fn gradual_authentication(criterion: &mut Criterion) -> Result<(), Error> {
    let (mut group, binding, now) =
        (criterion.benchmark_group("fvds"), request(0), SystemTime::now());
    let issuer = Issuer::new(&Secret::generate()?, Default::default())?;
    // Each puzzle is good once. Redeeming takes as long whatever the work, so these take none.
    let solve = || {
        let puzzle = issuer.issue(now, Difficulty::gpuz(0, 0).unwrap(), &binding);
        (puzzle, puzzle.solve(&binding, &Control::new()).unwrap())
    };
    group.bench_function("redeem without a signature", |b| {
        let redeem = |(_, solution)| issuer.redeem(now, &solution, &binding).unwrap();
        b.iter_batched(solve, redeem, BatchSize::NumIterations(1000));
    });

    for size in SIZES {
        let (key, id) = (SigningKey::generate(size)?, |name| BenchmarkId::new(name, size.bits()));
        let (public, signature) = (key.verifying_key(), key.sign(b"")?.to_bytes());
        group.bench_function(id("sign"), |b| b.iter(|| key.sign(b"")));
        group.bench_function(id("verify"), |b| {
            b.iter(|| {
                public.verify(b"", &Signature::from_bytes(black_box(&signature)).unwrap()).unwrap()
            });
        });

        // Signing is too slow to do for each run, so a new issuer redeems the same solution.
        let secret = Secret::generate()?;
        let new_issuer = || Issuer::new(&secret, Default::default()).unwrap();
        let puzzle = new_issuer().issue(now, Difficulty::gpuz(12, 0)?, &binding);
        let solution = puzzle.solve(&binding, &Control::new())?;
        let signed = SignedSolution::new(&puzzle, solution, &binding, &key)?.to_bytes();
        let redeem = |issuer: &mut Issuer| {
            let signed = SignedSolution::from_bytes(&signed).unwrap();
            issuer.redeem_signed(now, &signed, &binding, |_| Some(public)).unwrap()
        };
        group.bench_function(id("redeem with a signature"), |b| {
            b.iter_batched_ref(new_issuer, redeem, BatchSize::NumIterations(100));
        });
    }
    Ok(())
}
