//! The symmetric keys that authenticate DHCP before a client has an address.
//!
//! Servers hold a [`MasterKey`]. Each client holds the [`ClientKey`] derived from it for its own
//! [`ClientId`], so a server keeps no key per client and no client can speak for another.

use std::{fmt, ops::Deref, path::Path, time::UNIX_EPOCH};

use ring::{
    hkdf,
    rand::{SecureRandom, SystemRandom},
};
use zeroize::Zeroizing;

use crate::{Certificate, Error, FileError, Mac, files, pem};

const MASTER_LABEL: &str = "CLL DHCP MASTER KEY";
const CLIENT_LABEL: &str = "CLL DHCP CLIENT KEY";
/// The first byte of both formats.
const VERSION: u8 = 1;

type Secret = Zeroizing<[u8; 32]>;

/// What a client's key is bound to: three facts from its certificate. The wire format fixes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClientId {
    /// The client's MAC.
    pub mac: Mac,
    /// The fingerprint of its public key.
    pub key: [u8; 32],
    /// The certificate's end, in Unix seconds.
    pub not_after: u64,
}

impl ClientId {
    /// `None` if the certificate has no MAC.
    pub fn of(certificate: &Certificate) -> Option<Self> {
        Some(Self {
            mac: certificate.mac()?,
            key: certificate.public_key().fingerprint(),
            not_after: certificate.not_after().duration_since(UNIX_EPOCH).ok()?.as_secs(),
        })
    }
}

/// The secret that a CA shares with its DHCP servers. It is wiped when it is dropped.
#[derive(Clone)]
pub struct MasterKey {
    id: [u8; 4],
    secret: Secret,
}

impl MasterKey {
    /// The most keys that one file holds.
    pub const MAX_PER_FILE: usize = 8;

    /// Makes a key from the system's random number generator.
    pub fn generate() -> Result<Self, Error> {
        let mut secret = Secret::default();
        SystemRandom::new().fill(&mut *secret).map_err(|_| Error::Random)?;
        Ok(Self::from_bytes(*secret))
    }

    /// Uses `secret`, which must be secret and random.
    pub fn from_bytes(secret: [u8; 32]) -> Self {
        let secret = Secret::new(secret);
        let [a, b, c, d, ..] = *expand(&secret, &[b"CLL v1 DHCP master id"]);
        Self { id: [a, b, c, d], secret }
    }

    /// A public name for this key, which tells it from the ones that it replaces.
    pub fn id(&self) -> [u8; 4] {
        self.id
    }

    /// Derives a client's key.
    pub fn client_key(&self, client: &ClientId) -> ClientKey {
        let end = client.not_after.to_be_bytes();
        let info: [&[u8]; 4] = [b"CLL v1 DHCP client key", &client.mac.0, &client.key, &end];
        ClientKey { master_id: self.id, client: *client, secret: expand(&self.secret, &info) }
    }

    /// Reads the one to eight keys of a PEM file. The first is the newest.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, FileError> {
        files::load(path, Self::all_from_pem)
    }

    /// Parses the one to eight keys of `text`.
    pub fn all_from_pem(text: &str) -> Result<Vec<Self>, Error> {
        let blocks = pem::decode_strictly(text, MASTER_LABEL, "DHCP master key")?;
        if blocks.len() > Self::MAX_PER_FILE {
            return Err(Error::TooManyMasterKeys);
        }
        let parse = |block: &[u8]| {
            Ok(Self::from_bytes(contents(block)?.try_into().map_err(|_| Error::DamagedPem)?))
        };
        blocks.iter().map(|block| parse(block)).collect()
    }

    /// The key as a `CLL DHCP MASTER KEY` block, wiped when it is dropped.
    pub fn to_pem(&self) -> impl Deref<Target = String> + use<> {
        encode(MASTER_LABEL, &[&[VERSION], &*self.secret])
    }
}

impl PartialEq for MasterKey {
    fn eq(&self, other: &Self) -> bool {
        // Comparing derived values lets the time that it takes say nothing about the secrets.
        let derived = |key: &Self| expand(&key.secret, &[b"CLL v1 DHCP master comparison"]);
        derived(self) == derived(other)
    }
}

impl Eq for MasterKey {}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MasterKey({:08x})", u32::from_be_bytes(self.id))
    }
}

/// The secret that one client shares with the DHCP servers. It is wiped when it is dropped.
#[derive(Clone)]
pub struct ClientKey {
    master_id: [u8; 4],
    client: ClientId,
    secret: Secret,
}

impl ClientKey {
    /// The [`MasterKey::id`] of the key that this one comes from.
    pub fn master_id(&self) -> [u8; 4] {
        self.master_id
    }

    /// Whose key this is.
    pub fn client_id(&self) -> &ClientId {
        &self.client
    }

    /// The key itself.
    pub fn secret(&self) -> &[u8; 32] {
        &self.secret
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, Self::from_pem)
    }

    /// Parses the first key of `text`.
    pub fn from_pem(text: &str) -> Result<Self, Error> {
        let blocks = pem::decode_strictly(text, CLIENT_LABEL, "DHCP client key")?;
        Self::parse(contents(&blocks[0])?).ok_or(Error::DamagedPem)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (&master_id, rest) = bytes.split_first_chunk()?;
        let (&mac, rest) = rest.split_first_chunk()?;
        let (&key, rest) = rest.split_first_chunk()?;
        let (&end, secret) = rest.split_first_chunk()?;
        let client = ClientId { mac: Mac(mac), key, not_after: u64::from_be_bytes(end) };
        Some(Self { master_id, client, secret: Secret::new(secret.try_into().ok()?) })
    }

    /// The key as a `CLL DHCP CLIENT KEY` block, wiped when it is dropped.
    pub fn to_pem(&self) -> impl Deref<Target = String> + use<> {
        let ClientId { mac, key, not_after } = self.client;
        let end = not_after.to_be_bytes();
        encode(CLIENT_LABEL, &[&[VERSION], &self.master_id, &mac.0, &key, &end, &*self.secret])
    }
}

impl fmt::Debug for ClientKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClientKey({}, {:08x})", self.client.mac, u32::from_be_bytes(self.master_id))
    }
}

/// HKDF-Expand alone, as RFC 5869 allows for a key that is already uniform.
fn expand(key: &[u8; 32], info: &[&[u8]]) -> Secret {
    let mut output = Secret::default();
    hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, key)
        .expand(info, hkdf::HKDF_SHA256)
        .and_then(|material| material.fill(&mut *output))
        .expect("SHA-256 gives 32 bytes");
    output
}

fn contents(block: &[u8]) -> Result<&[u8], Error> {
    match block {
        [VERSION, contents @ ..] => Ok(contents),
        [version, ..] => Err(Error::Version(*version)),
        [] => Err(Error::DamagedPem),
    }
}

fn encode(label: &'static str, parts: &[&[u8]]) -> Zeroizing<String> {
    Zeroizing::new(pem::encode(label, &Zeroizing::new(parts.concat())))
}
