//! An issuer, hosts that join by token, the site policy and groups.

use cll_lab::lan::Stream;

use crate::*;

/// Alice runs the issuer. Bob has a folder, and his daemon has not been started.
struct Fleet {
    issuer: Process,
    _daemon: Process,
    office: Office,
}

impl Fleet {
    fn new(valid_for: &str) -> Self {
        Self::on(Office::new(), valid_for)
    }

    fn on(office: Office, valid_for: &str) -> Self {
        let _daemon = start(&office.alice);
        Self { issuer: serve(&office.alice, "ca", valid_for), _daemon, office }
    }

    fn cert(&self, arguments: &str) -> String {
        self.office.alice.sh(&format!("{CLLD} cert {arguments}"))
    }

    fn invite(&self, n: u8, more: &str) -> String {
        let text =
            self.cert(&format!("invite --ca ca --name host{n} --ip {}/24 --json {more}", ip(n)));
        serde_json::from_str::<Value>(&text).unwrap()["token"].as_str().unwrap().to_owned()
    }

    fn add_blank_host(&mut self, n: u8) -> Host {
        let host = self.office.lan.add_host(n, 1500);
        host.sh("ip address flush dev eth0");
        host
    }

    fn add_member(&mut self, n: u8, more: &str) -> (Process, Host) {
        let (token, host) = (self.invite(n, more), self.add_blank_host(n));
        host.sh(&format!("{CLLD} join --dir host{n} --interface eth0 --token {token}"));
        let daemon = host.spawn(CLLD, &["run", "--dir", &format!("host{n}")]);
        daemon.wait_for("is up on eth0");
        (daemon, host)
    }

    fn sign(&self, ca: &str, settings: &str) {
        fs::write(self.office.lan.folder().join("site.toml"), settings).unwrap();
        self.cert(&format!("policy --ca {ca} site.toml"));
    }

    fn list(&self, ca: &str) -> Vec<Value> {
        serde_json::from_str(&self.cert(&format!("list --ca {ca} --json"))).unwrap()
    }
}

fn serve(host: &Host, ca: &str, valid_for: &str) -> Process {
    let arguments = ["cert", "serve", "--ca", ca, "--dir", "host1", "--valid-for", valid_for];
    let issuer = host.spawn(CLLD, &arguments);
    issuer.wait_for("the issuer is serving on eth0");
    issuer
}

fn setting(host: &Host, key: &str) -> String {
    let setting = &status(host)["settings"][key];
    format!("{} from {}", setting["value"].as_str().unwrap(), setting["source"].as_str().unwrap())
}

#[test]
fn twenty_hosts_join_renew_through_two_kills_reach_a_new_printer_and_drop_a_revoked_host() {
    let mut fleet = Fleet::new("12s");
    let members: Vec<_> = (10..30).map(|n| fleet.add_member(n, "")).collect();
    let hosts: Vec<&Host> = members.iter().map(|(_, host)| host).collect();
    let mut streams: Vec<_> =
        hosts.chunks(2).map(|pair| Stream::udp(pair[0], pair[1], 20)).collect();
    for _ in 0..2 {
        thread::sleep(Duration::from_secs(12));
        kill(&fleet.issuer);
        fleet.issuer = serve(&fleet.office.alice, "ca", "12s");
    }
    thread::sleep(Duration::from_secs(12));
    for stream in &mut streams {
        stream.finish();
        assert!(stream.bytes() > 0 && stream.lost() == 0, "{stream}");
    }
    for (daemon, _) in &members {
        assert!(daemon.log().matches("renewed the certificate").count() >= 3, "{}", daemon.log());
    }

    let printer = fleet.office.lan.add_host(50, 1500);
    assert_cannot_ping(hosts[0], ip(printer.n));
    fleet.sign("ca", &format!("[[legacy]]\nip = '{}'\nmac = '{}'", ip(50), mac(50)));
    let start = std::time::Instant::now();
    for host in &hosts {
        wait_until("it is listed", || setting(host, "legacy") == "1 from policy");
        assert_pings(host, ip(50));
    }
    println!("all reached the printer in {:?}", start.elapsed());
    let is_current = |host: &&Value| host["has_current_policy"] == true;
    wait_until("all have reported", || fleet.list("ca").iter().filter(is_current).count() == 21);

    fleet.cert("revoke --ca ca --name host10");
    members[1].0.wait_for("its key or its lease is revoked");
    assert_cannot_ping(hosts[0], ip(11));
    await_finding(hosts[0], "renewal_failed");
    assert_pings(hosts[1], ip(12));
}

