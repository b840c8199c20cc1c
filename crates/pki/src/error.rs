use std::{
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{MAX_CREDENTIAL_LEN, Mac, RevocationList, Role, dhcp::MasterKey, rfc3339};

/// Why a key, certificate or value could not be read or made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum Error {
    #[error("{0:?} is not a MAC address; write it like 02:00:00:00:00:01")]
    MacSyntax(String),
    #[error("{0} is a group or all-zero address; give the MAC of the host's interface")]
    MacNotUnicast(Mac),
    #[error("{0} cannot be a host's address on a LAN; give a unicast address")]
    AddressNotUnicast(IpAddr),
    #[error("{0} is listed twice; give each address once")]
    DuplicateAddress(IpAddr),
    #[error("a host needs a MAC")]
    IncompleteHost,
    #[error(
        "{0:?} is not a pool; write a whole network like 192.0.2.128/25, or a rising range like \
         192.0.2.100-192.0.2.199"
    )]
    PoolSyntax(String),
    #[error("a DHCP server's certificate holds an Ed25519 key, a pool and nothing else")]
    NotLeaseKey,
    #[error("holds more than {} DHCP master keys; remove the last ones", MasterKey::MAX_PER_FILE)]
    TooManyMasterKeys,
    #[error("has format version {0}, which this release cannot read; upgrade it")]
    Version(u8),
    #[error("not a well-formed revocation list: {0}")]
    MalformedList(String),
    #[error("a revocation list holds at most {} bytes; move to a new CA", RevocationList::MAX_LEN)]
    ListTooLarge,
    #[error("the revocation list is damaged, or {0:?} did not sign it; restore it from any host")]
    ForeignList(String),
    #[error(
        "{0:?} is a CA that only a CA above it could revoke; remove it from every host's ca.crt"
    )]
    RevokingAuthority(String),
    #[error("{0:?} cannot be a name; use 1 to 64 characters and no control characters")]
    Name(String),
    #[error("{0:?} is not a key type; use ed25519, p256, rsa2048, rsa3072 or rsa4096")]
    KeyTypeName(String),
    #[error(
        "the key is damaged, or is not Ed25519, P-256 or RSA of 2048 to 4096 bits; only a CA may \
         also use P-384"
    )]
    UnsupportedKey,
    #[error("the key does not belong to the certificate of {0:?}; use the key it was issued for")]
    KeyMismatch(String),
    #[error("{0:?} is not a CA certificate; use the CA's ca.crt")]
    NotAuthority(String),
    #[error("the CA cannot issue now: {0}")]
    AuthorityUnusable(VerifyError),
    #[error("a certificate must be valid for at least a second, between the years 1970 and 9999")]
    Validity,
    #[error("{0}")]
    DurationSyntax(String),
    #[error("too long for a duration; write it like 90s, 10m or 30d")]
    DurationTooLong,
    #[error(
        "the certificate and a signature take {0} bytes, but a handshake frame has room for \
         {MAX_CREDENTIAL_LEN}; use a smaller key type or fewer addresses"
    )]
    TooLarge(usize),
    #[error("not a well-formed certificate: {0}")]
    Malformed(String),
    #[error("no {0} in PEM form was found; check that this is the right file")]
    MissingPem(&'static str),
    #[error("the PEM text is damaged or cut short; copy the file again")]
    DamagedPem,
    #[error("the key is protected by a password; remove it with `openssl pkey`")]
    EncryptedKey,
    #[error("the bundle holds no self-signed CA certificate; add the root CA's ca.crt")]
    NoRoot,
    #[error("a bundle holds at most {0} certificates; remove those no longer in use")]
    BundleTooLarge(usize),
    #[error("larger than {0} bytes; check that this is the right file")]
    FileTooLarge(u64),
    #[error("not a text file; save it as UTF-8")]
    NotText,
    #[error("already exists and is never overwritten; move it away or choose another folder")]
    Exists,
    #[error("the system's random number generator failed")]
    Random,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0:?} is the name of the CA that is to sign; give the intermediate another")]
    SameNameAsIssuer(String),
    #[error(
        "{0:?} cannot name a group; use up to {max} of a-z, 0-9, _ and -, with a letter first",
        max = crate::Group::MAX_LEN
    )]
    GroupName(String),
    #[error("a host is in at most {} groups", crate::Group::MAX_PER_HOST)]
    TooManyGroups,
    #[error("not a site policy that this release can read: {0}")]
    MalformedPolicy(String),
}

/// Why a site policy was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum PolicyError {
    #[error("the policy is not for the hosts of the root {0:?}; sign it with that root")]
    OtherRoot(String),
    #[error("the policy is for the LAN {0:?}, and this host's `lan` is {1:?}; correct one of them")]
    OtherLan(String, String),
    #[error("the root has not allowed the policy's signer to sign policies; sign it with the root")]
    NoRole,
    #[error("the policy's signature is wrong; copy the file again")]
    BadSignature,
    #[error("the key that signed the policy has been revoked; sign it with the root")]
    Revoked,
    #[error("the policy has number {0}, but this host has number {1}; use the latest")]
    Outdated(u64, u64),
}

impl Error {
    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }

    /// Names the file that this error is about.
    pub fn in_file(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), cause: self }
    }
}

/// An [`Error`] and the file that caused it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Error,
}

/// Why a well-formed certificate is not trusted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum VerifyError {
    #[error(
        "the certificate of {name:?} has expired: it was valid from {} to {} and the time here is \
         {}; issue a new one, or correct the clock",
        rfc3339(*not_before),
        rfc3339(*not_after),
        rfc3339(*now)
    )]
    #[non_exhaustive]
    Expired { name: String, not_before: SystemTime, not_after: SystemTime, now: SystemTime },
    #[error(
        "the certificate of {name:?} is not yet valid: it runs from {} to {} and the time here is \
         {}; correct the clock",
        rfc3339(*not_before),
        rfc3339(*not_after),
        rfc3339(*now)
    )]
    #[non_exhaustive]
    NotYetValid { name: String, not_before: SystemTime, not_after: SystemTime, now: SystemTime },
    #[error(
        "no trusted CA signed the certificate, which names {0:?} as its issuer; \
         add that CA to ca.crt, or issue the certificate again"
    )]
    UnknownIssuer(String),
    #[error("the certificate does not grant the {0} role; issue one that does")]
    MissingRole(Role),
    #[error("the key of {0:?} has been revoked for good; issue a certificate for a new key")]
    Revoked(String),
    #[error(
        "no trusted CA signed the revocation list, which names {0:?} as its issuer; \
         add that CA to ca.crt, or copy the list again"
    )]
    UnknownListIssuer(String),
    #[error("the certificate is refused: {0}")]
    Refused(String),
}
