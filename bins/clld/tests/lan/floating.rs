//! An address that keepalived moves between two hosts.

use std::process::Command;

use crate::{site::*, *};

const SHARED: u8 = 100;

fn start_keepalived(site: &Site, host: &Host, priority: u8) -> Process {
    let instance = |id: u8, address: IpAddr| {
        format!(
            "vrrp_instance shared{id} {{\n interface cll0\n \
             version 3\n virtual_router_id {id}\n priority {priority}\n advert_int 0.2\n \
             virtual_ipaddress {{\n {address}\n }}\n}}\n"
        )
    };
    let file = format!("keepalived{}.conf", host.n);
    site.write(&file, &(instance(4, ip(SHARED).into()) + &instance(6, ip6(SHARED))));
    spawn_with_own_run(host, &format!("exec keepalived -nlGP -f $PWD/{file}"))
}

/// Pulls or plugs in the first host's cable.
fn set_cable(site: &Site, state: &str) {
    let set = || Command::new("ip").args(["link", "set", "port1", state]).status().unwrap();
    assert!(site.lan.switch.namespace().run(set).unwrap().success());
}

fn holds(host: &Host) -> [bool; 2] {
    [ip(SHARED).into(), ip6(SHARED)]
        .map(|address| !host.sh(&format!("ip address show dev cll0 to {address}")).is_empty())
}

#[track_caller]
fn assert_served_by(client: &Host, server: &Host) {
    for address in [ip(SHARED).into(), ip6(SHARED)] {
        // Only `server` listens, so the other would refuse the connection.
        exchange(&connect(client, server, address), 10_000);
    }
}

#[test]
fn keepalived_fails_over_and_back_and_a_third_host_cannot_claim_the_address() {
    let mut site = Site::default();
    let floating = format!("--floating {} --floating {}", ip(SHARED), ip6(SHARED));
    let [first, second] = [1, 2].map(|n| site.dual_stack(n, &floating));
    let [client, newcomer, latecomer, mallory] = [3, 4, 5, 66].map(|n| site.dual_stack(n, ""));
    let _daemons = [&first, &second, &client, &mallory].map(start);
    for host in [&first, &second] {
        wait_for_address(host, "cll0", cll_lab::packets::link_local(host.n));
    }
    let wait_for_master = |master: &Host, backup: &Host| {
        wait_until("one is master", || holds(master) == [true; 2] && holds(backup) == [false; 2]);
    };
    let _master = start_keepalived(&site, &first, 200);
    let _backup = start_keepalived(&site, &second, 100);
    wait_for_master(&first, &second);
    assert_served_by(&client, &first);

    set_cable(&site, "down");
    wait_for_master(&second, &first);
    assert_served_by(&client, &second);
    let _newcomer = start(&newcomer);
    assert_served_by(&newcomer, &second);

    set_cable(&site, "up");
    wait_for_master(&first, &second);
    let _latecomer = start(&latecomer);
    for host in [&client, &newcomer, &latecomer] {
        assert_served_by(host, &first);
    }
    assert_eq!([warnings(&first), warnings(&second)], ["[]", "[]"]);

    let (before, wire) = (dropped(&client, "spoofed_address"), mallory.raw_socket("cll0"));
    mallory.sh(&format!("ip address add {}/32 dev cll0", ip(SHARED)));
    wire.send(&cll_lab::packets::arp_reply(66, 3, (mac(66), ip(SHARED)))).unwrap();
    wait_for_drop(&client, "spoofed_address", before);
    assert_has(&client.sh(&format!("ip neighbour show {}", ip(SHARED))), &[&mac(1).to_string()]);
    assert_served_by(&client, &first);
}
