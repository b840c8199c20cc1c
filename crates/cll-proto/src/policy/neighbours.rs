//! The neighbours that speak plaintext and are not listed.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use cll_pki::Mac;

use crate::timer::RateLimit;

const MAX_NEIGHBOURS: usize = 1024;
const MAX_ADDRESSES: usize = 8;
/// How often a handshake is tried with a neighbour, in case it has come to run CLL.
const HANDSHAKE_INTERVAL: Duration = Duration::from_secs(10);

/// A neighbour that was heard in plaintext. Nothing about it is authenticated.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlaintextNeighbour {
    /// The neighbour's MAC.
    pub mac: Mac,
    /// Up to eight of the LAN's addresses that the neighbour used.
    pub addresses: Vec<IpAddr>,
    /// The neighbour sent from other networks, or advertised itself as a router.
    pub is_router: bool,
    /// The neighbour answered DHCP.
    pub is_dhcp_server: bool,
    /// How many frames the neighbour sent.
    pub frames: u64,
    /// The monotonic time of its last frame.
    pub heard_at: Duration,
    next_handshake_at: Duration,
}

#[derive(Debug)]
pub(crate) struct Neighbours {
    heard: BTreeMap<Mac, PlaintextNeighbour>,
    /// Finding the entry to replace takes a search, and anyone can make up MACs.
    replacements: RateLimit,
}

impl Default for Neighbours {
    fn default() -> Self {
        Self { heard: BTreeMap::new(), replacements: RateLimit::new(Duration::from_millis(1), 10) }
    }
}

impl Neighbours {
    pub(crate) fn hear(
        &mut self,
        now: Duration,
        mac: Mac,
        address: Option<IpAddr>,
    ) -> Option<&mut PlaintextNeighbour> {
        if self.heard.len() == MAX_NEIGHBOURS && !self.has(mac) {
            self.replacements.allows(now).then_some(())?;
            // Made-up MACs mostly send once, so they replace each other.
            let least = self.iter().min_by_key(|old| (old.frames.min(3), old.heard_at))?.mac;
            self.heard.remove(&least);
        }
        let neighbour = self.heard.entry(mac).or_insert_with(|| PlaintextNeighbour {
            mac,
            addresses: Vec::new(),
            is_router: false,
            is_dhcp_server: false,
            frames: 0,
            heard_at: now,
            next_handshake_at: now,
        });
        (neighbour.frames, neighbour.heard_at) = (neighbour.frames + 1, now);
        let is_new = |address: &IpAddr| !neighbour.addresses.contains(address);
        if let Some(address) = address.filter(is_new) {
            neighbour.addresses.truncate(MAX_ADDRESSES - 1);
            neighbour.addresses.push(address);
        }
        Some(neighbour)
    }

    pub(crate) fn has(&self, mac: Mac) -> bool {
        self.heard.contains_key(&mac)
    }

    pub(crate) fn addresses_of(&self, mac: Mac) -> impl Iterator<Item = IpAddr> {
        self.heard.get(&mac).into_iter().flat_map(|neighbour| neighbour.addresses.iter().copied())
    }

    /// Whether a handshake is due with the neighbour that has used `address`, if there is one.
    pub(crate) fn take_handshake_due(&mut self, now: Duration, address: IpAddr) -> Option<bool> {
        let neighbour = self.heard.values_mut().find(|one| one.addresses.contains(&address))?;
        let is_due = now >= neighbour.next_handshake_at;
        if is_due {
            neighbour.next_handshake_at = now + HANDSHAKE_INTERVAL;
        }
        Some(is_due)
    }

    pub(crate) fn remove(&mut self, mac: Mac) {
        self.heard.remove(&mac);
    }

    pub(crate) fn forget(&mut self, is_known: impl Fn(Mac) -> bool) {
        self.heard.retain(|&mac, _| !is_known(mac));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &PlaintextNeighbour> {
        self.heard.values()
    }
}
