//! The verifier, the queue, the governor and the counting of copies.

use std::time::Instant;

use cll_puzzles::admission::{Copies, Governor, GovernorConfig, Queue, Verifier};
use cll_puzzles::{Error, Work};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::oracle::seeded;
use crate::*;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_verifier_takes_a_request_once_for_each_difficulty_and_fails_closed_when_full() {
    let (verifier, start) = (Verifier::new(2, 10 * SECOND).unwrap(), Instant::now());
    let demand = Difficulty::gpuz(4, 0).unwrap();
    let redeem = |seconds: u32, q| {
        let solution = solve_own(Difficulty::gpuz(q, 0).unwrap());
        verifier.redeem(start + seconds * SECOND, &solution, &request(), demand).map(Work::hashes)
    };
    assert!(matches!(redeem(0, 3), Err(Error::TooEasy { .. })));
    assert_eq!(redeem(0, 4), Ok(16));
    assert_eq!(redeem(0, 4), Err(Error::Replayed), "a different answer to the same puzzle");
    assert_eq!(redeem(1, 5), Ok(32));
    assert_eq!(redeem(9, 6), Err(Error::ReplayCacheFull));
    assert_eq!(redeem(9, 4), Err(Error::Replayed));
    assert_eq!(redeem(10, 6), Ok(64));
    assert_eq!(verifier.remembered(), 2);
}

#[test]
fn a_wrong_answer_neither_passes_nor_takes_room() {
    let (verifier, solution) = (Verifier::new(1, SECOND).unwrap(), solve_own(roots(1)));
    let verdict = verifier.redeem(Instant::now(), &solution, &other_request(), roots(1));
    assert_eq!((verdict, verifier.remembered()), (Err(Error::WrongSolution), 0));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_queue_behaves_like_a_list_that_is_searched(
        steps in vec((0u32..3, prop::option::weighted(0.7, 0u64..4)), 0..100),
    ) {
        let (mut queue, mut now) = (Queue::new(5, 10 * SECOND).unwrap(), Instant::now());
        let mut list: Vec<(Instant, u64, usize)> = Vec::new();
        for (id, (pause, work)) in steps.into_iter().enumerate() {
            now += pause * SECOND;
            let is_fresh = |arrived: Instant| now - arrived < 10 * SECOND;
            let rank = |list: &[(_, u64, _)], index: usize| (list[index].1, usize::MAX - index);
            let (actual, index) = if let Some(work) = work {
                list.push((now, work, id));
                let least = (0..list.len()).min_by_key(|&index| rank(&list, index));
                let loser = if is_fresh(list[0].0) { least } else { Some(0) };
                (queue.push(now, Work::from_hashes(work), id), loser.filter(|_| list.len() > 5))
            } else {
                list.retain(|entry| is_fresh(entry.0));
                (queue.pop(now), (0..list.len()).max_by_key(|&index| rank(&list, index)))
            };
            prop_assert_eq!(actual, index.map(|index| list.remove(index).2));
            prop_assert_eq!(queue.len(), list.len());
            prop_assert_eq!(queue.poll_timeout(), list.first().map(|entry| entry.0 + 10 * SECOND));
        }
    }
}

fn governor(max_work: u64) -> Governor {
    let mut config = GovernorConfig::default();
    (config.min_work, config.max_work) = (Work::from_hashes(100), Work::from_hashes(max_work));
    Governor::new(config).unwrap()
}

#[test]
fn the_governor_rises_holds_falls_and_stops() {
    let (mut governor, start) = (governor(500), Instant::now());
    for (millis, load, expected) in [
        (0, 39, None),
        (0, 40, Some(100)),
        (999, 1000, Some(100)),
        (1000, 40, Some(200)),
        (2000, 40, Some(400)),
        (3000, 40, Some(500)),
        (4000, 40, Some(500)),
        (9000, 11, Some(500)),
        (9999, 10, Some(500)),
        (10_000, 10, Some(250)),
        (12_000, 0, Some(100)),
        (12_500, 11, Some(100)),
        (13_000, 0, Some(100)),
        (13_500, 0, None),
        (14_000, 39, None),
    ] {
        let demand = governor.update(start + Duration::from_millis(millis), load);
        assert_eq!(demand.map(Work::hashes), expected, "at {millis} ms");
    }
}

