//! Counts the handshakes that the server is committed to, and decides whose turn is next.

mod demand;
mod histogram;
mod saturation;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use cll_puzzles::{Work, admission::Queue};
use tokio::sync::oneshot;

use self::{
    demand::DemandControl,
    histogram::HistogramEntry,
    saturation::{Sample, Saturation},
};
use super::{GateConfig, Puzzles, class::Class, now};
use crate::{Error, Refusal};

/// A handshake that the server is committed to, until this is dropped.
#[derive(Debug)]
pub(crate) struct Commitment {
    scheduler: Arc<Scheduler>,
    pub(super) class: Class,
    work_entry: Option<HistogramEntry>,
    sample: Sample,
}

impl Drop for Commitment {
    fn drop(&mut self) {
        let mut state = self.scheduler.lock();
        state.committed -= 1;
        self.work_entry = None;
        state.unproven_committed -= usize::from(self.class == Class::Unproven);
        state.saturation.on_answered(now(), self.sample);
        self.scheduler.dispatch(state);
    }
}

/// Resolves when a queued client's turn comes, and fails if the client is dropped from the queue.
pub(super) type Turn = oneshot::Receiver<Commitment>;

#[derive(Debug)]
struct Waiter {
    sender: oneshot::Sender<Commitment>,
    work_entry: Option<HistogramEntry>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Load {
    pub(super) committed: usize,
    pub(super) queued: usize,
    pub(super) work: Option<Work>,
}

#[derive(Debug)]
pub(super) struct Scheduler {
    config: Arc<GateConfig>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    demand: DemandControl,
    saturation: Saturation,
    committed: usize,
    unproven_committed: usize,
    authenticated: Queue<Waiter>,
    solved: Queue<Waiter>,
    unproven: Queue<Waiter>,
}

impl Scheduler {
    pub(super) fn new(config: Arc<GateConfig>) -> Result<Arc<Self>, Error> {
        // Full queues leave a quarter of `max_waiting` to connections that are not yet queued.
        let queue = || Queue::new(config.max_waiting / 4, config.queue_timeout);
        let state = Mutex::new(State {
            demand: DemandControl::new(Arc::clone(&config))?,
            saturation: Saturation::new(&config),
            committed: 0,
            unproven_committed: 0,
            authenticated: queue()?,
            solved: queue()?,
            unproven: queue()?,
        });
        Ok(Arc::new(Self { config, state }))
    }

    pub(super) fn load(&self, now: Instant) -> Load {
        let mut state = self.lock();
        Load {
            work: self.demand(&mut state, now),
            committed: state.committed,
            queued: state.authenticated.len() + state.solved.len() + state.unproven.len(),
        }
    }

    /// Gives a client that can solve a turn for free, or else returns the work to demand. Deciding
    /// both under one lock keeps the client from landing behind a flood that began in between.
    pub(super) fn offer(
        self: &Arc<Self>,
        now: Instant,
        source_weight: usize,
    ) -> Result<Turn, Work> {
        let mut state = self.lock();
        match self.demand(&mut state, now) {
            Some(work) => Err(work),
            None => {
                // A backlog may be left from the load just past, which this client could have skipped.
                let rank =
                    rank(if self.config.puzzles == Puzzles::Auto { 0 } else { source_weight });
                Ok(self.enqueue(state, now, Class::Unproven, rank))
            }
        }
    }

    /// Queues a client that cannot solve, unless such clients have no share at present.
    pub(super) fn join_unproven(
        self: &Arc<Self>,
        now: Instant,
        source_weight: usize,
    ) -> Result<Turn, Refusal> {
        let mut state = self.lock();
        let has_no_share = self.config.puzzles == Puzzles::Always || self.config.share == 0;
        if has_no_share && self.demand(&mut state, now).is_some() {
            return Err(Refusal::PuzzleRequired);
        }
        Ok(self.enqueue(state, now, Class::Unproven, rank(source_weight)))
    }

