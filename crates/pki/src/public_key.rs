use std::{fmt, path::Path};

use ring::digest;
use rustls_pki_types::{SignatureVerificationAlgorithm, alg_id};
use x509_cert::{
    der::{
        Any, Decode, Encode,
        asn1::BitString,
        oid::db::{rfc5912, rfc8410},
    },
    spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned},
};

use crate::{Error, FileError, ed25519::Ed25519, files, pem};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    Ed25519,
    P256,
    P384,
    RsaPss,
}

impl Scheme {
    pub(crate) fn key_algorithm(self) -> AlgorithmIdentifierOwned {
        let (oid, parameters) = match self {
            Self::Ed25519 => (rfc8410::ID_ED_25519, None),
            Self::P256 => (rfc5912::ID_EC_PUBLIC_KEY, Some(rfc5912::SECP_256_R_1.into())),
            Self::P384 => (rfc5912::ID_EC_PUBLIC_KEY, Some(rfc5912::SECP_384_R_1.into())),
            Self::RsaPss => (rfc5912::RSA_ENCRYPTION, Some(Any::null())),
        };
        AlgorithmIdentifierOwned { oid, parameters }
    }
}

/// An Ed25519, P-256, P-384 or RSA public key. It displays as its type, such as `rsa2048`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey {
    scheme: Scheme,
    bytes: Box<[u8]>,
    max_signature_len: usize,
}

impl PublicKey {
    pub(crate) fn new(scheme: Scheme, bytes: &[u8]) -> Result<Self, Error> {
        let max_signature_len = match (scheme, bytes) {
            (Scheme::Ed25519, _) if bytes.len() == 32 => Some(64),
            (Scheme::P256, [4, point @ ..]) if point.len() == 64 => Some(72),
            (Scheme::P384, [4, point @ ..]) if point.len() == 96 => Some(104),
            (Scheme::RsaPss, _) => rsa::pkcs1::RsaPublicKey::from_der(bytes)
                .ok()
                .map(|key| key.modulus.as_bytes().len())
                .filter(|len| (256..=1024).contains(len)),
            _ => None,
        };
        let max_signature_len = max_signature_len.ok_or(Error::UnsupportedKey)?;
        Ok(Self { scheme, bytes: bytes.into(), max_signature_len })
    }

    pub(crate) fn from_info(info: &SubjectPublicKeyInfoOwned) -> Result<Self, Error> {
        let scheme = [Scheme::Ed25519, Scheme::P256, Scheme::P384, Scheme::RsaPss]
            .into_iter()
            .find(|scheme| scheme.key_algorithm() == info.algorithm);
        match (scheme, info.subject_public_key.as_bytes()) {
            (Some(scheme), Some(bytes)) => Self::new(scheme, bytes),
            _ => Err(Error::UnsupportedKey),
        }
    }

    pub(crate) fn to_info(&self) -> SubjectPublicKeyInfoOwned {
        SubjectPublicKeyInfoOwned {
            algorithm: self.scheme.key_algorithm(),
            subject_public_key: BitString::from_bytes(&self.bytes).expect("a key is short"),
        }
    }

    fn to_der(&self) -> Vec<u8> {
        self.to_info().to_der().expect("a key is short")
    }

    /// Reads the first `PUBLIC KEY` block of `text`.
    pub fn from_pem(text: &str) -> Result<Self, Error> {
        let blocks = pem::decode(text, "PUBLIC KEY", "public key")?;
        let info = SubjectPublicKeyInfoOwned::from_der(&blocks[0]);
        Self::from_info(&info.map_err(|_| Error::UnsupportedKey)?)
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, Self::from_pem)
    }

    /// The key as a `PUBLIC KEY` block.
    pub fn to_pem(&self) -> String {
        pem::encode("PUBLIC KEY", &self.to_der())
    }

    /// The SHA-256 hash of the key's `SubjectPublicKeyInfo`.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut fingerprint = [0; 32];
        fingerprint.copy_from_slice(digest::digest(&digest::SHA256, &self.to_der()).as_ref());
        fingerprint
    }

    /// The length of the longest signature that this key's owner makes.
    pub fn max_signature_len(&self) -> usize {
        self.max_signature_len
    }

    /// Whether this key's owner made `signature` over `message`.
    #[must_use]
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &dyn SignatureVerificationAlgorithm = match self.scheme {
            Scheme::Ed25519 => &Ed25519,
            Scheme::P256 => webpki::ring::ECDSA_P256_SHA256,
            Scheme::P384 => webpki::ring::ECDSA_P384_SHA384,
            Scheme::RsaPss => webpki::ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
        };
        algorithm.verify_signature(&self.bytes, message, signature).is_ok()
    }

    /// For X.509, where the signed object names its algorithm.
    pub(crate) fn verifies_with(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let own = match self.scheme {
            Scheme::Ed25519 => alg_id::ED25519,
            Scheme::P256 => alg_id::ECDSA_P256,
            Scheme::P384 => alg_id::ECDSA_P384,
            Scheme::RsaPss => alg_id::RSA_ENCRYPTION,
        };
        algorithm.public_key_alg_id() == own
            && algorithm.verify_signature(&self.bytes, message, signature).is_ok()
    }

    /// Only a CA may have a P-384 key or over 4096 bits of RSA: hosts of the first release cannot
    /// read those, and a forged handshake could demand their slow verification.
    pub(crate) fn check_for_leaf(&self) -> Result<(), Error> {
        let is_for_ca_only = self.scheme == Scheme::P384 || self.max_signature_len > 512;
        if is_for_ca_only { Err(Error::UnsupportedKey) } else { Ok(()) }
    }

    pub(crate) fn is_ed25519(&self) -> bool {
        self.scheme == Scheme::Ed25519
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            Scheme::Ed25519 => f.write_str("ed25519"),
            Scheme::P256 => f.write_str("p256"),
            Scheme::P384 => f.write_str("p384"),
            Scheme::RsaPss => write!(f, "rsa{}", self.max_signature_len * 8),
        }
    }
}
