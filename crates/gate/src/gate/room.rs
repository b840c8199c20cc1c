//! A bound on connections that slow ones cannot exhaust: a newcomer always gets a seat, and the
//! source that holds the most gives up its oldest.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

/// Resolves when its seat is taken away.
pub(crate) type Eviction = oneshot::Receiver<()>;

/// Two rooms of one size, so that nobody else can push out a listed network's connections.
#[derive(Debug)]
pub(crate) struct Rooms {
    public: Arc<Room>,
    listed: Arc<Room>,
}

impl Rooms {
    pub(crate) fn new(capacity: usize) -> Self {
        let room = || Arc::new(Room { capacity, seating: Mutex::default() });
        Self { public: room(), listed: room() }
    }

    pub(crate) fn enter(&self, peer: IpAddr, listed: bool) -> (Seat, Eviction) {
        let room = Arc::clone(if listed { &self.listed } else { &self.public });
        let ((_evict, eviction), source) = (oneshot::channel(), source(peer));
        let mut seating = room.lock();
        let ticket = seating.next_ticket();
        seating.insert(source, ticket, Occupant { weight: 1, _evict }, room.capacity);
        drop(seating);
        (Seat { room, source, ticket }, eviction)
    }

    /// The weight of all seats.
    pub(crate) fn occupied(&self) -> usize {
        self.public.lock().weight + self.listed.lock().weight
    }
}

/// An IPv4 address, or the /64 of an IPv6 address, since one host can use all of that.
fn source(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

/// A connection's place, which it leaves when this is dropped.
#[derive(Debug)]
pub(crate) struct Seat {
    room: Arc<Room>,
    source: IpAddr,
    ticket: u64,
}

impl Seat {
    /// Counts as `weight` connections from now on.
    pub(crate) fn weigh(&self, weight: usize) {
        let mut seating = self.room.lock();
        if let Some(occupant) = seating.remove(self.source, self.ticket) {
            let occupant = Occupant { weight, ..occupant };
            seating.insert(self.source, self.ticket, occupant, self.room.capacity);
        }
    }

    /// The weight of all seats of its source.
    pub(crate) fn crowd(&self) -> usize {
        self.room.lock().parties.get(&self.source).map_or(0, |party| party.weight)
    }

    /// Becomes the newest.
    pub(crate) fn renew(&mut self) {
        let mut seating = self.room.lock();
        if let Some(occupant) = seating.remove(self.source, self.ticket) {
            self.ticket = seating.next_ticket();
            seating.insert(self.source, self.ticket, occupant, self.room.capacity);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.room.lock().remove(self.source, self.ticket);
    }
}

#[derive(Debug)]
struct Room {
    capacity: usize,
    seating: Mutex<Seating>,
}

impl Room {
    fn lock(&self) -> MutexGuard<'_, Seating> {
        self.seating.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
struct Seating {
    tickets: u64,
    weight: usize,
    parties: HashMap<IpAddr, Party>,
    /// The last is the heaviest party, and among equals the one with the oldest seat.
    ranking: BTreeSet<Rank>,
}

type Rank = (usize, Reverse<u64>, IpAddr);

/// The seats of one source.
#[derive(Debug, Default)]
struct Party {
    weight: usize,
    by_ticket: BTreeMap<u64, Occupant>,
}

#[derive(Debug)]
struct Occupant {
    weight: usize,
    /// Dropping it tells the connection.
    _evict: oneshot::Sender<()>,
}

impl Seating {
    fn next_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    fn insert(&mut self, source: IpAddr, ticket: u64, occupant: Occupant, capacity: usize) {
        self.change(source, |party| {
            party.weight += occupant.weight;
            party.by_ticket.insert(ticket, occupant);
        });
        while self.weight > capacity
            && let Some(&(_, Reverse(oldest), heaviest)) = self.ranking.last()
        {
            self.remove(heaviest, oldest);
        }
    }

    fn remove(&mut self, source: IpAddr, ticket: u64) -> Option<Occupant> {
        self.change(source, |party| {
            party.by_ticket.remove(&ticket).inspect(|occupant| party.weight -= occupant.weight)
        })
    }

    /// Edits a party, and keeps the total and the ranking in step.
    fn change<T>(&mut self, source: IpAddr, edit: impl FnOnce(&mut Party) -> T) -> T {
        let party = self.parties.entry(source).or_default();
        let rank = |party: &Party| {
            party.by_ticket.keys().next().map(|&oldest| (party.weight, Reverse(oldest), source))
        };
        if let Some(before) = rank(party) {
            self.ranking.remove(&before);
        }
        self.weight -= party.weight;
        let result = edit(party);
        self.weight += party.weight;
        if let Some(after) = rank(party) {
            self.ranking.insert(after);
        } else {
            self.parties.remove(&source);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    fn enter(rooms: &Rooms, peer: &str) -> (Seat, Eviction) {
        rooms.enter(peer.parse().unwrap(), false)
    }

    fn evicted<const N: usize>(guests: &mut [(Seat, Eviction); N]) -> Vec<usize> {
        (0..N).filter(|&i| guests[i].1.try_recv() == Err(TryRecvError::Closed)).collect()
    }

    #[test]
    fn the_source_with_the_most_loses_its_oldest() {
        let rooms = Rooms::new(3);
        let peers = ["192.0.2.1", "2001:db8::1", "2001:db8::2", "192.0.2.2", "192.0.2.3"];
        let mut guests = peers.map(|peer| enter(&rooms, peer));
        // First the /64 with two seats, then the oldest among equals.
        assert_eq!(evicted(&mut guests), [0, 1]);

        let rooms = Rooms::new(4);
        assert_eq!(evicted(&mut peers.map(|peer| enter(&rooms, peer))), [1]);
        assert_eq!(rooms.occupied(), 0);
        assert!(rooms.public.lock().parties.is_empty());
    }

    #[test]
    fn a_heavy_seat_goes_first_and_a_renewed_one_last() {
        let rooms = Rooms::new(3);
        let mut guests = ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(|peer| enter(&rooms, peer));
        guests[2].0.weigh(2);
        assert_eq!(evicted(&mut guests), [2]);
        guests[0].0.renew();
        let _newcomers = ["192.0.2.4", "192.0.2.5"].map(|peer| enter(&rooms, peer));
        assert_eq!(evicted(&mut guests), [1, 2]);
    }

    #[test]
    fn others_cannot_push_out_a_listed_network() {
        let rooms = Rooms::new(1);
        let mut listed = [rooms.enter("192.0.2.1".parse().unwrap(), true)];
        let _others = ["192.0.2.2", "192.0.2.3"].map(|peer| enter(&rooms, peer));
        assert!(evicted(&mut listed).is_empty());
    }
}
