mod format;
mod revoke;

use std::{fmt, path::Path, sync::Arc};

use der::Decode;

use self::format::{
    NUMBER_OID, REVOKED_KEYS_OID, REVOKED_KEYS_VERSION, RevokedKeys, TbsCertList, X509_V2,
};
use crate::{Certificate, Error, FileError, certificate, files, pem, signed::Signed};

const LABEL: &str = "X509 CRL";
/// Room for two of the largest lists as PEM in UTF-16.
const MAX_FILE_LEN: u64 = 6 * RevocationList::MAX_LEN as u64;
/// One for each CA of a bundle.
const MAX_PER_FILE: usize = 64;

/// The keys that one CA has revoked: an X.509 CRL that also holds their fingerprints.
///
/// What it says counts only after [`TrustBundle::verify_list`](crate::TrustBundle::verify_list).
/// Clones share their bytes.
#[derive(Clone)]
pub struct RevocationList(Arc<Parsed>);

struct Parsed {
    der: Box<[u8]>,
    number: u64,
    issuer: String,
    issuer_key: [u8; 32],
    /// In ascending order.
    keys: Box<[[u8; 32]]>,
}

impl RevocationList {
    /// The most bytes of DER that a list has.
    pub const MAX_LEN: usize = 4 << 20;

    /// Parses a list that [`Authority::revoke`](crate::Authority::revoke) made.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        if der.len() > Self::MAX_LEN {
            return Err(Error::ListTooLarge);
        }
        let signed = Signed::from_der(der).map_err(malformed)?;
        let contents: TbsCertList<'_> = signed.contents.decode_as().map_err(malformed)?;
        if contents.version != X509_V2 || contents.algorithm != signed.algorithm {
            return Err(malformed("its version or algorithm is wrong"));
        }
        if contents.extensions.iter().any(|extension| extension.critical) {
            return Err(malformed("it has an unknown critical extension"));
        }
        let (Some(number), Some(revoked)) = (
            contents.extension(NUMBER_OID).map_err(malformed)?,
            contents.extension::<RevokedKeys<'_>>(REVOKED_KEYS_OID).map_err(malformed)?,
        ) else {
            return Err(malformed("it names no keys, so `clld cert revoke` did not make it"));
        };
        if revoked.version != REVOKED_KEYS_VERSION {
            return Err(Error::Version(revoked.version));
        }
        let (keys, rest) = revoked.keys.as_bytes().as_chunks();
        if !rest.is_empty() || !keys.is_sorted_by(|a, b| a < b) {
            return Err(malformed("its keys are cut short or out of order"));
        }
        let issuer = contents.issuer.decode_as().map_err(malformed)?;
        Ok(Self(Arc::new(Parsed {
            der: der.into(),
            number,
            issuer: certificate::ca_name(&issuer),
            issuer_key: revoked.issuer_key.as_bytes().try_into().map_err(malformed)?,
            keys: keys.into(),
        })))
    }

    /// Reads the 1 to 64 lists of a PEM file of up to 24 MiB.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, FileError> {
        let text = files::read_text_up_to(path, MAX_FILE_LEN)?;
        Self::all_from_pem(&text).map_err(|error| error.in_file(path))
    }

    /// Parses the 1 to 64 lists of `text`.
    pub fn all_from_pem(text: &str) -> Result<Vec<Self>, Error> {
        let blocks = pem::decode_strictly(text, LABEL, "revocation list")?;
        if blocks.len() > MAX_PER_FILE {
            return Err(malformed(format!("a file holds at most {MAX_PER_FILE} lists")));
        }
        blocks.iter().map(|der| Self::from_der(der)).collect()
    }

    /// The list as DER.
    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    /// The list as an `X509 CRL` block.
    pub fn to_pem(&self) -> String {
        pem::encode(LABEL, self.der())
    }

    /// The CRL number, from 1. A list replaces the same CA's lists with lower numbers.
    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// The CA's name.
    pub fn issuer(&self) -> &str {
        &self.0.issuer
    }

    /// The start of the fingerprint of the CA's key.
    pub fn issuer_id(&self) -> [u8; 8] {
        std::array::from_fn(|index| self.0.issuer_key[index])
    }

    /// The fingerprints of the revoked keys, in ascending order.
    pub fn keys(&self) -> &[[u8; 32]] {
        &self.0.keys
    }

    /// How many keys are revoked.
    pub fn len(&self) -> usize {
        self.keys().len()
    }

    /// Whether no key is revoked.
    pub fn is_empty(&self) -> bool {
        self.keys().is_empty()
    }

    /// Whether the key with this [`fingerprint`](crate::PublicKey::fingerprint) is revoked.
    pub fn revokes(&self, fingerprint: &[u8; 32]) -> bool {
        self.keys().binary_search(fingerprint).is_ok()
    }

    /// The earlier name of [`revokes`](Self::revokes).
    pub fn bans(&self, fingerprint: &[u8; 32]) -> bool {
        self.revokes(fingerprint)
    }

    pub(crate) fn names_as_issuer(&self, ca: &Certificate) -> bool {
        ca.public_key().fingerprint() == self.0.issuer_key
    }

    pub(crate) fn is_signed_by(&self, ca: &Certificate) -> bool {
        self.names_as_issuer(ca)
            && Signed::from_der(self.der()).is_ok_and(|signed| signed.is_by(ca.public_key()))
    }
}

impl fmt::Debug for RevocationList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "RevocationList({:?}, number {}, {} keys)",
            self.issuer(),
            self.number(),
            self.len()
        )
    }
}

fn malformed(cause: impl ToString) -> Error {
    Error::MalformedList(cause.to_string())
}
