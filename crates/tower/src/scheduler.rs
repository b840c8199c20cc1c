//! Limits the requests in progress, queues the others by their work, and sets the work to demand.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use cll_puzzles::{
    Work,
    admission::{Governor, Queue},
};
use tokio::{sync::oneshot, time::timeout};

use crate::{Config, ConfigError, Refusal};

/// Counts a request as in progress, until this is dropped.
#[derive(Debug)]
pub(crate) struct Permit(Option<Arc<Scheduler>>);

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(scheduler) = self.0.take() {
            scheduler.release();
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    pub(crate) running: usize,
    pub(crate) queued: usize,
    /// The work that the load calls for, if any.
    pub(crate) work: Option<Work>,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    concurrency: usize,
    queue_timeout: Duration,
    state: Mutex<State>,
}

/// The queue is empty unless `running` is at the limit.
#[derive(Debug)]
struct State {
    running: usize,
    queue: Queue<oneshot::Sender<Permit>>,
    governor: Governor,
}

impl Scheduler {
    pub(crate) fn new(config: &Config) -> Result<Arc<Self>, ConfigError> {
        let &Config { concurrency, max_queued, queue_timeout, .. } = config;
        let queue = Queue::new(max_queued, queue_timeout).map_err(ConfigError::new)?;
        let governor = Governor::new(config.governor()).map_err(ConfigError::new)?;
        let state = State { running: 0, queue, governor };
        Ok(Arc::new(Self { concurrency, queue_timeout, state: Mutex::new(state) }))
    }

    pub(crate) fn load(&self) -> Load {
        let mut state = self.lock();
        let work = self.report_load(&mut state);
        Load { running: state.running, queued: state.queue.len(), work }
    }

    /// Waits for the turn of a request that has proven `work`.
    pub(crate) async fn acquire(self: &Arc<Self>, work: Work) -> Result<Permit, Refusal> {
        let turn = {
            let mut state = self.lock();
            if state.running < self.concurrency {
                state.running += 1;
                self.report_load(&mut state);
                return Ok(Permit(Some(Arc::clone(self))));
            }
            let (sender, turn) = oneshot::channel();
            state.queue.push(now(), work, sender);
            self.report_load(&mut state);
            turn
        };
        timeout(self.queue_timeout, turn).await.ok().and_then(Result::ok).ok_or(Refusal::Busy)
    }

    /// Hands the place on to the next request that still waits, or else frees it.
    fn release(self: Arc<Self>) {
        loop {
            let mut state = self.lock();
            let next = if state.queue.is_empty() { None } else { state.queue.pop(now()) };
            state.running -= usize::from(next.is_none());
            self.report_load(&mut state);
            // A permit that is sent and never received takes the lock as it is dropped.
            drop(state);
            match next.map(|sender| sender.send(Permit(Some(Arc::clone(&self))))) {
                Some(Err(mut unwanted)) => unwanted.0 = None,
                _ => return,
            }
        }
    }

    /// Puzzles start when every place is taken. They get harder only while requests that have done
    /// the demanded work must wait: harder puzzles would not deter passes, or a stock of old
    /// solutions.
    fn report_load(&self, state: &mut State) -> Option<Work> {
        let (demand, is_full) = (state.governor.demand(), state.running == self.concurrency);
        if demand.is_none() && !is_full {
            return None;
        }
        let solvers_wait = demand.is_some() && state.queue.most_work() >= demand;
        let load = state.running - usize::from(is_full && !solvers_wait);
        let now = now();
        match state.governor.update_sustained(now, load) {
            None if is_full => state.governor.update(now, self.concurrency),
            demand => demand,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The time on tokio's clock, which the time-outs use too, and which a test can pause.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
