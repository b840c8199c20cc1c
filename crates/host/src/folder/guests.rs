//! The folders under `guests/`. Each is an ordinary host folder, of which the certificate, the keys,
//! the addresses and `interface` count. All else is the host's.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use cll_pki::{Certificate, Mac};
use cll_proto::Credentials;

use super::{
    check_addresses,
    config::Config,
    exposed_key, load_key,
    paths::{CONFIG, Paths},
    site::Site,
    validity::Validity,
};
use crate::{
    error::{Error, InFile, fail},
    findings::{Finding, Kind},
};

pub(crate) const GUESTS: &str = "guests";
/// A Linux bridge has no more ports.
const MAX_GUESTS: usize = 1022;

/// What is known of a guest, besides its keys.
#[derive(Debug, Clone)]
pub(crate) struct Guest {
    folder: PathBuf,
    pub(crate) mac: Mac,
    pub(crate) certificate: Certificate,
    pub(crate) validity: Validity,
    pub(crate) port: Option<String>,
}

impl Guest {
    pub(crate) fn config_file(&self) -> PathBuf {
        self.folder.join(CONFIG)
    }
}

/// A guest whose folder is wrong is left out, so that it keeps no other off the LAN.
#[derive(Debug, Default)]
pub(crate) struct Guests {
    pub(crate) list: Vec<Guest>,
    /// In the same order.
    pub(crate) credentials: Vec<Credentials>,
    pub(crate) findings: Vec<Finding>,
}

impl Guests {
    /// Also adds the guests' networks to the host's `config`, and takes the guests off its list of
    /// legacy hosts, where they would let anyone pose as them.
    pub(super) fn load(paths: &Paths, config: &mut Config, host: &Credentials) -> Self {
        let mut guests = Self::default();
        let folders = list(&paths.config.join(GUESTS)).unwrap_or_else(|error| {
            guests.findings.push(Kind::GuestRefused.problem(error));
            Vec::new()
        });
        let mut owners = BTreeMap::from([(host.mac(), paths.config.clone())]);
        for folder in folders {
            if let Err(error) = guests.add(&folder, config, host, &mut owners) {
                guests
                    .findings
                    .push(Kind::GuestRefused.problem(format_args!("a guest is left out: {error}")));
            }
        }
        guests
    }

    fn add(
        &mut self,
        folder: &Path,
        config: &mut Config,
        host: &Credentials,
        owners: &mut BTreeMap<Mac, PathBuf>,
    ) -> Result<(), Error> {
        let paths = Paths::in_folder(folder);
        let (own, certificate) =
            (Config::load(&folder.join(CONFIG))?, Certificate::load(&paths.certificate())?);
        let validity = Validity::find(&paths, &certificate, host.trust(), None, false)?;
        let credentials =
            load_key(&paths, certificate.clone(), host.trust().clone(), &Site::default())?;
        check_addresses(&paths, &own, &credentials)?;
        let mac = credentials.mac();
        if let Some(other) = owners.get(&mac) {
            fail!(
                "{} and {} are both for the MAC {mac}; remove one",
                folder.display(),
                other.display()
            );
        }
        owners.insert(mac, folder.to_owned());

        let protocol = &mut config.protocol;
        protocol.legacy.retain(|listed| listed.mac != mac && !credentials.covers(listed.ip));
        for network in own.protocol.networks {
            if !protocol.networks.contains(&network) {
                protocol.networks.push(network);
            }
        }
        self.findings.extend(exposed_key(&paths));
        self.list.push(Guest {
            folder: folder.to_owned(),
            mac,
            certificate,
            validity,
            port: own.interface,
        });
        self.credentials.push(credentials);
        Ok(())
    }

    /// The findings, for a host that serves a bridge or does not.
    pub(crate) fn findings_for(&self, config: &Config) -> Vec<Finding> {
        let unserved = self.list.first().filter(|_| config.bridge.is_none()).map(|guest| {
            Kind::GuestRefused.problem(format_args!(
                "{} is not served, since the interface is no port of a bridge; make it one and restart clld",
                guest.folder.display()
            ))
        });
        self.findings.iter().cloned().chain(unserved).collect()
    }
}

fn list(guests: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(guests) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.in_file(guests)?,
    };
    let mut folders = Vec::new();
    for entry in entries {
        let entry = entry.in_file(guests)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_file() {
            folders.push(entry.path());
        }
        if folders.len() > MAX_GUESTS {
            fail!("{} has more than {MAX_GUESTS} folders, so no guest is served", guests.display());
        }
    }
    folders.sort();
    Ok(folders)
}
