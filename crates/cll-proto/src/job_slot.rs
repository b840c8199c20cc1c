//! Keeps one job of a kind in flight, even with a driver that drops jobs.

use std::sync::{Arc, Weak};

/// Busy for as long as its [`JobGuard`] exists, so a job that is dropped frees the slot too.
#[derive(Debug, Default)]
pub(crate) struct JobSlot(Weak<()>);

/// Travels in a job, and then in its outcome.
pub(crate) struct JobGuard {
    _count: Arc<()>,
}

impl JobSlot {
    pub(crate) fn is_busy(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub(crate) fn occupy(&mut self) -> JobGuard {
        let count = Arc::new(());
        self.0 = Arc::downgrade(&count);
        JobGuard { _count: count }
    }
}
