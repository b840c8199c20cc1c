//! One sitting of the solver. Squaring has a thread to itself, so that neither a slow disk, a dead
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

use cll_puzzles::{CancelToken, Control, Error as PuzzleError, timelock::squarings_per_second};

use super::{
    Controls, Destination, Event, Job, Outcome, Progress,
    awake::Awake,
    engine::{Engine, Plan, Snapshot},
    lock,
    upload::Client,
    workspace::{self, Workspace},
};
use crate::{
    Puzzle, Receipt, Time,
    disk::Digest,
    error::{Kind, Result, invalid},
    terms::{Rules, YEAR},
};

const MEASURE_FOR: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(2);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const MAX_FAULTS_IN_A_ROW: u32 = 5;

/// Freezes the document and solves for it, until the job's time is up, `controls` stops it, or
/// the server has the document. A valid proof is on the disk throughout, and the same job resumes.
pub fn solve(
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
    let squaring = session.spawn(move |session| session.square(engine));
    // These two may be stuck in a slow call when we return. They write no file.
    let (original, frozen) = (workspace.original.clone(), workspace.frozen.clone());
    if !warned {
        session.spawn(move |session| session.watch(&original));
    }
    session.spawn(move |session| session.upload(&frozen));

    let (mut receipt, mut saving) = (None, true);
    loop {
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
            Ok(Message::Receipt(new)) => receipt = Some((workspace.save_receipt(&new), new)),
            Ok(Message::Ended) => break,
            Err(_) if squaring.is_finished() => break,
            Err(_) => {}
        }
    }
    session.over.cancel();
    let squared = squaring.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let (snapshot, progress) = session.progress();
    workspace.save(&snapshot.proof).and(squared)?;
    let receipt = receipt
        .map(|(saved, receipt)| {
            saved.or_else(|_| workspace.save_receipt(&receipt)).map(|()| receipt)
        })
        .transpose()?;
    let report = receipt.as_ref().map(|receipt| receipt.report().clone());
    Ok(Outcome {
        progress,
        verdict: report.filter(|report| !report.awaits_file()),
        receipt: receipt.map(|_| workspace.receipt),
        proof: workspace.proof,
        frozen: workspace.frozen,
    })
}

enum Message {
    Checkpoint,
    Notice(String),
    Receipt(Box<Receipt>),
    Ended,
}

struct Session {
    puzzle: Puzzle,
    job: Job,
    controls: Controls,
    /// The checked work so far, and the squarings per second of late.
    latest: Mutex<(Snapshot, f64)>,
    over: CancelToken,
    messages: SyncSender<Message>,
}

