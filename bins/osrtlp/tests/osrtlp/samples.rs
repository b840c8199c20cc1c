//! What the second release printed for scripts. A later one may add fields, and columns at the end.

use crate::*;

const REPORTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v2");
const TERM: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/submit/tests/samples/v2/term");

fn desk_with_samples() -> Desk {
    let desk = Desk::new();
    desk.ok(&format!("cp -r '{TERM}' '{REPORTS}'/* ."));
    for name in ["term/roster", "term/essay/store/submissions"] {
        let database = rusqlite::Connection::open(desk.path(&format!("{name}.db"))).unwrap();
        database.execute_batch(&desk.read(&format!("{name}.sql"))).unwrap();
    }
    desk
}

fn assert_keeps_columns(new: &str, old: &str) {
    assert_eq!(new.lines().count(), old.lines().count(), "{new}");
    assert!(new.lines().zip(old.lines()).all(|(new, old)| new.starts_with(old)), "{new}");
}

#[test]
fn the_reports_on_a_term() {
    let desk = desk_with_samples();
    for (name, command) in [
        ("students.csv", "list --dir term/essay --students"),
        ("tokens.csv", "token --dir term --list"),
    ] {
        assert_keeps_columns(&desk.ok(&format!("osrtlp {command} --csv")), &desk.read(name));
    }
    for (name, command) in [
        ("students.json", "list --dir term/essay --students"),
        ("students.json", "export --dir term/essay --out essay.zip"),
        ("groups.json", "group --dir term/essay"),
        ("backup.json", "backup --dir term --out backup"),
        ("roster.json", "roster --dir term roster.csv --remove-absent"),
    ] {
        let new = desk.json(&format!("osrtlp {command} --json"), 0);
        cll_lab::assert_says_all(&new, &serde_json::from_str(&desk.read(name)).unwrap(), name);
    }
}

#[test]
fn the_instructors_downloads() {
    let desk = desk_with_samples();
    let (_server, url) = desk.serve("");
    let get =
        format!("curl -sSf -H \"Authorization: Bearer $(cat term/admin.token)\" {url}/essay/admin");
    for name in ["students.csv", "submissions.csv"] {
        assert_keeps_columns(
            &desk.ok(&format!("{get}/{name}")),
            &desk.read(&format!("admin/{name}")),
        );
    }
    desk.ok(&format!(
        "{get}/submissions.zip > new.zip; export LC_ALL=C.UTF-8
         unzip -q new.zip -d new; unzip -q admin/submissions.zip -d old
         diff -r --exclude=submissions.csv old new"
    ));
    assert_keeps_columns(&desk.read("new/submissions.csv"), &desk.read("old/submissions.csv"));
}
