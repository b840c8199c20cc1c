//! Reading a host's folder: at the start, at a reload and for `doctor`.

pub(crate) mod config;
pub(crate) mod guests;
pub(crate) mod paths;
pub(crate) mod saved_state;
pub(crate) mod site;
pub(crate) mod state;
pub(crate) mod validity;

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use cll_pki::{
    Certificate, PrivateKey, RevocationList, Role, TrustBundle,
    dhcp::{ClientKey, MasterKey},
};
use cll_proto::{ConfigError, Credentials};
use ring::digest::{SHA256, digest};

use self::{
    config::Config,
    guests::{GUESTS, Guests},
    paths::{
        CA_CERTIFICATE, CONFIG, DHCP_SECRET, HOST_CERTIFICATE, HOST_KEY, LEASE_CERTIFICATE,
        LEASE_KEY, Paths, REVOKED, is_present,
    },
    site::{Renewal, Site},
    validity::Validity,
};
use crate::{
    error::{Error, InFile, fail},
    findings::{Finding, Kind},
};

/// A host's files, which agree with each other. Their dates may not agree with the clock.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) config: Config,
    pub(crate) credentials: Credentials,
    pub(crate) validity: Validity,
    pub(crate) revocations: Vec<RevocationList>,
    /// As much of it as counts.
    pub(crate) site: Site,
    pub(crate) exposed_key: Option<Finding>,
    pub(crate) guests: Guests,
    /// See [`digests`].
    pub(crate) digests: BTreeMap<String, String>,
}

impl Folder {
    pub(crate) fn load(paths: &Paths) -> Result<Self, Error> {
        // First, so that a file which changes meanwhile shows as not loaded.
        let digests = digests(paths);
        let config = Config::of_host(paths)?;
        Ok(Self { digests, ..Self::assemble(paths, config, Site::load(paths)?)? })
    }

    /// Reads the certificates and keys, and joins them with `config` and `site`. The digests are
    /// left empty.
    pub(crate) fn assemble(
        paths: &Paths,
        mut config: Config,
        mut site: Site,
    ) -> Result<Self, Error> {
        let (trust, certificate, validity) = load_certificates(paths, Some(&config), &mut site)?;
        let mut revocations = load_revocations(paths, &trust)?;
        let mut credentials = load_key(paths, certificate.clone(), trust, &site)?;
        check_addresses(paths, &config, &credentials)?;
        if let Some(policy) = &site.policy {
            config.follow(policy, Some(&credentials))?;
        }
        if !config.retired_roots.is_empty() {
            let trust = site::without_retired(credentials.trust(), &config, &certificate)?;
            revocations.retain(|list| trust.issuer_ids().contains(&list.issuer_id()));
            credentials = load_key(paths, certificate, trust, &site)?;
        }
        let (exposed_key, digests) = (exposed_key(paths), BTreeMap::new());
        let guests = Guests::load(paths, &mut config, &credentials);
        Ok(Self { config, credentials, validity, revocations, site, exposed_key, guests, digests })
    }
}

/// The SHA-256 of the text of each public file, by name. By these `doctor` tells whether the daemon
/// has loaded what the folder holds now.
pub(crate) fn digests(paths: &Paths) -> BTreeMap<String, String> {
    let of = |name: &str| {
        let text = cll_pki::files::read_text(&paths.config.join(name)).ok()?;
        Some((name.to_owned(), hex::encode(digest(&SHA256, text.as_bytes()))))
    };
    let names = [CONFIG, CA_CERTIFICATE, HOST_CERTIFICATE, LEASE_CERTIFICATE, REVOKED];
    let guests = fs::read_dir(paths.config.join(GUESTS)).into_iter().flatten().flatten();
    let of_guest = |guest: fs::DirEntry| {
        [CONFIG, HOST_CERTIFICATE]
            .map(|name| of(&format!("{GUESTS}/{}/{name}", guest.file_name().to_str()?)))
    };
    names.into_iter().map(of).chain(guests.flat_map(of_guest)).flatten().collect()
}

