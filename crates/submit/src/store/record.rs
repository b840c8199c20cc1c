//! Stores an upload.

use cll_pki::files;
use rusqlite::params;
use tempfile::TempPath;

use super::{Policy, Store, verdicts::Submission};
use crate::{
    Report, Time,
    disk::Digest,
    error::{InFile, Kind, Result},
    roster::Person,
    wrong_file::WrongFile,
};

const MAX_SUBMISSIONS: i64 = 20_000;
pub(crate) const MAX_PER_AUTHOR: i64 = 100;
pub(crate) const MAX_ARRIVALS: usize = 8;

/// An upload whose proof, if it has one, is verified.
pub(crate) struct Entry {
    pub(crate) author: Person,
    pub(crate) file: String,
    pub(crate) sha256: Digest,
    pub(crate) received: Time,
    pub(crate) squarings: u64,
    pub(crate) proof: Option<String>,
    pub(crate) document: Option<Document>,
}

/// A whole document, on the disk under a temporary name.
pub(crate) struct Document {
    pub(crate) path: TempPath,
    pub(crate) sha256: Digest,
    pub(crate) size: u64,
    pub(crate) received: Time,
}

impl Store {
    /// Stores an upload durably, or nothing of it. The same author and document are one submission.
    pub(crate) fn record(&self, entry: Entry, max_storage: u64) -> Result<Report> {
        self.database.atomically(|| {
            self.note_arrival(entry.received)?;
            let policy = self.policy()?;
            let own = self.submissions_of(&policy, std::slice::from_ref(&entry.author))?;
            let id = match own.iter().find(|submission| submission.sha256 == entry.sha256) {
                Some(submission) => self.repeat(&policy, submission, &entry)?,
                None => self.add(&entry, own.len())?,
            };
            self.add_arrival(id, &entry)?;
            if let Some(document) = entry.document {
                self.store_document(id, document, max_storage)?;
            }
            Ok(self.report_under(&policy, id)?.0)
        })
    }

    fn next_in_order(&self) -> Result<i64> {
        let sql = "SELECT coalesce(max(sent), 0) + 1 FROM submissions";
        Ok(self.database.value(sql, [])?.unwrap_or(1))
    }

    fn add(&self, entry: &Entry, versions: usize) -> Result<i64> {
        if versions as i64 >= MAX_PER_AUTHOR {
            let cause =
                format!("an author may hand in {MAX_PER_AUTHOR} versions; ask the instructor");
            return Err(Kind::Forbidden.because(cause));
        }
        if self.database.value("SELECT count(*) FROM submissions", [])? >= Some(MAX_SUBMISSIONS) {
            let cause =
                format!("the server holds {MAX_SUBMISSIONS} submissions; tell the instructor");
            return Err(Kind::Full.because(cause));
        }
        let Entry { author, sha256, file, .. } = entry;
        self.database.insert(
            "INSERT INTO submissions (student, author, sha256, file, sent) VALUES (?, ?, ?, ?, ?)",
            (author.id_or_empty(), &author.name, sha256.0, file, self.next_in_order()?),
        )
    }

    /// Makes a version that is sent again the last one. A late upload does not do that for a
    /// version that was on time, or an author could choose among such versions after the deadline.
    fn repeat(&self, policy: &Policy, submission: &Submission, entry: &Entry) -> Result<i64> {
        let (id, rules) = (submission.id, policy.rules(Some(&entry.author)));
        if rules.on_time(entry.received, rules.credit(entry.squarings))
            || !self.report_under(policy, id)?.0.on_time
        {
            let sql = "UPDATE submissions SET sent = ? WHERE id = ?";
            self.database.execute(sql, (self.next_in_order()?, id))?;
        }
        Ok(id)
    }

    fn add_arrival(&self, id: i64, entry: &Entry) -> Result {
        // Rates can change, so only an earlier arrival with as much work makes this one needless.
        let arrivals = self.arrivals(id)?;
        if arrivals
            .iter()
            .any(|it| it.received <= entry.received && it.squarings >= entry.squarings)
        {
            return Ok(());
        }
        if arrivals.len() >= MAX_ARRIVALS {
            let decisive = self.report(id)?.1;
            let spare = arrivals.iter().rfind(|arrival| arrival.id != decisive);
            self.database.execute("DELETE FROM arrivals WHERE id = ?", [spare.map(|it| it.id)])?;
        }
        self.database.execute(
            "INSERT INTO arrivals (submission, received, squarings, proof) VALUES (?, ?, ?, ?)",
            params![id, entry.received.millis(), entry.squarings.cast_signed(), entry.proof],
        )
    }

    fn store_document(&self, id: i64, document: Document, max_storage: u64) -> Result {
        let others = "SELECT coalesce(sum(size), 0) FROM submissions WHERE id != ?";
        let used: u64 = self.database.value(others, [id])?.unwrap_or(0);
        let path = self.document_path(&document.sha256.to_string());
        if used.saturating_add(document.size) > max_storage && !path.exists() {
            let cause =
                "the server's storage is full; send the proof alone, and tell the instructor";
            return Err(Kind::Full.because(cause));
        }
        let wrong_file = WrongFile::of_file(&document.path)?.map(|kind| kind as i64);
        // The file goes first: a crash may leave one too many, but never a row without its file.
        document.path.persist(&path).map_err(|failure| failure.error).in_file(&path)?;
        files::sync_parent(&path).in_file(&path)?;
        self.database.execute(
            "UPDATE submissions SET size = ?, file_received = ?, wrong_file = ?
             WHERE id = ? AND size IS NULL",
            (document.size, document.received.millis(), wrong_file, id),
        )
    }
}
