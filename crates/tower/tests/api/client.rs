//! The Rust client.

use std::convert::Infallible;

use cll_tower::{SendError, Solver};

use super::*;

async fn post(solver: Solver, app: &Router) -> (Result<Response, SendError<Infallible>>, usize) {
    let (mut app, mut sent) = (app.clone(), 0);
    let send = |request| {
        sent += 1;
        app.call(request)
    };
    (solver.send(login().body("a body".to_owned()).unwrap(), send).await, sent)
}

#[tokio::test]
async fn it_solves_only_when_asked() {
    for (puzzles, requests) in [(Puzzles::Auto, 1), (Puzzles::Always, 2)] {
        let (response, sent) =
            post(Solver::default(), &echo(&layer(|it| it.puzzles = puzzles))).await;
        assert_eq!((&text(response.unwrap()).await[..], sent), ("a body", requests));
    }
}

#[tokio::test]
async fn it_stops_at_its_budget() {
    let most = Work::from_hashes(1 << 30);
    let app = echo(&layer(|config| (config.min_work, config.max_work) = (most, most)));
    let (outcome, sent) = post(Solver::new(Duration::from_micros(100)), &app).await;
    assert!(matches!((outcome, sent), (Err(SendError::OverBudget(_)), 1)));
}

#[tokio::test]
async fn it_returns_the_refusal_after_four_puzzles() {
    // Each layer refuses the other's solutions.
    let app = echo(&layer(|_| {})).layer(layer(|_| {}));
    let (response, sent) = post(Solver::default(), &app).await;
    assert_eq!((refusal(&response.unwrap()), sent), (Some(Refusal::UnknownSecret), 5));
}

#[tokio::test]
async fn it_names_a_malformed_challenge() {
    let headers = [(REFUSAL_HEADER, "required"), (CHALLENGE_HEADER, "nonsense")];
    let (outcome, _) = post(Solver::default(), &Router::new().fallback(headers)).await;
    assert!(outcome.unwrap_err().to_string().contains("malformed challenge"));
}
