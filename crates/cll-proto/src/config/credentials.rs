use std::{net::IpAddr, sync::Arc};

use cll_pki::{
    Certificate, Mac, Pool, PrivateKey, Role, TrustBundle,
    dhcp::{ClientId, ClientKey, MasterKey},
};

use super::error::ConfigError;
use crate::{packet, wire::handshake::MAX_FIELDS_LEN};

/// Who a host is, and whom it trusts.
#[derive(Debug)]
pub struct Credentials {
    pub(crate) mac: Mac,
    pub(crate) certificate: Certificate,
    pub(crate) key: Arc<PrivateKey>,
    pub(crate) trust: TrustBundle,
    pub(crate) dhcp_client: Option<ClientKey>,
    pub(crate) dhcp_server: Option<Arc<ServerKeys>>,
}

/// The key that a DHCP server signs leases with, and the master keys of its clients.
#[derive(Debug)]
pub(crate) struct ServerKeys {
    pub(crate) certificate: Certificate,
    pub(crate) key: PrivateKey,
    pub(crate) pool: Pool,
    pub(crate) masters: Vec<MasterKey>,
}

impl Credentials {
    /// Checks that `certificate` is a host's and that `key` belongs to it.
    pub fn new(
        certificate: Certificate,
        key: PrivateKey,
        trust: TrustBundle,
    ) -> Result<Self, ConfigError> {
        let name = || certificate.name().to_owned();
        let mac = certificate.mac().filter(|_| certificate.roles().contains(&Role::Host));
        let mac = mac.ok_or_else(|| ConfigError::NotAHost(name()))?;
        if certificate.public_key() != key.public_key() {
            return Err(ConfigError::KeyMismatch(name()));
        }
        Ok(Self { mac, certificate, key: key.into(), trust, dhcp_client: None, dhcp_server: None })
    }

    /// Lets the host lease an address. The key must have been made for its certificate.
    pub fn with_dhcp_client(mut self, key: ClientKey) -> Result<Self, ConfigError> {
        if ClientId::of(&self.certificate).as_ref() != Some(key.client_id()) {
            return Err(ConfigError::KeyMismatch(self.certificate.name().to_owned()));
        }
        self.dhcp_client = Some(key);
        Ok(self)
    }

    /// Lets the host lease out the pool in `certificate`, to the clients of these master keys.
    pub fn with_dhcp_server(
        mut self,
        certificate: Certificate,
        key: PrivateKey,
        masters: Vec<MasterKey>,
    ) -> Result<Self, ConfigError> {
        let name = || certificate.name().to_owned();
        let pool = certificate.pool().ok_or_else(|| ConfigError::NotADhcpServer(name()))?;
        if certificate.public_key() != key.public_key() {
            return Err(ConfigError::KeyMismatch(name()));
        }
        self.dhcp_server = Some(ServerKeys { certificate, key, pool, masters }.into());
        Ok(self)
    }

    pub(crate) fn with_trust(&self, trust: TrustBundle) -> Self {
        let (certificate, key) = (self.certificate.clone(), self.key.clone());
        let (dhcp_client, dhcp_server) = (self.dhcp_client.clone(), self.dhcp_server.clone());
        Self { mac: self.mac, certificate, key, trust, dhcp_client, dhcp_server }
    }

    /// The certified MAC.
    pub fn mac(&self) -> Mac {
        self.mac
    }

    /// The host's certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The CAs that the host trusts. An endpoint leaves out any intermediate that is revoked.
    pub fn trust(&self) -> &TrustBundle {
        &self.trust
    }

    /// Whether peers accept packets from this host with the source `address`, without a lease.
    pub fn covers(&self, address: IpAddr) -> bool {
        self.certificate.addresses().contains(&address)
            || packet::eui64_mac(address) == Some(self.mac)
    }

    /// The length of this host's longest handshake message, not counting a lease certificate.
    pub(crate) fn max_handshake_len(&self) -> usize {
        let signature_len = self.certificate.public_key().max_signature_len();
        MAX_FIELDS_LEN + self.certificate.der().len() + signature_len
    }
}
