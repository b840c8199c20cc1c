//! Whatever other programs do to the raw interface, no plaintext passes it.

use cll_lab::packets;

use crate::{links::*, site::*, *};

const ACCEPT_ALL: &str = "bpf da bytecode '1,6 0 0 0'";

/// Sends plaintext each way between Alice's raw interface and `eve`, and asserts that none arrives.
#[track_caller]
fn assert_closed(alice: &Host, eve: &Host) {
    let (listener, wire) = (udp_socket(alice, [0; 4].into(), 9), eve.raw_socket("eth0"));
    let capture = Capture::start(eve.raw_socket("eth0"));
    wire.send(&packets::udp(66, 1, SECRET)).unwrap();
    let _ = alice.raw_socket("eth0").send(&packets::udp(1, 66, SECRET));
    assert_eq!(try_receive(&listener), None);
    let is_leak = |frame: &Vec<u8>| frame[6..12] == mac(1).0 && cll_lab::contains(frame, SECRET);
    assert!(!capture.finish().iter().any(is_leak));
}

/// Gives Alice a new network stack, as a reboot does. Her folder stays.
pub(crate) fn reboot(office: &mut Office) {
    office.alice = office.lan.add_host(1, 1500);
}

#[test]
fn the_guard_is_first_again_whatever_has_overtaken_it() {
    let mut office = Office::new();
    let eve = office.add_eavesdropper();
    let (alice, daemons) = (&office.alice, office.start());
    for change in [
        format!("tc filter add dev eth0 ingress pref 1 handle 1 {ACCEPT_ALL}"),
        format!("tc filter add dev eth0 egress pref 1 handle 1 {ACCEPT_ALL}"),
        format!("tc filter replace dev eth0 ingress pref 1 handle 0x636c6c {ACCEPT_ALL}"),
        "tc filter del dev eth0 egress
         tc filter add dev eth0 egress pref 1 protocol ip u32 match u32 0 0 flowid 1:1"
            .to_owned(),
        "tc qdisc del dev eth0 clsact; tc qdisc add dev eth0 ingress".to_owned(),
    ] {
        daemons[0].signal("SIGSTOP");
        alice.sh(&change);
        daemons[0].signal("SIGCONT");
        await_finding(alice, "guard_restored");
        assert_closed(alice, &eve);
        assert_pings(alice, ip(2));
        assert_has(&failure(alice, "doctor --dir host1"), &["PROBLEM  guard", "may have passed"]);
        reload(alice);
        assert_eq!(warnings(alice), "[]");
        if change.contains("add dev eth0 ingress pref") {
            assert_has(&alice.sh("tc filter show dev eth0 ingress"), &["handle 0x1 "]);
        }
    }
    assert_has(&daemons[0].log(), &["plaintext may have passed"]);
}

#[test]
fn an_interface_that_cannot_be_guarded_is_kept_down_until_it_can() {
    let office = Office::new();
    let (alice, daemons) = (&office.alice, office.start());
    daemons[0].signal("SIGSTOP");
    alice.sh("tc qdisc del dev eth0 clsact; tc qdisc add dev eth0 ingress_block 7 clsact");
    daemons[0].signal("SIGCONT");
    for _ in 0..2 {
        wait_until("it is down", || alice.sh("ip link show eth0 up").is_empty());
        await_finding(alice, "guard_open");
        alice.sh("ip link set eth0 up");
    }
    alice.sh("tc qdisc del dev eth0 clsact");
    await_link(alice, "up");
    assert!(is_guarded(alice, "eth0"));
    assert_pings(alice, ip(2));
}

#[test]
fn a_tcx_program_takes_the_link_down_until_it_is_detached() {
    let office = Office::new();
    let (alice, _daemons) = (&office.alice, office.start());
    // No packaged tool attaches to tcx, so this makes the calls: load `return 0`, attach, detach.
    let script = r#"
        $| = 1; my ($bpf, $index) = map { $_ + 0 } @ARGV;
        my ($code, $licence) = (pack("Cx7 Cx7", 0xb7, 0x95), "MIT");
        my $load = pack("LL PP x96", 3, 2, $code, $licence);
        my $where = pack("LLL x52", $index, syscall($bpf, 5, $load, length $load), 46);
        syscall($bpf, 8, $where, 32) == 0 or print "done: skipped: $!\n" and exit;
        print "done: attached\n";
        select(undef, undef, undef, 0.05) until -e "detach";
        syscall($bpf, 9, $where, 32);"#;
    let call = if cfg!(target_arch = "x86_64") { "321" } else { "280" };
    let index = alice.sh("ip -o link show eth0 | cut -d: -f1");
    let program = alice.spawn("perl", &["-e", script, call, index.trim()]);
    program.wait_for("done");
    if program.log().contains("skipped") {
        return eprintln!("tcx needs Linux 6.6 and the real root: {}", program.log());
    }
    await_finding(alice, "guard_open");
    assert_eq!(alice.sh("ip link show eth0 up"), "");
    assert_has(&failure(alice, "doctor --dir host1"), &["eth0 has a tcx program"]);
    alice.sh("touch detach");
    await_link(alice, "up");
    assert_pings(alice, ip(2));
}

