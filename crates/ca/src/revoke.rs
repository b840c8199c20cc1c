//! Revoking the keys of hosts and intermediates.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

use cll_pki::{Certificate, RevocationList, files};

use crate::{
    Ca, Error, Trust,
    error::{InFile, Kind},
    file_names::{CA_CERTIFICATE, HOST_CERTIFICATE, LEASE_CERTIFICATE, REVOKED},
    records::RecordsError,
    trust::{is_list_of, is_present},
};

/// What to revoke. A DHCP server always loses its lease key too.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Files of certificates, or folders with a `host.crt`. Another CA's `revoked.crl`, which the
    /// `ca.crt` beside it must verify, stands for all the keys in it.
    pub paths: Vec<PathBuf>,
    /// Names in the CA's records. Each stands for all the keys of one host or intermediate.
    pub names: Vec<String>,
    /// Keys in the CA's records, each by at least eight hex digits of its fingerprint.
    pub keys: Vec<String>,
    /// Lets a name stand for several MACs, such as those of a laptop's dock and its Wi-Fi.
    pub all_macs: bool,
}

/// What [`Ca::revoke`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Revocation {
    /// The file of the CA's list.
    pub file: PathBuf,
    /// The list as it now stands.
    pub list: RevocationList,
    /// The certificates whose keys were added.
    pub added: Vec<Certificate>,
    /// The certificates whose keys were revoked already.
    pub known: Vec<Certificate>,
}

impl Ca {
    /// Revokes all the keys of `selection`, or none.
    pub fn revoke(&mut self, selection: &Selection) -> Result<Revocation, Error> {
        let (mut selected, mut inherited) = (Vec::new(), Vec::new());
        for path in &selection.paths {
            if path.file_name() == Some(REVOKED.as_ref()) && path.is_file() {
                let other = Trust::load(&path.with_file_name(CA_CERTIFICATE))?;
                inherited.extend(other.lists_in_force().flat_map(RevocationList::keys));
            } else {
                selected.extend(self.load_to_revoke(path)?);
            }
        }
        for name in &selection.names {
            selected
                .extend(self.find_by_name(name, selection.all_macs).in_file(self.records.file())?);
        }
        for digits in &selection.keys {
            selected.push(self.records.with_key(digits).in_file(self.records.file())?);
        }
        let mut certificates = Vec::new();
        for certificate in selected {
            if let Some(copy) = self.dhcp.lease_certificate_of(certificate.public_key())? {
                certificates.extend(self.trust.load_issued(&copy)?);
            }
            certificates.push(certificate);
        }
        let mut seen = HashSet::new();
        certificates.retain(|certificate| seen.insert(certificate.public_key().fingerprint()));
        self.extend_list(certificates, inherited)
    }

    fn load_to_revoke(&self, path: &Path) -> Result<Vec<Certificate>, Error> {
        let file = if path.is_dir() { path.join(HOST_CERTIFICATE) } else { path.to_owned() };
        // A host could append a neighbour's certificate to its own, or put its CA's there.
        let is_from_host = file.file_name() == Some(HOST_CERTIFICATE.as_ref());
        if let [ca] = &Certificate::load_all(&file)?[..]
            && ca.is_authority()
            && !is_from_host
        {
            return self.check_subordinate(ca).in_file(&file).map(|()| vec![ca.clone()]);
        }
        let mut named = self.trust.load_issued(&file)?;
        if named.len() > 1 && is_from_host {
            return Err(Kind::SeveralHosts).in_file(&file);
        }
        let beside = file.with_file_name(LEASE_CERTIFICATE);
        if is_present(&beside)? {
            let mut lease_keys = self.trust.load_issued(&beside)?;
            // A folder of loose certificates may hold another host's.
            lease_keys.retain(|lease| named.iter().any(|host| host.name() == lease.name()));
            named.append(&mut lease_keys);
        }
        Ok(named)
    }

    /// Hosts heed the revocation of an intermediate only from a CA above it.
    fn check_subordinate(&self, ca: &Certificate) -> Result<(), Error> {
        let name = ca.name().to_owned();
        if ca.is_root() {
            Err(cll_pki::Error::RevokingAuthority(name).into())
        } else if !self.trust.with(ca)?.bundle().is_above(self.authority.certificate(), ca) {
            Err(Kind::NotSubordinate(name).into())
        } else {
            Ok(())
        }
    }

    /// A revocation is for good, so a name that two machines or intermediates share is refused.
    fn find_by_name(
        &mut self,
        name: &str,
        all_macs: bool,
    ) -> Result<Vec<Certificate>, RecordsError> {
        let found = self.records.named(name)?;
        if found.is_empty() {
            return Err(self.records.unknown_name(name)?);
        }
        // Lease keys and policy keys have the name of their host or intermediate.
        let is_main = |it: &Certificate| it.is_authority() || it.mac().is_some();
        let live = found.iter().filter(|it| is_main(it) && !self.trust.is_revoked(it));
        let live: Vec<_> = live.cloned().collect();
        let is_other = |it: &Certificate| {
            it.is_authority() || live[0].is_authority() || !all_macs && it.mac() != live[0].mac()
        };
        if live.iter().skip(1).any(is_other) {
            return Err(RecordsError::AmbiguousName(live));
        }
        Ok(found)
    }

    fn extend_list(
        &mut self,
        certificates: Vec<Certificate>,
        mut keys: Vec<[u8; 32]>,
    ) -> Result<Revocation, Error> {
        let is_own = |list: &RevocationList| is_list_of(list, self.authority.certificate());
        let (own, mut lists): (Vec<_>, Vec<_>) =
            self.trust.lists().iter().cloned().partition(is_own);
        let earlier = own.into_iter().max_by_key(RevocationList::number);
        let is_known = |key: &[u8; 32]| earlier.as_ref().is_some_and(|list| list.revokes(key));
        let (known, added): (Vec<_>, Vec<_>) =
            certificates.into_iter().partition(|it| is_known(&it.public_key().fingerprint()));
        keys.retain(|key| !is_known(key));

        let file = self.folder.join(REVOKED);
        let list = match earlier {
            Some(list) if added.is_empty() && keys.is_empty() => list,
            _ => {
                let now = SystemTime::now();
                let list = self.authority.revoke_with_keys(earlier.as_ref(), &added, &keys, now);
                let list = list.in_file(&file)?;
                self.trust.bundle().verify_list(&list).in_file(&self.trust.file)?;
                // First, because OpenSSL shows only the first list of a file.
                lists.insert(0, list.clone());
                let text: String = lists.iter().map(RevocationList::to_pem).collect();
                files::replace(&file, text, false)?;
                self.trust = self.trust.with_lists(lists);
                list
            }
        };
        Ok(Revocation { file, list, added, known })
    }
}
