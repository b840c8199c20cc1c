//! Unmodified programs talk.

use std::time::Instant;

use crate::*;

fn ipv6(n: u8) -> IpAddr {
    format!("2001:db8::{n}").parse().unwrap()
}

fn dual_stack(mtu: u32) -> Office {
    Office::with(mtu, |n| format!("--ip {}/64", ipv6(n)))
}

#[test]
fn ping_works_and_status_tells_of_it() {
    let office = Office::new();
    let [daemon, _bob] = office.start();
    assert_pings(&office.alice, ip(2));

    let status = status(&office.alice);
    let peer = &status["peers"][0];
    assert_eq!([&peer["name"], &peer["mac"]], ["host2", "02:00:00:00:00:02"]);
    assert_eq!([&peer["addresses"][0], &peer["state"]], ["192.0.2.2", "established"]);
    assert!(peer["rx_bytes"].as_u64() >= Some(98) && peer["tx_bytes"].as_u64() >= Some(98));
    assert_eq!(status["drops"]["bad_tag"], 0);
    assert!(office.alice.sh(&format!("{CLLD} status --dir host1")).contains("peer host2"));
    daemon.wait_for("connected to host2");
}

#[test]
fn tcp_is_cut_and_joined_for_both_families() {
    let office = dual_stack(1500);
    office.configure(&office.alice, "encapsulation = 'ethernet'"); // so that eth0 counts each frame
    let _daemons = office.start();
    let counts = || {
        let sent = |interface| statistic(&office.alice, interface, "tx/packets");
        let received = |interface| statistic(&office.bob, interface, "rx/packets");
        [sent("cll0"), sent("eth0"), received("eth0"), received("cll0")]
    };
    for address in [ip(2).into(), ipv6(2)] {
        let before = counts();
        exchange(&connect(&office.alice, &office.bob, address), 20 << 20);
        let after = counts();
        let [read, cut, received, joined] = std::array::from_fn(|i| after[i] - before[i]);
        assert!(2 * read < cut && 4 * joined < 3 * received, "{read} {cut} {received} {joined}");
    }
    for reason in ["bad_offload", "tap_refused", "too_large", "bad_tag", "spoofed_address"] {
        assert_eq!(dropped(&office.bob, reason), 0, "{reason}");
    }
    assert!(office.bob.sh("nstat -saz TcpInCsumErrors").split_whitespace().any(|word| word == "0"));
}

#[test]
fn a_plain_tap_talks_to_one_with_offloads() {
    let office = dual_stack(1500);
    office.configure(&office.bob, "offload = false");
    let _daemons = office.start();
    assert_eq!(
        [&office.alice, &office.bob].map(|host| status(host)["offload"].clone()),
        [true, false]
    );
    for address in [ip(2).into(), ipv6(2)] {
        exchange(&connect(&office.alice, &office.bob, address), 5 << 20);
    }
}

#[test]
fn udp_keeps_its_boundaries_in_bursts_and_fragments() {
    let office = dual_stack(1500);
    let daemons = office.start();
    for (from, to) in [(ip(1).into(), ip(2).into()), (ipv6(1), ipv6(2))] {
        assert_pings(&office.alice, to);
        let (alice, bob) = (udp_socket(&office.alice, from, 0), udp_socket(&office.bob, to, 9));
        let lens = [[100; 20], [1422; 20]].concat().into_iter().chain([1, 0, 30_000]);
        let datagrams: Vec<_> = lens.enumerate().map(|(n, len)| vec![n as u8; len]).collect();
        // Bob's daemon then finds the whole burst at once, and joins it.
        daemons[1].signal("SIGSTOP");
        datagrams.iter().for_each(|datagram| _ = alice.send_to(datagram, (to, 9)).unwrap());
        status(&office.alice);
        daemons[1].signal("SIGCONT");
        datagrams.iter().for_each(|datagram| assert_eq!(&receive(&bob), datagram));
    }
}

#[test]
fn the_mtu_follows_the_link() {
    for mtu in [1280, 1500, 9000] {
        let office = Office::with(mtu, |_| String::new());
        let _daemons = office.start();
        assert!(office.alice.sh("ip link show cll0").contains(&format!("mtu {} ", mtu - 30)));
        assert_pings(&office.alice, format!("-M do -s {} {}", mtu - 30 - 28, ip(2)));
        exchange(&connect(&office.alice, &office.bob, ip(2).into()), 3 << 20);
    }
}

#[test]
fn hosts_with_different_keys_and_ciphers_talk() {
    let office =
        Office::with(1500, |n| format!("--key-type {}", ["p256", "rsa2048"][usize::from(n) - 1]));
    office.configure(&office.alice, "cipher = 'chacha20-poly1305'\nmin_cipher = 'auth-only'");
    office.configure(&office.bob, "cipher = 'auth-only'\nmin_cipher = 'auth-only'");
    let _daemons = office.start();
    exchange(&connect(&office.alice, &office.bob, ip(2).into()), 1 << 20);
    let peer = &status(&office.alice)["peers"][0];
    assert_eq!([&peer["tx_cipher"], &peer["rx_cipher"]], ["chacha20-poly1305", "auth-only"]);
}

