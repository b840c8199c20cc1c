//! The endpoint, as the driver's task and the application share it.

use std::{
    fmt, io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Waker,
};

use crate::{Endpoint, Now};

/// Access to a driven endpoint, from any task or thread.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Shared>>);

pub(super) enum Phase {
    Running,
    /// The link was closed or dropped. Its last frames and the last saved state are going out.
    Closing,
    /// The task is gone, after this error if there was one.
    Ended(Option<Arc<io::Error>>),
}

/// Who waits for a change.
#[derive(Clone, Copy)]
pub(super) enum Waiter {
    Task,
    Reader,
    Writer,
    Events,
}

pub(super) struct Shared {
    pub(super) endpoint: Endpoint,
    pub(super) phase: Phase,
    clock: Box<dyn Fn() -> Now + Send>,
    wakers: [Option<Waker>; 4],
}

impl Handle {
    pub(super) fn new(endpoint: Endpoint, clock: Box<dyn Fn() -> Now + Send>) -> Self {
        let shared = Shared { endpoint, phase: Phase::Running, clock, wakers: Default::default() };
        Self(Arc::new(Mutex::new(shared)))
    }

    /// Calls the endpoint with the current time. No frame moves until `call` returns.
    ///
    /// Leave the `handle_*` and `poll_*` methods to the driver.
    pub fn with_endpoint<T>(&self, call: impl FnOnce(&mut Endpoint, Now) -> T) -> T {
        let mut shared = self.lock();
        let now = shared.now();
        shared.wake(Waiter::Task);
        call(&mut shared.endpoint, now)
    }

    /// A panic under the lock may have left the endpoint half changed, so it ends the link.
    pub(super) fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(|poisoned: PoisonError<_>| {
            let mut shared = poisoned.into_inner();
            shared.end(Some(io::Error::other("a call to the endpoint panicked")));
            shared
        })
    }
}

impl Shared {
    pub(super) fn now(&self) -> Now {
        (self.clock)()
    }

    pub(super) fn register(&mut self, waiter: Waiter, waker: &Waker) {
        self.wakers[waiter as usize] = Some(waker.clone());
    }

    pub(super) fn wake(&mut self, waiter: Waiter) {
        self.wakers[waiter as usize].take().into_iter().for_each(Waker::wake);
    }

    /// Tells the peers goodbye, after the frames that are already queued.
    pub(super) fn close(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::Closing;
            self.endpoint.close(self.now());
            self.wake(Waiter::Task);
        }
    }

    pub(super) fn end(&mut self, error: Option<io::Error>) {
        if !matches!(self.phase, Phase::Ended(_)) {
            self.phase = Phase::Ended(error.map(Arc::new));
            self.endpoint.close(self.now()); // erases the keys
            self.wakers.iter_mut().filter_map(Option::take).for_each(Waker::wake);
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