impl Session {
    fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let session = self.clone();
        thread::spawn(move || task(&session))
    }

    fn progress(&self) -> (Snapshot, Progress) {
        let (snapshot, speed) = lock(&self.latest).clone();
        let progress = Progress::new(&snapshot, speed, self.puzzle.rules(), Time::now());
        (snapshot, progress)
    }

    fn send(&self, message: Message) {
        // It fails only once `solve` has returned.
        let _ = self.messages.send(message);
    }

    fn notify(&self, text: String) {
        self.send(Message::Notice(text));
    }

    /// Waits for `duration` or until `done`, and says whether the session goes on.
    fn pause(&self, duration: Duration, done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while start.elapsed() < duration && !self.over.is_cancelled() && !done() {
            thread::sleep(POLL);
        }
        !self.over.is_cancelled()
    }

    fn square(&self, engine: Engine) -> Result {
        let outcome = self.square_until_stopped(engine);
        self.send(Message::Ended);
        outcome
    }

    fn square_until_stopped(&self, mut engine: Engine) -> Result {
        let (start, mut faults) = (Instant::now(), 0);
        let control = Control::new().cancel_on(&self.over).cancel_on(&self.controls.stop);
        loop {
            let left = self.job.duration.min(YEAR).saturating_sub(start.elapsed());
            if left.is_zero() || self.over.is_cancelled() || self.controls.stop.is_cancelled() {
                return Ok(());
            }
            if engine.is_full() {
                self.notify(
                    "the chain has all its 1024 links, so the credit stops here".to_owned(),
                );
                let uploading = self.controls.destination().is_some();
                self.pause(left, || !uploading || self.controls.stop.is_cancelled());
                return Ok(());
            }
            let slice = control.clone().budget(left.min(self.job.checkpoint_every));
            let began = Instant::now();
            match engine.advance(&slice, self.plan(left)) {
                Ok(()) => faults = 0,
                Err(fault @ PuzzleError::ArithmeticFault) if faults < MAX_FAULTS_IN_A_ROW => {
                    faults += 1;
                    self.notify(format!("{fault}; going on from the last checked state"));
                }
                Err(error) => return Err(error.into()),
            }
            self.publish(engine.snapshot()?, began.elapsed());
        }
    }

    fn publish(&self, snapshot: Snapshot, took: Duration) {
        // An average over about ten seconds.
        let took = took.as_secs_f64().max(1e-6);
        let mut latest = lock(&self.latest);
        let speed = snapshot.done().saturating_sub(latest.0.done()) as f64 / took;
        *latest = (snapshot, latest.1 + (speed - latest.1) * took / (took + 10.0));
        // If the queue is full, the next checkpoint takes this work along.
        let _ = self.messages.try_send(Message::Checkpoint);
    }

    fn plan(&self, left: Duration) -> Plan {
        let (rules, now, speed) = (self.puzzle.rules(), Time::now(), lock(&self.latest).1);
        let undisturbed = match self.job.duration < YEAR && self.controls.destination().is_none() {
            true => left,
            false => left.min(rules.deadline.since(now)),
        };
        let at_most = left.min(rules.closes().since(now));
        Plan {
            undisturbed: undisturbed.as_secs_f64() * speed,
            at_most: at_most.as_secs_f64() * speed,
        }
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

    /// Even a refusal is retried: to stop would throw away the time until the author notices.
    fn upload(&self, frozen: &Path) {
        let mut last_complaint = String::new();
        while self.pause(YEAR, || self.controls.destination().is_some()) {
            let Some(destination) = self.controls.destination() else { continue };
            let Err(cause) = self.hand_in(&destination, frozen) else { return self.over.cancel() };
            let complaint = format!("{cause}; solving goes on, and the upload will be retried");
            if complaint != last_complaint {
                self.notify(complaint.clone());
                last_complaint = complaint;
            }
            let delay = if cause.kind == Kind::Invalid { RETRY_AFTER_REFUSAL } else { RETRY };
            self.pause(delay, || self.controls.destination().as_ref() != Some(&destination));
        }
    }

    /// The proof goes first, since it is small and fixes the time.
    fn hand_in(&self, destination: &Destination, frozen: &Path) -> Result {
        let client = Client::new(destination, &self.puzzle);
        let keep = |receipt: &Receipt| self.send(Message::Receipt(Box::new(receipt.clone())));
        let (sent, _) = self.progress();
        let (receipt, max_size) = client.send_proof(&sent.proof)?;
        keep(&receipt);
        if receipt.report().awaits_file() {
            keep(&client.send_document(&sent.proof.claim, frozen, max_size)?);
        }
        // The work since the last checkpoint, or in an unfinished link, may be what is missing.
        let rules = Rules { deadline: receipt.report().deadline, ..self.puzzle.rules() };
        let unproven = rules.credit(self.progress().0.done()) + self.job.checkpoint_every;
        if !receipt.report().on_time && rules.on_time(Time::now(), unproven) {
            self.notify("the proof is not long enough yet; finishing the current step".to_owned());
            if self.pause(YEAR, || lock(&self.latest).0.proven > sent.proven) {
                keep(&client.send_proof(&self.progress().0.proof)?.0);
            }
        }
        Ok(())
    }
}
