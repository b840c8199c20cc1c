//! The key under which puzzles are issued.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::hash::{Digest, Domain};
use crate::{Error, random};

/// An [`Issuer`](super::Issuer)'s key. Replicas of a server share one.
#[derive(Clone)]
pub struct Secret(Zeroizing<[u8; 32]>);

impl Secret {
    /// A new random secret.
    pub fn generate() -> Result<Self, Error> {
        random::array().map(Self::from_bytes)
    }

    /// A secret from 32 uniformly random bytes, not a password.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// The bytes, to be stored or given to a replica.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// A secret made ready for use.
#[derive(Clone)]
pub(super) struct Key {
    /// Public: it tells an unknown secret from a forgery.
    pub(super) id: [u8; 4],
    hmac: Hmac<Sha256>,
}

impl Key {
    pub(super) fn new(secret: &Secret) -> Self {
        let hmac = Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
        let mut key = Self { id: [0; 4], hmac };
        key.id = key.mac(Domain::SecretId, &[]).as_chunks().0[0];
        key
    }

    /// Authenticates `fields` of fixed lengths.
    pub(super) fn mac(&self, domain: Domain, fields: &[&[u8]]) -> Digest {
        let hmac = self.hmac.clone().chain_update(domain.label());
        fields.iter().fold(hmac, Mac::chain_update).finalize().into_bytes().into()
    }
}
