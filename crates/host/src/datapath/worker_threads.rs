//! The workers after the first: each on a thread of its own.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::JoinHandle,
};

use cll_linux::Waker;

use super::{engine::Engine, worker::Worker};
use crate::{
    error::Error,
    threads::{Supervisor, lock},
};

#[derive(Debug)]
struct SharedWorker {
    /// The thread holds the worker until the main thread wants it.
    worker: Mutex<Worker>,
    is_wanted: AtomicBool,
    /// The main thread holds this while it wants the worker, so that the worker's own thread does
    /// not lock the worker again at once.
    turnstile: Mutex<()>,
    is_stopping: AtomicBool,
    waker: Waker,
}

impl SharedWorker {
    fn run(&self, engine: &Mutex<Engine>) -> Result<(), Error> {
        while !self.is_stopping.load(SeqCst) {
            let mut worker = lock(&self.worker);
            while !self.is_wanted.load(SeqCst) && !self.is_stopping.load(SeqCst) {
                worker.run_round(engine, &self.waker)?;
            }
            drop(worker);
            drop(lock(&self.turnstile));
        }
        Ok(())
    }

    fn borrow(&self, work: impl FnOnce(&mut Worker)) {
        let _turn = lock(&self.turnstile);
        self.is_wanted.store(true, SeqCst);
        self.waker.wake();
        work(&mut lock(&self.worker));
        self.is_wanted.store(false, SeqCst);
    }
}

/// Dropping it ends the threads and waits for them.
#[derive(Debug, Default)]
pub(crate) struct WorkerThreads(Vec<(Arc<SharedWorker>, JoinHandle<()>)>);

impl WorkerThreads {
    pub(crate) fn add(
        &mut self,
        supervisor: &Supervisor,
        worker: Worker,
        engine: Arc<Mutex<Engine>>,
    ) -> Result<(), Error> {
        let shared = Arc::new(SharedWorker {
            worker: Mutex::new(worker),
            is_wanted: false.into(),
            turnstile: Mutex::default(),
            is_stopping: false.into(),
            waker: Waker::new()?,
        });
        let own = Arc::clone(&shared);
        let failures = supervisor.clone();
        let thread = supervisor.spawn("frames", &[], move || {
            // Without this worker some peers would be cut off, so its end is the daemon's.
            own.run(&engine).unwrap_or_else(|error| failures.fail(&error));
        })?;
        self.0.push((shared, thread));
        Ok(())
    }

    /// Stops each worker in turn for `work`. A worker needs the engine to finish its round, so the
    /// caller must not hold the engine's lock.
    pub(crate) fn for_each(&self, mut work: impl FnMut(&mut Worker)) {
        self.0.iter().for_each(|(shared, _)| shared.borrow(&mut work));
    }
}

impl Drop for WorkerThreads {
    fn drop(&mut self) {
        for (shared, thread) in self.0.drain(..) {
            shared.is_stopping.store(true, SeqCst);
            shared.waker.wake();
            let _ = thread.join();
        }
    }
}
