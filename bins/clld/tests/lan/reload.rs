//! A reload applies all of a folder or none of it, and loses no frame.

use std::{
    os::unix::net::UnixDatagram,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use crate::*;

/// Replaces the host's key and certificate with new ones from the CA in `ca`.
fn renew(host: &Host, ca: &str, name: &str) {
    let (n, mac, ip) = (host.n, mac(host.n), ip(host.n));
    host.sh(&format!(
        "{CLLD} cert issue --ca {ca} --name {name} --mac {mac} --ip {ip}/24 --out {name}
         mv {name}/host.crt {name}/host.key host{n}"
    ));
}

#[test]
fn a_renewal_and_a_change_of_ca_lose_nothing() {
    let office = Office::new();
    let hosts @ [alice, bob] = [&office.alice, &office.bob];
    office.configure(alice, "rekey_after = '1s'");
    let daemons = office.start();
    let stream = connect(alice, bob, ip(2).into());
    let [near, far] = hosts.map(|host| udp_socket(host, ip(host.n).into(), 9));
    let sees = |host, name| {
        wait_until(&format!("the peer is {name}"), || status(host)["peers"][0]["name"] == name)
    };

    let (is_over, start) = (AtomicBool::new(false), Instant::now());
    let goes_on = || !is_over.load(Ordering::Relaxed) && start.elapsed() < 2 * PATIENCE;
    thread::scope(|scope| {
        scope.spawn(|| {
            while goes_on() {
                exchange(&stream, 1 << 14);
                thread::sleep(Duration::from_millis(1));
            }
        });
        // Nothing is repeated, so one lost datagram fails the test.
        scope.spawn(|| {
            for number in (0u32..).take_while(|_| goes_on()).map(u32::to_be_bytes) {
                near.send_to(&number, (ip(2), 9)).unwrap();
                assert_eq!(receive(&far), number);
                far.send_to(&number, (ip(1), 9)).unwrap();
                assert_eq!(receive(&near), number);
            }
        });

        renew(alice, "ca", "renewed");
        daemons[0].signal("SIGHUP");
        sees(bob, "renewed");

        alice.sh(&format!(
            "{CLLD} cert ca --dir next --name next
             cat ca/ca.crt next/ca.crt | tee host1/ca.crt > host2/ca.crt"
        ));
        hosts.into_iter().for_each(reload);
        for (host, name) in [(alice, "alice"), (bob, "bob")] {
            renew(host, "next", name);
            reload(host);
        }
        sees(bob, "alice");
        sees(alice, "bob");
        alice.sh("cp next/ca.crt host1; cp next/ca.crt host2");
        hosts.into_iter().for_each(reload);
        let handshakes = || status(alice)["peers"][0]["handshakes"].as_u64().unwrap();
        let before = handshakes();
        wait_until("the keys are renewed", || handshakes() > before);
        is_over.store(true, Ordering::Relaxed);
    });
    assert!(daemons.iter().all(|daemon| !daemon.log().contains("disconnected")));
}

#[test]
fn a_bad_file_is_named_and_changes_nothing() {
    let office = Office::with(1500, |n| format!("--ip 10.0.0.{n}/24"));
    let (alice, later) = (&office.alice, faketime::at("+400d"));
    alice.sh(&format!(
        "cp host1/clld.toml both.toml; sed -i 's|, \"10.0.0.1/24\"||' host1/clld.toml; cp -rp host1 good
         {CLLD} cert ca --dir other --name other
         {later} {CLLD} cert issue --ca ca --name early --mac 02:00:00:00:00:01 --ip 192.0.2.1/24 --out early"
    ));
    let _busy = alice.within(|| TcpListener::bind("127.0.0.1:9107")).unwrap();
    let daemons = office.start();
    assert_pings(alice, ip(2));
    let before = network_state(alice);
    for (mistake, expected) in [
        ("echo 'ofload = true' >> clld.toml", &["host1/clld.toml", "ofload"][..]),
        ("cp ../both.toml clld.toml; echo 'max_peers = 0' >> clld.toml", &["max_peers"]),
        ("printf 'tap = \"x\"\\noffload = false' >> clld.toml", &["`tap` and `offload` cannot"]),
        ("echo 'interface = \"eth1\"' >> clld.toml", &["`interface` cannot"]),
        ("echo 'metrics = \"127.0.0.1:9107\"' >> clld.toml", &["127.0.0.1:9107", "in use"]),
        ("cp ../host2/host.key .", &["host1/host.key", "does not belong"]),
        ("truncate -s 300 host.crt", &["host1/host.crt", "cut short"]),
        ("cp ../other/ca.crt .", &["no trusted CA"]),
        ("cp ../early/host.* .", &["host1/host.crt", "not yet valid"]),
        ("cp ../host2/*.* .", &["02:00:00:00:00:02"]),
    ] {
        alice.sh(&format!("cp -p good/* host1; cd host1; {mistake}"));
        assert_has(&failure(alice, "reload --dir host1"), expected);
        assert_has(&warnings(alice), expected);
        assert_eq!(network_state(alice), before);
    }
    alice.sh("cp -p good/* host1; rm host1/ca.crt");
    daemons[0].signal("SIGHUP");
    daemons[0].wait_for("changed nothing: host1/ca.crt");
    assert_pings(alice, ip(2));
    assert_eq!(status(alice)["peers"][0]["handshakes"], 1);

    alice.sh("cp -p good/* host1; cp both.toml host1/clld.toml");
    reload(alice);
    assert_eq!(warnings(alice), "[]");
    assert_pings(alice, "10.0.0.2");
    alice.sh("cp -p good/* host1");
    reload(alice);
    assert_eq!(network_state(alice), before);
}

#[test]
fn systemd_hears_of_the_start_and_of_a_reload() {
    let office = Office::new();
    let path = office.lan.folder().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut message = [0; 256];
        let len = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    };
    let socket = format!("NOTIFY_SOCKET={}", path.display());
    let daemon =
        office.alice.spawn("env", &[&socket, CLLD, "run", "--dir", "host1", "--interface", "eth0"]);
    assert_eq!(hear(), "READY=1\n");
    assert!(is_guarded(&office.alice, "eth0"));
    daemon.signal("SIGHUP");
    assert_has(&hear(), &["RELOADING=1\nMONOTONIC_USEC="]);
    assert_eq!(hear(), "READY=1\n");
}
