//! The memory of redeemed puzzles.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;
use crate::hash::Digest;

/// The start of a puzzle's seed. No part of the answer is in it, as a puzzle can have many.
type Token = [u8; 16];

/// What to do with a new entry when there is no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WhenFull {
    Refuse,
    /// Forget the entry that expires first, and from then on refuse all that expire as early.
    /// This is safe only if a puzzle always comes with the same expiry.
    ExpireEarly,
}

/// Remembers at most `capacity` puzzles, each until a time of type `T`.
pub(super) struct ReplayCache<T> {
    capacity: usize,
    when_full: WhenFull,
    state: Mutex<State<T>>,
}

struct State<T> {
    tokens: HashSet<Token>,
    by_expiry: BinaryHeap<Reverse<(T, Token)>>,
    /// The latest expiry of anything forgotten. It holds even if the clock steps back.
    forgotten: Option<T>,
}

impl<T: Copy + Ord> ReplayCache<T> {
    pub(super) fn new(capacity: usize, when_full: WhenFull) -> Result<Self, Error> {
        let state = State { tokens: HashSet::new(), by_expiry: BinaryHeap::new(), forgotten: None };
        Ok(Self { capacity: super::check_capacity(capacity)?, when_full, state: state.into() })
    }

    /// Records the puzzle if it is new and `verify` accepts its solution.
    ///
    /// A replay is refused before `verify` runs, and no lock is held while it does.
    pub(super) fn redeem(
        &self,
        now: T,
        seed: &Digest,
        expires: T,
        verify: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let token = seed.as_chunks().0[0];
        drop(self.lock_if_new(now, token, expires)?);
        verify()?;
        let mut state = self.lock_if_new(now, token, expires)?;
        state.tokens.insert(token);
        state.by_expiry.push(Reverse((expires, token)));
        if state.tokens.len() > self.capacity {
            state.forget_first();
        }
        Ok(())
    }

    fn lock_if_new(
        &self,
        now: T,
        token: Token,
        expires: T,
    ) -> Result<MutexGuard<'_, State<T>>, Error> {
        let mut state = self.lock();
        // A few at a time, which outpaces insertion and keeps every call short.
        for _ in 0..4 {
            if state.by_expiry.peek().is_some_and(|Reverse((first, _))| *first <= now) {
                state.forget_first();
            }
        }
        if state.tokens.contains(&token) {
            Err(Error::Replayed)
        } else if Some(expires) <= state.forgotten {
            Err(Error::Expired)
        } else if self.when_full == WhenFull::Refuse && state.tokens.len() == self.capacity {
            Err(Error::ReplayCacheFull)
        } else {
            Ok(state)
        }
    }

    pub(super) fn len(&self) -> usize {
        self.lock().tokens.len()
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        // No caller's code runs under the lock, so the state is whole even if it is poisoned.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Copy + Ord> State<T> {
    fn forget_first(&mut self) {
        if let Some(Reverse((expires, token))) = self.by_expiry.pop() {
            self.tokens.remove(&token);
            self.forgotten = self.forgotten.max(Some(expires));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_verifications_that_overlap_only_the_first_to_end_counts() {
        let cache = ReplayCache::new(8, WhenFull::Refuse).unwrap();
        let overtaken = cache.redeem(0, &[1; 32], 9, || cache.redeem(0, &[1; 32], 9, || Ok(())));
        assert_eq!((overtaken, cache.len()), (Err(Error::Replayed), 1));
    }

    #[test]
    fn a_replay_is_refused_without_being_verified() {
        let cache = ReplayCache::new(8, WhenFull::Refuse).unwrap();
        cache.redeem(0, &[1; 32], 9, || Ok(())).unwrap();
        assert_eq!(
            cache.redeem(0, &[1; 32], 9, || Err(Error::WrongSolution)),
            Err(Error::Replayed)
        );
    }
}
