//! The guests behind a host's bridge. Each has an [`Endpoint`] of its own, so peers see ordinary hosts.
//!
//! The host's endpoint does whatever concerns the whole LAN: it verifies broadcasts, hears beacons and
//! floods, and knows the LAN's hosts and networks. It lends that knowledge to a guest for the length
//! of each call, and takes the guest's frames into its own queues afterwards.
//!
//! This module is for `clld` alone, and is no part of the library's API.

mod inbound;
mod outbound;
mod polling;
mod wire_sources;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt, mem,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use cll_pki::Mac;

use self::wire_sources::WireSources;
use super::Endpoint;
use crate::{ConfigError, Credentials, Event, Now, PeerStatus, policy::Stamp};

const MAX_EVENTS: usize = 256;

/// A guest, as [`Guests::statuses`] reports it.
#[derive(Debug)]
pub struct GuestStatus {
    /// Its certified MAC.
    pub mac: Mac,
    /// The address that DHCP last gave it.
    pub lease: Option<Ipv4Addr>,
    /// Its peers.
    pub peers: Vec<PeerStatus>,
}

struct Guest {
    endpoint: Box<Endpoint>,
    /// Tells this guest's jobs from those of an earlier guest with the same MAC.
    number: u64,
    /// Its entry in [`Guests::timers`].
    deadline: Option<Duration>,
    may_have_jobs: bool,
}

/// What the guests last took over from the host.
struct Followed {
    settings: Stamp,
    credentials: Arc<Credentials>,
    identity: u32,
    documents: u64,
}

/// Stands in front of the host's endpoint, and passes each call to the endpoint that it concerns.
/// Without a bridge, that is always the host's.
#[derive(Default)]
pub struct Guests {
    is_bridged: bool,
    guests: BTreeMap<Mac, Guest>,
    /// The guests that the driver has tied to a port. No other guest sends or receives anything.
    present: BTreeSet<Mac>,
    /// Whether the bridge may have guests that run CLL themselves.
    passes_through: bool,
    /// The latest of those that were heard.
    passed_through: VecDeque<Mac>,
    wire_sources: WireSources,
    followed: Option<Followed>,
    timers: BTreeSet<(Duration, Mac)>,
    with_jobs: VecDeque<Mac>,
    /// Those with handshakes that a flood would make them send in bursts.
    retrying: BTreeSet<Mac>,
    events: VecDeque<(Mac, Event)>,
    last_number: u64,
    turn: usize,
}

impl Guests {
    /// `is_bridged` says whether the frames of the host's side come from a bridge.
    pub fn new(is_bridged: bool) -> Self {
        Self { is_bridged, ..Self::default() }
    }

    /// Makes these the guests, with the host's settings and trust. A new guest goes on from its
    /// state in `saved`. Returns those that are left out, each with the reason.
    pub fn set(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        mut all: Vec<Credentials>,
        mut saved: impl FnMut(Mac) -> Option<Vec<u8>>,
    ) -> Vec<(Mac, ConfigError)> {
        self.follow(host, now);
        all.retain(|credentials| !host.has_revoked(credentials));
        let wanted: BTreeSet<Mac> = all.iter().map(Credentials::mac).collect();
        self.guests.retain(|mac, _| wanted.contains(mac));
        let mut refused = Vec::new();
        for credentials in all {
            let (mac, credentials) =
                (credentials.mac, credentials.with_trust(host.credentials().trust.clone()));
            let result = match self.guests.contains_key(&mac) {
                true => self.reconfigure(host, now, credentials),
                false => self.add(host, now, credentials, saved(mac)),
            };
            refused.extend(result.err().map(|error| (mac, error)));
        }
        refused
    }

    fn add(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        credentials: Credentials,
        saved: Option<Vec<u8>>,
    ) -> Result<(), ConfigError> {
        let mac = credentials.mac;
        let mut endpoint = Box::new(Endpoint::new(now, host.config().clone(), credentials)?);
        endpoint.revocations.mute_hints();
        // Without its state a guest only has to renew its lease.
        let _ = saved.map(|state| endpoint.restore(now, &state));
        endpoint.lan = Default::default();
        endpoint.adopt_documents(host);
        self.last_number += 1;
        self.guests.insert(
            mac,
            Guest { endpoint, number: self.last_number, deadline: None, may_have_jobs: false },
        );
        host.lan.remember_local(&host.cx);
        self.lend(host, now, mac, |guest| guest.lan.remember_local(&guest.cx));
        self.call(host, now, mac, |guest| guest.announce(now));
        Ok(())
    }

