//! An assignment by student: who has handed in, which version counts, and who is missing.

use std::{collections::HashMap, fmt};

use serde::Serialize;

use crate::{
    Course, Report,
    error::Result,
    name,
    report::{Status, escape_formulas, write_csv},
    roster::Person,
    store::Store,
};

/// Where each student stands in one assignment, in alphabetical order.
///
/// It displays as a line for each student and the totals, and serialises as a list.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Overview {
    pub(crate) rows: Vec<Standing>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Standing {
    pub(crate) student: Option<String>,
    pub(crate) name: String,
    pub(crate) group: Option<String>,
    pub(crate) status: Status,
    /// The version that counts.
    pub(crate) work: Option<Report>,
    /// In the order in which they were sent.
    pub(crate) other_versions: Vec<Report>,
}

#[doc(hidden)] // no part of the API
impl Course {
    /// Everyone who is on the roster, has a token, is in a group or has handed in.
    pub fn overview(&self) -> Result<Overview> {
        Overview::of(&Store::open(self)?)
    }
}

impl Overview {
    pub(crate) fn of(store: &Store) -> Result<Self> {
        let (policy, mut by_team) = (store.policy()?, HashMap::<Person, Vec<Report>>::new());
        for version in store.versions(&policy)? {
            let first_member = policy.team(&version.author)[0].clone();
            by_team.entry(first_member).or_default().push(version.report);
        }
        let standing = |person: Person| {
            let mut versions = by_team.get(&policy.team(&person)[0]).cloned().unwrap_or_default();
            let counting = versions.iter().position(|version| version.counts == Some(true));
            let work = counting.map(|index| versions.remove(index));
            Standing {
                group: policy.group(&person).cloned(),
                student: person.id,
                name: person.name,
                status: work.as_ref().map_or(Status::Missing, Report::status),
                work,
                other_versions: versions,
            }
        };
        Ok(Self { rows: store.people()?.into_iter().map(standing).collect() })
    }

    pub(crate) fn count(&self, status: Status) -> usize {
        self.rows.iter().filter(|row| row.status == status).count()
    }

    /// Counts students, not versions: such as `3 on time, 1 late, 0 file missing, 2 not handed in`.
    pub fn totals(&self) -> String {
        let total =
            |status: Status| format!("{} {}", self.count(status), status.label().to_lowercase());
        Status::ALL.map(total).join(", ")
    }

    /// A row for each student, with the version that counts.
    pub fn to_csv(&self) -> String {
        self.to_csv_naming_files(|work| work.file.clone())
    }

    pub(crate) fn to_csv_naming_files(&self, file: impl Fn(&Report) -> String) -> String {
        const HEADER: &str = "student,name,group,status,versions,file,size,sha256,sent_by,\
            finished_by,received,deadline,credit_seconds,server_reachable,reason,warnings";
        let text = |text: Option<&String>| text.map(|text| escape_formulas(text));
        let rows = self.rows.iter().map(|row| {
            let work = row.work.as_ref();
            (
                text(row.student.as_ref()),
                escape_formulas(&row.name),
                text(row.group.as_ref()),
                row.status,
                row.other_versions.len() + usize::from(work.is_some()),
                text(work.map(&file).as_ref()),
                work.and_then(|work| work.size),
                work.and_then(|work| work.sha256.as_ref()),
                text(work.and_then(|work| work.author.as_ref())),
                work.and_then(|work| work.finished_by),
                work.map(|work| work.received),
                work.map(|work| work.deadline),
                work.map(|work| work.credit_seconds),
                work.and_then(|work| work.server_reachable),
                text(work.and_then(|work| work.reason.as_ref())),
                text(work.and_then(|work| work.warnings.as_ref())),
            )
        });
        write_csv(HEADER, rows)
    }
}

impl Standing {
    pub(crate) fn person(&self) -> Person {
        Person { id: self.student.clone(), name: self.name.clone() }
    }

    /// Whether each word of `search` is in the name, the id or the group, in any case or accent.
    pub(crate) fn matches(&self, search: &str) -> bool {
        let group = self.group.as_deref().unwrap_or_default();
        let text = name::fold(&format!("{} {group}", self.person()));
        name::fold(search).split_whitespace().all(|word| text.contains(word))
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in &self.rows {
            write!(f, "{:13}  {}", row.status.label(), row.person())?;
            row.group.iter().try_for_each(|group| write!(f, ", in {group}"))?;
            if let Some(work) = &row.work {
                write!(f, ": {}", work.file)?;
                let notes = [work.reason.clone(), work.reachability(), work.warnings.clone()];
                notes.iter().flatten().try_for_each(|note| write!(f, "; {note}"))?;
            }
            writeln!(f)?;
        }
        f.write_str(&self.totals())
    }
}
