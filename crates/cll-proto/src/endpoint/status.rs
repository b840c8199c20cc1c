//! What an endpoint reports about itself.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use cll_pki::{Mac, RevocationList, SitePolicy};

use super::Endpoint;
use crate::{
    Config, Credentials, DefenceStatus, Drops, ListError, Now, PeerStatus, PlaintextNeighbour, time,
};

impl Endpoint {
    /// Who this host is.
    pub fn credentials(&self) -> &Credentials {
        self.cx.credentials()
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        self.cx.config()
    }

    /// Every known peer, in no order.
    pub fn peers(&self, now: Now) -> impl Iterator<Item = PeerStatus> {
        self.peers.statuses(now.monotonic)
    }

    /// The frames dropped so far.
    pub fn drops(&self) -> &Drops {
        &self.cx.out.drops
    }

    /// The frames that [`Mode::Observe`](crate::Mode::Observe) passed, by the reason that would
    /// have dropped them.
    pub fn tolerated(&self) -> &Drops {
        &self.cx.out.tolerated
    }

    /// Whether there is a flood, and what has been done about floods so far.
    pub fn defence(&self, now: Now) -> DefenceStatus {
        self.flood.status(now)
    }

    /// The address that DHCP last gave this host.
    pub fn leased_address(&self) -> Option<Ipv4Addr> {
        self.cx.local().lease.as_ref().map(|lease| lease.address)
    }

    /// The live leases that this host has signed as a DHCP server.
    pub fn leases(&self, now: Now) -> impl Iterator<Item = (Ipv4Addr, Mac)> {
        let now = time::unix(self.cx.clock.read(now).at);
        let live = self.dhcp.server().leases().filter(move |(_, lease)| now < lease.not_after);
        live.map(|(address, lease)| (address, lease.mac))
    }

    /// The latest list of each CA. Store them after an [`Event::Revoked`](crate::Event::Revoked).
    pub fn revocations(&self) -> &[RevocationList] {
        self.revocations.store().lists()
    }

    /// The latest site policy of this host's root and LAN, unless its signer has been revoked.
    pub fn policy(&self) -> Option<&SitePolicy> {
        self.revocations.store().policy()
    }

    /// Fails if this host holds a later list of the same CA, or one that `list` was not made from.
    pub fn check_revocation_list(&self, list: &RevocationList) -> Result<(), ListError> {
        self.revocations.store().check_succession(list)
    }

    /// The neighbours that were heard in plaintext, are not listed and have never shown a
    /// certificate: at most 1024.
    pub fn plaintext_neighbours(&self) -> impl Iterator<Item = &PlaintextNeighbour> {
        self.lan.unknown_neighbours()
    }

    /// The addresses of the last [`probe`](Self::probe) that a certified host has claimed since,
    /// each with that host's MAC.
    pub fn address_conflicts(&self) -> impl Iterator<Item = (IpAddr, Mac)> {
        self.conflicts.found()
    }

    /// The hosts that have shown a certificate, and that a
    /// [`min_protocol`](Config::min_protocol) of 2 would refuse, as they were last seen.
    pub fn outdated_hosts(&self) -> impl Iterator<Item = Mac> {
        let (directory, lan) = (self.lan.directory(), self.config().lan_id());
        let hosts = directory.entries().map(|(&mac, _)| mac);
        hosts.filter(move |&mac| directory.lan_of(mac) != Some(lan))
    }

    /// The latest 16 MACs, other than the host's own, that its stack tried to send from.
    pub fn foreign_sources(&self) -> impl Iterator<Item = Mac> {
        self.conflicts.foreign_sources()
    }
}

/// What `clld` makes its findings from. No part of the API.
#[doc(hidden)]
impl Endpoint {
    /// How many unsigned hints have announced a later site policy than [`policy`](Self::policy). If
    /// this stays above 0, the host may be cut off from those that have the later one.
    pub fn policy_hints(&self) -> u64 {
        self.revocations.policy_hints()
    }

    /// The monotonic time of the last sign that another device sends from this host's MAC.
    pub fn port_stolen_at(&self) -> Option<Duration> {
        self.port.stolen_at()
    }
}

/// The names of the first release.
#[allow(missing_docs)] // each attribute names the method to use
impl Endpoint {
    #[deprecated = "use `saved_state`"]
    pub fn memory(&self, now: Now) -> Vec<u8> {
        self.saved_state(now)
    }

    #[deprecated = "use `poll_saved_state`"]
    pub fn poll_memory(&mut self, now: Now) -> Option<Vec<u8>> {
        self.poll_saved_state(now)
    }

    #[deprecated = "use `check_revocation_list`"]
    pub fn check_edition(&self, list: &RevocationList) -> Result<(), ListError> {
        self.check_revocation_list(list)
    }

    #[deprecated = "use `plaintext_neighbours`"]
    pub fn strangers(&self) -> impl Iterator<Item = &PlaintextNeighbour> {
        self.plaintext_neighbours()
    }

    #[deprecated = "use `address_conflicts`"]
    pub fn duplicates(&self) -> impl Iterator<Item = (IpAddr, Mac)> {
        self.address_conflicts()
    }

    #[deprecated = "use `foreign_sources`"]
    pub fn guests(&self) -> impl Iterator<Item = Mac> {
        self.foreign_sources()
    }
}
