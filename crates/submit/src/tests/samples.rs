//! What version 1 wrote and sent. Every later version must pass these with the samples unchanged.
//!
//! They were made in 2010 by the clock, so their certificates have all expired.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    thread,
};

use serde_json::{Value, json};

use super::*;
use crate::{
    Anchor, Arrival, Check, Controls, Job, Receipt, Server, ServerOptions,
    author::{engine::Engine, upload::read_answer},
    inspect, solve,
    store::Store,
    to_csv,
};

const AUTHOR: &str = "Zo\u{eb} Li";
const ESSAY_SHA256: &str = "4c01e8439ec5b49bbb731e3462bcdcc1ba5f1f7e46ae96c78fb3848fa7e0775d";
const PUZZLE_ID: &str = "a0f98703fbad6132bef23dffe825c519564ebc4caa0a0aabd14e52bc13b0637c";

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1").join(name)
}

fn json_in(name: &str) -> Value {
    serde_json::from_slice(&fs::read(sample(name)).unwrap()).unwrap()
}

/// All samples in a folder that may be changed, with the database made from its dump.
fn working_copy() -> TempDir {
    copy_of(&sample(""), &["course/store/submissions"])
}

/// A copy of `samples`, with each of `databases` made from its dump.
pub(super) fn copy_of(samples: &Path, databases: &[&str]) -> TempDir {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            match from.join(&name).is_dir() {
                true => copy(&from.join(&name), &to.join(&name)),
                false => _ = fs::copy(from.join(&name), to.join(&name)).unwrap(),
            }
        }
    }
    let folder = TempDir::new().unwrap();
    copy(samples, folder.path());
    for name in databases {
        let dump = fs::read_to_string(samples.join(format!("{name}.sql"))).unwrap();
        let database = rusqlite::Connection::open(folder.path().join(format!("{name}.db")));
        database.unwrap().execute_batch(&dump).unwrap();
    }
    folder
}

/// Later versions may add fields.
#[track_caller]
pub(super) fn assert_has(found: impl serde::Serialize, expected: &Value) {
    let found = json!(found);
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(field), Some(value), "{field}");
    }
}

#[test]
fn the_puzzles_keep_their_terms_and_their_keys() {
    let open_ended = json!({
        "assignment": "Essay 1", "deadline": "2010-01-15T23:59:00+01:00", "rate": 1000,
        "closes": "2010-01-17T23:59:00+01:00", "scheme": "open-ended", "puzzle": PUZZLE_ID,
    });
    let chained = json!({
        "assignment": "Pr\u{fc}fung", "deadline": "2010-02-01T12:00:00+00:00", "rate": 1000,
        "closes": "2010-02-04T12:00:00+00:00", "scheme": "chain of 20s, 1h", "bits": 2048,
    });
    for (folder, terms) in [("course", open_ended), ("chained", chained)] {
        let course = Course::open(&sample(folder)).unwrap();
        assert_has(course.puzzle().describe(), &terms);
        let a_day_later = "2010-01-02T09:00:00Z".parse().unwrap();
        course.puzzle().check_trust(&sample("course/ca.crt"), a_day_later).unwrap();
    }
    assert_has(inspect(&sample("course/admin.token")).unwrap(), &json!({ "kind": "token" }));

    let (folder, name) = (TempDir::new().unwrap(), "Essay 2".parse().unwrap());
    let mut setup = Setup::new(name, at(0), RATE);
    setup.authority = Some(sample("course"));
    let later = Course::create_at(folder.path(), &setup, at(-86_400)).unwrap();
    later.puzzle().check_trust(&sample("course/ca.crt"), at(0)).unwrap();
}

#[test]
fn the_proofs_verify_and_resume() {
    let folder = working_copy();
    for (course, document, squarings, done, received, finished_by) in [
        (
            "course",
            "essay.txt",
            854_016,
            854_016,
            "2010-01-15T23:10:00Z",
            "2010-01-15T22:55:45.984Z",
        ),
        ("chained", "exam.txt", 40_000, 44_512, "2010-02-01T12:00:30Z", "2010-02-01T11:59:50Z"),
    ] {
        let course = Course::open(&folder.path().join(course)).unwrap();
        let check = Check { received: Arrival::At(received.parse().unwrap()), ..Check::default() };
        let report = course.verify(&folder.path().join(document), &check).unwrap().remove(0);
        assert_has(&report, &json!({ "author": AUTHOR, "squarings": squarings, "on_time": true }));
        assert_eq!(report.finished_by, Some(finished_by.parse().unwrap()));

        let proof = folder.path().join(format!("{document}.osr"));
        let resumed = Engine::resume(course.puzzle(), Proof::load(&proof).unwrap());
        assert_eq!(resumed.unwrap().snapshot().unwrap().done(), done);

        // Only the fallback and the frozen copy are left.
        let mut job = Job::new(&folder.path().join(document), AUTHOR.parse().unwrap());
        [&proof, &job.document].into_iter().try_for_each(fs::remove_file).unwrap();
        (job.checkpoint_every, job.keep_awake) = (Duration::from_millis(10), false);
        let controls = Controls::new();
        let outcome = solve(course.puzzle(), &job, &controls, |event| {
            if matches!(event, crate::Event::Progress(now) if now.squarings > squarings) {
                controls.stop();
            }
        });
        let proven = course.check(&Proof::load(&proof).unwrap()).unwrap();
        assert!(proven > squarings && proven == outcome.unwrap().progress.squarings);
    }
}

