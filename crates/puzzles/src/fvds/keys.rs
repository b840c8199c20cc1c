//! FVDS keys.

use std::fmt;

use zeroize::Zeroizing;

use super::rabin::{Equation, Signature};
use crate::arith::Backend;
use crate::arith::secret::Factors;
use crate::hash::{self, Domain};
use crate::modulus::Modulus;
use crate::wire::{Kind, Reader};
use crate::{Error, KeyId, ModulusSize};

/// The private key of a client.
pub struct SigningKey {
    factors: Factors,
    public: VerifyingKey,
}

impl SigningKey {
    /// A new key, which takes from a tenth of a second to a few seconds.
    pub fn generate(size: ModulusSize) -> Result<Self, Error> {
        Self::new(Factors::generate(size)?)
    }

    fn new(factors: Factors) -> Result<Self, Error> {
        Ok(Self { public: VerifyingKey::new(Modulus::new(factors.modulus())?), factors })
    }

    /// The public half.
    pub fn verifying_key(&self) -> &VerifyingKey {
        &self.public
    }

    /// Signs `message`. The same message always gets the same signature.
    pub fn sign(&self, message: &[u8]) -> Result<Signature, Error> {
        self.sign_in(Domain::SignedMessage, message)
    }

    pub(super) fn sign_in(&self, domain: Domain, message: &[u8]) -> Result<Signature, Error> {
        self.public.equation.solve(&self.factors, &self.public.hash(domain, message))
    }

    /// Encodes it, unencrypted.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        self.factors.to_bytes(Kind::SigningKey)
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::new(Factors::from_bytes(Kind::SigningKey, bytes)?)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").field("public", &self.public).finish_non_exhaustive()
    }
}

/// The public key of a client.
#[derive(Clone, PartialEq, Eq)]
pub struct VerifyingKey {
    modulus: Modulus,
    equation: Equation,
    id: KeyId,
}

impl VerifyingKey {
    fn new(modulus: Modulus) -> Self {
        let id = KeyId::of(&modulus.to_bytes(Kind::VerifyingKey));
        Self { equation: Equation::new(&modulus.n), modulus, id }
    }

    /// Its fingerprint.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The width of its modulus.
    pub fn size(&self) -> ModulusSize {
        self.modulus.size
    }

    /// Checks that this key's owner signed `message`.
    pub fn verify(&self, message: &[u8], signature: &Signature) -> Result<(), Error> {
        self.verify_in(Domain::SignedMessage, message, signature)
    }

    pub(super) fn verify_in(
        &self,
        domain: Domain,
        message: &[u8],
        signature: &Signature,
    ) -> Result<(), Error> {
        let holds = self.equation.holds(Backend::fastest(), &self.hash(domain, message), signature);
        holds.then_some(()).ok_or(Error::BadSignature)
    }

    /// The h of the equation.
    fn hash(&self, domain: Domain, message: &[u8]) -> Vec<u8> {
        hash::expand(&hash::digest(domain, &[&self.id.0, message]), self.size().bits() - 1)
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.modulus.to_bytes(Kind::VerifyingKey)
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::VerifyingKey, bytes, Modulus::read).map(Self::new)
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyingKey").field("id", &self.id).finish_non_exhaustive()
    }
}