    pub(super) fn join(self: &Arc<Self>, now: Instant, class: Class, work: Work) -> Turn {
        self.enqueue(self.lock(), now, class, work)
    }

    fn enqueue(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        now: Instant,
        class: Class,
        work: Work,
    ) -> Turn {
        let (sender, turn) = oneshot::channel();
        let has_solved = matches!(class, Class::Authenticated | Class::Solved);
        let work_entry = has_solved.then(|| state.demand.record(work));
        let queue = match class {
            Class::Authenticated => &mut state.authenticated,
            Class::Solved => &mut state.solved,
            Class::Unproven => &mut state.unproven,
            Class::Listed => {
                // `turn` is alive, so this cannot fail and drop the commitment under the lock.
                let _ = sender.send(self.commit(&mut state, now, class, None));
                return turn;
            }
        };
        let dropped = queue.push(now, work, Waiter { sender, work_entry });
        if dropped.is_some() && class == Class::Unproven {
            state.saturation.on_unproven_dropped();
        }
        drop(dropped);
        self.dispatch(state);
        turn
    }

    fn dispatch(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let (now, mut granted) = (now(), Vec::new());
        while state.unproven.pop_expired(now).is_some() {
            state.saturation.on_unproven_dropped();
        }
        while let Some((Waiter { sender, work_entry }, class)) = self.next(&mut state, now) {
            if !sender.is_closed() {
                granted.push((sender, self.commit(&mut state, now, class, work_entry)));
            }
        }
        self.demand(&mut state, now);
        // A commitment that nobody receives takes the lock as it is dropped.
        drop(state);
        for (sender, commitment) in granted {
            let _ = sender.send(commitment);
        }
    }

    /// The client to give a place to, if there is a place.
    fn next(&self, state: &mut State, now: Instant) -> Option<(Waiter, Class)> {
        if state.committed >= self.config.load.high {
            return None;
        }
        if let Some(waiter) = state.authenticated.pop(now) {
            return Some((waiter, Class::Authenticated));
        }
        if state.unproven_committed < self.config.unproven_share()
            && let Some(waiter) = state.unproven.pop(now)
        {
            return Some((waiter, Class::Unproven));
        }
        if let Some(waiter) = state.solved.pop(now) {
            return Some((waiter, Class::Solved));
        }
        if self.config.puzzles == Puzzles::Auto && state.saturation.holds_to_share(now) {
            return None;
        }
        state.unproven.pop(now).map(|waiter| (waiter, Class::Unproven))
    }

    fn commit(
        self: &Arc<Self>,
        state: &mut State,
        now: Instant,
        class: Class,
        work_entry: Option<HistogramEntry>,
    ) -> Commitment {
        state.committed += 1;
        if class == Class::Unproven {
            state.unproven_committed += 1;
            state.saturation.on_unproven_admitted();
        }
        let sample = Sample {
            admitted: now,
            committed: state.committed,
            unproven: state.unproven_committed,
        };
        state.saturation.on_committed(sample);
        Commitment { scheduler: Arc::clone(self), class, work_entry, sample }
    }

    /// Reports the load, and returns the work to demand. Unproven clients that are queued or in a
    /// borrowed place are no part of the load, since harder puzzles would not deter them.
    fn demand(&self, state: &mut State, now: Instant) -> Option<Work> {
        let borrowed = state.unproven_committed.saturating_sub(self.config.unproven_share());
        let load = state.committed - borrowed + state.authenticated.len() + state.solved.len();
        let is_full = state.committed >= self.config.load.high || !state.unproven.is_empty();
        state.demand.update(now, load, is_full)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Among unproven clients, those whose source has the fewest waiting connections go first. Otherwise
/// a flood from one address would take their whole share.
fn rank(source_weight: usize) -> Work {
    Work::from_hashes(u64::MAX - source_weight as u64)
}
