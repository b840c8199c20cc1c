//! The hosts without CLL that the settings list.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use cll_pki::{Mac, Pool};

use crate::{Legacy, identity::AddressOwner, packet};

/// All entries for one MAC.
#[derive(Debug)]
pub(crate) struct LegacyHost {
    mac: Mac,
    addresses: Vec<IpAddr>,
    is_router: bool,
    pub(crate) serves_dhcp: bool,
}

impl AddressOwner for LegacyHost {
    fn mac(&self) -> Mac {
        self.mac
    }

    /// Neighbour discovery for a listed IPv6 address may come from the host's link-local address.
    fn owns(&self, address: IpAddr) -> bool {
        self.addresses.contains(&address)
            || matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
                && packet::eui64_mac(address) == Some(self.mac)
                && self.addresses.iter().any(IpAddr::is_ipv6)
    }

    fn is_router(&self) -> bool {
        self.is_router
    }
}

#[derive(Debug, Default)]
pub(crate) struct LegacyHosts {
    hosts: BTreeMap<Mac, LegacyHost>,
    macs: BTreeMap<IpAddr, Mac>,
    pools: Vec<Pool>,
}

impl LegacyHosts {
    pub(crate) fn new(entries: &[Legacy]) -> Self {
        let mut listed = Self::default();
        for &Legacy { ip, mac, is_router, dhcp_pool } in entries {
            let new = LegacyHost { mac, addresses: Vec::new(), is_router, serves_dhcp: false };
            let host = listed.hosts.entry(mac).or_insert(new);
            host.addresses.push(ip);
            host.is_router |= is_router;
            host.serves_dhcp |= dhcp_pool.is_some();
            listed.macs.insert(ip, mac);
            listed.pools.extend(dhcp_pool);
        }
        listed
    }

    pub(crate) fn get(&self, mac: Mac) -> Option<&LegacyHost> {
        self.hosts.get(&mac)
    }

    pub(crate) fn has_dhcp_server(&self) -> bool {
        !self.pools.is_empty()
    }

    pub(crate) fn has_in_pool(&self, address: Ipv4Addr) -> bool {
        self.pools.iter().any(|pool| pool.contains(address))
    }

    pub(crate) fn is_for_another(&self, address: IpAddr, mac: Mac) -> bool {
        self.macs.get(&address).is_some_and(|&listed| listed != mac)
    }

    pub(crate) fn has_address(&self, address: IpAddr) -> bool {
        let eui64_owner = || packet::eui64_mac(address).and_then(|mac| self.get(mac));
        self.macs.contains_key(&address) || eui64_owner().is_some_and(|host| host.owns(address))
    }
}
