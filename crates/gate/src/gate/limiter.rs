//! A limit on connections that slow ones cannot exhaust. A new connection always gets a permit, and
//! the source that holds the most permits loses its oldest.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

/// Resolves when the connection's permit is taken away.
pub(crate) type Eviction = oneshot::Receiver<()>;

/// Two pools of one size, so that other clients cannot evict a listed network's connections.
#[derive(Debug)]
pub(crate) struct ConnectionLimiter {
    public: Arc<Pool>,
    listed: Arc<Pool>,
}

impl ConnectionLimiter {
    pub(crate) fn new(capacity: usize) -> Self {
        let pool = || Arc::new(Pool { capacity, table: Mutex::default() });
        Self { public: pool(), listed: pool() }
    }

    pub(crate) fn acquire(&self, peer: IpAddr, listed: bool) -> (Permit, Eviction) {
        let pool = Arc::clone(if listed { &self.listed } else { &self.public });
        let ((_evict, eviction), source) = (oneshot::channel(), source_of(peer));
        let mut table = pool.lock();
        let serial = table.next_serial();
        table.insert(source, serial, Connection { weight: 1, _evict }, pool.capacity);
        drop(table);
        (Permit { pool, source, serial }, eviction)
    }

    /// The weight of all permits.
    pub(crate) fn occupied(&self) -> usize {
        self.public.lock().weight + self.listed.lock().weight
    }
}

/// An IPv4 address, or the /64 of an IPv6 address, since one host can use all of that.
fn source_of(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

/// Counts a connection toward the limit, until this is dropped or evicted.
#[derive(Debug)]
pub(crate) struct Permit {
    pool: Arc<Pool>,
    source: IpAddr,
    serial: u64,
}

impl Permit {
    /// Counts as `weight` connections from now on.
    pub(crate) fn set_weight(&self, weight: usize) {
        let mut table = self.pool.lock();
        if let Some(connection) = table.remove(self.source, self.serial) {
            let connection = Connection { weight, ..connection };
            table.insert(self.source, self.serial, connection, self.pool.capacity);
        }
    }

    /// The weight of all permits that this connection's source holds.
    pub(crate) fn source_weight(&self) -> usize {
        self.pool.lock().sources.get(&self.source).map_or(0, |held| held.weight)
    }

    /// Makes the connection the last of its source to be evicted.
    pub(crate) fn mark_active(&mut self) {
        let mut table = self.pool.lock();
        if let Some(connection) = table.remove(self.source, self.serial) {
            self.serial = table.next_serial();
            table.insert(self.source, self.serial, connection, self.pool.capacity);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pool.lock().remove(self.source, self.serial);
    }
}

#[derive(Debug)]
struct Pool {
    capacity: usize,
    table: Mutex<Table>,
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
struct Table {
    last_serial: u64,
    weight: usize,
    sources: HashMap<IpAddr, Source>,
    /// The last entry is the heaviest source, and among equals the source with the oldest permit.
    ranking: BTreeSet<Rank>,
}

type Rank = (usize, Reverse<u64>, IpAddr);

/// The permits of one source.
#[derive(Debug, Default)]
struct Source {
    weight: usize,
    by_serial: BTreeMap<u64, Connection>,
}

#[derive(Debug)]
struct Connection {
    weight: usize,
    /// Dropping the sender resolves the connection's [`Eviction`].
    _evict: oneshot::Sender<()>,
}

impl Table {
    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn insert(&mut self, source: IpAddr, serial: u64, connection: Connection, capacity: usize) {
        self.change(source, |held| {
            held.weight += connection.weight;
            held.by_serial.insert(serial, connection);
        });
        while self.weight > capacity
            && let Some(&(_, Reverse(oldest), heaviest)) = self.ranking.last()
        {
            self.remove(heaviest, oldest);
        }
    }

    fn remove(&mut self, source: IpAddr, serial: u64) -> Option<Connection> {
        self.change(source, |held| {
            held.by_serial.remove(&serial).inspect(|connection| held.weight -= connection.weight)
        })
    }

    /// Edits the permits of a source, and keeps the total and the ranking in step.
    fn change<T>(&mut self, source: IpAddr, edit: impl FnOnce(&mut Source) -> T) -> T {
        let held = self.sources.entry(source).or_default();
        let rank = |held: &Source| {
            held.by_serial.keys().next().map(|&oldest| (held.weight, Reverse(oldest), source))
        };
        if let Some(before) = rank(held) {
            self.ranking.remove(&before);
        }
        self.weight -= held.weight;
        let result = edit(held);
        self.weight += held.weight;
        if let Some(after) = rank(held) {
            self.ranking.insert(after);
        } else {
            self.sources.remove(&source);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    fn acquire(limiter: &ConnectionLimiter, peer: &str) -> (Permit, Eviction) {
        limiter.acquire(peer.parse().unwrap(), false)
    }

    fn evicted<const N: usize>(connections: &mut [(Permit, Eviction); N]) -> Vec<usize> {
        (0..N).filter(|&i| connections[i].1.try_recv() == Err(TryRecvError::Closed)).collect()
    }

    #[test]
    fn the_source_with_the_most_loses_its_oldest() {
        let limiter = ConnectionLimiter::new(3);
        let peers = ["192.0.2.1", "2001:db8::1", "2001:db8::2", "192.0.2.2", "192.0.2.3"];
        let mut connections = peers.map(|peer| acquire(&limiter, peer));
        // First the /64 with two permits, then the oldest among equals.
        assert_eq!(evicted(&mut connections), [0, 1]);

        let limiter = ConnectionLimiter::new(4);
        assert_eq!(evicted(&mut peers.map(|peer| acquire(&limiter, peer))), [1]);
        assert_eq!(limiter.occupied(), 0);
        assert!(limiter.public.lock().sources.is_empty());
    }

    #[test]
    fn a_heavy_connection_goes_first_and_an_active_one_last() {
        let limiter = ConnectionLimiter::new(3);
        let mut connections =
            ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(|peer| acquire(&limiter, peer));
        connections[2].0.set_weight(2);
        assert_eq!(evicted(&mut connections), [2]);
        connections[0].0.mark_active();
        let _newcomers = ["192.0.2.4", "192.0.2.5"].map(|peer| acquire(&limiter, peer));
        assert_eq!(evicted(&mut connections), [1, 2]);
    }

    #[test]
    fn others_cannot_push_out_a_listed_network() {
        let limiter = ConnectionLimiter::new(1);
        let mut listed = [limiter.acquire("192.0.2.1".parse().unwrap(), true)];
        let _others = ["192.0.2.2", "192.0.2.3"].map(|peer| acquire(&limiter, peer));
        assert!(evicted(&mut listed).is_empty());
    }
}
