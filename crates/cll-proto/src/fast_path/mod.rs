//! Sealing and opening ordinary IP packets on any thread, without the endpoint.
//!
//! A [`FastPath`] is one thread's cache of sessions, and of the addresses that are behind a router.
//! It makes the endpoint's own address checks, and leaves to the endpoint every frame that does not
//! pass them at once. So it can let through nothing that the endpoint would not.
//!
//! This module is for `clld` alone, and is no part of the library's API.

mod open;
mod seal;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    net::IpAddr,
    time::Duration,
};

use cll_pki::Mac;

pub(crate) use self::open::Stage;
pub use self::{open::Deferred, seal::Sealer};
use crate::{
    policy::{Lan, Stamp, addresses::Topology},
    session::SharedSession,
};

/// The destination port of the datagrams that carry sealed frames.
pub const UDP_PORT: u16 = 7209;

/// A thread that keeps sending to a peer tells the endpoint so this often, for the peer's timers.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const PURGE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REMOTE_ADDRESSES: usize = 8192;

/// One thread's cache. It holds no more sessions than the endpoint has had in the last second.
#[derive(Default)]
pub struct FastPath {
    /// By our own MAC and the peer's.
    entries: HashMap<(Mac, Mac), Entry>,
    remote_addresses: RemoteAddresses,
    stamp: Option<Stamp>,
    purge_at: Duration,
}

struct Entry {
    shared: SharedSession,
    may_send_until: Duration,
}

impl Entry {
    fn is_usable(&self, now: Duration) -> bool {
        !self.shared.session.is_retired() && self.shared.session.opener().is_live(now)
    }
}

impl FastPath {
    /// Lets go of the keys that have ended. Call this at least once a second.
    pub fn purge(&mut self, now: Duration) {
        if now >= self.purge_at {
            self.purge_at = now + PURGE_INTERVAL;
            self.entries.retain(|_, entry| entry.is_usable(now));
        }
    }

    fn clear_if_stale(&mut self) {
        if self.stamp.take_if(|stamp| !stamp.is_current()).is_some() {
            self.entries.clear();
            self.remote_addresses.0.clear();
        }
    }

    /// `sending_at` is the time at which the endpoint has learned that this thread is sending.
    pub(crate) fn insert(
        &mut self,
        lan: &Lan,
        macs: (Mac, Mac),
        shared: SharedSession,
        sending_at: Option<Duration>,
    ) {
        self.clear_if_stale();
        self.stamp.get_or_insert_with(|| lan.stamp());
        let may_send_until = sending_at.map_or(Duration::ZERO, |now| now + REPORT_INTERVAL);
        self.entries.insert(macs, Entry { shared, may_send_until });
    }

    pub(crate) fn remote_addresses(&mut self) -> &mut RemoteAddresses {
        &mut self.remote_addresses
    }
}

impl fmt::Debug for FastPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FastPath").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(crate) struct RemoteAddresses(HashSet<IpAddr>);

impl RemoteAddresses {
    pub(crate) fn learn(&mut self, lan: &Lan, address: Option<IpAddr>) {
        if self.0.len() == MAX_REMOTE_ADDRESSES {
            self.0.clear();
        }
        self.0.extend(address.filter(|&address| lan.is_remote(address)));
    }
}

impl Topology for RemoteAddresses {
    fn is_remote(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}
