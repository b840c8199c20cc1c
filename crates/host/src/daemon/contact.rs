//! Whether any certified host has answered since the link came up.
//!
//! The table of peers cannot tell: it keeps its sessions when a laptop moves to another network.

use std::{collections::HashMap, time::Duration};

use cll_pki::Mac;
use cll_proto::{DropReason, Endpoint, Now, PeerStatus};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Contact {
    /// A certified host has completed a handshake, or sent a sealed frame.
    Made,
    /// Handshakes have timed out, and no other contact has been made.
    Failed,
    Untried,
}

/// The endpoint's counters when the link came up.
#[derive(Debug, Default)]
pub(super) struct Baseline {
    taken_at: Duration,
    received_bytes: HashMap<Mac, u64>,
    timeouts: u64,
}

impl Baseline {
    pub(super) fn take(endpoint: &Endpoint, now: Now) -> Self {
        let received_bytes = endpoint.peers(now).map(|peer| (peer.mac, peer.rx_bytes)).collect();
        Self { taken_at: now.monotonic, received_bytes, timeouts: timeouts(endpoint) }
    }

    pub(super) fn contact<'a>(
        &self,
        endpoint: &Endpoint,
        mut peers: impl Iterator<Item = &'a PeerStatus>,
        now: Now,
    ) -> Contact {
        let has_answered = |peer: &PeerStatus| {
            peer.rx_bytes > self.received_bytes.get(&peer.mac).copied().unwrap_or(0)
                || peer.key_age.is_some_and(|age| self.taken_at + age < now.monotonic)
        };
        if peers.any(has_answered) {
            Contact::Made
        } else if timeouts(endpoint) > self.timeouts {
            Contact::Failed
        } else {
            Contact::Untried
        }
    }
}

fn timeouts(endpoint: &Endpoint) -> u64 {
    endpoint.drops().get(DropReason::HandshakeTimeout)
}
