//! Tells other threads that the verdicts which they have cached may no longer hold.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

#[derive(Debug, Default)]
pub(crate) struct Generation(Arc<AtomicU64>);

impl Generation {
    pub(crate) fn advance(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn stamp(&self) -> Stamp {
        Stamp { current: Arc::clone(&self.0), taken_at: self.0.load(Relaxed) }
    }
}

/// The generation in which something was cached.
pub(crate) struct Stamp {
    current: Arc<AtomicU64>,
    taken_at: u64,
}

impl Stamp {
    pub(crate) fn is_current(&self) -> bool {
        self.current.load(Relaxed) == self.taken_at
    }
}
