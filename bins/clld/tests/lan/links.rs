//! The raw interface goes and comes back, and the daemon lives on.

use std::{process::Command, time::Instant};

use crate::*;

pub(crate) fn on_switch(office: &Office, script: &str) {
    let run = || Command::new("sh").args(["-ec", script]).status();
    assert!(office.lan.switch.namespace().run(run).unwrap().unwrap().success(), "{script}");
}

/// Gives Alice a new interface, as plugging in an adapter does.
pub(crate) fn plug_in(office: &Office, name: &str, mac: impl std::fmt::Display) {
    let alice = office.alice.spawn("sh", &["-c", "echo here; exec sleep 60"]);
    alice.wait_for("here");
    on_switch(
        office,
        &format!(
            "ip link add to-{name} master switch up type veth peer name {name} address {mac} netns {}",
            alice.id()
        ),
    );
}

#[track_caller]
pub(crate) fn await_link(host: &Host, state: &str) {
    wait_until(&format!("the link is {state}"), || status(host)["link"] == state);
}

/// Prints how long it took, for whoever runs the tests with `--nocapture`.
#[track_caller]
fn assert_recovers(office: &Office, from: &str, repair: impl FnOnce()) {
    let start = Instant::now();
    repair();
    // The LAN is unreachable until the TAP has its carrier again, so ping may fail at once.
    let ping = || office.alice.run("ping", &["-c", "1", "-i", "0.02", "-w", "2", "192.0.2.2"]);
    wait_until("Bob answers", || ping().status.success());
    println!("recovered from {from} in {:?}", start.elapsed());
    await_link(&office.alice, "up");
    assert_eq!(warnings(&office.alice), "[]");
}

#[test]
fn traffic_returns_after_each_kind_of_outage() {
    let office = Office::new();
    let (alice, daemons) = (&office.alice, office.start());
    let stream = connect(alice, &office.bob, ip(2).into());
    let suffer = |state, advice| {
        await_link(alice, state);
        wait_until("it warns", || warnings(alice).contains(advice));
        assert_cannot_ping(alice, ip(2));
    };

    on_switch(&office, "ip link set port1 down");
    suffer("no-carrier", "check its cable");
    assert_recovers(&office, "a pulled cable", || on_switch(&office, "ip link set port1 up"));

    alice.sh("ip link set eth0 down");
    suffer("down", "ip link set eth0 up");
    assert_recovers(&office, "link down", || drop(alice.sh("ip link set eth0 up")));

    for (old, new) in [("eth0", "eth0"), ("eth0", "usb0")] {
        alice.sh(&format!("ip link delete {old}"));
        suffer("absent", "eth0 is gone");
        assert_recovers(&office, &format!("unplugging, as {new}"), || {
            plug_in(&office, new, mac(1))
        });
        assert!(is_guarded(alice, new));
        assert_eq!(status(alice)["interface"], new);
    }
    exchange(&stream, 1 << 20);
    assert!(daemons[0].status().is_none());
}

#[test]
fn an_interface_that_comes_back_open_and_configured_is_closed_and_stripped() {
    let office = Office::new();
    let (alice, daemons) = (&office.alice, office.start());
    daemons[0].signal("SIGSTOP");
    alice.sh("ip link delete eth0");
    plug_in(&office, "eth0", mac(1));
    alice.sh("ip link set eth0 up; ip address add 192.0.2.50/25 dev eth0");
    daemons[0].signal("SIGCONT");
    wait_until("it is bare", || alice.sh("ip -4 address show eth0").is_empty());
    assert!(is_guarded(alice, "eth0"));
    assert_pings(alice, ip(2));

    alice.sh("tc qdisc delete dev eth0 clsact");
    wait_until("it is guarded again", || is_guarded(alice, "eth0"));
    for half in ["ingress", "egress"] {
        alice.sh(&format!("tc filter delete dev eth0 {half}"));
        let is_back = || !alice.sh(&format!("tc filter show dev eth0 {half}")).is_empty();
        wait_until("that half is back", is_back);
    }
    assert_pings(alice, ip(2));
    down(alice);
    assert_has(&alice.sh("ip -4 address show eth0"), &["192.0.2.1/24", "192.0.2.50/25"]);
}

#[test]
fn an_adapter_with_another_mac_is_closed_and_not_used() {
    let office = Office::new();
    let (alice, _daemons) = (&office.alice, office.start());
    alice.sh("ip link delete eth0");
    plug_in(&office, "eth0", mac(9));
    wait_until("it names both", || warnings(alice).contains("02:00:00:00:00:09, but"));
    assert!(is_guarded(alice, "eth0"));
    assert_recovers(&office, "a wrong MAC", || {
        alice.sh("ip link set eth0 address 02:00:00:00:00:01");
    });
}

#[test]
fn down_works_in_each_state() {
    for state in ["down", "no carrier", "absent", "back", "back with no daemon"] {
        let office = Office::new();
        let alice = &office.alice;
        alice.sh("ip route add default via 192.0.2.2");
        let daemon = start(alice);
        if state == "back with no daemon" {
            kill(&daemon);
        }
        match state {
            "down" => drop(alice.sh("ip link set eth0 down")),
            "no carrier" => on_switch(&office, "ip link set port1 down"),
            _ => drop(alice.sh("ip link delete eth0")),
        }
        if state.starts_with("back") {
            plug_in(&office, "eth0", mac(1));
        }
        let said = down(alice);
        let left = alice.sh("ip link; ip route; tc qdisc");
        assert!(
            !["cll0", "unreachable", "clsact"].iter().any(|ours| left.contains(ours)),
            "{left}"
        );
        match state {
            "absent" => assert_has(&said, &["eth0 is gone"]),
            _ => assert_has(&left, &["default via 192.0.2.2 dev eth0"]),
        }
    }
}

#[test]
fn a_restart_takes_an_interface_that_came_back_meanwhile() {
    let office = Office::new();
    let [daemon, _bob] = office.start();
    kill(&daemon);
    office.alice.sh("ip link delete eth0");
    plug_in(&office, "eth0", mac(1));
    let _daemon = start(&office.alice);
    assert!(is_guarded(&office.alice, "eth0"));
    assert_pings(&office.alice, ip(2));
}

#[test]
fn traffic_returns_after_a_sleep_that_outlasts_the_keys() {
    let office = Office::new();
    office.configure(&office.bob, "rekey_after = '1s'");
    let [daemon, bob] = office.start();
    assert_pings(&office.alice, ip(2));
    daemon.signal("SIGSTOP");
    bob.wait_for("disconnected from host1");
    assert_recovers(&office, "sleep", || daemon.signal("SIGCONT"));
    assert!(status(&office.alice)["peers"][0]["key_age_seconds"].as_u64().unwrap() < 10);
}
