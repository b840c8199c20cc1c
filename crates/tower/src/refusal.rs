//! Why a layer refuses a request.

use axum::http::StatusCode;
use cll_puzzles::Error as PuzzleError;
use cll_replay::Rejection;

/// Why a request did not reach its route.
///
/// The response has the [`label`](Self::label) in a header and the message as its body. It also has
/// this value as an extension, so that an outer layer can log it or write a page of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Work is demanded, and the request has neither a solution nor a pass.
    #[error("this request needs the solution of a puzzle; in a browser, turn on JavaScript")]
    Required,
    /// What was sent as a solution is not the text form of one.
    #[error("what was sent as cll-solution is not a solution in base64url")]
    Malformed,
    /// The puzzle was not issued for this method, path and context.
    #[error("the puzzle was altered, or was issued for another request")]
    WrongBinding,
    /// The puzzle was issued under a secret that this layer does not have.
    #[error("the puzzle is from before a restart, or from a replica with another secret")]
    UnknownSecret,
    /// The puzzle is too old, or from the future.
    #[error("the puzzle has expired; try again")]
    Expired,
    /// The solution has admitted a request already.
    #[error("the solution was used before; try again")]
    Replayed,
    /// The solution does not solve the puzzle.
    #[error("the solution is wrong")]
    WrongSolution,
    /// The request's turn did not come in time, or the queue was full.
    #[error("the server is too busy; try again")]
    Busy,
    /// The replay store is required, and is slow or down.
    #[error("the server cannot check solutions at present; try later")]
    StoreDown,
    /// The request's body did not arrive in time.
    #[error("the request's body took too long to arrive")]
    TimedOut,
}

impl Refusal {
    /// In the order of their declaration.
    pub(crate) const ALL: [Self; 10] = [
        Self::Required,
        Self::Malformed,
        Self::WrongBinding,
        Self::UnknownSecret,
        Self::Expired,
        Self::Replayed,
        Self::WrongSolution,
        Self::Busy,
        Self::StoreDown,
        Self::TimedOut,
    ];

    /// The refusal's name in the `CLL-Refusal` header and in the metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::Malformed => "malformed",
            Self::WrongBinding => "wrong_binding",
            Self::UnknownSecret => "unknown_secret",
            Self::Expired => "expired",
            Self::Replayed => "replayed",
            Self::WrongSolution => "wrong_solution",
            Self::Busy => "busy",
            Self::StoreDown => "store_down",
            Self::TimedOut => "timed_out",
        }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Required => StatusCode::TOO_MANY_REQUESTS,
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Busy | Self::StoreDown => StatusCode::SERVICE_UNAVAILABLE,
            Self::TimedOut => StatusCode::REQUEST_TIMEOUT,
            _ => StatusCode::FORBIDDEN,
        }
    }

    /// Whether a new solution could get the request through.
    pub(crate) fn comes_with_challenge(self) -> bool {
        !matches!(self, Self::StoreDown | Self::TimedOut)
    }

    pub(crate) fn for_solution(error: PuzzleError) -> Self {
        match error {
            PuzzleError::BadCookie | PuzzleError::NotIssued => Self::WrongBinding,
            PuzzleError::UnknownSecret => Self::UnknownSecret,
            PuzzleError::Expired | PuzzleError::NotYetValid => Self::Expired,
            PuzzleError::Replayed => Self::Replayed,
            _ => Self::WrongSolution,
        }
    }

    pub(crate) fn for_store(rejection: Rejection) -> Self {
        if rejection == Rejection::Replayed { Self::Replayed } else { Self::StoreDown }
    }
}
