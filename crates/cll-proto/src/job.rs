//! All public-key work. It is handed to the driver, so that it need never delay a sealed frame.

use std::{fmt, sync::Arc};

use cll_pki::Mac;

use crate::{broadcast, dhcp, flood, handshake, identity::LocalIdentity, revocation};

/// Work that takes a while. Run it on any thread, and give the result to
/// [`Endpoint::handle_outcome`](crate::Endpoint::handle_outcome).
///
/// Dropping a job or its outcome loses only the frames that the job was for.
#[must_use]
pub struct Job {
    pub(crate) local: Arc<LocalIdentity>,
    pub(crate) task: Task,
    /// The MAC and number of the guest whose job it is.
    pub(crate) guest: Option<(Mac, u64)>,
}

/// The result of a [`Job`].
#[must_use]
pub struct Outcome {
    pub(crate) done: Box<Done>,
    pub(crate) guest: Option<(Mac, u64)>,
}

pub(crate) enum Task {
    Handshake(handshake::Job),
    Flood(flood::Job),
    Broadcast(broadcast::Job),
    Dhcp(dhcp::Job),
    Revocation(revocation::Job),
}

#[expect(clippy::large_enum_variant, reason = "`Outcome` boxes it")]
pub(crate) enum Done {
    Handshake(handshake::Outcome),
    Flood(flood::Outcome),
    Broadcast(broadcast::Outcome),
    Dhcp(dhcp::Outcome),
    Revocation(revocation::Outcome),
}

impl Job {
    /// Whether the job is a puzzle or a revocation list, which can take about a second.
    pub fn is_slow(&self) -> bool {
        matches!(self.task, Task::Flood(flood::Job::Solve(..)) | Task::Revocation(_))
    }

    /// Does the work. A puzzle is given up after 16 times its expected work.
    pub fn run(self) -> Outcome {
        self.run_while(|| true)
    }

    /// Does the work, but also gives a puzzle up once `may_continue` returns false. This is how a
    /// driver on a slow CPU sets a time limit, for a job reads no clock.
    pub fn run_while(self, may_continue: impl Fn() -> bool + Send + Sync + 'static) -> Outcome {
        let local = &*self.local;
        let done = Box::new(match self.task {
            Task::Handshake(job) => Done::Handshake(job.run(local)),
            Task::Flood(job) => Done::Flood(job.run(local.credentials.mac, may_continue)),
            Task::Broadcast(job) => Done::Broadcast(job.run(local)),
            Task::Dhcp(job) => Done::Dhcp(job.run(local)),
            Task::Revocation(job) => Done::Revocation(job.run(&local.credentials.trust)),
        });
        Outcome { done, guest: self.guest }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").finish_non_exhaustive()
    }
}
