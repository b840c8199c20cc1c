use cll_beacon::{Refusal, Status, Verifier, VerifierConfig};
use cll_lab::beacon::{Ca, Forger, Mix, Simulator, broadcasts, epoch};

use super::*;

const MOST_CANDIDATES: usize = 8208;
const NOTHING: Mix = Mix { beacons: 0, certificates: 0, headers: 0, parts: 0, repeats: 0 };
const SIGNATURES: Mix = Mix { certificates: 1, headers: 1, ..NOTHING };

/// A new host on a full link, which also loses a fifth of what the server sends.
fn joins_under(mix: Mix) -> Simulator {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    sim.loss = 0.2;
    sim.flood(mix, 1.0);
    catches_up(&mut sim, 10 * SECOND);
    assert!(sim.host.most_candidates <= MOST_CANDIDATES);

    // From here on the flood costs no memory and no signature checks.
    let checks = sim.host.checks;
    stays_in_step(&mut sim, SECOND / 2);
    assert_eq!((sim.host.checks, sim.host.verifier.candidates()), (checks, 0));
    assert_eq!(sim.host.accepted, [sim.generator.beacon(sim.true_index())]);
    sim
}

/// Whether the host has verified a header, so that it wants more than that, a certificate and a
/// beacon.
fn lacks_parts(sim: &mut Simulator) -> bool {
    sim.host.verifier.requests(sim.host_now()).len() > 3
}

#[test]
fn a_forged_part_is_refused() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    let genuine = broadcasts(&sim.generator, epoch());
    assert!(sim.run_until(SECOND, lacks_parts).is_some());
    let mut forger = Forger::new(1, &genuine, Mix { parts: 1, ..NOTHING });
    assert_eq!(sim.inject(forger.forge()), Err(Refusal::Forged));
}

#[test]
fn a_new_host_gets_through_forgeries_that_all_differ() {
    assert!(joins_under(SIGNATURES).host.most_candidates > 8000);
}

#[test]
fn a_new_host_gets_through_forgeries_that_each_outnumber_the_server() {
    assert!(joins_under(Mix { repeats: 11, ..SIGNATURES }).host.checks > 3000);
}

#[test]
fn a_new_host_gets_through_forged_beacons_headers_and_parts() {
    joins_under(Mix { beacons: 54, parts: 1, ..SIGNATURES });
}

#[test]
fn the_hash_puzzle_puts_the_server_first() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    sim.start_server(true, 18);
    sim.flood(Mix { repeats: 11, ..SIGNATURES }, 1.0);
    assert!(sim.run_until(SECOND, lacks_parts).is_some());
    assert!(sim.host.checks <= 200, "within the first slice of work, not {}", sim.host.checks);
}

#[test]
fn a_threshold_drops_easy_puzzles_unchecked() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    let mut config = VerifierConfig::default();
    config.min_puzzle_bits = 16;
    sim.host.verifier = Verifier::new(sim.ca.trust(), config);
    sim.run(3 * SECOND);
    assert_eq!((sim.status(), sim.host.checks), (Status::NoPackage, 0));
    sim.start_server(true, 16);
    sim.flood(SIGNATURES, 0.2);
    catches_up(&mut sim, 3 * SECOND);
    assert!(sim.host.checks < 10);
}

#[test]
fn forgeries_alone_give_a_host_nothing() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    let genuine = broadcasts(&sim.generator, epoch());
    sim.server = None;
    sim.flood(Mix { beacons: 1, parts: 1, ..SIGNATURES }, 0.002);
    // It even has the genuine certificate, so each header is checked.
    let certificate = genuine.iter().find(|message| message[1] == 0x21).unwrap();
    sim.run_until(3 * SECOND, |sim| sim.inject(certificate).is_err());
    assert!(sim.host.checks > 100);
    assert!(!lacks_parts(&mut sim), "a header was believed");
    assert_eq!(sim.status(), Status::NoPackage);
}

#[test]
fn short_headers_are_refused_so_that_a_link_carries_few() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    let mut forger = Forger::new(1, &broadcasts(&sim.generator, epoch()), SIGNATURES);
    for _ in 0..2 {
        assert_eq!(sim.inject(&forger.forge()[..1451]), Err(Refusal::Malformed));
    }
}

#[test]
fn replayed_headers_whose_parts_never_come_do_not_block_the_live_one() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    let dead = [2, 3, 4].map(|n| broadcasts(&sim.ca.server(n, epoch(), MINUTE), epoch()));
    let replays: Vec<_> = dead.iter().flatten().filter(|message| message[1] != 0x23).collect();
    let done = sim.run_until(3 * SECOND, |sim| {
        replays.iter().for_each(|message| _ = sim.inject(message));
        sim.is_in_step()
    });
    assert!(done.is_some());
}

#[test]
fn a_foreign_server_is_ignored() {
    let mut sim = Simulator::new(7, MINUTE, DAY);
    sim.generator = Ca::new(2).server(2, epoch(), MINUTE);
    sim.start_server(true, 0);
    sim.run(5 * SECOND);
    assert!(sim.host.checks > 0);
    assert_eq!(sim.status(), Status::NoPackage);
}
