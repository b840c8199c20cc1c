//! Sealed frames in UDP datagrams.

use std::collections::BTreeSet;

use cll_lab::packets;
use pnet_packet::{Packet, ipv6::Ipv6Packet, udp};

use crate::{site::*, *};

#[track_caller]
pub(crate) fn await_encapsulation(from: &Host, to: &Host, wanted: &str) {
    wait_until(wanted, || {
        assert_pings(from, ip(to.n));
        status(from)["peers"][0]["encapsulation"] == wanted
    });
    // The pings may have gone in Ethernet frames, which their flow keeps to until it has paused.
    thread::sleep(Duration::from_millis(100));
}

/// Alice's datagrams, as they reach Bob during `traffic`.
fn datagrams(office: &Office, traffic: impl FnOnce()) -> Vec<Vec<u8>> {
    let capture = Capture::start(office.bob.raw_socket("eth0"));
    traffic();
    let mut frames = capture.finish_as_sent();
    frames.retain(|frame| frame[6..12] == mac(1).0 && kind_of(frame).is_none());
    frames
}

#[test]
fn tcp_travels_in_valid_datagrams_and_the_interface_stays_closed() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    alice.sh("ethtool -K eth0 tx off tx-udp-segmentation off");
    let _daemons = office.start();
    await_encapsulation(alice, bob, "udp");
    let dropped_before = statistic(bob, "eth0", "rx/dropped");
    let frames = datagrams(&office, || exchange(&connect(alice, bob, ip(2).into()), 300_000));
    assert!(frames.iter().filter(|frame| frame.len() == 1514).count() > 100);
    for frame in &frames {
        let ip = Ipv6Packet::new(&frame[14..]).unwrap();
        let (from, to, udp) =
            (ip.get_source(), ip.get_destination(), udp::UdpPacket::new(ip.payload()).unwrap());
        assert_eq!([from, to], [1, 2].map(packets::link_local));
        assert_eq!(udp.get_checksum() % 0xffff, udp::ipv6_checksum(&udp, &from, &to) % 0xffff);
        assert_eq!(packets::sealed_frames_in(frame).unwrap().len(), 1);
    }
    assert_eq!([kernel_count(bob, "Udp6InDatagrams"), kernel_count(bob, "Udp6InErrors")], [0, 0]);
    assert_eq!(bob.sh("ip -o address show dev eth0 scope global"), "");
    assert_eq!(statistic(bob, "eth0", "rx/dropped"), dropped_before);
}

#[test]
fn datagrams_that_the_receiver_has_joined_are_cut_again() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    office.lan.on_switch("ethtool -K port2 tso off gso off tx-udp-segmentation off");
    bob.sh("ethtool -K eth0 gro on");
    let _daemons = office.start();
    await_encapsulation(alice, bob, "udp");
    let frames = datagrams(&office, || exchange(&connect(alice, bob, ip(2).into()), 3 << 20));
    assert!(frames.iter().any(|frame| frame.len() > 10_000));
    assert_eq!([dropped(bob, "malformed"), dropped(bob, "bad_tag")], [0, 0]);
}

#[test]
fn a_connection_outlasts_a_switch_that_drops_datagrams_from_the_start_or_later() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    office.lan.drop_udp(true);
    let _daemons = office.start();
    let stream = connect(alice, bob, ip(2).into());
    exchange(&stream, 1 << 20);
    assert_eq!(status(alice)["peers"][0]["encapsulation"], "ethernet");

    office.lan.drop_udp(false);
    await_encapsulation(alice, bob, "udp");
    office.lan.drop_udp(true);
    exchange(&stream, 1 << 20);
    assert_eq!(status(alice)["peers"][0]["encapsulation"], "ethernet");
}

#[test]
fn the_source_port_follows_the_flow_and_dscp_is_copied_until_a_reload_says_otherwise() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    let _daemons = office.start();
    await_encapsulation(alice, bob, "udp");
    let listener = udp_socket(bob, ip(2).into(), 9);
    // The outer source port and traffic class of two datagrams from each of `flows` sockets.
    let labels = |flows| {
        let frames = datagrams(&office, || {
            for _ in 0..flows {
                let socket = udp_socket(alice, ip(1).into(), 0);
                socket2::SockRef::from(&socket).set_tos_v4(46 << 2).unwrap();
                for _ in 0..2 {
                    socket.send_to(&[0; 500], (ip(2), 9)).unwrap();
                    receive(&listener);
                }
            }
        });
        let label = |frame: &Vec<u8>| {
            ([frame[54], frame[55]], Ipv6Packet::new(&frame[14..]).unwrap().get_traffic_class())
        };
        frames.iter().filter(|frame| frame.len() > 500).map(label).collect::<BTreeSet<_>>()
    };
    let seen = labels(30);
    assert!(
        (20..=30).contains(&seen.len()) && seen.iter().all(|label| label.1 == 46 << 2),
        "{seen:?}"
    );

    office.configure(alice, "copy_dscp = false");
    reload(alice);
    assert_eq!(labels(10).iter().map(|label| label.1).max(), Some(0));

    office.configure(bob, "encapsulation = 'ethernet'");
    reload(bob);
    await_encapsulation(alice, bob, "ethernet");
    assert_eq!(labels(3), BTreeSet::new());
}

#[test]
fn broadcasts_keep_no_other_flow_out_of_udp() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    let _daemons = office.start();
    await_encapsulation(alice, bob, "udp");
    let listener = udp_socket(bob, ip(2).into(), 9);
    let socket = udp_socket(alice, ip(1).into(), 0);
    socket.set_broadcast(true).unwrap();
    let frames = datagrams(&office, || {
        // Each port is a flow of its own.
        for port in 1000..1200 {
            socket.send_to(b"to all", (ip(255), port)).unwrap();
        }
        for _ in 0..20 {
            udp_socket(alice, ip(1).into(), 0).send_to(&[0; 500], (ip(2), 9)).unwrap();
            receive(&listener);
        }
    });
    assert_eq!(frames.iter().filter(|frame| frame.len() > 500).count(), 20);
}

#[test]
fn an_outsiders_datagram_brings_no_plaintext_in() {
    let mut office = Office::new();
    let eve = office.add_eavesdropper();
    office.configure(&office.alice, "mode = 'mixed'");
    let _daemons = office.start();
    let (wire, listener) = (eve.raw_socket("eth0"), udp_socket(&office.alice, ip(1).into(), 9));
    wire.send(&packets::in_datagram(66, 1, &packets::udp(66, 1, b"smuggled"))).unwrap();
    wait_for_drop(&office.alice, "malformed", 0);
    wire.send(&packets::udp(66, 1, b"in the open")).unwrap();
    assert_eq!(receive(&listener), b"in the open");
    assert_eq!(kernel_count(&office.alice, "Udp6InErrors"), 0);
}

#[test]
fn the_first_releases_xdp_key_is_accepted() {
    let office = Office::new();
    office.configure(&office.alice, "xdp = true");
    let _daemons = office.start();
    assert_pings(&office.alice, ip(2));
}
