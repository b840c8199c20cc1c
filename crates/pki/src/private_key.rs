use std::{fmt, path::Path, str::FromStr};

use ring::{
    rand::{SecureRandom, SystemRandom},
    signature::{
        ECDSA_P256_SHA256_ASN1_SIGNING as P256_SIGNING,
        ECDSA_P384_SHA384_ASN1_SIGNING as P384_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair,
        RSA_PSS_SHA256, RsaKeyPair,
    },
};
use rsa::pkcs8::{EncodePrivateKey, PrivateKeyInfo};
use rustls_pki_types::alg_id;
use x509_cert::{
    der::{self, Any, AnyRef, Decode, Encode, Tag},
    spki::{AlgorithmIdentifierOwned, AlgorithmIdentifierRef},
};
use zeroize::Zeroizing;

use crate::{Error, FileError, PublicKey, files, pem, public_key::Scheme};

/// The kinds of key that [`PrivateKey::generate`] makes. Parses from the lower-case name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum KeyType {
    /// Ed25519: the smallest and fastest.
    #[default]
    Ed25519,
    /// ECDSA on P-256 with SHA-256.
    P256,
    /// RSA-PSS with SHA-256 and a 2048-bit modulus.
    Rsa2048,
    /// RSA-PSS with SHA-256 and a 3072-bit modulus.
    Rsa3072,
    /// RSA-PSS with SHA-256 and a 4096-bit modulus. Too large for a host; a CA can use it.
    Rsa4096,
}

impl FromStr for KeyType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().as_str() {
            "ed25519" => Ok(Self::Ed25519),
            "p256" => Ok(Self::P256),
            "rsa2048" => Ok(Self::Rsa2048),
            "rsa3072" => Ok(Self::Rsa3072),
            "rsa4096" => Ok(Self::Rsa4096),
            _ => Err(Error::KeyTypeName(text.to_owned())),
        }
    }
}

enum Signer {
    Ed25519(Ed25519KeyPair),
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
    RsaPss(RsaKeyPair),
}

/// A signing key.
pub struct PrivateKey {
    signer: Signer,
    public: PublicKey,
    pkcs8: Zeroizing<Vec<u8>>,
}

