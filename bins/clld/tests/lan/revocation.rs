//! Banning a key, and the state that makes the ban last.

use std::time::SystemTime;

use cll_pki::{Authority, Certificate, PrivateKey, Template};

use crate::{site::*, *};

const STOLEN: u8 = 66;

fn list_number(host: &Host) -> Option<u64> {
    status(host)["revocations"][0]["number"].as_u64()
}

fn is_connected_to_thief(host: &Host) -> bool {
    let is_thief = |peer: &Value| peer["name"] == "host66" && peer["state"] == "established";
    status(host)["peers"].as_array().unwrap().iter().any(is_thief)
}

fn revoke(host: &Host, n: u8) {
    host.sh(&format!("{CLLD} cert revoke --ca ca host{n}/host.crt"));
}

fn install_list(host: &Host) {
    host.sh(&format!("cp ca/revoked.crl host{}/", host.n));
    reload(host);
}

fn wait_until_stored(host: &Host) {
    let compare = format!("host{}/state/revoked.crl", host.n);
    wait_until("it is stored", || host.run("cmp", &["ca/revoked.crl", &compare]).status.success());
}

#[track_caller]
fn assert_refuses_thief(host: &Host, thief: &Host) {
    let before = dropped(host, "certificate_revoked");
    wait_until("the thief is refused", || {
        assert_cannot_ping(thief, ip(host.n));
        dropped(host, "certificate_revoked") > before
    });
    assert!(!is_connected_to_thief(host));
}

fn authority(site: &Site) -> Authority {
    let folder = site.lan.folder();
    Authority::load(&folder.join("ca/ca.crt"), &folder.join("ca/ca.key")).unwrap()
}

/// Five hosts that each talk to the thief, and not to each other.
fn spread_among_five(earlier_bans: u32) {
    let mut site = Site::default();
    let hosts = [1, 2, 3, 4, 5].map(|n| site.dual_stack(n, ""));
    let (absent, thief) = (site.dual_stack(6, ""), site.dual_stack(STOLEN, ""));
    let (ca, now) = (authority(&site), SystemTime::now());
    let lost: Vec<Certificate> = (0..earlier_bans)
        .map(|n| {
            let seed = std::array::from_fn(|index| n.to_be_bytes()[index % 4]);
            let key = PrivateKey::from_ed25519_seed(&seed).unwrap();
            ca.issue(&Template::host("lost", mac(99), []), key.public_key(), now, PATIENCE).unwrap()
        })
        .collect();
    site.write("ca/revoked.crl", &ca.revoke(None, &lost, now).unwrap().to_pem());
    let _daemons = (hosts.each_ref().map(start), start(&thief));
    hosts.iter().for_each(|host| assert_pings(&thief, ip(host.n)));

    revoke(&hosts[0], STOLEN);
    let installed_at = std::time::Instant::now();
    install_list(&hosts[0]);
    wait_until("all have ended it", || !hosts.iter().any(is_connected_to_thief));
    println!("a list of {} keys spread in {:.2?}", earlier_bans + 1, installed_at.elapsed());
    let _returned = start(&absent);
    for host in hosts.iter().chain([&absent]) {
        wait_until_stored(host);
        assert_eq!(status(host)["revocations"][0]["keys"], earlier_bans + 1);
    }
    assert_refuses_thief(&absent, &thief);
    assert_pings(&absent, ip(5));
}

#[test]
fn a_list_given_to_one_host_reaches_all_and_one_that_was_off() {
    spread_among_five(1);
}

#[test]
fn a_list_of_ten_thousand_spreads_too() {
    spread_among_five(9999);
}

