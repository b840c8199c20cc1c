//! The CAs that a host trusts.

mod chain;
mod limits;

use std::{iter, path::Path, time::SystemTime};

use self::chain::Chain;
use crate::{Certificate, Error, FileError, RevocationList, Role, VerifyError, files};

const MAX_CERTIFICATES: usize = 64;

/// The CAs that a host trusts: one or more roots, and any intermediates below them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TrustBundle {
    certificates: Vec<Certificate>,
    chains: Vec<Chain>,
}

impl TrustBundle {
    /// Takes up to 64 CA certificates. The self-issued ones are the roots.
    pub fn new(certificates: impl IntoIterator<Item = Certificate>) -> Result<Self, Error> {
        let certificates: Vec<_> = certificates.into_iter().take(MAX_CERTIFICATES + 1).collect();
        if certificates.len() > MAX_CERTIFICATES {
            return Err(Error::BundleTooLarge(MAX_CERTIFICATES));
        }
        if let Some(leaf) = certificates.iter().find(|certificate| !certificate.is_authority()) {
            return Err(Error::NotAuthority(leaf.name().to_owned()));
        }
        if !certificates.iter().any(Certificate::is_root) {
            return Err(Error::NoRoot);
        }
        Ok(Self { chains: Chain::find_all(&certificates)?, certificates })
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, |text| Self::new(Certificate::all_from_pem(text)?))
    }

    /// The CAs, in the order given.
    pub fn certificates(&self) -> &[Certificate] {
        &self.certificates
    }

    /// The bundle as `CERTIFICATE` blocks.
    pub fn to_pem(&self) -> String {
        self.certificates.iter().map(Certificate::to_pem).collect()
    }

    /// Checks that a trusted CA grants `role` to `certificate` at the time `now`.
    ///
    /// Returns the end of that trust: the earliest expiry along the chain.
    pub fn verify(
        &self,
        certificate: &Certificate,
        role: Role,
        now: SystemTime,
    ) -> Result<SystemTime, VerifyError> {
        if !certificate.roles().contains(&role) {
            return Err(VerifyError::MissingRole(role));
        }
        certificate.check_validity(now)?;
        let mut refusal = None;
        let is_issuer = |chain: &&Chain| chain.last().certificate.name() == certificate.issuer();
        for chain in self.chains.iter().filter(is_issuer) {
            match chain.verify(certificate, role, now) {
                Ok(()) => return Ok(chain.not_after().min(certificate.not_after())),
                // Several CAs may have one name.
                Err(VerifyError::UnknownIssuer(_)) => {}
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        Err(refusal.unwrap_or_else(|| self.explain_missing_chain(certificate)))
    }

    /// Checks that a trusted CA granted `role` to `certificate` at some time, which may be past.
    ///
    /// This is the check for renewing and revoking. Never admit a peer by it.
    pub fn verify_ever(&self, certificate: &Certificate, role: Role) -> Result<(), VerifyError> {
        // A chain that was ever valid was so at the moment when its newest certificate began.
        let starts = self.certificates.iter().map(Certificate::not_before);
        let mut later = starts.filter(|&start| start > certificate.not_before());
        match self.verify(certificate, role, certificate.not_before()) {
            Ok(_) => Ok(()),
            Err(_) if later.any(|start| self.verify(certificate, role, start).is_ok()) => Ok(()),
            Err(VerifyError::Expired { .. } | VerifyError::NotYetValid { .. }) => {
                Err(VerifyError::UnknownIssuer(certificate.issuer().to_owned()))
            }
            Err(error) => Err(error),
        }
    }

    /// Checks that a root, or an intermediate below one, signed `list`.
    ///
    /// No date counts, so that neither a wrong clock nor an idle CA can undo a revocation.
    pub fn verify_list(&self, list: &RevocationList) -> Result<(), VerifyError> {
        let mut verdict = Err(VerifyError::UnknownListIssuer(list.issuer().to_owned()));
        for chain in self.chains.iter().filter(|it| list.is_signed_by(&it.last().certificate)) {
            verdict = chain.check_list_signer();
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// The bundle without the intermediates that `lists` revoke, and without the CAs below those.
    /// The lists must have passed [`verify_list`](Self::verify_list).
    ///
    /// Only a CA above an intermediate can revoke it. So whoever steals an intermediate's key can
    /// remove neither the root nor the intermediate that replaces it.
    #[must_use]
    pub fn without_revoked(&self, lists: &[RevocationList]) -> Self {
        let is_revoked = |ca: &&Certificate| {
            let key = ca.public_key().fingerprint();
            let mut revoking = lists.iter().filter(|list| list.revokes(&key));
            revoking.any(|list| self.ancestors(ca).any(|above| list.names_as_issuer(above)))
        };
        let revoked: Vec<_> = self.certificates.iter().filter(is_revoked).collect();
        let is_intact = |chain: &Chain| chain.certificates().all(|ca| !revoked.contains(&ca));
        let (chains, broken): (Vec<_>, Vec<_>) = self.chains.iter().cloned().partition(is_intact);
        let reaches = |chains: &[Chain], ca: &Certificate| {
            chains.iter().any(|it| it.last().certificate == *ca)
        };
        let kept =
            self.certificates.iter().filter(|&ca| reaches(&chains, ca) || !reaches(&broken, ca));
        Self { certificates: kept.cloned().collect(), chains }
    }

    fn ancestors<'a>(&'a self, ca: &'a Certificate) -> impl Iterator<Item = &'a Certificate> {
        let chains = self.chains.iter().filter(move |chain| chain.last().certificate == *ca);
        chains.flat_map(Chain::ancestors)
    }

    /// Follows issuer names upward, in case an unsupported signature algorithm is the cause.
    fn explain_missing_chain(&self, leaf: &Certificate) -> VerifyError {
        let issuer_of = |child: &Certificate| {
            self.certificates.iter().find(|ca| ca.name() == child.issuer() && !ca.is_root())
        };
        iter::successors(issuer_of(leaf), |ca| issuer_of(ca))
            .take(self.certificates.len())
            .find_map(|ca| chain::check_algorithm(ca).err())
            .unwrap_or_else(|| VerifyError::UnknownIssuer(leaf.issuer().to_owned()))
    }
}

/// For CLL's CA and daemon. No part of the API.
#[doc(hidden)]
impl TrustBundle {
    /// The CA that signed `certificate`, and those above that CA. Only signatures are checked.
    pub fn chain_of(
        &self,
        certificate: &Certificate,
    ) -> impl Iterator<Item = &Certificate> + use<'_> {
        let chain = self.chains.iter().find(|it| certificate.is_signed_by(&it.last().certificate));
        chain.into_iter().flat_map(Chain::certificates)
    }

    /// The root among [`chain_of`](Self::chain_of).
    pub fn root_of(&self, certificate: &Certificate) -> Option<&Certificate> {
        self.chain_of(certificate).find(|ca| ca.is_root())
    }

    /// The [issuer ids](RevocationList::issuer_id) of the CAs whose lists count. An intermediate
    /// whose root is not in the bundle is left out.
    pub fn issuer_ids(&self) -> Vec<[u8; 8]> {
        let keys =
            self.chains.iter().map(|chain| chain.last().certificate.public_key().fingerprint());
        keys.map(|key| std::array::from_fn(|index| key[index])).collect()
    }

    /// Whether `ca` is above `intermediate` on one of the bundle's chains.
    pub fn is_above(&self, ca: &Certificate, intermediate: &Certificate) -> bool {
        self.ancestors(intermediate).any(|above| above.public_key() == ca.public_key())
    }
}
