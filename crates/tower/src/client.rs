//! A client's side: solving challenges and sending the request again.

use std::time::Duration;

use axum::http::{Request, Response};
use cll_puzzles::Control;
use tokio::time::{Instant, timeout};

use crate::{Challenge, REFUSAL_HEADER, SOLUTION_HEADER, challenge::header_value};

/// How many challenges are solved for one request.
const MAX_PUZZLES: usize = 4;

/// Why [`Solver::send`] has no response to return.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError<E> {
    /// The HTTP client failed.
    #[error(transparent)]
    Http(E),
    /// The budget ended before a puzzle was solved.
    #[error("the puzzle was not solved within the budget of {0:?}; allow more, or try later")]
    OverBudget(Duration),
    /// The challenge is malformed, or absurdly hard.
    #[error("cannot solve the server's puzzle: {0}")]
    Unsolvable(#[source] cll_puzzles::Error),
}

/// Takes requests through a [`PuzzleLayer`](crate::PuzzleLayer), with any HTTP client.
///
/// ```
/// use axum::{Router, http::Request, routing::post};
/// use cll_tower::{Config, PuzzleLayer, Solver};
/// use tower_service::Service;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // This router stands for a client, such as hyper's, and the server behind it.
/// let layer = PuzzleLayer::new(Config::default())?;
/// let mut client = Router::new().route("/login", post(async || "welcome")).layer(layer);
///
/// let request = Request::post("/login").body("user=alice".to_owned())?;
/// let response = Solver::default().send(request, |request| client.call(request)).await?;
/// assert_eq!(response.status(), 200);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Solver {
    budget: Duration,
}

impl Default for Solver {
    /// With a budget of 10 s.
    fn default() -> Self {
        Self::new(Duration::from_secs(10))
    }
}

impl Solver {
    /// A solver that stops solving `budget` after a request was first sent. It solves on one thread
    /// of tokio's blocking pool, and refuses a puzzle of over 2^30 hashes.
    pub fn new(budget: Duration) -> Self {
        Self { budget }
    }

    /// Sends `request` through `send`. While the layer refuses it with a challenge, up to four
    /// times, solves that and sends the request again. Returns the last response.
    ///
    /// A refused request has not reached its route, so repeating it is safe. But `send` must follow
    /// no redirect after a POST: a refusal of the redirect's target would repeat the POST. The
    /// budget never interrupts `send`, so give the HTTP client a time-out of its own.
    pub async fn send<B: Clone, R, E, F>(
        &self,
        mut request: Request<B>,
        mut send: impl FnMut(Request<B>) -> F,
    ) -> Result<Response<R>, SendError<E>>
    where
        F: Future<Output = Result<Response<R>, E>>,
    {
        let (start, control) = (Instant::now(), Control::new());
        for _ in 0..MAX_PUZZLES {
            let response = send(request.clone()).await.map_err(SendError::Http)?;
            let challenge = match response.headers().contains_key(REFUSAL_HEADER) {
                true => {
                    Challenge::from_headers(response.headers()).map_err(SendError::Unsolvable)?
                }
                false => None,
            };
            let Some(Challenge { puzzle, binding }) = challenge else { return Ok(response) };
            drop(response);

            let over_budget = || SendError::OverBudget(self.budget);
            let time_left = self.budget.checked_sub(start.elapsed()).ok_or_else(over_budget)?;
            let solved = timeout(time_left, puzzle.solve_async(&binding, &control)).await;
            let solution = solved.map_err(|_| over_budget())?.map_err(SendError::Unsolvable)?;
            request.headers_mut().insert(SOLUTION_HEADER, header_value(solution));
        }
        send(request).await.map_err(SendError::Http)
    }
}
