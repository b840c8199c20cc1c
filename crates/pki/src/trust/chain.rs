//! Chains of CAs. Their signatures are checked once, when a bundle is made, so verifying a host
//! under an intermediate costs no more than under a root.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use der::Decode;
use rustls_pki_types::{TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage};

use super::limits::Limits;
use crate::{
    Certificate, Error, Role, VerifyError,
    signed::{CA_ALGORITHMS, Signed},
};

/// A root and six intermediates.
const MAX_LEN: usize = 7;
/// Only CAs that cross-sign each other have several chains. The shortest are kept.
const MAX_CHAINS: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub(super) certificate: Certificate,
    pub(super) limits: Limits,
}

/// A root, and after it each intermediate that the one before has signed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Chain(Vec<Arc<Link>>);

impl Chain {
    /// Every chain from a root to any of `certificates`, the one that lasts longest first.
    pub(super) fn find_all(certificates: &[Certificate]) -> Result<Vec<Self>, Error> {
        let link = |ca: &Certificate| {
            let limits = Limits::of(ca).map_err(Error::malformed)?;
            Ok(Arc::new(Link { certificate: ca.clone(), limits }))
        };
        let links = certificates.iter().map(link).collect::<Result<Vec<_>, Error>>()?;
        let (roots, intermediates): (Vec<_>, Vec<_>) =
            links.into_iter().partition(|link| link.certificate.is_root());

        let mut chains: Vec<_> = roots.into_iter().map(|root| Self(vec![root])).collect();
        let mut next = 0;
        while let Some(chain) = chains.get(next).filter(|chain| chain.0.len() < MAX_LEN).cloned() {
            let is_next = |link: &&Arc<Link>| {
                !chain.0.contains(link) && link.certificate.is_signed_by(&chain.last().certificate)
            };
            let longer = intermediates.iter().filter(is_next).take(MAX_CHAINS - chains.len());
            chains.extend(longer.map(|link| Self([&chain.0[..], &[Arc::clone(link)]].concat())));
            next += 1;
        }
        chains.sort_by_key(|chain| Reverse(chain.not_after()));
        Ok(chains)
    }

    /// The CA that the chain leads to.
    pub(super) fn last(&self) -> &Link {
        &self.0[self.0.len() - 1]
    }

    /// The root first.
    pub(super) fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.0.iter().map(|link| &link.certificate)
    }

    /// The CAs before the last.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &Certificate> {
        self.certificates().take(self.0.len() - 1)
    }

    pub(super) fn not_after(&self) -> SystemTime {
        self.certificates().map(Certificate::not_after).min().unwrap_or(UNIX_EPOCH)
    }

    /// Checks that the last CA signed `leaf`, and that the chain allows that at the time `now`.
    pub(super) fn verify(
        &self,
        leaf: &Certificate,
        role: Role,
        now: SystemTime,
    ) -> Result<(), VerifyError> {
        self.verify_signature_and_names(leaf, role, now).map_err(|error| match error {
            webpki::Error::UnknownIssuer
            | webpki::Error::InvalidSignatureForPublicKey
            | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                VerifyError::UnknownIssuer(leaf.issuer().to_owned())
            }
            webpki::Error::UnsupportedSignatureAlgorithmContext(_) => unsupported_algorithm(leaf),
            webpki::Error::NameConstraintViolation => {
                VerifyError::Refused("its CA may not certify these addresses or names".to_owned())
            }
            other => VerifyError::Refused(other.to_string()),
        })?;
        self.certificates().try_for_each(|ca| ca.check_validity(now))?;
        self.check_intermediates(self.0.len())?;
        match self.0[1..].iter().all(|link| link.limits.may_grant(role)) {
            true => Ok(()),
            false => Err(VerifyError::MissingRole(role)),
        }
    }

    /// Checks that the last CA may sign revocation lists.
    pub(super) fn check_list_signer(&self) -> Result<(), VerifyError> {
        let Link { certificate, limits } = self.last();
        if !certificate.is_root() && !limits.may_sign_lists {
            return Err(refuse(certificate, "lacks the key usage cRLSign"));
        }
        self.check_intermediates(self.0.len() - 1)
    }

    /// Checks that the intermediates among the first `len` CAs may sign certificates. A root is
    /// trusted for being in the bundle, so only its dates and name constraints count.
    fn check_intermediates(&self, len: usize) -> Result<(), VerifyError> {
        for (index, link) in self.0.iter().enumerate().take(len).skip(1) {
            let (limits, following) = (&link.limits, self.0.len() - 1 - index);
            let fault = if !limits.may_sign_certificates {
                "lacks the key usage keyCertSign"
            } else if limits.has_unknown_critical_extension {
                "has a critical extension that is not supported"
            } else if limits.path_len.is_some_and(|most| following > most.into()) {
                "has more CAs below it than its path length allows"
            } else {
                continue;
            };
            return Err(refuse(&link.certificate, fault));
        }
        Ok(())
    }

    /// webpki gets the last CA as its trust anchor: once with the name constraints of each CA that
    /// has any, or else once without.
    fn verify_signature_and_names(
        &self,
        leaf: &Certificate,
        role: Role,
        now: SystemTime,
    ) -> Result<(), webpki::Error> {
        let mut constraints = Vec::new();
        for link in &self.0 {
            let anchor = webpki::anchor_from_trusted_cert(link.certificate.typed_der())?;
            constraints.extend(anchor.name_constraints.map(|whole| {
                Some(link.limits.applicable_name_constraints().map_or(whole, |part| part.into()))
            }));
        }
        if constraints.is_empty() {
            constraints.push(None);
        }
        let issuer = webpki::anchor_from_trusted_cert(self.last().certificate.typed_der())?;
        let end_entity = EndEntityCert::try_from(leaf.typed_der())?;
        let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        for name_constraints in constraints {
            let anchors = [TrustAnchor { name_constraints, ..issuer.clone() }];
            let usage = KeyUsage::required(role.oid());
            end_entity.verify_for_usage(CA_ALGORITHMS, &anchors, &[], time, usage, None, None)?;
        }
        match leaf.pool() {
            Some(pool) if !self.0.iter().all(|link| link.limits.permits(pool)) => {
                Err(webpki::Error::NameConstraintViolation)
            }
            _ => Ok(()),
        }
    }
}

fn refuse(ca: &Certificate, fault: &str) -> VerifyError {
    VerifyError::Refused(format!("the CA {:?} {fault}; have it certified again", ca.name()))
}

pub(super) fn check_algorithm(certificate: &Certificate) -> Result<(), VerifyError> {
    let signed = Signed::from_der(certificate.der());
    let is_supported = signed.is_ok_and(|signed| signed.algorithms().next().is_some());
    is_supported.then_some(()).ok_or_else(|| unsupported_algorithm(certificate))
}

fn unsupported_algorithm(certificate: &Certificate) -> VerifyError {
    VerifyError::Refused(format!(
        "the signature algorithm on {:?} is not supported; have it signed with Ed25519, with ECDSA \
         and SHA-256 or SHA-384, or with RSA and SHA-256, SHA-384 or SHA-512 (for PSS, with a salt \
         as long as the hash)",
        certificate.name()
    ))
}
