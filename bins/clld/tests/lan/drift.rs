//! The TAP follows the link, and what other programs do to it is repaired.

use crate::{guard::reboot, links::*, site::*, *};

#[track_caller]
fn await_tap(host: &Host, part: &str) {
    let shown = || host.sh("ip address show cll0; ip route show dev cll0");
    wait_until(&format!("cll0 has {part}"), || shown().contains(part));
}

#[test]
fn each_change_to_the_tap_is_repaired_and_named() {
    let office = Office::with(1500, |n| format!("--ip 2001:db8::{n}/64"));
    let alice = &office.alice;
    office.configure(alice, &format!("[[legacy]]\nip = '{}'\nmac = '{}'", ip(9), mac(9)));
    alice.sh(
        "ip route add default via 192.0.2.2; ip route add default via 2001:db8::2 dev eth0 onlink",
    );
    let _daemons = office.start();
    assert_pings(alice, ip(2));
    wait_for_address(alice, "cll0", cll_lab::packets::link_local(1));
    let before = network_state(alice);
    for (change, named) in [
        ("ip address flush dev cll0 scope global", "removed its address"),
        ("ip link set cll0 down", "removed its address 2001:db8::1"),
        ("ip link set cll0 address 02:00:00:00:00:77", "the MAC 02:00:00:00:00:77"),
        ("ip link set cll0 mtu 1500", "an MTU of 1500"),
        ("ip link set cll0 alias mine", "its alias"),
        ("ip route flush type unreachable; ip neighbour delete 192.0.2.9 dev cll0", "its alias"),
    ] {
        alice.sh(change);
        wait_until(&format!("`{change}` is undone"), || network_state(alice) == before);
        wait_until(named, || status(alice)["findings"].to_string().contains(named));
        assert_pings(alice, ip(2));
    }
    assert_eq!(warnings(alice), "[]");
    assert_has(&alice.sh(&format!("{CLLD} status --dir host1")), &["note: cll0: another program"]);
}

#[test]
fn a_fight_over_the_tap_is_given_up_and_reported() {
    let office = Office::new();
    let (alice, _daemon) = (&office.alice, start(&office.alice));
    let fight = "for try in $(seq 2000); do ip link set cll0 mtu 1500; sleep 0.01; done";
    let _other = alice.spawn("sh", &["-c", fight]);
    await_finding(alice, "tap_changed");
}

#[test]
fn the_taps_mtu_follows_the_link_both_ways() {
    let office = Office::new();
    let (hosts @ [alice, bob], _daemons) = ([&office.alice, &office.bob], office.start());
    on_switch(&office, "for port in port1 port2; do ip link set $port mtu 9000; done");
    let stream = connect(alice, bob, ip(2).into());
    for mtu in [9000, 1400, 1500] {
        for host in hosts {
            host.sh(&format!("ip link set eth0 mtu {mtu}"));
            await_tap(host, &format!("mtu {} ", mtu - 30));
        }
        alice.sh(&format!("ping -c 1 -w 20 -M do -s {} 192.0.2.2", mtu - 58));
        exchange(&stream, 1 << 20);
    }

    // A lower one, as from DHCP, is the network manager's business.
    alice.sh("ip link set cll0 mtu 1300; ip link set eth0 mtu 1450");
    wait_until("the status has it", || status(alice)["mtu"] == 1300);
    alice.sh("ip link set eth0 mtu 500");
    await_finding(alice, "mtu");
    await_link(alice, "unusable");
    alice.sh("ip link set eth0 mtu 1500");
    await_link(alice, "up");
    assert_pings(alice, ip(2));
}

#[test]
fn the_mtu_keys_hold_after_a_reboot_and_a_reload_and_down_undoes_them() {
    let mut office = Office::new();
    office.configure(&office.alice, "mtu = 1500\nlink_mtu = 1600");
    kill(&start(&office.alice));
    reboot(&mut office);
    let (alice, _daemon) = (&office.alice, start(&office.alice));
    assert_has(&alice.sh("ip link show eth0; ip link show cll0"), &["mtu 1600", "mtu 1500"]);

    alice.sh("sed -i 's/^mtu.*/mtu = 1580/' host1/clld.toml");
    reload(alice);
    await_tap(alice, "mtu 1570");
    await_finding(alice, "mtu");
    alice.sh("sed -i 's/^link_mtu.*/link_mtu = 1610/' host1/clld.toml");
    reload(alice);
    await_tap(alice, "mtu 1580");
    down(alice);
    assert_has(&alice.sh("ip link show eth0"), &["mtu 1500"]);
}