#[test]
fn a_join_opens_nothing_and_shows_no_secret_and_each_refusal_has_its_reason() {
    let mut fleet = Fleet::new("30d");
    let eve = fleet.office.add_eavesdropper();
    let (newcomer, token) = (fleet.add_blank_host(3), fleet.invite(3, ""));
    let brief = fleet.invite(4, "--expires-in 1s");
    let join =
        |dir: &str, token: &str| format!("join --dir {dir} --interface eth0 --token {token}");
    let capture = Capture::start(eve.raw_socket("eth0"));
    newcomer.sh(&format!("{CLLD} {}", join("host3", &token)));
    let frames = capture.finish();
    let has =
        |text: &str| frames.iter().any(|it| it.windows(text.len()).any(|at| at == text.as_bytes()));
    let sent_by = |n: u8| {
        frames.iter().filter(|it| it[6..12] == mac(n).0 && site::kind_of(it) == Some(24)).count()
    };
    assert!(sent_by(1) >= 2 && sent_by(3) >= 2, "{} and {}", sent_by(1), sent_by(3));
    assert!(!has(&token[4..20]));
    assert!(!has("host3"));
    assert_cannot_ping(&eve, ip(1));

    let _daemon = start(&newcomer);
    assert_pings(&newcomer, ip(1));
    assert_eq!(warnings(&newcomer), "[]", "a certificate of 30 days is no cause for one");
    assert_eq!(fleet.list("ca")[2]["state"], "valid");
    newcomer.sh(&format!("{CLLD} doctor --dir host3"));

    thread::sleep(Duration::from_secs(1));
    assert_has(&failure(&eve, &join("eve", &token)), &["has been used"]);
    assert_has(&failure(&eve, &join("eve", &brief)), &["expired"]);
    assert_has(
        &failure(&eve, &join("eve", &format!("cll1aaaaaaaa{}", &token[12..]))),
        &["not known"],
    );
    assert_has(&failure(&eve, &join("eve", &token[..40])), &["not a token"]);
    assert_has(&failure(&eve, &join("host3", &token)), &["host.crt exists already"]);
    eve.sh("cp host3/host.key eve");
    assert_has(&failure(&eve, &join("eve", &fleet.invite(5, ""))), &["certified for \"host3\""]);
    kill(&fleet.issuer);
    assert_has(&failure(&eve, &(join("eve", &token) + " --timeout 1s")), &["no issuer answered"]);
    assert_pings(&newcomer, ip(1));
}

