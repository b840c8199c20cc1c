//! The endpoint and what serves it: all that the workers share.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use cll_linux::Waker;
use cll_proto::{
    Endpoint, Event, Guests, HEADROOM, Now, OVERHEAD,
    fast_path::{Deferred, FastPath},
};

use super::{
    event_log::EventLog,
    failures::Failures,
    group_sets::GroupSets,
    job_runner::JobRunner,
    pause::{Pause, PauseEnd},
};
use crate::{
    error::Error,
    folder::{
        saved_state::{self, GuestStates},
        state::StateFolder,
    },
    threads::Supervisor,
};

/// `poll` does not count suspend, so after one the timers are at most this late.
const MAX_SLEEP: Duration = Duration::from_secs(1);

pub(crate) fn read_clocks() -> Now {
    Now::new(cll_linux::since_boot(), SystemTime::now())
}

/// Where the endpoint's changes go.
pub(crate) struct Sinks {
    pub(crate) state: StateFolder,
    pub(crate) groups: GroupSets,
    /// Called when a site policy or a revocation list has come. It must not block.
    pub(crate) on_site_news: Box<dyn Fn() + Send>,
}

impl fmt::Debug for Sinks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sinks").finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) endpoint: Endpoint,
    pub(crate) guests: Guests,
    /// The latest time that any worker has read, so that the endpoint's time never goes back.
    pub(crate) now: Now,
    /// Only one worker sends a burst, or the interface's queue would grow with their number.
    pub(super) has_bursting_worker: bool,
    jobs: JobRunner,
    event_log: EventLog,
    failures: Failures,
    sinks: Sinks,
    pause: Option<Pause>,
}

impl Engine {
    /// `main_thread` is woken whenever public-key work has finished.
    pub(crate) fn start(
        (endpoint, guests): (Endpoint, Guests),
        sinks: Sinks,
        cpu_percent: u8,
        supervisor: &Supervisor,
        main_thread: Waker,
    ) -> Result<Self, Error> {
        Ok(Self {
            endpoint,
            guests,
            now: read_clocks(),
            has_bursting_worker: false,
            jobs: JobRunner::start(supervisor, main_thread, cpu_percent)?,
            event_log: EventLog::start(supervisor)?,
            failures: Failures::default(),
            sinks,
            pause: None,
        })
    }

    pub(crate) fn set_time(&mut self, now: Now) {
        if now.monotonic >= self.now.monotonic {
            self.now = now;
        }
    }

    /// Takes the results of public-key work, and runs the timers.
    pub(super) fn begin_round(&mut self) {
        self.jobs.return_outcomes((&mut self.endpoint, &mut self.guests), self.now);
        self.guests.handle_timeout(&mut self.endpoint, self.now);
        self.take_events();
        if let Some(pause) = self.pause.as_mut().filter(|pause| pause.is_on()) {
            pause.probe(&mut self.endpoint, self.now);
        }
    }

    /// Handles what these `frames` have caused. Returns whether the endpoint may have more to send.
    pub(super) fn end_round(&mut self, frames: usize) -> bool {
        let worked = self.jobs.take_jobs((&mut self.endpoint, &mut self.guests), self.now, frames);
        self.take_events();
        if let Some(saved) = self.endpoint.poll_saved_state(self.now) {
            self.save(saved);
        }
        worked
    }

    fn save(&self, host_state: Vec<u8>) {
        saved_state::save_endpoint(&self.sinks.state, host_state);
        GuestStates::save(&self.sinks.state, self.guests.saved_states(self.now));
    }

    /// How long a worker without frames may sleep.
    pub(super) fn due_in(&self) -> Duration {
        let now = self.now.monotonic;
        let timer = self.guests.poll_timeout(&self.endpoint).map(|at| at.saturating_sub(now));
        timer.into_iter().chain(self.jobs.budget.wait(now)).fold(MAX_SLEEP, Duration::min)
    }

