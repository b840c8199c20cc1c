//! One run of the solver. Squaring has a thread to itself, so that neither a slow disk, a dead
//! network nor a stuck terminal costs credit.

use std::{
    fs,
    path::Path,
    sync::{
        Arc, Mutex,
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use cll_puzzles::{CancelToken, timelock::squarings_per_second};

use super::{
    Controls, Event, Job, Outcome, Progress,
    awake::Awake,
    engine::{Advance, Engine, Snapshot},
    workspace::{self, Workspace},
};
use crate::{
    Puzzle, Receipt, Time,
    disk::Digest,
    error::{Result, invalid},
    sync::lock,
    wrong_file::WrongFile,
};

const MEASURE_FOR: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(50);

/// Freezes the document and solves for it, until the job's time is up, `controls` stops it, or
/// the server has the document. A valid proof is on the disk throughout, and the same job resumes.
pub fn solve(
    puzzle: &Puzzle,
    job: &Job,
    controls: &Controls,
    on_event: impl FnMut(Event),
) -> Result<Outcome> {
    solve_by(Box::new(Engine::advance), puzzle, job, controls, on_event)
}

/// Tests give an `advance` that fails as bad hardware would.
pub(crate) fn solve_by(
    advance: Advance,
    puzzle: &Puzzle,
    job: &Job,
    controls: &Controls,
    mut on_event: impl FnMut(Event),
) -> Result<Outcome> {
    if !(Duration::from_millis(10)..=Duration::from_secs(10)).contains(&job.checkpoint_every) {
        return Err(invalid("the time between checkpoints must be from 10ms to 10s"));
    }
    let workspace = Workspace::open(&job.document)?;
    let mut warned = false;
    let engine = workspace.begin(puzzle, job, &mut |text| {
        warned |= text == workspace::differs(&job.document);
        on_event(Event::Notice(text));
    })?;
    if let Ok(Some(kind)) = WrongFile::of_file(&workspace.frozen) {
        on_event(Event::Notice(format!("{}; check that it is the right one", kind.warning())));
    }
    let speed =
        squarings_per_second(puzzle.terms.keys.size(), MEASURE_FOR.min(job.checkpoint_every));
    let (messages, inbox) = mpsc::sync_channel(8);
    let session = Arc::new(Session {
        puzzle: puzzle.clone(),
        job: job.clone(),
        controls: controls.clone(),
        latest: Mutex::new((engine.snapshot()?, speed)),
        over: CancelToken::new(),
        messages,
    });
    on_event(Event::Started(session.progress().1));

    let _awake = job.keep_awake.then(|| {
        let session = session.clone();
        Awake::request(move |warning| session.notify(warning))
    });
    let squaring = session.spawn(move |session| session.square(engine, advance));
    // These two threads may be in a slow call when this function returns. They write no file.
    let (original, frozen) = (workspace.original.clone(), workspace.frozen.clone());
    if !warned {
        session.spawn(move |session| session.watch(&original));
    }
    session.spawn(move |session| session.upload(&frozen));

    let (mut receipt, mut saving) = (None, true);
    loop {
        // The squaring thread ends without a message only by a panic. Check that before receiving,
        // so that no message is left unread.
        let has_died = squaring.is_finished();
        match inbox.recv_timeout(POLL) {
            Ok(Message::Checkpoint) => {
                let (snapshot, progress) = session.progress();
                on_event(Event::Progress(progress));
                let saved = workspace.save(&snapshot.proof);
                if let (Err(cause), true) = (&saved, saving) {
                    on_event(Event::Notice(format!("cannot save, but solving goes on: {cause}")));
                }
                saving = saved.is_ok();
            }
            Ok(Message::Notice(text)) => on_event(Event::Notice(text)),
            Ok(Message::Receipt(new)) => receipt = Some((workspace.save_receipt(&new), *new)),
            Ok(Message::Ended) => break,
            Err(_) if has_died => break,
            Err(_) => {}
        }
    }
    session.over.cancel();
    let squared = squaring.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let (snapshot, progress) = session.progress();
    let (saved, receipt) = receipt.unzip();
    let verdict = receipt.as_ref().map(Receipt::report).filter(|it| !it.awaits_file()).cloned();
    // Once the server has the document, no trouble here may hide that.
    if let (Err(cause), None) = (workspace.save(&snapshot.proof).and(squared), &verdict) {
        return Err(cause);
    }
    let saved =
        saved.zip(receipt).map(|(saved, it)| saved.or_else(|_| workspace.save_receipt(&it)));
    if let Some(Err(cause)) = &saved {
        on_event(Event::Notice(format!("{cause}; the same command fetches the receipt again")));
    }
    Ok(Outcome {
        progress,
        verdict,
        receipt: saved.and_then(Result::ok).map(|()| workspace.receipt),
        proof: workspace.proof,
        frozen: workspace.frozen,
    })
}

pub(super) enum Message {
    Checkpoint,
    Notice(String),
    Receipt(Box<Receipt>),
    Ended,
}

pub(super) struct Session {
    pub(super) puzzle: Puzzle,
    pub(super) job: Job,
    pub(super) controls: Controls,
    /// The checked work so far, and the squarings per second of late.
    pub(super) latest: Mutex<(Snapshot, f64)>,
    /// Cancelled when the session ends, which stops its threads.
    pub(super) over: CancelToken,
    pub(super) messages: SyncSender<Message>,
}

impl Session {
    fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let session = self.clone();
        thread::spawn(move || task(&session))
    }

    pub(super) fn progress(&self) -> (Snapshot, Progress) {
        let (snapshot, speed) = lock(&self.latest).clone();
        let progress = Progress::new(&snapshot, speed, self.puzzle.rules(), Time::now());
        (snapshot, progress)
    }

    pub(super) fn send(&self, message: Message) {
        // Sending fails only once `solve` has returned.
        let _ = self.messages.send(message);
    }

    pub(super) fn notify(&self, text: String) {
        self.send(Message::Notice(text));
    }

    /// Waits for `duration` or until `done`, and says whether the session goes on.
    pub(super) fn pause(&self, duration: Duration, done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while start.elapsed() < duration && !self.over.is_cancelled() && !done() {
            thread::sleep(POLL);
        }
        !self.over.is_cancelled()
    }

    /// Warns once if the original is no longer what was frozen.
    fn watch(&self, original: &Path) {
        let (frozen, mut seen) = (lock(&self.latest).0.proof.claim.sha256, None);
        loop {
            let state = fs::metadata(original).map(|file| (file.len(), file.modified().ok())).ok();
            if seen.replace(state) != Some(state) && Digest::of_file(original).ok() != Some(frozen)
            {
                return self.notify(workspace::differs(original));
            }
            if !self.pause(Duration::from_secs(1), || false) {
                return;
            }
        }
    }
}
