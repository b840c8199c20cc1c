//! `status` and `doctor` say what is wrong, and how to fix it.

use crate::{
    site::{set_clock, start_with_clock},
    *,
};

const DOCTOR: &str = "doctor --dir host1 --interface eth0";

#[test]
fn a_wrong_clock_is_a_warning_that_ends_when_it_is_set() {
    for (offset, said, not_said) in
        [("+400d", "has expired", "not yet"), ("-9d", "is not yet valid", "expired")]
    {
        let office = Office::new();
        let (alice, _bob) = (start_with_clock(&office.alice, offset), start(&office.bob));
        assert!(is_guarded(&office.alice, "eth0"));
        for text in [alice.log(), warnings(&office.alice)] {
            assert_has(&text, &["host1/host.crt", said, " from 20", " to 20", "the time here is"]);
            assert!(!text.contains(not_said), "{text}");
        }
        set_clock(&office.alice, "+0");
        assert_eq!(warnings(&office.alice), "[]");
        assert_pings(&office.alice, ip(2));
    }
}

#[test]
fn a_peers_clock_that_differs_is_named() {
    let office = Office::new();
    let _daemons = [start(&office.alice), start_with_clock(&office.bob, "+3h")];
    assert_pings(&office.alice, ip(2));
    assert_eq!(status(&office.alice)["peers"][0]["last_failure"]["reason"], "clock_differs");
    assert_has(&failure(&office.alice, DOCTOR), &["PROBLEM  clock", "peers disagree (1)"]);
}

#[test]
fn the_ends_of_the_certificate_and_of_its_own_ca_are_announced_once() {
    let office = Office::new();
    let alice = &office.alice;
    // Both CAs have one name, and only the one that signed may count.
    alice.sh(&format!(
        "{CLLD} cert ca --dir brief --name lab --valid-for 29d
         {CLLD} cert issue --ca brief --name host1 --mac 02:00:00:00:00:01 --ip 192.0.2.1/24 --out new
         cat brief/ca.crt ca/ca.crt > host1/ca.crt"
    ));
    let daemon = start(alice);
    assert_eq!(warnings(alice), "[]");
    alice.sh("cp -p new/host.* host1");
    reload(alice);
    reload(alice);
    let text = alice.sh(&format!("{CLLD} status --dir host1"));
    assert_has(&text, &["WARNING: host1/host.crt", "WARNING: host1/ca.crt", "ends in 28d 23h"]);
    assert_eq!(daemon.log().matches("ends within 30 days").count(), 2);
    assert_has(&failure(alice, DOCTOR), &["PROBLEM  certificate", "PROBLEM  ca ", "2 problems"]);
}

#[test]
fn the_end_of_a_lease_keys_certificate_is_announced_until_it_is_renewed() {
    let office = Office::with(1500, |_| "--dhcp-server 192.0.2.128/25 --valid-for 29d".into());
    let alice = &office.alice;
    // The administrator has taken only the new host.crt to the server.
    alice.sh(&format!(
        "cp -rp host1 renewed; {CLLD} cert renew --ca ca renewed; cp renewed/host.crt host1"
    ));
    let ending = ["host1/dhcp.crt", "ends within 30 days", "renew it"];
    let findings = failure(alice, DOCTOR);
    assert_has(&findings, &ending);
    assert_has(&findings, &["PROBLEM  certificate", "found a problem"]);
    assert_has(&start(alice).log(), &ending);

    let _daemon = start_with_clock(alice, "+30d");
    assert_has(&warnings(alice), &["host1/dhcp.crt", "has expired"]);
    alice.sh("cp renewed/dhcp.crt host1");
    reload(alice);
    assert_eq!(warnings(alice), "[]");
}

