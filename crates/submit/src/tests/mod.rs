//! Tests that need to forge files or to choose the time. The command's own tests do the rest.

mod faults;
mod forgeries;
mod formats;
mod receipts;
mod rosters;
#[cfg(feature = "_checkout")]
mod samples;
#[cfg(feature = "_checkout")]
mod samples_v2;
mod store;
mod verdicts;

use std::time::Duration;

use cll_puzzles::{
    Control,
    timelock::{Chain, Proving, PublicKey},
};
use tempfile::TempDir;

use crate::{
    Course, Puzzle, Setup, Time,
    disk::Digest,
    proof::{Claim, Proof, Work},
    terms::Keys,
};

const RATE: u64 = 1000;
const ESSAY: &[u8] = b"Finished.";

/// Seconds after the deadline.
fn at(seconds: i64) -> Time {
    let deadline: Time = "2015-01-15T23:59:00+01:00".parse().unwrap();
    Time::from_millis(deadline.millis() + seconds * 1000).in_zone_of(deadline)
}

/// A course whose certificates have all expired, with fixed-time keys of these seconds.
fn course(chain: &[u64]) -> (TempDir, Course) {
    let (folder, mut setup) =
        (TempDir::new().unwrap(), Setup::new("Essay 1".parse().unwrap(), at(0), RATE));
    setup.chain = chain.iter().map(|&seconds| Duration::from_secs(seconds)).collect();
    setup.max_late = Duration::from_secs(3600);
    let course = Course::create_at(folder.path(), &setup, at(-86_400)).unwrap();
    (folder, course)
}

fn claim(puzzle: &Puzzle) -> Claim {
    Claim {
        assignment: puzzle.name.clone(),
        puzzle: puzzle.id(),
        author: "Ada".parse().unwrap(),
        file: "essay.txt".to_owned(),
        sha256: Digest::of(ESSAY),
    }
}

fn fixed_keys(puzzle: &Puzzle) -> &[PublicKey<Proving>] {
    let Keys::Fixed(keys) = &puzzle.terms.keys else { panic!("the puzzle is open-ended") };
    keys
}

/// Open-ended with `amounts[0]` squarings, or a chain of the keys with these indices.
fn honest(puzzle: &Puzzle, amounts: &[usize]) -> Proof {
    let claim = claim(puzzle);
    let binding = puzzle.binding(&claim.author, claim.sha256);
    let work = match &puzzle.terms.keys {
        Keys::OpenEnded(key) => {
            let mut solver = key.solver(&binding);
            solver.advance(amounts[0] as u64, &Control::new()).unwrap();
            Work::OpenEnded(solver.output().unwrap())
        }
        Keys::Fixed(keys) => {
            let mut chain = Chain::new();
            for &key in amounts {
                let link = chain.solver(&keys[key], &binding).solve(&Control::new());
                chain.push(link.unwrap()).unwrap();
            }
            Work::Chain(chain)
        }
    };
    Proof { claim, work, resume: None }
}

#[track_caller]
fn assert_refused<T>(outcome: crate::error::Result<T>, reason: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(reason), "{message}");
}
