use std::net::IpAddr;

use crate::{Error, Group, Mac, Pool, PublicKey, Role};

/// What a certificate says about its subject.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Template {
    /// The name that people see: 1 to 64 characters.
    pub name: String,
    /// The subject's Ethernet address.
    pub mac: Option<Mac>,
    /// The IP addresses that the subject may use.
    pub addresses: Vec<IpAddr>,
    /// What the subject may do.
    pub roles: Vec<Role>,
    /// The terms that go with [`Role::Submission`]. This crate does not interpret them.
    pub terms: Option<Vec<u8>>,
    /// The pool that goes with [`Role::DhcpServer`].
    pub pool: Option<Pool>,
    /// The groups that a host is in: up to 16.
    pub groups: Vec<Group>,
}

impl Template {
    /// A key with one role, and nothing else.
    #[doc(hidden)] // no part of the API
    pub fn with_role(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            mac: None,
            addresses: Vec::new(),
            roles: vec![role],
            terms: None,
            pool: None,
            groups: Vec::new(),
        }
    }

    /// A host. With no addresses it is a base certificate, for DHCP or SLAAC.
    pub fn host(name: &str, mac: Mac, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        let addresses = addresses.into_iter().collect();
        Self { mac: Some(mac), addresses, ..Self::with_role(name, Role::Host) }
    }

    /// A beacon server. It has no addresses, since anyone may pass its beacons on.
    pub fn beacon(name: &str) -> Self {
        Self::with_role(name, Role::Beacon)
    }

    /// An assignment with the given terms.
    pub fn assignment(name: &str, terms: Vec<u8>) -> Self {
        Self { terms: Some(terms), ..Self::with_role(name, Role::Submission) }
    }

    /// The key with which a DHCP server signs leases from `pool`. It must be Ed25519.
    pub fn dhcp_server(name: &str, pool: Pool) -> Self {
        Self { pool: Some(pool), ..Self::with_role(name, Role::DhcpServer) }
    }

    pub(crate) fn check(&self, key: &PublicKey) -> Result<(), Error> {
        check_name(&self.name)?;
        if self.groups.len() > Group::MAX_PER_HOST {
            return Err(Error::TooManyGroups);
        }
        if self.roles.contains(&Role::Host) && self.mac.is_none() {
            return Err(Error::IncompleteHost);
        }
        if self.roles.contains(&Role::DhcpServer) || self.pool.is_some() {
            let is_bare =
                self.roles == [Role::DhcpServer] && self.mac.is_none() && self.addresses.is_empty();
            if !(is_bare && self.pool.is_some() && key.is_ed25519()) {
                return Err(Error::NotLeaseKey);
            }
        }
        if let Some(mac) = self.mac.filter(|mac| !mac.is_unicast()) {
            return Err(Error::MacNotUnicast(mac));
        }
        for (index, &address) in self.addresses.iter().enumerate() {
            if !is_lan_unicast(address) {
                return Err(Error::AddressNotUnicast(address));
            }
            if self.addresses[..index].contains(&address) {
                return Err(Error::DuplicateAddress(address));
            }
        }
        Ok(())
    }
}

/// In characters, as X.509 has it for a common name.
pub(crate) const MAX_NAME_LEN: usize = 64;

/// Names reach terminals and logs, so they hold no control or bidirectional formatting characters.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if name.trim().is_empty()
        || name.chars().count() > MAX_NAME_LEN
        || name.contains(is_unprintable)
    {
        return Err(Error::Name(name.to_owned()));
    }
    Ok(())
}

fn is_lan_unicast(address: IpAddr) -> bool {
    let special = match address {
        IpAddr::V4(v4) => v4.is_broadcast(),
        IpAddr::V6(v6) => v6.to_ipv4_mapped().is_some(),
    };
    !(special || address.is_unspecified() || address.is_multicast() || address.is_loopback())
}