#[test]
fn failures_are_counted_and_forgeries_push_no_host_out() {
    let mut office = Office::new();
    let (old, eve) = (office.lan.add_host(3, 1500), office.add_eavesdropper());
    issue(&old, "--valid-for 1s");
    let [daemon, bob] = office.start();
    assert_pings(&office.alice, ip(2));
    bob.signal("SIGTERM");
    daemon.wait_for("disconnected from host2");

    let expired = start(&old);
    wait_until("it has expired", || warnings(&old).contains("has expired"));
    let capture = Capture::start(eve.raw_socket("eth0"));
    let refusals = || status(&office.alice)["refusals"].as_u64().unwrap();
    wait_until("it is refused twice", || {
        assert_cannot_ping(&old, ip(1));
        refusals() >= 2
    });
    kill(&expired);
    let is_request = |frame: &Vec<u8>| frame[6..12] == mac(3).0 && frame.len() > 1000;
    let mut request = capture.finish().into_iter().rfind(is_request).unwrap();

    let (wire, mut sources) = (eve.raw_socket("eth0"), 0..=u16::MAX);
    // Each status is a process, so on a busy machine 150 refusals take more than one wait.
    for goal in [30, 60, 90, 120, 150] {
        wait_until("the table overflows", || {
            for source in sources.by_ref().take(2) {
                request[8..11].copy_from_slice(&[&[1], &source.to_be_bytes()[..]].concat());
                wire.send(&request).unwrap();
            }
            refusals() > goal
        });
    }
    let status = status(&office.alice);
    let failed_hosts = status["failed_hosts"].as_array().unwrap();
    assert_eq!(failed_hosts.len(), 64);
    let old = failed_hosts.iter().find(|host| host["mac"] == mac(3).to_string()).unwrap();
    assert_eq!(old["last_failure"]["reason"], "certificate_expired");
    assert!(old["last_failure"]["count"].as_u64().unwrap() >= 2);
    assert_eq!(status["peers"][0]["last_failure"]["reason"], "closed");
    let text = office.alice.sh(&format!("{CLLD} status --dir host1"));
    assert_has(&text, &["peer host2", "the peer closed", "unknown host", "\"host3\" has expired"]);
    assert!(daemon.log().matches("refused 02:").count() == 10);
}

#[test]
fn the_doctor_names_each_fix() {
    for (mistake, expected) in [
        ("chmod 644 host1/host.key", "chmod 600 host1/host.key"),
        ("cp host2/host.key host1", "does not belong"),
        ("cp host2/host.crt host1/ca.crt", "not a CA"),
        ("echo 'ciper = 1' >> host1/clld.toml", "unknown field `ciper`"),
        (
            "ip link set eth0 address 02:00:00:00:00:09",
            "ip link set eth0 address 02:00:00:00:00:01",
        ),
        ("ip link set eth0 mtu 500", "raise the MTU"),
        ("tc qdisc add dev eth0 ingress", "use a clsact qdisc"),
    ] {
        let office = Office::new();
        office.alice.sh(mistake);
        assert_has(&failure(&office.alice, DOCTOR), &["PROBLEM", expected]);
    }
    let office = Office::new();
    let early = office.alice.sh(&format!("{} {CLLD} {DOCTOR} || true", faketime::at("-9d")));
    assert_has(&early, &["PROBLEM  clock", "set the clock"]);
}

#[test]
fn the_doctor_follows_the_daemon() {
    let office = Office::new();
    let alice = &office.alice;
    assert_has(&alice.sh(&format!("{CLLD} {DOCTOR}")), &["no clld is running", "eth0 is open"]);
    let [daemon, _bob] = office.start();
    assert_pings(alice, ip(2));
    let report: Value =
        serde_json::from_str(&alice.sh(&format!("{CLLD} doctor --dir host1 --json"))).unwrap();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.len() == 12 && findings.iter().all(|found| found["verdict"] == "ok"));

    alice.sh(&format!("{CLLD} cert renew --ca ca --valid-for 400d host1"));
    assert_has(&failure(alice, DOCTOR), &["host1/host.crt has changed", "clld reload"]);
    reload(alice);
    alice.sh(&format!("{CLLD} {DOCTOR}"));
    kill(&daemon);
    alice.sh("ip address add 192.0.2.8/24 dev eth0");
    assert_has(&failure(alice, DOCTOR), &["closed and no clld runs", "delete 192.0.2.8/24"]);
}

