//! Paced traffic, whose every byte is checked against a seeded sequence.

use std::{
    fmt,
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::{Host, PATIENCE};
use crate::ip;

const BLOCK_LEN: usize = 32 << 10;
/// The longer ones take two fragments.
const MAX_DATAGRAM_LEN: usize = 2000;
/// Longer than TCP pauses after an outage that anybody waits for.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(200);

/// Traffic from one host to another, until it is finished or dropped. It displays as its totals.
#[derive(Debug)]
pub struct Stream {
    name: String,
    tally: Arc<Tally>,
    threads: Vec<JoinHandle<()>>,
}

/// A unit is a block or a datagram.
#[derive(Debug, Default)]
struct Tally {
    is_over: AtomicBool,
    sent: AtomicU64,
    arrived: AtomicU64,
    bytes: AtomicU64,
}

impl Tally {
    /// The numbers of the units to send, each when it is due. Lost time is not made up for.
    fn pace(&self, per_second: u32) -> impl Iterator<Item = u64> {
        let (interval, mut due) = (Duration::from_secs(1) / per_second, Instant::now());
        std::iter::from_fn(move || {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            due = (due + interval).max(Instant::now());
            (!self.is_over.load(SeqCst)).then(|| self.sent.fetch_add(1, SeqCst))
        })
    }

    fn count(&self, len: usize) {
        self.arrived.fetch_add(1, SeqCst);
        self.bytes.fetch_add(len as u64, SeqCst);
    }
}

impl Stream {
    /// A connection that carries so many blocks of 32 KiB a second. None may be lost.
    pub fn tcp(from: &Host, to: &Host, per_second: u32) -> Self {
        let listener = to.within(|| TcpListener::bind((ip(to.n), 0))).unwrap();
        let connect = || TcpStream::connect_timeout(&listener.local_addr()?, PATIENCE);
        let (mut near, far) = (from.within(connect).unwrap(), listener.accept().unwrap().0);
        near.set_write_timeout(Some(MAX_SILENCE)).unwrap();
        far.set_read_timeout(Some(MAX_SILENCE)).unwrap();
        let (mut stream, seed) = Self::new("TCP", from, to);
        stream.spawn(move |tally| {
            tally.pace(per_second).for_each(|number| near.write_all(&block(seed, number)).unwrap());
        });
        stream.spawn(move |tally| check_blocks(far, seed, tally).unwrap());
        stream
    }

    /// So many datagrams a second, of 1 KB on average. They may be lost or reordered.
    pub fn udp(from: &Host, to: &Host, per_second: u32) -> Self {
        Self::datagrams("UDP", from, to, ip(to.n), per_second)
    }

    /// The same to the LAN's broadcast address, where `to` listens.
    pub fn broadcast(from: &Host, to: &Host, per_second: u32) -> Self {
        Self::datagrams("broadcast", from, to, ip(255), per_second)
    }

    fn datagrams(kind: &str, from: &Host, to: &Host, address: Ipv4Addr, per_second: u32) -> Self {
        // A broadcast reaches every host, so each pair of hosts has a port of its own.
        let port = 10_000 + 256 * u16::from(from.n % 128) + u16::from(to.n);
        let inbox = to.within(|| UdpSocket::bind((address, port))).unwrap();
        let outbox = from.within(|| UdpSocket::bind((ip(from.n), 0))).unwrap();
        outbox.set_broadcast(true).unwrap();
        outbox.set_write_timeout(Some(TICK)).unwrap();
        inbox.set_read_timeout(Some(TICK)).unwrap();
        let target = (address, port);
        let (mut stream, seed) = Self::new(kind, from, to);
        stream.spawn(move |tally| {
            // One that cannot be sent counts as lost.
            tally.pace(per_second).for_each(|n| _ = outbox.send_to(&datagram(seed, n), target));
        });
        stream.spawn(move |tally| {
            let (mut seen, mut buffer) = (Seen::default(), [0; MAX_DATAGRAM_LEN + 1]);
            loop {
                match inbox.recv(&mut buffer) {
                    Ok(len) => seen.check(&buffer[..len], seed, tally).unwrap(),
                    Err(_) if tally.is_over.load(SeqCst) => break,
                    Err(_) => {}
                }
            }
        });
        stream
    }

    /// The seed differs between streams, so that one's bytes cannot pass for another's.
    fn new(kind: &str, from: &Host, to: &Host) -> (Self, u64) {
        let name = format!("{kind} from host{} to host{}", from.n, to.n);
        let seed = u64::from_be_bytes([kind.as_bytes()[0], from.n, to.n, 0, 0, 0, 0, 0]);
        (Self { name, tally: Arc::default(), threads: Vec::new() }, seed)
    }

    fn spawn(&mut self, work: impl FnOnce(&Tally) + Send + 'static) {
        let (tally, thread) = (Arc::clone(&self.tally), thread::Builder::new());
        self.threads.push(thread.name(self.name.clone()).spawn(move || work(&tally)).unwrap());
    }

    /// The bytes that have arrived intact.
    pub fn bytes(&self) -> u64 {
        self.tally.bytes.load(SeqCst)
    }

    /// How many of the datagrams sent have not arrived.
    pub fn lost(&self) -> u64 {
        self.tally.sent.load(SeqCst) - self.tally.arrived.load(SeqCst)
    }

    /// Panics if anything has arrived wrong or twice, or the connection has broken.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert!(!self.threads.iter().any(JoinHandle::is_finished), "{} has failed", self.name);
    }

    /// Stops sending, and checks what is still on its way.
    #[track_caller]
    pub fn finish(&mut self) {
        self.tally.is_over.store(true, SeqCst);
        for thread in self.threads.drain(..) {
            assert!(thread.join().is_ok(), "{} has failed", self.name);
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.tally.is_over.store(true, SeqCst);
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [sent, arrived] = [&self.tally.sent, &self.tally.arrived].map(|n| n.load(SeqCst));
        write!(f, "{}: {} bytes; {arrived} of {sent} arrived", self.name, self.bytes())
    }
}

fn block(seed: u64, number: u64) -> Vec<u8> {
    let mut block = vec![0; BLOCK_LEN];
    Rng::with_seed(seed ^ number).fill(&mut block);
    block
}

fn check_blocks(mut reader: impl Read, seed: u64, tally: &Tally) -> Result<(), String> {
    let mut received = Vec::new();
    loop {
        let number = tally.arrived.load(SeqCst);
        received.clear();
        let read = reader.by_ref().take(BLOCK_LEN as u64).read_to_end(&mut received);
        match read.map_err(|error| format!("block {number}: {error}"))? {
            0 if number == tally.sent.load(SeqCst) => return Ok(()),
            len if received == block(seed, number) => tally.count(len),
            _ => return Err(format!("block {number} is corrupt or cut short")),
        }
    }
}

/// It begins with its number.
fn datagram(seed: u64, number: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed ^ number);
    let mut datagram = vec![0; random.usize(16..=MAX_DATAGRAM_LEN)];
    datagram[..8].copy_from_slice(&number.to_be_bytes());
    random.fill(&mut datagram[8..]);
    datagram
}

