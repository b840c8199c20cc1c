//! A consistent copy of a term, made while its server runs.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use cll_pki::files;

use super::{Term, folder_name};
use crate::{
    disk,
    error::{InFile, Result, invalid},
    roster::{self, Roster},
    store::Store,
};

/// The only subfolder of a backup in progress. It is renamed once it is whole.
const DRAFT: &str = "unfinished-backup";

impl Term {
    /// Copies the keys, the roster and the submissions to the new or empty folder `out`, which can
    /// then be served as it is. `out` is filled in one step, so a kill leaves no partial backup.
    ///
    /// Returns the stored documents that are missing or damaged, and so are not in the backup.
    pub fn back_up(&self, out: &Path) -> Result<Vec<PathBuf>> {
        let assignments = self.some_assignments()?;
        let out: PathBuf = std::path::absolute(out).in_file(out)?.components().collect();
        if out.exists() && !disk::list(&out)?.is_empty() {
            return Err(invalid("it is not empty; name a new folder for each backup"))
                .in_file(&out);
        }
        let term = fs::canonicalize(&self.folder).in_file(&self.folder)?;
        if out.ancestors().any(|above| fs::canonicalize(above).is_ok_and(|above| above == term)) {
            return Err(invalid("it is inside the folder to back up; choose another"))
                .in_file(&out);
        }
        let staging = disk::with_suffix(&out, ".partial");
        disk::private_folder(&staging)?;
        let (lock, draft) = (disk::lock(&staging)?, staging.join(DRAFT));
        if draft.exists() {
            fs::remove_dir_all(&draft).in_file(&draft)?;
        }

        let mut lost = Vec::new();
        copy_files(&self.folder, &draft)?;
        for course in &assignments {
            let mut target = draft.clone();
            if !self.is_one_assignment() {
                target.push(folder_name(&course.folder));
                copy_files(&course.folder, &target)?;
            }
            if let Some(store) = Store::open_existing(course)? {
                lost.extend(store.back_up(&target)?);
            }
            if target != draft && course.folder.join(roster::FILE).exists() {
                Roster::of(&course.folder).snapshot(&target)?;
            }
        }
        // Last, so that the roster has every student whom a submission names.
        Roster::of(&self.folder).snapshot(&draft)?;
        files::sync_parent(&draft.join(roster::FILE)).in_file(&draft)?;

        if out.exists() {
            fs::remove_dir(&out).in_file(&out)?;
        }
        fs::rename(&draft, &out).and_then(|()| files::sync_parent(&out)).in_file(&out)?;
        drop(lock);
        // What is left of the staging folder is harmless.
        let _ = fs::remove_file(staging.join("lock")).and_then(|()| fs::remove_dir(&staging));
        Ok(lost)
    }
}

/// Copies the files directly in `from`, with their modes, but for the roster's database.
fn copy_files(from: &Path, to: &Path) -> Result {
    disk::private_folder(to)?;
    for entry in disk::list(from)? {
        let (original, copy) = (entry.path(), to.join(entry.file_name()));
        if original.is_file() && !folder_name(&original).starts_with(roster::FILE) {
            let (source, mut file) = (disk::open(&original)?, File::create(&copy).in_file(&copy)?);
            let permissions = source.metadata().in_file(&original)?.permissions();
            disk::copy(source, &mut file).and_then(|_| file.sync_all()).in_file(&copy)?;
            fs::set_permissions(&copy, permissions).in_file(&copy)?;
        }
    }
    files::sync_parent(&to.join(roster::FILE)).in_file(to)
}