/// The bundle and the host's certificate in use, both with what counts of `site`.
pub(crate) fn load_certificates(
    paths: &Paths,
    config: Option<&Config>,
    site: &mut Site,
) -> Result<(TrustBundle, Certificate, Validity), Error> {
    let bundle = TrustBundle::load(&paths.trust())?;
    let first = Certificate::load(&paths.certificate())?;
    let lan = config.map(|config| config.protocol.lan.as_str());
    let trust = site.narrow(&first, &bundle, lan).in_file(&paths.trust())?;
    let certificate = site.renewal.as_ref().map_or(first, |renewal| renewal.certificate.clone());
    let renews = config.and_then(|config| config.auto_renew).unwrap_or(site.renewal.is_some());
    let validity = Validity::find(paths, &certificate, &trust, site.renewal.as_ref(), renews)?;
    Ok((trust, certificate, validity))
}

pub(crate) fn load_key(
    paths: &Paths,
    certificate: Certificate,
    trust: TrustBundle,
    site: &Site,
) -> Result<Credentials, Error> {
    let file = paths.config.join(HOST_KEY);
    let credentials = match Credentials::new(certificate, PrivateKey::load(&file)?, trust) {
        Err(error @ ConfigError::KeyMismatch(_)) => Err(error).in_file(&file),
        other => other.in_file(&paths.certificate()),
    };
    match (credentials?, &site.renewal) {
        (credentials, Some(renewal)) => add_renewed_dhcp_keys(paths, credentials, renewal),
        (credentials, None) => add_dhcp_keys(paths, credentials),
    }
}

fn add_renewed_dhcp_keys(
    paths: &Paths,
    credentials: Credentials,
    renewal: &Renewal,
) -> Result<Credentials, Error> {
    let file = Renewal::file(paths);
    if let Some(certificate) = &renewal.lease_certificate {
        // The folder's master keys stay, for the clients that an earlier CA has certified.
        let mut masters = MasterKey::all_from_pem(&renewal.text).in_file(&file)?;
        let mut earlier = MasterKey::load_all(&paths.config.join(DHCP_SECRET))?;
        earlier.retain(|key| !masters.contains(key));
        masters.append(&mut earlier);
        let key = PrivateKey::load(&paths.config.join(LEASE_KEY))?;
        credentials.with_dhcp_server(certificate.clone(), key, masters).in_file(&file)
    } else if credentials.certificate().roles().contains(&Role::DhcpClient) {
        let key = ClientKey::from_pem(&renewal.text).in_file(&file)?;
        credentials.with_dhcp_client(key).in_file(&file)
    } else {
        add_dhcp_keys(paths, credentials)
    }
}

fn add_dhcp_keys(paths: &Paths, credentials: Credentials) -> Result<Credentials, Error> {
    let [secret, certificate_file, key_file] =
        [DHCP_SECRET, LEASE_CERTIFICATE, LEASE_KEY].map(|name| paths.config.join(name));
    if is_present(&certificate_file)? {
        let certificate = Certificate::load(&certificate_file)?;
        // It is checked at the start of its validity, since the clock may be wrong.
        let trusted =
            credentials.trust().verify(&certificate, Role::DhcpServer, certificate.not_before());
        trusted.in_file(&certificate_file)?;
        let (key, masters) = (PrivateKey::load(&key_file)?, MasterKey::load_all(&secret)?);
        credentials.with_dhcp_server(certificate, key, masters).in_file(&key_file)
    } else if is_present(&secret)? || credentials.certificate().roles().contains(&Role::DhcpClient)
    {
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
    let lists = if is_present(&file)? { RevocationList::load_all(&file)? } else { Vec::new() };
    lists.iter().try_for_each(|list| trust.verify_list(list)).in_file(&file)?;
    Ok(lists)
}

/// The finding for a private key that other users can read.
pub(crate) fn exposed_key(paths: &Paths) -> Option<Finding> {
    let is_open = |file: &PathBuf| {
        fs::metadata(file).is_ok_and(|found| found.permissions().mode() & 0o077 != 0)
    };
    let file = [HOST_KEY, LEASE_KEY, DHCP_SECRET]
        .map(|name| paths.config.join(name))
        .into_iter()
        .find(is_open)?;
    let file = file.display();
    Some(
        Kind::KeyExposed
            .problem(format_args!("{file} is open to other users; run `chmod 600 {file}`")),
    )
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

/// The finding for a host whose own `certificate` has a key that is on one of `lists`.
pub(crate) fn revoked_key(certificate: &Certificate, lists: &[RevocationList]) -> Option<Finding> {
    let key = certificate.public_key().fingerprint();
    let message = "this host's key is revoked; issue a certificate for a new key";
    lists.iter().any(|list| list.revokes(&key)).then(|| Kind::Revoked.problem(message))
}
