//! The author's side: solving, saving and uploading at the same time.

mod awake;
mod delivery;
pub(crate) mod engine;
mod progress;
pub(crate) mod session;
mod squaring;
pub(crate) mod upload;
mod workspace;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use cll_puzzles::CancelToken;
pub use progress::Progress;
pub use session::solve;
pub use upload::Destination;
pub(crate) use workspace::{WORK_SUFFIX, fallback_path, frozen_path};

use crate::{Error, Name, Report, sync::lock, terms::YEAR};

/// What [`solve`] is to do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Job {
    /// The finished document. The proof and the receipt are written beside it.
    pub document: PathBuf,
    /// The document's author.
    pub author: Name,
    /// How much longer to solve: 366 days, which is the most, unless changed.
    pub duration: Duration,
    /// The time between checkpoints, from 10 ms to 10 s: one second unless changed.
    pub checkpoint_every: Duration,
    /// Puts earlier work aside, and starts on the document as it is now.
    pub restart: bool,
    /// Asks the system not to sleep. On unless changed.
    pub keep_awake: bool,
    /// Off for the wizard, which shows the current [`UploadState`] in place of past failures.
    pub(crate) notifies_of_uploads: bool,
}

impl Job {
    /// Solves for `document` until it is stopped.
    pub fn new(document: &Path, author: Name) -> Self {
        Self {
            document: document.to_owned(),
            author,
            duration: YEAR,
            checkpoint_every: Duration::from_secs(1),
            restart: false,
            keep_awake: true,
            notifies_of_uploads: true,
        }
    }
}

/// Controls [`solve`] from other threads. Clones share their state.
#[derive(Debug, Clone, Default)]
pub struct Controls {
    stop: CancelToken,
    upload: Arc<Mutex<UploadState>>,
}

/// Where a solver uploads, and how that has gone so far.
#[derive(Debug, Clone, Default)]
pub(crate) struct UploadState {
    pub(crate) destination: Option<Destination>,
    /// Why the last attempt at this destination failed.
    pub(crate) failure: Option<Error>,
    /// The server's verdict on the proof, which is sent before the document.
    pub(crate) verdict: Option<Report>,
}

impl Controls {
    /// Neither stopped nor uploading.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the solver save its work and return.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Makes the solver try to upload to `destination`, until that succeeds.
    pub fn submit_to(&self, destination: Destination) {
        self.set_destination(Some(destination));
    }

    pub(crate) fn set_destination(&self, destination: Option<Destination>) {
        let mut upload = lock(&self.upload);
        if upload.destination != destination {
            *upload = UploadState { destination, ..UploadState::default() };
        }
    }

    pub(crate) fn upload_state(&self) -> UploadState {
        lock(&self.upload).clone()
    }

    /// Records the outcome of an attempt, unless the destination has changed since it began.
    fn record(&self, destination: &Destination, outcome: impl FnOnce(&mut UploadState)) {
        let mut upload = lock(&self.upload);
        if upload.destination.as_ref() == Some(destination) {
            outcome(&mut upload);
        }
    }

    fn destination(&self) -> Option<Destination> {
        lock(&self.upload).destination.clone()
    }
}

/// What [`solve`] reports while it runs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The document is frozen, a proof is on the disk, and the machine is measured.
    Started(Progress),
    /// A checkpoint is about to be written.
    Progress(Progress),
    /// Something that the author should read.
    Notice(String),
}

/// How [`solve`] ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The work that is on the disk.
    pub progress: Progress,
    /// The server's verdict, if it has the document.
    pub verdict: Option<Report>,
    /// The proof's file.
    pub proof: PathBuf,
    /// The copy of the document that the proof is for.
    pub frozen: PathBuf,
    /// The receipt's file, if the server sent one and the disk took it.
    pub receipt: Option<PathBuf>,
}
