//! The latest revocation list of each CA that we trust, and the latest policy of our site.

use cll_pki::{PolicyError, RevocationList, SitePolicy, TrustBundle, VerifyError};

use super::document::Site;

use crate::wire::revocation::{Inventory, ListVersion, MAX_LISTS};

/// Why a revocation list was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum ListError {
    #[error("{0}")]
    Untrusted(VerifyError),
    #[error("it is list number {number}, but this host has number {held}; use the CA's latest")]
    #[non_exhaustive]
    Outdated { number: u64, held: u64 },
    #[error(
        "it does not follow from list number {held}, which this host has; copy revoked.crl from \
         this host's state folder to the CA, and revoke again"
    )]
    #[non_exhaustive]
    Forked { held: u64 },
}

#[derive(Default)]
pub(crate) struct Store {
    lists: Vec<RevocationList>,
    /// The ids by which lists name the CAs that we trust.
    issuers: Vec<[u8; 8]>,
    /// `None` if no root that we trust is above our own certificate.
    site: Option<Site>,
    policy: Option<SitePolicy>,
}

impl Store {
    pub(crate) fn lists(&self) -> &[RevocationList] {
        &self.lists
    }

    /// Drops the lists of other CAs, so that a stolen CA key's revocations end with that CA.
    pub(super) fn set_issuers(&mut self, trust: &TrustBundle) {
        self.issuers = trust.issuer_ids();
        self.lists.retain(|list| self.issuers.contains(&list.issuer_id()));
    }

    pub(crate) fn policy(&self) -> Option<&SitePolicy> {
        self.policy.as_ref()
    }

    pub(super) fn site(&self) -> Option<&Site> {
        self.site.as_ref()
    }

    pub(super) fn set_site(&mut self, site: Option<Site>) {
        self.site = site;
        self.drop_void_policy();
    }

    /// A stolen policy key may have signed the highest number, so its policy ends with the key.
    fn drop_void_policy(&mut self) {
        self.policy = self.policy.take().filter(|policy| self.check_policy(policy).is_ok());
    }

    /// All checks but that of the signature.
    fn check_policy(&self, policy: &SitePolicy) -> Result<(), PolicyError> {
        let site = self.site.as_ref().ok_or(PolicyError::NoRole)?;
        if !policy.names_as_root(&site.root) {
            Err(PolicyError::OtherRoot(site.root.name().to_owned()))
        } else if policy.lan() != site.lan {
            Err(PolicyError::OtherLan(policy.lan().to_owned(), site.lan.clone()))
        } else if policy.is_revoked_by(&self.lists) {
            Err(PolicyError::Revoked)
        } else {
            Ok(())
        }
    }

    /// Takes a policy whose signature holds, and returns whether it is new.
    pub(super) fn insert_policy(&mut self, policy: &SitePolicy) -> Result<bool, PolicyError> {
        self.check_policy(policy)?;
        match &self.policy {
            Some(held) if held == policy => return Ok(false),
            Some(held) if held.number() >= policy.number() => {
                return Err(PolicyError::Outdated(policy.number(), held.number()));
            }
            _ => self.policy = Some(policy.clone()),
        }
        Ok(true)
    }

    /// Each document that we hold, as DER.
    pub(super) fn documents(&self) -> impl Iterator<Item = (ListVersion, &[u8])> {
        // The lists come first, so that a policy which is refused cannot hold up a revocation.
        let lists = self.lists.iter().map(|list| (ListVersion::of(list), list.der()));
        let policy = self.site.iter().zip(&self.policy);
        lists.chain(policy.map(|(site, policy)| (site.version_of(policy), policy.der())))
    }

    pub(super) fn is_our_policy(&self, version: ListVersion) -> bool {
        self.site.as_ref().is_some_and(|site| site.id == version.issuer)
    }

    pub(super) fn trusts(&self, issuer: &[u8; 8]) -> bool {
        self.issuers.contains(issuer)
    }

    pub(super) fn inventory(&self, wants_answer: bool) -> Inventory {
        Inventory { wants_answer, versions: self.documents().map(|(version, _)| version).collect() }
    }

    pub(super) fn are_all_in(&self, inventory: &Inventory) -> bool {
        self.documents().all(|(version, _)| inventory.covers(version))
    }

    /// The documents in `inventory` that we lack and could verify.
    pub(super) fn wanted(&self, inventory: &Inventory) -> impl Iterator<Item = ListVersion> {
        let held = self.inventory(false);
        inventory.versions.iter().copied().filter(move |&version| {
            !held.covers(version)
                && (1..=RevocationList::MAX_LEN).contains(&(version.len as usize))
                && (self.trusts(&version.issuer) || self.is_our_policy(version))
        })
    }

    /// Catches a list that a CA made from an old backup. Such a list would undo revocations, or
    /// never spread.
    pub(crate) fn check_succession(&self, list: &RevocationList) -> Result<(), ListError> {
        let is_new = self.is_new(list)?;
        let Some(held) = self.of_same_issuer(list) else { return Ok(()) };
        let follows =
            held.keys().iter().all(|key| list.revokes(key)) && (is_new || held.len() == list.len());
        follows.then_some(()).ok_or(ListError::Forked { held: held.number() })
    }

    fn of_same_issuer(&self, list: &RevocationList) -> Option<&RevocationList> {
        self.lists.iter().find(|held| held.issuer_id() == list.issuer_id())
    }

    fn is_new(&self, list: &RevocationList) -> Result<bool, ListError> {
        let number = list.number();
        match self.of_same_issuer(list).map(RevocationList::number) {
            Some(held) if held > number => Err(ListError::Outdated { number, held }),
            held => Ok(held != Some(number)),
        }
    }

    /// Takes a verified list, and returns whether it is new.
    pub(super) fn insert(&mut self, list: &RevocationList) -> Result<bool, ListError> {
        let is_new = self.is_new(list)?;
        if is_new {
            self.lists.retain(|held| held.issuer_id() != list.issuer_id());
            self.lists.insert(0, list.clone());
            self.lists.truncate(MAX_LISTS);
            self.drop_void_policy();
        }
        Ok(is_new)
    }
}
