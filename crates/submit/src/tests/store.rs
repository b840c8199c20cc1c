//! What retries, later proofs and extensions do to a stored submission.

use super::*;
use crate::store::{Entry, MAX_PER_AUTHOR, MAX_STAMPS, Store};

fn entry(seconds: i64, credit: u64) -> Entry {
    Entry {
        author: "Ada".parse().unwrap(),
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
    for extra in 1..3 * MAX_STAMPS as u64 {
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
