//! What the second release added.

use super::{
    control::{heard, stand_in},
    *,
};
use crate::udp::await_encapsulation;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/host/tests/samples/v2");
const REPORTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v2");

fn answer(name: &str) -> String {
    read(FILES, &format!("control/{name}.json"))
}

#[test]
fn status_prints_all_that_it_was_told() {
    for name in ["status-rack", "status-paused"] {
        let mut lan = Lan::default();
        let host = lan.add_host(1, 1500);
        stand_in(&lan, "control.sock", vec![answer(name)]);
        assert_says_all(&status(&host), &values(&answer(name))[0], name);
    }
}

#[test]
fn pause_and_resume_reach_a_daemon_of_that_release() {
    for (command, name) in [("pause", "pause"), ("pause", "pause-failed"), ("resume", "resume")] {
        let mut lan = Lan::default();
        let host = lan.add_host(1, 1500);
        let requests = stand_in(&lan, "control.sock", vec![answer(name)]);
        match name {
            "pause-failed" => assert_has(&failure(&host, "pause --dir host1"), &["every guest"]),
            _ => _ = host.sh(&format!("{CLLD} {command} --dir host1")),
        }
        assert_eq!(heard(&requests), format!("1 {command}\n"));
    }
}

#[test]
fn a_daemon_in_those_folders_connects_answers_each_request_and_reports_as_then() {
    let mut lan = Lan::default();
    let hosts = [("server", 2), ("laptop", 3)].map(|(name, n)| host_from(&mut lan, FILES, name, n));
    let [server, laptop] = &hosts;
    laptop.sh("echo 'metrics = \"127.0.0.1:9107\"' >> host3/clld.toml");
    let daemons = hosts.each_ref().map(start);
    assert_pings(laptop, ip(2));

    // A series is its name and the names of its labels.
    let series = |page: &str| -> Vec<String> {
        let of = |line: &str| line.rsplit_once(' ').unwrap().0.split('"').step_by(2).collect();
        page.lines().filter(|line| !line.starts_with('#')).map(of).collect()
    };
    let (old, scrape) =
        (read(REPORTS, "metrics.txt"), "curl -sS --noproxy '*' 127.0.0.1:9107/metrics");
    wait_until("the peer is in the metrics", || laptop.sh(scrape).contains("name=\"server\""));
    let page = laptop.sh(scrape);
    let new = series(&page);
    series(&old).iter().for_each(|old| assert!(new.contains(old), "no {old}"));
    for counted in old.lines().filter(|line| line.contains("{reason=") || line.contains("{kind=")) {
        assert_has(&page, &[counted.rsplit_once(' ').unwrap().0]);
    }

    // A certified host would end the pause.
    down(server);
    daemons[0].wait();
    let request = |name| assert_eq!(ask(&lan, laptop, &format!("1 {name}\n")), answer(name));
    request("refresh");
    request("pause");
    let doctor = &values(&laptop.sh(&format!("! {CLLD} doctor --dir host3 --json")))[0];
    let paused = |report: &Value| {
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings
            .find(|it| it["kind"] == "paused")
            .map(|it| [&it["check"], &it["verdict"]].map(Value::clone))
    };
    assert_eq!(paused(doctor).unwrap(), paused(&values(&read(REPORTS, "doctor.json"))[0]).unwrap());
    request("resume");
}

#[test]
fn cert_inspect_shows_groups_an_intermediate_and_a_policy_key() {
    let mut lan = Lan::default();
    let host = lan.add_host(1, 1500);
    let files = ["server/host.crt", "rack/ca.crt", "../../../../ca/tests/samples/v2/ca/policy.crt"];
    let new = files.map(|file| host.sh(&format!("{CLLD} cert inspect --json '{FILES}/{file}'")));
    assert_says_all(&values(&new.concat()), &values(&read(REPORTS, "inspect.json")), "inspect");
}

#[test]
fn a_datagram_is_unwrapped_and_todays_have_its_headers() {
    let (mut office, old) = (Office::new(), fs::read(format!("{REPORTS}/datagram.bin")).unwrap());
    let (alice, bob) = (&office.alice, &office.bob);
    alice.sh("ethtool -K eth0 tx off tx-udp-segmentation off");
    let _daemons = office.start();
    await_encapsulation(alice, bob, "udp");
    let capture = Capture::start(bob.raw_socket("eth0"));
    assert_pings(alice, ip(2));
    // All but the source port and the checksum, up to the key id of the sealed frame.
    let headers = |frame: &[u8]| [&frame[..54], &frame[56..60], &frame[62..80]].concat();
    let is_alike = |new: &Vec<u8>| new.len() == old.len() && headers(new) == headers(&old);
    let sent = capture.finish_as_sent();
    assert!(sent.iter().any(is_alike), "{sent:02x?}");

    // Its keys are gone, which Bob can tell only from the sealed frame inside.
    let before = dropped(bob, "unknown_keys");
    let sender = office.lan.add_host(9, 1500);
    sender.raw_socket("eth0").send(&old).unwrap();
    wait_until("it is unwrapped", || dropped(bob, "unknown_keys") == before + 1);
}
