//! A term's students and their tokens, in `roster.db`.

mod class_list;
pub(crate) mod columns;

use std::{
    cell::RefCell,
    collections::HashSet,
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use class_list::{ClassList, Person, Student};
use serde::Serialize;

use crate::{
    Sheet,
    course::PUZZLE,
    database::Database,
    disk,
    error::{InFile, Result, invalid},
    token,
};

pub(crate) const FILE: &str = "roster.db";
const MAX_STUDENTS: usize = 20_000;

/// Tokens are kept as they are, so that they can be exported again. The file is as private as the
/// keys beside it.
const SCHEMA: &str = "CREATE TABLE students (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    sort_name TEXT NOT NULL,
    email TEXT NOT NULL,
    token TEXT UNIQUE,
    enrolled INTEGER NOT NULL
) STRICT";

/// What importing a class list did. Students are given as `Name (id)`.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Import {
    /// The heading of the column that the ids came from.
    pub id_column: String,
    /// New students, and those who came back. Each has a new token.
    pub added: Vec<String>,
    /// Students whose name or address changed. Their tokens stay.
    pub updated: Vec<String>,
    /// The number of students for whom nothing changed.
    pub unchanged: usize,
    /// Students of the roster who are not in the file, and were kept.
    pub absent: Vec<String>,
    /// Students who are not in the file and were removed. Their work is kept.
    pub removed: Vec<String>,
}

/// The roster that applies to a folder. It may be created or changed while this is open.
pub(crate) struct Roster {
    folder: PathBuf,
    open: RefCell<Option<OpenRoster>>,
}

struct OpenRoster {
    database: Database,
    /// The students, with SQLite's count of other connections' changes when they were read.
    cached: Option<(i64, Arc<ClassList>)>,
}

impl Roster {
    pub(crate) fn of(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), open: RefCell::default() }
    }

    /// The folder's own roster or, for an assignment without one, its term's.
    fn find(&self) -> Result<Option<PathBuf>> {
        let mut places = vec![self.folder.join(FILE)];
        if self.folder.join(PUZZLE).exists() {
            let folder = fs::canonicalize(&self.folder).in_file(&self.folder)?;
            places.extend(folder.parent().map(|term| term.join(FILE)));
        }
        for path in places {
            if fs::exists(&path).in_file(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn connect(path: &Path) -> Result<Database> {
        Database::open(path, 1, |database, _| database.batch(SCHEMA))
    }

    pub(crate) fn class_list(&self) -> Result<Arc<ClassList>> {
        let mut open = self.open.borrow_mut();
        if open.is_none()
            && let Some(path) = self.find()?
        {
            *open = Some(OpenRoster { database: Self::connect(&path)?, cached: None });
        }
        let Some(OpenRoster { database, cached }) = open.as_mut() else {
            return Ok(Arc::default());
        };
        let version = database.value("PRAGMA data_version", [])?.unwrap_or(0);
        match cached {
            Some((read_at, list)) if *read_at == version => Ok(list.clone()),
            _ => Ok(cached.insert((version, Arc::new(load(database)?))).1.clone()),
        }
    }

    /// Changes go through a connection of their own, so that `class_list` notices them.
    fn change<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let path = match self.find()? {
            Some(path) => path,
            None => {
                fs::create_dir_all(&self.folder).in_file(&self.folder)?;
                disk::protect_secrets_in(&self.folder)?;
                self.folder.join(FILE)
            }
        };
        let database = Self::connect(&path)?;
        database.atomically(|| work(&database))
    }

    pub(crate) fn import(&self, sheet: &Sheet, remove_absent: bool) -> Result<Import> {
        let (listed, id_column) = columns::read(sheet)?;
        self.change(|database| {
            let before = load(database)?;
            let mut import = Import { id_column, ..Import::default() };
            let mut present = HashSet::new();
            for mut student in listed {
                let old = before.with_id(&student.id);
                if let Some(old) = old {
                    present.insert(&old.id);
                    (student.id, student.token) = (old.id.clone(), old.token.clone());
                    if student.email.is_empty() {
                        student.email.clone_from(&old.email);
                    }
                }
                match old.filter(|old| old.enrolled) {
                    Some(old) if old.name == student.name && old.email == student.email => {
                        import.unchanged += 1;
                        continue;
                    }
                    Some(_) => import.updated.push(Person::from(&student).to_string()),
                    None => {
                        student.token = Some(token::generate()?);
                        import.added.push(Person::from(&student).to_string());
                    }
                }
                save(database, &student)?;
            }
            for student in before.enrolled().filter(|student| !present.contains(&student.id)) {
                if remove_absent {
                    save(database, &Student { token: None, enrolled: false, ..student.clone() })?;
                }
                let list = if remove_absent { &mut import.removed } else { &mut import.absent };
                list.push(Person::from(student).to_string());
            }
            if database.value("SELECT count(*) FROM students", [])? > Some(MAX_STUDENTS as i64) {
                let cause =
                    format!("a roster holds up to {MAX_STUDENTS} students; split the class");
                return Err(invalid(cause)).in_file(&sheet.path);
            }
            Ok(import)
        })
    }

    /// A student who gets a token is enrolled again.
    pub(crate) fn set_token(&self, id: &str, token: Option<&str>) -> Result {
        let sql =
            "UPDATE students SET token = ?1, enrolled = enrolled OR ?1 IS NOT NULL WHERE id = ?2";
        self.change(|database| database.execute(sql, (token, id)))
    }

    /// Writes the roster, if there is one, into `folder`.
    pub(crate) fn snapshot(&self, folder: &Path) -> Result {
        self.find()?.map_or(Ok(()), |path| Self::connect(&path)?.snapshot(&folder.join(FILE)))
    }
}

fn load(database: &Database) -> Result<ClassList> {
    let sql = "SELECT id, name, sort_name, email, token, enrolled FROM students";
    let students = database.rows(sql, [], |row| {
        let (id, name, sort_name, email, token, enrolled) = row.try_into()?;
        Ok(Student { id, name, sort_name, email, token, enrolled })
    });
    students.map(ClassList::new)
}

fn save(database: &Database, student: &Student) -> Result {
    let Student { id, name, sort_name, email, token, enrolled } = student;
    let sql = "REPLACE INTO students VALUES (?, ?, ?, ?, ?, ?)";
    database.execute(sql, (id, name, sort_name, email, token, enrolled))
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (added, updated) = (self.added.len(), self.updated.len());
        write!(f, "{added} added, {updated} updated, {} unchanged", self.unchanged)?;
        write!(f, "; the ids are from the column \"{}\"", self.id_column)?;
        for (title, students) in [
            ("Updated", &self.updated),
            ("Not in the file, and kept (--remove-absent removes them)", &self.absent),
            ("Removed", &self.removed),
        ] {
            if !students.is_empty() {
                write!(f, "\n{title}: {}", students.join("; "))?;
            }
        }
        Ok(())
    }
}
