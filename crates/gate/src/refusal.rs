//! Why a gate turns a connection away.

use cll_puzzles::Error as PuzzleError;

/// Why a gate did not admit a connection. The numbers are those on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[repr(u8)]
pub enum Refusal {
    /// The client hung up.
    #[error("the client closed the connection")]
    Closed = 1,
    /// The client sent neither a ClientHello nor a message that was due.
    #[error("the client sent something other than a ClientHello or a gate's message")]
    Malformed = 2,
    /// The client's message has another version.
    #[error("the client speaks another version of the exchange")]
    Version = 3,
    /// The ClientHello or the solution did not arrive in time.
    #[error("the client took too long")]
    TimedOut = 4,
    /// Too many connections awaited admission, and the client's source had the most.
    #[error("the connection lost its place to a newer one")]
    Evicted = 5,
    /// The client's turn did not come in time, the queue was full, or a required replay store is down.
    #[error("the server is too busy; try later")]
    Busy = 6,
    /// The client cannot solve, and such clients have no share at present.
    #[error("only clients that solve puzzles are admitted")]
    PuzzleRequired = 7,
    /// The client has no key, and only listed keys are admitted.
    #[error("only clients with a listed key are admitted")]
    KeyRequired = 8,
    /// The puzzle was not issued for this ClientHello and name.
    #[error("the puzzle is for another ClientHello or name; do both sides use the same name?")]
    BadCookie = 9,
    /// The puzzle was issued under a secret that this gate does not have.
    #[error("the puzzle was issued under an unknown secret; do all replicas share theirs?")]
    UnknownSecret = 10,
    /// The puzzle is over a minute old, or from the future.
    #[error("the puzzle has expired, or the replicas' clocks disagree")]
    Expired = 11,
    /// The solution has admitted a connection already.
    #[error("the solution was used before")]
    Replayed = 12,
    /// The solution does not solve the puzzle.
    #[error("the solution is wrong; do both sides use the same name?")]
    WrongSolution = 13,
    /// The key that signed is not listed.
    #[error("the client's key is not listed; add its client.pub to the gate's list")]
    UnknownKey = 14,
    /// The signature is not that key's.
    #[error("the signature is wrong")]
    BadSignature = 15,
}

/// Each refusal with its label in the metrics, in the order of their numbers.
pub(crate) const LABELS: [(Refusal, &str); 15] = [
    (Refusal::Closed, "closed"),
    (Refusal::Malformed, "malformed"),
    (Refusal::Version, "version"),
    (Refusal::TimedOut, "timed_out"),
    (Refusal::Evicted, "evicted"),
    (Refusal::Busy, "busy"),
    (Refusal::PuzzleRequired, "puzzle_required"),
    (Refusal::KeyRequired, "key_required"),
    (Refusal::BadCookie, "bad_cookie"),
    (Refusal::UnknownSecret, "unknown_secret"),
    (Refusal::Expired, "expired"),
    (Refusal::Replayed, "replayed"),
    (Refusal::WrongSolution, "wrong_solution"),
    (Refusal::UnknownKey, "unknown_key"),
    (Refusal::BadSignature, "bad_signature"),
];

impl Refusal {
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        LABELS.iter().map(|&(refusal, _)| refusal).find(|&refusal| refusal as u8 == code)
    }

    pub(crate) fn label(self) -> &'static str {
        LABELS[self as usize - 1].1
    }

    pub(crate) fn for_solution(error: &PuzzleError) -> Self {
        match error {
            PuzzleError::BadCookie | PuzzleError::NotIssued => Self::BadCookie,
            PuzzleError::UnknownSecret => Self::UnknownSecret,
            PuzzleError::Expired | PuzzleError::NotYetValid => Self::Expired,
            PuzzleError::Replayed => Self::Replayed,
            PuzzleError::UnknownKey => Self::UnknownKey,
            PuzzleError::BadSignature => Self::BadSignature,
            _ => Self::WrongSolution,
        }
    }

    /// The fatal TLS alert that stands for the refusal, for a client that knows nothing of gates.
    pub(crate) fn alert(self) -> [u8; 7] {
        const ACCESS_DENIED: u8 = 49;
        const DECODE_ERROR: u8 = 50;
        const INTERNAL_ERROR: u8 = 80;
        let description = match self {
            Self::PuzzleRequired | Self::KeyRequired => ACCESS_DENIED,
            Self::Malformed => DECODE_ERROR,
            _ => INTERNAL_ERROR,
        };
        [21, 3, 3, 0, 2, 2, description]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_in_the_order_of_the_codes() {
        for (index, (refusal, _)) in LABELS.into_iter().enumerate() {
            assert_eq!(refusal as usize, index + 1);
        }
    }
}
