//! The thread that does the public-key work, so that sealed frames never wait for it.

use std::{
    io,
    sync::mpsc::{self, SyncSender},
    thread,
};

use cll_proto::{Endpoint, Job, Now, Outcome};

use super::mailbox::{Letter, Mailbox};

/// One runs and one waits. The rest stay with the endpoint, which decides their order.
const MAX_HANDED_OUT: usize = 2;

#[derive(Debug)]
pub(super) struct Worker {
    jobs: SyncSender<Job>,
    handed_out: usize,
}

impl Worker {
    pub(super) fn start(mailbox: Mailbox) -> io::Result<Self> {
        let (jobs, queue) = mpsc::sync_channel::<Job>(MAX_HANDED_OUT);
        let work = move || queue.iter().for_each(|job| mailbox.post(Letter::Outcome(job.run())));
        thread::Builder::new().name("handshakes".into()).spawn(work)?;
        Ok(Self { jobs, handed_out: 0 })
    }

    pub(super) fn take_jobs(&mut self, endpoint: &mut Endpoint) {
        while self.handed_out < MAX_HANDED_OUT
            && let Some(job) = endpoint.poll_job()
            && self.jobs.send(job).is_ok()
        {
            self.handed_out += 1;
        }
    }

    pub(super) fn return_outcome(&mut self, endpoint: &mut Endpoint, now: Now, outcome: Outcome) {
        self.handed_out -= 1;
        endpoint.handle_outcome(now, outcome);
    }
}