    /// A guest that cannot follow the host's settings is removed, since its own may be weaker.
    fn reconfigure(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        credentials: Credentials,
    ) -> Result<(), ConfigError> {
        let (mac, config) = (credentials.mac, host.config().clone());
        let result = self.lend(host, now, mac, |guest| {
            guest
                .reconfigure(now, config, credentials)
                .map(|()| guest.lan.remember_local(&guest.cx))
        });
        result.unwrap_or(Ok(())).inspect_err(|_| _ = self.guests.remove(&mac))
    }

    /// Says which guests are on the bridge now, and whether it has any other ports.
    pub fn set_present(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        present: BTreeSet<Mac>,
        has_other_ports: bool,
    ) {
        let before = mem::replace(&mut self.present, present.clone());
        self.passes_through = has_other_ports;
        // A guest that has left sends no farewell: it may be on another host, and would lose its
        // place in the switch's table.
        for &mac in before.difference(&present) {
            self.lend(host, now, mac, |guest| guest.close(now));
        }
        for &mac in present.difference(&before) {
            self.call(host, now, mac, |guest| guest.announce(now));
        }
    }

    /// Tells the LAN and its switches where the host and its guests are.
    pub fn announce(&mut self, host: &mut Endpoint, now: Now) {
        host.announce(now);
        for mac in self.present.clone() {
            self.call(host, now, mac, |guest| guest.announce(now));
        }
    }

    /// Tells all peers that the host and its guests are leaving.
    pub fn close(&mut self, host: &mut Endpoint, now: Now) {
        host.close(now);
        for mac in self.present.clone() {
            self.call(host, now, mac, |guest| guest.close(now));
        }
    }

    /// Each guest's lease and peers.
    pub fn statuses(&self, now: Now) -> impl Iterator<Item = GuestStatus> {
        self.guests.iter().map(move |(&mac, Guest { endpoint, .. })| GuestStatus {
            mac,
            lease: endpoint.leased_address(),
            peers: endpoint.peers(now).collect(),
        })
    }

    /// The latest MACs on the bridge that have sent CLL frames of their own.
    pub fn passed_through(&self) -> impl Iterator<Item = Mac> {
        self.passed_through.iter().copied()
    }

    /// The states of the guests that take part in DHCP. Store them along with the host's.
    pub fn saved_states(&self, now: Now) -> impl Iterator<Item = (Mac, Vec<u8>)> {
        let has_leases =
            |it: &Endpoint| it.leased_address().is_some() || it.credentials().dhcp_server.is_some();
        let guests = self.guests.iter().filter(move |(_, guest)| has_leases(&guest.endpoint));
        guests.map(move |(&mac, guest)| (mac, guest.endpoint.saved_state(now)))
    }

    fn is_present(&self, mac: Mac) -> bool {
        self.present.contains(&mac) && self.guests.contains_key(&mac)
    }

    /// The present guests that have `address`.
    fn owners(&self, host: &Endpoint, address: IpAddr) -> Vec<Mac> {
        host.lan.directory().owners(address).filter(|&mac| self.is_present(mac)).collect()
    }

    /// Brings the guests in line with the host's settings, trust, revocation lists and policy.
    fn follow(&mut self, host: &mut Endpoint, now: Now) {
        let (local, documents) = (Arc::clone(host.cx.local()), host.revocations.changes());
        let is_same = |seen: &Followed| {
            seen.settings.is_current()
                && Arc::ptr_eq(&seen.credentials, &local.credentials)
                && (seen.identity, seen.documents) == (local.generation, documents)
        };
        if self.guests.is_empty() || self.followed.as_ref().is_some_and(is_same) {
            return;
        }
        host.lan.remember_local(&host.cx);
        let credentials = Arc::clone(&local.credentials);
        let seen = self.followed.replace(Followed {
            settings: host.lan.stamp(),
            credentials,
            identity: local.generation,
            documents,
        });
        let has_new_documents = seen.is_none_or(|seen| seen.documents != documents);
        self.guests.retain(|_, guest| !host.has_revoked(guest.endpoint.credentials()));
        let (lists, policy) = (host.revocations().to_vec(), host.policy().cloned());
        for mac in self.guests.keys().copied().collect::<Vec<_>>() {
            // The lists come first, since a revoked CA's hosts get no time to find another.
            if has_new_documents {
                self.lend(host, now, mac, |guest| guest.adopt(&lists, policy.as_ref()));
            }
            let guest = &self.guests[&mac].endpoint;
            if guest.config() != host.config()
                || guest.credentials().trust != local.credentials.trust
            {
                let credentials = guest.credentials().with_trust(local.credentials.trust.clone());
                if self.reconfigure(host, now, credentials).is_ok() {
                    self.lend(host, now, mac, |guest| guest.adopt(&lists, policy.as_ref()));
                }
            }
        }
    }

