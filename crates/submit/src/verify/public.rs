//! Checks a proof without the private key, by doing all of its squarings again.

use std::time::Duration;

use cll_puzzles::{
    Control, Error as PuzzleError,
    timelock::{Chain, Solver},
};

use crate::{
    Puzzle,
    error::Result,
    proof::{self, Proof, Work},
    terms::Keys,
};

const REPORT_EVERY: Duration = Duration::from_secs(1);

/// The squarings that `proof` proves. `progress` gets the squarings done and those claimed.
pub(super) fn square_again(
    puzzle: &Puzzle,
    proof: &Proof,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<u64> {
    proof.claim.check_puzzle(puzzle)?;
    let binding = puzzle.binding(&proof.claim.author, proof.claim.sha256);
    let mut check = || match (&puzzle.terms.keys, &proof.work) {
        (Keys::OpenEnded(key), Work::OpenEnded(claimed)) => {
            let total = claimed.squarings();
            let found = run(key.solver(&binding), total, |done| progress(done, total))?;
            (found == *claimed).then_some(total).ok_or(PuzzleError::WrongSolution)
        }
        (Keys::Fixed(keys), Work::Chain(claimed)) => {
            let keys =
                claimed.links().iter().map(|link| keys.iter().find(|it| it.id() == link.key_id()));
            let keys = keys.collect::<Option<Vec<_>>>().ok_or(PuzzleError::UnknownKey)?;
            let total = keys.iter().map(|key| key.squarings()).fold(0, u64::saturating_add);
            let (mut chain, mut before) = (Chain::new(), 0u64);
            for (key, link) in keys.into_iter().zip(claimed.links()) {
                let report = |done| progress(before.saturating_add(done), total);
                let found = run(chain.solver(key, &binding), key.squarings(), report)?;
                if found != *link {
                    return Err(PuzzleError::WrongSolution);
                }
                chain.push(found)?;
                before = before.saturating_add(key.squarings());
            }
            Ok(total)
        }
        _ => Err(PuzzleError::UnknownKey),
    };
    check().map_err(proof::refusal)
}

fn run<T>(
    mut solver: Solver<T>,
    target: u64,
    mut progress: impl FnMut(u64),
) -> Result<T, PuzzleError> {
    while solver.done() < target {
        match solver.advance(target - solver.done(), &Control::new().budget(REPORT_EVERY)) {
            Ok(()) | Err(PuzzleError::OutOfTime) => progress(solver.done()),
            Err(error) => return Err(error),
        }
    }
    solver.output()
}
