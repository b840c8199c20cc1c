//! How other threads reach the main thread, and the thread for requests.

use std::{
    collections::BTreeSet,
    fmt,
    sync::mpsc::{self, Receiver, SyncSender},
};

use cll_fleet::Parcel;
use cll_linux::{Link, PacketRing, Waker};
use cll_pki::{Mac, RevocationList};
use cll_proto::{ConfigError, Credentials, Endpoint, ListError, Now};

use super::report::Snapshot;
use crate::{
    control::request::Change, datapath::pause::PauseEnd, error::Error, folder::config::Config,
};

pub(super) type Reply<T> = SyncSender<T>;
pub(super) type RefusedGuests = Vec<(Mac, ConfigError)>;

/// A message for the main thread.
#[derive(Debug)]
pub(super) enum Message {
    Snapshot(Reply<Snapshot>),
    Reconfigure(Box<Reconfiguration>, Reply<Result<RefusedGuests, Refusal>>),
    /// The interface is new or has a new MTU. The rings are open on it, one for each worker.
    Attach(Box<Link>, Vec<PacketRing>, Reply<Result<(), ConfigError>>),
    /// The interface carries frames, for the first time or again.
    LinkUp,
    /// The guests that are tied to a port, and whether the bridge has any other ports.
    Guests(BTreeSet<Mac>, bool),
    /// Begins a pause, or with `None` ends one.
    SetPause(Option<PauseEnd>, Reply<Result<(), Error>>),
    /// A short call on the endpoint.
    Call(Call),
    Stop,
}

pub(super) struct Call(pub(super) Box<Work>);
type Work = dyn FnOnce(&mut Endpoint, Now) + Send;

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").finish_non_exhaustive()
    }
}

/// What a reload brings.
#[derive(Debug)]
pub(super) struct Reconfiguration {
    pub(super) config: Config,
    pub(super) credentials: Credentials,
    pub(super) guests: Vec<Credentials>,
    /// The lists that the folder did not hold before.
    pub(super) revocations: Vec<RevocationList>,
}

/// Why the main thread refused a [`Reconfiguration`].
#[derive(Debug)]
pub(super) enum Refusal {
    Config(ConfigError),
    List(ListError),
    Link(Error),
}

/// A message for the thread for requests.
#[derive(Debug)]
pub(super) enum Request {
    Change(Change, Option<Reply<Result<(), Error>>>),
    /// What an issuer has granted.
    Deliver(Box<Parcel>, Reply<Result<(), Error>>),
    End,
}

/// Sends to the main thread, and wakes it.
#[derive(Debug, Clone)]
pub(super) struct MainThread {
    messages: SyncSender<Message>,
    waker: Waker,
}

impl MainThread {
    pub(super) fn new(waker: Waker) -> (Self, Receiver<Message>) {
        let (messages, inbox) = mpsc::sync_channel(64);
        (Self { messages, waker }, inbox)
    }

    /// The message is dropped if the daemon has ended.
    pub(super) fn send(&self, message: Message) {
        let _ = self.messages.send(message);
        self.waker.wake();
    }

    pub(super) fn with_endpoint<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Endpoint, Now) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.call(|reply| {
            Message::Call(Call(Box::new(move |endpoint, now| _ = reply.send(work(endpoint, now)))))
        })
    }

    /// Sends a message, and waits for the reply. Fails if the daemon has ended.
    pub(super) fn call<T>(&self, message: impl FnOnce(Reply<T>) -> Message) -> Result<T, Error> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.send(message(reply));
        answer.recv().map_err(|_| Error::new("clld has stopped"))
    }
}
