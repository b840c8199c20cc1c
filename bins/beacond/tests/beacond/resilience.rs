use std::thread;

use cll_lab::{
    beacon::{Flood, Forger, Mix, broadcasts},
    faketime::{LIBRARY, OWN_SHM},
};

use super::*;

/// A line of the process's status, in KiB.
fn memory(process: &Process, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    words(line)[1].parse().unwrap()
}

#[test]
fn a_new_host_gets_the_beacon_through_a_flood_and_its_memory_stays_flat() {
    let mut site = Site::new("--period 60s");
    let attacker = site.lan.add_host(3, 1500);
    let mix = Mix { beacons: 2, certificates: 2, headers: 3, parts: 1, repeats: 0 };
    let forger = Forger::new(1, &broadcasts(&site.generator, SystemTime::now()), mix);
    let watcher = site.watch("--interface eth0");
    let flood = Flood::start(&attacker, forger);

    // With no server yet, the host observes and checks all the while: its worst case.
    wait_until("200 MB have been sent", || flood.wire_bytes() > 200_000_000);
    assert!(site.watched(&watcher).is_empty());
    let _server = site.serve("--interface eth0");
    wait_until("it has the beacon", || !site.watched(&watcher).is_empty());

    let (peak, sent) = (memory(&watcher, "VmHWM"), flood.wire_bytes());
    wait_until("100 MB more have been sent", || flood.wire_bytes() > sent + 100_000_000);
    assert!(peak < 40 << 10, "{peak} KiB");
    assert!(memory(&watcher, "VmHWM") < peak + 512);
    assert!(site.watched(&watcher).iter().all(|&index| index <= 2));
}

#[test]
fn hosts_report_a_server_that_stops_for_100_periods_and_recover() {
    let site = Site::new("--period 100ms --span 1h");
    let transports = format!("--interface eth0 {UNICAST} --dns 192.0.2.1:53 --zone b.example");
    let server = site.serve(&transports);
    let watchers = ["--interface eth0", UNICAST, "--dns 192.0.2.1:53 --zone b.example"]
        .map(|source| site.watch(&format!("{source} --max-skew 5s")));
    watchers.iter().for_each(|watcher| site.sees_a_new_beacon(watcher));

    drop(server);
    let (stopped, logged) = (site.index_now(), watchers.each_ref().map(|it| it.log().len()));
    wait_until("100 periods have passed", || site.index_now() > stopped + 100);
    for (watcher, logged) in watchers.iter().zip(logged) {
        let warnings = watcher.log()[logged..].matches("WARN no new beacon since").count();
        assert_eq!(warnings, 1, "{}", watcher.log());
    }
    let _server = site.serve(&transports);
    watchers.iter().for_each(|watcher| site.sees_a_new_beacon(watcher));
}

#[test]
fn a_host_reports_a_package_that_has_run_out_and_recovers_from_its_file_or_the_wire() {
    let site = Site::new("--period 200ms --span 6s");
    site.copy("b/fingerprints.pkg", "first.pkg");
    site.copy("first.pkg", "renewed.pkg");
    let [by_wire, by_file] = ["first.pkg", "renewed.pkg"]
        .map(|package| site.watch(&format!("--interface eth0 --package {package}")));
    let server = site.serve("--interface eth0 --no-emergency");
    by_wire.wait_for("package ran out at");
    by_file.wait_for("package ran out at");

    // The server has signed the next package in time.
    assert!(server.log().contains("signed the package of beacons 14 to 45"), "{}", server.log());
    let expired = ["first.pkg", "expired", "copy the server's present one"];
    site.fails("get --trust b/ca.crt --package first.pkg --interface eth0", 1, &expired);
    site.fails("inspect first.pkg", 1, &expired);
    let seen = site.watched(&by_file).len();
    wait_until("a fresh copy is used", || {
        site.copy("b/fingerprints.pkg", "renewed.pkg");
        site.watched(&by_file).len() > seen
    });

    drop(server);
    let _server = site.serve("--interface eth0");
    site.sees_a_new_beacon(&by_wire);
}

#[test]
fn after_a_pause_the_index_follows_the_schedule() {
    let site = Site::new("--period 200ms --span 1h");
    let (server, watcher) = (site.serve("--interface eth0"), site.watch("--interface eth0"));
    site.sees_a_new_beacon(&watcher);
    server.signal("SIGSTOP");
    thread::sleep(millis(2000));
    let resumed = site.index_now();
    server.signal("SIGCONT");
    site.sees_a_new_beacon(&watcher);
    assert!(!site.watched(&watcher).contains(&(resumed - 2)), "it made up for lost beacons");
}

impl Site {
    fn set_clock(&self, offset: &str) {
        fs::write(self.path("offset"), offset).unwrap();
        self.copy("offset", "clock");
    }

    /// A server whose wall clock follows [`set_clock`](Self::set_clock), and a host that watches.
    fn serve_with_fake_clock(&self, offset: &str, preload: &str) -> (Process, Process) {
        self.set_clock(offset);
        let run = format!(
            "exec {OWN_SHM} env LD_PRELOAD={preload}{LIBRARY} FAKETIME_TIMESTAMP_FILE=clock \
             FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 {BEACOND} run --dir b {UNICAST}"
        );
        (self.server.spawn("sh", &["-c", &run]), self.watch(UNICAST))
    }
}

#[test]
fn the_server_follows_the_first_synchronisation_of_its_clock_and_no_later_step() {
    // A test cannot set the kernel's status, so the server gets it from this library.
    const ADJTIMEX: &str = r#"#[no_mangle] extern "C" fn adjtimex(_: *mut u8) -> i32 {
        if std::path::Path::new("synchronised").exists() { 0 } else { 5 } }"#;
    let site = Site::new("--period 200ms --span 1h");
    fs::write(site.path("kernel.rs"), ADJTIMEX).unwrap();
    site.server.sh("rustc --crate-type cdylib kernel.rs");
    let (server, watcher) = site.serve_with_fake_clock("-300", "./libkernel.so:");
    server.wait_for("sending no beacons");
    site.set_clock("+0");
    fs::write(site.path("synchronised"), "").unwrap();
    site.sees_a_new_beacon(&watcher);
    site.set_clock("+60");
    server.wait_for("the clock has jumped 1m ahead");
}

#[test]
fn the_server_pauses_when_its_clock_jumps_ahead_and_follows_it_back() {
    let site = Site::new("--period 200ms --span 1h");
    let (server, watcher) = site.serve_with_fake_clock("+0", "");
    site.sees_a_new_beacon(&watcher);
    // The host would accept beacons from a minute ahead, and `watched` would then fail.
    site.set_clock("+60");
    server.wait_for("the clock has jumped 1m ahead");
    watcher.wait_for("no new beacon since");
    site.watched(&watcher);
    site.set_clock("+0");
    site.sees_a_new_beacon(&watcher);
    site.set_clock("-3");
    server.wait_for("the clock has gone back");
    site.sees_a_new_beacon(&watcher);
}
