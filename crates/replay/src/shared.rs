//! A store with a time-out, and the policy for its outages.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use crate::{PuzzleId, ReplayStore, StoreError};

/// After a failure, the store is not asked for this long, so that requests do not each wait for it.
const RETRY_DELAY: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Why a verified solution is not accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// A replica has redeemed the puzzle already.
    #[error("the solution was used before")]
    Replayed,
    /// The store is slow or down, and [`SharedReplay::refuse_when_down`] is set.
    #[error("the replay store does not answer")]
    StoreDown,
}

/// Replay protection across replicas, on top of each replica's own memory. Clones share all state.
#[derive(Clone)]
pub struct SharedReplay {
    store: Arc<dyn ReplayStore>,
    timeout: Duration,
    refuse_when_down: bool,
    health: Arc<Mutex<Health>>,
}

#[derive(Debug, Default)]
struct Health {
    /// While the store is down, when to ask it again.
    retry_at: Option<Instant>,
    last_warning: Option<Instant>,
    /// Whether a warning was logged, and the recovery after it not yet.
    outage_is_logged: bool,
    failures: u64,
}

impl SharedReplay {
    /// Waits for `store` for 250 ms. While the store is slow or down, it warns through `tracing`
    /// and accepts what the replica's own memory has accepted.
    pub fn new(store: impl ReplayStore) -> Self {
        Self {
            store: Arc::new(store),
            timeout: Duration::from_millis(250),
            refuse_when_down: false,
            health: Arc::default(),
        }
    }

    /// Sets how long the store may take before it counts as down.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets whether every solution is refused while the store is down.
    #[must_use]
    pub fn refuse_when_down(self, refuse_when_down: bool) -> Self {
        Self { refuse_when_down, ..self }
    }

    /// Records a puzzle whose solution has verified, unless a replica has done so already.
    ///
    /// `retention` must outlast the time in which any replica would accept the solution.
    pub async fn redeem(&self, id: PuzzleId, retention: Duration) -> Result<(), Rejection> {
        if self.is_worth_asking() {
            let answer = timeout(self.timeout, self.store.insert(id, retention)).await;
            let too_slow = |_| Err(format!("no answer within {:?}", self.timeout).into());
            match answer.unwrap_or_else(too_slow) {
                Ok(is_new) => {
                    self.note_success();
                    return if is_new { Ok(()) } else { Err(Rejection::Replayed) };
                }
                Err(error) => self.note_failure(&error),
            }
        }
        self.health().failures += 1;
        if self.refuse_when_down { Err(Rejection::StoreDown) } else { Ok(()) }
    }

    /// How many solutions the store has not judged, because it was slow or down.
    pub fn failures(&self) -> u64 {
        self.health().failures
    }

    /// During an outage, lets one caller in each [`RETRY_DELAY`] try the store.
    fn is_worth_asking(&self) -> bool {
        let (now, mut health) = (Instant::now(), self.health());
        health.retry_at.as_mut().is_none_or(|retry_at| {
            let is_due = *retry_at <= now;
            if is_due {
                *retry_at = now + RETRY_DELAY;
            }
            is_due
        })
    }

    fn note_success(&self) {
        let mut health = self.health();
        health.retry_at = None;
        if std::mem::take(&mut health.outage_is_logged) {
            drop(health);
            tracing::info!("the replay store answers again");
        }
    }

    fn note_failure(&self, error: &StoreError) {
        let (now, mut health) = (Instant::now(), self.health());
        health.retry_at = Some(now + RETRY_DELAY);
        if health.last_warning.is_some_and(|last| now - last < WARNING_INTERVAL) {
            return;
        }
        (health.last_warning, health.outage_is_logged) = (Some(now), true);
        drop(health);
        let effect = match self.refuse_when_down {
            true => "every solution is refused",
            false => "each replica may accept a solution once",
        };
        tracing::warn!("the replay store failed: {error}; until it answers, {effect}");
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// The store is only ever called through `&self`, and a panic in it leaves `health` whole. These keep
// the settings that hold a `SharedReplay` usable with `catch_unwind`.
impl std::panic::UnwindSafe for SharedReplay {}
impl std::panic::RefUnwindSafe for SharedReplay {}

impl fmt::Debug for SharedReplay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedReplay")
            .field("timeout", &self.timeout)
            .field("refuse_when_down", &self.refuse_when_down)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use tokio::time::sleep;

    use super::*;
    use crate::Insertion;

    /// Knows every id, and takes as many seconds to say so as it is told.
    struct SlowStore(Arc<AtomicU64>);

    impl ReplayStore for SlowStore {
        fn insert(&self, _: PuzzleId, _: Duration) -> Insertion<'_> {
            Box::pin(async {
                sleep(Duration::from_secs(self.0.load(Relaxed))).await;
                Ok(false)
            })
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_store_delays_one_request_a_second_and_is_used_again_when_it_recovers() {
        for (refuse, while_down) in [(false, Ok(())), (true, Err(Rejection::StoreDown))] {
            let delay = Arc::new(AtomicU64::new(60));
            let replay = SharedReplay::new(SlowStore(Arc::clone(&delay))).refuse_when_down(refuse);
            let redeem = || replay.redeem([1; 16], RETRY_DELAY);
            let start = Instant::now();
            for _ in 0..10 {
                assert_eq!(redeem().await, while_down);
            }
            assert_eq!((start.elapsed().as_millis(), replay.failures()), (250, 10));

            delay.store(0, Relaxed);
            sleep(RETRY_DELAY).await;
            assert_eq!([redeem().await, redeem().await], [Err(Rejection::Replayed); 2]);
            assert_eq!(replay.failures(), 10);
        }
    }
}
