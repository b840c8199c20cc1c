//! The wizard's state, and the author's actions on it. The page keeps none of its own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use super::{
    GuiOptions,
    run::{Latest, Run},
    saved::{self, SavedWork, Settings},
};
use crate::{
    Controls, Destination, Job, Name, Puzzle, Time, archive,
    disk::{self, Digest},
    error::{InFile, Result, invalid},
    name,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Step {
    #[default]
    Puzzle,
    Document,
    Work,
}

/// A copy of the document that the author has chosen, and has not started on yet.
pub(super) struct Chosen {
    pub(super) name: String,
    pub(super) size: u64,
    pub(super) sha256: Digest,
    copy: TempPath,
}

/// Saved work that the chosen document might be meant to continue, or to replace.
pub(super) struct Conflict {
    pub(super) saved: SavedWork,
    pub(super) author: Name,
}

/// Everything that belongs to the chosen puzzle.
pub(super) struct Assignment {
    pub(super) puzzle: Puzzle,
    pub(super) folder: PathBuf,
    pub(super) settings: Settings,
    pub(super) saved: Vec<SavedWork>,
    pub(super) chosen: Option<Chosen>,
    pub(super) conflict: Option<Conflict>,
    /// The files so far of a folder or of several files, each with its path in the archive.
    parts: Vec<(String, TempPath)>,
    pub(super) run: Option<Run>,
    /// How the last run for the current document ended.
    pub(super) ended: Latest,
    /// Why the settings could not be saved.
    pub(super) unsaved: Option<String>,
    keep_awake: bool,
}

pub(super) struct State {
    pub(super) options: GuiOptions,
    pub(super) step: Step,
    pub(super) assignment: Option<Assignment>,
}

impl State {
    pub(super) fn new(options: GuiOptions) -> Self {
        Self { options, step: Step::Puzzle, assignment: None }
    }

    /// Returns to where the wizard last was, and resumes a solver that was running then.
    pub(super) fn restore(&mut self) -> Result {
        let Some(settings) = Settings::load_latest(&self.options.folder)? else { return Ok(()) };
        let puzzle = self.read_puzzle(&settings.puzzle)?;
        let assignment = self.assignment.insert(Assignment::new(puzzle, settings, &self.options));
        self.step = Step::Document;
        if let Some(current) = assignment.current() {
            self.step = Step::Work;
            if assignment.settings.solving && !current.is_handed_in() {
                assignment.resume()?;
            }
        }
        Ok(())
    }

    fn read_puzzle(&self, text: &str) -> Result<Puzzle> {
        let puzzle = Puzzle::from_pem(text)?;
        self.options.trust.iter().try_for_each(|trust| puzzle.check_trust(trust, Time::now()))?;
        Ok(puzzle)
    }

    pub(super) fn assignment(&mut self) -> Result<&mut Assignment> {
        self.assignment.as_mut().ok_or_else(|| invalid("choose the puzzle first"))
    }

    pub(super) fn choose_puzzle(&mut self, text: &str) -> Result {
        let puzzle = self.read_puzzle(text)?;
        if self.assignment.as_ref().is_some_and(|current| current.run.is_some()) {
            return Err(invalid("the solver is running; stop it first"));
        }
        let saved = Settings::load(&puzzle_folder(&self.options.folder, &puzzle));
        let saved = saved.inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
        let mut settings = saved.unwrap_or_default();
        let earlier_server = Puzzle::from_pem(&settings.puzzle).ok();
        let earlier_server = earlier_server.as_ref().and_then(Puzzle::server);
        if let Some(url) = puzzle.server().filter(|url| Some(*url) != earlier_server) {
            settings.url = url.to_owned();
        }
        if let Some(previous) = &self.assignment {
            previous.pass_on(&mut settings);
        }
        (settings.puzzle, settings.solving) = (puzzle.to_pem(), false);
        self.assignment.insert(Assignment::new(puzzle, settings, &self.options)).save();
        self.step = Step::Document;
        Ok(())
    }

    /// Starts on the chosen document, unless the author must first say which work is meant.
    /// Without a chosen document, it resumes the current one.
    pub(super) fn start(&mut self, author: Name, restart: bool) -> Result {
        let assignment = self.assignment()?;
        let Some(chosen) = &assignment.chosen else { return self.resume() };
        let saved = || assignment.saved.iter().filter(|_| !restart);
        let same_content = |work: &&SavedWork| work.claim.sha256 == chosen.sha256;
        let same_author = |work: &&SavedWork| work.claim.check_author(&author).is_ok();
        let same_name =
            |work: &&SavedWork| name::fold(&work.claim.file) == name::fold(&chosen.name);

        let best = |work: &&SavedWork| (work.is_handed_in(), work.credit);
        if let Some(work) = saved().filter(same_content).filter(same_author).max_by_key(best) {
            let work = work.clone();
            return self.continue_with(&work);
        }
        let unsent_namesake = saved().find(same_name).filter(|work| !work.is_handed_in());
        match saved().find(same_content).or(unsent_namesake).cloned() {
            Some(saved) => assignment.conflict = Some(Conflict { saved, author }),
            None => self.begin(author)?,
        }
        Ok(())
    }

    pub(super) fn resolve_conflict(&mut self, use_saved: bool) -> Result {
        let conflict = self.assignment()?.conflict.take();
        let Conflict { saved, author } =
            conflict.ok_or_else(|| invalid("there is no open question"))?;
        if use_saved { self.continue_with(&saved) } else { self.begin(author) }
    }

    /// `id` is the document's path, as the list of saved work gives it.
    pub(super) fn open_saved(&mut self, id: &str) -> Result {
        let saved = self.assignment()?.saved.iter().find(|it| it.document.to_string_lossy() == id);
        let work =
            saved.cloned().ok_or_else(|| invalid("that work is gone; choose the document"))?;
        self.continue_with(&work)
    }

    fn begin(&mut self, author: Name) -> Result {
        let assignment = self.assignment()?;
        let chosen =
            assignment.chosen.take().ok_or_else(|| invalid("choose the document first"))?;
        let path = saved::vacant_path(&assignment.folder, &chosen.name, chosen.sha256)?;
        chosen.copy.persist(&path).map_err(|failure| failure.error).in_file(&path)?;
        assignment.switch_to(&path, &author);
        self.resume()
    }

    /// Work that is handed in shows its receipt, and any other work is resumed.
    fn continue_with(&mut self, work: &SavedWork) -> Result {
        let assignment = self.assignment()?;
        // The first release could leave another version at the document's path.
        if let Some(chosen) = assignment.chosen.take().filter(|it| it.sha256 == work.claim.sha256) {
            chosen.copy.persist(&work.document).map_err(|it| it.error).in_file(&work.document)?;
        }
        assignment.switch_to(&work.document, &work.claim.author);
        self.step = Step::Work;
        if work.is_handed_in() { Ok(()) } else { self.resume() }
    }

    pub(super) fn resume(&mut self) -> Result {
        self.assignment()?.resume()?;
        self.step = Step::Work;
        Ok(())
    }

    pub(super) fn go_to(&mut self, step: Step) -> Result {
        let assignment = self.assignment()?;
        assignment.conflict = None;
        if step == Step::Work {
            assignment.document().ok_or_else(|| invalid("choose the document first"))?;
            assignment.chosen = None;
        }
        self.step = step;
        Ok(())
    }

    /// Notices a solver that has ended by itself.
    pub(super) fn refresh(&mut self) {
        if let Some(assignment) = &mut self.assignment
            && assignment.run.as_ref().is_some_and(Run::has_ended)
        {
            assignment.stop();
        }
    }
}

fn puzzle_folder(root: &Path, puzzle: &Puzzle) -> PathBuf {
    root.join(format!("{:.12}", puzzle.id()))
}

impl Assignment {
    fn new(puzzle: Puzzle, settings: Settings, options: &GuiOptions) -> Self {
        let folder = puzzle_folder(&options.folder, &puzzle);
        Self {
            saved: SavedWork::find_all(&folder, &puzzle),
            puzzle,
            folder,
            settings,
            chosen: None,
            conflict: None,
            parts: Vec::new(),
            run: None,
            ended: Latest::default(),
            unsaved: None,
            keep_awake: options.keep_awake,
        }
    }

    /// Fills in the next assignment's name and token. A token never goes to another server.
    fn pass_on(&self, next: &mut Settings) {
        if next.author.is_empty() {
            next.author.clone_from(&self.settings.author);
        }
        let pair = self.destination().zip(Destination::new(&next.url, None).ok());
        if next.token.is_empty() && pair.is_some_and(|(own, next)| own.has_origin_of(&next)) {
            next.token.clone_from(&self.settings.token);
        }
    }

    /// A disk that takes no write does not keep the solver from running.
    fn save(&mut self) {
        self.unsaved = self.settings.save(&self.folder).err().map(|error| error.to_string());
    }

    pub(super) fn document(&self) -> Option<PathBuf> {
        self.settings.document.as_ref().map(|relative| self.folder.join(relative))
    }

    /// The current document's work, as it was on the disk when a solver last ended.
    pub(super) fn current(&self) -> Option<&SavedWork> {
        let document = self.document()?;
        self.saved.iter().find(|work| work.document == document)
    }

    pub(super) fn destination(&self) -> Option<Destination> {
        Destination::new(&self.settings.url, Some(&self.settings.token)).ok()
    }

    /// An empty `url` turns uploading off.
    pub(super) fn set_destination(&mut self, url: &str, token: &str) -> Result {
        let url = Some(url.trim()).filter(|url| !url.is_empty());
        let destination = url.map(|url| Destination::new(url, Some(token))).transpose()?;
        self.settings.url =
            destination.as_ref().map(|it| it.address().to_owned()).unwrap_or_default();
        self.settings.token = token.trim().to_owned();
        self.save();
        self.run.iter().for_each(|run| run.controls.set_destination(destination.clone()));
        Ok(())
    }

    pub(super) fn choose_document(&mut self, name: &str, copy: TempPath) -> Result {
        let (size, sha256) = (copy.metadata().in_file(&copy)?.len(), Digest::of_file(&copy)?);
        self.chosen = Some(Chosen { name: name::file_name(name), size, sha256, copy });
        self.conflict = None;
        self.saved = SavedWork::find_all(&self.folder, &self.puzzle);
        Ok(())
    }

    /// Forgets the chosen document, so that a failure to choose another cannot start the old one.
    pub(super) fn clear_choice(&mut self) {
        (self.chosen, self.conflict) = (None, None);
        self.parts.clear();
    }

    pub(super) fn add_part(&mut self, path: &str, copy: TempPath) -> Result {
        if self.parts.len() >= archive::MAX_FILES {
            return Err(invalid(format!(
                "that is over {} files; hand in fewer",
                archive::MAX_FILES
            )));
        }
        let parts = path.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part));
        let parts = Vec::from_iter(parts.map(name::printable));
        if !parts.last().is_none_or(|last| archive::is_folder_metadata(last)) {
            self.parts.push((parts.join("/"), copy));
        }
        Ok(())
    }

    /// Makes the parts into one archive, which is then the chosen document.
    pub(super) fn pack(&mut self, name: &str) -> Result {
        let parts = std::mem::take(&mut self.parts);
        let files = parts.iter().map(|(name, copy)| (name.clone(), copy.to_path_buf())).collect();
        let (mut file, copy) = self.scratch_file()?.into_parts();
        archive::write(files, &mut file)?;
        drop(file);
        self.choose_document(name, copy)
    }

    pub(super) fn scratch_file(&self) -> Result<NamedTempFile> {
        disk::private_folder(&self.folder)?;
        NamedTempFile::new_in(&self.folder).in_file(&self.folder)
    }

    fn switch_to(&mut self, document: &Path, author: &Name) {
        if self.document().as_deref() != Some(document) {
            self.stop();
            self.ended = Latest::default();
        }
        self.settings.document = document.strip_prefix(&self.folder).ok().map(Path::to_owned);
        self.settings.author = author.to_string();
        self.conflict = None;
        self.save();
    }

    /// Every solver is started here, and so always gets the destination.
    fn resume(&mut self) -> Result {
        if self.run.is_some() {
            return Ok(());
        }
        let document = self.document().ok_or_else(|| invalid("choose the document first"))?;
        let mut job = Job::new(&document, self.settings.author.parse()?);
        (job.keep_awake, job.notifies_of_uploads) = (self.keep_awake, false);
        let controls = Controls::new();
        controls.set_destination(self.destination());
        self.run = Some(Run::start(self.puzzle.clone(), job, controls));
        (self.ended, self.settings.solving) = (Latest::default(), true);
        self.save();
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        if let Some(run) = self.run.take() {
            self.ended = run.finish();
            self.saved = SavedWork::find_all(&self.folder, &self.puzzle);
            self.settings.solving = false;
            self.save();
        }
    }
}
