use std::{
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage};

use crate::{Certificate, Error, FileError, Role, VerifyError, ed25519::Ed25519, files};

const MAX_CERTIFICATES: usize = 64;

/// PKCS #1 v1.5 is what an organisation's existing RSA root has usually signed with.
static CHAIN_ALGORITHMS: &[&dyn SignatureVerificationAlgorithm] = &[
    &Ed25519,
    webpki::ring::ECDSA_P256_SHA256,
    webpki::ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
    webpki::ring::RSA_PKCS1_2048_8192_SHA256,
];

/// The CAs that a host trusts: one or more roots, and any intermediates below them.
#[derive(Debug, Clone)]
pub struct TrustBundle {
    certificates: Vec<Certificate>,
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
        Ok(Self { certificates })
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, |text| Self::new(Certificate::all_from_pem(text)?))
    }

    /// The bundle as `CERTIFICATE` blocks.
    pub fn to_pem(&self) -> String {
        self.certificates.iter().map(Certificate::to_pem).collect()
    }

    /// Checks that a trusted CA grants `role` to `certificate` at the time `now`.
    ///
    /// Returns when that stops being so: the earliest expiry along the chain.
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
        // webpki ignores a root's dates, so CAs that are out of date never reach it.
        let current = self.certificates.iter().filter(|ca| ca.check_validity(now).is_ok());
        find_chain(certificate, role, now, current).map_err(|error| match error {
            webpki::Error::UnknownIssuer
            | webpki::Error::InvalidSignatureForPublicKey
            | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => self
                .out_of_date_issuer(certificate, now)
                .unwrap_or_else(|| VerifyError::UnknownIssuer(certificate.issuer().to_owned())),
            webpki::Error::NameConstraintViolation => {
                VerifyError::Refused("its CA may not certify these addresses".to_owned())
            }
            webpki::Error::RequiredEkuNotFoundContext(_) => VerifyError::MissingRole(role),
            other => VerifyError::Refused(other.to_string()),
        })
    }

    /// Follows issuer names upward, only to explain a refusal.
    fn out_of_date_issuer(&self, leaf: &Certificate, now: SystemTime) -> Option<VerifyError> {
        let issuer_of = |child: &Certificate| {
            self.certificates.iter().find(|ca| ca.name() == child.issuer() && !child.is_root())
        };
        std::iter::successors(issuer_of(leaf), |ca| issuer_of(ca))
            .take(self.certificates.len())
            .find_map(|ca| ca.check_validity(now).err())
    }
}

fn find_chain<'a>(
    leaf: &Certificate,
    role: Role,
    now: SystemTime,
    authorities: impl Iterator<Item = &'a Certificate>,
) -> Result<SystemTime, webpki::Error> {
    let (roots, intermediates): (Vec<_>, Vec<_>) = authorities.partition(|ca| ca.is_root());
    let anchors = roots.iter().map(|root| webpki::anchor_from_trusted_cert(root.typed_der()));
    let anchors: Vec<TrustAnchor<'_>> = anchors.collect::<Result<_, _>>()?;
    let links: Vec<CertificateDer<'_>> = intermediates.iter().map(|ca| ca.der().into()).collect();

    let end_entity = EndEntityCert::try_from(leaf.typed_der())?;
    let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
    // The leaf's role is checked already. An intermediate that lists usages must list this one.
    let usage = KeyUsage::required_if_present(role.oid());
    let path =
        end_entity.verify_for_usage(CHAIN_ALGORITHMS, &anchors, &links, time, usage, None, None)?;

    let root = roots.iter().zip(&anchors).filter(|(_, anchor)| *anchor == path.anchor());
    let root_end = root.map(|(root, _)| root.not_after()).max().unwrap_or(now);
    let on_path = intermediates
        .iter()
        .filter(|ca| path.intermediate_certificates().any(|link| *link.der() == *ca.der()));
    Ok(on_path.map(|ca| ca.not_after()).fold(leaf.not_after().min(root_end), SystemTime::min))
}
