//! Non-interactive puzzles, redeemed once.

use std::fmt;
use std::time::Duration;

use super::check_duration;
use super::replay::{Age, ReplayCache, WhenFull};
use crate::clock::Instant;
use crate::fvds::{SignedSolution, VerifyingKey};
use crate::hash::Digest;
use crate::{Binding, Difficulty, Error, KeyId, Solution, Work};

/// Accepts one solution of each puzzle that clients make for themselves.
///
/// A puzzle is a binding at a difficulty. A client whose request was dropped can therefore send it
/// again with a harder solution, and pays in full again.
pub struct Verifier {
    retention: Duration,
    redeemed: ReplayCache<Instant>,
}

impl Verifier {
    /// Remembers each redeemed puzzle for `retention` (1 ms to 30 days), and at most `capacity`
    /// of them (1 to 2^26, in at most 160 bytes each). While it is full it refuses all solutions.
    ///
    /// **The caller must stop accepting a binding within `retention`**, or its solution can be
    /// replayed after that. Put a beacon or a time in the binding, and refuse old ones.
    pub fn new(capacity: usize, retention: Duration) -> Result<Self, Error> {
        Ok(Self {
            retention: check_duration("the retention in ms", retention)?,
            redeemed: ReplayCache::new(capacity, WhenFull::Refuse)?,
        })
    }

    /// As [`Solution::verify`], but once only. A wrong answer does not use the puzzle up.
    pub fn redeem(
        &self,
        now: Instant,
        solution: &Solution,
        binding: &Binding,
        demand: Difficulty,
    ) -> Result<Work, Error> {
        self.redeem_if(now, solution, binding, demand, |_| Ok(()))
    }

    /// As [`Self::redeem`], and only then looks up the client's key and checks its signature.
    pub fn redeem_signed<'k>(
        &self,
        now: Instant,
        signed: &SignedSolution,
        binding: &Binding,
        demand: Difficulty,
        find_key: impl FnOnce(KeyId) -> Option<&'k VerifyingKey>,
    ) -> Result<Work, Error> {
        let check_signature = |digest: &Digest| signed.check(digest, find_key);
        self.redeem_if(now, signed.solution(), binding, demand, check_signature)
    }

    /// How many redeemed puzzles are held in memory.
    pub fn remembered(&self) -> usize {
        self.redeemed.len()
    }

    fn redeem_if(
        &self,
        now: Instant,
        solution: &Solution,
        binding: &Binding,
        demand: Difficulty,
        last_check: impl FnOnce(&Digest) -> Result<(), Error>,
    ) -> Result<Work, Error> {
        let puzzle = solution.meeting(demand)?;
        let (seed, expires) = (puzzle.terms.seed(binding), now.checked_add(self.retention));
        let verify = || last_check(&puzzle.check(&seed, &solution.answer)?);
        let age = Age { expires: expires.ok_or(Error::Expired)?, serial: 0 };
        self.redeemed.redeem(now, &seed, age, verify)?;
        Ok(puzzle.difficulty().work())
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("remembered", &self.remembered()).finish_non_exhaustive()
    }
}
