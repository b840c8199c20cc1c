//! The endpoint and what serves it: all that the lanes share.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use cll_proto::{Endpoint, Event, Now};

use super::{event_log::EventLog, failures::Failures, job_runner::JobRunner};
use crate::{
    folder::{saved_state, state::State},
    threads::lock,
};

/// `poll` does not count suspend, so after one the timers are at most this late.
const MAX_SLEEP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) endpoint: Endpoint,
    pub(crate) jobs: JobRunner,
    pub(crate) event_log: EventLog,
    pub(crate) failures: Failures,
    pub(crate) state: State,
    /// Only one sends a burst, or the interface's queue would grow with their number.
    pub(crate) has_bursting_lane: bool,
    /// The latest that any lane has read, so that the endpoint's time never goes back.
    pub(crate) now: Now,
}

impl Engine {
    /// Runs the timers.
    pub(crate) fn begin_round(&mut self, now: Now) {
        if now.monotonic >= self.now.monotonic {
            self.now = now;
        }
        self.endpoint.handle_timeout(self.now);
        self.take_events();
    }

    /// Sees to what these frames caused. Returns whether the endpoint may have more to send.
    pub(crate) fn end_round(&mut self, frames: usize) -> bool {
        let worked = self.jobs.take_jobs(&mut self.endpoint, self.now, frames);
        self.take_events();
        if let Some(memory) = self.endpoint.poll_memory(self.now) {
            saved_state::save_memory(&self.state, memory);
        }
        worked
    }

    /// How long a lane without frames may sleep.
    pub(crate) fn due_in(&self) -> Duration {
        let now = self.now.monotonic;
        let timer = self.endpoint.poll_timeout().map(|at| at.saturating_sub(now));
        timer.into_iter().chain(self.jobs.budget.wait(now)).fold(MAX_SLEEP, Duration::min)
    }

    pub(crate) fn take_events(&mut self) {
        while let Some(event) = self.endpoint.poll_event() {
            if matches!(event, Event::Revoked { .. }) {
                saved_state::save_revocations(&self.state, &self.endpoint);
            }
            self.event_log.write(self.now.monotonic, &event);
            self.failures.note(self.now.monotonic, event);
        }
    }
}

/// A lane's way to the engine for one round.
pub(crate) enum Access<'a> {
    /// The only lane takes no lock for each frame.
    Sole(MutexGuard<'a, Engine>),
    /// Lanes take turns to seal and open. The kernel's work, which is most, runs side by side.
    Shared(&'a Mutex<Engine>),
}

impl Access<'_> {
    pub(crate) fn with<T>(&mut self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let mut turn;
        work(match self {
            Self::Sole(engine) => engine,
            Self::Shared(engine) => {
                turn = lock(engine);
                &mut turn
            }
        })
    }
}
