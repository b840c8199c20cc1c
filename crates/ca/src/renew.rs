//! Renewing. A folder may have come back from its host, so only what a CA signed is believed.

use std::{
    path::{Path, PathBuf},
    slice,
    time::Duration,
};

use cll_pki::{
    Certificate, PrivateKey, RevocationList, Role, Template, TrustBundle, VerifyError,
    dhcp::{ClientKey, MasterKey},
    files,
};

use crate::{
    Ca, Error, Trust, dhcp,
    error::{InFile, Kind},
    file_names::{
        CA_CERTIFICATE, DHCP_SECRET, HOST_CERTIFICATE, LEASE_CERTIFICATE, LEASE_KEY, REVOKED,
    },
    issue::{Files, Issued},
    records::Records,
    trust::{self, is_present, load_lists},
};

const BACKUP_SUFFIX: &str = ".old";

/// What [`Ca::renew_one`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Renewal {
    /// The new certificate.
    pub certificate: Certificate,
    /// The names of the files that the host needs.
    pub files: Vec<String>,
}

impl Ca {
    /// Certifies again what the `host.crt` of `folder` says.
    ///
    /// The old certificate may have expired, but this CA or one of `previous` must have signed it.
    /// It is kept as `host.crt.old`.
    pub fn renew_one(
        &mut self,
        folder: &Path,
        previous: &[Trust],
        valid_for: Duration,
    ) -> Result<Renewal, Error> {
        let issued = self.prepare_renewal(folder, previous, valid_for)?;
        self.write_renewal(issued, folder)
    }

    /// Like [`renew_one`](Self::renew_one) for each folder. If one is refused, none changes.
    pub fn renew_all(
        &mut self,
        folders: &[PathBuf],
        previous: &[Trust],
        valid_for: Duration,
    ) -> Result<Vec<Renewal>, Error> {
        let all = folders.iter().map(|folder| self.prepare_renewal(folder, previous, valid_for));
        let all: Vec<Issued> = all.collect::<Result<_, _>>()?;
        all.into_iter().zip(folders).map(|(it, folder)| self.write_renewal(it, folder)).collect()
    }

    fn write_renewal(&mut self, issued: Issued, folder: &Path) -> Result<Renewal, Error> {
        let staged = issued.files.stage(folder)?;
        self.record(slice::from_ref(&issued))?;
        staged.commit()?;
        let files = issued.files.names().filter(|name| !name.ends_with(BACKUP_SUFFIX));
        Ok(Renewal { files: files.map(str::to_owned).collect(), certificate: issued.certificate })
    }

    fn prepare_renewal(
        &mut self,
        folder: &Path,
        previous: &[Trust],
        valid_for: Duration,
    ) -> Result<Issued, Error> {
        check_plain_files(folder)?;
        let file = folder.join(HOST_CERTIFICATE);
        let old = self.load_renewable(&file, previous)?;
        old.mac().ok_or(Kind::NotHost).in_file(&file)?;
        let mut issued =
            self.certify_host(old.template(), old.public_key(), valid_for).in_file(&file)?;

        let mut files = Files::default();
        files.public(&backup(HOST_CERTIFICATE), old.to_pem());
        if let Some(bundle) = self.extended_bundle(&folder.join(CA_CERTIFICATE))? {
            files.public(CA_CERTIFICATE, bundle);
        }
        if old.roles().contains(&Role::DhcpClient) {
            let secret = folder.join(DHCP_SECRET);
            if is_present(&secret)? {
                files.secret(&backup(DHCP_SECRET), &ClientKey::load(&secret)?.to_pem());
            }
        } else if is_present(&folder.join(LEASE_CERTIFICATE))? {
            let lease = self.renew_server(folder, &old, previous, valid_for)?;
            issued.lease_certificate = Some(lease.certificate);
            files.append(lease.files);
        } else if let Some(copy) = self.dhcp.lease_certificate_of(old.public_key())? {
            return Err(Kind::LeaseKeyMissing { folder: folder.to_owned(), copy }.into());
        }
        files.append(issued.files);
        Ok(Issued { files, ..issued })
    }

    fn load_renewable(&self, file: &Path, previous: &[Trust]) -> Result<Certificate, Error> {
        let old = Certificate::load(file)?;
        self.check_issuer(&old, previous).in_file(file)?;
        // The folder's own lists need no signature check, as they can only refuse its renewal.
        let own = load_lists(&file.with_file_name(REVOKED))?;
        let others = previous.iter().flat_map(Trust::lists_in_force);
        let own = own.iter().filter(|list| !self.has_revoked_issuer_of(list));
        let key = old.public_key().fingerprint();
        if self.trust.is_revoked(&old) || others.chain(own).any(|list| list.revokes(&key)) {
            return Err(VerifyError::Revoked(old.name().to_owned())).in_file(file);
        }
        Ok(old)
    }

    fn has_revoked_issuer_of(&self, list: &RevocationList) -> bool {
        let mut keys = self.trust.lists_in_force().flat_map(RevocationList::keys);
        keys.any(|key| key.starts_with(&list.issuer_id()))
    }