#[test]
fn expired_hosts_from_folders_renew_with_their_dhcp_keys_and_keep_that_over_a_restart() {
    let mut office = Office::with(1500, |n| {
        format!("--valid-for 1s {}", if n == 1 { "--dhcp-server 192.0.2.128/25" } else { "" })
    });
    let laptop = office.lan.add_host(3, 1500);
    laptop.sh(&format!(
        "ip address flush dev eth0
         {CLLD} cert issue --ca ca --name host3 --mac {} --dhcp --group staff --valid-for 1s --out host3
         sleep 2",
        mac(3)
    ));
    let fleet = Fleet::on(office, "30d");
    let (alice, daemon) = (&fleet.office.alice, start(&laptop));
    daemon.wait_for("renewed the certificate");
    wait_until("it is stored", || {
        laptop.run("test", &["-s", "host3/state/renewed.pem"]).status.success()
    });
    wait_until("Alice is renewed", || warnings(alice) == "[]");
    kill(&fleet.issuer);
    kill(&daemon);

    let _daemon = start(&laptop);
    let options = "-d -C /dev/null -p 0 -i cll0 -l leases --no-ping -F 192.0.2.130,192.0.2.130";
    let server = alice.spawn("dnsmasq", &options.split(' ').collect::<Vec<_>>());
    server.wait_for("DHCP, IP range");
    laptop.sh("busybox udhcpc -i cll0 -n -q -T 1 -t 20 -s /bin/true; ip address add 192.0.2.130/24 dev cll0");
    assert_pings(&laptop, ip(1));
    assert_has(&alice.sh("nft list set inet cll0 staff_v4"), &["192.0.2.130"]);
}

#[test]
fn a_policy_yields_to_the_hosts_own_file_and_only_a_later_one_of_its_site_is_taken() {
    let fleet = Fleet::new("30d");
    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    fleet.office.configure(bob, "mode = 'enforce'\nauto_renew = false");
    let daemon = start(bob);
    fleet.office.configure(bob, "compression = 'an edit that awaits a reload'");
    fleet.sign("ca", "mode = 'observe'");
    alice.sh("cp ca/policy.pem older.pem");
    fleet.sign("ca", "mode = 'mixed'\npost_quantum = 'require'");
    wait_until("Bob has it from Alice", || setting(bob, "post_quantum") == "require from policy");
    assert_eq!(
        [setting(alice, "mode"), setting(bob, "mode")],
        ["mixed from policy", "enforce from clld.toml"]
    );
    assert_has(
        &bob.sh(&format!("{CLLD} status --dir host2")),
        &["site policy", "require, from policy"],
    );
    bob.sh("sed -i /awaits/d host2/clld.toml");

    fleet.cert("ca --dir other --name other");
    fleet.sign("other", "");
    alice.sh("cp -r ca annex");
    fleet.sign("annex", "lan = 'annex'");
    let mut forged = cll_pki::SitePolicy::load(&fleet.office.lan.folder().join("ca/policy.pem"))
        .unwrap()
        .der()
        .to_vec();
    let at = forged.windows(7).position(|text| text == b"require").unwrap();
    forged[at..][..8].copy_from_slice(b"off'    ");
    fs::write(
        fleet.office.lan.folder().join("forged.pem"),
        cll_pki::pem::encode("CLL SITE POLICY", &forged),
    )
    .unwrap();
    for (file, reason) in [
        ("older.pem", "use the latest"),
        ("other/policy.pem", "not for the hosts of the root"),
        ("annex/policy.pem", "for the LAN \"annex\""),
        ("forged.pem", "signature is wrong"),
    ] {
        bob.sh(&format!("cp {file} host2/policy.pem"));
        assert_has(&failure(bob, "reload --dir host2"), &["host2/policy.pem", reason]);
    }
    daemon.signal("SIGTERM");
    daemon.wait();
    let _daemon = start(bob);
    await_finding(bob, "policy_refused");
    assert_eq!(setting(bob, "post_quantum"), "require from policy");

    alice.sh("echo 'tap = \"x\"' > site.toml");
    assert_has(&failure(alice, "cert policy --ca ca site.toml"), &["cannot carry `tap`"]);
}

#[test]
fn a_policy_that_cuts_a_host_off_is_corrected_through_the_issuer() {
    let fleet = Fleet::new("30d");
    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    fleet.office.configure(alice, "post_quantum = 'off'");
    reload(alice);
    let _daemon = start(bob);
    fleet.sign("ca", "post_quantum = 'require'");
    wait_until("Bob has it", || setting(bob, "post_quantum") == "require from policy");
    wait_until("he has reported", || fleet.list("ca")[1]["has_current_policy"] == true);
    assert_cannot_ping(bob, ip(1));
    fleet.sign("ca", "");
    wait_until("Bob has that too", || setting(bob, "post_quantum") == "prefer from default");
    bob.sh("ip neighbour flush all");
    assert_pings(bob, ip(1));
}

