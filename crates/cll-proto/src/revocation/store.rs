//! The latest revocation list of each CA that we trust.

use cll_pki::{RevocationList, TrustBundle, VerifyError};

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

    pub(super) fn trusts(&self, issuer: &[u8; 8]) -> bool {
        self.issuers.contains(issuer)
    }

    pub(super) fn inventory(&self, wants_answer: bool) -> Inventory {
        Inventory { wants_answer, versions: self.lists.iter().map(ListVersion::of).collect() }
    }

    pub(super) fn are_all_in(&self, inventory: &Inventory) -> bool {
        self.lists.iter().all(|list| inventory.covers(ListVersion::of(list)))
    }

    /// The first list in `inventory` that we lack and could verify.
    pub(super) fn wanted(&self, inventory: &Inventory) -> Option<ListVersion> {
        let held = self.inventory(false);
        inventory.versions.iter().copied().find(|&version| {
            !held.covers(version)
                && (1..=RevocationList::MAX_LEN).contains(&(version.len as usize))
                && self.trusts(&version.issuer)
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
        }
        Ok(is_new)
    }
}
