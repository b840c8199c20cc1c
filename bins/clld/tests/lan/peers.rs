//! `doctor --peer` says why two hosts cannot talk.

use crate::{links::on_switch, site::*, *};

/// Waits until `doctor` on host 1 gives this verdict and these `parts` for `address`. Its probes have
/// short timeouts, which a busy machine can miss.
#[track_caller]
fn assert_diagnosis(host: &Host, address: impl std::fmt::Display, verdict: &str, parts: &[&str]) {
    let (address, mut said) = (address.to_string(), String::new());
    for _ in 0..3 {
        let output = host.run(CLLD, &["doctor", "--dir", "host1", "--json", "--peer", &address]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let findings = report["findings"].as_array().unwrap();
        let peer = findings.iter().find(|finding| finding["check"] == "peer").unwrap();
        assert!(peer["verdict"] == "ok" || output.status.code() == Some(1));
        said = format!("{}: {}", peer["verdict"], peer["message"].as_str().unwrap());
        if peer["verdict"] == verdict && parts.iter().all(|part| said.contains(part)) {
            return;
        }
    }
    panic!("expected {verdict} with {parts:?}, but doctor said {said}");
}

fn issue_from_another_ca(host: &Host) {
    let (n, mac, ip) = (host.n, mac(host.n), ip(host.n));
    host.sh(&format!(
        "rm -rf host{n}; {CLLD} cert ca --dir other --name elsewhere
         {CLLD} cert issue --ca other --name host{n} --mac {mac} --ip {ip}/24 --out host{n}"
    ));
}

#[test]
fn each_reason_is_told_apart() {
    let mut site = Site::default();
    let [alice, good, foreign, revoked, narrow, plain, listed] =
        [1, 2, 3, 5, 6, 7, 8].map(|n| site.dual_stack(n, ""));
    let expired = site.dual_stack(4, "--valid-for 1s");
    issue_from_another_ca(&foreign);
    alice.sh(&format!("{CLLD} cert revoke --ca ca host5; cp ca/revoked.crl host1"));
    narrow.sh("ip link set eth0 mtu 1400");
    plain.sh("ip address add 192.0.2.7/24 dev eth0; ip address add 2001:db8::7/64 dev eth0 nodad");
    listed.sh("ip address add 192.0.2.8/24 dev eth0");
    site.configure(&alice, &format!("[[legacy]]\nip = '{}'\nmac = '{}'", ip(8), mac(8)));
    assert_diagnosis(&alice, ip(2), "problem", &["no clld is running"]);
    let _daemons = [&alice, &good, &foreign, &expired, &revoked, &narrow].map(start);
    wait_until("it has expired", || warnings(&expired).contains("has expired"));

    let v4 = |n| IpAddr::from(ip(n));
    thread::scope(|scope| {
        for (address, verdict, parts) in [
            (v4(2), "ok", &["host2", "is protected"][..]),
            (ip6(2), "ok", &["host2", "is protected"]),
            (v4(3), "problem", &["host3", "another CA", "elsewhere"]),
            (v4(4), "problem", &["host4", "has expired"]),
            (v4(5), "problem", &["host5", "revoked"]),
            (v4(6), "problem", &["host6", "MTU of 1500"]),
            (v4(7), "problem", &["02:00:00:00:00:07", "no CLL, and is not listed"]),
            (ip6(7), "problem", &["02:00:00:00:00:07", "no CLL, and is not listed"]),
            (v4(8), "ok", &["in plaintext"]),
            (v4(9), "problem", &["is off"]),
            ([203, 0, 113, 1].into(), "problem", &["on no network of cll0"]),
        ] {
            let alice = &alice;
            scope.spawn(move || assert_diagnosis(alice, address, verdict, parts));
        }
    });
}

#[test]
fn a_switch_that_drops_large_frames_is_found_although_ping_works() {
    let office = Office::with(9000, |_| String::new());
    let _daemons = office.start();
    on_switch(&office, "ip link set port2 mtu 1500");
    assert_pings(&office.alice, ip(2));
    assert_diagnosis(&office.alice, ip(2), "problem", &["host2", "MTU of 9000"]);
}

#[test]
fn a_peer_that_has_died_is_off_although_its_session_lasts() {
    let office = Office::new();
    let [_alice, bob] = office.start();
    assert_pings(&office.alice, ip(2));
    kill(&bob);
    assert_diagnosis(&office.alice, ip(2), "problem", &["is off"]);
}

#[test]
fn the_doctor_is_not_content_on_an_idle_host_of_the_wrong_ca() {
    let office = Office::new();
    issue_from_another_ca(&office.alice);
    let _bob = start(&office.bob);
    // Bob's stack has nothing more to say, so Alice's daemon hears nothing that it could refuse.
    office.bob.sh("sysctl -qw net.ipv6.conf.cll0.disable_ipv6=1");
    let _alice = start(&office.alice);
    wait_until("the doctor names the CA", || {
        let output = office.alice.run(CLLD, &["doctor", "--dir", "host1"]);
        String::from_utf8_lossy(&output.stdout).contains(r#"another CA, such as "host2" of "lab""#)
    });
    // Bob's daemon has refused the probes for Alice's own address.
    await_finding(&office.bob, "other_ca");
}
