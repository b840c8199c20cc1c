//! New CAs and keys.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use cll_pki::{Authority, Certificate, KeyType, PrivateKey, PublicKey, Template};

use crate::{
    Ca, Error, Trust,
    error::InFile,
    file_names::{CA_CERTIFICATE, CA_KEY, HOST_KEY, HOST_PUBLIC_KEY},
    issue::{Files, Issued},
};

/// Writes a root's `ca.crt` and `ca.key` to `folder`.
pub fn create_ca(
    folder: &Path,
    name: &str,
    key_type: KeyType,
    valid_for: Duration,
) -> Result<Certificate, Error> {
    let ca =
        Authority::create(name, PrivateKey::generate(key_type)?, SystemTime::now(), valid_for)?;
    let mut files = Files::default();
    files.secret(CA_KEY, &ca.key().to_pem()).public(CA_CERTIFICATE, ca.certificate().to_pem());
    files.create(folder)?;
    Ok(ca.certificate().clone())
}

/// Writes `host.key` and `host.pub` to `folder`.
pub fn create_key(folder: &Path, key_type: KeyType) -> Result<PublicKey, Error> {
    let (key, mut files) = (PrivateKey::generate(key_type)?, Files::default());
    files.secret(HOST_KEY, &key.to_pem()).public(HOST_PUBLIC_KEY, key.public_key().to_pem());
    files.create(folder)?;
    Ok(key.public_key().clone())
}

impl Ca {
    /// Certifies an intermediate CA with a new Ed25519 key, and writes its folder.
    pub fn create_intermediate(
        &mut self,
        folder: &Path,
        name: &str,
        valid_for: Duration,
    ) -> Result<Certificate, Error> {
        let (key, now) = (PrivateKey::generate(KeyType::Ed25519)?, SystemTime::now());
        let certificate =
            self.authority.issue_intermediate(name, key.public_key(), now, valid_for)?;
        let trust = self.trust.with(&certificate)?;
        let intermediate = Authority::new(certificate.clone(), key)?;
        check_can_issue(&intermediate, &trust, now).in_file(&self.trust.file)?;

        let mut issued = Issued::new(certificate);
        issued.files.secret(CA_KEY, &intermediate.key().to_pem()).append(trust.files());
        self.deliver(&issued, folder)?;
        Ok(issued.certificate)
    }
}

/// The CAs above may forbid a further intermediate, so this tries a certificate that is not kept.
fn check_can_issue(ca: &Authority, trust: &Trust, now: SystemTime) -> Result<(), Error> {
    let host = Template::host("host", "02:00:00:00:00:01".parse()?, []);
    let trial = ca.issue(&host, ca.key().public_key(), now, Duration::from_secs(1))?;
    Ok(trust.verify(&trial, now).map(drop)?)
}
