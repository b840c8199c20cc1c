//! Everything that needs no server.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn init_measures_the_rate_and_writes_a_certificate_that_openssl_accepts() {
    let desk = Desk::new();
    let init = "osrtlp init --dir course --name 'Essay 1' --deadline 2037-01-15T23:59:00+01:00";
    let puzzle = desk.json(&format!("{init} --max-late 2h --json"), 0);
    assert!(puzzle["rate"].as_u64() > Some(SLOW));
    assert_eq!(puzzle["closes"], "2037-01-16T01:59:00+01:00");
    assert_eq!(desk.json("osrtlp inspect course/puzzle.pem --json", 0), puzzle);
    desk.ok("openssl verify -x509_strict -CAfile course/ca.crt course/puzzle.pem");

    for secret in ["puzzle.key", "receipt.key", "ca.key", "admin.token"] {
        let path = format!("course/{secret}");
        assert_eq!(fs::metadata(desk.path(&path)).unwrap().permissions().mode() & 0o777, 0o600);
        let shown = desk.ok(&format!("osrtlp inspect {path}"));
        assert!(
            shown.contains("secret")
                && !desk.read(&path).lines().any(|line| line.len() > 8 && shown.contains(line))
        );
    }
    let key = desk.read("course/puzzle.key");
    desk.says(&format!("{init} --rate 1"), 1, "never overwritten");
    assert_eq!(desk.read("course/puzzle.key"), key);
    assert!(desk.json("osrtlp bench --json", 0)["squarings_per_second"].as_u64() > Some(SLOW));
}

#[test]
fn wrong_calls_are_explained() {
    let desk = Desk::with_course(3600, SLOW, "");
    let init = "osrtlp init --dir new --name A --rate 5 --deadline 2037-01-15T23:59:00";
    desk.says(init, 2, "not a time with an offset");
    desk.says(&format!("{init}Z --bits 1024"), 2, "use 2048, 3072 or 4096");
    desk.says(&format!("{init}Z --chain 1m,0s"), 1, "from 1s to 366d");
    desk.says(&format!("{SOLVE} --submit example.edu"), 2, "not a server's address");
    desk.says(&SOLVE.replace("essay.txt", "missing.txt"), 1, "missing.txt: No such file");
    desk.says(&SOLVE.replace("essay.txt", "/dev/null"), 1, "not a regular file");
    desk.says("osrtlp", 2, "Usage");
    desk.says(&SOLVE.replace("puzzle.pem", "ca.crt"), 1, "ca.crt: not a puzzle certificate");
    desk.says("osrtlp inspect essay.txt", 1, "not a puzzle, a proof");
    desk.says(VERIFY, 1, "there is no such proof");
    assert!(!desk.path("new").exists() && !desk.path("missing.txt.work").exists());
}

#[test]
fn the_institutions_own_ca_signs_and_only_its_root_is_trusted() {
    let desk = Desk::with_course(3600, SLOW, "");
    let request = "openssl req -x509 -nodes -days 30 -addext basicConstraints=critical,CA:TRUE";
    desk.ok(&format!(
        "mkdir own
         {request} -newkey rsa:2048 -subj /CN=University -keyout root.key -out root.crt
         {request} -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=Faculty \
             -CA root.crt -CAkey root.key -keyout own/ca.key -out own/ca.crt
         cat root.crt >> own/ca.crt"
    ));
    let init = "osrtlp init --dir exam --name Exam --rate 5000 --ca own --deadline";
    desk.says(&format!("{init} {}", in_seconds(40 * 86_400)), 1, "before submission closes");
    desk.ok(&format!("{init} {}", in_seconds(3600)));
    assert!(!desk.path("exam/ca.key").exists());

    desk.says(&format!("{SOLVE} --for 0s --trust root.crt"), 1, "root.crt does not vouch");
    let solve = SOLVE.replace("course/", "exam/");
    desk.says(&format!("{solve} --for 0s --trust course/ca.crt"), 1, "does not vouch");
    desk.ok(&format!("{solve} --for 0s --trust root.crt"));
}

