use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cll_pki::{Authority, Certificate, PublicKey, Template, VerifyError};

use crate::{
    Error, Trust,
    dhcp::DhcpKeys,
    error::InFile,
    file_names::{CA_CERTIFICATE, CA_KEY, RECORDS, REVOKED},
    issue::Issued,
    key_file,
    records::{Records, RecordsError},
};

/// A CA's folder, locked against other commands for as long as this value lives.
#[derive(Debug)]
pub struct Ca {
    pub(crate) folder: PathBuf,
    pub(crate) authority: Authority,
    pub(crate) trust: Trust,
    pub(crate) dhcp: DhcpKeys,
    pub(crate) records: Records,
    pub(crate) warnings: Vec<String>,
    pub(crate) lock: File,
}

impl Ca {
    /// Waits for the folder's lock, and reads its files. The key must not be encrypted.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::open_with_password(folder, || Err(io::Error::other("none was given")))
    }

    /// Like [`open`](Self::open), and calls `password` if the key is encrypted.
    pub fn open_with_password(
        folder: &Path,
        password: impl FnOnce() -> io::Result<String>,
    ) -> Result<Self, Error> {
        let key = key_file::load(&folder.join(CA_KEY), password)?;
        let lock = lock(folder).in_file(folder)?;
        let trust = Trust::load(&folder.join(CA_CERTIFICATE))?;
        let bundle = trust.bundle().certificates();
        let own = bundle.iter().find(|ca| ca.public_key() == key.public_key());
        let authority = Authority::new(own.unwrap_or(&bundle[0]).clone(), key);
        Ok(Self {
            folder: folder.to_owned(),
            authority: authority.in_file(&folder.join(CA_KEY))?,
            trust,
            dhcp: DhcpKeys::load(folder)?,
            records: Records::in_folder(folder),
            warnings: Vec::new(),
            lock,
        })
    }

    /// What the operator should know about the work done so far.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Makes a new DHCP master key, from which clients' keys are derived from now on.
    ///
    /// Servers still get the older ones, until [`retire_master_keys`](Self::retire_master_keys).
    pub fn add_master_key(&mut self) -> Result<[u8; 4], Error> {
        self.dhcp.add_master_key()
    }

    /// Forgets every DHCP master key but the newest, and returns how many it forgot.
    pub fn retire_master_keys(&mut self) -> Result<usize, Error> {
        self.dhcp.retire_master_keys()
    }

    /// Signs a certificate, and checks that hosts will trust it.
    pub(crate) fn certify(
        &self,
        template: &Template,
        key: &PublicKey,
        valid_for: Duration,
    ) -> Result<Certificate, Error> {
        let now = SystemTime::now();
        let certificate = self.authority.issue(template, key, now, valid_for)?;
        // An intermediate CA may lack the right to grant all this.
        match self.trust.verify(&certificate, now) {
            Ok(_) => Ok(certificate),
            Err(revoked @ VerifyError::Revoked(_)) => {
                Err(revoked).in_file(&self.folder.join(REVOKED))
            }
            Err(error) => Err(error).in_file(&self.trust.file),
        }
    }

    /// Saves what the CA must keep about `issued`. This comes before any of them gets its final
    /// name on the disk, so that a crash leaves no certificate that the CA does not know.
    pub(crate) fn record(&mut self, issued: &[Issued]) -> Result<(), Error> {
        self.dhcp.save(issued)?;
        match self.records.add(issued) {
            Ok(_) => {}
            Err(RecordsError::ReadOnly) => {
                let warning = format!(
                    "{} cannot be written, so nothing was recorded; run `clld cert import` on a \
                     writable copy of the CA",
                    self.folder.join(RECORDS).display()
                );
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            error => _ = error.in_file(self.records.file())?,
        }
        Ok(())
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    // Locking the folder itself needs no file, so it works on read-only media.
    let file =
        if cfg!(unix) { File::open(folder.join(".")) } else { File::create(folder.join("lock")) }?;
    file.lock().map(|()| file)
}