#[test]
fn any_ethertype_passes() {
    let office = Office::new();
    let _daemons = office.start();
    let frame = cll_lab::packets::ethernet(mac(1), mac(2), 0x88b5, SECRET);
    let bob = office.bob.raw_socket("cll0");
    office.alice.raw_socket("cll0").send(&frame).unwrap();
    wait_until("the frame arrives", || bob.receive(PATIENCE).unwrap().as_ref() == Some(&frame));
}

#[test]
fn keys_roll_over_under_load_without_losing_a_frame() {
    let office = Office::new();
    office.configure(&office.alice, "rekey_after_frames = 200");
    office.configure(&office.bob, "rekey_after = '1s'");
    let _daemons = office.start();
    let (alice, bob) =
        (udp_socket(&office.alice, ip(1).into(), 0), udp_socket(&office.bob, ip(2).into(), 9));
    let handshakes = || status(&office.bob)["peers"][0]["handshakes"].as_u64().unwrap_or(0);
    wait_until("the keys have changed ten times", || {
        for burst in 0..20 {
            (0..50).for_each(|n| _ = alice.send_to(&[burst, n], (ip(2), 9)).unwrap());
            (0..50).for_each(|n| assert_eq!(receive(&bob), [burst, n]));
        }
        handshakes() > 10
    });
    let before = handshakes();
    wait_until("time alone changes them", || handshakes() > before + 1);
}

#[test]
fn traffic_resumes_within_two_seconds_of_a_restart() {
    let office = Office::new();
    let [_alice, bob] = office.start();
    let stream = connect(&office.alice, &office.bob, ip(2).into());
    exchange(&stream, 1000);
    kill(&bob);
    let _bob = start(&office.bob);

    // Only Alice sends, under keys that Bob no longer has.
    let restarted = Instant::now();
    assert_pings(&office.alice, format!("-i 0.1 {}", ip(2)));
    assert!(restarted.elapsed() < Duration::from_secs(2));
    assert!(dropped(&office.bob, "unknown_keys") > 0);
    exchange(&stream, 1 << 20);
}

#[test]
fn a_slow_or_dropping_link_only_slows_a_stream() {
    for queue in ["latency 50ms", "limit 20000"] {
        let office = Office::new();
        office.alice.sh(&format!("tc qdisc add dev eth0 root tbf rate 50mbit burst 10kb {queue}"));
        let _daemons = office.start();
        exchange(&connect(&office.alice, &office.bob, ip(2).into()), 3 << 20);
        assert_eq!(dropped(&office.alice, "link_refused"), 0, "{queue}");
    }
}

#[test]
fn a_link_that_refuses_everything_is_counted_and_holds_up_nothing_afterwards() {
    let office = Office::new();
    let _daemons = office.start();
    assert_pings(&office.alice, ip(2));
    office.alice.sh("tc qdisc add dev eth0 root pfifo limit 0");
    assert_cannot_ping(&office.alice, ip(2));
    assert!(dropped(&office.alice, "link_refused") >= 2);
    office.alice.sh("tc qdisc delete dev eth0 root");
    assert_pings(&office.alice, ip(2));
}

#[test]
fn a_new_flow_passes_the_backlog_of_another() {
    let office = Office::new();
    office.configure(&office.alice, "workers = 1");
    office.alice.sh("tc qdisc add dev eth0 root tbf rate 4mbit burst 10kb limit 1514000");
    let _daemons = office.start();
    assert_pings(&office.alice, ip(2));
    let listener = udp_socket(&office.bob, ip(2).into(), 9);
    let bulk = udp_socket(&office.alice, ip(1).into(), 0);
    (0..600).for_each(|_| _ = bulk.send_to(&[0; 1400], (ip(2), 9)).unwrap());
    // Two flows, since one may share the first one's bucket.
    (0..2).for_each(|_| _ = udp_socket(&office.alice, ip(1).into(), 0).send_to(SECRET, (ip(2), 9)));
    let ahead = (0..).take_while(|_| receive(&listener) != SECRET).count();
    assert!(ahead < 400, "{ahead}");
}

#[test]
fn traffic_resumes_after_the_link_was_down() {
    let office = Office::new();
    let daemons = office.start();
    assert_pings(&office.alice, ip(2));
    office.alice.sh("ip link set eth0 down");
    assert_cannot_ping(&office.alice, ip(2));
    let stat = format!("/proc/{}/stat", daemons[0].id());
    wait_until("it sleeps, though frames wait", || {
        fs::read_to_string(&stat).unwrap().contains(") S ")
    });
    office.alice.sh("ip link set eth0 up");
    wait_until("cll0 has its carrier", || !office.alice.sh("ip route").contains("linkdown"));
    assert_pings(&office.alice, ip(2));
}

#[test]
fn a_router_leads_to_another_network() {
    let office = Office::with(1500, |n| if n == 2 { "--router".into() } else { String::new() });
    office.alice.sh("ip route add default via 192.0.2.2");
    office.bob.sh("ip address add 198.51.100.1/32 dev lo");
    let _daemons = office.start();
    assert_pings(&office.bob, "-I 198.51.100.1 192.0.2.1");
    assert_eq!(dropped(&office.alice, "spoofed_address"), 0);
    assert_pings(&office.alice, "198.51.100.1");
}
