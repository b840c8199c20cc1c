//! Writing the folders of a CA and of its hosts. Nothing is overwritten, or left half written.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use cll_pki::{
    Authority, Certificate, KeyType, Mac, PrivateKey, PublicKey, Role, Template, TrustBundle,
    files::{self, NewFile},
};

use crate::{
    Address, Error,
    config::Config,
    error::InFile,
    paths::{CA_CERTIFICATE, CA_KEY, CONFIG, HOST_CERTIFICATE, HOST_KEY, HOST_PUBLIC_KEY},
};

/// Writes `ca.crt` and `ca.key` to `folder`.
pub fn create_ca(
    folder: &Path,
    name: &str,
    key_type: KeyType,
    valid_for: Duration,
) -> Result<Certificate, Error> {
    let ca =
        Authority::create(name, PrivateKey::generate(key_type)?, SystemTime::now(), valid_for)?;
    let (key, certificate) = (ca.key().to_pem(), ca.certificate().to_pem());
    files::create_all(
        folder,
        &[NewFile::secret(CA_KEY, &key), NewFile::public(CA_CERTIFICATE, &certificate)],
    )?;
    Ok(ca.certificate().clone())
}

/// Writes `host.key` and `host.pub` to `folder`.
pub fn create_key(folder: &Path, key_type: KeyType) -> Result<PublicKey, Error> {
    let key = PrivateKey::generate(key_type)?;
    let (private, public) = (key.to_pem(), key.public_key().to_pem());
    files::create_all(
        folder,
        &[NewFile::secret(HOST_KEY, &private), NewFile::public(HOST_PUBLIC_KEY, &public)],
    )?;
    Ok(key.public_key().clone())
}

/// A host to certify.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Host {
    /// The name that its peers will see.
    pub name: String,
    /// The MAC of the interface that it will protect.
    pub mac: Mac,
    /// Its addresses.
    pub addresses: Vec<Address>,
    /// Whether it may forward packets from other networks. Default: no.
    pub is_router: bool,
    /// How long the certificate lasts, if the CA does. Default: 365 days.
    pub valid_for: Duration,
    /// The kind of key to make for it. Default: Ed25519.
    pub key_type: KeyType,
    /// A key that the host made itself, to certify in place of a new one.
    pub public_key: Option<PublicKey>,
}

impl Host {
    /// A host with the defaults.
    pub fn new(name: &str, mac: Mac, addresses: Vec<Address>) -> Self {
        Self {
            name: name.to_owned(),
            mac,
            addresses,
            is_router: false,
            valid_for: Duration::from_secs(365 * 86_400),
            key_type: KeyType::default(),
            public_key: None,
        }
    }

    /// Has the CA in `ca_folder` certify the host, and writes `ca.crt`, `host.crt`, `clld.toml`
    /// and any new `host.key` to `folder`.
    pub fn issue(&self, ca_folder: &Path, folder: &Path) -> Result<Certificate, Error> {
        let bundle = ca_folder.join(CA_CERTIFICATE);
        let ca = Authority::load(&bundle, &ca_folder.join(CA_KEY))?;
        let trust = TrustBundle::load(&bundle)?;
        let (public_key, key_text) = match &self.public_key {
            Some(key) => (key.clone(), None),
            None => {
                let key = PrivateKey::generate(self.key_type)?;
                (key.public_key().clone(), Some(key.to_pem()))
            }
        };

        let mut holder =
            Template::host(&self.name, self.mac, self.addresses.iter().map(|address| address.ip()));
        holder.roles.extend(self.is_router.then_some(Role::Router));
        let now = SystemTime::now();
        let certificate = ca.issue(&holder, &public_key, now, self.valid_for)?;
        // An intermediate CA may lack its root in the bundle, or the right to grant all this.
        for &role in &holder.roles {
            trust.verify(&certificate, role, now).in_file(&bundle)?;
        }

        let texts = [trust.to_pem(), certificate.to_pem(), Config::initial_text(&self.addresses)];
        let public = [CA_CERTIFICATE, HOST_CERTIFICATE, CONFIG].into_iter().zip(&texts);
        let mut new: Vec<_> = key_text.iter().map(|text| NewFile::secret(HOST_KEY, text)).collect();
        new.extend(public.map(|(name, text)| NewFile::public(name, text)));
        files::create_all(folder, &new)?;
        Ok(certificate)
    }
}
