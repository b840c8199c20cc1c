//! Listing and importing, which need neither the CA's key nor its lock.

use std::{
    collections::HashSet,
    fmt, fs,
    path::{Path, PathBuf},
    slice,
    time::{Duration, SystemTime},
};

use cll_pki::{Certificate, VerifyError};

use super::{CheckIn, Records, RecordsError, key_of};
use crate::{
    Error, Trust,
    error::InFile,
    file_names::{CA_CERTIFICATE, CA_KEY, HOST_CERTIFICATE, LEASE_CERTIFICATE},
    issue::Issued,
    policy::load_policy,
    trust::is_present,
};

/// From this long before its end, a host warns of its certificate too.
const EXPIRY_NOTICE: Duration = Duration::from_secs(30 * 86_400);

/// The records of a CA's folder, with its bundle and revocation lists.
#[derive(Debug)]
pub struct Inventory {
    records: Records,
    trust: Trust,
}

/// One key of a host, a DHCP server or an intermediate.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The key's certificate that lasts longest.
    pub certificate: Certificate,
    /// Whether it is trusted.
    pub state: State,
    /// Its host's last contact with the issuer, if it renews by itself.
    #[doc(hidden)] // no part of the API
    pub check_in: Option<CheckIn>,
}

/// What a CA makes of a certificate at some time. It displays as a lower-case word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is trusted for more than 30 days yet.
    Valid,
    /// It is trusted for 30 days or less. For a host that renews by itself: its renewal is overdue.
    Expiring,
    /// It or its CA has expired.
    Expired,
    /// Its key, or the intermediate that issued it, is revoked.
    Revoked,
    /// It is not yet valid, or its CA is no longer in the bundle.
    Untrusted,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Valid => "valid",
            Self::Expiring => "expiring",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
            Self::Untrusted => "untrusted",
        })
    }
}

/// What [`Inventory::import`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Import {
    /// The certificates that were added.
    pub added: Vec<Certificate>,
    /// The certificates that were in the records already.
    pub known: Vec<Certificate>,
    /// Why each of the other files was left out.
    pub refused: Vec<Error>,
    /// The names, MACs and addresses that the added hosts share with others.
    pub warnings: Vec<String>,
}

impl Inventory {
    /// Reads a CA's folder. One that has no records yet lists nothing.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let trust = Trust::load(&folder.join(CA_CERTIFICATE))?;
        let records = Records::in_folder(folder);
        if !records.exists() && !is_present(&folder.join(CA_KEY))? {
            return Err(RecordsError::NotCaFolder).in_file(folder);
        }
        Ok(Self { records, trust })
    }

    /// Every recorded key with its state at the time `now`, in the order of names.
    pub fn list(&mut self, now: SystemTime) -> Result<Vec<Entry>, Error> {
        let latest = self.records.latest().in_file(self.records.file())?;
        let check_ins = self.records.check_ins().in_file(self.records.file())?;
        let renewing = latest.iter().filter(|it| check_ins.contains_key(&key_of(it)));
        let renewing: HashSet<String> = renewing.map(|it| it.name().to_owned()).collect();
        let entry = |certificate: Certificate| {
            let check_in = check_ins.get(&key_of(&certificate)).copied();
            // A lease key is renewed with its server's.
            let renews = check_in.is_some()
                || certificate.pool().is_some() && renewing.contains(certificate.name());
            let state = match self.state(&certificate, now) {
                State::Expiring if renews && now < certificate.overdue_time() => State::Valid,
                state => state,
            };
            Entry { certificate, state, check_in }
        };
        Ok(latest.into_iter().map(entry).collect())
    }

    /// The number of the site policy in the folder.
    #[doc(hidden)] // no part of the API
    pub fn policy_number(&self) -> Result<Option<u64>, Error> {
        let folder = self.records.file().parent().unwrap_or(Path::new("."));
        Ok(load_policy(folder)?.map(|policy| policy.number()))
    }

    fn state(&self, certificate: &Certificate, now: SystemTime) -> State {
        if self.trust.is_revoked(certificate) || self.trust.has_revoked_issuer(certificate) {
            return State::Revoked;
        }
        let end = match certificate.is_authority() {
            true => Ok(certificate.not_after()),
            false => self.trust.verify(certificate, now),
        };
        match end.map(|end| end.duration_since(now)) {
            Ok(Ok(left)) if left > EXPIRY_NOTICE => State::Valid,
            Ok(Ok(_)) => State::Expiring,
            Ok(Err(_)) | Err(VerifyError::Expired { .. }) => State::Expired,
            Err(_) => State::Untrusted,
        }
    }

    /// Records certificates that a CA of the bundle has issued, expired and revoked ones too.
    ///
    /// A path is a file of certificates, a host's folder, a folder of hosts' folders, or the folder
    /// of another CA, which stands for the hosts in that CA's records.
    pub fn import(&mut self, paths: &[PathBuf]) -> Result<Import, Error> {
        let mut import = Import::default();
        let (others, paths): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| Records::in_folder(path).file().is_file());
        for folder in others {
            self.import_records(folder, &mut import)?;
        }
        for file in paths.iter().flat_map(|path| certificate_files(path)) {
            match self.trust.load_issued(&file) {
                Ok(certificates) => {
                    let added =
                        certificates.into_iter().try_for_each(|it| self.add(it, &mut import));
                    added.in_file(self.records.file())?;
                }
                Err(error) => import.refused.push(error),
            }
        }
        Ok(import)
    }

    /// Leaves out the keys that the other CA has revoked, so that this one never renews them.
    fn import_records(&mut self, folder: &Path, import: &mut Import) -> Result<(), Error> {
        let mut other = Self::open(folder)?;
        for recorded in other.records.latest().in_file(other.records.file())? {
            let is_host = recorded.mac().is_some() || recorded.pool().is_some();
            if !is_host || other.trust.is_revoked(&recorded) {
                continue;
            }
            let newest = other.records.newest_of(recorded.public_key());
            let certificate = newest.in_file(other.records.file())?.unwrap_or(recorded);
            self.trust.verify_ever(&certificate).in_file(&self.trust.file)?;
            self.add(certificate, import).in_file(self.records.file())?;
        }
        Ok(())
    }

    fn add(&mut self, certificate: Certificate, import: &mut Import) -> Result<(), RecordsError> {
        let issued = Issued::new(certificate);
        if self.records.add(slice::from_ref(&issued))? == 0 {
            import.known.push(issued.certificate);
            return Ok(());
        }
        let state = self.state(&issued.certificate, SystemTime::now());
        if issued.certificate.mac().is_some() && matches!(state, State::Valid | State::Expiring) {
            import.warnings.extend(self.records.conflicts(&issued, &self.trust)?);
        }
        import.added.push(issued.certificate);
        Ok(())
    }
}

/// Never empty: a folder with nothing to import gives its `host.crt`, for the error to name.
fn certificate_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut folders = vec![path.to_owned()];
    if !path.join(HOST_CERTIFICATE).exists() {
        let visible =
            entries.flatten().filter(|it| !it.file_name().to_string_lossy().starts_with('.'));
        folders.extend(visible.map(|entry| entry.path()));
        folders.sort();
    }
    let in_folder =
        |folder: &PathBuf| [HOST_CERTIFICATE, LEASE_CERTIFICATE].map(|it| folder.join(it));
    let files: Vec<_> = folders.iter().flat_map(in_folder).filter(|file| file.exists()).collect();
    if files.is_empty() { vec![path.join(HOST_CERTIFICATE)] } else { files }
}
