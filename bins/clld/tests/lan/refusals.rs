//! A mistake gets a clear error before anything on the host has changed.

use crate::*;

#[track_caller]
fn assert_refused(host: &Host, arguments: &str, expected: &[&str]) {
    let before = network_state(host);
    assert_has(&failure(host, arguments), expected);
    assert_eq!(network_state(host), before);
}

#[test]
fn a_wrong_file_changes_nothing() {
    let office = Office::new();
    office.alice.sh(&format!("{CLLD} cert ca --dir other --name other"));
    for (mistake, expected) in [
        ("rm clld.toml", &["bad/clld.toml", "No such file"][..]),
        ("echo 'ofload = true' >> clld.toml", &["bad/clld.toml", "line 43", "ofload"]),
        ("echo 'rekey_after = \"2d\"' >> clld.toml", &["bad/clld.toml", "rekey_after", "1s to 1h"]),
        (
            "echo 'cipher = \"auth-only\"' >> clld.toml",
            &["bad/clld.toml", "weaker than min_cipher"],
        ),
        ("echo 'tap = \"lo\"' >> clld.toml", &["lo exists already"]),
        ("sed -i s/2.1/2.9/ clld.toml", &["192.0.2.9 is not in bad/host.crt"]),
        ("cp ../host2/host.key .", &["bad/host.key", "does not belong"]),
        ("cp host.crt host.key", &["bad/host.key", "no PKCS #8 private key"]),
        ("truncate -s 300 host.crt", &["bad/host.crt", "cut short"]),
        ("cp ../other/ca.crt .", &["bad/host.crt", "no trusted CA"]),
        ("cp host.crt ca.crt", &["bad/ca.crt", "not a CA"]),
        ("cp ../host2/*.* .", &["02:00:00:00:00:01", "02:00:00:00:00:02", "bad/host.crt"]),
    ] {
        office.alice.sh(&format!("rm -rf bad; cp -rp host1 bad; cd bad; {mistake}"));
        assert_refused(&office.alice, "run --dir bad --interface eth0", expected);
    }
}

#[test]
fn a_wrong_interface_changes_nothing() {
    let office = Office::new();
    assert_refused(&office.alice, "run --dir host1", &["--interface"]);
    assert_refused(
        &office.alice,
        "run --dir host1 --interface eth9",
        &["eth9", "choose from eth0"],
    );
    assert_refused(&office.alice, "run --dir host1 --interface lo", &["not an Ethernet interface"]);
    for (mistake, expected) in [
        (
            "ip link add br0 type bridge; ip link set eth0 master br0; ip link set br0 address 02:00:00:00:00:07",
            "br0",
        ),
        ("ip link set eth0 mtu 500", "MTU is 500"),
        ("tc qdisc add dev eth0 ingress", "ingress qdisc"),
        (
            "tc qdisc add dev eth0 clsact; tc filter add dev eth0 egress prio 1 bpf da bytecode '1,6 0 0 0'",
            "priority 1",
        ),
    ] {
        let office = Office::new();
        office.alice.sh(mistake);
        assert_refused(&office.alice, "run --dir host1 --interface eth0", &[expected]);
    }
}

#[test]
fn setup_refuses_to_displace_the_operators_tc_rules() {
    let office = Office::new();
    office.alice.sh("tc qdisc add dev eth0 clsact
              tc filter add dev eth0 egress prio 1 bpf da bytecode '1,6 0 0 0'");
    // Setup wants systemd and the service's folder, and must not reach the real ones.
    let setup = format!(
        "for folder in /etc /run /var/lib; do mount -t tmpfs none $folder; done
         mkdir -p /run/systemd/system; cp -rp host1 /etc/clld
         ! {CLLD} setup --dry-run --interface eth0 2>&1"
    );
    assert_has(&office.alice.sh(&format!("unshare --mount sh -ec '{setup}'")), &["priority 1"]);
}

#[test]
fn a_bridge_is_refused_since_its_ports_would_stay_open() {
    let office = Office::new();
    office.alice.sh("ip link add br0 type bridge; ip link set eth0 master br0");
    assert_refused(
        &office.alice,
        "run --dir host1 --interface br0",
        &["give its port that leads to the LAN"],
    );
}

#[test]
fn another_folder_cannot_take_over_what_the_first_has_saved() {
    let office = Office::new();
    let before = network_state(&office.alice);
    office.alice.sh("cp -rp host1 renewed");
    kill(&start(&office.alice));
    assert_refused(&office.alice, "run --dir renewed --interface eth0", &["another folder"]);
    office
        .alice
        .sh(&format!("mv host1/state/interface.json renewed/state; {CLLD} down --dir renewed"));
    assert_eq!(network_state(&office.alice), before);
}

#[test]
fn a_running_daemon_is_not_disturbed() {
    let office = Office::new();
    assert_refused(&office.alice, "status --dir host1", &["no clld is running for host1"]);
    office.alice.sh("cp -rp host1 copy");
    let _daemons = office.start();
    assert_refused(
        &office.alice,
        "run --dir host1 --interface eth0",
        &["running for host1 already"],
    );
    assert_refused(&office.alice, "run --dir copy --interface eth0", &["another clld serves eth0"]);
    assert_refused(
        &office.alice,
        "down --dir copy --interface eth0",
        &["another clld serves eth0"],
    );
    assert_refused(&office.alice, "down --dir host1 --interface lo", &["in use for eth0"]);
    assert_pings(&office.alice, ip(2));
}
