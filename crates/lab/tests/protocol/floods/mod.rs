//! Three attackers fill their links with forged handshakes. Here the defences are compared and
//! combined; each module has what concerns only one.

mod admission;
mod counter_flooding;
mod detection;
mod puzzles;

use std::{collections::BTreeSet, sync::Arc};

use cll_beacon::{Emitter, EmitterConfig, Generator, Schedule};
use cll_lab::{
    flood::{Aim, Forger, Style},
    ip, mac,
    sim::{FRAME_TIME, authority, start},
};
use cll_pki::{Mac, PrivateKey, Template};
use cll_proto::{Defence, DefenceStatus, ETHERTYPE, Event};
use cll_puzzles::{Scheme, Solution};

use crate::*;

const STYLES: [Style; 5] =
    [Style::BadSolutions, Style::Different, Style::Groups(17), Style::Groups(200), Style::Replays];

pub(crate) fn beacon_server() -> Emitter {
    let key = PrivateKey::from_ed25519_seed(&[99; 32]).unwrap();
    let certificate =
        authority(0).issue(&Template::beacon("b"), key.public_key(), start().wall, 86_400 * SECOND);
    let schedule = Schedule::new(start().wall, 10 * SECOND).unwrap();
    let generator =
        Arc::new(Generator::new(schedule, &[9; 32], certificate.unwrap(), key).unwrap());
    Emitter::new(generator, EmitterConfig::default(), start()).unwrap()
}

/// Alice and Bob with a quarter of a core each, attackers, and perhaps a beacon server.
struct Siege {
    sim: Simulator,
    forgers: Vec<Forger>,
    beacons: Option<Emitter>,
    overheard: usize,
}

impl Siege {
    fn new(change: impl Fn(&mut Spec)) -> Self {
        let mut sim = pair(change);
        sim.job_time = 600 * MS / 1000;
        Self { sim, forgers: Vec::new(), beacons: None, overheard: 0 }
    }

    fn defended_by(defence: Defence) -> Self {
        let siege = Self::new(|spec| spec.config.defence = defence);
        if defence == Defence::Puzzles { siege.with_beacons() } else { siege }
    }

    fn with_beacons(mut self) -> Self {
        self.beacons = Some(beacon_server());
        self.run_for(8 * SECOND);
        self
    }

    fn attack(&mut self, aim: Aim, style: Style) {
        let absent = Spec::new(MALLORY).credentials().certificate().clone();
        self.forgers = (1..=3).map(|seed| Forger::new(absent.clone(), aim, style, seed)).collect();
        self.run_for(50 * MS);
    }

    fn step(&mut self) {
        let now = self.sim.now(ALICE);
        if let Some(server) =
            self.beacons.as_mut().filter(|server| server.poll_timeout() <= now.monotonic)
        {
            server.handle_timeout(now).unwrap();
            while let Some(message) = server.poll_transmit() {
                self.sim.inject(&packets::ethernet(mac(99), Mac::BROADCAST, ETHERTYPE, &message));
            }
        }
        let news = self.overheard..self.sim.wire.len();
        self.overheard = news.end;
        for forger in &mut self.forgers {
            self.sim.wire[news.clone()].iter().for_each(|frame| forger.overhear(frame));
            self.sim.inject(&forger.forge(now.wall));
        }
        self.sim.run_for(FRAME_TIME);
    }

    fn run_for(&mut self, time: Duration) {
        (0..time.div_duration_f64(FRAME_TIME) as u32).for_each(|_| self.step());
    }

    /// Whether Alice's search for Bob is answered within `time`.
    fn connects_within(&mut self, time: Duration) -> bool {
        let (before, end) = (self.sim[ALICE].received.len(), self.sim.now(ALICE).monotonic + time);
        self.sim.send(ALICE, &packets::arp_request(ALICE, BOB));
        while self.sim[ALICE].received.len() == before && self.sim.now(ALICE).monotonic < end {
            self.step();
        }
        self.sim[ALICE].received.len() > before
    }

    fn status(&self, n: u8) -> DefenceStatus {
        self.sim[n].endpoint.defence(self.sim.now(n))
    }
}

