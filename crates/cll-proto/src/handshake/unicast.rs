//! The quiet way to a peer: a solicitation, and a unicast request to each host that answers.

use std::time::Duration;

use cll_pki::Mac;

use crate::timer::Retry;

/// Advertisements are not signed, so forged ones can take all of these places. Then the broadcast
/// request still reaches the true owner.
const MAX_CANDIDATES: usize = 8;

pub(super) struct UnicastTries {
    retry: Retry,
    /// The hosts that may be the target. The first `served` have had the request in this round.
    candidates: Vec<Mac>,
    served: usize,
}

impl UnicastTries {
    pub(super) fn new(start: Duration, candidates: impl Iterator<Item = Mac>) -> Self {
        let candidates: Vec<Mac> = candidates.take(MAX_CANDIDATES).collect();
        Self { retry: Retry::starting(start), served: candidates.len(), candidates }
    }

    pub(super) fn has_candidates(&self) -> bool {
        !self.candidates.is_empty()
    }

    pub(super) fn add_candidate(&mut self, mac: Mac) {
        if self.candidates.len() < MAX_CANDIDATES && !self.candidates.contains(&mac) {
            self.candidates.push(mac);
        }
    }

    /// Begins a round if one is due. Returns whether it is the first.
    pub(super) fn take_round(&mut self, now: Duration) -> Option<bool> {
        self.retry.take_due(now).then(|| self.served = 0)?;
        Some(self.retry.sent == 1)
    }

    pub(super) fn is_request_due(&self) -> bool {
        self.served < self.candidates.len()
    }

    /// The hosts that are to get the request now.
    pub(super) fn take_due(&mut self) -> Vec<Mac> {
        let from = std::mem::replace(&mut self.served, self.candidates.len());
        self.candidates[from..].to_vec()
    }

    pub(super) fn restart(&mut self, at: Duration) {
        (self.retry, self.served) = (Retry::starting(at), self.candidates.len());
    }

    pub(super) fn deadline(&self) -> Duration {
        self.retry.at
    }
}
