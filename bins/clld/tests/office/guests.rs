//! A daemon on a bridge, and the guests that it speaks for.

use std::{net::UdpSocket, time::Duration};

use cll_pki::Mac;
use serde_json::Value;

use crate::*;

const HYPERVISOR: u8 = 2;
const PEER: u8 = 3;

/// A hypervisor with the guests 40 and 41, and a peer on the wire.
struct Rack {
    host: Node,
    guests: [Node; 2],
    peer: Node,
    site: Site,
}

impl Rack {
    fn unstarted() -> Self {
        let mut site = Site::new("");
        let host = site.fixed(HYPERVISOR, "").with_bridge();
        let guests = [40, 41].map(|n| site.guest(&host, n, false));
        Self { host, guests, peer: site.fixed(PEER, "--ip 2001:db8::3/64"), site }
    }

    fn new() -> Self {
        let mut rack = Self::unstarted();
        rack.host.start();
        rack.peer.start();
        rack
    }

    /// Both ways, with and without leave to fragment, in IPv4 and IPv6, and then TCP.
    fn exchange_every_size(&self) {
        let (guest, peer) = (&self.guests[0], &self.peer);
        guest.sh("ip address add 2001:db8::40/64 dev eth0");
        assert_pings(guest, ip(PEER));
        let (inboxes, ends) = ([peer, guest].map(Inbox::open), [(guest, peer), (peer, guest)]);
        for ((from, to), inbox) in ends.into_iter().zip(inboxes) {
            from.sh("echo 1 > /proc/sys/net/ipv4/ip_no_pmtu_disc");
            for len in (0..1600).chain([9000]) {
                send_datagram(from, ip(to.n), &vec![len as u8; len]);
                assert_eq!(inbox.next(), vec![len as u8; len]);
            }
            from.sh("echo 0 > /proc/sys/net/ipv4/ip_no_pmtu_disc");
        }
        // The guest has not heard of a narrower path, so its segments fit only if the MSS is clamped.
        Connection::open(guest, peer, ip(PEER)).exchange(2_000_000);
        Connection::open(peer, guest, ip(40)).exchange(2_000_000);
        assert_eq!(self.host.dropped("too_large"), 0);
        for (target, len) in [("192.0.2.3", 1472), ("2001:db8::3", 1452)] {
            guest.sh(&format!("ping -c 1 -i 0.2 -w 20 {target}"));
            assert_has(&guest.sh(&format!("! ping -c 1 -W 5 -M do -s {len} {target}")), &["1470"]);
            guest.sh(&format!("ping -c 1 -W 5 -s {len} {target}"));
        }
        peer.sh("ping -c 1 -W 5 -s 3000 2001:db8::40");
    }
}

fn findings(node: &Node, kind: &str) -> String {
    let all = node.status()["findings"].as_array().unwrap().clone();
    Value::from_iter(all.into_iter().filter(|finding| finding["kind"] == kind)).to_string()
}

#[test]
fn the_tap_takes_the_ports_place_and_down_puts_the_port_back() {
    let mut rack = Rack::unstarted();
    let layout = |host: &Node| {
        host.sh("bridge link | grep -o '^[0-9]*: [a-z0-9]*' | cut -d' ' -f2 | sort; ip -4 -brief address show br0")
    };
    let before = layout(&rack.host);
    rack.host.start();
    rack.peer.start();
    let (_eve, wire) = rack.site.tap_wire();
    assert_eq!(layout(&rack.host), before.replace("eth0", "cll0"));
    for from in [&rack.host, &rack.guests[0], &rack.guests[1]] {
        Connection::open(from, &rack.peer, ip(PEER)).exchange(100_000);
    }
    Connection::open(&rack.guests[0], &rack.guests[1], ip(41)).exchange(100_000);
    Connection::open(&rack.guests[0], &rack.host, ip(HYPERVISOR)).exchange(100_000);
    assert!(!wire.finish().iter().any(|frame| is_plain(frame) || contains(frame, SECRET)));
    assert_has(&rack.peer.clld("status"), &["peer guest40", "peer guest41", "peer host2"]);
    assert_has(&rack.host.clld("status"), &["guest guest40", "br0"]);
    rack.host.clld("doctor");

    rack.host.down();
    rack.peer.down();
    assert_eq!(layout(&rack.host), before);
    assert!(!rack.host.sh("bridge fdb").contains("sticky"));
    assert_pings(&rack.guests[0], ip(PEER));
}

#[test]
fn a_guest_keeps_its_mtu_and_every_size_arrives() {
    Rack::new().exchange_every_size();
}

