//! The protocol in the simulator.

mod attacks;
mod bounds;
mod broadcast;
mod clocks;
mod compression;
mod dhcp;
mod fast_path;
mod floods;
mod handshake;
mod hybrid;
mod ipv6;
mod lifetime;
mod mtu;
mod plaintext;
mod port_theft;
mod properties;
mod quiet;
mod reload;
mod revocation;
mod samples;
mod sealing;
mod udp;
mod versions;

use std::time::Duration;

use cll_lab::{
    packets,
    sim::{Simulator, Spec},
};
use cll_proto::{DropReason, PeerState};

const ALICE: u8 = 1;
const BOB: u8 = 2;
const MALLORY: u8 = 66;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

const SEALED: u8 = 1;
const REQUEST: u8 = 2;
const REPLY: u8 = 3;
const ALERT: u8 = 7;
const SOLVED: u8 = 8;
const CREDENTIAL: u8 = 9;
const MANIFEST: u8 = 11;
const PART: u8 = 12;
const SOLICITATION: u8 = 19;
const ADVERTISEMENT: u8 = 20;
const KEM_KEY: u8 = 21;
const KEM_CIPHERTEXT: u8 = 22;
const UNREACHABLE: u8 = 23;

fn kind(frame: &[u8]) -> u8 {
    frame[15]
}

fn is_plain(frame: &[u8]) -> bool {
    frame[12..14] != [0x07, 0xd0]
}

fn sender(frame: &[u8]) -> u8 {
    frame[11]
}

fn is_broadcast(frame: &[u8]) -> bool {
    frame[..6] == [0xff; 6]
}

/// The change that makes a host keep to version 1, whose handshakes are all broadcast.
fn version_1(spec: &mut Spec) {
    spec.config.max_protocol = 1;
}

fn sent(sim: &Simulator, wanted: u8) -> Vec<Vec<u8>> {
    sim.wire.iter().filter(|frame| !is_plain(frame) && kind(frame) == wanted).cloned().collect()
}

/// Alice and Bob, both changed by `change`.
fn pair(change: impl Fn(&mut Spec)) -> Simulator {
    Simulator::new(1, [ALICE, BOB].map(|n| Spec::new(n).with(&change)))
}

fn connected(change: impl Fn(&mut Spec)) -> Simulator {
    let mut sim = pair(change);
    sim.connect(ALICE, BOB);
    assert_established(&sim);
    sim
}

/// Loses the first `count` frames for which `matches` is true.
fn lose(sim: &mut Simulator, mut count: usize, matches: impl Fn(&[u8]) -> bool + 'static) {
    sim.block(move |frame| {
        let is_lost = count > 0 && matches(frame);
        count -= usize::from(is_lost);
        is_lost
    });
}

fn state(sim: &Simulator, n: u8, about: u8) -> Option<PeerState> {
    sim.peer(n, about).map(|peer| peer.state)
}

#[track_caller]
fn assert_established(sim: &Simulator) {
    assert_eq!([state(sim, ALICE, BOB), state(sim, BOB, ALICE)], [Some(PeerState::Established); 2]);
}

/// Whether `frame` reaches the stack of host `to` within `time`.
fn arrives(sim: &mut Simulator, frame: &[u8], to: u8, time: Duration) -> bool {
    let before = sim[to].received.len();
    sim.send(sender(frame), frame);
    sim.run_for(time);
    sim[to].received[before..].iter().any(|received| received == frame)
}

#[track_caller]
fn assert_traffic_flows(sim: &mut Simulator) {
    for (from, to) in [(ALICE, BOB), (BOB, ALICE)] {
        assert!(arrives(sim, &packets::udp(from, to, b"still there?"), to, 20 * MS), "from {from}");
    }
}

/// Checks that `frame` does not reach host `to`, which drops one frame for `reason`.
#[track_caller]
fn assert_refused(sim: &mut Simulator, frame: &[u8], to: u8, reason: DropReason) {
    let before = sim[to].dropped(reason);
    assert!(!arrives(sim, frame, to, SECOND), "it arrived");
    assert_eq!(sim[to].dropped(reason), before + 1, "{reason}");
}

/// Whether an outsider's `frame` reaches the stack of host `to`.
fn gets_in(sim: &mut Simulator, frame: &[u8], to: u8) -> bool {
    let before = sim[to].received.len();
    sim.inject(frame);
    sim.run_for(MS);
    sim[to].received.len() > before
}
