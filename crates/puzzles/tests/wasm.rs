//! Each scheme, and all that reads the clock, on wasm32 in Node. `scripts/test-wasm` runs these.
#![cfg(target_arch = "wasm32")]

use std::time::{Duration, SystemTime};

use cll_puzzles::admission::{Governor, GovernorConfig, Issuer, Queue, Secret, Verifier};
use cll_puzzles::fvds::{Signature, SigningKey};
use cll_puzzles::square_root::Prime;
use cll_puzzles::timelock::{Lock, OpenEndedPrivateKey};
use cll_puzzles::{
    Binding, Control, Difficulty, Error, ModulusSize, Puzzle, Scheme, Solution, calibrate,
};
use wasm_bindgen_test::wasm_bindgen_test;
use web_time::Instant;

macro_rules! sample {
    ($($name:tt)*) => { &include_bytes!(concat!("samples/v1/", $($name)*, ".bin"))[..] };
}

fn request() -> Binding {
    Binding::new(&[b"a request"])
}

#[wasm_bindgen_test]
fn the_sample_of_each_scheme_is_solved_and_redeemed_once() {
    macro_rules! samples {
        ($($scheme:literal),*) => {
            [$((sample!("issued-", $scheme, "-puzzle"), sample!("issued-", $scheme, "-solution"))),*]
        };
    }
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    for (puzzle, native) in samples!("hash-reversal", "gpuz", "partial-preimage", "square-roots") {
        let puzzle = Puzzle::from_bytes(puzzle).unwrap();
        // There are no threads here, so the one that runs does all the work.
        let ours = puzzle.solve(&request(), &Control::new().threads(4)).unwrap();
        for solution in [ours, Solution::from_bytes(native).unwrap()] {
            let issuer = Issuer::new(&Secret::from_bytes([1; 32]), Default::default()).unwrap();
            assert_eq!(issuer.redeem(now, &solution, &request()), Ok(puzzle.difficulty().work()));
            assert_eq!(issuer.redeem(now, &solution, &request()), Err(Error::Replayed));
        }
    }
}

#[wasm_bindgen_test]
fn a_budget_stops_a_search() {
    let puzzle = Puzzle::new(Difficulty::hash_reversal(48).unwrap()).unwrap();
    let control = Control::new().max_work(puzzle.difficulty().work());
    let outcome = puzzle.solve(&request(), &control.budget(Duration::from_millis(20)));
    assert_eq!(outcome, Err(Error::OutOfTime));
}

#[wasm_bindgen_test]
fn each_scheme_calibrates() {
    for scheme in [Scheme::HashReversal, Scheme::PartialPreimage, Scheme::Gpuz, Scheme::SquareRoot]
    {
        assert_eq!(calibrate(scheme, Duration::from_millis(20)).unwrap().scheme(), scheme);
    }
}

#[wasm_bindgen_test]
fn a_lock_is_sealed_and_opened() {
    let lock = Lock::seal_for(ModulusSize::Bits2048, Duration::from_millis(50), b"a bid").unwrap();
    let lock = Lock::from_bytes(&lock.to_bytes()).unwrap();
    assert_eq!(lock.solver().solve(&Control::new()).unwrap(), b"a bid");
}

#[wasm_bindgen_test]
fn an_open_ended_time_lock_runs_for_its_budget() {
    let key = OpenEndedPrivateKey::from_bytes(sample!("open-ended-private-key")).unwrap();
    let control = Control::new().budget(Duration::from_millis(500));
    let mut solver = key.public_key().solver(&request());
    solver.advance(100, &Control::new()).unwrap();
    let proof = solver.solve(&control).unwrap();
    assert_eq!(key.verify(&request(), &proof), Ok(solver.done()));
}

#[wasm_bindgen_test]
fn a_signature_equals_the_native_one() {
    let key = SigningKey::from_bytes(sample!("fvds-private-key")).unwrap();
    let native = Signature::from_bytes(sample!("fvds-signature")).unwrap();
    assert_eq!(key.verifying_key().verify(b"a message", &native), Ok(()));
    assert_eq!(key.sign(b"a message"), Ok(native));
}

#[wasm_bindgen_test]
fn admission_takes_the_instants_of_web_time() {
    let (now, second) = (Instant::now(), Duration::from_secs(1));
    let demand = Difficulty::square_root(Prime::BUILT_IN[0], 1).unwrap();
    let solution = Puzzle::new(demand).unwrap().solve(&request(), &Control::new()).unwrap();
    let work = Verifier::new(1, second).unwrap().redeem(now, &solution, &request(), demand);
    let mut queue = Queue::new(1, second).unwrap();
    queue.push(now, work.unwrap(), "a request");
    assert_eq!(queue.pop(now), Some("a request"));
    assert!(Governor::new(GovernorConfig::default()).unwrap().update(now, 40).is_some());
}
