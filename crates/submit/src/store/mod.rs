//! The facts about an assignment's submissions, in SQLite, and their documents, in files named by
//! their hash.

mod policy;
mod record;
mod tokens;
mod uptime;
mod verdicts;

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use cll_pki::files;

#[cfg(test)]
pub(crate) use self::record::{MAX_ARRIVALS, MAX_PER_AUTHOR};
pub(crate) use self::{
    policy::{Adjustment, Policy},
    record::{Document, Entry},
    uptime::HEARTBEAT,
};
use crate::{
    Course, Time,
    database::Database,
    disk::{self, Digest},
    error::{InFile, Result, invalid},
    roster::{ClassList, Roster},
    terms::Rules,
};

const FOLDER: &str = "store";
const DATABASE: &str = "submissions.db";
const DOCUMENTS: &str = "documents";
const VERSION: i64 = 2;

pub(crate) struct Store {
    pub(crate) folder: PathBuf,
    database: Database,
    roster: Roster,
    /// The rules as the puzzle states them, and when the puzzle was issued.
    puzzle_rules: Rules,
    issued: Time,
    /// The row of the period that this process is extending, and its end so far.
    uptime: Cell<Option<(i64, Time)>>,
}

impl Store {
    pub(crate) fn open_existing(course: &Course) -> Result<Option<Self>> {
        let path = course.folder.join(FOLDER).join(DATABASE);
        fs::exists(&path).in_file(&path)?.then(|| Self::open(course)).transpose()
    }

    /// Creates or migrates the store if need be, and refuses the store of another puzzle.
    pub(crate) fn open(course: &Course) -> Result<Self> {
        let (folder, puzzle) = (course.folder.join(FOLDER), course.puzzle());
        for path in [folder.clone(), folder.join(DOCUMENTS)].iter().filter(|it| !it.exists()) {
            disk::private_folder(path)?;
            disk::give_to_owner_of(&course.folder, path);
        }
        let path = folder.join(DATABASE);
        let database = Database::open(&path, VERSION, |database, version| {
            migrate(database, version, &folder, puzzle.id())
        })?;
        if database.value("SELECT puzzle FROM course", [])? != Some(puzzle.id().0) {
            let cause = "it belongs to another puzzle; give each assignment its own folder";
            return Err(invalid(cause)).in_file(&path);
        }
        Ok(Self {
            folder,
            database,
            roster: Roster::of(&course.folder),
            puzzle_rules: puzzle.rules(),
            issued: puzzle.terms.issued,
            uptime: Cell::default(),
        })
    }

    pub(crate) fn class_list(&self) -> Result<Arc<ClassList>> {
        self.roster.class_list()
    }

    pub(crate) fn document_path(&self, sha256: &str) -> PathBuf {
        self.folder.join(DOCUMENTS).join(sha256)
    }

    /// Copies one state of the store into the assignment folder `target`, while a server runs.
    /// Returns the documents that are missing or damaged, which are left out.
    pub(crate) fn back_up(&self, target: &Path) -> Result<Vec<PathBuf>> {
        let (copies, snapshot) =
            (target.join(FOLDER).join(DOCUMENTS), target.join(FOLDER).join(DATABASE));
        disk::private_folder(&target.join(FOLDER))?;
        disk::private_folder(&copies)?;
        self.database.snapshot(&snapshot)?;
        // A document is stored before its row and is never deleted, so these cover the snapshot.
        let sql = "SELECT DISTINCT sha256 FROM submissions WHERE size IS NOT NULL";
        let mut lost = Vec::new();
        for sha256 in self.database.rows(sql, [], |row| row.get(0).map(Digest))? {
            let name = sha256.to_string();
            let (original, copy) = (self.document_path(&name), copies.join(&name));
            if !fs::exists(&original).in_file(&original)? {
                lost.push(original);
                continue;
            }
            let mut file = fs::File::create(&copy).in_file(&copy)?;
            let copied = disk::copy(disk::open(&original)?, &mut file).in_file(&copy)?;
            file.sync_all().in_file(&copy)?;
            drop(file);
            if copied != sha256 {
                fs::remove_file(&copy).in_file(&copy)?;
                lost.push(original);
            }
        }
        files::sync_parent(&copies.join(DATABASE)).in_file(&copies)?;
        files::sync_parent(&snapshot).in_file(&snapshot).map(|()| lost)
    }
}

fn migrate(database: &Database, version: i64, folder: &Path, puzzle: Digest) -> Result {
    if version == 0 {
        database.batch(include_str!("schema-1.sql"))?;
        database.execute("INSERT INTO course VALUES (?)", [puzzle.0])?;
        return database.batch(include_str!("schema-2.sql"));
    }
    let in_use = || invalid("a server of an earlier release is using it; restart that server");
    let _lock = disk::try_lock(folder)?.ok_or_else(in_use)?;
    database.batch(include_str!("schema-2.sql"))?;
    database.execute("UPDATE course SET uptime_since = ?", [Time::now().millis()])
}
