//! Which addresses belong to which groups, for a firewall.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use cll_pki::{Group, Mac};

use super::lan::Lan;
use crate::{
    drops::Result,
    identity::{AddressOwner, PeerIdentity},
    packet::PacketInfo,
    session::Peers,
};

/// An address is in a group while every connected host that may use it is a member, and holds the
/// address by its certificate or by a signed lease.
#[derive(Debug, Default)]
pub(crate) struct Groups {
    members: BTreeMap<IpAddr, Vec<Group>>,
    /// The addresses of each connected host that is in any group.
    addresses: BTreeMap<Mac, Vec<IpAddr>>,
    /// The addresses whose groups the driver has yet to learn.
    unreported: BTreeSet<IpAddr>,
}

impl Groups {
    /// Follows a change in the association with `mac`.
    pub(crate) fn update(&mut self, mac: Mac, lan: &Lan, peers: &Peers) {
        let mut affected = self.addresses.remove(&mac).unwrap_or_default();
        if let Some(host) = connected(peers, mac) {
            let lease = host.lease.map(|lease| lease.address.into());
            let own: Vec<_> = host.certificate.addresses().iter().copied().chain(lease).collect();
            affected.extend(&own);
            if !host.certificate.groups().is_empty() {
                self.addresses.insert(mac, own);
            }
        }
        for address in affected {
            let groups = groups_of(address, lan, peers);
            if groups != self.of(address) {
                self.unreported.insert(address);
                self.members.remove(&address);
                self.members.extend((!groups.is_empty()).then_some((address, groups)));
            }
        }
    }

    pub(crate) fn update_all(&mut self, lan: &Lan, peers: &Peers) {
        for mac in self.addresses.keys().copied().collect::<Vec<_>>() {
            self.update(mac, lan, peers);
        }
    }

    pub(crate) fn next_change(&mut self) -> Option<(IpAddr, &[Group])> {
        self.unreported.pop_first().map(|address| (address, self.of(address)))
    }

    /// Whether a firewall could take `packet` for a member's. Such a packet never passes unchecked,
    /// whatever the mode. Of a packet that cannot be parsed, nothing can be ruled out.
    pub(crate) fn may_match(&self, packet: &Result<PacketInfo>) -> bool {
        match packet {
            Ok(packet) => packet.source.is_some_and(|source| self.members.contains_key(&source)),
            Err(_) => !self.members.is_empty(),
        }
    }

    fn of(&self, address: IpAddr) -> &[Group] {
        self.members.get(&address).map_or(&[], Vec::as_slice)
    }
}

fn connected(peers: &Peers, mac: Mac) -> Option<&PeerIdentity> {
    peers.get(mac).filter(|peer| peer.current().is_some()).map(|peer| &**peer.identity())
}

fn groups_of(address: IpAddr, lan: &Lan, peers: &Peers) -> Vec<Group> {
    // A router may send from a remote address, and anyone from a legacy host's.
    if lan.is_remote(address) || lan.legacy().has_address(address) {
        return Vec::new();
    }
    let users = lan.directory().owners(address).filter_map(|mac| connected(peers, mac));
    let granted = users.filter(|host| host.owns(address)).map(|host| {
        let is_leased = host.lease.is_some_and(|it| it.address == address && it.signed.is_some());
        let is_proved = is_leased || host.certificate.addresses().contains(&address);
        if is_proved { host.certificate.groups().to_vec() } else { Vec::new() }
    });
    let common = granted.reduce(|mut common, other| {
        common.retain(|group| other.contains(group));
        common
    });
    common.unwrap_or_default()
}