#[test]
fn the_doctor_finds_network_managers_on_the_raw_interface_only() {
    let office = Office::new();
    let alice = &office.alice;
    alice.sh("ip link add other up type veth peer name far");
    let udhcpc = |host: &Host, interface| {
        let client = host.spawn("udhcpc", &["-f", "-s", "/bin/true", "-i", interface]);
        client.wait_for("started");
        client
    };
    let _elsewhere = [udhcpc(alice, "other"), udhcpc(&office.bob, "eth0")];
    alice.sh(&format!("{CLLD} {DOCTOR}"));

    // Stand-ins, with the names and the state files of the real ones.
    let stand_in = |name: &str, folder: &str, lines: &str, (profiles, profile): (&str, &str)| {
        let script = format!(
            "mount -t tmpfs none /run; mkdir -p /run/bin /run/{folder}; ln -s /bin/sh /run/bin/{name}
             set -f; mkdir -p /run/{profiles}; printf '%s\n' {profile} > /run/{profiles}/profile
             printf '%s\n' {lines} > /run/{folder}/$(ip -o link show eth0 | cut -d: -f1); mkfifo /run/never
             exec /run/bin/{name} -c 'echo ready; read line < /run/never'"
        );
        let manager = alice.spawn("unshare", &["--mount", "sh", "-ec", &script]);
        manager.wait_for("ready");
        manager
    };
    // As for Wi-Fi and 802.1X, they may keep the interface with IP off.
    let port = ("NetworkManager/system-connections", "[connection] uuid=u2 master=br0");
    let with_ip_off = [
        stand_in(
            "NetworkManager",
            "NetworkManager/devices",
            "managed=true connection-uuid=u2",
            port,
        ),
        stand_in(
            "NetworkManager",
            "NetworkManager/devices",
            "managed=true connection-uuid=u1",
            (
                "NetworkManager/system-connections",
                "[connection] uuid=u1 [ipv4] method=disabled [ipv6] method=disabled",
            ),
        ),
        stand_in(
            "systemd-networkd",
            "systemd/netif/links",
            "ADMIN_STATE=configured NETWORK_FILE=/run/network/profile",
            ("network", "[Network] DHCP=no"),
        ),
    ];
    alice.sh(&format!("{CLLD} {DOCTOR}"));
    drop(with_ip_off);

    let with_dhcp = ("network", "[Network] DHCP=yes");
    let _managers = [
        udhcpc(alice, "eth0"),
        stand_in("NetworkManager", "NetworkManager/devices", "managed=true", with_dhcp),
        stand_in(
            "systemd-networkd",
            "systemd/netif/links",
            "ADMIN_STATE=configured NETWORK_FILE=/run/network/profile",
            with_dhcp,
        ),
    ];
    assert_has(&failure(alice, DOCTOR), &["udhcpc serves eth0", "method disabled", "take DHCP="]);
}

#[test]
fn the_doctor_names_a_missing_lease() {
    let mut site = site::Site::default();
    let laptop = site.certified(1, "--dhcp");
    let _daemon = start(&laptop);
    assert_has(
        &failure(&laptop, DOCTOR),
        &["PROBLEM  lease", "cll0 has no DHCP lease", "clld pause"],
    );
}

#[test]
fn status_lists_legacy_hosts_and_unanswered_addresses() {
    let office = Office::new();
    let alice = &office.alice;
    office.configure(
        alice,
        &format!("[[legacy]]\nip = '{}'\nmac = '{}'\nrouter = true", ip(9), mac(9)),
    );
    let _daemons = office.start();
    assert_pings(alice, ip(2));
    assert_cannot_ping(alice, ip(7));
    let report = status(alice);
    assert_eq!(report["unanswered"], serde_json::json!(["192.0.2.7"]));
    assert_eq!(report["legacy_hosts"][0]["ip"], "192.0.2.9");
    let text = alice.sh(&format!("{CLLD} status --dir host1"));
    assert_has(&text, &["192.0.2.9 at 02:00:00:00:00:09, a router", "no answer from 192.0.2.7"]);
}