#[test]
fn a_ban_outlasts_a_restart_an_older_list_and_a_new_certificate() {
    let mut site = Site::default();
    let [alice, _, thief] = [1, 2, STOLEN].map(|n| site.dual_stack(n, ""));
    site.configure(&alice, "metrics = '127.0.0.1:9107'");
    let [daemon, thiefs] = [&alice, &thief].map(start);
    let (listener, sender) = (broadcaster(&alice), broadcaster(&thief));
    sender.send_to(b"before", (ip(255), 9)).unwrap();
    assert_eq!(receive(&listener), b"before");
    revoke(&alice, 2);
    alice.sh(&format!(
        "cp ca/revoked.crl older.crl; cp -r ca unaware; cp -r host66 renewed
         {CLLD} cert renew --ca ca --valid-for 400d renewed; ! cmp renewed/host.crt host66/host.crt"
    ));
    revoke(&alice, STOLEN);
    install_list(&alice);
    sender.send_to(b"after", (ip(255), 9)).unwrap();
    assert_refuses_thief(&alice, &thief);
    assert_eq!(try_receive(&listener), None);

    wait_until_stored(&alice);
    assert_has(
        &alice.sh(&format!("{CLLD} status --dir host1")),
        &["2 in list 2 of lab", "revoked"],
    );
    assert_has(
        &alice.sh(&format!("{CLLD} doctor --dir host1")),
        &["list 2 of lab; banned keys: 2"],
    );
    let page = alice.sh("curl --noproxy '*' --silent 127.0.0.1:9107/metrics");
    assert_has(&page, &["clld_revoked_keys 2\n"]);

    alice.sh("cp older.crl host1/revoked.crl");
    let refusal = failure(&alice, "reload --dir host1");
    assert_has(&refusal, &["host1/revoked.crl", "number 1", "has number 2"]);
    kill(&daemon);
    let _daemon = start(&alice);
    reload(&alice);
    assert_eq!(list_number(&alice), Some(2));
    assert_refuses_thief(&alice, &thief);

    assert_has(&failure(&alice, "cert renew --ca ca host66"), &["revoked"]);
    alice.sh(&format!(
        "openssl pkey -in host66/host.key -pubout -out stolen.pub
         {CLLD} cert issue --ca unaware --name other --mac {} --ip 192.0.2.66/24 \
             --ip 2001:db8::66/64 --public-key stolen.pub --out reissued",
        mac(STOLEN)
    ));
    drop(thiefs);
    for folder in ["renewed", "reissued"] {
        alice.sh(&format!("cp {folder}/host.crt host66/"));
        let _thiefs = start(&thief);
        assert_refuses_thief(&alice, &thief);
    }
}

#[test]
fn a_banned_host_that_has_the_list_says_so_with_or_without_its_daemon() {
    let office = Office::new();
    let (alice, daemon) = (&office.alice, start(&office.alice));
    revoke(alice, 1);
    install_list(alice);
    wait_until_stored(alice);
    alice.sh("rm host1/revoked.crl");
    assert_has(&warnings(alice), &["this host's key is revoked"]);
    kill(&daemon);
    assert_has(&failure(alice, "doctor --dir host1"), &["this host's key is revoked"]);
}

#[test]
fn a_damaged_memory_or_list_is_named_and_leaves_the_interface_closed() {
    let office = Office::new();
    let (alice, daemon) = (&office.alice, start(&office.alice));
    revoke(alice, 2);
    install_list(alice);
    daemon.signal("SIGTERM");
    daemon.wait();
    for file in ["host1/state/memory", "host1/state/revoked.crl"] {
        let path = office.lan.folder().join(file);
        let good = fs::read(&path).unwrap();
        let mut altered = good.clone();
        let middle = &mut altered[good.len() * 3 / 4];
        *middle = if *middle == b'A' { b'B' } else { b'A' };
        for damaged in [&[][..], &good[..good.len() / 2], &altered] {
            down(alice); // as after a reboot
            fs::write(&path, damaged).unwrap();
            let error = failure(alice, "run --dir host1 --interface eth0");
            assert_has(&error, &[file, "move the file away", "eth0 is closed"]);
            assert!(is_guarded(alice, "eth0"));
            assert_cannot_ping(alice, ip(2));
            assert_has(&failure(alice, "doctor --dir host1 --interface eth0"), &[file]);
            assert_eq!(fs::read(&path).unwrap(), damaged);
        }
        fs::remove_file(&path).unwrap();
    }
    let _daemon = start(alice);
    assert_eq!(list_number(alice), Some(1));
}
