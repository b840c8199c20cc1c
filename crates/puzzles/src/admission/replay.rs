//! The replay cache: the puzzles that have been redeemed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;
use crate::hash::Digest;

/// The start of a puzzle's seed. No part of the answer is in it, as a puzzle can have many.
type PuzzleId = [u8; 16];

/// What to do with a new entry when there is no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WhenFull {
    Refuse,
    /// Forget the entry that expires first, and from then on refuse every puzzle that is no newer
    /// than that entry. This is safe only if a puzzle always comes with the same [`Age`].
    ExpireEarly,
}

/// What shows that a puzzle is too new to have been forgotten.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Age<T> {
    pub(super) expires: T,
    /// The puzzle's number among those that this issuer made, from 1, or 0 for any other puzzle.
    /// Unlike the expiry, the serial number goes on rising when the clock is set back.
    pub(super) serial: u64,
}

/// Remembers at most `capacity` puzzles, each until a time of type `T`.
pub(super) struct ReplayCache<T> {
    capacity: usize,
    when_full: WhenFull,
    state: Mutex<State<T>>,
}

struct State<T> {
    ids: HashSet<PuzzleId>,
    by_expiry: BinaryHeap<Reverse<(Age<T>, PuzzleId)>>,
    /// The latest expiry of anything forgotten. It holds even if the clock steps back.
    forgotten: Option<T>,
    /// The highest serial number of anything forgotten.
    forgotten_serial: u64,
}

impl<T: Copy + Ord> ReplayCache<T> {
    pub(super) fn new(capacity: usize, when_full: WhenFull) -> Result<Self, Error> {
        let (ids, by_expiry) = Default::default();
        let state = State { ids, by_expiry, forgotten: None, forgotten_serial: 0 };
        Ok(Self { capacity: super::check_capacity(capacity)?, when_full, state: state.into() })
    }

    /// Records the puzzle if it is new and `verify` accepts its solution.
    ///
    /// A replay is refused before `verify` runs, and no lock is held while it does.
    pub(super) fn redeem(
        &self,
        now: T,
        seed: &Digest,
        age: Age<T>,
        verify: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let id = seed.as_chunks().0[0];
        drop(self.lock_if_new(now, id, age)?);
        verify()?;
        let mut state = self.lock_if_new(now, id, age)?;
        state.ids.insert(id);
        state.by_expiry.push(Reverse((age, id)));
        if state.ids.len() > self.capacity {
            state.forget_first();
        }
        Ok(())
    }

    fn lock_if_new(
        &self,
        now: T,
        id: PuzzleId,
        age: Age<T>,
    ) -> Result<MutexGuard<'_, State<T>>, Error> {
        let mut state = self.lock();
        // A few at a time, which outpaces insertion and keeps every call short.
        for _ in 0..4 {
            if state.by_expiry.peek().is_some_and(|Reverse((first, _))| first.expires <= now) {
                state.forget_first();
            }
        }
        if state.ids.contains(&id) {
            Err(Error::Replayed)
        } else if Some(age.expires) <= state.forgotten && age.serial <= state.forgotten_serial {
            Err(Error::Expired)
        } else if self.when_full == WhenFull::Refuse && state.ids.len() == self.capacity {
            Err(Error::ReplayCacheFull)
        } else {
            Ok(state)
        }
    }

    pub(super) fn len(&self) -> usize {
        self.lock().ids.len()
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        // No caller's code runs under the lock, so the state is whole even if it is poisoned.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Copy + Ord> State<T> {
    fn forget_first(&mut self) {
        if let Some(Reverse((age, id))) = self.by_expiry.pop() {
            self.ids.remove(&id);
            self.forgotten = self.forgotten.max(Some(age.expires));
            self.forgotten_serial = self.forgotten_serial.max(age.serial);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AGE: Age<u8> = Age { expires: 9, serial: 0 };

    #[test]
    fn of_two_verifications_that_overlap_only_the_first_to_end_counts() {
        let cache = ReplayCache::new(8, WhenFull::Refuse).unwrap();
        let overtaken =
            cache.redeem(0, &[1; 32], AGE, || cache.redeem(0, &[1; 32], AGE, || Ok(())));
        assert_eq!((overtaken, cache.len()), (Err(Error::Replayed), 1));
    }

    #[test]
    fn a_replay_is_refused_without_being_verified() {
        let cache = ReplayCache::new(8, WhenFull::Refuse).unwrap();
        cache.redeem(0, &[1; 32], AGE, || Ok(())).unwrap();
        assert_eq!(
            cache.redeem(0, &[1; 32], AGE, || Err(Error::WrongSolution)),
            Err(Error::Replayed)
        );
    }
}
