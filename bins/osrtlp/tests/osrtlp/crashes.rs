//! Kills, damaged files, a full disk and a large document.

use cll_submit::{Check, Course};

use super::*;

fn proven(desk: &Desk) -> u64 {
    let course = Course::open(&desk.path("course")).unwrap();
    let report = course.verify(&desk.path("essay.txt"), &Check::default()).unwrap().remove(0);
    assert!(report.valid, "{report}");
    report.squarings
}

#[test]
fn two_hundred_kills_lose_one_checkpoint_at_most() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok(&format!("{SOLVE} --for 0s"));
    let mut saved = 0;
    for round in 0..200 {
        let mut solver = desk.start(&format!("{SOLVE} --json --checkpoint-every 10ms"));
        // Every fifth is killed while it starts up.
        wait_for("a start", || (round % 5 == 0 || !solver.counts().is_empty()).then_some(()));
        thread::sleep(moment(round, Duration::from_millis(50)));
        solver.kill();

        let counts = solver.counts();
        assert!(counts.first().is_none_or(|&resumed| resumed == saved), "{saved}, {counts:?}");
        let last_but_one = counts.iter().rev().nth(1).copied().unwrap_or(saved);
        saved = proven(&desk);
        assert!(saved >= last_but_one, "{saved}, {counts:?}");
    }
    assert!(saved > 0);
}

#[test]
fn damaged_files_resume_from_the_last_good_state() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok(&format!("{SOLVE} --for 100ms"));
    let (before, good) = (proven(&desk), fs::read(desk.path("essay.txt.osr")).unwrap());
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [&[][..], &good[..good.len() / 2], &flipped] {
        fs::write(desk.path("essay.txt.osr"), damaged).unwrap();
        desk.says(&format!("{SOLVE} --for 0s"), 0, "using its fallback");
        assert_eq!(proven(&desk), before);
    }
    desk.ok(&format!("rm -f essay.txt.work/frozen/essay.txt; {SOLVE} --for 0s"));
    assert_eq!(
        (proven(&desk), desk.read("essay.txt.work/frozen/essay.txt")),
        (before, desk.read("essay.txt"))
    );

    desk.says(
        &format!(": > essay.txt.osr; : > essay.txt.work/fallback.osr; {SOLVE}"),
        1,
        "--restart",
    );
}

#[test]
fn a_disk_that_takes_no_write_stops_nothing_and_spoils_nothing() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok(&format!("{SOLVE} --for 100ms"));
    let before = proven(&desk);
    let full = format!("trap '' XFSZ; ulimit -f 0; {SOLVE} --for 300ms --checkpoint-every 20ms");
    desk.says(&full, 1, "cannot save, but solving goes on: essay.txt.osr");
    assert_eq!(proven(&desk), before);
    desk.ok(&format!("{SOLVE} --for 100ms"));
    assert!(proven(&desk) > before);
}

#[test]
fn a_disk_that_takes_no_write_does_not_hide_that_the_document_is_handed_in() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let submit = format!("{SOLVE} --submit {url}");
    desk.ok(&format!("{SOLVE} --for 0s"));
    let (out, err) = desk.exits(&format!("trap '' XFSZ; ulimit -f 0; {submit}"), 0);
    assert!(out.contains("ON TIME") && !out.contains("Keep"), "{out}");
    assert!(err.contains("fetches the receipt again"), "{err}");
    desk.ok(&format!("{submit}; osrtlp receipt essay.txt.receipt --puzzle course/puzzle.pem"));
}