    /// Takes a CLL frame that a fast path has left to the endpoint.
    pub(super) fn open<'a>(&mut self, deferred: Deferred<'a, '_>) -> Option<&'a [u8]> {
        if let Some(pause) = &mut self.pause {
            pause.note_cll_frame(deferred.frame());
        }
        self.guests.handle_deferred(&mut self.endpoint, self.now, deferred)
    }

    /// Lets `fast_path` seal `frame`, if the endpoint would.
    pub(super) fn share(&mut self, fast_path: &mut FastPath, frame: &[u8]) {
        if self.pause.is_none() {
            self.guests.share(&mut self.endpoint, self.now, fast_path, frame);
        }
    }

    /// Takes any other frame from the wire.
    pub(super) fn admit<'a>(&mut self, frame: &'a mut [u8]) -> Option<&'a [u8]> {
        match &self.pause {
            None => self.guests.handle_inbound(&mut self.endpoint, self.now, frame),
            Some(pause) => pause.lets_in(self.endpoint.credentials(), frame).then_some(frame),
        }
    }

    /// Takes a frame from the host, as [`Endpoint::handle_outbound`] does. Once a certified host has
    /// ended a pause, nothing is sent until the link monitor has followed up.
    pub(super) fn seal(&mut self, buffer: &mut [u8], len: usize) -> Option<usize> {
        let Some(pause) = &self.pause else {
            return self.guests.handle_outbound(&mut self.endpoint, self.now, buffer, len);
        };
        let frame = buffer.get(..len + OVERHEAD).map(|room| &room[HEADROOM..][..len])?;
        pause.lets_out(self.endpoint.credentials(), frame).then(|| {
            buffer.copy_within(HEADROOM..HEADROOM + len, 0);
            len
        })
    }

    /// This comes before any frame is delivered, so that a firewall knows its sender's groups.
    pub(super) fn take_events(&mut self) {
        let is_paused = self.pause.is_some();
        self.sinks.groups.follow(&mut self.endpoint, is_paused);
        while let Some(event) = self.endpoint.poll_event() {
            match (&event, &self.pause) {
                (Event::Revoked { .. }, _) => {
                    saved_state::save_revocations(&self.sinks.state, &self.endpoint);
                    (self.sinks.on_site_news)();
                }
                (Event::Policy { .. }, _) => (self.sinks.on_site_news)(),
                (Event::Established { name, .. }, Some(pause)) => pause.end(name),
                _ => {}
            }
            self.event_log.write(self.now.monotonic, None, &event);
            self.failures.note(self.now.monotonic, event);
        }
        while let Some((guest, event)) = self.guests.poll_event() {
            self.event_log.write(self.now.monotonic, Some(guest), &event);
            if matches!(event, Event::Refused { .. }) {
                self.failures.note(self.now.monotonic, event);
            }
        }
    }

    /// Passes plaintext from now on. All keys are forgotten, so that only a fresh handshake can end
    /// the pause, and no recording.
    pub(crate) fn pause(&mut self, end: PauseEnd) {
        self.take_events();
        self.endpoint.close(self.now);
        self.sinks.groups.follow(&mut self.endpoint, true);
        self.pause = Some(Pause::new(end, self.failures.former_peers()));
    }

    pub(crate) fn resume(&mut self) {
        self.pause = None;
    }

    /// Whether frames that are not CLL's have to get round the guard.
    pub(crate) fn has_plaintext(&self) -> bool {
        self.pause.is_some() || self.endpoint.config().has_plaintext()
    }

    /// Queues a farewell to each peer, and saves the endpoint's state.
    pub(crate) fn close(&mut self) {
        self.take_events();
        self.guests.close(&mut self.endpoint, self.now);
        self.sinks.groups.follow(&mut self.endpoint, true);
        self.save(self.endpoint.saved_state(self.now));
    }

    pub(crate) fn set_cpu_percent(&mut self, percent: u8) {
        self.jobs.budget.set_percent(percent);
    }

    /// The CPU time of all public-key work so far.
    pub(crate) fn cpu_time(&self) -> Duration {
        self.jobs.budget.spent()
    }

    pub(crate) fn failures(&self) -> &Failures {
        &self.failures
    }
}