    fn check_issuer(&self, old: &Certificate, previous: &[Trust]) -> Result<(), Error> {
        // Another root of our bundle will not do, for we would not know what it has revoked.
        let own = TrustBundle::new([self.authority.certificate().clone()]).ok();
        let verdict = self.trust.verify_ever(old);
        if verdict.is_ok()
            && !self.trust.has_revoked_issuer(old)
            && own.is_none_or(|own| trust::verify_ever(&own, old).is_ok())
        {
            return Ok(());
        }
        let Some(issuer) = previous.iter().find(|trust| trust.verify_ever(old).is_ok()) else {
            return Err(match verdict {
                Ok(()) | Err(VerifyError::UnknownIssuer(_)) => {
                    Kind::OtherIssuer { ca: self.folder.clone(), issuer: old.issuer().to_owned() }
                }
                Err(error) => error.into(),
            }
            .into());
        };
        // A revoked intermediate's signature proves nothing, but its records do.
        let lists = [self.trust.lists(), issuer.lists()].concat();
        if issuer.with_lists(lists).has_revoked_issuer(old) {
            let folder = issuer.file.parent().unwrap_or(Path::new("."));
            let mut records = Records::in_folder(folder);
            if !records.contains(old).in_file(records.file())? {
                return Err(Kind::NotRecorded(folder.to_owned()).into());
            }
        }
        Ok(())
    }

    /// Renews the certificate of a DHCP server's lease key, and its master keys.
    fn renew_server(
        &mut self,
        folder: &Path,
        host: &Certificate,
        previous: &[Trust],
        valid_for: Duration,
    ) -> Result<Issued, Error> {
        let file = folder.join(LEASE_CERTIFICATE);
        let old = self.load_renewable(&file, previous)?;
        let Some(pool) = old.pool().filter(|_| old.name() == host.name()) else {
            return Err(Kind::NotLeaseKeyOf(host.name().to_owned())).in_file(&file);
        };
        let server = Template::dhcp_server(old.name(), pool);
        let mut new =
            Issued::new(self.certify(&server, old.public_key(), valid_for).in_file(&file)?);
        new.files.public(&backup(LEASE_CERTIFICATE), old.to_pem());
        new.files.public(LEASE_CERTIFICATE, new.certificate.to_pem());

        // A server's certificates are public, so handing them in must not earn the master keys.
        let mut held = dhcp::load_master_keys(&folder.join(DHCP_SECRET))?;
        let mut masters = self.dhcp.master_keys()?.to_vec();
        let lease_key = PrivateKey::load(&folder.join(LEASE_KEY));
        let is_server = lease_key.is_ok_and(|key| key.public_key() == old.public_key())
            || has_newest(&held, &masters)
            || previous.iter().any(|trust| {
                MasterKey::load_all(&trust.file.with_file_name(DHCP_SECRET))
                    .is_ok_and(|masters| has_newest(&held, &masters))
            });
        if is_server {
            held.retain(|key| !masters.contains(key));
            masters.append(&mut held);
            masters.truncate(MasterKey::MAX_PER_FILE);
            new.files.secret(DHCP_SECRET, &dhcp::to_pem(&masters));
        } else {
            self.warnings.push(format!(
                "{} got no DHCP master keys, as it holds neither {LEASE_KEY} nor the newest; if \
                 the server lacks any in {}, add them to its {DHCP_SECRET}",
                folder.display(),
                self.folder.join(DHCP_SECRET).display()
            ));
        }
        Ok(new)
    }

    /// The text of the bundle in `file` with this CA's bundle added, unless it lacks nothing.
    fn extended_bundle(&self, file: &Path) -> Result<Option<String>, Error> {
        let ours = self.trust.bundle();
        if !is_present(file)? {
            return Ok(Some(ours.to_pem()));
        }
        let text = files::read_text(file)?;
        let held = Certificate::all_from_pem(&text).in_file(file)?;
        let missing = || ours.certificates().iter().filter(|ca| !held.contains(ca));
        TrustBundle::new(held.iter().chain(missing()).cloned()).in_file(file)?;
        let added: String = missing().map(Certificate::to_pem).collect();
        Ok((!added.is_empty()).then(|| format!("{}\n{added}", text.trim_end())))
    }
}

/// An older master key proves nothing: it may be being replaced because it was stolen.
fn has_newest(held: &[MasterKey], masters: &[MasterKey]) -> bool {
    masters.first().is_some_and(|newest| held.contains(newest))
}

fn backup(name: &str) -> String {
    format!("{name}{BACKUP_SUFFIX}")
}

/// A link could point at the CA's own secrets.
fn check_plain_files(folder: &Path) -> Result<(), Error> {
    if folder.is_file() {
        return Err(Kind::NotFolder(folder.to_owned()).into());
    }
    for name in
        [CA_CERTIFICATE, DHCP_SECRET, HOST_CERTIFICATE, LEASE_CERTIFICATE, LEASE_KEY, REVOKED]
    {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Kind::NotPlainFile(path).into());
        }
    }
    Ok(())
}
