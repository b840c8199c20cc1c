//! The lease certificates that our DHCP server has signed. Times are seconds since 1970.

use std::{collections::BTreeMap, net::Ipv4Addr};

use cll_pki::{Mac, Pool};

use crate::{
    DropReason,
    drops::Result,
    identity::Fingerprint,
    packet::dhcp::{MessageType, Packet},
};

/// A client has one address, and one more while the server moves the client to it.
const MAX_ADDRESSES: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LeaseRecord {
    pub(crate) mac: Mac,
    pub(crate) key: Fingerprint,
    pub(crate) not_after: u64,
}

#[derive(Default)]
pub(super) struct LeaseTable(pub(super) BTreeMap<Ipv4Addr, LeaseRecord>);

impl LeaseTable {
    pub(super) fn held_by(&self, now: u64, mac: Mac) -> impl Iterator<Item = Ipv4Addr> {
        let is_held =
            move |(_, lease): &(_, &LeaseRecord)| lease.mac == mac && now < lease.not_after;
        self.0.iter().filter(is_held).map(|(&address, _)| address)
    }

    /// Refuses an address for which another host holds a live lease certificate.
    pub(super) fn check_free(&self, now: u64, address: Ipv4Addr, mac: Mac) -> Result {
        match self.0.get(&address) {
            Some(lease) if lease.mac != mac && now < lease.not_after => {
                Err(DropReason::AddressInUse)
            }
            _ => Ok(()),
        }
    }

    /// Checks the address that a client asks for. A server frees a client's old address when the
    /// client asks for another, but the old lease certificate lives on. So one client could block
    /// the pool by hopping between addresses.
    ///
    /// An address outside the `pool` is never certified. A client that is back from another
    /// network asks for such an address, and needs the server's NAK to start over.
    pub(super) fn check_request(
        &self,
        now: u64,
        packet: &Packet,
        pool: Option<Pool>,
        offered: Option<Ipv4Addr>,
    ) -> Result {
        if let Some(address) = packet.client_address {
            self.check_free(now, address, packet.client)?;
        }
        let held: Vec<_> = self.held_by(now, packet.client).collect();
        let is_hop = |wanted| {
            !held.is_empty()
                && pool.is_none_or(|pool| pool.contains(wanted))
                && !held.contains(&wanted)
                && (Some(wanted) != offered || held.len() >= MAX_ADDRESSES)
        };
        if packet.message_type == MessageType::Request
            && [packet.client_address, packet.requested].into_iter().flatten().any(is_hop)
        {
            return Err(DropReason::DhcpSecondAddress);
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, now: u64, address: Ipv4Addr, lease: LeaseRecord) -> Result {
        self.check_free(now, address, lease.mac)?;
        self.0.retain(|_, lease| now < lease.not_after);
        if self.held_by(now, lease.mac).filter(|&held| held != address).count() >= MAX_ADDRESSES {
            return Err(DropReason::DhcpSecondAddress);
        }
        // An earlier certificate may outlast this one.
        let earlier = self.0.get(&address).map_or(0, |earlier| earlier.not_after);
        self.0.insert(address, LeaseRecord { not_after: lease.not_after.max(earlier), ..lease });
        Ok(())
    }
}
