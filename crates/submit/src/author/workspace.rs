//! The files beside a document: its frozen copy, the proof, a fallback and the receipt.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use super::{Job, engine::Engine};
use crate::{
    Puzzle, Receipt,
    disk::{self, Digest},
    error::{InFile, Result, invalid},
    name,
    proof::{self, Claim, Proof},
    receipt,
};

pub(crate) const WORK_SUFFIX: &str = ".work";
const MAX_RESTARTS: u32 = 1000;
const START_OVER: &str = "add --restart to put that work aside and start over";

pub(crate) fn frozen_path(document: &Path) -> PathBuf {
    let name = name::file_name(&document.to_string_lossy());
    disk::with_suffix(document, WORK_SUFFIX).join("frozen").join(name)
}

pub(crate) fn fallback_path(document: &Path) -> PathBuf {
    disk::with_suffix(document, WORK_SUFFIX).join("fallback.osr")
}

pub(super) fn differs(original: &Path) -> String {
    format!(
        "{} differs from the frozen copy, which is what the proof and any upload are for; to hand \
         in the new version, start over (--restart)",
        original.display()
    )
}

pub(super) struct Workspace {
    pub(super) original: PathBuf,
    pub(super) frozen: PathBuf,
    pub(super) proof: PathBuf,
    pub(super) receipt: PathBuf,
    fallback: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Workspace {
    pub(super) fn open(document: &Path) -> Result<Self> {
        let folder = disk::with_suffix(document, WORK_SUFFIX);
        // Work that has begun goes on even if the original was deleted.
        if !folder.is_dir() {
            disk::open(document)?;
        }
        disk::private_folder(&folder)?;
        disk::private_folder(&folder.join("frozen"))?;
        Ok(Self {
            original: document.to_owned(),
            frozen: frozen_path(document),
            proof: disk::with_suffix(document, proof::SUFFIX),
            receipt: disk::with_suffix(document, receipt::SUFFIX),
            fallback: fallback_path(document),
            _lock: disk::lock(&folder)?,
            folder,
        })
    }

    /// Resumes from the best saved state, or freezes the document and saves a first proof.
    pub(super) fn begin(
        &self,
        puzzle: &Puzzle,
        job: &Job,
        notify: &mut impl FnMut(String),
    ) -> Result<Engine> {
        if self.proof.exists() || self.fallback.exists() {
            if !job.restart && !self.is_new_version(puzzle) {
                return self.resume(puzzle, job, notify);
            }
            disk::open(&self.original)?;
            notify(format!(
                "starting over; the earlier work is in {}",
                self.put_aside()?.display()
            ));
        }
        let claim = Claim {
            assignment: puzzle.name.clone(),
            puzzle: puzzle.id(),
            author: job.author.clone(),
            file: name::file_name(&self.original.to_string_lossy()),
            sha256: self.freeze()?,
        };
        let engine = Engine::new(puzzle, claim);
        self.save(&engine.snapshot()?.proof).map(|()| engine)
    }

    /// Whether the frozen copy is handed in, and the original has changed since.
    fn is_new_version(&self, puzzle: &Puzzle) -> bool {
        disk::load(&self.receipt, Receipt::from_text).is_ok_and(|receipt| {
            receipt.check_puzzle(puzzle).is_ok()
                && !receipt.report().awaits_file()
                && Digest::of_file(&self.frozen).is_ok_and(|frozen| receipt.is_for(frozen))
                && Digest::of_file(&self.original).is_ok_and(|now| !receipt.is_for(now))
        })
    }

    fn resume(
        &self,
        puzzle: &Puzzle,
        job: &Job,
        notify: &mut impl FnMut(String),
    ) -> Result<Engine> {
        // The proof is written first, so the fallback is never the newer of the two.
        let proof = Proof::load(&self.proof).or_else(|damage| {
            let fallback = Proof::load(&self.fallback);
            let fallback = fallback.map_err(|_| invalid(format!("{damage}, or {START_OVER}")))?;
            notify(format!("{} is damaged or missing; using its fallback", self.proof.display()));
            Result::<Proof>::Ok(fallback)
        })?;
        let claim = &proof.claim;
        (claim.check_puzzle(puzzle).and_then(|()| claim.check_author(&job.author)))
            .map_err(|cause| invalid(format!("{cause}; {START_OVER}")))
            .in_file(&self.proof)?;

        let holds = |path| Digest::of_file(path).is_ok_and(|found| found == claim.sha256);
        let restored =
            || Result::<bool>::Ok(holds(&self.original) && self.freeze()? == claim.sha256);
        if !holds(&self.frozen) && !restored()? {
            return Err(invalid(format!(
                "neither it nor its frozen copy is what the proof was made for; put that version \
                 back, or {START_OVER}"
            )))
            .in_file(&self.original);
        }
        // Warn now, since an upload may be over before the watching thread has looked.
        if !holds(&self.original) {
            notify(differs(&self.original));
        }
        Engine::resume(puzzle, proof).in_file(&self.proof)
    }

    fn freeze(&self) -> Result<Digest> {
        let original = disk::open(&self.original)?;
        // Windows replaces no read-only file. No proof rests on this one, or it would be kept.
        let _ = fs::remove_file(&self.frozen);
        let digest = self.write(&self.frozen, |file| disk::copy(original, file))?;
        // Read-only, so that a viewer cannot change the copy. Some file systems have no such flag.
        if let Ok(mut permissions) = fs::metadata(&self.frozen).map(|file| file.permissions()) {
            permissions.set_readonly(true);
            let _ = fs::set_permissions(&self.frozen, permissions);
        }
        Ok(digest)
    }

    fn put_aside(&self) -> Result<PathBuf> {
        let mut names = (1..=MAX_RESTARTS).map(|n| self.folder.join(format!("earlier-{n}")));
        let full = || invalid(format!("it holds {MAX_RESTARTS} earlier versions; delete some"));
        let aside = names.find(|path| !path.exists()).ok_or_else(full).in_file(&self.folder)?;
        fs::create_dir(&aside).in_file(&aside)?;
        let name = aside.join(self.frozen.file_name().unwrap_or_default());
        for (path, suffix) in [
            (&self.fallback, ".fallback.osr"),
            (&self.proof, proof::SUFFIX),
            (&self.receipt, receipt::SUFFIX),
            (&self.frozen, ""),
        ] {
            if path.exists() {
                fs::rename(path, disk::with_suffix(&name, suffix)).in_file(path)?;
            }
        }
        Ok(aside)
    }

    pub(super) fn save(&self, proof: &Proof) -> Result {
        let text = proof.to_text();
        self.write(&self.proof, |file| file.write_all(text.as_bytes()))?;
        self.write(&self.fallback, |file| file.write_all(text.as_bytes()))
    }

    pub(super) fn save_receipt(&self, receipt: &Receipt) -> Result {
        self.write(&self.receipt, |file| file.write_all(receipt.text.as_bytes()))
    }

    fn write<T>(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut File) -> std::io::Result<T>,
    ) -> Result<T> {
        cll_pki::files::replace_via(path, &self.folder.join("scratch"), false, fill).in_file(path)
    }
}
