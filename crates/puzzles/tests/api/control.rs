//! Every solver can be watched, cancelled and given a budget.

use std::sync::{Arc, Mutex};

use cll_puzzles::square_root::Method;
use cll_puzzles::timelock::Lock;
use cll_puzzles::{CancelToken, Error, Work};

use crate::*;

fn endless_search() -> Puzzle {
    Puzzle::new(Difficulty::hash_reversal(48).unwrap()).unwrap()
}

fn unlimited() -> Control {
    Control::new().max_work(Work::from_hashes(u64::MAX))
}

/// Has `check` run each solver, on a task that takes many slices.
fn each_solver(check: impl Fn(&dyn Fn(Control) -> Option<Error>)) {
    let prime = Prime::BUILT_IN[11];
    let chain = Puzzle::new(Difficulty::square_root(prime, 15).unwrap()).unwrap();
    let lock = Lock::seal(SIZE, u64::MAX, b"").unwrap();
    check(&|control| endless_search().solve(&request(), &control).err());
    check(&|control| endless_search().solve(&request(), &control.threads(4)).err());
    check(&|control| chain.solve(&request(), &control).err());
    check(&|control| lock.solver().solve(&control).err());
    check(&|control| Prime::find(16384, &control).err());
    check(&|control| prime.square_root(&[2], &control).err());
    for method in [Method::TonelliShanks, Method::CipollaLehmer] {
        check(&|control| method.square_root(&[2], &prime.to_be_bytes(), &control).err());
    }
}

#[test]
fn a_solver_reports_progress_and_stops_at_the_report_that_cancels_it() {
    each_solver(|run| {
        let (token, reports) = (CancelToken::new(), Arc::new(Mutex::new(Vec::new())));
        let seen = reports.clone();
        let control = unlimited().cancel_on(&token).on_progress(move |progress| {
            let mut seen = seen.lock().unwrap();
            seen.push(progress.done);
            if seen.len() == 20 {
                token.cancel();
            }
        });
        assert_eq!(run(control), Some(Error::Cancelled));
        let reports = reports.lock().unwrap();
        assert!(reports.len() == 20 && reports.is_sorted() && reports[19] > 0, "{reports:?}");
    });
}

#[test]
fn a_solver_stops_at_the_end_of_its_budget() {
    each_solver(|run| {
        assert_eq!(run(unlimited().budget(Duration::from_millis(2))), Some(Error::OutOfTime));
    });
}

#[test]
fn an_absurd_difficulty_is_refused_before_any_work() {
    let control = Control::new().on_progress(|_| panic!("the solver started"));
    let expected =
        Error::TooHard { work: Work::from_hashes(1 << 48), limit: Control::DEFAULT_MAX_WORK };
    assert_eq!(endless_search().solve(&request(), &control), Err(expected));
}

#[test]
fn extreme_limits_are_harmless() {
    let puzzle = Puzzle::new(Difficulty::hash_reversal(16).unwrap()).unwrap();
    for threads in [0, usize::MAX] {
        let solution =
            puzzle.solve(&request(), &Control::new().threads(threads).budget(Duration::MAX));
        assert!(solution.unwrap().verify(&request(), puzzle.difficulty()).is_ok());
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_runtime_runs_on_and_dropping_the_future_ends_the_solver() {
    let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let token = CancelToken::new();
    let control = unlimited().cancel_on(&token).on_progress(move |p| sender.send(p).unwrap());
    let task =
        tokio::spawn(async move { endless_search().solve_async(&request(), &control).await });
    // This runtime has one thread, so a report arrives only if the solver is elsewhere.
    assert!(reports.recv().await.is_some());
    task.abort();
    assert!(task.await.is_err());
    assert!(!token.is_cancelled(), "other solvers may share the caller's token");

    // One more report may come. Then the solver drops its callback, which closes the channel.
    for _ in 0..=reports.len() {
        reports.recv().await;
    }
    let after_the_last = reports.recv().await;
    token.cancel();
    assert_eq!(after_the_last, None);
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn async_solvers_return_their_results_and_keep_their_progress() {
    let solution = Puzzle::new(roots(2)).unwrap().solve_async(&request(), &Control::new()).await;
    assert_eq!(solution, Ok(solve_own(roots(2))));
    let mut solver = Lock::seal(SIZE, 5000, b"a secret").unwrap().solver();
    assert_eq!(solver.solve_async(&Control::new()).await.unwrap(), b"a secret");
    assert_eq!(solver.done(), 5000);
}
