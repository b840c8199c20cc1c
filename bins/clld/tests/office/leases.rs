//! A lease through renewals, restarts and wrong clocks.

use std::{fs, time::Instant};

use cll_lab::faketime::{self, OWN_SHM};

use crate::*;

/// Whether `frame` is a client's DHCP message, and if so whether it is unicast.
fn request_is_unicast(frame: &[u8]) -> Option<bool> {
    let is_request = frame[12..14] == [8, 0] && frame[23] == 17 && frame[36..38] == [0, 67];
    is_request.then(|| frame[..6] == mac(SERVER).0)
}

/// Has udhcpc renew, and waits for the answer. It ignores T1, and waits for half the lease.
#[track_caller]
fn renew(udhcpc: &Process) {
    let leases = || udhcpc.log().matches("obtained").count();
    let before = leases();
    udhcpc.signal("SIGUSR1");
    wait_until("the lease is renewed", || leases() > before);
}

fn wait_until_saved(node: &Node, address: Ipv4Addr) {
    let memory = || fs::read(node.folder.join("state/memory")).unwrap_or_default();
    wait_until("the lease is on disk", || contains(&memory(), &address.octets()));
}

#[test]
fn every_client_renews_by_unicast_with_every_server() {
    for program in [Server::Dnsmasq, Server::Kea] {
        let mut site = Site::new("");
        let server = site.dhcp_server().started();
        let _server = program.start(&server, Terms { renew_after: 3, ..LONG });
        let nodes = [10, 11, 12].map(|n| site.dhcp_client(n).started());
        let clients = [0, 1, 2].map(|index| Client::ALL[index].start(&nodes[index]));
        let addresses = nodes.each_ref().map(Node::wait_for_address);
        let heard = server.capture();

        let [dhclient, udhcpc, dhcpcd] = &clients;
        Connection::open(&nodes[0], &nodes[2], addresses[2]).during(|| {
            Connection::open(&nodes[1], &server, ip(SERVER)).during(|| renew(udhcpc));
            wait_until("dhclient renews", || dhclient.log().matches("bound to").count() > 1);
            wait_until("dhcpcd renews", || dhcpcd.log().matches("acknowledged").count() > 1);
        });
        let heard = heard.finish();
        for node in &nodes {
            let own = heard.iter().filter(|frame| is_from(frame, node.n));
            let requests: Vec<bool> = own.filter_map(|frame| request_is_unicast(frame)).collect();
            assert!(
                requests.contains(&true) && !requests.contains(&false),
                "{program:?}, {}",
                node.n
            );
        }
    }
}

#[test]
fn a_connection_outlasts_its_lease_and_the_address_ends_when_renewals_do() {
    let mut site = Site::new("");
    let (server, fixed) = (site.dhcp_server().started(), site.fixed(2, "").started());
    let _server = Server::Kea.start(&server, Terms { lease: 5, renew_after: 1, ..LONG });
    let laptop = site.dhcp_client(10).started();
    let ((dhclient, address), start) = (Client::Dhclient.lease(&laptop), Instant::now());
    Connection::open(&laptop, &fixed, ip(2))
        .during(|| wait_until("the first lease has ended", || start.elapsed().as_secs() > 5));
    assert_eq!(dhclient.log().matches("DHCPOFFER").count(), 1);

    drop(dhclient);
    wait_until("the last lease has ended", || server.leases_given() == 0);
    assert_eq!(laptop.address(), Some(address));
    assert_cannot_ping(&laptop, ip(2));
}