fn aims() -> [Aim; 2] {
    [Aim::Responder(ip(BOB)), Aim::Initiator]
}

fn stated_len(frame: &[u8], at: usize) -> usize {
    u16::from_be_bytes([frame[at], frame[at + 1]]).into()
}

fn solution(frame: &[u8]) -> Solution {
    Solution::from_bytes(&frame[20 + stated_len(frame, 18) + 40..18 + stated_len(frame, 16)])
        .unwrap()
}

#[test]
fn each_defence_gets_handshakes_through_each_flood() {
    for defence in [Defence::CounterFlooding, Defence::Puzzles] {
        let mut siege = Siege::defended_by(defence);
        for (aim, style) in aims().into_iter().flat_map(|aim| STYLES.map(|style| (aim, style))) {
            siege.attack(aim, style);
            for phase in 0..3 {
                assert!(siege.connects_within(250 * MS), "{defence} {aim:?} {style:?}");
                siege.run_for(25 * MS);
                siege.sim.close(ALICE);
                siege.run_for(phase * 11 * MS + MS);
            }
        }
        for status in [ALICE, BOB].map(|n| siege.status(n)) {
            let by_puzzles = defence == Defence::Puzzles;
            assert_eq!([status.puzzles_solved > 0, status.puzzles_accepted > 0], [by_puzzles; 2]);
            assert_eq!([status.bursts > 0, status.arbitrated > 0], [!by_puzzles; 2]);
        }
    }
}

#[test]
fn a_switch_that_loses_most_frames_to_the_flood_only_delays_a_handshake() {
    for (defence, style) in [
        (Defence::CounterFlooding, Style::Different),
        (Defence::Puzzles, Style::Different),
        (Defence::Auto, Style::Groups(1)),
    ] {
        let mut siege = Siege::defended_by(defence);
        siege.attack(Aim::Responder(ip(BOB)), style);
        siege.sim.faults.loss = 0.6;
        assert!(siege.connects_within(250 * MS), "{defence}");
    }
}

#[test]
fn with_no_defence_the_same_floods_win() {
    for aim in aims() {
        let mut siege = Siege::defended_by(Defence::Off);
        siege.attack(aim, Style::Different);
        // Forged replies can only follow the request, so a prompt genuine one would beat them.
        let mut is_first = true;
        siege.sim.block(move |frame| {
            kind(frame) == ADVERTISEMENT || kind(frame) == REPLY && std::mem::take(&mut is_first)
        });
        assert!(!siege.connects_within(SECOND), "{aim:?}");
    }
}

#[test]
fn by_default_a_puzzle_comes_first_and_a_host_without_beacons_still_gets_in() {
    let mut siege = Siege::new(|_| {}).with_beacons();
    siege.attack(Aim::Responder(ip(BOB)), Style::Different);
    assert!(siege.connects_within(100 * MS));
    assert_eq!((siege.status(ALICE).puzzles_solved, siege.status(ALICE).bursts), (1, 0));

    siege.sim.restart(ALICE);
    siege.run_for(10 * MS);
    assert!(siege.connects_within(250 * MS));
    assert_eq!((siege.status(ALICE).puzzles_solved, siege.status(ALICE).bursts), (0, 1));
}

#[test]
fn handshakes_that_are_never_answered_leave_a_new_one_its_burst_and_its_puzzle() {
    for defence in [Defence::CounterFlooding, Defence::Puzzles] {
        let mut siege = Siege::defended_by(defence);
        siege.attack(Aim::Responder(ip(BOB)), Style::Different);
        for absent in 100..112 {
            siege.sim.send(ALICE, &packets::arp_request(ALICE, absent));
            siege.run_for(200 * MS);
        }
        assert!(siege.connects_within(400 * MS), "{defence}");
        let solved: BTreeSet<_> = sent(&siege.sim, SOLVED).into_iter().collect();
        let first_puzzles: u64 =
            solved.iter().map(|frame| solution(frame).difficulty().work().hashes() >> 18).sum();
        assert!(first_puzzles <= 96 + 3 * 34, "{first_puzzles}");
    }
}