#[test]
fn the_governor_holds_a_flood_to_what_the_server_can_take() {
    let (mut governor, start) = (governor(1 << 20), Instant::now());
    // In each tick of 10 ms the server finishes 10 requests, and the attacker does 100,000 hashes.
    let (mut backlog, mut overloaded_ticks) = (0, 0);
    for tick in 0..10_000 {
        let demand = governor.update(start + tick * SECOND / 100, backlog);
        let admitted = demand.map_or(1000, |work| 100_000 / work.hashes() as usize);
        backlog = (backlog + admitted).min(200).saturating_sub(10);
        overloaded_ticks += u32::from(tick >= 1000 && backlog == 190);
        assert!(tick == 0 || demand.is_some_and(|work| work.hashes() <= 25_600));
    }
    assert!(overloaded_ticks < 9000 / 3, "{overloaded_ticks}");
}

#[test]
fn copies_count_within_their_window_and_their_capacity() {
    let (mut copies, start) = (Copies::new(2, 2, 5 * SECOND).unwrap(), Instant::now());
    let mut observe = |seconds: u32, name: &[u8]| {
        copies.observe(start + seconds * SECOND, &Binding::new(&[name]))
    };
    assert_eq!([b"a"; 4].map(|name| observe(0, name)), [false, true, false, true]);
    assert_eq!([0, 5, 9].map(|seconds| observe(seconds, b"b")), [false, false, true]);
    assert_eq!([b"c", b"d", b"c"].map(|name| observe(20, name)), [false, false, true]);
    assert_eq!([b"e", b"f", b"g", b"e"].map(|name| observe(30, name)), [false; 4]);
}

#[test]
fn senseless_settings_are_refused() {
    let (mut inverted, mut shrinking) = (GovernorConfig::default(), GovernorConfig::default());
    inverted.low = inverted.high;
    shrinking.max_work = Work::from_hashes(1);
    let mut eternal = IssuerConfig::default();
    eternal.lifetime = Duration::MAX;
    for error in [
        Governor::new(inverted).err(),
        Governor::new(shrinking).err(),
        Issuer::new(&secret(1), eternal).err(),
        Verifier::new(0, SECOND).err(),
        Queue::<()>::new(usize::MAX, SECOND).err(),
        Queue::<()>::new(1, Duration::ZERO).err(),
        Copies::new(0, 1, SECOND).err(),
    ] {
        assert!(matches!(error, Some(Error::OutOfRange { .. })), "{error:?}");
    }
}

#[test]
fn only_sustained_overload_raises_the_work_and_ordinary_load_does_not_keep_it() {
    let (mut governor, start) = (governor(500), Instant::now());
    for (millis, load, expected) in [
        // A burst, with ordinary load after it.
        (0, 100, Some(100)),
        (300, 30, Some(100)),
        (1000, 30, None),
        // A peak in every interval.
        (2000, 40, Some(100)),
        (2500, 39, Some(100)),
        (3000, 40, Some(100)),
        (3500, 39, Some(100)),
        (4000, 40, Some(100)),
        // Overload that lasts.
        (5000, 40, Some(200)),
        (6000, 40, Some(400)),
        (6100, 30, Some(400)),
        (15_900, 30, Some(400)),
        (16_900, 30, Some(200)),
        (17_900, 30, Some(100)),
        (18_900, 30, None),
        // Low load ends the hold early.
        (20_000, 40, Some(100)),
        (21_000, 40, Some(200)),
        (22_000, 10, Some(100)),
    ] {
        let demand = governor.update_sustained(start + Duration::from_millis(millis), load);
        assert_eq!(demand.map(Work::hashes), expected, "at {millis} ms");
    }
}

#[test]
fn a_queue_and_copies_work_on_elapsed_time() {
    let mut queue = Queue::with_elapsed_time(4, SECOND).unwrap();
    queue.push(Duration::ZERO, Work::from_hashes(9), "early");
    queue.push(SECOND / 2, Work::from_hashes(1), "late");
    assert_eq!(
        (queue.poll_timeout(), queue.most_work()),
        (Some(SECOND), Some(Work::from_hashes(9)))
    );
    assert_eq!(queue.pop(SECOND), Some("late"));

    let mut copies = Copies::with_elapsed_time(2, 4, SECOND).unwrap();
    let passed = [0, 1, 1].map(|seconds| copies.observe(seconds * SECOND, &request()));
    assert_eq!(passed, [false, false, true]);
}
