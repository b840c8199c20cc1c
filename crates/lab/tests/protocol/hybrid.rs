//! Keys from X25519 and ML-KEM together.

use cll_proto::{ConfigError, PostQuantum};

use crate::*;

fn with_settings(settings: [PostQuantum; 2]) -> Simulator {
    pair(|spec| spec.config.post_quantum = settings[usize::from(spec.n == BOB)])
}

fn is_post_quantum(sim: &Simulator) -> [bool; 2] {
    [(ALICE, BOB), (BOB, ALICE)].map(|(n, about)| sim.peer(n, about).unwrap().is_post_quantum)
}

#[test]
fn the_exchange_adds_no_round_trip() {
    let mut sim = pair(|_| {});
    assert!(arrives(&mut sim, &packets::udp(ALICE, BOB, b"hello"), BOB, MS));
    let order: Vec<_> = sim.wire.iter().map(|frame| (sender(frame), kind(frame))).collect();
    let expected =
        [(ALICE, REQUEST), (BOB, REPLY), (BOB, KEM_KEY), (ALICE, KEM_CIPHERTEXT), (ALICE, SEALED)];
    assert_eq!(order[..5], expected);
    assert_eq!(is_post_quantum(&sim), [true; 2]);
    assert_eq!(sim[ALICE].all_dropped() + sim[BOB].all_dropped(), 0);
}

#[test]
fn the_two_settings_decide_in_either_role() {
    use PostQuantum::{Off, Prefer, Require};
    for (settings, expected) in [
        ([Prefer, Require], Some(true)),
        ([Require, Prefer], Some(true)),
        ([Prefer, Off], Some(false)),
        ([Off, Prefer], Some(false)),
        ([Require, Off], None),
        ([Off, Require], None),
    ] {
        let mut sim = with_settings(settings);
        let has_arrived = arrives(&mut sim, &packets::udp(ALICE, BOB, b"hello"), BOB, SECOND);
        assert_eq!(has_arrived.then(|| is_post_quantum(&sim)), expected.map(|it| [it; 2]));
        let refusals = [ALICE, BOB].map(|n| sim[n].dropped(DropReason::NoPostQuantum));
        assert_eq!(refusals != [0; 2], expected.is_none(), "{settings:?}");
    }
}

#[test]
fn data_waits_and_nothing_falls_back_when_the_exchange_is_blocked() {
    for blocked in [KEM_KEY, KEM_CIPHERTEXT] {
        let mut sim = pair(|_| {});
        sim.block(move |frame| kind(frame) == blocked);
        for _ in 0..30 {
            assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"secret"), BOB, SECOND));
        }
        assert!(blocked == KEM_CIPHERTEXT || sent(&sim, SEALED).is_empty());
        assert!(sim.peer(ALICE, BOB).is_none_or(|it| it.ciphers.is_none() || it.is_post_quantum));
        assert_ne!(state(&sim, BOB, ALICE), Some(PeerState::Established));
    }
}

#[test]
fn a_lost_key_or_ciphertext_is_repeated_unchanged_and_costs_no_frame() {
    for lost in [KEM_KEY, KEM_CIPHERTEXT] {
        let mut sim = pair(|_| {});
        lose(&mut sim, 2, move |frame| kind(frame) == lost);
        (0..50).for_each(|n| sim.send(ALICE, &packets::udp(ALICE, BOB, &[n])));
        sim.run_for(SECOND);
        assert_eq!(sim[BOB].datagrams().concat(), Vec::from_iter(0..50));
        assert!(sent(&sim, lost).windows(2).all(|pair| pair[0] == pair[1]));
    }
}

#[test]
fn a_forged_key_or_ciphertext_does_not_disturb_the_exchange() {
    for (withheld, receiver) in [(KEM_KEY, ALICE), (KEM_CIPHERTEXT, BOB)] {
        let mut sim = pair(|_| {});
        sim.block(move |frame| kind(frame) == withheld);
        sim.send(ALICE, &packets::udp(ALICE, BOB, b"hello"));
        sim.run_for(MS);
        let genuine = sent(&sim, withheld).remove(0);
        for at in 0..genuine.len() {
            let mut forged = genuine.clone();
            forged[at] ^= 1;
            sim.inject_at(receiver, &forged);
        }
        sim.run_for(MS);
        assert!(sim[BOB].received.is_empty());
        sim.inject(&genuine);
        sim.run_for(MS);
        assert_eq!(sim[BOB].datagrams(), [b"hello"]);
    }
}