#[test]
#[ignore = "it needs the first release's daemon"]
fn first_release_hosts_reach_a_guest_at_every_size() {
    let mut rack = Rack::unstarted();
    rack.host.start();
    rack.peer.start_program("exec $FIRST_CLLD");
    assert_pings(&rack.peer, ip(41));
    rack.exchange_every_size();
}

#[test]
fn a_guest_cannot_send_as_another_or_as_the_host_or_draw_their_frames() {
    let rack = Rack::new();
    let [victim, forger] = &rack.guests;
    for node in [victim, forger, &rack.host] {
        assert_pings(node, ip(PEER));
    }
    let inbox = Inbox::open(&rack.peer);
    for (source, address) in [(40, 40), (HYPERVISOR, HYPERVISOR), (41, 40), (99, 41)] {
        for to in [(mac(PEER), ip(PEER)), (Mac::BROADCAST, ip(255))] {
            forger.send(&packets::datagram((mac(source), ip(address)), to, 9, b"forged"));
        }
    }
    let heard = rack.peer.capture();
    forger.send(&packets::tagged(
        &packets::ethernet(mac(40), Mac::BROADCAST, cll_proto::ETHERTYPE, b"forged"),
        0,
    ));
    send_datagram(forger, ip(255), b"its own");
    assert_eq!(inbox.next(), b"its own");
    send_datagram(victim, ip(255), b"the victim's");
    assert_eq!(inbox.next(), b"the victim's");
    assert!(!shows(heard, b"forged"));

    let (heard, inbox) = (forger.capture(), Inbox::open(victim));
    send_datagram(&rack.peer, ip(40), SECRET);
    assert_eq!(inbox.next(), SECRET);
    assert!(!shows(heard, SECRET));
}

#[test]
fn a_guest_that_takes_the_mac_of_one_that_is_off_is_not_believed_if_ports_are_named() {
    let mut rack = Rack::unstarted();
    rack.host
        .sh("for n in 40 41; do echo \"interface = 'guest$n'\" >> host2/guests/$n/clld.toml; done");
    let [victim, forger] = &rack.guests;
    victim.sh("ip link delete eth0");
    forger.sh(&format!(
        "ip link set eth0 address {}; ip address add {}/24 dev eth0",
        mac(40),
        ip(40)
    ));
    forger.sh(&format!(
        "ip address delete {}/24 dev eth0; ip address replace {}/24 dev eth0",
        ip(41),
        ip(40)
    ));
    rack.host.start();
    rack.peer.start();
    assert_pings(&rack.host, ip(PEER));
    assert_cannot_ping(forger, ip(PEER));
    wait_until("it is reported", || findings(&rack.host, "guest_unbound").contains("guest41"));
}

#[test]
fn a_guest_without_a_certificate_is_named_and_one_with_its_own_daemon_passes_through() {
    let mut rack = Rack::new();
    let mut stranger = rack.site.stranger(&rack.host, 50);
    let (_eve, wire) = rack.site.tap_wire();
    wait_until("status names it", || {
        assert_cannot_ping(&stranger, ip(PEER));
        findings(&rack.host, "guest_uncertified").contains(&format!("{} on guest50", mac(50)))
    });
    assert!(!wire.finish().iter().any(|frame| is_from(frame, 50)));

    rack.site.certify(&stranger, &format!("--ip {}/24", ip(50)));
    stranger.start();
    assert_pings(&rack.peer, ip(50));
    Connection::open(&stranger, &rack.peer, ip(PEER)).exchange(1_000_000);
    wait_until("it is no longer named", || findings(&rack.host, "guest_uncertified") == "[]");
}

#[test]
fn a_reload_adds_and_removes_guests_and_one_moves_to_another_host() {
    let mut rack = Rack::new();
    let other = rack.site.fixed(4, "").with_bridge().started();
    let steady = Connection::open(&rack.guests[0], &rack.peer, ip(PEER));
    let mut mover = rack.site.guest(&rack.host, 42, false);
    assert_cannot_ping(&mover, ip(PEER));
    rack.host.sh("mkdir host2/guests/broken");
    rack.host.run(CLLD, &["reload", "--dir", "host2"]);
    assert_has(&findings(&rack.host, "guest_refused"), &["broken"]);
    let moving = Connection::open(&rack.peer, &mover, ip(42));
    steady.during(|| {
        rack.host
            .sh("rmdir host2/guests/broken; mkdir host4/guests; mv host2/guests/42 host4/guests");
        rack.host.clld("reload");
        assert_cannot_ping(&mover, ip(PEER));
        mover.plug_into(&other);
        mover.sh(&format!("ip address add {}/24 dev eth0", ip(42)));
        other.clld("reload");
        moving.exchange(100_000);
    });
    assert_eq!(rack.host.status()["guests"][0]["peers"][0]["handshakes"], 1);
}

