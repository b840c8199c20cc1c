//! Daemons whose wall clocks are wrong.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{site::*, *};

fn back_to_1970() -> String {
    format!("-{}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - 100)
}

/// One question and its answer, as NTP has them.
#[track_caller]
fn assert_answered(client: &Host, server: &Host) {
    let [near, far] = [client, server].map(|host| udp_socket(host, ip(host.n).into(), 0));
    near.send_to(b"the time?", far.local_addr().unwrap()).unwrap();
    assert_eq!(receive(&far), b"the time?");
    far.send_to(b"noon", near.local_addr().unwrap()).unwrap();
    assert_eq!(receive(&near), b"noon");
}

#[test]
fn a_host_with_a_wrong_clock_reaches_its_time_server_and_setting_the_clock_breaks_nothing() {
    for (ahead, way) in [(back_to_1970(), "behind"), ("+5h".into(), "ahead of")] {
        for begins in [true, false] {
            let office = Office::new();
            let (host, server) = (&office.alice, &office.bob);
            for host in [host, server] {
                // Its broadcasts would have either side begin.
                host.sh("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6");
            }
            // Whoever is there first hears the other's probe, and begins for that.
            let early = (!begins).then(|| start(server));
            let _daemon = start_with_clock(host, &ahead);
            let server_daemon = early.unwrap_or_else(|| start(server));
            if !begins {
                assert_answered(server, host);
            }
            assert_answered(host, server);
            server_daemon.wait_for(&format!("s {way} ours"));
            let stream = connect(host, server, ip(2).into());

            set_clock(host, "+0");
            exchange(&stream, 100_000);
            assert_eq!(warnings(host), "[]");
            let ends = [host, server].map(broadcaster);
            for (n, sender, listener) in [(1, &ends[0], &ends[1]), (2, &ends[1], &ends[0])] {
                wait_until("broadcasts are heard", || {
                    sender.send_to(&[n], (ip(255), 9)).unwrap();
                    std::iter::from_fn(|| try_receive(listener)).any(|heard| heard == [n])
                });
            }
            kill(&server_daemon);
            let _restarted = start(server);
            exchange(&stream, 100_000);
        }
    }
}

#[test]
fn a_recorded_handshake_gains_nothing_from_a_host_in_1970() {
    let mut office = Office::new();
    let (eve, bob) = (office.add_eavesdropper(), &office.bob);
    let capture = Capture::start(eve.raw_socket("eth0"));
    let daemons = office.start();
    let listener = udp_socket(bob, ip(2).into(), 9);
    udp_socket(&office.alice, ip(1).into(), 0).send_to(SECRET, (ip(2), 9)).unwrap();
    assert_eq!(receive(&listener), SECRET);
    daemons.iter().for_each(kill);
    let mut recording = capture.finish();
    recording.retain(|frame| frame[11] == 1 && kind_of(frame).is_some());

    bob.sh("rm -f host2/state/memory");
    let _daemon = start_with_clock(bob, &back_to_1970());
    let wire = eve.raw_socket("eth0");
    let replay = || recording.iter().for_each(|frame| wire.send(frame).unwrap());
    replay();
    wait_until("it has answered", || status(bob)["peers"][0]["name"] == "host1");
    let before = dropped(bob, "unknown_keys");
    replay();
    wait_for_drop(bob, "unknown_keys", before);
    let peer = &status(bob)["peers"][0];
    assert!(peer["state"] != "established" && peer["rx_bytes"] == 0, "{peer}");
    assert_eq!(try_receive(&listener), None);
}

#[test]
fn an_expired_peer_stays_refused_by_a_host_that_went_back_to_1970() {
    let mut site = Site::default();
    let [alice, bob, expired] = [1, 2, 3].map(|n| site.lan.add_host(n, 1500));
    // All begin two days ago, so only the saved time can show that one has ended.
    let cert =
        |arguments: &str| alice.sh(&format!("{} {CLLD} cert {arguments}", faketime::at("-2d")));
    cert("ca --dir ca --name lab");
    for (n, days) in [(1, 100), (2, 100), (3, 1)] {
        cert(&format!(
            "issue --ca ca --name host{n} --mac {} --ip {}/24 --valid-for {days}d --out host{n}",
            mac(n),
            ip(n)
        ));
    }
    let (daemon, _bob) = (start(&alice), start(&bob));
    assert_answered(&alice, &bob);
    daemon.signal("SIGTERM");
    daemon.wait();

    let _daemons = [start_with_clock(&alice, &back_to_1970()), start_with_clock(&expired, "-47h")];
    assert_cannot_ping(&expired, ip(1));
    wait_for_drop(&alice, "certificate_expired", 0);
    assert_cannot_ping(&alice, ip(3));
    assert_answered(&alice, &bob);
}
