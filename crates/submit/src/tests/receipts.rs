//! Receipts, long after they were signed.

use std::fs;

use cll_pki::{KeyType, PrivateKey};

use super::*;
use crate::{Anchor, Receipt, Report, envelope::Envelope};

fn signed(course: &Course, key: &PrivateKey) -> String {
    let mut report = Report::judge("essay.txt", course.puzzle().rules(), at(60), 0);
    report.sha256 = Some(Digest::of(ESSAY).to_string());
    Receipt::sign(report, course.puzzle(), key).unwrap().text
}

fn own_key(course: &Course) -> PrivateKey {
    PrivateKey::load(&course.folder.join("receipt.key")).unwrap()
}

#[test]
fn a_receipt_outlives_its_certificates_and_holds_for_its_own_course_only() {
    let ((folder, course), (other, _)) = (course(&[]), course(&[]));
    let [receipt, essay, ca, puzzle] =
        ["receipt", "essay", "ca.crt", "puzzle.pem"].map(|name| folder.path().join(name));
    fs::write(&receipt, signed(&course, &own_key(&course))).unwrap();
    fs::write(&essay, ESSAY).unwrap();

    assert_refused(Puzzle::load(&puzzle, Some(&ca)), "has expired");
    for anchor in [Anchor::Authority(&ca), Anchor::Puzzle(&puzzle)] {
        assert_eq!(
            Receipt::verify(&receipt, anchor, Some(&essay)).unwrap().report().received,
            at(60)
        );
        assert_refused(Receipt::verify(&receipt, anchor, Some(&ca)), "not the document");
    }
    let [ca, puzzle] = ["ca.crt", "puzzle.pem"].map(|name| other.path().join(name));
    assert_refused(Receipt::verify(&receipt, Anchor::Authority(&ca), None), "does not vouch");
    assert_refused(Receipt::verify(&receipt, Anchor::Puzzle(&puzzle), None), "not from the puzzle");
}

#[test]
fn an_altered_or_self_made_receipt_is_refused() {
    let (_folder, course) = course(&[]);
    let self_made = signed(&course, &PrivateKey::generate(KeyType::Ed25519).unwrap());
    assert_refused(Receipt::from_text(&self_made), "signature is wrong");

    let mut payload = Envelope::RECEIPT.open(&signed(&course, &own_key(&course))).unwrap();
    let year = payload.windows(5).position(|text| text == b"2015-").unwrap();
    payload[year + 3] = b'4';
    let altered = Envelope::RECEIPT.seal(&payload) + &course.puzzle().to_pem();
    assert_refused(Receipt::from_text(&altered), "signature is wrong");
}
