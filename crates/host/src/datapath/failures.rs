//! What last went wrong with each host.
//!
//! Anyone can forge a refused handshake's source. So hosts that have shown a certificate are kept
//! apart from the rest, where no number of forgeries can push them out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cll_pki::Mac;
use cll_proto::{CloseReason, Event};

const MAX_CERTIFIED: usize = 65_536;
const MAX_UNPROVEN: usize = 64;

/// How long after its last failure a host that is no peer stays listed.
pub(crate) const LISTED_FOR: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Failures {
    certified: HashMap<Mac, Certified>,
    unproven: Vec<Entry>,
    refusals: u64,
}

#[derive(Debug)]
struct Certified {
    name: Arc<str>,
    is_connected: bool,
    last: Option<Entry>,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) mac: Mac,
    pub(crate) event: Arc<Event>,
    pub(crate) at: Duration,
    pub(crate) count: u64,
}

impl Failures {
    pub(super) fn note(&mut self, now: Duration, event: Event) {
        match event {
            Event::Established { mac, name, .. } => self.connect(mac, &name),
            Event::Closed { mac, reason, .. } => {
                self.certified.entry(mac).and_modify(|host| host.is_connected = false);
                if reason != CloseReason::Idle {
                    self.add(now, mac, event);
                }
            }
            Event::ClockDiffers { mac, .. } => self.add(now, mac, event),
            Event::Refused { mac, .. } => {
                self.refusals += 1;
                self.add(now, mac, event);
            }
            _ => {}
        }
    }

    fn connect(&mut self, mac: Mac, name: &str) {
        let known = self.certified.remove(&mac);
        if self.certified.len() == MAX_CERTIFIED {
            // Evicting many hosts at once keeps this scan rare.
            let mut kept = 0..MAX_CERTIFIED * 3 / 4;
            self.certified.retain(|_, host| host.is_connected && kept.next().is_some());
        }
        let unproven = self.unproven.iter().position(|entry| entry.mac == mac);
        let unproven = unproven.map(|index| self.unproven.swap_remove(index));
        let last = known.and_then(|host| host.last).or(unproven);
        self.certified.insert(mac, Certified { name: name.into(), is_connected: true, last });
    }

    fn add(&mut self, now: Duration, mac: Mac, event: Event) {
        let first = Entry { mac, event: Arc::new(event), at: now, count: 1 };
        let following = |last: &Entry| Entry { count: last.count + 1, ..first.clone() };
        if let Some(host) = self.certified.get_mut(&mac) {
            host.last = Some(host.last.as_ref().map_or_else(|| first.clone(), following));
        } else if let Some(last) = self.unproven.iter_mut().find(|entry| entry.mac == mac) {
            *last = following(last);
        } else if self.unproven.len() < MAX_UNPROVEN {
            self.unproven.push(first);
        } else {
            // A real host tries again and again, so random sources mostly displace each other.
            let worth = |entry: &&mut Entry| (now < entry.at + LISTED_FOR, entry.count, entry.at);
            if let Some(least) = self.unproven.iter_mut().min_by_key(worth) {
                *least = first;
            }
        }
    }

    /// Each host's last failure, with its name if it has shown one.
    pub(crate) fn list(&self) -> impl Iterator<Item = (Option<Arc<str>>, Entry)> {
        let named =
            |host: &Certified| host.last.clone().map(|last| (Some(host.name.clone()), last));
        let unnamed = self.unproven.iter().map(|entry| (None, entry.clone()));
        self.certified.values().filter_map(named).chain(unnamed)
    }

    /// The hosts that have been peers, those that still are first.
    pub(super) fn former_peers(&self) -> impl Iterator<Item = Mac> {
        let with = |is_connected| {
            let hosts =
                self.certified.iter().filter(move |(_, host)| host.is_connected == is_connected);
            hosts.map(|(&mac, _)| mac)
        };
        with(true).chain(with(false))
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.refusals
    }
}