#[test]
fn killing_the_server_loses_no_acknowledged_upload() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok("mkdir acknowledged");
    for round in 0..12 {
        // Stragglers must not find another test's server on the same port.
        let (mut server, url) = desk.serve_at(&vacant_address(), "");
        let mut uploads = desk.start(&format!(
            "sh -c 'for n in $(seq 300); do
                 seq -f {round}-$n-%g 9000 > upload
                 curl -sSf -F author={round}-$n -F document=@upload {url}/submissions || break
                 mv upload acknowledged/{round}-$n
             done'"
        ));
        let first = desk.path(&format!("acknowledged/{round}-1"));
        wait_for("an upload", || first.exists().then_some(()));
        thread::sleep(moment(round, Duration::from_millis(100)));
        server.kill();
        uploads.ends_with(0);
    }
    let stored = desk.json("osrtlp list --dir course --json", 0);
    for upload in fs::read_dir(desk.path("acknowledged")).unwrap() {
        let author = upload.unwrap().file_name().into_string().unwrap();
        let report = stored.as_array().unwrap().iter().find(|report| report["author"] == author);
        let kept =
            format!("course/store/documents/{}", report.unwrap()["sha256"].as_str().unwrap());
        assert!(desk.read(&kept) == desk.read(&format!("acknowledged/{author}")), "{author}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_document_larger_than_the_memory_allowed_is_streamed() {
    const LIMIT_KB: u64 = 50_000;
    let desk = Desk::with_course(3600, SLOW, "");
    File::create(desk.path("essay.txt")).unwrap().set_len(90_000_000).unwrap();
    let (server, url) = desk.serve("");
    for command in [&format!("{SOLVE} --submit {url}"), VERIFY] {
        desk.ok(&format!("env time -f %M -o peak {command}"));
        assert!(desk.read("peak").trim().parse::<u64>().unwrap() < LIMIT_KB, "{command}");
    }
    // A part whose header never ends must not be collected either.
    desk.ok(&format!(
        "(printf -- '--b\r\nContent-Disposition: '; cat essay.txt) |
         curl -s -X POST -T - -H 'Content-Type: multipart/form-data; boundary=b' {url}/submissions || :"
    ));
    let peak = desk.ok(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", server.child.id()));
    assert!(peak.trim().parse::<u64>().unwrap() < LIMIT_KB, "{peak}");
}

/// Runs `command` once to see how long it takes, and then kills it at moments within that time.
/// `prepare` runs before each start, and `check` after each end.
fn kill_throughout(desk: &Desk, command: &str, prepare: impl Fn(), check: impl Fn()) {
    prepare();
    let start = Instant::now();
    desk.start(command).ends_with(0);
    let duration = start.elapsed();
    check();
    for round in 1..=12 {
        prepare();
        let mut process = desk.start(command);
        thread::sleep(moment(round, duration));
        process.kill();
        check();
    }
}

#[test]
fn a_kill_during_the_migration_loses_nothing() {
    let desk = Desk::new();
    let sample =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/submit/tests/samples/v1/course");
    desk.ok(&format!("cp -r '{sample}' first"));
    let open = |folder: &str| {
        rusqlite::Connection::open(desk.path(folder).join("store/submissions.db")).unwrap()
    };
    let more = "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO submissions SELECT i, 's' || i, randomblob(32), 'a', NULL, NULL FROM n;
        INSERT INTO stamps SELECT id, id, id, id, NULL FROM submissions WHERE id > 3;";
    open("first").execute_batch(&(desk.read("first/store/submissions.sql") + more)).unwrap();

    // It migrates, and then does next to nothing.
    let migrate = "osrtlp group --dir course";
    let prepare = || drop(desk.ok("rm -rf course; cp -r first course"));
    kill_throughout(&desk, migrate, prepare, || {
        desk.ok(migrate);
        let sql = "SELECT (SELECT count(*) FROM submissions JOIN arrivals ON submission = submissions.id),
            (SELECT count(*) FROM adjustments), (SELECT count(*) FROM tokens),
            (SELECT * FROM pragma_integrity_check)";
        let found: (i64, i64, i64, String) =
            open("course").query_row(sql, [], |row| row.try_into()).unwrap();
        assert_eq!(found, (5000, 2, 3, "ok".to_owned()));
    });
}

#[test]
fn a_backup_is_whole_or_absent_while_uploads_arrive_and_it_is_killed() {
    let desk = Desk::with_term();
    let (_server, url) = desk.serve("");
    let tokens = desk.tokens();
    let _uploads = desk.start(&format!(
        "sh -ec 'for n in $(seq 90); do for token in {} {}; do
             seq -f $token-$n-%g 2000 > upload
             curl -sSf -F token=$token -F document=@upload {url}/essay1/submissions; sleep 0.03
         done; done'",
        tokens["2"], tokens["3"]
    ));
    let versions = |term: &str| desk.json(&format!("osrtlp list --dir {term}/essay1 --json"), 0);
    let acknowledged =
        wait_for("uploads", || Some(column(&versions("term"), "sha256")).filter(|it| it.len() > 3));
    let check = || {
        if desk.path("copy").exists() {
            let copied = versions("copy");
            assert!(!column(&copied, "file_received").contains(&"null".to_owned()), "{copied}");
            assert!(acknowledged.iter().all(|sha256| column(&copied, "sha256").contains(sha256)));
            desk.ok("cd copy/essay1/store/documents; for name in *; do echo \"$name  $name\"; done | sha256sum -c");
        }
    };
    let backup = "osrtlp backup --dir term --out copy";
    kill_throughout(&desk, backup, || drop(desk.ok("rm -rf copy")), check);

    desk.ok(&format!("rm -rf copy; {backup}; test ! -e copy.partial"));
    desk.says(backup, 1, "it is not empty");
    let restored = desk.start("osrtlp serve --dir copy --listen 127.0.0.1:0");
    let url = restored.line_after("Upload page: ") + "essay2";
    crate::server::post(
        &desk,
        &url,
        &format!("-F token={} -F document=@essay.txt", tokens["1"]),
        200,
    );
    assert_eq!(desk.ok("stat -c %a copy copy/essay1/puzzle.key"), "700\n600\n");
}

#[test]
fn a_document_that_a_copy_lacks_is_reported_and_can_be_sent_again() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (server, url) = desk.serve("");
    desk.ok(&format!("{SOLVE} --submit {url}; rm course/store/documents/*"));
    drop(server);
    desk.says("osrtlp backup --dir course --out copy", 1, "missing or damaged");
    desk.says("osrtlp list --dir course", 0, "FILE MISSING");
    let (server, url) = desk.serve("");
    server.line_after("is missing or cut short: it is essay.txt by Ada");
    desk.says(
        &format!("{SOLVE} --submit {url}; osrtlp list --dir course --students"),
        0,
        "1 on time",
    );
}
