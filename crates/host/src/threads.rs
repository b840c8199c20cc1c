//! The daemon's threads. Each keeps only the capabilities that its job needs, and a failure in any
//! of them ends the daemon.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread::{self, JoinHandle},
};

use cll_linux::{
    Waker,
    confine::{self, Capability},
};
use tracing::warn;

use crate::error::Error;

/// Starts the daemon's threads, and tells the main thread when one has failed. A daemon that went
/// on without one of them would look well, and no service manager would restart it.
#[derive(Debug, Clone)]
pub(crate) struct Supervisor {
    failure: Arc<OnceLock<String>>,
    main_thread: Waker,
}

impl Supervisor {
    pub(crate) fn new(main_thread: Waker) -> Self {
        Self { failure: Arc::default(), main_thread }
    }

    /// Starts a thread that keeps only these of the caller's capabilities, and returns once it has
    /// dropped the others.
    pub(crate) fn spawn(
        &self,
        name: &'static str,
        needs: &[Capability],
        work: impl FnOnce() + Send + 'static,
    ) -> Result<JoinHandle<()>, Error> {
        let (supervisor, needs, (confined, is_confined)) =
            (self.clone(), needs.to_vec(), mpsc::channel());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _ = confined.send(confine::keep_only(&needs));
            if panic::catch_unwind(AssertUnwindSafe(work)).is_err() {
                supervisor.fail(&Error::new(format_args!("the thread `{name}` has crashed")));
            }
        });
        let thread =
            thread.map_err(|error| Error::new(format_args!("cannot start a thread: {error}")))?;
        if let Ok(Err(error)) = is_confined.recv() {
            warn!("{error}");
        }
        Ok(thread)
    }

    /// Has the daemon end with `error`, unless another thread has failed first.
    pub(crate) fn fail(&self, error: &Error) {
        let _ = self.failure.set(error.to_string());
        self.main_thread.wake();
    }

    /// Returns the first failure of any thread.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |failure| Err(Error::new(failure)))
    }
}

/// Ignores poisoning: after a panic the other threads still have to shut down in order.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
