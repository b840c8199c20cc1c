//! One revocation list, on its way from one peer in chunks.

use std::time::Duration;

use cll_pki::Mac;

use crate::{
    DropReason,
    drops::Result,
    job_slot::{JobGuard, JobSlot},
    wire::revocation::{Chunk, Fetch, ListVersion},
};

/// After this, the same list is also fetched from another peer, in case the first only stalls.
const HEAD_START: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(50);
const MAX_SILENCE: Duration = Duration::from_secs(1);
const MAX_TIME: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Download {
    from: Mac,
    version: ListVersion,
    started_at: Duration,
    chunk_len: u16,
    /// Grows as chunks come, so that a peer must send what it makes us hold.
    bytes: Vec<u8>,
    have: Vec<bool>,
    /// The first chunk of the last Fetch, and a bit for each of its chunks that has not come.
    awaited: (usize, u64),
    heard_at: Duration,
    retry_at: Duration,
    /// Set once the whole list has gone to a job.
    verifying: Option<JobSlot>,
}

impl Download {
    pub(crate) fn new(now: Duration, from: Mac, version: ListVersion, chunk_len: u16) -> Self {
        Self {
            from,
            version,
            started_at: now,
            chunk_len,
            bytes: Vec::new(),
            have: vec![false; version.len.div_ceil(chunk_len.into()) as usize],
            awaited: (0, 0),
            heard_at: now,
            retry_at: now,
            verifying: None,
        }
    }

    pub(crate) fn source(&self) -> (Mac, ListVersion) {
        (self.from, self.version)
    }

    /// Whether this download keeps us from fetching `version` from `peer`.
    pub(crate) fn blocks(&self, now: Duration, peer: Mac, version: ListVersion) -> bool {
        self.from == peer || self.version == version && now < self.started_at + HEAD_START
    }

    pub(crate) fn deadline(&self) -> Duration {
        self.retry_at
    }

    pub(crate) fn has_failed(&self, now: Duration) -> bool {
        let timeout = (self.heard_at + MAX_SILENCE).min(self.started_at + MAX_TIME);
        match &self.verifying {
            Some(job) => !job.is_busy(),
            None => !self.is_complete() && now >= timeout,
        }
    }

    fn is_complete(&self) -> bool {
        self.have.iter().all(|&have| have)
    }

    /// What to ask for, if it is time and anything is missing.
    pub(crate) fn next_fetch(&mut self, now: Duration) -> Option<Fetch> {
        let first = self.have.iter().position(|have| !have).filter(|_| now >= self.retry_at)?;
        let window = self.have[first..].iter().take(64).enumerate();
        let wanted = window.map(|(offset, have)| u64::from(!have) << offset).sum();
        (self.awaited, self.retry_at) = ((first, wanted), now + RETRY);
        Some(Fetch {
            version: self.version,
            chunk_len: self.chunk_len,
            first: first as u32,
            wanted,
        })
    }

    pub(crate) fn add(&mut self, now: Duration, chunk: Chunk<'_>) -> Result {
        let (index, (first, wanted)) = (chunk.index as usize, &mut self.awaited);
        let bit = index.checked_sub(*first).filter(|&offset| offset < 64).map(|offset| 1 << offset);
        let bit = bit.filter(|bit| *wanted & bit != 0).ok_or(DropReason::Replay)?;
        let start = index * usize::from(self.chunk_len);
        let end = (start + usize::from(self.chunk_len)).min(self.version.len as usize);
        if chunk.bytes.len() != end - start {
            return Err(DropReason::Malformed);
        }
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[start..end].copy_from_slice(chunk.bytes);
        (self.have[index], self.heard_at) = (true, now);
        *wanted &= !bit;
        if *wanted == 0 {
            self.retry_at = now;
        }
        Ok(())
    }

    /// Gives the whole list to a job, once.
    pub(crate) fn take_bytes(&mut self) -> Option<(Vec<u8>, JobGuard)> {
        let is_ready = self.verifying.is_none() && self.awaited.1 == 0 && self.is_complete();
        is_ready.then(|| {
            (std::mem::take(&mut self.bytes), self.verifying.insert(JobSlot::default()).occupy())
        })
    }
}
