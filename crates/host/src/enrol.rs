//! Issuing, renewing and revoking with this crate's [`Error`] and [`Address`].
//!
//! [`cll_ca`] does the work, and has more. Use that in new code.

use std::{
    net::IpAddr,
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

pub use cll_ca::Revocation;
use cll_pki::{Certificate, KeyType, Mac, Pool, PublicKey, TrustBundle, VerifyError};

use crate::{address::Address, error::Error};

impl From<cll_ca::Error> for Error {
    fn from(error: cll_ca::Error) -> Self {
        Self::new(error)
    }
}

/// See [`cll_ca::create_ca`].
pub fn create_ca(
    folder: &Path,
    name: &str,
    key_type: KeyType,
    valid_for: Duration,
) -> Result<Certificate, Error> {
    Ok(cll_ca::create_ca(folder, name, key_type, valid_for)?)
}

/// See [`cll_ca::create_key`].
pub fn create_key(folder: &Path, key_type: KeyType) -> Result<PublicKey, Error> {
    Ok(cll_ca::create_key(folder, key_type)?)
}

/// See [`cll_ca::Ca`].
#[derive(Debug)]
pub struct Ca(cll_ca::Ca);

impl Ca {
    /// See [`cll_ca::Ca::open`].
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Ok(Self(cll_ca::Ca::open(folder)?))
    }

    /// See [`cll_ca::Ca::warnings`].
    pub fn warnings(&self) -> &[String] {
        self.0.warnings()
    }

    /// See [`cll_ca::Ca::add_master_key`].
    pub fn add_master_key(&mut self) -> Result<[u8; 4], Error> {
        Ok(self.0.add_master_key()?)
    }

    /// See [`cll_ca::Ca::retire_master_keys`].
    pub fn retire_master_keys(&mut self) -> Result<usize, Error> {
        Ok(self.0.retire_master_keys()?)
    }

    /// See [`cll_ca::Ca::issue`].
    pub fn issue(&mut self, host: &Host, folder: &Path) -> Result<Certificate, Error> {
        Ok(self.0.issue(&host.to_ca()?, folder)?)
    }

    /// See [`cll_ca::Ca::issue_all`].
    pub fn issue_all(&mut self, mut roster: Roster, out: &Path) -> Result<Vec<Certificate>, Error> {
        for (loaded, edited) in roster.loaded.hosts_mut().zip(&roster.hosts) {
            *loaded = edited.to_ca()?;
        }
        Ok(self.0.issue_all(roster.loaded.0, out)?)
    }

    /// See [`cll_ca::Ca::renew_all`].
    pub fn renew(
        &mut self,
        folders: &[PathBuf],
        previous: &[Trust],
        valid_for: Duration,
    ) -> Result<Vec<Certificate>, Error> {
        let previous: Vec<_> = previous.iter().map(|trust| trust.0.clone()).collect();
        let renewals = self.0.renew_all(folders, &previous, valid_for)?;
        Ok(renewals.into_iter().map(|renewal| renewal.certificate).collect())
    }

    /// See [`cll_ca::Ca::revoke`] and [`cll_ca::Selection::paths`].
    pub fn revoke(&mut self, paths: &[PathBuf]) -> Result<Revocation, Error> {
        let mut selection = cll_ca::Selection::default();
        selection.paths = paths.to_vec();
        Ok(self.0.revoke(&selection)?)
    }
}

/// See [`cll_ca::Host`].
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs)] // the fields are documented there
pub struct Host {
    pub name: String,
    pub mac: Mac,
    pub addresses: Vec<Address>,
    pub floating: Vec<IpAddr>,
    pub is_router: bool,
    pub is_dhcp_client: bool,
    pub dhcp_pool: Option<Pool>,
    pub valid_for: Duration,
    pub key_type: KeyType,
    pub public_key: Option<PublicKey>,
}

impl Host {
    /// A host with the defaults.
    pub fn new(name: &str, mac: Mac, addresses: Vec<Address>) -> Self {
        Self { addresses, ..Self::from_ca(&cll_ca::Host::new(name, mac, Vec::new())) }
    }

    fn from_ca(host: &cll_ca::Host) -> Self {
        Self {
            name: host.name.clone(),
            mac: host.mac,
            addresses: host.addresses.iter().map(|&address| Address(address.into())).collect(),
            floating: host.floating.clone(),
            is_router: host.is_router,
            is_dhcp_client: host.is_dhcp_client,
            dhcp_pool: host.dhcp_pool,
            valid_for: host.valid_for,
            key_type: host.key_type,
            public_key: host.public_key.clone(),
        }
    }

    fn to_ca(&self) -> Result<cll_ca::Host, cll_ca::Error> {
        let addresses = self.addresses.iter().map(|address| address.0.try_into());
        let mut host =
            cll_ca::Host::new(&self.name, self.mac, addresses.collect::<Result<_, _>>()?);
        (host.floating, host.public_key) = (self.floating.clone(), self.public_key.clone());
        (host.is_router, host.is_dhcp_client) = (self.is_router, self.is_dhcp_client);
        (host.dhcp_pool, host.valid_for) = (self.dhcp_pool, self.valid_for);
        host.key_type = self.key_type;
        Ok(host)
    }
}

/// See [`cll_ca::Roster`].
#[derive(Debug)]
pub struct Roster {
    /// Version 1 promised unwind safety, which the `io::Error` that a row might hold lacks.
    loaded: AssertUnwindSafe<cll_ca::Roster>,
    hosts: Vec<Host>,
}

impl Roster {
    /// See [`cll_ca::Roster::load`].
    pub fn load(file: &Path, prefix_len: Option<u8>) -> Result<Self, Error> {
        let mut loaded = AssertUnwindSafe(cll_ca::Roster::load(file, prefix_len)?);
        Ok(Self { hosts: loaded.hosts_mut().map(|host| Host::from_ca(host)).collect(), loaded })
    }

    /// See [`cll_ca::Roster::hosts_mut`].
    pub fn hosts_mut(&mut self) -> impl Iterator<Item = &mut Host> {
        self.hosts.iter_mut()
    }
}

/// See [`cll_ca::Trust`].
#[derive(Debug)]
pub struct Trust(cll_ca::Trust);

impl Trust {
    /// See [`cll_ca::Trust::load`].
    pub fn load(path: &Path) -> Result<Self, Error> {
        Ok(Self(cll_ca::Trust::load(path)?))
    }

    /// See [`cll_ca::Trust::bundle`].
    pub fn bundle(&self) -> &TrustBundle {
        self.0.bundle()
    }

    /// See [`cll_ca::Trust::verify`].
    pub fn verify(
        &self,
        certificate: &Certificate,
        now: SystemTime,
    ) -> Result<SystemTime, VerifyError> {
        self.0.verify(certificate, now)
    }
}
