use std::net::{SocketAddr, UdpSocket};

use cll_beacon::Request;
use cll_lab::packets;

use super::*;

#[test]
fn a_host_with_only_the_ca_gets_the_beacon_from_raw_frames_and_the_server_receives_nothing() {
    let site = Site::new("");
    let server = site.serve("--interface eth0 --puzzle-bits 12");
    assert_eq!(site.get("--interface eth0 --min-puzzle-bits 12"), 1);

    // One packet socket, for the EtherType 0 that no frame has, and no other socket.
    let packet_sockets = site.server.sh("tail -n +2 /proc/net/packet | awk '{ print $4 }'");
    assert_eq!(packet_sockets, "0000\n");
    let sockets = site.server.sh(&format!("ls -l /proc/{}/fd | grep -c socket:", server.id()));
    assert_eq!(sockets, "1\n");
    server.signal("SIGTERM");
    assert!(server.wait().success());
}

#[test]
fn udp_broadcast_and_both_kinds_of_multicast_work_and_their_sockets_take_nothing() {
    let site = Site::new("--period 1s --span 1h");
    let _server = site.serve(
        "--broadcast 192.0.2.255:7201 --multicast 239.255.7.208:7202 \
         --multicast [ff12::7d0]:7203 --via eth0",
    );
    site.get("--broadcast 7201");
    site.get("--multicast 239.255.7.208:7202 --via eth0");
    site.get("--multicast [ff12::7d0]:7203 --via eth0 --package b/fingerprints.pkg");

    // Each socket is connected, so only a datagram "from" the broadcast address could reach one.
    let sockets = site.server.sh("ss --udp --all --numeric --no-header");
    assert!(sockets.lines().map(|line| words(line)[0]).eq(["ESTAB"; 3]), "{sockets}");
    let socket = || site.server.sh("ss --udp --numeric --no-header --memory dport = 7201");
    let own_address: SocketAddr = words(&socket())[2].replace("%eth0", "").parse().unwrap();
    let mut frame = packets::udp_as(2, 1, cll_lab::ip(255), 7201, b"let me in");
    frame[36..38].copy_from_slice(&own_address.port().to_be_bytes());
    site.host.raw_socket("eth0").send(&frame).unwrap();
    wait_until("the kernel has dropped it", || socket().contains(",d1)"));
}

#[test]
fn the_first_interface_takes_multicast_but_not_the_broadcasts_of_another_lan() {
    let site = Site::new("--period 1s --span 1h");
    site.server.sh("ip link add other up type veth peer name other-end; ip link set other-end up");
    let server =
        site.serve("--interface other --multicast 239.255.7.208:7202 --broadcast 192.0.2.255:7201");
    server.wait_for("to 239.255.7.208:7202 on other");
    site.get("--broadcast 7201 --package b/fingerprints.pkg");
}

#[test]
fn unicast_answers_only_padded_requests() {
    let site = Site::new("--period 1h");
    let _server = site.serve(&format!("{UNICAST} --unicast [::1]:7208 --min-request 600"));
    assert_eq!(site.get(UNICAST), 1);
    assert_eq!(site.get(&format!("{UNICAST} --package b/fingerprints.pkg")), 1);
    site.check(
        &site.server.sh(&format!("{BEACOND} get --trust b/ca.crt --unicast [::1]:7208 --json")),
    );

    let socket = site.host.within(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    socket.connect("192.0.2.1:7208").unwrap();
    socket.set_read_timeout(Some(millis(20_000))).unwrap();
    let request = Request::BEACON.to_bytes();
    let mut header_request = request.clone();
    header_request[4] = 0x22;
    let mut certificate_request = request.clone();
    certificate_request[4] = 0x21;
    certificate_request.resize(1452, 0);
    for datagram in [&request[..0], &request[..5], &request[..599], &header_request] {
        socket.send(datagram).unwrap();
    }
    // Replies keep their order, so the first tells that none of the above got one.
    socket.send(&certificate_request).unwrap();
    socket.send(&request[..600]).unwrap();
    let mut reply = [0; 2000];
    assert_eq!((socket.recv(&mut reply).unwrap(), reply[1]), (1452, 0x21));
    assert_eq!((socket.recv(&mut reply).unwrap(), reply[1]), (44, 0x20));
}

#[test]
fn watch_prints_beacons_in_order_and_ends_after_a_count() {
    let site = Site::new("--period 200ms --span 1h");
    let _server = site.serve(UNICAST);
    let watcher = site.watch(&format!("{UNICAST} --count 5"));
    assert!(watcher.wait().success());
    let indices = site.watched(&watcher);
    assert!(indices.len() == 5 && indices.is_sorted_by(|old, new| old < new), "{indices:?}");
}

#[test]
fn server_and_host_outlive_their_links_going_down() {
    let site = Site::new("--period 200ms --span 1h");
    let (server, watcher) = (site.serve("--interface eth0"), site.watch("--interface eth0"));
    site.sees_a_new_beacon(&watcher);
    for host in [&site.server, &site.host] {
        host.sh("ip link set eth0 down");
    }
    server.wait_for("fails, and will be retried");
    for host in [&site.server, &site.host] {
        host.sh("ip link set eth0 up");
    }
    site.sees_a_new_beacon(&watcher);
}

#[test]
fn the_tap_of_a_clld_on_the_same_host_gets_the_raw_frames_too_even_if_it_comes_later() {
    let site = Site::new("--period 1s --span 1h");
    let _server = site.serve("--interface eth0");
    site.server.sh(&format!(
        "ip tuntap add cll0 mode tap; ip link set cll0 address {} up",
        cll_lab::mac(site.server.n)
    ));
    let tap = site.server.within(|| cll_linux::Tap::plain("cll0")).unwrap();
    let mut buffer = [0; 2000];
    wait_until("a beacon message is on the TAP", || {
        let frame =
            tap.read(&mut buffer).unwrap().map(|_| &buffer[cll_linux::offload::HEADER_LEN..]);
        frame.is_some_and(|frame| frame[12..14] == cll_beacon::ETHERTYPE.to_be_bytes())
    });
}
