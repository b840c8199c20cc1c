//! Where public-key work runs: on a thread of its own, so that sealed frames do not wait for it.
//!
//! Waking that thread and being woken by it is a quarter of a handshake's time. So a daemon with
//! nothing else to do runs a few jobs in place.

use std::{
    sync::mpsc::{self, SyncSender},
    time::Duration,
};

use cll_proto::{Endpoint, Job, Now, Outcome};

use super::budget::Budget;
use crate::{
    Error,
    daemon::mailbox::{Letter, Mailbox},
    threads,
};

/// One runs and one waits. The rest stay with the endpoint, which decides their order.
const MAX_HANDED_OUT: usize = 2;

/// In each period, this many jobs may run in place, as long as only a few frames have passed.
const PERIOD: Duration = Duration::from_secs(1);
const MAX_IN_PLACE: usize = 3;
const QUIET_FRAMES: usize = 32;

#[derive(Debug)]
pub(crate) struct JobRunner {
    jobs: SyncSender<Job>,
    handed_out: usize,
    leisure: Leisure,
    pub(crate) budget: Budget,
}

impl JobRunner {
    pub(crate) fn start(mailbox: Mailbox, cpu_percent: u8) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::sync_channel::<Job>(MAX_HANDED_OUT);
        let work = move || {
            queue
                .iter()
                .map(run)
                .for_each(|(outcome, cpu)| mailbox.post(Letter::Outcome(outcome, cpu)))
        };
        threads::spawn("handshakes", &[], work)?;
        Ok(Self {
            jobs,
            handed_out: 0,
            leisure: Leisure::default(),
            budget: Budget::new(cpu_percent),
        })
    }

    /// Takes the endpoint's jobs, after `frames` more have passed. Returns whether one ran in
    /// place, so that the endpoint may have more to send.
    pub(crate) fn take_jobs(&mut self, endpoint: &mut Endpoint, now: Now, frames: usize) -> bool {
        self.leisure.record(now.monotonic, frames);
        while self.handed_out < MAX_HANDED_OUT
            && self.budget.wait(now.monotonic).is_none()
            && let Some(job) = endpoint.poll_job(now)
        {
            if self.handed_out == 0 && !job.is_slow() && self.leisure.take() {
                let (outcome, cpu) = run(job);
                self.budget.charge(now.monotonic, cpu);
                endpoint.handle_outcome(now, outcome);
                return true;
            }
            self.handed_out += usize::from(self.jobs.send(job).is_ok());
        }
        false
    }

    pub(crate) fn return_outcome(
        &mut self,
        endpoint: &mut Endpoint,
        now: Now,
        outcome: Outcome,
        cpu: Duration,
    ) {
        self.handed_out -= 1;
        self.budget.charge(now.monotonic, cpu);
        endpoint.handle_outcome(now, outcome);
    }
}

fn run(job: Job) -> (Outcome, Duration) {
    let start = cll_linux::thread_cpu_time();
    (job.run(), cll_linux::thread_cpu_time() - start)
}

/// Whether the data loop has time to spare.
#[derive(Debug, Default)]
struct Leisure {
    period_end: Duration,
    frames: usize,
    jobs_left: usize,
}

impl Leisure {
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
        let mut leisure = Leisure::default();
        let mut jobs = |second: u32, frames| {
            leisure.record(PERIOD * second, frames);
            (0..100).filter(|_| leisure.take()).count()
        };
        assert_eq!([jobs(1, 1), jobs(1, 1), jobs(2, 100), jobs(3, 1), jobs(4, 1)], [3, 0, 0, 0, 3]);
    }
}
