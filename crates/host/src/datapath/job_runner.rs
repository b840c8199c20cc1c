//! Where public-key work runs: on a thread of its own, so that sealed frames do not wait for it.
//!
//! Waking that thread and being woken by it is a quarter of a handshake's time. So a daemon with
//! nothing else to do runs a few jobs in place.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

use cll_linux::Waker;
use cll_proto::{Endpoint, Guests, Job, Now, Outcome};

use super::budget::Budget;
use crate::{error::Error, threads::Supervisor};

/// One job runs and one waits. The rest stay with the endpoint, which decides their order.
const MAX_HANDED_OUT: usize = 2;

/// A puzzle is given up after this time, so that it cannot hold up other jobs on a slow CPU.
const MAX_PUZZLE_TIME: Duration = Duration::from_secs(1);

/// In each period, this many jobs may run in place, as long as only a few frames have passed.
const PERIOD: Duration = Duration::from_secs(1);
const MAX_IN_PLACE: usize = 3;
const QUIET_FRAMES: usize = 32;

#[derive(Debug)]
pub(super) struct JobRunner {
    jobs: SyncSender<Job>,
    /// Each with the CPU time that it took.
    outcomes: Receiver<(Outcome, Duration)>,
    handed_out: usize,
    inline_quota: InlineQuota,
    pub(super) budget: Budget,
}

impl JobRunner {
    pub(super) fn start(
        supervisor: &Supervisor,
        main_thread: Waker,
        cpu_percent: u8,
    ) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::sync_channel::<Job>(MAX_HANDED_OUT);
        let (finished, outcomes) = mpsc::sync_channel(MAX_HANDED_OUT);
        supervisor.spawn("handshakes", &[], move || {
            for job in queue {
                let _ = finished.send(run(job));
                main_thread.wake();
            }
        })?;
        Ok(Self {
            jobs,
            outcomes,
            handed_out: 0,
            inline_quota: InlineQuota::default(),
            budget: Budget::new(cpu_percent),
        })
    }

    /// Takes the endpoint's jobs, after `frames` more have passed. Returns whether one ran in
    /// place, so that the endpoint may have more to send.
    pub(super) fn take_jobs(
        &mut self,
        (host, guests): (&mut Endpoint, &mut Guests),
        now: Now,
        frames: usize,
    ) -> bool {
        self.inline_quota.record(now.monotonic, frames);
        while self.handed_out < MAX_HANDED_OUT
            && self.budget.wait(now.monotonic).is_none()
            && let Some(job) = guests.poll_job(host, now)
        {
            if self.handed_out == 0 && !job.is_slow() && self.inline_quota.take() {
                let (outcome, cpu) = run(job);
                self.budget.charge(now.monotonic, cpu);
                guests.handle_outcome(host, now, outcome);
                return true;
            }
            self.handed_out += usize::from(self.jobs.send(job).is_ok());
        }
        false
    }

    /// Gives the endpoint the outcomes of the jobs that the thread has finished.
    pub(super) fn return_outcomes(
        &mut self,
        (host, guests): (&mut Endpoint, &mut Guests),
        now: Now,
    ) {
        while self.handed_out > 0
            && let Ok((outcome, cpu)) = self.outcomes.try_recv()
        {
            self.handed_out -= 1;
            self.budget.charge(now.monotonic, cpu);
            guests.handle_outcome(host, now, outcome);
        }
    }
}

fn run(job: Job) -> (Outcome, Duration) {
    let (start, deadline) = (cll_linux::thread_cpu_time(), Instant::now() + MAX_PUZZLE_TIME);
    let outcome = job.run_while(move || Instant::now() < deadline);
    (outcome, cll_linux::thread_cpu_time() - start)
}

/// Whether a worker has the time to run a job itself.
#[derive(Debug, Default)]
struct InlineQuota {
    period_end: Duration,
    frames: usize,
    jobs_left: usize,
}

impl InlineQuota {
    fn record(&mut self, now: Duration, frames: usize) {
        if now >= self.period_end {
            let was_quiet = self.frames <= QUIET_FRAMES || now >= self.period_end + PERIOD;
            let jobs_left = if was_quiet { MAX_IN_PLACE } else { 0 };
            *self = Self { period_end: now + PERIOD, frames: 0, jobs_left };
        }
        self.frames = self.frames.saturating_add(frames);
    }

    fn take(&mut self) -> bool {
        let has_time = self.jobs_left > 0 && self.frames <= QUIET_FRAMES;
        self.jobs_left -= usize::from(has_time);
        has_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_jobs_run_in_place_and_none_beside_traffic() {
        let mut inline_quota = InlineQuota::default();
        let mut jobs = |second: u32, frames| {
            inline_quota.record(PERIOD * second, frames);
            (0..100).filter(|_| inline_quota.take()).count()
        };
        assert_eq!([jobs(1, 1), jobs(1, 1), jobs(2, 100), jobs(3, 1), jobs(4, 1)], [3, 0, 0, 0, 3]);
    }
}