/// Which datagrams have arrived.
#[derive(Default)]
struct Seen(Vec<bool>);

impl Seen {
    fn check(&mut self, received: &[u8], seed: u64, tally: &Tally) -> Result<(), String> {
        self.0.resize(tally.sent.load(SeqCst) as usize, false);
        let number = received.first_chunk().map_or(u64::MAX, |head| u64::from_be_bytes(*head));
        match self.0.get_mut(number as usize).filter(|_| received == datagram(seed, number)) {
            None => Err(format!("datagram {number} is corrupt")),
            Some(true) => Err(format!("datagram {number} arrived twice")),
            Some(is_seen) => {
                *is_seen = true;
                tally.count(received.len());
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_sent() -> Tally {
        Tally { sent: 2.into(), ..Tally::default() }
    }

    #[test]
    fn a_changed_repeated_or_missing_block_is_found() {
        let check = |bytes: &[u8]| check_blocks(bytes, 0, &two_sent());
        let mut whole = [block(0, 0), block(0, 1)].concat();
        assert_eq!(check(&whole), Ok(()));
        assert!(check(&whole[..BLOCK_LEN]).is_err() && check(&block(0, 0).repeat(2)).is_err());
        whole[2 * BLOCK_LEN - 1] ^= 1;
        assert!(check(&whole).is_err());
    }

    #[test]
    fn a_changed_or_repeated_datagram_is_found_and_a_late_one_passes() {
        let (mut seen, tally) = (Seen::default(), two_sent());
        let mut check = |bytes: &[u8]| seen.check(bytes, 0, &tally);
        let (first, second) = (datagram(0, 0), datagram(0, 1));
        let mut changed = first.clone();
        changed[15] ^= 1;
        for wrong in [&changed[..], &first[..15], &[], &datagram(0, 2), &datagram(1 << 56, 0)] {
            assert!(check(wrong).unwrap_err().ends_with("corrupt"));
        }
        assert_eq!([check(&second), check(&first)], [Ok(()), Ok(())]);
        assert!(check(&second).unwrap_err().ends_with("twice"));
    }
}
