//! Random secrets that people copy and paste.

use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

use crate::{
    disk::Digest,
    error::{Result, internal},
};

/// 128 random bits in hex.
pub(crate) fn generate() -> Result<String> {
    let mut bytes = [0; 16];
    SystemRandom::new().fill(&mut bytes).map_err(|_| internal(cll_pki::Error::Random))?;
    Ok(hex::encode(bytes))
}

/// The hash by which a token is looked up.
pub(crate) fn digest(token: &str) -> Digest {
    Digest::of(token.trim().as_bytes())
}

pub(crate) fn matches(given: &str, expected: &str) -> bool {
    digest(given).0.ct_eq(&digest(expected).0).into()
}
