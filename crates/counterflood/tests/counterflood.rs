//! The published figures, and the guarantee.

use std::time::Duration;

use counterflood::{Arbiter, Assumptions, Detector, Flooder, Lottery, Parameters, Sighting};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

const MS: Duration = Duration::from_millis(1);

fn parameters(
    attackers: u32,
    senders: u32,
    unbalance: f64,
    speed: f64,
    cpu_share: f64,
) -> Parameters {
    let mut assumed = Assumptions::new(speed);
    (assumed.attackers, assumed.senders, assumed.unbalance, assumed.cpu_share) =
        (attackers, senders, unbalance, cpu_share);
    Parameters::new(&assumed).unwrap()
}

/// The thesis's office LAN, in its section 3.2.5.
fn office() -> Parameters {
    Parameters::new(&Assumptions::new(3663.0)).unwrap()
}

#[test]
fn the_worked_examples_are_reproduced() {
    for (found, k, v, millis) in [
        (office(), 0.08, 50, [54.6001, 13.6500, 27.3000, 122.8501]),
        (parameters(1, 1, 0.38, 10_676.0, 0.25), 0.19, 22, [8.2428, 1.9720, 3.9439, 18.4575]),
        (parameters(10, 4, 0.3, 8000.0, 0.5), 0.021_428, 187, [46.75, 11.6667, 23.3333, 105.1667]),
    ] {
        assert!((found.link_share() - k).abs() < 1e-6);
        assert_eq!(found.verifications(), v);
        let times = [found.period(), found.presence(), found.burst(), found.worst_delay()];
        for (time, expected) in times.into_iter().zip(millis) {
            assert!((time.as_secs_f64() * 1e3 - expected).abs() < 1e-4, "{time:?} for {expected}");
        }
    }
}

#[test]
fn impossible_assumptions_are_refused() {
    let changes: [fn(&mut Assumptions); 7] = [
        |a| a.attackers = 0,
        |a| a.attackers = u32::MAX,
        |a| a.unbalance = f64::NAN,
        |a| a.cpu_share = 1.5,
        |a| a.verifications_per_second = 0.0,
        |a| a.verifications_per_second = -1.0,
        |a| a.verifications_per_second = f64::INFINITY,
    ];
    for change in changes {
        let mut assumed = Assumptions::new(1000.0);
        change(&mut assumed);
        assert!(Parameters::new(&assumed).is_err(), "{assumed:?}");
    }
}

#[test]
fn the_lottery_has_the_four_published_chances_and_the_arbiter_always_wins() {
    let (mut lottery, mut arbiter) = (Lottery::new(&office(), 1), Arbiter::new(&office()));
    for (total, copies, chance) in
        [(450, 9, 0.657_054), (4500, 90, 0.637_863), (450, 36, 0.988_033), (4500, 360, 0.984_898)]
    {
        assert!((lottery.chance(copies, total) - chance).abs() < 1e-6);
        let packets = || (0..total).map(|n| if n < copies { 0 } else { n }.to_be_bytes());
        let wins = (0..1000).filter(|_| {
            packets().for_each(|packet| lottery.offer(&packet));
            lottery.end_period().iter().any(|packet| **packet == [0; 8])
        });
        assert!((wins.count() as f64 / 1000.0 - chance).abs() < 0.05);
        packets().for_each(|packet| arbiter.offer(&packet));
        assert!(arbiter.end_period().iter().any(|winner| *winner.packet == [0; 8]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The attacker fills the link but for the sender's least share, chooses how to group its
    /// packets, and the order within each period is arbitrary.
    #[test]
    fn one_burst_wins_in_any_order_and_phase(
        attackers in 1..6u32,
        unbalance in 0.2..1.0,
        frames_per_second in 8200..90_000u32,
        phase in 0.0..1.0,
        groups in prop_oneof![1..300u32, Just(u32::MAX)],
        order in 0..3,
        seed: u64,
    ) {
        let parameters = parameters(attackers, 2, unbalance, 3663.0, 0.25);
        let (period, slot) = (parameters.period(), Duration::from_secs(1) / frames_per_second);
        let (mut flooder, mut arbiter) = (Flooder::new(&parameters), Arbiter::new(&parameters));
        let start = period.mul_f64(phase);
        flooder.begin(start);

        let (mut periods, mut credit) = ([Vec::new(), Vec::new()], 0.0);
        for (n, now) in (0..).map(|n| (n, slot * n)).take_while(|&(_, now)| now < 2 * period) {
            credit += if now >= start && flooder.is_bursting(now) { parameters.link_share() } else { 0.0 };
            let is_ours = credit >= 1.0 && flooder.take_copy(now);
            credit -= f64::from(u8::from(is_ours));
            periods[usize::from(now >= period)].push(if is_ours { 0 } else { 1 + n % groups });
        }
        let won = periods.into_iter().position(|mut packets| {
            match order {
                0 => fastrand::Rng::with_seed(seed).shuffle(&mut packets),
                1 => packets.sort_by_key(|&packet| packet != 0),
                _ => {}
            }
            packets.iter().for_each(|packet| arbiter.offer(&packet.to_be_bytes()));
            arbiter.end_period().iter().any(|winner| *winner.packet == [0; 4])
        });
        prop_assert!(won.is_some());
    }

    #[test]
    fn every_frequent_packet_survives_in_a_bounded_table(packets in vec(prop_oneof![0..4u8, any::<u8>()], 0..600)) {
        let parameters = parameters(1, 1, 1.0, 1000.0, 1.0);
        let (v, mut arbiter) = (parameters.verifications(), Arbiter::new(&parameters));
        packets.iter().for_each(|&packet| arbiter.offer(&[packet]));
        let winners = arbiter.end_period();
        prop_assert!(winners.len() <= v);
        for value in 0..=255 {
            let copies = packets.iter().filter(|&&packet| packet == value).count();
            let counted = winners.iter().find(|winner| *winner.packet == [value]).map(|winner| winner.copies);
            prop_assert!(counted.map_or(copies * (v + 1) <= packets.len(), |counted| counted <= copies as u64));
        }
    }
}

#[test]
fn bursts_double_and_then_end() {
    let mut flooder = Flooder::new(&office());
    let lengths = (0..6).map(|round| {
        let start = 1000 * MS * round;
        flooder.begin(start);
        (0..1000).filter(|&elapsed| flooder.take_copy(start + MS * elapsed)).count()
    });
    assert_eq!(lengths.collect::<Vec<_>>(), [35, 69, 137, 274, 0, 0]);
}

#[test]
fn a_burst_ends_even_if_the_clock_stands_still() {
    let mut flooder = Flooder::new(&office());
    flooder.begin(MS);
    assert_eq!((0..100_000).filter(|_| flooder.take_copy(MS)).count(), 65_536);
}

#[test]
fn only_different_packets_make_a_flood_and_it_passes() {
    let mut detector = Detector::new(10 * MS, 3);
    assert_eq!(detector.observe(MS, b"a"), Sighting::New);
    assert!((0..1000).all(|_| detector.observe(MS, b"a") == Sighting::Copy));
    assert!((2..100).all(|n| detector.observe(20 * MS * n, &n.to_be_bytes()) == Sighting::New));

    let start = 5000 * MS;
    let sightings = [b"a", b"b", b"c", b"d"].map(|packet| detector.observe(start, packet));
    assert_eq!(sightings, [Sighting::New, Sighting::New, Sighting::New, Sighting::Flood]);
    assert_eq!(detector.observe(start + 999 * MS, b"e"), Sighting::Flood);
    assert_eq!(detector.observe(start + 1000 * MS, b"f"), Sighting::New);
}
