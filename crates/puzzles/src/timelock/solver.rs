//! A time-lock computation in progress.

use std::fmt;
use std::sync::Arc;

use num_bigint::BigUint;

use super::squaring::State;
use crate::arith::Squarer;
use crate::hash::{self, Digest, Domain};
use crate::modulus::{Modulus, read_sized, write_sized};
use crate::wire::{Kind, Reader, Writer};
use crate::{Control, Error};

type Finish<T> = dyn Fn(&State) -> Result<T, Error> + Send + Sync;

/// Squares its way to a `T`, in as many calls as the caller likes.
///
/// It checks its own arithmetic every two million squarings and whenever it stops, and holds only
/// checked results. After any error it can go on from [`Self::done`].
///
/// ```
/// use cll_puzzles::timelock::Lock;
/// use cll_puzzles::{Control, ModulusSize};
///
/// let lock = Lock::seal(ModulusSize::Bits2048, 30_000, b"a sealed bid")?;
/// let mut solver = lock.solver();
/// solver.advance(10_000, &Control::new())?;
/// let checkpoint = solver.checkpoint();
///
/// let mut after_restart = lock.solver();
/// after_restart.restore(&checkpoint)?;
/// assert_eq!(after_restart.done(), 10_000);
/// assert_eq!(after_restart.solve(&Control::new())?, b"a sealed bid");
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[must_use = "nothing is computed or checked until it is solved"]
pub struct Solver<T> {
    modulus: Modulus,
    /// The digest of the modulus and of the number that is squared.
    task: Digest,
    target: Option<u64>,
    state: State,
    finish: Arc<Finish<T>>,
}

impl<T> Solver<T> {
    pub(super) fn new(
        modulus: &Modulus,
        base: BigUint,
        target: Option<u64>,
        finish: impl Fn(&State) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        let task = hash::digest(Domain::Task, &[&modulus.n.to_bytes_be(), &modulus.encode(&base)]);
        let state = State { done: 0, value: base };
        Self { modulus: modulus.clone(), task, target, state, finish: Arc::new(finish) }
    }

    /// The squarings done and checked.
    pub fn done(&self) -> u64 {
        self.state.done
    }

    /// The squarings needed in all, or `None` if it is open-ended.
    pub fn target(&self) -> Option<u64> {
        self.target
    }

    /// Does `squarings` more, or as many as remain. If `control` stops it, the work so far is kept.
    ///
    /// The check at the end of a call costs up to 2048 squarings, so prefer calls of a second.
    pub fn advance(&mut self, squarings: u64, control: &Control) -> Result<(), Error> {
        let (n, target) = (&self.modulus.n, self.target.unwrap_or(u64::MAX));
        let (kernel, meter) = (Squarer::fastest(n), control.meter(target));
        let goal = self.done().saturating_add(squarings).min(target);
        let square_repeatedly = |value: &BigUint, count| kernel.square_repeatedly(value, count);
        self.state.advance(goal, n, square_repeatedly, |done| meter.tick(done))
    }

    /// The result, which an open-ended solver has at any time. The others fail with
    /// [`Error::Unfinished`] until they reach their target.
    pub fn output(&self) -> Result<T, Error> {
        match self.target.map_or(0, |target| target - self.done()) {
            0 => (self.finish)(&self.state),
            remaining => Err(Error::Unfinished { remaining }),
        }
    }

    /// Runs to the target and returns the result.
    ///
    /// An open-ended solver runs until `control` cancels it or its budget ends, and then succeeds.
    pub fn solve(&mut self, control: &Control) -> Result<T, Error> {
        match self.advance(u64::MAX, control) {
            Err(Error::Cancelled | Error::OutOfTime) if self.target.is_none() => self.output(),
            outcome => outcome.and_then(|()| self.output()),
        }
    }

    /// [`Self::solve`] on tokio's blocking pool. Dropping the future stops the work and loses what
    /// this call did; cancelling through `control` keeps it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[cfg(feature = "tokio")]
    pub async fn solve_async(&mut self, control: &Control) -> Result<T, Error>
    where
        T: Send + 'static,
    {
        let mut copy = self.clone();
        let outcome;
        (outcome, *self) =
            control.spawn_blocking(move |control| (copy.solve(control), copy)).await?;
        outcome
    }

    /// The state, in at most 600 bytes. Its checksum guards against damage, not against forgery.
    pub fn checkpoint(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Checkpoint);
        writer.bytes(&self.task).u64(self.done());
        write_sized(&mut writer, &self.modulus.encode(&self.state.value)).finish_with_checksum()
    }

    /// Returns to a [`Self::checkpoint`] of the same task. On an error nothing changes.
    pub fn restore(&mut self, checkpoint: &[u8]) -> Result<(), Error> {
        let (task, done, value) = Reader::parse(Kind::Checkpoint, checkpoint, |reader| {
            let fields = (reader.array()?, reader.u64()?, read_sized(reader)?);
            reader.checksum().map(|()| fields)
        })?;
        if self.task != task || self.target.is_some_and(|target| done > target) {
            return Err(Error::ForeignCheckpoint);
        }
        self.state = State { done, value: self.modulus.decode("checkpoint", value)? };
        Ok(())
    }
}

impl<T> Clone for Solver<T> {
    fn clone(&self) -> Self {
        let (modulus, state) = (self.modulus.clone(), self.state.clone());
        Self { modulus, state, finish: self.finish.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Solver")
            .field("done", &self.done())
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}