impl PrivateKey {
    /// Makes a key from the system's random number generator.
    pub fn generate(key_type: KeyType) -> Result<Self, Error> {
        let random = SystemRandom::new();
        let rsa = |bits| {
            let key = rsa::RsaPrivateKey::new(&mut rsa::rand_core::OsRng, bits);
            let pkcs8 = key.map_err(|_| Error::Random)?.to_pkcs8_der();
            Self::from_pkcs8(pkcs8.map_err(|_| Error::UnsupportedKey)?.as_bytes())
        };
        match key_type {
            KeyType::Ed25519 => {
                let mut seed = Zeroizing::new([0; 32]);
                random.fill(&mut *seed).map_err(|_| Error::Random)?;
                Self::from_ed25519_seed(&seed)
            }
            KeyType::P256 => {
                let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256_SIGNING, &random);
                Self::from_pkcs8(pkcs8.map_err(|_| Error::Random)?.as_ref())
            }
            KeyType::Rsa2048 => rsa(2048),
            KeyType::Rsa3072 => rsa(3072),
            KeyType::Rsa4096 => rsa(4096),
        }
    }

    /// The Ed25519 key that RFC 8032 derives from `seed`, which must be secret and random.
    pub fn from_ed25519_seed(seed: &[u8; 32]) -> Result<Self, Error> {
        // PKCS #8 version 1, as in RFC 8410: ring writes version 2, which OpenSSL 3.0 cannot read.
        const PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
        Self::from_pkcs8(&Zeroizing::new([PREFIX, seed].concat()))
    }

    fn from_pkcs8(pkcs8: &[u8]) -> Result<Self, Error> {
        let ecdsa = |curve| EcdsaKeyPair::from_pkcs8(curve, pkcs8, &SystemRandom::new());
        let signer = Ed25519KeyPair::from_pkcs8_maybe_unchecked(pkcs8)
            .map(Signer::Ed25519)
            .or_else(|_| ecdsa(&P256_SIGNING).map(Signer::P256))
            .or_else(|_| ecdsa(&P384_SIGNING).map(Signer::P384))
            .or_else(|_| RsaKeyPair::from_pkcs8(pkcs8).map(Signer::RsaPss))
            .map_err(|_| Error::UnsupportedKey)?;
        let public = match &signer {
            Signer::Ed25519(pair) => PublicKey::new(Scheme::Ed25519, pair.public_key().as_ref()),
            Signer::P256(pair) => PublicKey::new(Scheme::P256, pair.public_key().as_ref()),
            Signer::P384(pair) => PublicKey::new(Scheme::P384, pair.public_key().as_ref()),
            Signer::RsaPss(pair) => PublicKey::new(Scheme::RsaPss, pair.public_key().as_ref()),
        }?;
        Ok(Self { signer, public, pkcs8: Zeroizing::new(pkcs8.to_vec()) })
    }

    /// Puts a SEC 1 or PKCS #1 key into PKCS #8, as a key of `scheme`.
    fn from_bare(scheme: Scheme, key: &[u8]) -> Result<Self, Error> {
        let AlgorithmIdentifierOwned { oid, parameters } = scheme.key_algorithm();
        let parameters = parameters.as_ref().map(AnyRef::from);
        let pkcs8 = PrivateKeyInfo::new(AlgorithmIdentifierRef { oid, parameters }, key).to_der();
        Self::from_pkcs8(&Zeroizing::new(pkcs8.map_err(|_| Error::UnsupportedKey)?))
    }

    /// Reads the first `PRIVATE KEY` block (PKCS #8) of `text`. If there is none, it reads an
    /// `EC PRIVATE KEY` (SEC 1) or an `RSA PRIVATE KEY` (PKCS #1).
    pub fn from_pem(text: &str) -> Result<Self, Error> {
        if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(Error::EncryptedKey);
        }
        let first = |label| match pem::decode(text, label, "private key") {
            Err(Error::MissingPem(_)) => Ok(None),
            blocks => blocks.map(|blocks| blocks.into_iter().next()),
        };
        if let Some(key) = first("PRIVATE KEY")? {
            Self::from_pkcs8(&key)
        } else if let Some(key) = first("EC PRIVATE KEY")? {
            Self::from_bare(Scheme::P256, &key).or_else(|_| Self::from_bare(Scheme::P384, &key))
        } else {
            let key = first("RSA PRIVATE KEY")?
                .ok_or(Error::MissingPem("PKCS #8 private key, nor an EC or RSA key,"))?;
            Self::from_bare(Scheme::RsaPss, &key)
        }
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, Self::from_pem)
    }

    /// The key as a `PRIVATE KEY` block, wiped when it is dropped.
    pub fn to_pem(&self) -> impl std::ops::Deref<Target = String> + use<> {
        Zeroizing::new(pem::encode("PRIVATE KEY", &self.pkcs8))
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Signs `message`. Start each kind of message with a label of its own.
    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let random = SystemRandom::new();
        match &self.signer {
            Signer::Ed25519(pair) => Ok(pair.sign(message).as_ref().to_vec()),
            Signer::P256(pair) | Signer::P384(pair) => {
                pair.sign(&random, message).map(|made| made.as_ref().to_vec())
            }
            Signer::RsaPss(pair) => {
                let mut signature = vec![0; self.public.max_signature_len()];
                pair.sign(&RSA_PSS_SHA256, &random, message, &mut signature).map(|()| signature)
            }
        }
        .map_err(|_| Error::Random)
    }

    pub(crate) fn signature_algorithm(&self) -> der::Result<AlgorithmIdentifierOwned> {
        let contents = match self.signer {
            Signer::Ed25519(_) => alg_id::ED25519,
            Signer::P256(_) => alg_id::ECDSA_SHA256,
            Signer::P384(_) => alg_id::ECDSA_SHA384,
            Signer::RsaPss(_) => alg_id::RSA_PSS_SHA256,
        };
        AlgorithmIdentifierOwned::from_der(&Any::new(Tag::Sequence, contents.as_ref())?.to_der()?)
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.public)
    }
}