#[test]
fn a_legacy_subnet_admits_its_own_addresses_and_no_certified_one() {
    let mut fleet = Fleet::new("30d");
    let [inside, outside] = [5, 70].map(|n| fleet.office.lan.add_host(n, 1500));
    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    let daemon = start(bob);
    assert_pings(alice, ip(2));
    fleet.sign("ca", "legacy_subnets = ['192.0.2.0/28']");
    wait_until("Bob has it", || setting(bob, "legacy_subnets") == "1 from policy");
    assert_pings(alice, ip(inside.n));
    assert_pings(&inside, ip(2));
    assert_cannot_ping(&outside, ip(1));

    kill(&daemon);
    let inbox = udp_socket(alice, ip(1).into(), 9);
    inside.sh(&format!("ip address add {}/24 dev eth0", ip(2)));
    udp_socket(&inside, ip(2).into(), 9).send_to(b"forged", (ip(1), 9)).unwrap();
    udp_socket(&inside, ip(5).into(), 9).send_to(b"honest", (ip(1), 9)).unwrap();
    assert_eq!(receive(&inbox), b"honest");
}

#[test]
fn an_intermediate_comes_with_the_roots_policy_and_signs_policies_only_if_allowed() {
    let mut fleet = Fleet::new("30d");
    let _daemon = start(&fleet.office.bob);
    kill(&fleet.issuer);
    fleet.office.alice.sh("mv ca root");
    fleet.cert("intermediate --ca root --dir ca --name issuing");
    fleet.cert("intermediate --ca root --dir trusted --name trusted --policy");
    fleet.sign("root", "");
    assert_has(&failure(&fleet.office.alice, "cert policy --ca ca site.toml"), &["may not sign"]);
    fleet.office.alice.sh("cp root/policy.pem ca");
    fleet.issuer = serve(&fleet.office.alice, "ca", "30d");
    let (_member, newcomer) = fleet.add_member(3, "");
    assert_pings(&newcomer, ip(2));

    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    alice.sh("cp root/policy.pem trusted;  cat ca/ca.crt >> trusted/ca.crt");
    fleet.sign("trusted", "mode = 'observe'");
    alice.sh("cp trusted/policy.pem host1");
    reload(alice);
    wait_until("Bob has it", || setting(bob, "mode") == "observe from policy");
    fleet.cert("revoke --ca root --name trusted");
    alice.sh("cp root/revoked.crl ca");
    wait_until("it ends with its key", || !setting(bob, "mode").contains("observe"));
}

#[test]
fn hosts_move_to_a_new_ca_as_they_renew_and_the_old_root_is_retired() {
    let office = Office::with(1500, |_| "--valid-for 12s".to_owned());
    let mut fleet = Fleet::on(office, "12s");
    let _daemon = start(&fleet.office.bob);
    fleet.cert("ca --dir new --name new");
    let root: Value = serde_json::from_str(&fleet.cert("inspect --json ca/ca.crt")).unwrap();
    fleet
        .office
        .alice
        .sh("cat new/ca.crt ca/ca.crt > both.crt; cp both.crt ca/ca.crt; cp both.crt new/ca.crt");
    fleet.sign("ca", "");
    wait_until("all have it", || {
        fleet.list("ca").iter().all(|host| host["has_current_policy"] == true)
    });
    kill(&fleet.issuer);
    fleet.cert("import --ca new ca");
    fleet.issuer = serve(&fleet.office.alice, "new", "12s");
    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    wait_until("all have moved", || fleet.list("new").iter().all(|host| host["issuer"] == "new"));
    fleet.sign("new", &format!("retired_roots = [{}]", root["key_sha256"]));
    wait_until("all have it", || {
        fleet.list("new").iter().all(|host| host["has_current_policy"] == true)
    });
    assert_pings(alice, ip(bob.n));

    let thief = fleet.office.lan.add_host(66, 1500);
    issue(&thief, "");
    let _thief = start(&thief);
    assert_cannot_ping(&thief, ip(1));
    assert!(dropped(&fleet.office.alice, "untrusted_certificate") > 0);
}

