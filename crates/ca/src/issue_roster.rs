//! Certifying the hosts of a roster, each in a folder of its name.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use cll_pki::{Certificate, files};

use crate::{
    Ca, Error, Host, Roster,
    error::{InFile, Kind},
    file_names::HOST_CERTIFICATE,
    issue::Issued,
    roster::Problems,
    trust::is_present,
};

/// Folders are written inside a hidden one of this name, and moved out once they are recorded.
const STAGING_PREFIX: &str = ".issuing-";
/// The hosts of one batch share a transaction in the records.
const BATCH_LEN: usize = 64;

/// What [`Ca::issue_new`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RosterOutcome {
    /// The hosts whose folders were written.
    pub issued: Vec<Certificate>,
    /// The hosts that were certified already, just as their rows say.
    pub unchanged: Vec<Certificate>,
    /// Why each of the other rows was left out.
    pub refused: Vec<Error>,
    /// Whether it was stopped before the last host.
    pub is_interrupted: bool,
}

impl Ca {
    /// Certifies every host of `roster` or none, each in a new folder under `out`.
    pub fn issue_all(&mut self, mut roster: Roster, out: &Path) -> Result<Vec<Certificate>, Error> {
        let mut prepared = Vec::new();
        for (line, host) in &roster.hosts {
            let folder = out.join(&host.name);
            match self.prepare(host) {
                Err(error) => roster.problems.add(*line, error),
                Ok(_) if is_present(&folder)? => {
                    roster.problems.add(*line, Kind::FolderExists(folder));
                }
                Ok(issued) => prepared.push(issued),
            }
        }
        roster.problems.refuse_any(&roster.file)?;
        self.warnings.append(&mut roster.warnings);
        let mut written = Vec::new();
        if let Err(error) = self.write_folders(prepared, out, &AtomicBool::new(false), &mut written)
        {
            written.iter().for_each(|host| _ = fs::remove_dir_all(out.join(host.name())));
            return Err(error);
        }
        Ok(written)
    }

    /// Certifies the hosts of `roster` that have no folder under `out` yet. With `skip_recorded`,
    /// it also skips the hosts whose names are in the CA's records.
    ///
    /// If a row is unclear or cannot be certified, nothing is written. Once `stop` is set, it ends
    /// with whole folders only, and calling it again does the rest.
    #[doc(hidden)] // no part of the API
    pub fn issue_new(
        &mut self,
        mut roster: Roster,
        out: &Path,
        skip_recorded: bool,
        stop: &AtomicBool,
    ) -> Result<RosterOutcome, Error> {
        let (mut outcome, mut prepared) = (RosterOutcome::default(), Vec::new());
        let mut left_out = Problems::default();
        for (line, host) in roster.hosts.iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
            match self.find_earlier(host, &out.join(&host.name), skip_recorded) {
                Ok(Some(certificate)) => outcome.unchanged.push(certificate),
                Ok(None) => match self.prepare(host) {
                    Ok(issued) => prepared.push(issued),
                    Err(error) => roster.problems.add(*line, error),
                },
                Err(error) => left_out.add(*line, error),
            }
        }
        if !roster.problems.is_empty() {
            roster.problems.append(&mut left_out);
        }
        roster.problems.refuse_any(&roster.file)?;
        self.warnings.append(&mut roster.warnings);
        outcome.refused = left_out.into_errors(&roster.file);
        self.write_folders(prepared, out, stop, &mut outcome.issued)?;
        let done = outcome.issued.len() + outcome.unchanged.len() + outcome.refused.len();
        Ok(RosterOutcome { is_interrupted: done < roster.hosts.len(), ..outcome })
    }

    /// The certificate that `host` already has, or an error if that is not what its row says.
    fn find_earlier(
        &mut self,
        host: &Host,
        folder: &Path,
        use_records: bool,
    ) -> Result<Option<Certificate>, Error> {
        let (mut earlier, changed) = if is_present(folder)? {
            let found = Certificate::load(&folder.join(HOST_CERTIFICATE)).ok();
            let ours =
                found.filter(|it| it.name() == host.name && self.trust.verify_ever(it).is_ok());
            let ours = ours.ok_or_else(|| Kind::FolderExists(folder.to_owned()))?;
            (vec![ours], Kind::RowChanged(folder.to_owned()))
        } else if use_records {
            let recorded = self.records.named(&host.name).in_file(self.records.file())?;
            (recorded, Kind::RowDiffersFromRecords(host.name.clone()))
        } else {
            return Ok(None);
        };
        if earlier.is_empty() {
            return Ok(None);
        }
        earlier.retain(|certificate| !self.trust.is_revoked(certificate));
        if earlier.is_empty() {
            return Err(Kind::RowRevoked(host.name.clone()).into());
        }
        let same = earlier.into_iter().find(|certificate| host.is_certified_by(certificate));
        Ok(Some(same.ok_or(changed)?))
    }

    /// Adds the certificate of each host to `written` once its folder is in place.
    fn write_folders(
        &mut self,
        hosts: Vec<Issued>,
        out: &Path,
        stop: &AtomicBool,
        written: &mut Vec<Certificate>,
    ) -> Result<(), Error> {
        let staging = StagingFolder::create(out, self.authority.certificate())?;
        let common = self.trust.files();
        for batch in hosts.chunks(BATCH_LEN) {
            let mut conflicts = Vec::new();
            for host in batch {
                if stop.load(Ordering::Relaxed) {
                    return Ok(());
                }
                let folder = staging.0.join(host.certificate.name());
                host.files.create(&folder).and_then(|()| common.create(&folder))?;
                conflicts.extend(self.conflicts(host)?);
            }
            self.record(batch)?;
            self.warnings.append(&mut conflicts);
            for Issued { certificate, .. } in batch {
                let folder = out.join(certificate.name());
                fs::rename(staging.0.join(certificate.name()), &folder).in_file(&folder)?;
                written.push(certificate.clone());
            }
            files::sync_parent(&staging.0).in_file(out)?;
        }
        Ok(())
    }
}

/// Removed with the keys in it when it is dropped.
struct StagingFolder(PathBuf);

impl StagingFolder {
    /// It is named after the CA, whose lock is held. So a folder of that name is what a killed
    /// process left, as is one that the first release named after its process id.
    fn create(out: &Path, ca: &Certificate) -> Result<Self, Error> {
        let id = hex::encode(&ca.public_key().fingerprint()[..8]);
        fs::create_dir_all(out).in_file(out)?;
        for entry in fs::read_dir(out).in_file(out)?.flatten() {
            let name = entry.file_name();
            let suffix = name.to_str().and_then(|name| name.strip_prefix(STAGING_PREFIX));
            if suffix.is_some_and(|suffix| suffix == id || suffix.parse::<u32>().is_ok()) {
                fs::remove_dir_all(entry.path()).in_file(&entry.path())?;
            }
        }
        let path = out.join(format!("{STAGING_PREFIX}{id}"));
        fs::create_dir(&path).in_file(&path).map(|()| Self(path))
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
