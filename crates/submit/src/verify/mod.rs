//! Judging documents and proofs that came some other way than through the server.

mod arrival_sheet;
mod inbox;
mod pairing;
mod public;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use self::{
    arrival_sheet::{ArrivalSheet, SheetRow},
    inbox::{CheckedProof, Document, Found, Inbox, Verifier},
};
use crate::{
    Course, Error, Name, Puzzle, Report, Sheet, Time, disk,
    error::{InFile, Result, invalid},
    proof,
    roster::Person,
    store::Policy,
};

/// When a submission counts as received.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub enum Arrival {
    /// At the start of the check.
    #[default]
    Now,
    /// At this time.
    At(Time),
    /// When its proof file was last modified. Sound only if the institution's own system set that.
    Modified,
}

/// The options of [`Course::verify`] and [`Puzzle::verify`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Check {
    /// When the proof arrived, unless there is a `sheet`.
    pub received: Arrival,
    /// The proof, if it is not the document's name with `.osr` added.
    pub proof: Option<PathBuf>,
    /// Refuses a proof by anyone else.
    pub author: Option<Name>,
    /// The arrival of each file, in the columns `file`, `received` and perhaps `author`. With it,
    /// a document that has no valid proof is judged by its arrival.
    #[doc(hidden)] // no part of the API
    pub sheet: Option<Sheet>,
}

impl Check {
    /// Whether `path` holds many submissions. A ZIP archive does if it has no proof of its own, and
    /// either holds proofs or comes with a sheet.
    #[doc(hidden)] // no part of the API
    pub fn is_bulk(&self, path: &Path) -> bool {
        let is_zip = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("zip"));
        let has_proof = self.proof.is_some() || disk::with_suffix(path, proof::SUFFIX).exists();
        path.is_dir()
            || (is_zip && !has_proof && (self.sheet.is_some() || inbox::archive_has_proofs(path)))
    }
}

impl Course {
    /// Judges one document, or each one in a folder or a ZIP archive.
    ///
    /// What is wrong with a submission is in its report, and is no error.
    pub fn verify(&self, path: &Path, check: &Check) -> Result<Vec<Report>> {
        Judge::new(self.puzzle(), Policy::of(self)?, check)
            .run(path, &mut |proof| self.check(proof))
    }
}

impl Puzzle {
    /// Like [`Course::verify`], but with no private key and no extensions, and so as slow as
    /// making the proof was. About once a second, `progress` gets the squarings done and claimed.
    pub fn verify(
        &self,
        path: &Path,
        check: &Check,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Vec<Report>> {
        let judge = Judge::new(self, Policy::new(self.rules(), Arc::default()), check);
        judge.run(path, &mut |proof| public::square_again(self, proof, &mut progress))
    }
}

/// A file of the inbox with its row of the sheet.
type Listed<'a, T> = (&'a Found<T>, Option<&'a SheetRow>);

struct Judge<'a> {
    policy: Policy,
    check: &'a Check,
    issued: Time,
    now: Time,
}

impl<'a> Judge<'a> {
    fn new(puzzle: &Puzzle, policy: Policy, check: &'a Check) -> Self {
        Self { policy, check, issued: puzzle.terms.issued, now: Time::now() }
    }

    fn run(&self, path: &Path, verify: &mut Verifier<'_>) -> Result<Vec<Report>> {
        let sheet = self.check.sheet.as_ref().map(ArrivalSheet::read).transpose()?;
        let inbox = self.read_inbox(path, verify)?;
        let paths = inbox.documents.iter().map(|document| document.path.as_str());
        let paths: Vec<_> = paths.chain(inbox.proofs.iter().map(|it| it.path.as_str())).collect();
        if paths.is_empty() {
            return Err(invalid("it holds no documents; check the path")).in_file(path);
        }
        let rows = sheet.as_ref().map_or(Ok(vec![None; paths.len()]), |it| it.match_up(&paths))?;
        let (document_rows, proof_rows) = rows.split_at(inbox.documents.len());
        let proofs_of = pairing::pair(&inbox, document_rows, proof_rows);

        let mut reports = Vec::new();
        for ((document, &row), proofs) in inbox.documents.iter().zip(document_rows).zip(&proofs_of)
        {
            let proofs =
                Vec::from_iter(proofs.iter().map(|&it| (&inbox.proofs[it], proof_rows[it])));
            reports.push(self.judge((document, row), &proofs));
        }
        let paired: HashSet<_> = proofs_of.iter().flatten().collect();
        for (index, proof) in inbox.proofs.iter().enumerate().filter(|(it, _)| !paired.contains(it))
        {
            let alone = invalid("no document here is the one that this proof was made for");
            let label = proof.label.strip_suffix(proof::SUFFIX).unwrap_or(&proof.label);
            let received = proof_rows[index].map_or(self.arrival(proof), |row| row.received);
            reports.push(self.refuse(
                label,
                received,
                proof.content.as_ref().err().unwrap_or(&alone),
            ));
        }
        reports.sort_by(|a, b| Path::new(&a.file).cmp(Path::new(&b.file)));
        Ok(reports)
    }

