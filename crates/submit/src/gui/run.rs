//! A solver in the background.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use crate::{Controls, Error, Event, Job, Progress, Puzzle, Report, solve, sync::lock};

const MAX_NOTICES: usize = 4;

pub(super) struct Run {
    pub(super) controls: Controls,
    latest: Arc<Mutex<Latest>>,
    thread: JoinHandle<()>,
}

/// What the solver has reported so far.
#[derive(Clone, Default)]
pub(super) struct Latest {
    pub(super) progress: Option<Progress>,
    pub(super) notices: VecDeque<String>,
    pub(super) error: Option<Error>,
    /// The server's verdict, once it has the document.
    pub(super) verdict: Option<Report>,
}

impl Run {
    pub(super) fn start(puzzle: Puzzle, job: Job, controls: Controls) -> Self {
        let latest = Arc::<Mutex<Latest>>::default();
        let (shared, solver_controls) = (latest.clone(), controls.clone());
        let thread = thread::spawn(move || {
            match solve(&puzzle, &job, &solver_controls, |event| lock(&shared).note(event)) {
                Ok(outcome) => lock(&shared).verdict = outcome.verdict,
                Err(error) => lock(&shared).error = Some(error),
            }
        });
        Self { controls, latest, thread }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    pub(super) fn latest(&self) -> Latest {
        lock(&self.latest).clone()
    }

    /// Stops the solver, and waits until it has saved its work.
    pub(super) fn finish(self) -> Latest {
        self.controls.stop();
        let has_panicked = self.thread.join().is_err();
        let mut latest = lock(&self.latest).clone();
        if has_panicked {
            latest.error = Some(crate::error::internal("the solver failed; resume it"));
        }
        latest
    }
}

impl Latest {
    fn note(&mut self, event: Event) {
        match event {
            Event::Started(progress) | Event::Progress(progress) => self.progress = Some(progress),
            Event::Notice(text) => {
                self.notices.retain(|earlier| *earlier != text);
                self.notices.push_front(text);
                self.notices.truncate(MAX_NOTICES);
            }
        }
    }
}