/// The manual's rule, for a port that tests can use.
const RULESET: &str = r#"flush ruleset
table inet cll0 {
    set staff_v4 { type ipv4_addr; }
    chain input {
        type filter hook input priority filter;
        udp dport 5432 iifname "cll0" ip saddr @staff_v4 accept
        udp dport 5432 drop
    }
}"#;

#[test]
fn only_staff_reach_the_database_from_their_first_packet_until_they_are_revoked() {
    let mut fleet = Fleet::new("30d");
    let ((_daemon, staff), eve) =
        (fleet.add_member(3, "--group staff"), fleet.office.lan.add_host(66, 1500));
    let (alice, bob) = (&fleet.office.alice, &fleet.office.bob);
    fleet.office.configure(alice, "mode = 'observe'");
    reload(alice);
    let _bob = start(bob);
    let load = || alice.sh(&format!("nft -f - <<'END'\n{RULESET}\nEND"));
    let is_member = || alice.sh("nft list set inet cll0 staff_v4").contains("192.0.2.3");
    load();
    let (database, other) =
        (udp_socket(alice, ip(1).into(), 5432), udp_socket(alice, ip(1).into(), 9));
    let send = |host: &Host, from: u8, text: &str, port: u16| {
        udp_socket(host, ip(from).into(), 0).send_to(text.as_bytes(), (ip(1), port)).unwrap();
    };
    staff.sh(&format!("ip neighbour replace {} lladdr {} dev cll0", ip(1), mac(1)));
    send(&staff, 3, "first", 5432);
    assert_eq!(receive(&database), b"first");
    // Bob may have connected by himself.
    let is_staff = |peer: &Value| peer["name"] == "host3" && peer["groups"][0] == "staff";
    assert!(status(alice)["peers"].as_array().unwrap().iter().any(is_staff));

    // `observe` lets forgeries through, but none that the rule would take for a member's.
    assert_pings(bob, ip(1));
    for (forger, interface) in [(bob, "cll0"), (&eve, "eth0")] {
        forger.sh(&format!(
            "ip address add {}/32 dev {interface}; ip neighbour replace {} lladdr {} dev {interface}",
            ip(3),
            ip(1),
            mac(1)
        ));
        send(forger, 3, "forged", 5432);
        send(forger, forger.n, "not staff", 5432);
        send(forger, forger.n, "done", 9);
        assert_eq!(receive(&other), b"done");
        forger.sh(&format!("ip address del {}/32 dev {interface}", ip(3)));
    }
    send(&staff, 3, "second", 5432);
    assert_eq!(receive(&database), b"second");

    load();
    wait_until("the set is filled again", is_member);
    fleet.cert("revoke --ca ca --name host3");
    wait_until("the host has left the set", || !is_member());
}

#[test]
fn a_pause_and_a_restart_empty_the_sets() {
    let office = Office::with(1500, |_| "--group staff,lab".to_owned());
    let (alice, bob) = (&office.alice, &office.bob);
    let has_bob = || alice.sh("nft list table inet cll0").contains("192.0.2.2");
    let [first, second] = office.start();
    assert_pings(alice, ip(2));
    kill(&second);
    kill(&first);
    assert!(has_bob());
    let _daemon = start(alice);
    assert!(!has_bob());

    let second = start(bob);
    assert_pings(bob, ip(1));
    kill(&second);
    assert!(has_bob());
    alice.sh(&format!("{CLLD} pause --dir host1"));
    assert!(!has_bob());
}
