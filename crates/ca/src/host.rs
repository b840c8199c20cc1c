use std::{net::IpAddr, time::Duration};

use cll_pki::{Certificate, Group, KeyType, Mac, Pool, PublicKey, Role, Template};
use ipnet::IpNet;

use crate::{Address, Error, error::Kind};

/// A host to certify.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Host {
    /// The name that its peers will see.
    pub name: String,
    /// The MAC of the interface that it will protect.
    pub mac: Mac,
    /// Its fixed addresses. With none, it has only those from DHCP and SLAAC.
    pub addresses: Vec<Address>,
    /// Addresses that it may use, but that another program such as keepalived assigns.
    pub floating: Vec<IpAddr>,
    /// Whether it may forward packets from other networks. Default: no.
    pub is_router: bool,
    /// Whether it gets its IPv4 address by DHCP. Default: no.
    pub is_dhcp_client: bool,
    /// The addresses that it may lease to others.
    pub dhcp_pool: Option<Pool>,
    /// The groups that it is in.
    pub groups: Vec<Group>,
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
            floating: Vec::new(),
            is_router: false,
            is_dhcp_client: false,
            dhcp_pool: None,
            groups: Vec::new(),
            valid_for: Duration::from_secs(365 * 86_400),
            key_type: KeyType::default(),
            public_key: None,
        }
    }

    pub(crate) fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().map(|address| address.ip()).chain(self.floating.iter().copied())
    }

    pub(crate) fn template(&self) -> Result<Template, Error> {
        if let Some(fixed) = self.ips().find(|ip| self.is_dhcp_client && ip.is_ipv4()) {
            return Err(Kind::DhcpClientWithAddress(fixed).into());
        }
        if let Some(pool) = self.dhcp_pool {
            let ends = [pool.first(), pool.last()].map(IpAddr::V4);
            if !self
                .addresses
                .iter()
                .any(|own| ends.iter().all(|end| IpNet::from(*own).contains(end)))
            {
                return Err(Kind::PoolOutsideNetworks(pool).into());
            }
        }
        let mut template = Template::host(&self.name, self.mac, self.ips());
        template.roles.extend(self.is_router.then_some(Role::Router));
        template.roles.extend(self.is_dhcp_client.then_some(Role::DhcpClient));
        template.groups.clone_from(&self.groups);
        Ok(template)
    }

    /// Whether `certificate` has this host's MAC, addresses and roles, in any order.
    pub(crate) fn is_certified_by(&self, certificate: &Certificate) -> bool {
        fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
            a.len() == b.len() && a.iter().all(|item| b.contains(item))
        }
        self.template().is_ok_and(|wanted| {
            wanted.mac == certificate.mac()
                && same(&wanted.addresses, certificate.addresses())
                && same(&wanted.roles, certificate.roles())
        })
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let pool = self.dhcp_pool?;
        let own = self.ips().find(|ip| matches!(*ip, IpAddr::V4(ip) if pool.contains(ip)))?;
        Some(format!(
            "the pool {pool} holds the server's own address {own}; keep that out of the DHCP \
             server's range, or choose a pool without it"
        ))
    }
}

/// The `clld.toml` that a new host gets.
pub fn initial_config(addresses: &[Address]) -> String {
    let quoted: Vec<_> = addresses.iter().map(|address| format!("\"{address}\"")).collect();
    format!(include_str!("clld.toml"), addresses = quoted.join(", "))
}
