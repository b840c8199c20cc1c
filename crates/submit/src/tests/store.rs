//! What retries, later proofs and extensions do to a stored submission.

use super::*;
use crate::{
    Extension,
    roster::Person,
    store::{Entry, MAX_ARRIVALS, MAX_PER_AUTHOR, Store},
};

fn entry(seconds: i64, credit: u64) -> Entry {
    Entry {
        author: Person { id: None, name: "Ada".to_owned() },
        file: "essay.txt".to_owned(),
        sha256: Digest::of(ESSAY),
        received: at(seconds),
        squarings: credit * RATE,
        proof: Some(format!("{credit} seconds")),
        document: None,
    }
}

#[test]
fn a_retry_keeps_the_earliest_time_and_never_harms() {
    let (_folder, course) = course(&[]);
    let store = Store::open(&course).unwrap();
    let record = |seconds, credit| store.record(entry(seconds, credit), 0).unwrap();

    let late = record(100, 0);
    assert_eq!((late.on_time, record(200, 50)), (false, late));
    let proven = record(300, 310);
    assert_eq!((proven.on_time, proven.finished_by), (true, Some(at(-10))));
    // These prove an earlier time, but most come after submission has closed.
    for extra in 1..3 * MAX_ARRIVALS as u64 {
        assert_eq!(record(3599 + extra as i64, 4000 + 2 * extra), proven);
    }
    assert_eq!(store.proof(1).unwrap().unwrap(), "310 seconds");
    assert_eq!(course.submissions().unwrap(), [proven]);
}

#[test]
fn verdicts_follow_the_deadline() {
    let (_folder, course) = course(&[]);
    Store::open(&course).unwrap().record(entry(100, 0), 0).unwrap();
    let (ada, eve) = ("Ada".parse().unwrap(), "Eve".parse().unwrap());
    for (author, deadline, on_time) in [
        (Some(&eve), Some(at(500)), false),
        (Some(&ada), Some(at(100)), true),
        (Some(&ada), Some(at(99)), false),
        (None, Some(at(500)), true),
        (None, None, false),
    ] {
        course.set_deadline(author, deadline).unwrap();
        assert_eq!(course.submissions().unwrap()[0].on_time, on_time, "{author:?} {deadline:?}");
    }
}

#[test]
fn an_authors_versions_are_bounded() {
    let (_folder, course) = course(&[]);
    let store = Store::open(&course).unwrap();
    let version =
        |n: i64| store.record(Entry { sha256: Digest::of(&n.to_be_bytes()), ..entry(0, 0) }, 0);
    (0..MAX_PER_AUTHOR).try_for_each(|n| version(n).map(drop)).unwrap();
    assert_refused(version(MAX_PER_AUTHOR), "may hand in 100 versions");
    assert_eq!(version(0).unwrap().submission, Some(1));
}

#[test]
fn a_store_belongs_to_one_puzzle() {
    let ((first, course), (second, other)) = (course(&[]), course(&[]));
    drop(Store::open(&course).unwrap());
    std::fs::rename(first.path().join("store"), second.path().join("store")).unwrap();
    assert_refused(other.submissions(), "belongs to another puzzle");
}

#[test]
fn a_slow_machine_can_get_its_own_rate_and_proofs_more_time() {
    let (_folder, course) = course(&[]);
    let store = Store::open(&course).unwrap();
    // At the assumed rate, the proof shows a later time than the upload before it did.
    store.record(entry(100, 0), 0).unwrap();
    store.record(entry(4000, 2000), 0).unwrap();
    let extend = |author: Option<&str>, rate, max_late: Option<u64>| {
        let (author, max_late) = (author.map(str::to_owned), max_late.map(Duration::from_secs));
        course.extend(&Extension { author, rate, max_late, ..Extension::default() }).unwrap();
        course.submissions().unwrap().remove(0)
    };
    assert!(!extend(Some("Eve"), Some(RATE / 2), Some(4000)).on_time);
    assert!(!extend(Some("Ada"), Some(RATE / 2), None).on_time);
    let report = extend(None, None, Some(4000));
    assert_eq!((report.on_time, report.rate, report.finished_by), (true, RATE / 2, Some(at(0))));
    assert!(!extend(None, None, Some(3999)).on_time);
}

#[test]
fn a_late_arrival_says_whether_the_server_was_up_and_keeps_its_verdict() {
    for (beats, reachable, down) in [
        (&[-10, 10, 30, 50, 70, 90][..], true, 0),
        (&[-10, 10, 90], true, 80),
        (&[-60, -40, 70, 90], false, 70),
    ] {
        let (_folder, course) = course(&[]);
        let store = Store::open(&course).unwrap();
        beats.iter().for_each(|&second| store.heartbeat(at(second)).unwrap());
        let report = store.record(entry(100, 100), 0).unwrap();
        let found = (report.on_time, report.server_reachable, report.server_down_seconds);
        assert_eq!(found, (true, Some(reachable), Some(down)), "{beats:?}");
    }
}

#[test]
fn a_proof_from_before_the_puzzle_is_flagged() {
    for (credit, is_flagged) in [(86_400, false), (86_401, true)] {
        let (_folder, course) = course(&[]);
        let report = Store::open(&course).unwrap().record(entry(0, credit), 0).unwrap();
        let flagged = report.warnings.is_some_and(|it| it.contains("before the puzzle was issued"));
        assert_eq!((report.on_time, flagged), (true, is_flagged));
    }
}