#[test]
fn verify_gives_the_formula_and_a_reason_for_each_refusal() {
    let desk = Desk::new();
    desk.ok(&format!(
        "osrtlp init --dir course --name A --rate 1000 --max-late 300d --deadline 2037-01-01T00:00:00Z
         osrtlp init --dir other --name B --rate 1000 --deadline 2037-01-01T00:00:00Z
         {SOLVE} --for 200ms"
    ));
    let report = desk.json(&format!("{VERIFY} --json"), 0);
    let credit = Duration::from_millis(report["squarings"].as_u64().unwrap());
    assert_eq!(
        (&report["valid"], &report["credit_seconds"]),
        (&true.into(), &credit.as_secs_f64().into())
    );

    let last = "2037-01-01T00:00:00Z".parse::<Time>().unwrap().plus(credit);
    let just_in_time = desk.json(&format!("{VERIFY} --json --received {last}"), 0);
    assert_eq!(just_in_time["finished_by"], "2037-01-01T00:00:00+00:00");
    let late = format!("{VERIFY} --received {}", last.plus(Duration::from_millis(1)));
    desk.says(&late, 3, "essay.txt by Ada: finished by 2037-01-01T00:00:01+00:00, LATE");
    desk.ok(&format!("osrtlp extend --dir course --author Ada --deadline {last}; {late}"));
    desk.exits(&format!("osrtlp extend --dir course --author Ada --undo; {late}"), 3);

    desk.says(&format!("{VERIFY} --author Eve"), 1, "for another author");
    desk.says("osrtlp verify essay.txt --dir other", 1, "for another assignment");
    desk.says(&format!("echo Improved. >> essay.txt; {VERIFY}"), 1, "the document is not the one");
    assert_eq!(desk.json(&format!("{VERIFY} --json"), 1)["valid"], false);
    desk.ok("osrtlp verify essay.txt.work/frozen/essay.txt --proof essay.txt.osr --dir course");
}

#[test]
fn a_folder_gets_a_row_for_each_document() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok(&format!(
        "{SOLVE} --for 0s; mkdir -p inbox/ada inbox/eve; cp -r essay.txt* inbox/ada
         cp essay.txt inbox/eve/unproven.txt; echo Lost. > lost; {} --for 0s; cp lost.osr inbox/eve",
        SOLVE.replace("essay.txt", "lost")
    ));
    let reports = desk.json("osrtlp verify inbox --dir course --json", 1);
    let valid: Vec<_> = reports.as_array().unwrap().iter().map(|report| &report["valid"]).collect();
    assert_eq!(valid, [true, false, false]);
    let csv = desk.exits("osrtlp verify inbox --dir course --csv", 1).0;
    assert!(csv.lines().nth(1).unwrap().starts_with("\"inbox/ada/essay.txt\",\"Ada\","), "{csv}");

    let by_file_time = "osrtlp verify inbox/ada --dir course --received modified";
    desk.ok(by_file_time);
    desk.exits(&format!("touch -t 203701010000 inbox/ada/essay.txt.osr; {by_file_time}"), 3);
}

#[test]
fn a_slow_machine_is_told_how_long_it_is_covered() {
    let desk = Desk::with_course(3630, FAST, "");
    desk.says(&format!("{SOLVE} --for 0s"), 0, "you are covered for ");
    let progress: Value =
        serde_json::from_str(&desk.ok(&format!("{SOLVE} --for 0s --json | head -1"))).unwrap();
    let until: Time = progress["covered_until"].as_str().unwrap().parse().unwrap();
    assert!(in_seconds(3500) < until && until < in_seconds(3700), "{until}");
}

#[test]
fn the_frozen_copy_counts_until_the_author_starts_over() {
    let desk = Desk::with_course(3600, SLOW, "");
    let mut solver = desk.start(SOLVE);
    solver.line_after("This machine has");
    desk.says(SOLVE, 1, "another osrtlp is working here");
    desk.ok("echo Improved. >> essay.txt");
    solver.line_after("differs from the frozen copy");
    solver.interrupt();
    solver.ends_with(0);
    desk.says(&format!("{SOLVE} --for 0s"), 0, "differs from the frozen copy");
    desk.exits(VERIFY, 1);
    assert_eq!(desk.read("essay.txt.work/frozen/essay.txt"), "Finished.\n");

    desk.says(&SOLVE.replace("Ada", "Eve"), 1, "for another author");
    desk.says(&format!("{SOLVE} --for 0s --restart; {VERIFY}"), 0, "starting over");
    desk.ok("osrtlp verify essay.txt.work/earlier-1/essay.txt --dir course");
}

