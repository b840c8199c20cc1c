//! Docks, Wi-Fi beside the cable, and networks without CLL.

use cll_lab::packets;

use crate::{guard::reboot, links::*, site::*, *};

fn run(host: &Host, command: &str) -> String {
    host.sh(&format!("{CLLD} {command} --dir host{}", host.n))
}

#[test]
fn the_daemon_waits_for_a_dock_that_is_late() {
    let mut office = Office::new();
    let _bob = start(&office.bob);
    office.configure(&office.alice, "interface = 'enxdock'\nworkers = 2");
    // At the second boot the interface is on record.
    for _ in 0..2 {
        let alice = &office.alice;
        alice.sh(&format!("ip link set eth0 address {}", mac(99)));
        let daemon = alice.spawn(CLLD, &["run", "--dir", "host1"]);
        daemon.wait_for("cll0 is waiting for enxdock");
        assert_eq!(status(alice)["link"], "absent");
        assert_has(&alice.sh("ip address show cll0"), &["NO-CARRIER", "02:00:00:00:00:01"]);
        assert!(!is_guarded(alice, "eth0"));
        alice.sh("ip address flush dev eth0");
        assert_has(&failure(alice, "run --dir host1"), &["running for host1 already"]);

        plug_in(&office, "enxdock", mac(1));
        await_link(alice, "up");
        assert!(is_guarded(alice, "enxdock"));
        assert_pings(alice, ip(2));
        kill(&daemon);
        alice.sh("ip link delete enxdock");
        reboot(&mut office);
    }
}

