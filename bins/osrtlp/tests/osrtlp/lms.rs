//! An LMS as the place of hand-in: its bulk download, and a sheet of arrival times.

use super::*;

const DEADLINE: &str = "2037-01-15T23:59:00+01:00";
const EARLY: &str = "2037-01-15T20:00:00+01:00";
const LATE: &str = "2037-01-16T00:05:00+01:00";

/// At a rate of 1, a moment of solving earns days of credit.
fn course() -> Desk {
    let desk = Desk::new();
    desk.ok(&format!("osrtlp init --dir course --name Essay --rate 1 --deadline {DEADLINE}"));
    desk
}

/// Solves for a new document by `author`, and puts it and its proof at these paths in `inbox`.
fn solve(desk: &Desk, author: &str, document: &str, proof: &str) {
    desk.write(author, format!("By {author}."));
    let command =
        format!("osrtlp solve {author} --puzzle course/puzzle.pem --author {author} --allow-sleep");
    let mut solver = desk.start(&format!("{command} --json --checkpoint-every 10ms"));
    wait_for("credit", || (solver.counts().last() > Some(&400_000)).then_some(()));
    solver.interrupt();
    solver.ends_with(0);
    desk.write(&format!("inbox/{document}"), desk.read(author));
    desk.write(&format!("inbox/{proof}"), desk.read(&format!("{author}.osr")));
}

#[test]
fn renamed_files_are_paired_by_hash_in_a_folder_and_in_an_archive() {
    let desk = course();
    solve(&desk, "Ada", "ada_LATE_11_501_essay.pdf", "ada_LATE_11_502_essay.pdf-1.txt");
    solve(&desk, "Bob", "eve_LATE_15_507_essay.pdf", "eve_LATE_15_508_essay.pdf.osr");
    solve(&desk, "Fay", "fay_LATE_16_509_essay.pdf", "fay_LATE_16_510_essay.pdf.osr");
    desk.write("inbox/fay_LATE_16_509_essay.pdf", "Changed after solving.");
    desk.write("inbox/cat_13_505_essay.pdf", "By Cat.");
    desk.write("inbox/dan_LATE_14_506_essay.pdf", "By Ada.");
    let rows = desk.ok("ls inbox");
    let rows = rows.lines().map(|file| {
        format!("{file},{},{}\n", if file.contains("LATE") { LATE } else { EARLY }, &file[..3])
    });
    desk.write(
        "times.csv",
        format!("file,received,author\n{}gone.pdf,{EARLY},gil\n", String::from_iter(rows)),
    );
    desk.ok("cd inbox; zip -q ../inbox.zip *");

    let before = desk.ok("find . | sort");
    for inbox in ["inbox", "inbox.zip"] {
        let (out, err) = desk
            .exits(&format!("osrtlp verify {inbox} --dir course --received times.csv --json"), 3);
        let reports: Value = serde_json::from_str(&out).unwrap();
        assert_eq!(column(&reports, "author"), ["Ada", "cat", "dan", "Bob", "fay"]);
        assert_eq!(column(&reports, "on_time"), ["true", "true", "false", "true", "false"]);
        let flagged =
            |text| Vec::from_iter(column(&reports, "warnings").iter().map(|it| it.contains(text)));
        assert_eq!(flagged("but the sheet says"), [false, false, false, true, false]);
        assert_eq!(flagged("the document is not the one"), [false, false, false, false, true]);
        assert!(err.contains("gone.pdf"), "{err}");
    }
    assert_eq!(desk.ok("find . | sort"), before);
}

#[test]
fn a_sheet_may_name_folders_and_local_times_but_nothing_is_guessed() {
    let desk = course();
    desk.write("inbox/Ada Lovelace_11_assignsubmission_file/essay.pdf", "By Ada.");
    desk.write("inbox/Bob_12_assignsubmission_file/essay.pdf", "By Bob.");
    let verify = "osrtlp verify inbox --dir course --received times.csv --json";
    desk.write("times.csv", format!("file,received\nessay.pdf,{EARLY}\n"));
    desk.says(verify, 1, "line 2 fits both");

    let ada = "Ada Lovelace_11_assignsubmission_file;Thursday, 15 January 2037, 11:59 PM";
    desk.write("times.csv", format!("File;Received\r\n{ada}\r\n"));
    desk.says(verify, 1, "line 2: \"Thursday, 15 January 2037, 11:59 PM\" has no offset");
    let reports = desk.json(&format!("{verify} --time-zone Europe/Berlin"), 1);
    assert_eq!((&reports[0]["received"], &reports[0]["on_time"]), (&DEADLINE.into(), &true.into()));
    assert!(reports[1]["reason"].as_str().unwrap().contains("the sheet has no row"));

    desk.write(
        "times.csv",
        "file,received\ninbox/Bob_12_assignsubmission_file/essay.pdf,01/02/2037 10:00\n",
    );
    desk.says(&format!("{verify} --time-zone +01:00"), 1, "--time-format");
    let reports =
        desk.json(&format!("{verify} --time-zone +01:00 --time-format '%m/%d/%Y %H:%M'"), 1);
    assert_eq!(reports[1]["received"], "2037-01-02T10:00:00+01:00");
}

#[test]
fn a_proof_counts_from_its_own_arrival_and_by_the_senders_terms() {
    let desk = course();
    solve(&desk, "Ada", "essay.pdf", "essay.pdf.osr");
    let verify = "osrtlp verify inbox --dir course --received times.csv";
    let sheet = |author: &str| {
        let rows =
            format!("essay.pdf,{LATE},{author}\nessay.pdf.osr,2037-01-19T12:00:00Z,{author}\n");
        desk.write("times.csv", format!("file,received,author\n{rows}"));
    };
    sheet("Ada");
    desk.exits(verify, 3);
    desk.ok(&format!("osrtlp extend --dir course --author Ada --max-late 4d; {verify}"));
    sheet("Eve");
    desk.says(verify, 3, "the proof is in the name of \"Ada\", but the sheet says \"Eve\"");
}

#[test]
fn an_archive_that_is_damaged_or_has_no_true_times_is_refused() {
    let desk = course();
    solve(&desk, "Ada", "essay.pdf", "essay.pdf.osr");
    desk.ok("zip -qr inbox.zip inbox; head -c 300 inbox.zip > cut.zip; osrtlp verify inbox.zip --dir course");
    desk.says("osrtlp verify inbox.zip --dir course --received modified", 1, "chooses the times");
    desk.write("times.csv", format!("file,received\nessay.pdf,{EARLY}\n"));
    desk.says("osrtlp verify cut.zip --dir course --received times.csv", 1, "download it again");
}
