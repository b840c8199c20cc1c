//! Address conflicts: other hosts that use our fixed addresses, and other MACs behind our stack.
//!
//! The stack's own detection keeps an IPv6 address unusable for a second or two, and does nothing
//! for IPv4. So we send the same probes ourselves, and only report a conflict.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
};

use cll_pki::Mac;

use crate::{Event, context::Context, packet};

const MAX_FOREIGN_SOURCES: usize = 16;

#[derive(Default)]
pub(crate) struct AddressConflicts {
    /// Our fixed addresses, each with the other host that has claimed it.
    watched: BTreeMap<IpAddr, Option<Mac>>,
    foreign_sources: VecDeque<Mac>,
}

impl AddressConflicts {
    /// Watches those of `addresses` that we are certified for, and returns a probe for each.
    pub(crate) fn watch(&mut self, cx: &Context, addresses: &[IpAddr]) -> Vec<Vec<u8>> {
        let own = addresses.iter().filter(|&&address| cx.credentials().covers(address));
        self.watched = own.map(|&address| (address, None)).collect();
        self.watched.keys().map(|&address| packet::address_probe(cx.mac(), address)).collect()
    }

    pub(crate) fn on_advertisement(&mut self, cx: &mut Context, address: IpAddr, mac: Mac) {
        if self.watched.get_mut(&address).is_some_and(|other| other.replace(mac).is_none()) {
            cx.out.report(Event::Duplicate { address, mac });
        }
    }

    pub(crate) fn found(&self) -> impl Iterator<Item = (IpAddr, Mac)> {
        self.watched.iter().filter_map(|(&address, &mac)| Some((address, mac?)))
    }

    pub(crate) fn on_foreign_source(&mut self, mac: Mac) {
        if !self.foreign_sources.contains(&mac) {
            self.foreign_sources.truncate(MAX_FOREIGN_SOURCES - 1);
            self.foreign_sources.push_front(mac);
        }
    }

    pub(crate) fn foreign_sources(&self) -> impl Iterator<Item = Mac> {
        self.foreign_sources.iter().copied()
    }
}
