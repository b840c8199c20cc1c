//! How other threads reach the one that owns the endpoint.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::Duration,
};

use cll_linux::Waker;
use cll_proto::Outcome;

use crate::Status;

#[derive(Debug)]
pub(super) enum Letter {
    /// With the CPU time that it took.
    Outcome(Outcome, Duration),
    Status(SyncSender<Status>),
    Stop,
}

#[derive(Debug, Clone)]
pub(crate) struct Mailbox {
    letters: SyncSender<Letter>,
    waker: Waker,
}

impl Mailbox {
    pub(super) fn new(waker: Waker) -> (Self, Receiver<Letter>) {
        let (letters, inbox) = mpsc::sync_channel(64);
        (Self { letters, waker }, inbox)
    }

    /// A daemon that has ended needs no news.
    pub(super) fn post(&self, letter: Letter) {
        let _ = self.letters.send(letter);
        self.waker.wake();
    }

    /// `None` if the daemon has ended.
    pub(crate) fn status(&self) -> Option<Status> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.post(Letter::Status(reply));
        answer.recv().ok()
    }

    pub(crate) fn stop(&self) {
        self.post(Letter::Stop);
    }
}
