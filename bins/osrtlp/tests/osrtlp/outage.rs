//! The server is down at the deadline.

use super::*;

const RECEIPT: &str = "osrtlp receipt essay.txt.receipt --trust course/ca.crt --document essay.txt";

#[test]
fn the_solver_runs_on_until_the_server_returns() {
    for scheme in ["", "--chain 2s,10s"] {
        let (desk, address) = (Desk::with_course(3600, SLOW, scheme), vacant_address());
        let mut solver = desk.start(&format!("{SOLVE} --json --submit http://{address}"));
        solver.line_after("cannot reach the server");
        // The deadline passes now, whatever the load has done to the start.
        desk.ok(&format!("osrtlp extend --dir course --deadline {}", in_seconds(0)));
        let at_deadline = solver.counts().len();
        wait_for("more credit", || (solver.counts().len() > at_deadline + 1).then_some(()));

        let (_server, url) = desk.serve_at(&address, "");
        solver.ends_with(0);
        let receipt = desk.json(&format!("{RECEIPT} --json"), 0);
        let time = |field: &str| receipt[field].as_str().unwrap().parse::<Time>().unwrap();
        assert!(time("finished_by") <= time("deadline") && time("deadline") < time("received"));

        assert_eq!(receipt["server_reachable"], false);

        let unproven = format!("curl -sS -F author=Eve -F document=@essay.txt {url}/submissions");
        assert_eq!(desk.json(&unproven, 0)["on_time"], false);
    }
}

#[test]
fn a_document_begun_after_the_deadline_is_late() {
    let desk = Desk::with_course(-1, FAST, "");
    desk.says(&format!("{SOLVE} --for 300ms"), 0, "An upload now would be late");
    let (_server, url) = desk.serve("");
    desk.says(&format!("{SOLVE} --submit {url}"), 3, "LATE");
    desk.says(RECEIPT, 3, "Genuine receipt");
}

#[test]
fn a_link_that_would_make_it_on_time_is_finished_first() {
    let desk = Desk::with_course(3600, SLOW, "--chain 4m");
    let (_server, url) = desk.serve("");
    desk.ok(&format!("osrtlp extend --dir course --deadline {}", in_seconds(-1)));
    let solve = format!("{SOLVE} --checkpoint-every 10s --submit {url}");
    desk.says(&solve, 0, "ON TIME");
}

#[test]
fn without_a_server_it_fails_and_keeps_the_proof() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.says(
        &format!("{SOLVE} --for 300ms --submit http://{}", vacant_address()),
        1,
        "not handed in",
    );
    assert!(desk.json(&format!("{VERIFY} --json"), 0)["squarings"].as_u64() > Some(0));
}

#[test]
fn a_version_edited_after_its_receipt_is_handed_in_anew() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let submit = format!("{SOLVE} --submit {url}");
    desk.ok(&format!("{submit}; {submit}; echo Improved. >> essay.txt; {submit}; {RECEIPT}"));
    assert_eq!(desk.json("osrtlp list --dir course --json", 0).as_array().unwrap().len(), 2);
}

#[test]
fn tls_is_served_and_its_certificate_is_checked() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok("openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=site \
             -CA course/ca.crt -CAkey course/ca.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=IP:127.0.0.1 -keyout site.key -out site.crt");
    let (_server, url) = desk.serve("--tls-cert site.crt --tls-key site.key");
    assert_eq!(
        desk.ok(&format!("curl -sS --cacert course/ca.crt {url}/puzzle.pem")),
        desk.read("course/puzzle.pem")
    );
    desk.start(&format!("{SOLVE} --submit {url}")).line_after("cannot reach the server");
    desk.says(&format!("SSL_CERT_FILE=course/ca.crt {SOLVE} --submit {url}"), 0, "ON TIME");
}
