//! The queue of handshake jobs, and the key shares that are computed ahead.

use std::collections::VecDeque;

use super::exchange::{Job, Proposal};
use crate::{
    DropReason, context::Context, drops::Result, flood::Backlog, job_slot::JobSlot,
    session::KeyShare, wire::handshake::Parameters,
};

const MAX_JOBS: usize = 1024;
/// Anyone can ask for a verification, so verifications alone cannot fill the queue.
const MAX_VERIFICATIONS: usize = 256;
/// This many verifications stay queued when an attack is detected.
const KEPT_AT_ONSET: usize = 12;
const SHARE_BATCH: usize = 8;

pub(super) struct JobQueue {
    jobs: VecDeque<Job>,
    verifications: usize,
    shares: Vec<KeyShare>,
    precomputing: JobSlot,
    last_key_id: u32,
}

impl JobQueue {
    pub(super) fn new(cx: &mut Context) -> Self {
        // Key ids start at random, so that after a restart old frames do not name new keys.
        let last_key_id = u32::from_be_bytes(cx.random());
        let (jobs, shares, precomputing) = Default::default();
        Self { jobs, verifications: 0, shares, precomputing, last_key_id }
    }

    pub(super) fn push(&mut self, job: Job) -> Result {
        let verifications = self.verifications + usize::from(job.received().is_some());
        if self.jobs.len() == MAX_JOBS || verifications > MAX_VERIFICATIONS {
            return Err(DropReason::Busy);
        }
        self.verifications = verifications;
        self.jobs.push_back(job);
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front()?;
        self.verifications -= usize::from(job.received().is_some());
        Some(job)
    }

    /// Our side of a new handshake.
    pub(super) fn propose(&mut self, cx: &mut Context) -> Proposal {
        self.last_key_id = self.last_key_id.wrapping_add(1);
        let parameters = Parameters {
            key_share: [0; 32],
            key_id: self.last_key_id,
            ciphers: cx.config().cipher_offer(),
            lifetime_secs: cx.config().rekey_after.as_secs() as u32,
        };
        Proposal { parameters, share: self.shares.pop().unwrap_or_else(|| random_share(cx)) }
    }

    pub(super) fn next_precomputation(&mut self, cx: &mut Context) -> Option<Job> {
        (!self.precomputing.is_busy() && self.shares.len() < SHARE_BATCH / 2).then(|| {
            let shares = (0..SHARE_BATCH).map(|_| random_share(cx)).collect();
            Job::Precompute(shares, self.precomputing.occupy())
        })
    }

    pub(super) fn add_shares(&mut self, shares: Vec<KeyShare>) {
        self.shares.extend(shares);
    }
}

impl Backlog for JobQueue {
    fn len(&self) -> usize {
        self.verifications
    }

    fn contains(&self, message: &[u8]) -> bool {
        self.jobs.iter().any(|job| job.received() == Some(message))
    }

    fn shed(&mut self) -> usize {
        let mut kept = 0..KEPT_AT_ONSET;
        self.jobs.retain(|job| job.received().is_none() || kept.next().is_some());
        let shed = self.verifications.saturating_sub(KEPT_AT_ONSET);
        self.verifications -= shed;
        shed
    }
}

fn random_share(cx: &mut Context) -> KeyShare {
    KeyShare::random(&mut |seed| cx.fill_random(seed))
}
