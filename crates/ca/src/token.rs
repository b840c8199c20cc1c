use std::{fmt, str::FromStr};

use base32ct::{Base32Unpadded, Encoding};
use cll_pki::Certificate;
use ring::{
    digest::{SHA256, digest},
    rand::{SecureRandom, SystemRandom},
};
use zeroize::Zeroizing;

use crate::{Error, error::Kind};

const PREFIX: &str = "cll1";
/// The length of the secret, and of the pin. Each has 120 bits.
const HALF: usize = 15;

/// What a newcomer needs: a secret that is good once, and the start of the fingerprint of the CA
/// whose issuer may see that secret. It displays and parses as 52 letters and digits.
#[derive(Clone)]
pub struct Token(Zeroizing<[u8; 2 * HALF]>);

impl Token {
    pub(crate) fn generate(ca: &Certificate) -> Result<Self, Error> {
        let mut bytes = Zeroizing::new([0; 2 * HALF]);
        SystemRandom::new().fill(&mut bytes[..HALF]).map_err(|_| cll_pki::Error::Random)?;
        bytes[HALF..].copy_from_slice(&ca.public_key().fingerprint()[..HALF]);
        Ok(Self(bytes))
    }

    /// Whether `ca` is the CA that made the token.
    pub fn pins(&self, ca: &Certificate) -> bool {
        ca.public_key().fingerprint().starts_with(&self.0[HALF..])
    }

    /// The records hold only this hash, so that reading them yields no token.
    pub(crate) fn id(&self) -> [u8; 32] {
        let hash = digest(&SHA256, &self.0[..HALF]);
        std::array::from_fn(|index| hash.as_ref()[index])
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        let bytes = text.strip_prefix(PREFIX).filter(|rest| rest.len() == 2 * HALF * 8 / 5);
        let bytes = bytes.and_then(|rest| Base32Unpadded::decode_vec(rest).ok()?.try_into().ok());
        Ok(Self(Zeroizing::new(bytes.ok_or(Kind::Token)?)))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", Base32Unpadded::encode_string(&*self.0))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").finish_non_exhaustive()
    }
}
