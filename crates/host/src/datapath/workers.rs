//! The workers after the first: each is a thread with a data path of its own.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::JoinHandle,
};

use cll_linux::Waker;

use super::{
    engine::{Access, Engine},
    worker::DataPath,
};
use crate::{
    Error,
    daemon::mailbox::{Letter, Mailbox},
    threads::{self, lock},
};

#[derive(Debug)]
struct Lane {
    /// The thread holds it until it is wanted.
    path: Mutex<DataPath>,
    is_wanted: AtomicBool,
    /// Held by whoever wants the path, so that the thread does not take it straight back.
    turnstile: Mutex<()>,
    is_over: AtomicBool,
    waker: Waker,
}

impl Lane {
    fn run(&self, engine: &Mutex<Engine>) -> Result<(), Error> {
        while !self.is_over.load(SeqCst) {
            let mut path = lock(&self.path);
            while !self.is_wanted.load(SeqCst) && !self.is_over.load(SeqCst) {
                path.run_round(Access::Shared(engine), &self.waker)?;
            }
            drop(path);
            drop(lock(&self.turnstile));
        }
        Ok(())
    }

    fn borrow(&self, work: impl FnOnce(&mut DataPath)) {
        let _turn = lock(&self.turnstile);
        self.is_wanted.store(true, SeqCst);
        self.waker.wake();
        work(&mut lock(&self.path));
        self.is_wanted.store(false, SeqCst);
    }
}

/// Dropping it ends the threads and waits for them.
#[derive(Debug, Default)]
pub(crate) struct Lanes(Vec<(Arc<Lane>, JoinHandle<()>)>);

impl Lanes {
    pub(crate) fn add(
        &mut self,
        path: DataPath,
        engine: Arc<Mutex<Engine>>,
        mailbox: Mailbox,
    ) -> Result<(), Error> {
        let lane = Arc::new(Lane {
            path: Mutex::new(path),
            is_wanted: false.into(),
            turnstile: Mutex::default(),
            is_over: false.into(),
            waker: Waker::new()?,
        });
        let own = Arc::clone(&lane);
        let thread = threads::spawn("frames", &[], move || {
            // Without this lane some peers would be cut off, so its end is the daemon's.
            let end = panic::catch_unwind(AssertUnwindSafe(|| own.run(&engine)));
            if let Err(error) = end.unwrap_or_else(|_| Err(Error::new("a worker has crashed"))) {
                mailbox.post(Letter::Failed(error));
            }
        })?;
        self.0.push((lane, thread));
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Stops each lane in turn for `work`. A lane needs the engine to finish its round, so the
    /// caller must not hold that.
    pub(crate) fn for_each(&self, mut work: impl FnMut(&mut DataPath)) {
        self.0.iter().for_each(|(lane, _)| lane.borrow(&mut work));
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        for (lane, thread) in self.0.drain(..) {
            lane.is_over.store(true, SeqCst);
            lane.waker.wake();
            let _ = thread.join();
        }
    }
}