    fn read_inbox(&self, path: &Path, verify: &mut Verifier<'_>) -> Result<Inbox> {
        let Check { proof, sheet, received, .. } = self.check;
        let cause = if !self.check.is_bulk(path) {
            let proof = proof.clone().unwrap_or_else(|| disk::with_suffix(path, proof::SUFFIX));
            return Ok(Inbox::of_document(path, &proof, verify));
        } else if proof.is_some() {
            "a folder has a proof for each file; leave out --proof"
        } else if path.is_dir() {
            return Inbox::of_folder(path, sheet.as_ref().map(|it| it.path.as_path()), verify);
        } else if sheet.is_none() && matches!(received, Arrival::Modified) {
            "whoever packs an archive chooses the times in it; give a sheet of arrival times"
        } else {
            return Inbox::of_archive(path, verify);
        };
        Err(invalid(cause)).in_file(path)
    }

    /// When a file arrived, where no sheet says so.
    fn arrival<T>(&self, file: &Found<T>) -> Time {
        match self.check.received {
            Arrival::Now => self.now,
            Arrival::At(time) => time,
            Arrival::Modified => file.modified.unwrap_or(self.now),
        }
    }

    fn refuse(&self, label: &str, received: Time, reason: &Error) -> Report {
        Report::refuse(label, self.policy.rules(None), received, reason)
    }

    fn judge(
        &self,
        (document, row): Listed<'_, Document>,
        proofs: &[Listed<'_, CheckedProof>],
    ) -> Report {
        let row = row.or_else(|| proofs.iter().find_map(|(_, row)| *row));
        let fallback =
            proofs.first().map_or_else(|| self.arrival(document), |it| self.arrival(it.0));
        let refuse = |reason: &Error| {
            self.refuse(&document.label, row.map_or(fallback, |row| row.received), reason)
        };
        let content = match &document.content {
            Ok(content) => content,
            Err(reason) => return refuse(reason),
        };
        if self.check.sheet.is_some() && row.is_none() {
            return refuse(&invalid(
                "the sheet has no row for it; add one with its time of arrival",
            ));
        }

        let judged =
            proofs.iter().map(|&proof| self.by_proof(&document.label, content, row, proof));
        let (proven, faults): (Vec<_>, Vec<_>) = judged.partition(Result::is_ok);
        let (proven, mut faults) =
            (proven.into_iter().flatten(), faults.into_iter().filter_map(Result::err));
        let unproven = row.map(|row| {
            self.verdict(&document.label, row.author.as_ref(), row.author.as_ref(), row.received, 0)
        });
        // Where a proof and the arrival alone are both on time, the proof's report says more.
        let best = proven.chain(unproven).min_by_key(|it| it.finished_by.filter(|_| !it.on_time));
        let Some(mut report) = best else {
            let expected = self.check.proof.clone();
            let expected =
                expected.unwrap_or(format!("{}{}", document.label, proof::SUFFIX).into());
            let absent =
                format!("{}: there is no such proof; ask the author for it", expected.display());
            return refuse(&faults.next().unwrap_or_else(|| invalid(absent)));
        };
        (report.sha256, report.size) = (Some(content.sha256.to_string()), Some(content.size));
        faults.for_each(|fault| report.warn(format_args!("a proof was not used: {fault}")));
        content.wrong_file.iter().for_each(|kind| report.warn(kind.warning()));
        for claim in
            proofs.iter().filter_map(|(proof, _)| proof.content.as_ref().ok()).map(|it| &it.claim)
        {
            if let Some(listed) = row.and_then(|row| row.author.as_ref())
                && !self.person(listed).goes_by(claim.author.as_str())
            {
                let claimed = &claim.author;
                report.warn(format_args!(
                    "the proof is in the name of \"{claimed}\", but the sheet says \"{listed}\""
                ));
            }
        }
        report.warn_if_before(self.issued);
        report
    }

    fn by_proof(
        &self,
        label: &str,
        document: &Document,
        document_row: Option<&SheetRow>,
        (proof, row): Listed<'_, CheckedProof>,
    ) -> Result<Report> {
        let CheckedProof { claim, squarings } = proof.content.as_ref().map_err(Clone::clone)?;
        let squarings = squarings.clone()?;
        self.check.author.iter().try_for_each(|author| claim.check_author(author))?;
        claim.check_document(document.sha256)?;
        let received = row.or(document_row).map_or(self.arrival(proof), |row| row.received);
        // The LMS knows who sent the file, so a proof cannot borrow another student's extension.
        let sender = document_row.and_then(|row| row.author.as_ref()).unwrap_or(&claim.author);
        let mut report =
            self.verdict(label, Some(&claim.author), Some(sender), received, squarings);
        if row.is_none() && document_row.is_some_and(|it| it.received > report.deadline) {
            report.warn("the sheet has no row for the proof, so the document's time is taken");
        }
        Ok(report)
    }

    /// Judges by the rules that hold for `sender`.
    fn verdict(
        &self,
        label: &str,
        author: Option<&Name>,
        sender: Option<&Name>,
        received: Time,
        squarings: u64,
    ) -> Report {
        let person = sender.map(|sender| self.person(sender));
        Report {
            author: author.map(Name::to_string),
            group: person.as_ref().and_then(|person| self.policy.group(person)).cloned(),
            student: person.as_ref().and_then(|person| person.id.clone()),
            ..Report::judge(label, self.policy.rules(person.as_ref()), received, squarings)
        }
    }

    /// A name that several students share belongs to none of them.
    fn person(&self, name: &Name) -> Person {
        let unlisted = |_| Person { id: None, name: name.to_string() };
        self.policy.class.identify(name.as_str()).unwrap_or_else(unlisted)
    }
}