#[test]
fn leases_survive_a_restart_and_a_crash_of_either_daemon() {
    for program in [Server::Dnsmasq, Server::Kea] {
        let mut site = Site::new("");
        let (mut server, fixed) = (site.dhcp_server().started(), site.fixed(2, "").started());
        let serving = program.start(&server, LONG);
        let mut nodes = [10, 11, 12].map(|n| site.dhcp_client(n).started());
        // Without `nolink`, dhcpcd gives its address up with the carrier and asks again.
        let options = ["", "", "noarp\nnolink"];
        let clients = [0, 1, 2].map(|at| Client::ALL[at].start_with(&nodes[at], options[at]));
        let addresses = nodes.each_ref().map(Node::wait_for_address);
        let connections = nodes.each_ref().map(|node| Connection::open(node, &fixed, ip(2)));

        for signal in ["SIGKILL", "SIGTERM"] {
            serving.signal("SIGSTOP"); // so that no lease can be a new one
            addresses.iter().for_each(|&address| wait_until_saved(&server, address));
            server.stop(signal);
            server.start();
            assert_eq!(server.leases_given(), 3);
            for ((node, address), connection) in nodes.iter_mut().zip(addresses).zip(&connections) {
                wait_until_saved(node, address);
                node.stop(signal);
                node.start();
                connection.exchange(10_000);
                assert_pings(&server, address);
            }
            serving.signal("SIGCONT");
            renew(&clients[1]);
        }
    }
}

#[test]
fn dhcpcd_gets_its_address_back_when_the_carrier_returns() {
    let mut site = Site::new("");
    let server = site.dhcp_server().started();
    let _server = Server::Dnsmasq.start(&server, LONG);
    let mut laptop = site.dhcp_client(10).started();
    let (dhcpcd, _) = Client::Dhcpcd.lease(&laptop);
    let connection = Connection::open(&laptop, &server, ip(SERVER));
    laptop.stop("SIGKILL");
    dhcpcd.wait_for("carrier lost");
    laptop.start();
    connection.exchange(10_000);
}

#[test]
fn renewed_certificates_keep_leases_going() {
    let mut site = Site::new("");
    let (server, fixed) = (site.dhcp_server().started(), site.fixed(2, "").started());
    let _server = Server::Kea.start(&server, LONG);
    let laptop = site.dhcp_client(10).started();
    let (udhcpc, address) = Client::Udhcpc.lease(&laptop);
    Connection::open(&laptop, &fixed, ip(2)).during(|| {
        for node in [&laptop, &server] {
            let before = node.status()["certificate_expires"].clone();
            node.sh(&format!("{CLLD} cert renew --ca ca --valid-for 700d host{}", node.n));
            node.clld("reload");
            assert_ne!(node.status()["certificate_expires"], before);
            assert_pings(&site.fixed(20 + node.n, "").started(), address);
            renew(&udhcpc);
        }
    });
    assert_eq!((udhcpc.log().matches("select").count(), server.leases_given()), (1, 1));
}

#[test]
fn a_client_that_boots_in_1970_gets_its_lease() {
    let mut site = Site::new("");
    let (server, fixed) = (site.dhcp_server().started(), site.fixed(2, "").started());
    let _server = Server::Dnsmasq.start(&server, LONG);
    let mut laptop = site.dhcp_client(10);
    let clock = faketime::at("@1970-01-02 00:00:00");
    laptop.start_program(&format!("exec {OWN_SHM} {clock} FAKETIME_DONT_FAKE_MONOTONIC=1 {CLLD}"));
    assert_has(&laptop.status()["warnings"].to_string(), &["1970"]);
    let (udhcpc, address) = Client::Udhcpc.lease(&laptop);
    assert_pings(&laptop, ip(2));
    renew(&udhcpc);
    assert_pings(&server, address);
    assert_pings(&fixed, address);
}

#[test]
fn a_laptop_back_from_another_network_is_told_at_once_to_start_over() {
    let mut site = Site::new("");
    let server = site.dhcp_server().started();
    let _server = Server::Dnsmasq.start(&server, LONG);
    let laptop = site.dhcp_client(10).started();
    let (dhclient, address) = Client::Dhclient.lease(&laptop);
    dhclient.wait_for("bound to");
    drop(dhclient);
    laptop.sh("ip -4 address flush dev cll0; sed -i s/192.0.2/10.0.0/ host10/dhclient.leases");

    let (dhclient, again) = Client::Dhclient.lease(&laptop);
    assert_has(&dhclient.log(), &["DHCPREQUEST for 10.0.0.", "DHCPNAK"]);
    assert_eq!(again, address);
}
