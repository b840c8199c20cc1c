//! Reading a host's folder: at the start, at a reload and for `doctor`.

pub(crate) mod config;
pub(crate) mod paths;
pub(crate) mod saved_state;
pub(crate) mod state;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use cll_pki::{
    Certificate, PrivateKey, RevocationList, Role, TrustBundle,
    dhcp::{ClientKey, MasterKey},
};
use cll_proto::{ConfigError, Credentials};

use crate::{
    Error, Paths,
    config::Config,
    error::{InFile, fail},
    paths::{CONFIG, DHCP_SECRET, HOST_KEY, LEASE_CERTIFICATE, LEASE_KEY, REVOKED},
    validity::Validity,
};

/// A host's files, which agree with each other. Their dates may not agree with the clock.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) config: Config,
    pub(crate) credentials: Credentials,
    pub(crate) validity: Validity,
    pub(crate) revocations: Vec<RevocationList>,
    /// A warning, if others can read a key.
    pub(crate) exposed_key: Option<String>,
}

impl Folder {
    pub(crate) fn load(paths: &Paths) -> Result<Self, Error> {
        let config = Config::load(&paths.config.join(CONFIG))?;
        let (trust, certificate, validity) = load_certificates(paths)?;
        let credentials = load_key(paths, certificate, trust)?;
        check_addresses(paths, &config, &credentials)?;
        let revocations = load_revocations(paths, credentials.trust())?;
        Ok(Self { config, credentials, validity, revocations, exposed_key: exposed_key(paths) })
    }
}

pub(crate) fn load_certificates(
    paths: &Paths,
) -> Result<(TrustBundle, Certificate, Validity), Error> {
    let trust = TrustBundle::load(&paths.trust())?;
    let certificate = Certificate::load(&paths.certificate())?;
    let validity = Validity::find(paths, &certificate, &trust)?;
    Ok((trust, certificate, validity))
}

pub(crate) fn load_key(
    paths: &Paths,
    certificate: Certificate,
    trust: TrustBundle,
) -> Result<Credentials, Error> {
    let file = paths.config.join(HOST_KEY);
    let credentials = match Credentials::new(certificate, PrivateKey::load(&file)?, trust) {
        Err(error @ ConfigError::KeyMismatch(_)) => Err(error).in_file(&file),
        other => other.in_file(&paths.certificate()),
    };
    add_dhcp_keys(paths, credentials?)
}

fn add_dhcp_keys(paths: &Paths, credentials: Credentials) -> Result<Credentials, Error> {
    let [secret, certificate_file, key_file] =
        [DHCP_SECRET, LEASE_CERTIFICATE, LEASE_KEY].map(|name| paths.config.join(name));
    if certificate_file.exists() {
        let certificate = Certificate::load(&certificate_file)?;
        // At its own start, since the clock may be wrong.
        let trusted =
            credentials.trust().verify(&certificate, Role::DhcpServer, certificate.not_before());
        trusted.in_file(&certificate_file)?;
        let (key, masters) = (PrivateKey::load(&key_file)?, MasterKey::load_all(&secret)?);
        credentials.with_dhcp_server(certificate, key, masters).in_file(&key_file)
    } else if secret.exists() || credentials.certificate().roles().contains(&Role::DhcpClient) {
        credentials.with_dhcp_client(ClientKey::load(&secret)?).in_file(&secret)
    } else {
        Ok(credentials)
    }
}

pub(crate) fn load_revocations(
    paths: &Paths,
    trust: &TrustBundle,
) -> Result<Vec<RevocationList>, Error> {
    let file = paths.config.join(REVOKED);
    let lists = if file.exists() { RevocationList::load_all(&file)? } else { Vec::new() };
    lists.iter().try_for_each(|list| trust.verify_list(list)).in_file(&file)?;
    Ok(lists)
}

pub(crate) fn exposed_key(paths: &Paths) -> Option<String> {
    let is_open = |file: &PathBuf| {
        fs::metadata(file).is_ok_and(|found| found.permissions().mode() & 0o077 != 0)
    };
    let file = [HOST_KEY, LEASE_KEY, DHCP_SECRET]
        .map(|name| paths.config.join(name))
        .into_iter()
        .find(is_open)?;
    Some(format!("{0} is open to other users; run `chmod 600 {0}`", file.display()))
}

pub(crate) fn check_addresses(
    paths: &Paths,
    config: &Config,
    credentials: &Credentials,
) -> Result<(), Error> {
    if let Some(address) = config.addresses.iter().find(|address| !credentials.covers(address.ip()))
    {
        fail!(
            "{}: {} is not in {}; remove it, or issue a certificate that has it",
            paths.config.join(CONFIG).display(),
            address.ip(),
            paths.certificate().display()
        );
    }
    Ok(())
}
