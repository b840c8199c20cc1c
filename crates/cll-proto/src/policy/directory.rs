//! Every host that has ever shown us a certificate. Plaintext from such a host is a downgrade.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
    time::SystemTime,
};

use cll_pki::Mac;

use crate::{
    identity::{AddressOwner, PeerIdentity},
    packet, time,
    wire::extensions::LanId,
};

const MAX_HOSTS: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) fixed: Box<[IpAddr]>,
    /// The leased address, and the lease's end in seconds since 1970: 0 for an unsigned lease.
    pub(crate) lease: Option<(Ipv4Addr, u64)>,
    pub(crate) is_router: bool,
}

impl Entry {
    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.fixed.iter().copied().chain(self.lease.map(|(address, _)| address.into()))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Directory {
    hosts: BTreeMap<Mac, Entry>,
    owners: BTreeSet<(IpAddr, Mac)>,
    routers: usize,
    /// The hosts that last spoke version 2, each with the LAN that it named.
    lans: BTreeMap<Mac, LanId>,
}

impl Directory {
    /// Returns whether anything changed.
    pub(crate) fn record(&mut self, identity: &PeerIdentity) -> bool {
        let end = |signed: Option<(_, SystemTime)>| signed.map_or(0, |(_, end)| time::unix(end));
        let entry = Entry {
            fixed: identity.certificate.addresses().into(),
            lease: identity.lease.map(|lease| (lease.address, end(lease.signed))),
            is_router: identity.is_router(),
        };
        let is_changed = self.insert(identity.mac, entry);
        self.set_lan(identity.mac, identity.features.map(|features| features.lan)) || is_changed
    }

    /// Returns whether anything changed.
    pub(crate) fn set_lan(&mut self, mac: Mac, lan: Option<LanId>) -> bool {
        match lan.filter(|_| self.has(mac)) {
            Some(lan) => self.lans.insert(mac, lan) != Some(lan),
            None => self.lans.remove(&mac).is_some(),
        }
    }

    /// `None` unless the host is known to speak version 2.
    pub(crate) fn lan_of(&self, mac: Mac) -> Option<LanId> {
        self.lans.get(&mac).copied()
    }

    pub(crate) fn insert(&mut self, mac: Mac, entry: Entry) -> bool {
        match self.hosts.get(&mac) {
            Some(old) if *old == entry => return false,
            None if self.hosts.len() == MAX_HOSTS => return false,
            Some(old) => {
                old.addresses().for_each(|address| _ = self.owners.remove(&(address, mac)));
                self.routers -= usize::from(old.is_router);
            }
            None => {}
        }
        self.owners.extend(entry.addresses().map(|address| (address, mac)));
        self.routers += usize::from(entry.is_router);
        self.hosts.insert(mac, entry);
        true
    }

    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = (&Mac, &Entry)> {
        self.hosts.iter()
    }

    pub(crate) fn has(&self, mac: Mac) -> bool {
        self.hosts.contains_key(&mac)
    }

    pub(crate) fn has_router(&self) -> bool {
        self.routers > 0
    }

    /// The hosts that may own `address`.
    pub(crate) fn owners(&self, address: IpAddr) -> impl Iterator<Item = Mac> {
        let eui64_owner = self.eui64_owner(address);
        let listed = self.owners.range((address, Mac([0; 6]))..=(address, Mac::BROADCAST));
        listed.map(|&(_, mac)| mac).filter(move |&mac| Some(mac) != eui64_owner).chain(eui64_owner)
    }

    /// The host from whose MAC an IPv6 address was made.
    pub(crate) fn eui64_owner(&self, address: IpAddr) -> Option<Mac> {
        packet::eui64_mac(address).filter(|&mac| self.has(mac))
    }

    /// Whether `address` is fixed in the certificate of one of these hosts, and not in `mac`'s.
    pub(crate) fn is_fixed_for_another(&self, address: IpAddr, mac: Mac) -> bool {
        let has = |mac| self.hosts.get(&mac).is_some_and(|host| host.fixed.contains(&address));
        !has(mac) && self.owners(address).any(has)
    }

    /// Whether a certificate or a live lease gives `address` to one of these hosts.
    pub(crate) fn is_certified(&self, address: IpAddr, now: SystemTime) -> bool {
        self.certified_owners(address, now).next().is_some()
    }

    pub(crate) fn certified_owners(
        &self,
        address: IpAddr,
        now: SystemTime,
    ) -> impl Iterator<Item = Mac> {
        self.owners(address).filter(move |mac| {
            let lease = self.hosts[mac].lease.filter(|&(leased, _)| leased == address);
            lease.is_none_or(|(_, end)| time::unix(now) < end)
        })
    }
}
