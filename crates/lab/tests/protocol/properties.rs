//! What must hold in every run, however bad the wire. `PROPTEST_CASES` sets how many are tried.

use std::collections::{HashMap, HashSet};

use cll_lab::{contains, sim::Faults};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::*;

const HOSTS: [u8; 3] = [1, 2, 3];

#[derive(Debug, Clone)]
enum Step {
    Send { from: u8, to: u8, count: u8 },
    Ask { from: u8, to: u8 },
    Wait(Duration),
    Restart(u8),
    Close(u8),
    Replay(prop::sample::Index),
}

fn pairs() -> impl Strategy<Value = (u8, u8)> {
    (0..3u8, 1..3u8).prop_map(|(from, step)| (from + 1, (from + step) % 3 + 1))
}

fn traffic() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (pairs(), 1..40u8).prop_map(|((from, to), count)| Step::Send { from, to, count }),
        1 => pairs().prop_map(|(from, to)| Step::Ask { from, to }),
        4 => prop_oneof![0..3u32, 0..30u32, 0..900u32].prop_map(|millis| Step::Wait(millis * MS)),
    ]
}

fn upheaval() -> impl Strategy<Value = Step> {
    prop_oneof![
        12 => traffic(),
        1 => (1..4u8).prop_map(Step::Restart),
        1 => (1..4u8).prop_map(Step::Close),
        2 => any::<prop::sample::Index>().prop_map(Step::Replay),
    ]
}

fn faults(max_loss: u32, max_jitter: u32) -> impl Strategy<Value = Faults> {
    (0..=max_loss, 0..50u32, 0..=max_jitter).prop_map(|(loss, duplication, jitter)| Faults {
        loss: f64::from(loss) / 100.0,
        duplication: f64::from(duplication) / 100.0,
        jitter: jitter * MS,
    })
}

/// Returns the simulator, the datagrams sent and those received, across restarts.
fn play(seed: u64, faults: Faults, steps: &[Step]) -> (Simulator, Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let hasty =
        |spec: &mut Spec| (spec.config.rekey_after, spec.config.rekey_after_frames) = (SECOND, 100);
    // The seed also decides which hosts keep to version 1: each does in a quarter of the runs.
    let version =
        |spec: &mut Spec| spec.config.max_protocol = 1 + u8::from(seed >> (2 * spec.n) & 3 > 0);
    let mut sim = Simulator::new(seed, HOSTS.map(|n| Spec::new(n).with(hasty).with(version)));
    sim.faults = faults;
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for step in steps {
        match *step {
            Step::Send { from, to, count } => {
                for _ in 0..count {
                    let frame =
                        packets::udp(from, to, format!("secret number {}", sent.len()).as_bytes());
                    sim.send(from, &frame);
                    sent.push(frame);
                }
            }
            Step::Ask { from, to } => sim.send(from, &packets::arp_request(from, to)),
            Step::Wait(time) => sim.run_for(time),
            Step::Restart(n) => {
                received.append(&mut sim[n].received);
                sim.restart(n);
            }
            Step::Close(n) => sim.close(n),
            Step::Replay(_) if sim.wire.is_empty() => {}
            Step::Replay(index) => sim.inject(&index.get(&sim.wire).clone()),
        }
    }
    sim.run_for(SECOND);
    HOSTS.iter().for_each(|&n| received.append(&mut sim[n].received));
    received.retain(|frame| frame[12..14] == [8, 0]);
    (sim, sent, received)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_bad_wire_breaks_no_promise(seed: u64, faults in faults(40, 300), steps in vec(upheaval(), 1..60)) {
        let (mut sim, sent, received) = play(seed, faults, &steps);

        let mut unclaimed: HashSet<_> = sent.iter().collect();
        prop_assert!(received.iter().all(|frame| unclaimed.remove(frame)), "altered or doubled");
        prop_assert!(sim.wire.iter().all(|frame| !contains(frame, b"secret")));
        let mut nonces = HashMap::new();
        for frame in sim.wire.iter().filter(|frame| [SEALED, KEM_CIPHERTEXT].contains(&kind(frame))) {
            let nonce = if kind(frame) == SEALED { &frame[18..26] } else { &frame[18..22] };
            let earlier = nonces.insert((&frame[..16], nonce), frame);
            // Beside a burst, the very same frame is repeated against loss.
            prop_assert!(earlier.is_none_or(|earlier| earlier == frame), "a key and counter sealed two frames");
        }

        // Once the wire is well, steady traffic gets through within two seconds.
        sim.faults = Faults::default();
        let everyone = || HOSTS.iter().flat_map(|&from| HOSTS.map(|to| (from, to))).filter(|(from, to)| from != to);
        for _ in 0..20 {
            everyone().for_each(|(from, to)| sim.send(from, &packets::udp(from, to, b"knock")));
            sim.run_for(100 * MS);
        }
        for (from, to) in everyone() {
            prop_assert!(arrives(&mut sim, &packets::udp(from, to, b"well"), to, 10 * MS), "{from} to {to}");
        }
    }

    #[test]
    fn a_wire_that_only_reorders_and_repeats_loses_nothing(seed: u64, faults in faults(0, 20), steps in vec(traffic(), 1..80)) {
        let (sim, sent, received) = play(seed, faults, &steps);
        let overflow: u64 = HOSTS.iter().map(|&n| sim[n].dropped(cll_proto::DropReason::QueueFull)).sum();
        prop_assume!(overflow == 0);
        prop_assert_eq!(received.len(), sent.len());
    }
}

#[test]
fn one_seed_gives_one_run() {
    let faults = Faults { loss: 0.2, duplication: 0.2, jitter: 20 * MS };
    let steps = [
        Step::Ask { from: 1, to: 2 },
        Step::Send { from: 3, to: 1, count: 9 },
        Step::Wait(5 * SECOND),
    ];
    let wire = |seed| play(seed, faults, &steps).0.wire;
    assert_eq!(wire(1), wire(1));
    assert_ne!(wire(1), wire(2));
}
