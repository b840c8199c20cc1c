//! The envelope that certificates and revocation lists share.

use der::{AnyRef, Encode, Sequence, asn1::BitStringRef};
use rustls_pki_types::SignatureVerificationAlgorithm;
use webpki::ring;

use crate::{PublicKey, ed25519::Ed25519};

/// CLL signs with few of these. The others are for the CAs that an organisation already has.
pub(crate) static CA_ALGORITHMS: &[&dyn SignatureVerificationAlgorithm] = &[
    &Ed25519,
    ring::ECDSA_P256_SHA256,
    ring::ECDSA_P256_SHA384,
    ring::ECDSA_P384_SHA256,
    ring::ECDSA_P384_SHA384,
    ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
    ring::RSA_PKCS1_2048_8192_SHA256,
    ring::RSA_PKCS1_2048_8192_SHA384,
    ring::RSA_PKCS1_2048_8192_SHA512,
    ring::RSA_PKCS1_2048_8192_SHA256_ABSENT_PARAMS,
    ring::RSA_PKCS1_2048_8192_SHA384_ABSENT_PARAMS,
    ring::RSA_PKCS1_2048_8192_SHA512_ABSENT_PARAMS,
];

#[derive(Sequence)]
pub(crate) struct Signed<'a> {
    pub(crate) contents: AnyRef<'a>,
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) signature: BitStringRef<'a>,
}

impl Signed<'_> {
    pub(crate) fn is_by(&self, key: &PublicKey) -> bool {
        let (Ok(contents), Some(signature)) = (self.contents.to_der(), self.signature.as_bytes())
        else {
            return false;
        };
        self.algorithms().any(|algorithm| key.verifies_with(algorithm, &contents, signature))
    }

    /// The supported algorithms that go by the identifier that is named here.
    pub(crate) fn algorithms(&self) -> impl Iterator<Item = &dyn SignatureVerificationAlgorithm> {
        let all = CA_ALGORITHMS.iter().copied();
        all.filter(|algorithm| *algorithm.signature_alg_id() == *self.algorithm.value())
    }
}
