//! A worker's cache lets through only what the endpoint would.

use cll_lab::{ip, mac, sim};
use cll_proto::{HEADROOM, OVERHEAD, fast_path::FastPath};

use crate::*;

const REMOTE: [u8; 4] = [198, 51, 100, 1];

/// One worker of host `n`.
struct Worker {
    n: u8,
    fast_path: FastPath,
    /// How often it has needed the endpoint.
    locks: usize,
}

impl Worker {
    fn new(n: u8) -> Self {
        Self { n, fast_path: FastPath::default(), locks: 0 }
    }

    fn seal(&mut self, sim: &mut Simulator, frame: &[u8]) -> Option<Vec<u8>> {
        let mut sealer = self.fast_path.sealer(sim.now(self.n).monotonic, frame, |fast_path| {
            self.locks += 1;
            sim.call(self.n, |endpoint, now| endpoint.share(now, fast_path, frame));
        })?;
        let mut buffer = [&[0; HEADROOM], frame, &[0; OVERHEAD - HEADROOM]].concat();
        sealer.reserve(1);
        sealer.seal(&mut buffer, frame.len()).map(|_| buffer)
    }

    /// The plain frames that come of a datagram's payload.
    fn open(&mut self, sim: &mut Simulator, payload: &[u8]) -> Vec<Vec<u8>> {
        let mut plain = Vec::new();
        self.fast_path.open_datagrams(sim.now(self.n).monotonic, &mut payload.to_vec(), |opened| {
            let frame = opened.map(Some).unwrap_or_else(|deferred| {
                self.locks += 1;
                sim.call(self.n, |endpoint, now| endpoint.handle_deferred(now, deferred))
            });
            plain.extend(frame.map(<[u8]>::to_vec));
        });
        plain
    }
}

/// Alice is a router. Each host has a worker that holds the session.
fn busy() -> (Simulator, Worker, Worker) {
    let mut sim = Simulator::new(1, [Spec::router(ALICE), Spec::new(BOB)]);
    sim.connect(ALICE, BOB);
    let (mut alice, mut bob) = (Worker::new(ALICE), Worker::new(BOB));
    let first = alice.seal(&mut sim, &hello()).unwrap();
    assert_eq!(bob.open(&mut sim, &first), [hello()]);
    (alice.locks, bob.locks) = (0, 0);
    (sim, alice, bob)
}

fn hello() -> Vec<u8> {
    packets::udp(ALICE, BOB, b"hello")
}

#[test]
fn ordinary_traffic_needs_no_endpoint_and_is_counted() {
    let (mut sim, mut alice, mut bob) = busy();
    let before = sim.peer(BOB, ALICE).unwrap().rx_bytes;
    let run: Vec<u8> = (0..150).flat_map(|_| alice.seal(&mut sim, &hello()).unwrap()).collect();
    assert_eq!(bob.open(&mut sim, &run), vec![hello(); 150]);
    assert_eq!((alice.locks, bob.locks), (0, 0));
    let bytes = [sim.peer(ALICE, BOB).unwrap().tx_bytes, sim.peer(BOB, ALICE).unwrap().rx_bytes];
    assert_eq!(bytes, [before + 150 * hello().len() as u64; 2]);
}

#[test]
fn a_replay_or_forgery_in_a_run_costs_only_itself_and_junk_is_refused_at_once() {
    let (mut sim, mut alice, mut bob) = busy();
    let [first, mut second, third] = [(); 3].map(|()| alice.seal(&mut sim, &hello()).unwrap());
    second[40] ^= 1;
    let junk = vec![0; 9 * first.len()];
    assert_eq!(bob.open(&mut sim, &[&first[..], &second, &first, &third, &junk].concat()).len(), 2);
    assert!(Worker::new(BOB).open(&mut sim, &third).is_empty(), "all workers share one window");
    let reasons = [DropReason::BadTag, DropReason::Replay, DropReason::Malformed];
    assert_eq!(reasons.map(|reason| sim[BOB].dropped(reason)), [1, 2, 1]);
}

#[test]
fn a_datagram_carries_nothing_but_sealed_frames() {
    let (mut sim, _, mut bob) = busy();
    sim.reload(BOB, |spec| spec.config.mode = cll_proto::Mode::Observe);
    let request = sent(&sim, REQUEST).remove(0);
    for payload in [hello(), request, vec![7]] {
        let before = sim[BOB].dropped(DropReason::Malformed);
        assert!(bob.open(&mut sim, &payload).is_empty());
        assert!(sim[BOB].dropped(DropReason::Malformed) > before);
    }
}

#[test]
fn addresses_are_checked_both_ways_and_a_cached_verdict_ends_with_its_reason() {
    let (mut sim, mut alice, mut bob) = busy();
    let misdirected = packets::datagram((mac(ALICE), ip(ALICE)), (mac(BOB), ip(9)), 9, b"");
    assert_eq!(alice.seal(&mut sim, &misdirected), None);
    assert_eq!(alice.seal(&mut sim, &packets::udp(MALLORY, BOB, b"")), None);

    let mut passes = |sim: &mut Simulator, source: [u8; 4]| {
        let sealed = alice.seal(sim, &packets::udp_as(ALICE, BOB, source.into(), 9, b"")).unwrap();
        let before = bob.locks;
        (bob.open(sim, &sealed).len() == 1, bob.locks - before)
    };
    assert_eq!(passes(&mut sim, ip(9).octets()), (false, 1));
    assert_eq!([passes(&mut sim, REMOTE), passes(&mut sim, REMOTE)], [(true, 1), (true, 0)]);
    sim.reload(BOB, |spec| spec.config.networks.push("198.51.100.0/24".parse().unwrap()));
    assert!(!passes(&mut sim, REMOTE).0);
    assert_eq!(sim[BOB].dropped(DropReason::SpoofedAddress), 2);
}

#[test]
fn a_revoked_peer_is_cut_off_at_once_in_both_directions() {
    let (mut sim, mut alice, mut bob) = busy();
    let (on_its_way, answer) =
        (alice.seal(&mut sim, &hello()).unwrap(), packets::udp(BOB, ALICE, b""));
    assert!(bob.seal(&mut sim, &answer).is_some());
    let revoked = sim[ALICE].endpoint.credentials().certificate().clone();
    let list = sim::authority(0).revoke(None, &[revoked], sim::start().wall).unwrap();
    sim.call(BOB, |endpoint, now| endpoint.add_revocations(now, list)).unwrap();
    assert!(bob.open(&mut sim, &on_its_way).is_empty());
    assert_eq!(bob.seal(&mut sim, &answer), None);
}

#[test]
fn the_endpoints_timers_follow_traffic_that_it_never_sees() {
    let mut sim = connected(|spec| {
        (spec.config.idle_timeout, spec.config.rekey_after_frames) = (2 * SECOND, 100)
    });
    let (mut alice, mut bob) = (Worker::new(ALICE), Worker::new(BOB));
    for _ in 0..350 {
        let sealed = alice.seal(&mut sim, &hello()).unwrap();
        assert_eq!(bob.open(&mut sim, &sealed), [hello()]);
        sim.run_for(20 * MS);
    }
    assert_established(&sim);
    assert_eq!(sim.peer(ALICE, BOB).unwrap().handshakes, 4);
}
