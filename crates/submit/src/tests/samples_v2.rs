//! What a term and the wizard stored when the store had version 2. Every later version must pass
//! these with the samples unchanged.

use std::{
    fs,
    io::{self, Write},
    net::TcpStream,
    path::Path,
    thread,
};

use serde_json::{Value, json};

use super::{
    samples::{assert_has, copy_of},
    *,
};
use crate::{Anchor, Gui, GuiOptions, Receipt, Term};

fn working_copy() -> TempDir {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v2");
    copy_of(&samples, &["term/roster", "term/essay/store/submissions"])
}

#[test]
fn the_term_keeps_its_students_tokens_groups_rates_and_uptime() {
    let folder = working_copy();
    let path = |name: &str| folder.path().join(name);
    let course = Course::open(&path("term/essay")).unwrap();
    assert_eq!(course.puzzle().server(), Some("https://example.edu/submit/essay/"));
    for (found, file) in [
        (json!(course.submissions().unwrap()), "submissions.json"),
        (json!(Term::new(&path("term")).tokens().unwrap()), "tokens.json"),
    ] {
        let expected: Vec<Value> = serde_json::from_slice(&fs::read(path(file)).unwrap()).unwrap();
        assert_eq!(found.as_array().unwrap().len(), expected.len());
        expected.iter().enumerate().for_each(|(index, row)| assert_has(&found[index], row));
    }
    let receipt = Receipt::verify(
        &path("late.receipt"),
        Anchor::Puzzle(&path("term/essay/puzzle.pem")),
        None,
    );
    assert_has(receipt.unwrap().report(), &json!({ "student": "3", "server_reachable": true }));
}

#[test]
fn the_wizard_returns_to_its_stopped_work() {
    let folder = working_copy();
    let gui = Gui::bind(GuiOptions::new(&folder.path().join("wizard"))).unwrap();
    let link = gui.url().replace("http://", "");
    let (address, secret) = link.split_once("/#").unwrap();
    thread::spawn(|| gui.run());
    let mut socket = TcpStream::connect(address).unwrap();
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {secret}\r\nConnection: close");
    write!(socket, "GET /api/status HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let answer = io::read_to_string(socket).unwrap();
    let status: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_has(
        &status["form"],
        &json!({ "author": "Zo\u{eb} Li", "url": "https://example.edu/submit/essay/" }),
    );
    assert!(
        status["work"]["headline"] == "Stopped"
            && status["work"]["credit_seconds"].as_f64() > Some(0.0)
    );
}