#[test]
fn the_receipt_verifies() {
    let (puzzle, ca) = (sample("course/puzzle.pem"), sample("course/ca.crt"));
    for anchor in [Anchor::Puzzle(&puzzle), Anchor::Authority(&ca)] {
        let receipt =
            Receipt::verify(&sample("essay.txt.receipt"), anchor, Some(&sample("essay.txt")))
                .unwrap();
        assert_eq!(receipt.assignment(), "Essay 1");
        assert_has(receipt.report(), &json_in("submissions.json")[2]);
        assert_has(receipt.report(), &json!({ "squarings": 837_632, "sha256": ESSAY_SHA256 }));
    }
}

#[test]
fn the_store_keeps_its_verdicts_documents_proofs_and_tokens() {
    let folder = working_copy();
    let course = Course::open(&folder.path().join("course")).unwrap();
    let (reports, store) = (course.submissions().unwrap(), Store::open(&course).unwrap());
    assert_eq!(reports.iter().map(|it| it.on_time).collect::<Vec<_>>(), [false, true, true]);
    for (report, expected) in reports.iter().zip(json_in("submissions.json").as_array().unwrap()) {
        assert_has(report, expected);
        let sha256 = report.sha256.as_ref().unwrap();
        assert_eq!(Digest::of_file(&store.document_path(sha256)).unwrap().to_string(), *sha256);
    }
    let (csv, expected) =
        (to_csv(&reports), fs::read_to_string(sample("submissions.csv")).unwrap());
    assert_eq!(csv.lines().count(), expected.lines().count());
    assert!(csv.lines().zip(expected.lines()).all(|(row, start)| row.starts_with(start)), "{csv}");

    let proof = Proof::from_text(&store.proof(1).unwrap().unwrap()).unwrap();
    assert_eq!(course.check(&proof).unwrap(), 837_632);
    let tokens: BTreeMap<String, String> = serde_json::from_value(json_in("tokens.json")).unwrap();
    let holder = |token: &String| store.token_holder(token).unwrap().unwrap().to_string();
    assert_eq!(
        tokens.values().map(holder).collect::<Vec<_>>(),
        ["Ada Lovelace", "Alan Turing", AUTHOR]
    );
}

#[test]
fn the_server_takes_the_uploads_as_the_retries_that_they_are() {
    let folder = working_copy();
    let course = Course::open(&folder.path().join("course")).unwrap();
    let server = Server::bind(course, ServerOptions::new(([127, 0, 0, 1], 0).into())).unwrap();
    let address = server.url().replace("http://", "").replace('/', "");
    thread::spawn(|| server.run());

    for request in ["upload-proof.http", "upload-document.http"] {
        let request = fs::read_to_string(sample(request)).unwrap();
        let request = request.replacen("\r\n", "\r\nconnection: close\r\n", 1);
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        socket.write_all(request.as_bytes()).unwrap();
        let response = io::read_to_string(socket).unwrap();
        let answer: Value =
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();

        let mut expected = json_in("answer-document.json");
        expected.as_object_mut().unwrap().remove("receipt");
        assert_has(&answer, &expected);
        let receipt = Receipt::from_text(answer["receipt"].as_str().unwrap()).unwrap();
        assert_has(receipt.report(), &json_in("submissions.json")[2]);
    }
}

#[test]
fn the_solver_understands_the_answers() {
    let puzzle = Puzzle::load(&sample("course/puzzle.pem"), None).unwrap();
    let claim = Proof::load(&sample("essay.txt.osr")).unwrap().claim;
    let read =
        |status, name| read_answer(status, &fs::read(sample(name)).unwrap(), &puzzle, &claim);
    for (name, awaits_file) in [("answer-proof.json", true), ("answer-document.json", false)] {
        let (receipt, max_size) = read(200, name).unwrap();
        let report = receipt.report();
        assert_eq!(
            (report.on_time, report.awaits_file(), max_size),
            (true, awaits_file, 100_000_000)
        );
    }
    assert_refused(read(403, "answer-refusal.json"), "the server refuses: the token is missing");
}

#[test]
fn the_store_is_not_migrated_under_a_running_server_and_claims_no_past_uptime() {
    let folder = working_copy();
    let course = Course::open(&folder.path().join("course")).unwrap();
    let server = crate::disk::lock(&folder.path().join("course/store")).unwrap();
    assert_refused(course.submissions(), "a server of an earlier release");
    drop(server);
    assert!(course.submissions().unwrap().iter().all(|it| it.server_reachable.is_none()));
}