#[test]
fn a_route_that_lands_on_the_closed_interface_moves_to_the_tap() {
    let office = Office::new();
    let alice = &office.alice;
    alice.sh("ip address flush dev eth0");
    let _daemons = office.start();
    // As ifupdown does it.
    alice.sh(
        "ip address add 192.0.2.1/24 dev eth0; ip route add default via 192.0.2.2 dev eth0 onlink",
    );
    await_tap(alice, "default via 192.0.2.2");
    assert_eq!(alice.sh("ip -4 address show eth0; ip route show dev eth0"), "");
    assert_pings(alice, ip(2));
    down(alice);
    assert_has(&alice.sh("ip route"), &["default via 192.0.2.2 dev eth0"]);
}

#[test]
fn down_after_a_boot_leaves_the_host_reachable() {
    let mut office = Office::new();
    kill(&start(&office.alice));
    reboot(&mut office);
    let alice = &office.alice;
    alice.sh("ip address flush dev eth0; ip link set eth0 down");
    let _daemon = start(alice);
    alice.sh("ip route add default via 192.0.2.2");
    down(alice);
    assert_has(&alice.sh("ip route"), &["default via 192.0.2.2 dev eth0"]);
    assert_pings(&office.bob, ip(1));
}

#[test]
fn the_tap_has_the_same_flags_with_any_config() {
    let flags = ["workers = 1", "workers = 4", "offload = false"].map(|line| {
        let office = Office::new();
        office.configure(&office.alice, line);
        let _daemons = office.start();
        exchange(&connect(&office.alice, &office.bob, ip(2).into()), 1 << 16);
        office.alice.sh("ip -d link show cll0 | grep -o 'tun type.*multi_queue'")
    });
    assert_eq!(flags, ["tun type tap pi off vnet_hdr on multi_queue\n"; 3]);
}

#[test]
fn a_tap_that_nobody_holds_is_adopted() {
    for flags in ["", "vnet_hdr multi_queue"] {
        let office = Office::new();
        let alice = &office.alice;
        alice.sh(&format!(
            "ip route add default via 192.0.2.2; ip tuntap add cll0 mode tap {flags}; ip link set cll0 up"
        ));
        let index = alice.sh("ip -o link show cll0 | cut -d' ' -f1");
        let _daemons = office.start();
        assert_pings(alice, ip(2));
        assert_has(&alice.sh("ip address show cll0"), &[index.trim(), "02:00:00:00:00:01"]);
        await_tap(alice, "default via 192.0.2.2");
        await_tap(alice, "fe80::ff:fe00:1/64");
    }
}

#[test]
fn plaintext_that_overruns_its_socket_is_counted() {
    let mut office = Office::new();
    let printer = office.lan.add_host(9, 1500);
    office.configure(&office.alice, &format!("[[legacy]]\nip = '{}'\nmac = '{}'", ip(9), mac(9)));
    let (alice, daemon) = (&office.alice, start(&office.alice));
    // The kernel doubles the 4 MiB. Only the real root may go beyond `rmem_max`.
    if fs::read_to_string("/proc/self/uid_map").unwrap().contains("4294967295") {
        assert_has(&alice.sh("ss --packet --memory"), &["rb8388608"]);
    }
    daemon.signal("SIGSTOP");
    let (wire, frame) = (printer.raw_socket("eth0"), cll_lab::packets::udp(9, 1, &[0; 1400]));
    (0..10_000).for_each(|_| wire.send(&frame).unwrap());
    daemon.signal("SIGCONT");
    wait_for_drop(alice, "plaintext_overrun", 0);
}

#[test]
fn a_host_that_the_first_release_protected_keeps_its_single_queue_tap_until_down() {
    let mut office = Office::new();
    office.configure(&office.alice, "workers = 1");
    kill(&start(&office.alice));
    office.alice.sh("sed -i /is_multi_queue/d host1/state/interface.json");
    let is_multi_queue = |host: &Host| host.sh("ip -d link show cll0").contains("multi_queue");
    for _ in 0..2 {
        reboot(&mut office);
        kill(&start(&office.alice));
        assert!(!is_multi_queue(&office.alice));
    }
    down(&office.alice);
    let _daemon = start(&office.alice);
    assert!(is_multi_queue(&office.alice));
}

#[test]
fn a_guard_from_udev_does_not_revive_the_record_of_an_earlier_boot() {
    let office = Office::new();
    let alice = &office.alice;
    alice.sh("ip route add 203.0.113.0/24 via 192.0.2.2");
    kill(&start(alice));
    alice
        .sh(r#"ip link delete cll0; sed -i 's/"boot_id": "/&earlier/' host1/state/interface.json"#);
    let _daemon = start(alice);
    assert!(!alice.sh("ip route").contains("203.0.113.0"));
}
