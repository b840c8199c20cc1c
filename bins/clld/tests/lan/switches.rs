//! What ordinary switches do, and what others can do to a switch.

use cll_lab::packets;
use cll_proto::MULTICAST_GROUP;

use crate::*;

#[test]
fn hosts_with_different_mtus_connect_and_lose_no_packet_in_silence() {
    let office = Office::with(1500, |n| format!("--ip 2001:db8::{n}/64"));
    office.bob.sh("ip link set eth0 mtu 1400");
    let _daemons = office.start();
    assert_pings(&office.alice, format!("-M dont -s 1442 {}", ip(2)));
    assert_pings(&office.bob, format!("-s 3000 {}", ip(1)));
    for target in [ip(2).to_string(), "2001:db8::2".into()] {
        assert_pings(&office.alice, &target);
        office.alice.run("ping", &["-c1", "-W1", "-Mdo", "-s1400", &target]);
        assert_has(&office.alice.sh(&format!("ip route get {target}")), &["mtu 1370"]);
        exchange(&connect(&office.alice, &office.bob, target.parse().unwrap()), 1 << 20);
    }
    let peer = &status(&office.alice)["peers"][0];
    assert_eq!((&peer["link_mtu"], &peer["post_quantum"]), (&1400.into(), &true.into()));
}

#[test]
fn a_stolen_port_is_taken_back_and_reported() {
    let mut office = Office::new();
    let thief = office.lan.add_host(66, 1500);
    let _daemons = office.start();
    assert_pings(&office.alice, ip(2));
    // Her stack never asks for Bob again, which would bring him back too, but slowly.
    office.alice.sh(&format!("ip neighbour replace {} lladdr {} dev cll0", ip(2), mac(2)));

    // The frame is for the thief itself, so that Bob does not hear it.
    let socket = thief.raw_socket("eth0");
    socket.send(&packets::ethernet(mac(66), cll_pki::Mac::BROADCAST, 0x88b5, &[0; 46])).unwrap();
    let _stream = office.alice.spawn("ping", &["-i", "0.05", "-c", "400", &ip(2).to_string()]);
    wait_until("Bob reports it", || {
        for _ in 0..100 {
            socket.send(&packets::ethernet(mac(2), mac(66), 0x88b5, &[0; 46])).unwrap();
            thread::sleep(Duration::from_millis(2));
        }
        warnings(&office.bob).contains("port security")
    });
    assert_pings(&office.alice, format!("-i 0.1 {}", ip(2)));
}

#[test]
fn status_says_who_keeps_the_lan_from_version_2_and_then_multicast_has_a_group() {
    let office = Office::new();
    office.configure(&office.alice, "lan = 'office'");
    let _daemons = office.start();
    assert_pings(&office.alice, ip(2));
    let text = || office.alice.sh(&format!("{CLLD} status --dir host1"));
    assert_has(&text(), &[&format!("min_protocol = 2 would refuse {}", mac(2))]);

    office.configure(&office.bob, "lan = 'office'\nmin_protocol = 2");
    reload(&office.bob);
    wait_until("Alice knows", || text().contains("every host seen could follow"));
    assert_has(&office.alice.sh("ip maddress show dev eth0"), &[&MULTICAST_GROUP.to_string()]);
    let capture = Capture::start(office.alice.raw_socket("eth0"));
    office.alice.sh("echo 0 > /proc/sys/net/ipv4/icmp_echo_ignore_broadcasts");
    assert_pings(&office.bob, "-L -I cll0 224.0.0.1");
    assert!(capture.finish().iter().any(|frame| frame[..6] == MULTICAST_GROUP.0));
}
