//! The crate's one error type.

use std::ops::RangeInclusive;

use crate::{Scheme, Work};

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An encoding or a value is not well formed.
    #[error("malformed {what}: {reason}")]
    Malformed {
        /// What was being read.
        what: &'static str,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// An encoding comes from another version of the format.
    #[error("{what} has format version {version}, and only version 1 is supported")]
    UnsupportedVersion {
        /// What was being read.
        what: &'static str,
        /// The version that it states.
        version: u8,
    },
    /// A parameter or a length is outside its limits.
    #[error("{what} is {value}, but must be from {min} to {max}")]
    OutOfRange {
        /// The parameter.
        what: &'static str,
        /// Its value.
        value: u64,
        /// The least that is allowed.
        min: u64,
        /// The most that is allowed.
        max: u64,
    },
    /// A modulus is not one of the [`ModulusSize`](crate::ModulusSize)s.
    #[error("a modulus of {bits} bits is not supported; use 2048, 3072 or 4096")]
    UnsupportedModulus {
        /// Its width.
        bits: u64,
    },

    /// The puzzle asks for more than [`Control::max_work`](crate::Control::max_work).
    #[error("the puzzle takes {work}, above this solver's limit of {limit}")]
    TooHard {
        /// What it asks for.
        work: Work,
        /// The limit.
        limit: Work,
    },
    /// The solver was cancelled.
    #[error("the solver was cancelled")]
    Cancelled,
    /// The solver used up its time budget.
    #[error("the solver ran out of time")]
    OutOfTime,
    /// The search ended without an answer.
    #[error("the puzzle has no solution: it is damaged, or was issued for another binding")]
    NoSolution,
    /// The number has no square root, or the modulus is not prime.
    #[error("the number is not a square, or the modulus is not prime")]
    NoSquareRoot,
    /// A self-check failed. The faulty result was discarded.
    #[error("a self-check of the arithmetic failed; suspect the CPU or memory")]
    ArithmeticFault,
    /// A time-lock's result was asked for too early.
    #[error("{remaining} squarings remain")]
    Unfinished {
        /// How many are left.
        remaining: u64,
    },
    /// A checkpoint is intact, but was written for another task.
    #[error("the checkpoint belongs to another key or input")]
    ForeignCheckpoint,

    /// The solution is for a scheme other than the one demanded.
    #[error("the solution is for {found}, but {demanded} is demanded")]
    WrongScheme {
        /// The solution's scheme.
        found: Scheme,
        /// The demanded one.
        demanded: Scheme,
    },
    /// The solution proves less work than is demanded.
    #[error("the solution proves {work}, but the demand is {demanded}")]
    TooEasy {
        /// What it claims.
        work: Work,
        /// What is demanded.
        demanded: Work,
    },
    /// The solution names a modulus that the verifier does not know to be prime.
    #[error("the solution uses a prime that is neither built in nor the demanded one")]
    UnknownPrime,
    /// Only an [`Issuer`](crate::admission::Issuer) can make or check this puzzle.
    #[error("this puzzle is interactive: only an issuer can make or check it")]
    NeedsIssuer,
    /// An [`Issuer`](crate::admission::Issuer) was given the solution of a client's own puzzle.
    #[error("the solution is for a puzzle that no issuer made")]
    NotIssued,
    /// The puzzle was issued under a secret that this issuer does not hold.
    #[error("the puzzle was issued under an unknown secret; do all replicas share theirs?")]
    UnknownSecret,
    /// The puzzle's authenticator does not match.
    #[error("the puzzle was altered, or issued for another binding")]
    BadCookie,
    /// The puzzle is too old.
    #[error("the puzzle has expired")]
    Expired,
    /// The puzzle comes from an issuer whose clock is far ahead.
    #[error("the puzzle is dated in the future; do the replicas' clocks agree?")]
    NotYetValid,
    /// The puzzle was redeemed before.
    #[error("the puzzle was already redeemed")]
    Replayed,
    /// The solution cannot be remembered, so it is refused.
    #[error("the replay cache is full; raise the difficulty or its capacity")]
    ReplayCacheFull,
    /// The answer does not solve the puzzle.
    #[error("the solution is wrong")]
    WrongSolution,

    /// A signature or a proof names a key that the verifier does not have.
    #[error("the key is unknown")]
    UnknownKey,
    /// A signature does not match its key and message.
    #[error("the signature is wrong")]
    BadSignature,
    /// A ciphertext is damaged or is for another key. To say which would help an attacker.
    #[error("the ciphertext is damaged, or is for another key")]
    Undecryptable,
    /// The operating system gave no usable random numbers.
    #[error("the system's random number generator failed")]
    Randomness,
}

/// Passes `value` through if it is within `range`.
pub(crate) fn within<T: Copy + PartialOrd + TryInto<u64>>(
    what: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Error> {
    if range.contains(&value) {
        return Ok(value);
    }
    let [value, min, max] =
        [value, *range.start(), *range.end()].map(|x| x.try_into().unwrap_or(u64::MAX));
    Err(Error::OutOfRange { what, value, min, max })
}