#[test]
fn an_offer_cannot_be_stripped() {
    for stripped in [REQUEST, REPLY] {
        let mut sim = pair(|_| {});
        sim.block(move |frame| kind(frame) == stripped);
        sim.send(ALICE, &packets::udp(ALICE, BOB, b"hello"));
        sim.run_for(MS);
        let mut forged = sent(&sim, stripped).remove(0);
        let features = forged.windows(5).rposition(|it| it == [0, 5, 0, 15, 1]).unwrap();
        forged[features + 4] = 0;
        sim.inject(&forged);
        sim.run_for(MS);
        let receiver = if stripped == REQUEST { BOB } else { ALICE };
        assert_eq!(sim[receiver].dropped(DropReason::BadSignature), 1);
        assert!(sent(&sim, SEALED).is_empty());
    }
}

#[test]
fn every_rekey_is_hybrid() {
    let mut sim = connected(|spec| spec.config.rekey_after = SECOND);
    for _ in 0..50 {
        assert_traffic_flows(&mut sim);
        assert_eq!(is_post_quantum(&sim), [true; 2]);
        sim.run_for(100 * MS);
    }
    let handshakes = sim.peer(ALICE, BOB).unwrap().handshakes as usize;
    assert!(handshakes > 5);
    assert_eq!([KEM_KEY, KEM_CIPHERTEXT].map(|kind| sent(&sim, kind).len()), [handshakes; 2]);
}

#[test]
fn a_reload_with_require_closes_classical_sessions() {
    let mut sim = with_settings([PostQuantum::Prefer, PostQuantum::Off]);
    sim.connect(ALICE, BOB);
    sim.block(|_| true);
    sim.reload(ALICE, |spec| spec.config.post_quantum = PostQuantum::Require);
    assert_eq!(state(&sim, ALICE, BOB), Some(PeerState::Closed));
    sim.block(|_| false);
    assert!(!arrives(&mut sim, &packets::udp(BOB, ALICE, b"classical"), ALICE, SECOND));

    sim.reload(BOB, |spec| spec.config.post_quantum = PostQuantum::Prefer);
    sim.run_for(5 * SECOND);
    assert_traffic_flows(&mut sim);
    assert_eq!(is_post_quantum(&sim), [true; 2]);
}

#[test]
fn a_host_that_is_revoked_during_the_exchange_gets_no_session() {
    for (withheld, judge, revoked) in [(KEM_KEY, ALICE, BOB), (KEM_CIPHERTEXT, BOB, ALICE)] {
        let mut sim = pair(|_| {});
        sim.block(move |frame| kind(frame) == withheld);
        sim.send(ALICE, &packets::udp(ALICE, BOB, b"hello"));
        sim.run_for(MS);
        let certificate = [sim[revoked].spec.credentials().certificate().clone()];
        let list = cll_lab::sim::authority(0).revoke(None, &certificate, sim.now(judge).wall);
        sim.call(judge, |it, now| it.add_revocations(now, list.unwrap())).unwrap();
        sim.block(|_| false);
        sim.run_for(5 * SECOND);
        assert!(sim[BOB].received.is_empty());
    }
}

#[test]
fn a_link_too_small_for_the_exchange_offers_none_and_cannot_require_it() {
    let mut sim = connected(|spec| spec.config.link_mtu = if spec.n == BOB { 1207 } else { 1500 });
    assert_eq!(is_post_quantum(&sim), [false; 2]);
    let (mut config, credentials) = (sim[BOB].spec.config.clone(), sim[BOB].spec.credentials());
    config.post_quantum = PostQuantum::Require;
    let result = sim.call(BOB, |it, now| it.reconfigure(now, config, credentials));
    assert_eq!(result, Err(ConfigError::MtuTooSmallForPostQuantum(1207)));
    assert_eq!(is_post_quantum(&connected(|spec| spec.config.link_mtu = 1208)), [true; 2]);
}
