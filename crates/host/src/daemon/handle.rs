//! The daemon as other threads see it.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex, MutexGuard,
        mpsc::{self, SyncSender},
    },
};

use cll_linux::Netlink;

use super::{
    messages::{MainThread, Message, Request},
    report::HostState,
};
use crate::{
    control::{
        request::{CHANGE_WITHIN, Change},
        server::Service,
        status::Status,
    },
    error::{Error, fail},
    findings::{Findings, Source},
    metrics::page::Report,
    threads::lock,
};

/// Reaches a [`Daemon`](crate::Daemon) from another thread.
#[derive(Debug, Clone)]
pub struct Handle {
    pub(super) main_thread: MainThread,
    pub(super) requests: SyncSender<Request>,
    pub(super) host: Arc<Mutex<HostState>>,
    pub(super) findings: Findings,
    /// A connection to the daemon's network namespace, which may not be the caller's.
    pub(super) netlink: Arc<Mutex<Netlink>>,
}

impl Handle {
    /// Makes [`Daemon::run`](crate::Daemon::run) return.
    pub fn stop(&self) {
        self.main_thread.send(Message::Stop);
    }

    /// Has the daemon read its folder again, and waits for the result.
    pub fn reload(&self) -> Result<(), Error> {
        self.change(Change::Reload)
    }

    /// Has the daemon read its folder again. The result goes to the log.
    pub fn request_reload(&self) {
        // If the queue is full, it holds a reload that has yet to begin.
        let _ = self.requests.try_send(Request::Change(Change::Reload, None));
    }

    /// `None` if the daemon has ended.
    pub fn status(&self) -> Option<Status> {
        self.report().map(|report| report.status)
    }

    pub(super) fn report(&self) -> Option<Report> {
        let snapshot = self.main_thread.call(Message::Snapshot).ok()?;
        let host = self.host().clone();
        self.check_certificates();
        let unanswered = lock(&self.netlink).unresolved_neighbours(host.network.ip_link());
        Some(host.report(snapshot, self.findings.list(), unanswered.unwrap_or_default()))
    }

    /// Compares the certificates' dates with the clock.
    pub(super) fn check_certificates(&self) {
        let HostState { validity, guests, .. } = self.host().clone();
        let all = [&validity].into_iter().chain(guests.iter().map(|guest| &guest.validity));
        let mut problems: Vec<_> = all.flat_map(|validity| validity.problems()).collect();
        // A CA's end concerns them all, and is said once.
        let mut kinds = BTreeSet::new();
        problems.retain(|problem| problem.check != "ca" || kinds.insert(problem.kind));
        self.findings.set(Source::Certificates, problems);
    }

    pub(super) fn host(&self) -> MutexGuard<'_, HostState> {
        lock(&self.host)
    }
}

impl Service for Handle {
    fn status(&self) -> Option<Status> {
        self.status()
    }

    fn change(&self, change: Change) -> Result<(), Error> {
        let (reply, answer) = mpsc::sync_channel(1);
        let _ = self.requests.try_send(Request::Change(change, Some(reply)));
        let Ok(result) = answer.recv_timeout(CHANGE_WITHIN) else {
            fail!("the daemon has not finished yet; its log will tell how that ends");
        };
        result
    }

    fn stop(&self) {
        self.stop();
    }
}
