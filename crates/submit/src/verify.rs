//! Judging documents and proofs that came some other way than through the server.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    Course, Name, Report, Time,
    author::WORK_SUFFIX,
    disk::{self, Digest},
    error::{InFile, Result, invalid},
    proof::{self, Proof},
    receipt,
    store::Store,
};

const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 8;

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

/// The options of [`Course::verify`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Check {
    /// When the proof arrived.
    pub received: Arrival,
    /// The proof, if it is not the document's name with `.osr` added.
    pub proof: Option<PathBuf>,
    /// Refuses a proof by anyone else.
    pub author: Option<Name>,
}

impl Course {
    /// Judges one document, or each one in and below a folder.
    ///
    /// What is wrong with a submission is in its report, and is no error.
    pub fn verify(&self, path: &Path, check: &Check) -> Result<Vec<Report>> {
        let now = Time::now();
        let mut documents = BTreeSet::new();
        if !path.is_dir() {
            documents.insert(path.to_owned());
        } else if check.proof.is_some() {
            return Err(invalid("a folder has a proof for each file; leave out --proof"))
                .in_file(path);
        } else {
            collect(path, 0, &mut 0, &mut documents)?;
            if documents.is_empty() {
                return Err(invalid("it holds no documents; check the path")).in_file(path);
            }
        }
        let store = Store::open_existing(self)?;
        documents.iter().map(|path| self.judge(path, check, now, store.as_ref())).collect()
    }

    fn judge(
        &self,
        path: &Path,
        check: &Check,
        now: Time,
        store: Option<&Store>,
    ) -> Result<Report> {
        let proof = check.proof.clone().unwrap_or_else(|| disk::with_suffix(path, proof::SUFFIX));
        let received = match check.received {
            Arrival::Now => now,
            Arrival::At(time) => time,
            Arrival::Modified => {
                fs::metadata(&proof).and_then(|file| file.modified()).map_or(now, Time::from)
            }
        };
        let rules = |author| store.map_or(Ok(self.puzzle().rules()), |store| store.rules(author));
        let file = path.to_string_lossy();
        Ok(match &self.examine(path, &proof, check) {
            Ok((Proof { claim, .. }, squarings)) => Report {
                author: Some(claim.author.to_string()),
                sha256: Some(claim.sha256.to_string()),
                ..Report::judge(&file, rules(Some(claim.author.as_str()))?, received, *squarings)
            },
            Err(reason) => Report::refuse(&file, rules(None)?, received, reason),
        })
    }

    fn examine(&self, document: &Path, proof: &Path, check: &Check) -> Result<(Proof, u64)> {
        disk::open(document)?;
        if !proof.exists() {
            return Err(invalid("there is no such proof; ask the author for it")).in_file(proof);
        }
        let proof = Proof::load(proof)?;
        let squarings = self.check(&proof)?;
        check.author.iter().try_for_each(|author| proof.claim.check_author(author))?;
        proof.claim.check_document(Digest::of_file(document)?)?;
        Ok((proof, squarings))
    }
}

/// A proof stands for its document too, so that a missing one is reported.
fn collect(folder: &Path, depth: usize, seen: &mut usize, found: &mut BTreeSet<PathBuf>) -> Result {
    for entry in fs::read_dir(folder).in_file(folder)? {
        *seen += 1;
        if *seen > MAX_ENTRIES || depth > MAX_DEPTH {
            let cause =
                format!("over {MAX_ENTRIES} files or {MAX_DEPTH} levels; verify it in parts");
            return Err(invalid(cause)).in_file(folder);
        }
        let entry = entry.in_file(folder)?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') || name.ends_with(receipt::SUFFIX) || name == "__MACOSX" {
            continue;
        }
        if entry.file_type().in_file(&path)?.is_dir() {
            if !name.ends_with(WORK_SUFFIX) {
                collect(&path, depth + 1, seen, found)?;
            }
        } else {
            found.insert(if name.ends_with(proof::SUFFIX) {
                path.with_extension("")
            } else {
                path
            });
        }
    }
    Ok(())
}