    /// Calls a guest's endpoint, if the guest is present.
    fn call<T>(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        mac: Mac,
        call: impl FnOnce(&mut Endpoint) -> T,
    ) -> Option<T> {
        self.follow(host, now);
        self.present.contains(&mac).then(|| self.lend(host, now, mac, call))?
    }

    /// Calls a guest's endpoint while it holds what the host knows of the LAN, and takes its output.
    fn lend<T>(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        mac: Mac,
        call: impl FnOnce(&mut Endpoint) -> T,
    ) -> Option<T> {
        let guest = self.guests.get_mut(&mac)?;
        let endpoint = &mut *guest.endpoint;
        let (identity, documents) =
            (endpoint.cx.local().generation, endpoint.revocations.changes());
        endpoint.cx.set_time(now);
        host.cx.set_time(now);
        endpoint.swap_lan_with(host);
        let result = call(endpoint);
        if endpoint.cx.local().generation != identity {
            endpoint.lan.remember_local(&endpoint.cx); // it may have a new lease
        }
        endpoint.swap_lan_with(host);

        if endpoint.revocations.changes() != documents {
            host.adopt_documents(endpoint);
        }
        let is_present = self.present.contains(&mac);
        endpoint.hand_output_to(host, is_present);
        while let Some(event) = endpoint.poll_event() {
            // The host reports the lists and the policy.
            if !matches!(event, Event::Revoked { .. } | Event::Policy { .. })
                && self.events.len() < MAX_EVENTS
            {
                self.events.push_back((mac, event));
            }
        }
        let deadline = endpoint.poll_timeout();
        if deadline != guest.deadline {
            mem::replace(&mut guest.deadline, deadline)
                .inspect(|&at| _ = self.timers.remove(&(at, mac)));
            self.timers.extend(deadline.map(|at| (at, mac)));
        }
        match is_present && endpoint.flood.is_retrying() {
            true => self.retrying.insert(mac),
            false => self.retrying.remove(&mac),
        };
        if is_present && !mem::replace(&mut guest.may_have_jobs, true) {
            self.with_jobs.push_back(mac);
        }
        Some(result)
    }
}

impl fmt::Debug for Guests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guests").field("present", &self.present).finish_non_exhaustive()
    }
}

impl Endpoint {
    fn swap_lan_with(&mut self, other: &mut Self) {
        mem::swap(&mut self.lan, &mut other.lan);
        self.flood.swap_lan_with(&mut other.flood);
    }

    fn has_revoked(&self, guest: &Credentials) -> bool {
        self.revocations.is_revoked(&guest.certificate.public_key().fingerprint())
    }

    fn adopt_documents(&mut self, other: &Self) {
        self.adopt(other.revocations(), other.policy());
    }

    /// Takes lists and a policy that an endpoint with the same trust has verified.
    fn adopt(&mut self, lists: &[cll_pki::RevocationList], policy: Option<&cll_pki::SitePolicy>) {
        for list in lists {
            if self.revocations.adopt_list(&mut self.cx, &self.peers, list) {
                self.on_revoked(list);
            }
        }
        let _ =
            policy.map(|policy| self.revocations.insert_policy(&mut self.cx, &self.peers, policy));
    }

    /// Moves this guest's frames and counts to the `host`'s queues. Unless the guest `may_send`, its
    /// frames are discarded.
    fn hand_output_to(&mut self, host: &mut Self, may_send: bool) {
        let out = &mut host.cx.out;
        std::iter::from_fn(|| self.poll_transmit())
            .filter(|_| may_send)
            .for_each(|frame| out.transmit(frame));
        std::iter::from_fn(|| self.poll_udp_probe())
            .filter(|_| may_send)
            .for_each(|probe| out.transmit_udp_probe(probe));
        while let Some(frame) = self.poll_delivery() {
            let delivered = out.deliver(frame);
            out.count(delivered);
        }
        out.drops.take_from(&mut self.cx.out.drops);
        out.tolerated.take_from(&mut self.cx.out.tolerated);
        if self.cx.out.save.take_due(self.cx.now()) {
            out.save.request();
        }
    }
}
