//! Signing the site policy.

use std::{
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_pki::{
    Certificate, KeyType, PolicyDraft, PolicyError, PrivateKey, Role, SitePolicy, Template,
    TrustBundle, files,
};

use crate::{
    Ca, Error,
    error::{InFile, Kind},
    file_names::{POLICY, POLICY_CERTIFICATE, POLICY_KEY},
    issue::Issued,
    trust::is_present,
};

#[doc(hidden)] // no part of the API
impl Ca {
    /// Fails unless this CA can [`delegate_policy`](Self::delegate_policy).
    pub fn check_is_root(&self) -> Result<(), Error> {
        self.authority
            .certificate()
            .is_root()
            .then_some(())
            .ok_or(Kind::NotRoot)
            .in_file(&self.folder)
    }

    /// Gives the intermediate with this `name` and `folder` a key that may sign the site policy.
    pub fn delegate_policy(
        &mut self,
        folder: &Path,
        name: &str,
        valid_for: Duration,
    ) -> Result<(), Error> {
        self.check_is_root()?;
        let (key, template) =
            (PrivateKey::generate(KeyType::Ed25519)?, Template::with_role(name, Role::Policy));
        let mut issued = Issued::new(self.certify(&template, key.public_key(), valid_for)?);
        issued.files.secret(POLICY_KEY, &key.to_pem());
        issued.files.public(POLICY_CERTIFICATE, issued.certificate.to_pem());
        self.deliver(&issued, folder)
    }

    /// Signs `settings` for the hosts of `lan`, and saves that as the folder's `policy.pem`.
    ///
    /// The policy carries the CAs of the bundle and the intermediates in the records. Its number is
    /// the Unix time, so that the root and a policy key can take turns without sharing a counter.
    pub fn sign_policy(&mut self, lan: &str, settings: &str) -> Result<SitePolicy, Error> {
        let (authorities, own) = (self.authorities_in_force()?, self.authority.certificate());
        let root = if own.is_root() { Some(own) } else { self.trust.bundle().root_of(own) };
        let root = root.ok_or(cll_pki::Error::NoRoot).in_file(&self.trust.file)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let next = load_policy(&self.folder)?.map_or(0, |last| last.number().saturating_add(1));
        let draft =
            PolicyDraft { root, lan, number: now.max(next), authorities: &authorities, settings };

        let policy = if own.is_root() {
            SitePolicy::sign(draft, self.authority.key(), None)?
        } else {
            let (key, certificate) = self.load_policy_key()?;
            SitePolicy::sign(draft, &key, Some(&certificate))?
        };
        policy.verify(root)?;
        if policy.is_revoked_by(self.trust.lists()) {
            return Err(PolicyError::Revoked.into());
        }
        if !own.is_root() && authorities.iter().any(|ca| ca.is_root() && ca != root) {
            self.warnings.push(
                "ca.crt holds a second root, which only a policy that the root signs passes on"
                    .to_owned(),
            );
        }
        files::replace(&self.folder.join(POLICY), policy.to_pem(), false)?;
        Ok(policy)
    }

    fn load_policy_key(&self) -> Result<(PrivateKey, Certificate), Error> {
        let key = self.folder.join(POLICY_KEY);
        if !is_present(&key)? {
            return Err(Kind::NoPolicyKey).in_file(&self.folder);
        }
        Ok((PrivateKey::load(&key)?, Certificate::load(&self.folder.join(POLICY_CERTIFICATE))?))
    }

    fn authorities_in_force(&mut self) -> Result<Vec<Certificate>, Error> {
        let mut all = self.trust.bundle().certificates().to_vec();
        let mut recorded = self.records.latest().in_file(self.records.file())?;
        let now = SystemTime::now();
        recorded.retain(|it| it.is_authority() && it.not_after() >= now && !all.contains(it));
        all.append(&mut recorded);
        let bundle = TrustBundle::new(all).in_file(&self.trust.file)?;
        Ok(bundle.without_revoked(self.trust.lists()).certificates().to_vec())
    }
}

/// The policy in a CA's folder, if there is one.
pub(crate) fn load_policy(folder: &Path) -> Result<Option<SitePolicy>, Error> {
    let file = folder.join(POLICY);
    Ok(if is_present(&file)? { Some(SitePolicy::load(&file)?) } else { None })
}
