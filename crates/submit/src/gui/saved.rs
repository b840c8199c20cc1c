//! What the wizard keeps on the disk: a folder for each puzzle, with its settings and its work.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cll_pki::files;
use serde::{Deserialize, Serialize};

use crate::{
    Puzzle, Receipt, Report,
    author::{WORK_SUFFIX, engine::Engine, fallback_path},
    disk::{self, Digest},
    error::{Result, internal, invalid},
    proof::{Claim, Proof},
    receipt,
};

/// No document can have this name, since a document's name never begins with a dot.
const SETTINGS: &str = ".wizard.json";
const VERSION: u8 = 1;

/// The author's choices for one puzzle. The file is private, since it holds the token.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Settings {
    version: u8,
    /// The puzzle in PEM.
    pub(super) puzzle: String,
    pub(super) author: String,
    /// Empty if nothing is to be uploaded.
    pub(super) url: String,
    pub(super) token: String,
    /// The document that is being worked on, relative to the puzzle's folder.
    pub(super) document: Option<PathBuf>,
    /// Whether the solver is meant to be running, and so resumes when the wizard starts.
    pub(super) solving: bool,
}

impl Settings {
    pub(super) fn load(folder: &Path) -> Result<Option<Self>> {
        let parse = |text: &str| match serde_json::from_str::<Self>(text) {
            Ok(settings) if settings.version == VERSION => Ok(settings),
            _ => Err(invalid("it is damaged, or is from a newer osrtlp")),
        };
        let path = folder.join(SETTINGS);
        path.exists().then(|| disk::load(&path, parse)).transpose()
    }

    /// The settings that were saved last, of all puzzles below `root`.
    pub(super) fn load_latest(root: &Path) -> Result<Option<Self>> {
        let modified = |folder: PathBuf| Some((modified(&folder.join(SETTINGS))?, folder));
        let latest = disk::list(root)?.iter().filter_map(|entry| modified(entry.path())).max();
        latest.map_or(Ok(None), |(_, folder)| Self::load(&folder))
    }

    pub(super) fn save(&mut self, folder: &Path) -> Result {
        self.version = VERSION;
        disk::private_folder(folder)?;
        let json = serde_json::to_vec_pretty(self).map_err(internal)?;
        Ok(files::replace(&folder.join(SETTINGS), json, true)?)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// A document that has been solved for.
#[derive(Clone)]
pub(super) struct SavedWork {
    pub(super) document: PathBuf,
    pub(super) claim: Claim,
    pub(super) credit: Duration,
    /// The verdict in its receipt, which may be for the proof alone.
    pub(super) verdict: Option<Report>,
}

impl SavedWork {
    fn load(document: PathBuf, puzzle: &Puzzle) -> Result<Self> {
        let proof = Proof::load(&disk::with_suffix(&document, crate::proof::SUFFIX));
        let proof = proof.or_else(|_| Proof::load(&fallback_path(&document)))?;
        proof.claim.check_puzzle(puzzle)?;
        let claim = proof.claim.clone();
        let credit = puzzle.rules().credit(Engine::resume(puzzle, proof)?.snapshot()?.proven);
        let receipt =
            disk::load(&disk::with_suffix(&document, receipt::SUFFIX), Receipt::from_text);
        let receipt =
            receipt.ok().filter(|it| it.check_puzzle(puzzle).is_ok() && it.is_for(claim.sha256));
        Ok(Self { document, claim, credit, verdict: receipt.map(|it| it.report().clone()) })
    }

    /// All work in a puzzle's folder and in its subfolders, with the latest first.
    pub(super) fn find_all(folder: &Path, puzzle: &Puzzle) -> Vec<Self> {
        let subfolders = |folder: &Path| {
            let entries = disk::list(folder).unwrap_or_default().into_iter();
            entries.map(|entry| entry.path()).filter(|path| path.is_dir())
        };
        let is_workspace = |path: &PathBuf| path.to_string_lossy().ends_with(WORK_SUFFIX);
        let (direct, versions): (Vec<_>, Vec<_>) = subfolders(folder).partition(is_workspace);
        let below = versions.iter().flat_map(|version| subfolders(version)).filter(is_workspace);
        let mut workspaces = Vec::from_iter(direct.into_iter().chain(below));
        workspaces.sort_by_cached_key(|workspace| std::cmp::Reverse(modified(workspace)));
        workspaces.iter().flat_map(|it| Self::load(it.with_extension(""), puzzle)).collect()
    }

    pub(super) fn is_handed_in(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| !verdict.awaits_file())
    }
}

/// A path for a new document at which it replaces nothing: in `folder` if its name is free there,
/// and else in a new subfolder.
pub(super) fn vacant_path(folder: &Path, name: &str, sha256: Digest) -> Result<PathBuf> {
    let direct = folder.join(name);
    let suffixes = ["", crate::proof::SUFFIX, receipt::SUFFIX, WORK_SUFFIX];
    if suffixes.iter().all(|suffix| !disk::with_suffix(&direct, suffix).exists()) {
        return Ok(direct);
    }
    let mut subfolders = (1..=1000).map(|number| folder.join(format!("{sha256:.12}-{number}")));
    let subfolder = subfolders.find(|path| !path.exists());
    let subfolder =
        subfolder.ok_or_else(|| invalid("this document was begun 1000 times already"))?;
    disk::private_folder(&subfolder).map(|()| subfolder.join(name))
}
