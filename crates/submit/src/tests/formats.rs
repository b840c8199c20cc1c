//! Names, times and files, as people type and save them.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Name, envelope::Envelope, name::file_name};

#[test]
fn a_time_needs_an_offset_and_keeps_it() {
    for text in ["2027-01-15T23:59:00", "2027-01-15", "1969-01-01T00:00:00Z", "tomorrow", ""] {
        assert_refused(text.parse::<Time>(), "write it like");
    }
    let time: Time = " 2027-01-15 23:59+01:00 ".parse().unwrap();
    assert_eq!(time.to_string(), "2027-01-15T23:59:00+01:00");
    assert_eq!(time, "2027-01-15T22:59:00Z".parse().unwrap());
    assert_eq!(time.minus(Duration::MAX).to_string(), "1970-01-01T01:00:00+01:00");
    assert_eq!(time.plus(Duration::MAX).to_string(), "9000-01-01T01:00:00+01:00");
}

#[test]
fn one_name_typed_on_two_systems_is_one_name() {
    let name = |text: &str| text.parse::<Name>();
    assert_eq!(name(" Zoe\u{308}\u{a0} Li\n").unwrap(), name("Zo\u{eb} Li").unwrap());
    assert_eq!(name("\u{feff}Ada Love\u{ad}lace \u{200e}").unwrap().as_str(), "Ada Lovelace");
    for text in ["", " ", "\u{200b}", "a\x1b[2J", "a\u{202e}b", &"x".repeat(65)] {
        assert_refused(name(text), "cannot be a name");
    }
}

#[test]
fn a_file_name_is_never_a_path() {
    assert_eq!(file_name("../../etc/passwd"), "passwd");
    assert_eq!(file_name("C:\\Users\\Zoë\\a\"b\r\n.pdf"), "a_b__.pdf");
    assert_eq!(file_name("a/.."), "document");
    assert_eq!(file_name(&("é".repeat(300) + ".pdf")), "é".repeat(98) + ".pdf");
}

#[test]
fn no_error_steers_a_terminal() {
    assert_refused(crate::inspect("missing\x1b[2J".as_ref()), "missing\u{fffd}[2J: ");
}

#[test]
fn a_proof_survives_email_but_no_damage() {
    let (_folder, course) = course(&[]);
    let text = honest(course.puzzle(), &[10]).to_text();
    let mailed = format!("Dear Dr Li,\r\n\r\n  {}\r\nAda", text.replace('\n', " \r\n\r\n  "));
    assert_eq!(course.check(&Proof::from_text(&mailed).unwrap()).unwrap(), 10);

    for index in 0..text.len() - 1 {
        let mut flipped = text.clone().into_bytes();
        flipped[index] ^= 1;
        let read = Proof::from_text(&String::from_utf8(flipped).unwrap());
        assert!(read.is_err() || read.unwrap().to_text() == text, "byte {index}");
        assert!(Proof::from_text(&text[..index]).is_err(), "{index} bytes");
    }
}

#[test]
fn a_later_format_is_named_as_such() {
    let body = [&[2][..], &Digest::of(&[2]).0].concat();
    let text = cll_pki::pem::encode("OSRTLP PROOF", &body);
    assert_refused(Proof::from_text(&text), "format version 2");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_envelope_holds_anything_and_noise_is_no_proof(payload: Vec<u8>) {
        let text = Envelope::PROOF.seal(&payload);
        prop_assert_eq!(&*Envelope::PROOF.open(&text).unwrap(), &payload);
        prop_assert!(Proof::from_text(&text).is_err());
        prop_assert!(crate::terms::Terms::from_der(&payload).is_err());
    }

    #[test]
    fn cleaning_twice_changes_nothing(text in "[./\\\\ a\u{308}\t]{0,12}|\\PC{0,80}") {
        prop_assert_eq!(file_name(&file_name(&text)), file_name(&text));
        if let Ok(name) = text.parse::<Name>() {
            prop_assert_eq!(name.as_str().parse::<Name>().unwrap(), name);
        }
    }
}

#[test]
fn an_archive_is_read_in_place_and_within_its_limits() {
    let (folder, course) = course(&[]);
    let (path, times) = (folder.path().join("in/inbox.zip"), folder.path().join("times.csv"));
    std::fs::create_dir(folder.path().join("in")).unwrap();
    std::fs::write(&times, format!("file,received\nescaped,{}\n", at(0))).unwrap();
    let verify = |names: &mut dyn Iterator<Item = String>| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        names.for_each(|name| zip.start_file(name, crate::archive::entry_options()).unwrap());
        std::fs::write(&path, zip.finish().unwrap().into_inner()).unwrap();
        course.verify(
            &path,
            &crate::Check { sheet: Some(crate::Sheet::new(&times)), ..Default::default() },
        )
    };
    assert!(verify(&mut ["../escaped".to_owned()].into_iter()).unwrap()[0].on_time);
    assert!(!folder.path().join("escaped").exists());
    assert_refused(verify(&mut (0..=50_000).map(|n| n.to_string())), "over 50000 files");
}

#[test]
fn a_sentence_keeps_the_case_of_a_path_or_an_address() {
    let sentences = ["the disk is full", "essay.pdf: gone", "https://a.b refuses."];
    let expected = ["The disk is full.", "essay.pdf: gone.", "https://a.b refuses."];
    assert_eq!(sentences.map(crate::web::sentence), expected);
}
