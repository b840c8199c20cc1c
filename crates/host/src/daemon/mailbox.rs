//! How other threads reach the main one.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::Duration,
};

use cll_linux::{Link, PacketRing, Waker};
use cll_pki::RevocationList;
use cll_proto::{ConfigError, Credentials, ListError, Outcome};

use super::report::Snapshot;
use crate::{Error, config::Config};

/// What a reload brings.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) config: Config,
    pub(crate) credentials: Credentials,
    /// Those that the folder did not hold before.
    pub(crate) revocations: Vec<RevocationList>,
}

/// Why the loop refused a [`Change`].
#[derive(Debug)]
pub(crate) enum Objection {
    Config(ConfigError),
    List(ListError),
    Link(Error),
}

#[derive(Debug)]
pub(crate) enum Letter {
    /// With the CPU time that it took.
    Outcome(Outcome, Duration),
    Snapshot(SyncSender<Snapshot>),
    Reconfigure(Box<Change>, SyncSender<Result<(), Objection>>),
    /// The interface is a new one, and these are open on it, one for each lane.
    Rings(Box<Link>, Vec<PacketRing>),
    /// The interface carries frames, for the first time or again.
    LinkUp,
    /// A lane cannot go on.
    Failed(Error),
    Stop,
}

#[derive(Debug, Clone)]
pub(crate) struct Mailbox {
    letters: SyncSender<Letter>,
    waker: Waker,
}

impl Mailbox {
    pub(crate) fn new(waker: Waker) -> (Self, Receiver<Letter>) {
        let (letters, inbox) = mpsc::sync_channel(64);
        (Self { letters, waker }, inbox)
    }

    /// A daemon that has ended needs no news.
    pub(crate) fn post(&self, letter: Letter) {
        let _ = self.letters.send(letter);
        self.waker.wake();
    }

    /// Waits for the answer. `None` if the daemon has ended.
    pub(crate) fn ask<T>(&self, letter: impl FnOnce(SyncSender<T>) -> Letter) -> Option<T> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.post(letter(reply));
        answer.recv().ok()
    }
}
