//! A folder of assignments that share a roster, a server and the instructor's sign-in.

mod backup;
mod tokens;

use std::path::{Path, PathBuf};

use cll_pki::files;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use tokens::TokenHolder;

use crate::{
    Course, Destination, Import, Sheet,
    course::PUZZLE,
    disk,
    error::{InFile, Result, invalid},
    roster::Roster,
};

/// A server keeps five files open for each assignment.
const MAX_ASSIGNMENTS: usize = 100;

/// A folder whose subfolders are assignments. One assignment's folder is a term of one.
#[derive(Debug, Clone)]
pub struct Term {
    pub(crate) folder: PathBuf,
}

/// The assignments directly below `folder`. A link is none, since it would not find the roster.
pub(crate) fn assignment_folders(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut entries = disk::list(folder)?;
    entries.retain(|entry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !entry.file_name().to_string_lossy().starts_with('.')
            && entry.path().join(PUZZLE).exists()
    });
    if entries.len() > MAX_ASSIGNMENTS {
        let cause = format!("a term has up to {MAX_ASSIGNMENTS} assignments; move some away");
        return Err(invalid(cause)).in_file(folder);
    }
    Ok(entries.iter().map(|entry| entry.path()).collect())
}

pub(crate) fn folder_name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `name` as one segment of a URL's path.
pub(crate) fn url_segment(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}

impl Term {
    /// Names the folder, which is read only when it is needed.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub(crate) fn is_one_assignment(&self) -> bool {
        self.folder.join(PUZZLE).exists()
    }

    /// The assignments, in the order of their folders' names.
    pub fn assignments(&self) -> Result<Vec<Course>> {
        if self.is_one_assignment() {
            return Ok(vec![Course::open(&self.folder)?]);
        }
        assignment_folders(&self.folder)?.iter().map(|folder| Course::open(folder)).collect()
    }

    /// Like [`Self::assignments`], and refuses a folder that has none.
    pub(crate) fn some_assignments(&self) -> Result<Vec<Course>> {
        let none = || invalid("no assignment is in it; check the path, or run `osrtlp init`");
        Some(self.assignments()?)
            .filter(|all| !all.is_empty())
            .ok_or_else(none)
            .in_file(&self.folder)
    }

    /// Adds the new students of a class list, each with a token, and corrects names and addresses.
    /// From then on every upload needs a token. A fault in the list changes nothing.
    pub fn import_roster(&self, sheet: &Sheet, remove_absent: bool) -> Result<Import> {
        Roster::of(&self.folder).import(sheet, remove_absent)
    }

    /// Signs the server's address into each `puzzle.pem`, and returns those files. Proofs and
    /// receipts stay valid. `url` is the address at which this folder is served.
    pub fn publish(&self, url: &str) -> Result<Vec<PathBuf>> {
        let base = Destination::new(url, None)?;
        let publish = |course: &Course| {
            let url = match self.is_one_assignment() {
                true => base.address().to_owned(),
                false => format!("{}{}", base.address(), url_segment(&folder_name(&course.folder))),
            };
            let puzzle = course.puzzle().clone().with_server(&url, &course.receipt_key()?)?;
            let path = course.folder.join(PUZZLE);
            files::replace(&path, puzzle.to_pem(), false)?;
            disk::give_to_owner_of(&course.folder, &path);
            Ok(path)
        };
        self.some_assignments()?.iter().map(publish).collect()
    }
}
