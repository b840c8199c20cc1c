//! Rangasamy's Tables 1 and 2: verifications a second on one core.

use std::{
    hint::black_box,
    process::Command,
    time::{Instant, SystemTime},
};

use cll_puzzles::{
    Binding, Control, Difficulty, ModulusSize,
    admission::{Issuer, Secret},
    fvds::{Signature, SignedSolution, SigningKey},
};

const SOLUTIONS: usize = 100;

pub(crate) fn run() {
    println!(
        "{:>6}{:>12}{:>12}{:>16}{:>20}",
        "bits", "RSA", "FVDS", "RSA and GPuz", "FVDS with puzzle"
    );
    for size in [ModulusSize::Bits2048, ModulusSize::Bits3072, ModulusSize::Bits4096] {
        let (key, secret) = (SigningKey::generate(size).unwrap(), Secret::generate().unwrap());
        let (public, binding, now) = (key.verifying_key(), Binding::new(&[]), SystemTime::now());
        // A new issuer has redeemed nothing, so the same solutions serve again.
        let issuer = || Issuer::new(&secret, Default::default()).unwrap();
        let solve = |_| {
            let puzzle = issuer().issue(now, Difficulty::gpuz(12, 0).unwrap(), &binding);
            let solution = puzzle.solve(&binding, &Control::new()).unwrap();
            SignedSolution::new(&puzzle, solution, &binding, &key).unwrap().to_bytes()
        };
        let solutions: Vec<_> = (0..SOLUTIONS).map(solve).collect();
        let decoded = || solutions.iter().map(|bytes| SignedSolution::from_bytes(bytes).unwrap());
        let (unsigned, signature): (Vec<_>, _) =
            (decoded().collect(), key.sign(b"").unwrap().to_bytes());

        let rsa = openssl_verifications(size.bits());
        let fvds = rate(1, || {
            public.verify(b"", &Signature::from_bytes(black_box(&signature)).unwrap()).unwrap()
        });
        let gpuz = rate(SOLUTIONS, || {
            let issuer = issuer();
            unsigned.iter().for_each(|it| _ = issuer.redeem(now, it.solution(), &binding).unwrap());
        });
        let both = rate(SOLUTIONS, || {
            let issuer = issuer();
            decoded().for_each(|it| {
                _ = issuer.redeem_signed(now, &it, &binding, |_| Some(public)).unwrap()
            });
        });
        let rsa_and_gpuz = 1.0 / (1.0 / rsa + 1.0 / gpuz);
        println!("{:>6}{rsa:>12.0}{fvds:>12.0}{rsa_and_gpuz:>16.0}{both:>20.0}", size.bits());
    }
}

/// Operations a second over one second, where each call does `operations`.
fn rate(operations: usize, job: impl Fn()) -> f64 {
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed().as_secs() == 0 {
        (0..100).for_each(|_| job());
        calls += 100;
    }
    (calls * operations) as f64 / start.elapsed().as_secs_f64()
}

fn openssl_verifications(bits: u64) -> f64 {
    let arguments = ["speed", "-mr", "-elapsed", "-seconds", "1", &format!("rsa{bits}")];
    let report =
        String::from_utf8(Command::new("openssl").args(arguments).output().unwrap().stdout)
            .unwrap();
    let result = report.lines().find(|line| line.starts_with("+F2:")).unwrap();
    result.split(':').nth(4).unwrap().parse().unwrap()
}
