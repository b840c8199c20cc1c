//! What a client and its tasks have in common.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::{Heard, Now, Refusal, Status, Verifier};

#[derive(Debug)]
enum Problem {
    /// Kept unformatted, since a flood brings a million a second and formatting them is slow.
    Refused(Refusal),
    Other(String),
}

#[derive(Debug)]
pub(super) struct Shared {
    verifier: Mutex<Verifier>,
    problem: Mutex<Option<Problem>>,
    status: watch::Sender<Status>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub(super) fn new(verifier: Verifier) -> Self {
        let status = watch::Sender::new(Status::NoPackage);
        Self { verifier: Mutex::new(verifier), problem: Mutex::default(), status }
    }

    pub(super) fn verifier(&self) -> MutexGuard<'_, Verifier> {
        lock(&self.verifier)
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub(super) fn receive(&self, now: Now, message: &[u8]) {
        let heard = self.verifier().handle_message(now, message);
        match heard {
            Ok(Heard::Beacon(_) | Heard::Package) => {
                *lock(&self.problem) = None;
                self.publish();
            }
            // These outcomes say less than the problem that they would replace.
            Ok(Heard::Nothing) | Err(Refusal::NotCovered | Refusal::Unsupported) => {}
            Err(refusal) => *lock(&self.problem) = Some(Problem::Refused(refusal)),
        }
    }

    pub(super) fn report(&self, problem: impl ToString) {
        *lock(&self.problem) = Some(Problem::Other(problem.to_string()));
    }

    pub(super) fn last_problem(&self) -> Option<String> {
        lock(&self.problem).as_ref().map(|problem| match problem {
            Problem::Refused(refusal) => format!("a message was refused because {refusal}"),
            Problem::Other(text) => text.clone(),
        })
    }

    /// Logs and announces the status, if it has changed.
    pub(super) fn publish(&self) {
        // The verifier stays locked, so that two tasks cannot announce out of order.
        let verifier = self.verifier();
        let new = verifier.status(Now::read());
        let old = *self.status.borrow();
        if new == old {
            return;
        }
        match (old, new) {
            (_, Status::Silent(_) | Status::RunOut(_)) => tracing::warn!("{new}"),
            (Status::Current(_), _) => {}
            (_, Status::Current(_)) => tracing::info!("synchronised: {new}"),
            _ => {}
        }
        self.status.send_replace(new);
    }
}
