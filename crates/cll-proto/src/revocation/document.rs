//! What hosts fetch from each other: revocation lists, and the site policy.

use cll_pki::{Certificate, RevocationList, SitePolicy, TrustBundle};

use crate::{cipher::sha256, wire::revocation::ListVersion};

pub(crate) enum Document {
    List(RevocationList),
    Policy(SitePolicy),
}

impl Document {
    /// Parses `der`, and checks that a CA in `trust` stands behind it.
    pub(super) fn verify(der: &[u8], trust: &TrustBundle) -> Option<Self> {
        if let Ok(policy) = SitePolicy::from_der(der) {
            let root = trust.certificates().iter().find(|ca| policy.names_as_root(ca))?;
            return policy.verify(root).is_ok().then_some(Self::Policy(policy));
        }
        let list = RevocationList::from_der(der).ok()?;
        trust.verify_list(&list).is_ok().then_some(Self::List(list))
    }
}

/// The root and the LAN whose policy this host follows.
pub(super) struct Site {
    pub(super) root: Certificate,
    pub(super) lan: String,
    /// Stands for the policy in an Inventory, where a list has its CA's id.
    pub(super) id: [u8; 8],
}

impl Site {
    pub(super) fn new(root: &Certificate, lan: &str) -> Self {
        let key = root.public_key().fingerprint();
        let hash = sha256(&[b"CLL2 policy\0", &key[..], lan.as_bytes()].concat());
        Self { root: root.clone(), lan: lan.to_owned(), id: std::array::from_fn(|at| hash[at]) }
    }

    pub(super) fn version_of(&self, policy: &SitePolicy) -> ListVersion {
        ListVersion { issuer: self.id, number: policy.number(), len: policy.der().len() as u32 }
    }
}
