//! What the second release printed for scripts. A later one may add fields, and columns at the end.

use crate::*;

const REPORTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v2");
const TERM: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/submit/tests/samples/v2/term");

fn says_all(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| says_all(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| says_all(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn the_reports_on_a_term() {
    let desk = Desk::new();
    desk.ok(&format!("cp -r '{TERM}' '{REPORTS}'/* ."));
    for name in ["term/roster", "term/essay/store/submissions"] {
        let database = rusqlite::Connection::open(desk.path(&format!("{name}.db"))).unwrap();
        database.execute_batch(&desk.read(&format!("{name}.sql"))).unwrap();
    }
    for (name, command) in [
        ("students.csv", "list --dir term/essay --students"),
        ("tokens.csv", "token --dir term --list"),
    ] {
        let (new, old) = (desk.ok(&format!("osrtlp {command} --csv")), desk.read(name));
        assert_eq!(new.lines().count(), old.lines().count(), "{new}");
        assert!(new.lines().zip(old.lines()).all(|(new, old)| new.starts_with(old)), "{new}");
    }
    for (name, command) in [
        ("students.json", "list --dir term/essay --students"),
        ("students.json", "export --dir term/essay --out essay.zip"),
        ("groups.json", "group --dir term/essay"),
        ("backup.json", "backup --dir term --out backup"),
        ("roster.json", "roster --dir term roster.csv --remove-absent"),
    ] {
        let new = desk.json(&format!("osrtlp {command} --json"), 0);
        assert!(says_all(&new, &serde_json::from_str(&desk.read(name)).unwrap()), "{name}: {new}");
    }
}