#[test]
fn an_ingress_qdisc_after_a_reboot_leaves_nothing_open_and_down_opens() {
    for has_key in [true, false] {
        let mut office = Office::new();
        kill(&start(&office.alice));
        reboot(&mut office);
        let (eve, alice) = (office.add_eavesdropper(), &office.alice);
        alice.sh("tc qdisc add dev eth0 ingress");
        let _daemon = has_key.then(|| start(alice));
        if has_key {
            await_finding(alice, "guard_restored");
        } else {
            alice.sh("rm host1/host.key");
            assert_has(&failure(alice, "run --dir host1 --interface eth0"), &["eth0 is closed"]);
        }
        assert_closed(alice, &eve);
        down(alice);
        assert_pings(&office.bob, ip(1));
    }
}

#[test]
fn down_opens_an_ingress_qdisc_on_which_the_first_release_left_its_guard() {
    let office = Office::new();
    office.alice.sh("tc qdisc add dev eth0 ingress
                     tc filter add dev eth0 ingress pref 1 handle 0x636c6c bpf da bytecode '1,6 0 0 2'");
    down(&office.alice);
    assert_pings(&office.bob, ip(1));
}

#[test]
fn a_bridge_without_ports_is_refused_and_one_that_appears_has_its_ports_closed() {
    let mut office = Office::new();
    let (eve, alice) = (office.add_eavesdropper(), &office.alice);
    let add_bridge = format!("ip link add br0 address {} up type bridge", mac(1));
    alice.sh(&format!("ip link set eth0 address {}; {add_bridge}", mac(7)));
    assert_has(&failure(alice, "run --dir host1 --interface br0"), &["br0 is a bridge"]);

    alice.sh("ip link delete br0");
    office.configure(alice, "interface = 'br0'");
    let daemon = alice.spawn(CLLD, &["run", "--dir", "host1"]);
    daemon.wait_for("is waiting for br0");
    alice.sh(&format!("{add_bridge}; ip link set eth0 master br0"));
    wait_until("both are closed", || is_guarded(alice, "br0") && is_guarded(alice, "eth0"));
    await_finding(alice, "link_unusable");
    assert_closed(alice, &eve);
    alice.sh("ip link set eth0 nomaster");
    wait_until("the former port is open", || !is_guarded(alice, "eth0"));
}

#[test]
fn the_named_port_is_closed_though_another_port_has_the_bridges_mac() {
    let office = Office::new();
    let alice = &office.alice;
    alice.add_bridge();
    alice.sh(&format!(
        "ip link set eth0 address {}; ip link add eth1 address {} up master br0 type veth",
        mac(7),
        mac(1)
    ));
    office.configure(alice, "interface = 'eth0'");
    let _daemon = start(alice);
    assert!(is_guarded(alice, "eth0") && !is_guarded(alice, "eth1"));
}

#[test]
fn a_supplicant_on_the_raw_interface_exchanges_eapol() {
    const EAPOL: u16 = 0x888e;
    let office = Office::new();
    let _daemon = start(&office.alice);
    // Unlike a capture, a socket for one EtherType receives only what the guard has passed.
    let [supplicant, authenticator] = [&office.alice, &office.bob].map(|host| {
        let open = || {
            cll_linux::PacketSocket::open(&cll_linux::Netlink::open()?.link("eth0")?, Some(EAPOL))
        };
        host.within(open).unwrap()
    });
    for (from, to, macs) in
        [(&supplicant, &authenticator, [1, 2]), (&authenticator, &supplicant, [2, 1])]
    {
        let frame = packets::ethernet(mac(macs[0]), mac(macs[1]), EAPOL, &[2, 1, 0, 0]);
        from.send(&frame).unwrap();
        assert_eq!(to.receive(PATIENCE).unwrap(), Some(frame));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_not_taken_for_an_absent_one() {
    let office = Office::new();
    let alice = &office.alice;
    alice.sh("mkdir host1/state");
    for file in ["revoked.crl", "dhcp.crt", "dhcp.secret", "state/revoked.crl", "state/memory"] {
        alice.sh(&format!("ln -s /not/mounted host1/{file}"));
        assert_has(
            &failure(alice, "run --dir host1 --interface eth0"),
            &[&format!("host1/{file}")],
        );
        alice.sh(&format!("rm host1/{file}"));
    }
}

/// A log whose every use by the thread of this name is a panic.
struct Trap(&'static str);

impl Write for Trap {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        assert_ne!(thread::current().name(), Some(self.0), "a panic, as the test intends");
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_panic_in_a_thread_ends_the_daemon() {
    // No other test runs a daemon in this process.
    tracing_subscriber::fmt().with_writer(|| Trap("link")).init();
    let office = Office::new();
    let paths = cll_host::Paths::in_folder(&office.lan.folder().join("host1"));
    let daemon = office.alice.within(|| {
        let daemon = cll_host::Daemon::start(&paths, Some("eth0")).unwrap();
        thread::spawn(|| daemon.run())
    });
    on_switch(&office, "ip link set port1 down");
    wait_until("the daemon ends", || daemon.is_finished());
    assert_has(&daemon.join().unwrap().unwrap_err().to_string(), &["`link` has crashed"]);
    assert!(is_guarded(&office.alice, "eth0"));
}
