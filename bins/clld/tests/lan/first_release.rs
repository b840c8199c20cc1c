//! A LAN on which one host still runs the first release. `scripts/test-compatibility` builds that
//! daemon, and names it in `FIRST_CLLD`.

use crate::*;

fn start_first_release(host: &Host) -> Process {
    let program = std::env::var("FIRST_CLLD").expect("FIRST_CLLD names the first release's clld");
    let folder = format!("host{}", host.n);
    let daemon = host.spawn(&program, &["run", "--dir", &folder, "--interface", "eth0"]);
    daemon.wait_for("is up on eth0");
    daemon
}

#[test]
#[ignore = "it needs the first release's daemon"]
fn old_and_new_talk_whichever_begins_through_rekeys_and_restarts() {
    for alice_begins in [true, false] {
        let office = Office::with(1500, |n| format!("--ip 2001:db8::{n}/64"));
        let (alice, bob) = (&office.alice, &office.bob);
        let (first, second) = if alice_begins { (alice, bob) } else { (bob, alice) };
        office.configure(first, "rekey_after_frames = 1000");
        let (new, old) = (start(alice), start_first_release(bob));
        assert_pings(first, ip(second.n));
        let stream = connect(first, second, format!("2001:db8::{}", second.n).parse().unwrap());
        exchange(&stream, 8 << 20);
        let seen = status(alice);
        assert!(seen["peers"][0]["handshakes"].as_u64() > Some(1));
        assert_eq!(seen["peers"][0]["post_quantum"], false);
        assert_eq!(seen["outdated_hosts"][0], mac(2).to_string());

        second.sh("echo 0 > /proc/sys/net/ipv4/icmp_echo_ignore_broadcasts");
        assert_pings(first, "-L -I cll0 224.0.0.1");

        // Each release also goes on from the state that the other has saved.
        [new, old].iter().for_each(kill);
        let _daemons = (start_first_release(alice), start(bob));
        exchange(&stream, 1 << 20);
        assert_eq!((warnings(alice), warnings(bob)), ("[]".into(), "[]".into()));
    }
}

#[test]
#[ignore = "it needs the first release's daemon"]
fn a_host_that_asks_for_more_refuses_the_old_one_and_says_why() {
    for (setting, reason) in
        [("min_protocol = 2", "old_protocol"), ("post_quantum = 'require'", "no_post_quantum")]
    {
        let office = Office::new();
        office.configure(&office.alice, setting);
        let _daemons = (start(&office.alice), start_first_release(&office.bob));
        assert_cannot_ping(&office.bob, ip(1));
        assert_cannot_ping(&office.alice, ip(2));
        assert_has(&status(&office.alice)["failed_hosts"].to_string(), &[reason]);
    }
}

#[test]
#[ignore = "it needs the first release's daemon"]
fn an_old_host_takes_groups_and_revocations_from_a_host_with_a_policy() {
    let office = Office::with(1500, |_| "--group staff".to_owned());
    let (alice, bob) = (&office.alice, &office.bob);
    alice.sh(&format!(
        "touch site.toml; {CLLD} cert policy --ca ca site.toml; cp ca/policy.pem host1"
    ));
    let (_new, old) = (start(alice), start_first_release(bob));
    wait_until("Alice follows it", || status(alice)["policy"].is_u64());
    assert_pings(bob, ip(1));
    assert_has(&alice.sh("nft list set inet cll0 staff_v4"), &["192.0.2.2"]);

    alice.sh(&format!(
        "{CLLD} cert issue --ca ca --name lost --mac {} --slaac --out lost
         {CLLD} cert revoke --ca ca lost; cp ca/revoked.crl host1",
        mac(9)
    ));
    reload(alice);
    old.wait_for("revocation list number 1 is in force");
}
