//! Makes the samples of today's formats.

use super::*;

const OUT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/samples");

/// Runs in 2020, so that the certificates are valid whatever a machine's clock says.
const ENROL: &str = r#"
    long='--valid-for 2900000d'
    issue() { $clld cert issue --ca ca --name $1 --mac 02:00:00:00:00:0$2 --out $1 $long $3; }
    $clld cert ca --dir ca --name 'Sample LAN' $long
    $clld cert rotate-dhcp --ca ca
    $clld cert rotate-dhcp --ca ca
    issue alice 1 '--ip 192.0.2.1/24 --ip 2001:db8::1/64 --floating 192.0.2.100'
    issue server 2 '--ip 192.0.2.2/24 --dhcp-server 192.0.2.128/25'
    issue laptop 3 --dhcp
    issue gateway 4 '--ip 192.0.2.4/24 --router --key-type p256'
    issue archive 5 '--ip 192.0.2.5/24 --key-type rsa2048'
    issue stolen 6 '--ip 192.0.2.6/24'
    issue phone 7 --slaac
    $clld cert revoke --ca ca stolen
    cp ca/revoked.crl server
    $clld cert keygen --out keygen
    for type in p256 rsa2048 rsa3072 rsa4096; do
        $clld cert ca --dir ca-$type --name $type --key-type $type $long
        $clld cert issue --ca ca-$type --name host --mac 02:00:00:00:00:01 --slaac --out new $long
        mv new/host.crt ca-$type/issued.crt
        rm -r new
    done"#;

fn enrol(lan: &mut Lan, files: &str) {
    let script = format!("export TZ=UTC; clld='{CLLD}'; cd '{files}'{ENROL}");
    fs::write(lan.folder().join("enrol"), script).unwrap();
    let clock = faketime::at("2020-01-01 00:00:00");
    lan.add_host(99, 1500).sh(&format!("TZ=UTC {clock} sh -e enrol"));
}

fn lease(server: &Host, laptop: &Host) {
    let arguments = "--no-daemon --log-facility=- --conf-file=/dev/null --port=0 --no-ping \
                     --interface=cll0 --dhcp-range=192.0.2.150,192.0.2.150,infinite --leasefile-ro";
    let dnsmasq = server.spawn("dnsmasq", &arguments.split(' ').collect::<Vec<_>>());
    dnsmasq.wait_for("dnsmasq-dhcp");
    laptop.sh("udhcpc -f -q -n -T 1 -s /bin/true -i cll0; ip address add 192.0.2.150/24 dev cll0");
}

#[test]
#[ignore = "it writes new samples, and checks nothing"]
fn record() {
    let [files, reports] = ["host", "clld"].map(|name| format!("{OUT}/{name}"));
    for folder in [&files, &reports] {
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder).unwrap();
    }
    let mut lan = Lan::default();
    enrol(&mut lan, &files);
    let hosts = [("alice", 1), ("server", 2), ("laptop", 3), ("stolen", 6)]
        .map(|(name, n)| host_from(&mut lan, &files, name, n));
    let ([alice, server, laptop, stolen], printer) = (&hosts, lan.add_host(8, 1500));

    let save = |name, text| fs::write(format!("{reports}/{name}.json"), text).unwrap();
    save("inspect", cert_reports(alice, &files, "inspect"));
    save("verify", cert_reports(alice, &files, "verify --ca ca"));
    save("doctor", alice.sh(&format!("{CLLD} doctor --dir host1 --interface eth0 --json")));

    // Something for every part of the record and of the status.
    server.sh("ip address add 192.0.2.2/24 dev eth0; ip address add 2001:db8::2/64 dev eth0 nodad
               ip route add default via 192.0.2.4 metric 50; ip route add default via 2001:db8::4
               ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth0
               echo \"mode = 'observe'\" >> host2/clld.toml; chmod 644 host2/host.key");
    let daemons = hosts.each_ref().map(start);
    lease(server, laptop);
    [alice, laptop, &printer].into_iter().for_each(|host| assert_pings(host, ip(2)));
    assert_cannot_ping(stolen, ip(2));
    daemons[0].signal("SIGTERM");
    daemons[1].wait_for("disconnected from alice");
    daemons[2].wait_for("revocation list number 1");

    fs::create_dir(format!("{files}/control")).unwrap();
    let save = |name, text| fs::write(format!("{files}/control/{name}.json"), text).unwrap();
    save("status-server", ask(&lan, server, "1 status\n"));
    save("status-laptop", ask(&lan, laptop, "1 status\n"));
    save("reload", ask(&lan, laptop, "1 reload\n"));
    laptop.sh("echo 'ciper = 1' >> host3/clld.toml");
    save("reload-failed", ask(&lan, laptop, "1 reload\n"));

    for (name, n) in [("server", 2), ("laptop", 3)] {
        daemons[n - 1].signal("SIGTERM");
        daemons[n - 1].wait();
        alice.sh(&format!("cp -r host{n}/state '{files}/{name}'"));
    }
    println!("the samples are in {files} and {reports}");
}
