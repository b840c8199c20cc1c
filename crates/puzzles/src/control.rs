//! Limits on a solver: cancellation, a time budget, a cap on work, and reports of progress.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Instant;
use crate::{Error, Work};

const MAX_THREADS: usize = 256;

/// Stops solvers from another thread. Clones share one flag, which stays set.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every solver that holds this token return [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// How far a solver has come, in its own steps: hashes or squarings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps taken.
    pub done: u64,
    /// Steps expected in all. An unlucky hash search goes beyond this, and an open-ended
    /// time-lock has `u64::MAX` here.
    pub expected: u64,
}

/// How a solver may run. The default is one thread, no time budget, and at most
/// [`Self::DEFAULT_MAX_WORK`] for a client puzzle.
///
/// ```
/// use std::time::Duration;
/// use cll_puzzles::{Binding, CancelToken, Control, Difficulty, Error, Puzzle};
///
/// let token = CancelToken::new();
/// let control = Control::new().threads(2).budget(Duration::from_secs(2)).cancel_on(&token);
/// token.cancel();
///
/// let puzzle = Puzzle::new(Difficulty::hash_reversal(28)?)?;
/// assert_eq!(puzzle.solve(&Binding::new(&[b"request"]), &control), Err(Error::Cancelled));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Control {
    tokens: Vec<CancelToken>,
    budget: Option<Duration>,
    max_work: Work,
    threads: usize,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl Control {
    /// 2^30 hashes: tens of seconds on one core.
    pub const DEFAULT_MAX_WORK: Work = Work::from_hashes(1 << 30);

    /// The default limits.
    pub fn new() -> Self {
        Self {
            tokens: Vec::new(),
            budget: None,
            max_work: Self::DEFAULT_MAX_WORK,
            threads: 1,
            on_progress: None,
        }
    }

    /// Stops when `token` is cancelled. Given several tokens, it stops at the first.
    pub fn cancel_on(mut self, token: &CancelToken) -> Self {
        self.tokens.push(token.clone());
        self
    }

    /// Stops with [`Error::OutOfTime`] when a call has run for this long.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Refuses a harder client puzzle with [`Error::TooHard`], before any work. Time-locks are
    /// meant to be long, and are exempt.
    pub fn max_work(self, max_work: Work) -> Self {
        Self { max_work, ..self }
    }

    /// Spreads a hash search over this many threads, kept within 1 to 256. The other solvers are
    /// sequential by design.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, MAX_THREADS), ..self }
    }

    /// Calls `report` on the solving thread after each slice of work. That can be thousands of
    /// times a second, so it should be quick.
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    pub(crate) fn allow(&self, work: Work) -> Result<(), Error> {
        if work > self.max_work {
            return Err(Error::TooHard { work, limit: self.max_work });
        }
        Ok(())
    }

    /// Starts the budget's clock for a job of `expected` steps.
    pub(crate) fn meter(&self, expected: u64) -> Meter<'_> {
        let deadline = self.budget.and_then(|budget| Instant::now().checked_add(budget));
        Meter { control: self, deadline, expected }
    }

    /// Runs `job` on tokio's blocking pool, and cancels it if the future is dropped.
    #[cfg(feature = "tokio")]
    pub(crate) async fn spawn_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let abandoned = CancelToken::new();
        let control = self.clone().cancel_on(&abandoned);
        let _cancel = OnDrop(|| abandoned.cancel());
        tokio::task::spawn_blocking(move || job(&control)).await.map_err(|error| {
            match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                // The runtime is shutting down.
                Err(_) => Error::Cancelled,
            }
        })
    }
}

impl Default for Control {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control")
            .field("budget", &self.budget)
            .field("max_work", &self.max_work)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// A [`Control`] applied to one call.
pub(crate) struct Meter<'a> {
    control: &'a Control,
    deadline: Option<Instant>,
    expected: u64,
}

impl Meter<'_> {
    /// Reports progress, and fails if the solver must stop.
    pub(crate) fn tick(&self, done: u64) -> Result<(), Error> {
        if let Some(report) = &self.control.on_progress {
            report(Progress { done, expected: self.expected });
        }
        if self.control.tokens.iter().any(CancelToken::is_cancelled) {
            return Err(Error::Cancelled);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::OutOfTime);
        }
        Ok(())
    }

    pub(crate) fn threads(&self) -> u64 {
        self.control.threads as u64
    }
}

/// Runs a closure however its scope is left.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