#[test]
fn it_keeps_the_machine_awake_or_says_that_it_cannot() {
    let desk = Desk::with_course(3600, SLOW, "");
    let solve = SOLVE.replace("--allow-sleep", "--json");
    let stand_in = |script: &str| {
        desk.ok(&format!(
            "printf '#!/bin/sh\n{script}\n' | tee bin/systemd-inhibit > bin/caffeinate
             chmod +x bin/systemd-inhibit bin/caffeinate"
        ))
    };
    stand_in("exit 1");
    desk.start(&solve).line_after("cannot keep this machine awake");

    stand_in("touch held; cat; touch released");
    let mut solver = desk.start(&solve);
    wait_for("the lock", || {
        (desk.path("held").exists() && solver.counts().len() > 1).then_some(())
    });
    assert!(!desk.path("released").exists() && !solver.output().contains("cannot keep"));
    solver.kill();
    wait_for("its release", || desk.path("released").exists().then_some(()));
}

#[test]
fn a_folder_or_several_files_are_one_archive_that_resumes() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok(
        "mkdir -p project/src; echo 1 > project/src/é.c; echo 2 > project/notes; echo 3 > b.txt",
    );
    let solve = SOLVE.replace("essay.txt", "project/");
    desk.ok(&format!("{solve} --for 50ms; touch project/notes project/.DS_Store"));
    let (_, warnings) = desk.exits(&format!("{solve} --for 0s"), 0);
    assert!(!warnings.contains("differs"), "{warnings}");
    assert!(
        desk.json("osrtlp verify project.zip --dir course --json", 0)["squarings"].as_u64()
            > Some(0)
    );
    desk.ok("rm project/.DS_Store; LC_ALL=C.UTF-8 unzip -q project.zip -d out; diff -r project out/project");
    desk.says(
        &format!("echo 4 > project/notes; {solve} --for 0s"),
        0,
        "differs from the frozen copy",
    );

    let several = SOLVE.replace("essay.txt", "essay.txt b.txt") + " --for 0s";
    desk.says(&format!("zip -q essay.zip b.txt; {several}"), 1, "essay.zip: it exists already");
    desk.ok(&format!("{several} --archive both.zip"));
    assert_eq!(desk.ok("unzip -Z1 both.zip; unzip -Z1 essay.zip"), "b.txt\nessay.txt\nb.txt\n");
}

#[test]
fn anyone_can_check_a_proof_by_squaring_again() {
    for scheme in ["", "--chain 1s"] {
        let desk = Desk::with_course(3600, SLOW, scheme);
        let mut solver = desk.start(&format!("{SOLVE} --json --checkpoint-every 20ms"));
        wait_for("credit", || (solver.counts().last() > Some(&SLOW)).then_some(()));
        solver.interrupt();
        solver.ends_with(0);
        let at = format!("--received {} --json", in_seconds(0));
        let with_key =
            desk.json(&format!("{VERIFY} {at}; mv course/puzzle.pem .; rm -r course"), 0);
        let public = format!("osrtlp verify essay.txt --puzzle puzzle.pem {at}");
        let (report, progress) = desk.exits(&public, 0);
        assert_eq!(serde_json::from_str::<Value>(&report).unwrap(), with_key);
        assert!(progress.contains("Squaring again: 100%"), "{progress}");
        desk.says(&format!("echo More. >> essay.txt; {public}"), 1, "the document is not the one");
    }
}

#[test]
fn a_mistyped_name_or_year_grants_nothing_until_it_is_confirmed() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    crate::server::post(&desk, &url, "-F 'author=Ada Lovelace' -F document=@essay.txt", 200);
    let deadline = || desk.json("osrtlp list --dir course --json", 0)[0]["deadline"].clone();
    let (before, soon, next_year) = (deadline(), in_seconds(7200), in_seconds(366 * 86_400));
    let extend = "osrtlp extend --dir course --deadline";
    desk.says(
        &format!("{extend} {soon} --author 'Ada Lovelance'"),
        1,
        "nearest names are \"Ada Lovelace\"",
    );
    desk.says(&format!("{extend} {next_year}"), 1, "check the year");
    desk.says(&format!("{extend} {soon} --author Eve"), 0, "Nobody of that name has handed in");
    assert_eq!(deadline(), before);

    desk.says(&format!("{extend} {soon} --author 'ada lovelace'"), 0, "Ada Lovelace has until");
    assert_eq!(deadline(), soon.to_string());
    desk.ok(&format!("{extend} {next_year} --yes"));
    assert_eq!(deadline(), next_year.to_string());
}