#[test]
fn a_revocation_reaches_guests_and_can_name_one() {
    let mut rack = Rack::new();
    let thief = rack.site.fixed(5, "").started();
    rack.guests.iter().for_each(|guest| assert_pings(guest, ip(PEER)));
    assert_pings(&thief, ip(40));
    rack.peer.sh(&format!(
        "{CLLD} cert revoke --ca ca --name host5 --name guest41; cp ca/revoked.crl host3"
    ));
    rack.peer.clld("reload");
    wait_until("the host has the list", || {
        findings(&rack.host, "guest_refused").contains("revoked")
    });
    assert!(rack.host.status()["guests"][1]["port"].is_null());
    assert_cannot_ping(&thief, ip(40));
    assert_cannot_ping(&rack.guests[1], ip(PEER));
    assert_pings(&rack.guests[0], ip(PEER));
}

#[test]
fn guests_stay_closed_while_the_daemon_is_dead_and_keep_their_leases() {
    let mut site = Site::new("");
    let server = site.dhcp_server().started();
    let _dnsmasq = Server::Dnsmasq.start(&server, LONG);
    let mut host = site.fixed(HYPERVISOR, "").with_bridge();
    let guest = site.guest(&host, 40, true);
    host.start();
    let (client, address) = Client::Udhcpc.lease(&guest);
    client.signal("SIGKILL");
    let connection = Connection::open(&server, &guest, address);
    wait_until("the lease is saved", || host.folder.join("state/guests.json").exists());

    host.stop("SIGKILL");
    let (_eve, wire) = site.tap_wire();
    assert_cannot_ping(&guest, ip(SERVER));
    assert!(!wire.finish().iter().any(|frame| is_from(frame, 40)));
    host.start();
    connection.exchange(100_000);
}

#[test]
fn removed_filters_come_back_and_so_does_a_port_that_is_put_on_the_bridge_again() {
    let rack = Rack::new();
    let filters =
        || rack.host.sh("tc filter show dev cll0 egress").matches("input dev guest").count();
    assert_eq!(filters(), 2);
    rack.host.sh("tc qdisc delete dev cll0 clsact; ip link set eth0 master br0");
    wait_until("both are repaired", || {
        filters() == 2 && !rack.host.sh("bridge link").contains("eth0")
    });
    assert_pings(&rack.guests[0], ip(PEER));
}

#[test]
fn a_bridge_is_not_served_while_the_kernel_would_write_the_guests_checksums() {
    let mut rack = Rack::new();
    assert_pings(&rack.guests[0], ip(PEER));
    rack.host.sh("ethtool -K cll0 tx off");
    wait_until("the daemon has noticed", || {
        rack.host.status().to_string().contains("could forge its MAC")
    });
    assert_cannot_ping(&rack.guests[0], ip(PEER));
    rack.host.sh("ethtool -K cll0 tx on");
    assert_pings(&rack.guests[0], ip(PEER));

    rack = Rack::unstarted();
    rack.host.configure("offload = false");
    let refusal = rack.host.sh(&format!("! {CLLD} run --dir host2 --interface eth0 2>&1"));
    assert_has(&refusal, &["would let a guest forge its MAC"]);
}

#[test]
fn a_guests_broadcasts_and_multicasts_of_every_size_arrive() {
    let rack = Rack::new();
    let (guest, peer) = (&rack.guests[0], &rack.peer);
    assert_pings(guest, ip(PEER));
    let inbox = Inbox::open(peer);
    for len in (1430..1490).chain([4000]) {
        send_datagram(guest, ip(255), &vec![len as u8; len]);
        assert_eq!(inbox.next(), vec![len as u8; len]);
    }
    let [sender, receiver] =
        [guest, peer].map(|node| node.within(|| UdpSocket::bind("[::]:10")).unwrap());
    receiver.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    for len in [1422, 1423, 1452, 4000] {
        let (sent, mut received) = ((0..len).map(|n| n as u8).collect::<Vec<_>>(), vec![0; 5000]);
        sender.send_to(&sent, "[ff02::1]:10").unwrap();
        let received_len = receiver.recv(&mut received).unwrap();
        assert_eq!(received[..received_len], sent);
    }
}
