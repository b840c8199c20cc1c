use std::{
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
};

use super::*;

const DNS: &str = "--dns 192.0.2.1:53 --zone beacon.example";

fn dig(site: &Site, server: &str, query: &str) -> String {
    let output = site.host.sh(&format!("dig @{server} +time=10 {query}"));
    words(&output).join(" ")
}

#[test]
fn dig_gets_the_beacon_and_a_proper_answer_to_anything_else() {
    let site = Site::new("--period 10m");
    let _server = site.serve(DNS);
    let beacon = format!("index=1 beacon={}\"", site.generator.beacon(1));
    let soa = "AUTHORITY SECTION: beacon.example. 300 IN SOA ns.beacon.example.";
    for (query, expected) in [
        (
            "beacon.example TXT",
            &["NOERROR", "qr aa rd;", "beacon.example. 300 IN TXT", &beacon][..],
        ),
        ("BeAcOn.eXaMpLe TXT +noedns", &["BeAcOn.eXaMpLe. 300 IN TXT", "ADDITIONAL: 0", &beacon]),
        ("beacon.example TXT +dnssec +nord", &["qr aa;", "flags: do;", &beacon]),
        ("beacon.example TXT +tcp", &["(TCP)", &beacon]),
        ("beacon.example ANY", &[&beacon]),
        ("beacon.example SOA", &["ANSWER: 1", "IN SOA ns.beacon.example."]),
        ("beacon.example NS", &["IN NS ns.beacon.example."]),
        ("ns.beacon.example A", &["IN A 192.0.2.1"]),
        ("beacon.example A", &["NOERROR", "ANSWER: 0", soa]),
        ("other.beacon.example TXT", &["NXDOMAIN", "qr aa", soa]),
        ("a.header.beacon.example TXT", &["NXDOMAIN"]),
        ("header.beacon.example TXT +ignore +bufsize=4096", &["qr aa tc", "ANSWER: 0"]),
        ("header.beacon.example TXT", &["Truncated, retrying in TCP", "v=1 message=0122"]),
        ("example.org TXT", &["REFUSED", "qr rd;"]),
        ("notbeacon.example TXT", &["REFUSED"]),
        ("beacon.example CH TXT", &["REFUSED"]),
        ("beacon.example AXFR", &["Transfer failed"]),
        ("beacon.example TXT +opcode=status", &["NOTIMP"]),
        ("beacon.example TXT +edns=1 +noednsnegotiation", &["BADVERS", "ANSWER: 0"]),
        ("beacon.example TXT +header-only", &["FORMERR"]),
        // A client subnet option that is cut short.
        ("beacon.example TXT +ednsopt=8:00 +dnssec", &["FORMERR", "QUERY: 1", "flags: do;"]),
    ] {
        let output = dig(&site, "192.0.2.1", query);
        assert!(expected.iter().all(|text| output.contains(text)), "{query}: {output}");
    }
    assert_eq!(site.get(DNS), 1);
    let wrong_zone = "get --trust b/ca.crt --dns 192.0.2.1:53 --zone other.example --timeout 3s";
    site.fails(wrong_zone, 1, &["Refused", "check the zone's name"]);
}

#[test]
fn a_caching_resolver_serves_hosts_even_with_the_server_gone() {
    let site = Site::new("--period 10m");
    let server = site.serve(DNS);
    let options = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-facility=- \
                   --listen-address=127.0.0.1 --bind-interfaces --server=/beacon.example/192.0.2.1";
    // Before version 2.90, dnsmasq passes TXT records on but has no way to cache them.
    let can_cache = site.host.sh("dnsmasq --help").contains("--cache-rr");
    assert!(can_cache, "this test needs dnsmasq 2.90 or later");
    let resolver = site.host.spawn("dnsmasq", &words(&format!("{options} --cache-rr=TXT")));
    resolver.wait_for("using nameserver");

    let through_cache = "--dns 127.0.0.1:53 --zone beacon.example";
    assert_eq!(site.get(through_cache), 1);
    drop(server);
    assert_eq!(site.get(&format!("{through_cache} --package b/fingerprints.pkg")), 1);
    let cached = dig(&site, "127.0.0.1", "beacon.example TXT +noall +answer");
    assert!((200..=300).contains(&words(&cached)[1].parse::<u32>().unwrap()), "{cached}");
}

#[test]
fn the_server_warns_of_a_short_period_and_of_a_name_server_without_an_address() {
    let everywhere = "--dns 0.0.0.0:53 --zone beacon.example";
    for (period, options, expected) in [
        ("59s", DNS, [true, false]),
        ("59s", UNICAST, [false, false]),
        ("60s", everywhere, [false, true]),
        ("60s", &format!("{everywhere} --nameserver ns.example"), [false, false]),
    ] {
        let site = Site::new(&format!("--period {period} --span 1h"));
        let log = site.serve(options).log();
        let warnings = ["use a period of 60s or more", "ns.beacon.example has no address"];
        assert_eq!(warnings.map(|text| log.contains(text)), expected, "{options}: {log}");
    }
}

#[test]
fn a_name_server_that_the_zone_would_deny_is_refused() {
    let site = Site::new("--period 10m");
    let run = format!("run --dir b {DNS} --nameserver NS1.beacon.example");
    site.fails(&run, 1, &["ns1.beacon.example would have no address"]);
    site.serve(&format!("{DNS} --nameserver ns.beacon.example --nameserver ns.mybeacon.example"));
}

#[test]
fn servers_with_copies_of_one_folder_agree() {
    let site = Site::new("--period 10m");
    site.server.sh("cp -r b copy");
    let _first = site.serve(DNS);
    let run = "run --dir copy --dns 192.0.2.2:53 --zone beacon.example.";
    let second = site.host.spawn(BEACOND, &words(run));
    second.wait_for("serving from beacon");
    for name in ["", "header.", "certificate."] {
        let query = format!("{name}beacon.example TXT +short");
        let answer = dig(&site, "192.0.2.1", &query);
        assert!(answer.starts_with("\"v=1 "), "{answer}");
        assert_eq!(answer, dig(&site, "192.0.2.2", &query));
    }
}

#[test]
fn junk_and_idle_connections_keep_nobody_out() {
    let site = Site::new("--period 10m");
    let _server = site.serve(DNS);
    let idle = site.host.within(|| {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        let query = b"\x12\x34\0\0\0\x01\0\0\0\0\0\x01\x06beacon\x07example\0\0\x10\0\x01\
                      \0\0\x29\x04\xd0\0\0\0\0\0\0";
        for at in 0..query.len() {
            socket.send_to(&query[..at], "192.0.2.1:53").unwrap();
            for byte in [0, 1, 0x3f, 0x80, 0xc0, 0xff] {
                let mut mangled = *query;
                mangled[at] = byte;
                socket.send_to(&mangled, "192.0.2.1:53").unwrap();
            }
        }
        // Each connection has one query answered, so the server has accepted it before the next.
        [(); 150].map(|()| {
            let mut stream = TcpStream::connect("192.0.2.1:53").unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            stream.write_all(&[&[0, query.len() as u8][..], query].concat()).unwrap();
            let mut len = [0; 2];
            stream.read_exact(&mut len).unwrap();
            stream.read_exact(&mut vec![0; u16::from_be_bytes(len).into()]).unwrap();
            stream.set_nonblocking(true).unwrap();
            stream
        })
    });
    let open = idle.iter().filter(|stream| stream.peek(&mut [0]).is_err()).count();
    assert!(open <= 64 + 8, "{open}");
    assert_eq!(site.get(DNS), 1);
}
