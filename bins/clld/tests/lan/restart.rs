//! The TAP outlives the daemon, with all that other programs put on it.

use crate::*;

fn index(host: &Host, interface: &str) -> String {
    host.sh(&format!("ip -o link show {interface} | cut -d: -f1"))
}

#[test]
fn sockets_addresses_and_routes_of_others_survive_a_restart_with_a_new_config() {
    let office = Office::with(1500, |n| format!("--ip 192.0.2.{n}0/24 --ip 2001:db8::{n}/64"));
    let alice = &office.alice;
    alice.sh("sed -i 's|\"192.0.2.10/24\", ||' host1/clld.toml; sysctl -q net.ipv6.conf.default.use_tempaddr=2");
    let before = network_state(alice);
    let [daemon, _bob] = office.start();
    assert_eq!(alice.sh("sysctl -n net.ipv6.conf.cll0.use_tempaddr"), "0\n");
    alice.sh("ip address add 192.0.2.99/24 dev cll0; ip route add 10.7.0.0/16 via 192.0.2.2
              ip address add 2001:db8::99/64 dev cll0 nodad
              ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev cll0");
    let (first, listener) = (index(alice, "cll0"), alice.raw_socket("cll0"));
    kill(&daemon);
    // Without an owner, any user could attach to it now.
    assert_has(&alice.sh("ip -d link show cll0"), &["persist on", "user root"]);

    alice.sh("sed -i 's|192.0.2.1/24|192.0.2.10/24|; s|::1/64|::1/80|' host1/clld.toml; ip link set eth0 mtu 1400");
    office.configure(alice, "offload = false\ntap = 'secure'");
    let daemon = start(alice);
    assert_eq!(index(alice, "secure"), first);
    let tap =
        alice.sh("ip address show secure; ip route show dev secure; ip neighbour show dev secure");
    assert_has(&tap, &["mtu 1370", "192.0.2.10/24", "192.0.2.99/24", "::1/80", "::99/64"]);
    assert_has(&tap, &["10.7.0.0/16 via", "192.0.2.9 lladdr"]);
    assert!(!tap.contains("192.0.2.1/24") && !tap.contains("::1/64"), "{tap}");

    office.bob.sh("ip link set cll0 mtu 1370");
    alice.sh("ip address delete 192.0.2.99/24 dev secure; ip link set eth0 mtu 1500");
    kill(&daemon);
    let daemon = start(alice);
    exchange(&connect(alice, &office.bob, ip(2).into()), 1 << 20);
    assert!(listener.receive(PATIENCE).unwrap().is_some());

    kill(&daemon);
    alice.sh("sed -i '/^offload/d' host1/clld.toml");
    let _daemon = start(alice);
    assert_eq!(status(alice)["offload"], true);
    exchange(&connect(alice, &office.bob, ip(2).into()), 1 << 20);
    down(alice);
    assert_eq!(network_state(alice), before);
}

#[test]
fn a_new_mac_reaches_the_tap_and_its_link_local_address() {
    let office = Office::new();
    let [daemon, _bob] = office.start();
    office.alice.sh("ip route add 10.7.0.0/16 via 192.0.2.2");
    kill(&daemon);
    office.alice.sh(&format!(
        "ip link set eth0 address {0}
         {CLLD} cert issue --ca ca --name host1 --mac {0} --ip 192.0.2.1/24 --out new; cp -p new/host.* host1",
        mac(7)
    ));
    let _daemon = start(&office.alice);
    assert_pings(&office.alice, ip(2));
    let tap = office.alice.sh("ip address show cll0; ip route");
    assert_has(&tap, &["02:00:00:00:00:07", "fe80::ff:fe00:7/64", "10.7.0.0/16 via"]);
}

#[test]
fn a_tap_that_another_program_holds_is_neither_taken_nor_deleted() {
    let office = Office::new();
    kill(&start(&office.alice));
    office.alice.sh("ip link delete cll0");
    let _held = office.alice.within(|| cll_linux::Tap::multi_queue("cll0", 1, true)).unwrap();
    office.alice.sh("ip link set cll0 address 02:00:00:00:00:01");
    assert_has(
        &failure(&office.alice, "run --dir host1 --interface eth0"),
        &["cll0 exists already"],
    );
    down(&office.alice);
    office.alice.sh("ip link show cll0");
    assert_pings(&office.alice, ip(2));
}

#[test]
fn a_first_start_that_fails_halfway_leaves_nothing() {
    let office = Office::new();
    office.alice.sh("ip route add default via 192.0.2.2");
    let before = network_state(&office.alice);
    // The kernel refuses this name, but only when the guard is on already.
    office.configure(&office.alice, "tap = '..'");
    assert_has(&failure(&office.alice, "run --dir host1 --interface eth0"), &["cannot open .."]);
    assert_eq!(network_state(&office.alice), before);
}

#[test]
fn a_host_with_no_fixed_address_is_not_warned_of_its_lease() {
    let office = Office::new();
    office.alice.sh("sed -i 's/^addresses.*/addresses = []/' host1/clld.toml
                     ip address change 192.0.2.1/24 dev eth0 valid_lft 900 preferred_lft 900
                     ip route add default via 192.0.2.2 proto dhcp");
    let before = network_state(&office.alice);
    let daemon = start(&office.alice);
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
    down(&office.alice);
    assert_eq!(network_state(&office.alice), before);

    office.alice.sh("ip address add 192.0.2.5/24 dev eth0");
    assert_has(&start(&office.alice).log(), &["192.0.2.5/24 is not in clld.toml"]);
}

#[test]
fn an_old_state_folder_brings_no_old_key_back() {
    let mut office = Office::new();
    let (eve, _bob) = (office.add_eavesdropper(), start(&office.bob));
    let alice = &office.alice;
    let daemon = start(alice);
    assert_pings(alice, ip(2));
    kill(&daemon);
    alice.sh("cp -rp host1/state backup");
    let key_shares = || {
        alice.sh("rm -r host1/state; cp -rp backup host1/state");
        let (capture, daemon) = (Capture::start(eve.raw_socket("eth0")), start(alice));
        assert_pings(alice, ip(2));
        kill(&daemon);
        let share = |frame: Vec<u8>| match frame[15] {
            2 => Some(frame[48..80].to_vec()),
            3 => Some(frame[56..88].to_vec()),
            _ => None,
        };
        let own = capture.finish().into_iter().filter(|frame| frame[6..12] == mac(1).0);
        own.filter_map(share).collect::<Vec<_>>()
    };
    let (first, second) = (key_shares(), key_shares());
    assert!(!second.is_empty() && second.iter().all(|share| !first.contains(share)));
}
