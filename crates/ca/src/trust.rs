use std::{
    iter,
    path::{Path, PathBuf},
    time::SystemTime,
};

use cll_pki::{Certificate, RevocationList, Role, TrustBundle, VerifyError};

use crate::{
    Error,
    error::{InFile, Kind},
    file_names::{CA_CERTIFICATE, REVOKED},
    issue::Files,
};

/// A bundle of CAs, with the revocation lists that lie beside it.
#[derive(Debug, Clone)]
pub struct Trust {
    pub(crate) file: PathBuf,
    bundle: TrustBundle,
    lists: Vec<RevocationList>,
    /// The bundle without its revoked intermediates.
    in_force: TrustBundle,
}

impl Trust {
    /// Reads a bundle, or a folder's `ca.crt`, and any `revoked.crl` beside it.
    ///
    /// A list that no CA of the bundle signed is an error, as it may be a damaged one of theirs.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let file = if path.is_dir() { path.join(CA_CERTIFICATE) } else { path.to_owned() };
        let bundle = TrustBundle::load(&file)?;
        let list_file = file.with_file_name(REVOKED);
        let lists = load_lists(&list_file)?;
        lists.iter().try_for_each(|list| bundle.verify_list(list)).in_file(&list_file)?;
        Ok(Self::new(file, bundle, lists))
    }

    fn new(file: PathBuf, bundle: TrustBundle, lists: Vec<RevocationList>) -> Self {
        Self { in_force: bundle.without_revoked(&lists), file, bundle, lists }
    }

    /// The same, with `intermediate` at the start of the bundle.
    pub(crate) fn with(&self, intermediate: &Certificate) -> Result<Self, Error> {
        let others = self.bundle.certificates().iter().filter(|ca| *ca != intermediate);
        let bundle = TrustBundle::new(iter::once(intermediate).chain(others).cloned());
        Ok(Self::new(self.file.clone(), bundle.in_file(&self.file)?, self.lists.clone()))
    }

    /// The same bundle with other lists, which must be verified.
    pub(crate) fn with_lists(&self, lists: Vec<RevocationList>) -> Self {
        Self::new(self.file.clone(), self.bundle.clone(), lists)
    }

    /// The CAs.
    pub fn bundle(&self) -> &TrustBundle {
        &self.bundle
    }

    /// Every list of the file, including those of revoked intermediates.
    pub fn lists(&self) -> &[RevocationList] {
        &self.lists
    }

    /// The lists of the CAs that are not revoked themselves.
    pub(crate) fn lists_in_force(&self) -> impl Iterator<Item = &RevocationList> {
        let authorities = self.in_force.certificates();
        self.lists.iter().filter(|list| authorities.iter().any(|ca| is_list_of(list, ca)))
    }

    /// `ca.crt` and `revoked.crl`, as every new folder gets them.
    pub(crate) fn files(&self) -> Files {
        let mut files = Files::default();
        files.public(CA_CERTIFICATE, self.bundle.to_pem());
        if !self.lists.is_empty() {
            files.public(REVOKED, self.lists.iter().map(RevocationList::to_pem).collect());
        }
        files
    }

    /// Checks every role of a host's or a lease key's certificate, and that neither its key nor an
    /// intermediate above it is revoked. Returns when the trust ends.
    pub fn verify(
        &self,
        certificate: &Certificate,
        now: SystemTime,
    ) -> Result<SystemTime, VerifyError> {
        if self.is_revoked(certificate) {
            return Err(VerifyError::Revoked(certificate.name().to_owned()));
        }
        if self.has_revoked_issuer(certificate) {
            return Err(VerifyError::Refused(format!(
                "its CA {:?} has been revoked; renew it under another CA",
                certificate.issuer()
            )));
        }
        let mut ends = roles(certificate).map(|role| self.in_force.verify(certificate, role, now));
        ends.try_fold(certificate.not_after(), |earliest, end| Ok(earliest.min(end?)))
    }

    /// Checks that these CAs, revoked or not, once granted all that `certificate` says.
    pub(crate) fn verify_ever(&self, certificate: &Certificate) -> Result<(), VerifyError> {
        verify_ever(&self.bundle, certificate)
    }

    /// Whether a list in force holds the key of `certificate`.
    pub(crate) fn is_revoked(&self, certificate: &Certificate) -> bool {
        let key = certificate.public_key().fingerprint();
        self.lists_in_force().any(|list| list.revokes(&key))
    }

    /// Whether only revoked intermediates vouch for `certificate`.
    pub(crate) fn has_revoked_issuer(&self, certificate: &Certificate) -> bool {
        self.in_force.certificates().len() < self.bundle.certificates().len()
            && verify_ever(&self.in_force, certificate).is_err()
            && self.verify_ever(certificate).is_ok()
    }

    /// The certificates of hosts and lease keys in `file`. There is at least one.
    ///
    /// A forged certificate could name any host's key, so each must be one that was really issued.
    pub(crate) fn load_issued(&self, file: &Path) -> Result<Vec<Certificate>, Error> {
        let (cas, leaves): (Vec<_>, Vec<_>) =
            Certificate::load_all(file)?.into_iter().partition(Certificate::is_authority);
        if leaves.is_empty() {
            return Err(Kind::OnlyAuthorities(cas[0].name().to_owned())).in_file(file);
        }
        if let Some(foreign) = leaves.iter().find(|leaf| self.verify_ever(leaf).is_err()) {
            let (bundle, name) = (self.file.clone(), foreign.name().to_owned());
            return Err(Kind::NotCertified { bundle, name }).in_file(file);
        }
        Ok(leaves)
    }
}

/// The roles to verify: those that it lists, and the one that its kind must have.
fn roles(certificate: &Certificate) -> impl Iterator<Item = Role> {
    let main = match certificate.roles() {
        _ if certificate.pool().is_some() => Role::DhcpServer,
        &[role @ (Role::Issuer | Role::Policy)] => role,
        _ => Role::Host,
    };
    iter::once(main).chain(certificate.roles().iter().copied().filter(move |&role| role != main))
}

pub(crate) fn verify_ever(bundle: &TrustBundle, leaf: &Certificate) -> Result<(), VerifyError> {
    roles(leaf).try_for_each(|role| bundle.verify_ever(leaf, role))
}

pub(crate) fn is_list_of(list: &RevocationList, ca: &Certificate) -> bool {
    ca.public_key().fingerprint().starts_with(&list.issuer_id())
}

/// Empty if there is no such file.
pub(crate) fn load_lists(file: &Path) -> Result<Vec<RevocationList>, Error> {
    Ok(if is_present(file)? { RevocationList::load_all(file)? } else { Vec::new() })
}

/// A dangling link counts, so that a file on a disk that is not mounted is not taken for absent.
pub(crate) fn is_present(path: &Path) -> Result<bool, Error> {
    Ok(path.is_symlink() || path.try_exists().in_file(path)?)
}
