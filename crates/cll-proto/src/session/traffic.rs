//! What the endpoint shares with the threads that seal and open a peer's frames without it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::cipher_state::{Session, nanos};

/// The use of an association, over all of its sessions.
#[derive(Default)]
pub(crate) struct Traffic {
    rx_bytes: AtomicU64,
    tx_bytes: AtomicU64,
    /// Monotonic, in nanoseconds.
    last_at: AtomicU64,
    uses_udp: AtomicBool,
}

impl Traffic {
    pub(crate) fn on_received(&self, now: Duration, bytes: usize) {
        self.rx_bytes.fetch_add(bytes as u64, Relaxed);
        self.touch(now);
    }

    pub(crate) fn on_sent(&self, now: Duration, bytes: usize) {
        self.tx_bytes.fetch_add(bytes as u64, Relaxed);
        self.touch(now);
    }

    pub(super) fn touch(&self, now: Duration) {
        self.last_at.store(nanos(now), Relaxed);
    }

    pub(super) fn last_at(&self) -> Duration {
        Duration::from_nanos(self.last_at.load(Relaxed))
    }

    /// The bytes received and sent.
    pub(super) fn bytes(&self) -> (u64, u64) {
        (self.rx_bytes.load(Relaxed), self.tx_bytes.load(Relaxed))
    }

    pub(crate) fn uses_udp(&self) -> bool {
        self.uses_udp.load(Relaxed)
    }

    pub(super) fn set_uses_udp(&self, uses_udp: bool) {
        self.uses_udp.store(uses_udp, Relaxed);
    }
}

/// A peer's current session, as another thread holds it.
pub(crate) struct SharedSession {
    pub(crate) session: Arc<Session>,
    pub(crate) traffic: Arc<Traffic>,
    /// The longest sealed frame that both links carry.
    pub(crate) max_frame_len: usize,
    /// Once the session has sealed this many frames, the endpoint has to begin a rekey.
    pub(crate) rekey_after_frames: u32,
}