#[test]
fn a_name_that_the_dock_had_in_passing_closes_no_other_interface() {
    let mut office = Office::new();
    office.configure(&office.alice, "interface = 'enxdock'");
    office.alice.sh("ip link delete eth0");
    let daemon = office.alice.spawn(CLLD, &["run", "--dir", "host1"]);
    daemon.wait_for("is waiting");
    plug_in(&office, "eth0", mac(1));
    wait_until("that name is on record", || {
        office.alice.sh("cat host1/state/interface.json").contains(r#""interface": "eth0""#)
    });
    kill(&daemon);

    reboot(&mut office);
    let alice = &office.alice;
    alice.sh(&format!("ip link set eth0 address {}; mv host1/host.key .", mac(99)));
    failure(alice, "run --dir host1");
    alice.sh("mv host.key host1");
    let daemon = alice.spawn(CLLD, &["run", "--dir", "host1"]);
    daemon.wait_for("is waiting for enxdock");
    assert!(!is_guarded(alice, "eth0"));
    assert_has(&run(alice, "down"), &["enxdock is gone"]);
    assert_pings(alice, ip(2));
}

#[test]
fn a_new_interface_is_closed_at_once_and_set_up_only_after_udev() {
    let office = Office::new();
    let (alice, _bob) = (&office.alice, start(&office.bob));
    alice.sh("ip link delete eth0; mkdir -p run1/udev/data; touch run1/udev/control");
    office.configure(alice, "interface = 'enxdock'");
    let daemon = spawn_with_own_run(alice, &format!("exec {CLLD} run --dir host1"));
    daemon.wait_for("is waiting");
    plug_in(&office, "eth0", mac(1));
    let (plugged_at, up) = (std::time::Instant::now(), "ip link show eth0 up");
    wait_until("it is closed", || is_guarded(alice, "eth0"));
    thread::sleep(Duration::from_secs(1));
    // After five seconds the daemon gives up on udev.
    assert!(alice.sh(up).is_empty() || plugged_at.elapsed() > Duration::from_secs(4));
    alice.sh("ip link set eth0 name enxdock; touch run1/udev/data/n$(ip -o link show enxdock | cut -d: -f1)");
    await_link(alice, "up");
    assert_pings(alice, ip(2));
}

#[test]
fn an_alternative_name_will_do() {
    let office = Office::new();
    let (alice, _bob) = (&office.alice, start(&office.bob));
    alice.sh("ip link property add dev eth0 altname the-uplink-of-this-host");
    office.configure(alice, "interface = 'the-uplink-of-this-host'");
    let daemon = alice.spawn(CLLD, &["run", "--dir", "host1"]);
    daemon.wait_for("is up on eth0");
    assert_pings(alice, ip(2));
    assert_has(&run(alice, "down --interface the-uplink-of-this-host"), &["eth0 is open again"]);
}

#[test]
fn wifi_takes_over_while_the_cable_is_out() {
    let office = Office::with(1500, |n| format!("--ip 2001:db8::{n}/64"));
    let alice = &office.alice;
    alice.sh("ip link add wifi up type veth peer name air; ip link set air up
              ip route add default dev wifi metric 600; ip -6 route add default dev wifi metric 2000
              ip route add default via 192.0.2.2; ip route add default via 2001:db8::2 dev eth0 onlink");
    let _daemons = office.start();
    let await_routes = |interface: &str| {
        wait_until(&format!("the routes are on {interface}"), || {
            let routes = alice.sh("ip route get 203.0.113.1; ip route get 2001:db8:9::1");
            routes.matches(&format!("dev {interface}")).count() == 2
        });
    };
    await_routes("cll0");
    on_switch(&office, "ip link set port1 down");
    await_routes("wifi");
    assert_has(&alice.sh("ip link show cll0"), &["NO-CARRIER"]);
    assert!(!alice.run("ip", &["route", "get", "192.0.2.2"]).status.success());
    // The TAP has no carrier now, and is in use all the same.
    alice.sh("mkdir copy; cp -p host1/*.* copy");
    assert_has(&failure(alice, "run --dir copy --interface eth0"), &["another clld serves eth0"]);
    on_switch(&office, "ip link set port1 up");
    await_routes("cll0");
    assert_pings(alice, ip(2));
}

#[test]
fn the_tap_gets_its_carrier_only_when_the_supplicant_has_authenticated() {
    let office = Office::new();
    let (alice, _daemons) = (&office.alice, office.start());
    // As wpa_supplicant does it.
    alice.sh("ip link set eth0 mode dormant state dormant");
    await_link(alice, "no-carrier");
    assert_has(&alice.sh("ip link show eth0"), &["LOWER_UP"]);
    assert_has(&alice.sh("ip link show cll0"), &["NO-CARRIER"]);
    alice.sh("ip link set eth0 state up");
    await_link(alice, "up");
    assert_pings(alice, ip(2));
}

/// Alice has a gateway in the office. Bob is off, and the LAN has a home router with DHCP.
struct Home {
    daemon: Process,
    router: Host,
    _dhcp: Process,
    office: Office,
}

impl Home {
    fn new() -> Self {
        let mut office = Office::new();
        let router = office.lan.add_host(9, 1500);
        router.sh("ip address flush dev eth0; ip address add 198.51.100.1/24 dev eth0");
        let options = "-d -C /dev/null -p 0 --no-ping --bind-interfaces -i eth0 -l leases \
                       -F 198.51.100.50,198.51.100.50,1h";
        let dhcp = router.spawn("dnsmasq", &options.split_whitespace().collect::<Vec<_>>());
        dhcp.wait_for("IP range");
        office.alice.sh(r#"ip route add default via 192.0.2.2
            printf '%s\n' '#!/bin/sh' '[ $1 = bound ] || exit 0' 'ip address add $ip/24 dev cll0' \
                'ip route add default via $router' > bound; chmod +x bound"#);
        Self { daemon: start(&office.alice), router, _dhcp: dhcp, office }
    }

    fn pause_and_lease(&self) {
        let alice = &self.office.alice;
        assert_has(&run(alice, "pause"), &["paused"]);
        assert_eq!(alice.sh("ip -4 address show cll0; ip route show type unicast"), "");
        alice.sh("udhcpc -fnq -t 15 -T 1 -i cll0 -s ./bound");
        exchange(&connect(alice, &self.router, [198, 51, 100, 1].into()), 1 << 20);
        alice.sh("! ip route get 192.0.2.2");
    }

    #[track_caller]
    fn await_protection(&self) {
        let alice = &self.office.alice;
        wait_until("the pause has ended", || status(alice)["paused"] == false);
        let tap = alice.sh("ip -4 address show cll0; ip route");
        assert_has(&tap, &["192.0.2.1/24", "default via 192.0.2.2", "unreachable 192.0.2.0/24"]);
        assert!(!tap.contains("198.51.100"), "{tap}");
        alice.sh("ip address add 198.51.100.50/24 dev cll0");
        assert_cannot_ping(alice, "198.51.100.1");
        alice.sh("ip address delete 198.51.100.50/24 dev cll0");
    }
}

#[test]
fn status_suggests_a_pause_and_only_the_user_begins_one() {
    let home = Home::new();
    let alice = &home.office.alice;
    assert_cannot_ping(alice, ip(2));
    await_finding(alice, "no_answer");
    assert_has(&run(alice, "status"), &["`clld pause`", "no answer from 192.0.2.2"]);
    assert_eq!(status(alice)["paused"], false);

    alice.sh("ip link add upper up link cll0 type macvlan");
    assert_has(&failure(alice, "pause --dir host1"), &["would open upper"]);
    alice.sh("ip link delete upper");

    let capture = Capture::start(home.router.raw_socket("eth0"));
    home.pause_and_lease();
    assert_has(&run(alice, "status"), &["PAUSED, not protected", "WARNING: PAUSED"]);
    assert_has(&failure(alice, "doctor --dir host1"), &["PROBLEM  guard", "PAUSED"]);
    assert!(is_guarded(alice, "eth0"));
    // Neither a reload nor another program brings the office's address back.
    reload(alice);
    alice.sh("ip address add 192.0.2.1/24 dev cll0");
    wait_until("it is off again", || !alice.sh("ip address").contains("192.0.2.1"));
    alice.sh("ip route delete unreachable 192.0.2.0/24");
    wait_until("the fence is back", || {
        !alice.run("ip", &["route", "get", "192.0.2.2"]).status.success()
    });
    let shows_office =
        |frame: &Vec<u8>| kind_of(frame).is_none() && cll_lab::contains(frame, &[192, 0, 2, 1]);
    assert!(!capture.finish().iter().any(shows_office));

    run(alice, "resume");
    home.await_protection();
}

#[test]
fn a_pause_opens_nothing_on_top_of_the_tap_and_shows_no_certified_address() {
    let office = Office::with(1500, |n| format!("--ip 2001:db8::{n}/64"));
    let (alice, _daemon) = (&office.alice, start(&office.alice));
    run(alice, "pause");
    let (tap, wire) = (alice.raw_socket("cll0"), office.bob.raw_socket("eth0"));
    let from = |source: &str, payload| packets::ipv6(1, 2, source.parse().unwrap(), 59, payload);
    let outbound = [
        packets::tagged(&packets::udp(1, 2, b"closed"), 20),
        packets::udp(7, 2, b"closed"),
        from("2001:db8::1", b"closed"),
        from("2001:db8:9::1", b"passes"),
    ];
    let inbound = [
        packets::tagged(&packets::udp(2, 1, b"closed"), 20),
        packets::udp(2, 7, b"closed"),
        packets::udp(2, 1, b"passes"),
    ];
    alice.sh("ip link set eth0 promisc on");
    for (sender, frames, receiver) in [(&tap, &outbound[..], &wire), (&wire, &inbound[..], &tap)] {
        frames.iter().for_each(|frame| sender.send(frame).unwrap());
        wait_until("the last frame has passed", || {
            let frame = receiver.receive(Duration::from_millis(100)).unwrap().unwrap_or_default();
            assert!(!cll_lab::contains(&frame, b"closed"), "{frame:02x?}");
            cll_lab::contains(&frame, b"passes")
        });
    }
}

#[test]
fn protection_returns_when_the_link_changes_or_the_daemon_ends() {
    let mut home = Home::new();
    home.pause_and_lease();
    // So briefly that the daemon never sees the link down.
    home.daemon.signal("SIGSTOP");
    on_switch(&home.office, "ip link set port1 down; ip link set port1 up");
    home.daemon.signal("SIGCONT");
    home.await_protection();

    await_link(&home.office.alice, "up");
    home.pause_and_lease();
    kill(&home.daemon);
    assert_cannot_ping(&home.office.alice, "198.51.100.1");
    home.daemon = start(&home.office.alice);
    home.await_protection();

    on_switch(&home.office, "ip link set port1 down");
    await_link(&home.office.alice, "no-carrier");
    assert_has(&failure(&home.office.alice, "pause --dir host1"), &["eth0 is not connected"]);
}

#[test]
fn a_certified_host_ends_a_pause_and_a_recording_or_a_stranger_does_not() {
    let mut home = Home::new();
    let stranger = home.office.lan.add_host(3, 1500);
    let (alice, bob) = (&home.office.alice, &home.office.bob);
    home.office.lan.switch.set_flooding(true).unwrap();
    let (capture, daemon) = (Capture::start(home.router.raw_socket("eth0")), start(bob));
    assert_pings(bob, ip(1));
    kill(&daemon);
    let recording = capture.finish();

    home.pause_and_lease();
    let wire = home.router.raw_socket("eth0");
    let from_bob = recording.iter().filter(|frame| frame[6..12] == mac(2).0);
    from_bob.for_each(|frame| wire.send(frame).unwrap());
    stranger.sh(&format!(
        "{CLLD} cert ca --dir other --name other
         {CLLD} cert issue --ca other --name host3 --mac {} --ip 192.0.2.3/24 --out host3",
        mac(3)
    ));
    let _stranger = start(&stranger);
    assert_cannot_ping(&stranger, ip(1));
    wait_for_drop(alice, "untrusted_certificate", 0);
    assert_eq!(status(alice)["paused"], true);

    let _bob = start(bob);
    home.await_protection();
    home.daemon.wait_for("the certified host host2 has answered");
    assert_pings(alice, ip(2));
}
