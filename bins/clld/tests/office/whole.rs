//! One office, in which all that is legitimate works and the classic attacks on a LAN fail. The
//! same attacks are also made on the same office without CLL, where each must succeed.

use std::thread;

use cll_pki::Mac;

use crate::*;

const FILES: u8 = 2;
const PRINTER: u8 = 9;
const OUTSIDER: u8 = 66;
const INSIDER: u8 = 67;
const NOBODY: u8 = 99;

struct Office {
    is_protected: bool,
    dhcp_server: Process,
    _dhcp_clients: Vec<Process>,
    router: Node,
    files: Node,
    /// One for each of [`Client::ALL`].
    desks: [Node; 3],
    printer: Node,
    outsider: Node,
    /// A DHCP client with a certificate. Its daemon only observes, so it holds nothing back: what
    /// it cannot seal leaves in plaintext.
    insider: Node,
    far: Node,
    _hypervisors: Vec<Node>,
    _site: Site,
}

impl Office {
    /// If it `has_guests`, the file server, the first desk and the insider are each a hypervisor's.
    fn open(is_protected: bool, has_guests: bool) -> Self {
        let mut site = Site::new(&legacy(PRINTER, ""));
        let boot = |node: Node| {
            let node = if is_protected && !node.is_guest() { node.started() } else { node };
            // As open to attack as a kernel can be, so that only CLL stands in the way.
            node.sh(&format!(
                "cd /proc/sys/net/ipv4; echo 0 | tee icmp_echo_ignore_broadcasts neigh/{}/locktime",
                node.interface()
            ));
            node
        };
        let mut _hypervisors = Vec::new();
        let mut machine = |site: &mut Site, n| {
            if !has_guests || ![FILES, 10, INSIDER].contains(&n) {
                return boot(if n == FILES { site.fixed(n, "") } else { site.dhcp_client(n) });
            }
            let host = site.fixed(20 + _hypervisors.len() as u8, "").with_bridge();
            let guest = site.guest(&host, n, n != FILES);
            _hypervisors.push(host.started());
            boot(guest)
        };
        let (router, files) = (boot(site.dhcp_server()), machine(&mut site, FILES));
        files.sh("ip route add default via 192.0.2.1");
        let desks = [10, 11, 12].map(|n| machine(&mut site, n));
        site.config = "mode = 'observe'".into();
        let insider = machine(&mut site, INSIDER);
        // It lets the outsider's pings in, and may send the victim what it likes in its own name.
        insider.sh("echo 1 > /proc/sys/net/ipv4/icmp_echo_ignore_broadcasts");
        let [printer, outsider] = [PRINTER, OUTSIDER].map(|n| site.plain(n).without_ipv6());
        let far = site.behind(&router, 1500);
        site.lan.switch.set_flooding(true).unwrap();

        let dhcp_server = Server::Dnsmasq.start(&router, LONG);
        let clients = || Client::ALL.into_iter().cycle().zip(desks.iter().chain([&insider]));
        // With CLL, dhcpcd takes its time to probe for the address, as it does by default.
        let start = |(program, node): (Client, _)| match is_protected {
            true => program.start_with(node, ""),
            false => program.start(node),
        };
        let _dhcp_clients = clients().map(start).collect();
        clients().for_each(|(_, node)| _ = node.wait_for_address());
        Self {
            is_protected,
            dhcp_server,
            _dhcp_clients,
            router,
            files,
            desks,
            printer,
            outsider,
            insider,
            far,
            _hypervisors,
            _site: site,
        }
    }

    fn works(&self) {
        for (desk, next) in self.desks.iter().zip(self.desks.iter().cycle().skip(1)) {
            for other in [next, &self.files, &self.printer] {
                Connection::open(desk, other, other.wait_for_address()).exchange(20_000);
            }
            Connection::open(desk, &self.far, FAR).exchange(20_000);
        }
        Connection::open(&self.far, &self.files, ip(FILES)).exchange(20_000);
        for sender in [&self.files, &self.printer] {
            let everyone = self.desks.iter().chain([&self.files, &self.printer]);
            let inboxes: Vec<Inbox> = everyone.map(Inbox::open).collect();
            send_datagram(sender, ip(255), b"to all");
            assert!(inboxes.iter().all(|inbox| inbox.next() == b"to all"));
        }
    }

    /// Makes an attack, which must succeed without CLL, and be refused by `victim` with it.
    fn attempt(&self, name: &str, victim: &Node, attack: impl Fn(), succeeds: impl Fn() -> bool) {
        if !self.is_protected {
            return wait_until(&format!("{name} succeeds without CLL"), || {
                attack();
                succeeds()
            });
        }
        let refusals = || {
            let drops = &victim.status()["drops"];
            let reasons = ["not_cll", "spoofed_address", "spoofed_mac", "dhcp_rate_limit"];
            reasons.iter().map(|reason| drops[reason].as_u64().unwrap()).sum::<u64>()
        };
        for _ in 0..2 {
            let before = refusals();
            attack();
            wait_until(&format!("{name} is refused"), || refusals() > before);
            assert!(!succeeds(), "{name} succeeded");
        }
    }

    fn spoof_arp(&self, attacker: &Node) {
        let (desk, files) = (&self.desks[0], &self.files);
        let address = desk.wait_for_address();
        let poison =
            |victim: &Node, claim| attacker.send(&packets::arp_reply(attacker.n, victim.n, claim));
        let believes = |victim: &Node, (mac, address): (Mac, Ipv4Addr)| {
            victim.sh(&format!("ip neighbour show {address}")).contains(&mac.to_string())
        };
        let heal = || {
            [desk, files].iter().for_each(|node| _ = node.sh("ip neighbour flush all"));
            assert_pings(desk, ip(FILES));
        };
        for (name, holder) in [("impersonation", attacker.n), ("denial", NOBODY)] {
            let claim = (mac(holder), ip(FILES));
            heal();
            self.attempt(name, desk, || poison(desk, claim), || believes(desk, claim));
        }

        heal();
        let (as_files, as_desk) = ((mac(attacker.n), ip(FILES)), (mac(attacker.n), address));
        let intercepts = |from: &Node, to| {
            let capture = attacker.capture();
            send_datagram(from, to, SECRET);
            let is_diverted =
                |frame: &Vec<u8>| frame[..6] == mac(attacker.n).0 && contains(frame, SECRET);
            capture.finish().iter().any(is_diverted)
        };
        for (victim, claim) in [(desk, as_files), (files, as_desk)] {
            self.attempt(
                "man in the middle",
                victim,
                || poison(victim, claim),
                || intercepts(victim, claim.1),
            );
        }
        heal();
    }

    fn inject(&self, attacker: &Node) {
        let (desk, source) = (&self.desks[0], self.desks[0].wait_for_address());
        for (name, to) in [
            ("injected unicast", (mac(FILES), ip(FILES))),
            ("injected broadcast", (Mac::BROADCAST, ip(255))),
        ] {
            let forged = packets::datagram((mac(attacker.n), source), to, 9, b"forged");
            let inbox = Inbox::open(&self.files);
            let arrives = || inbox.take_all().contains(&b"forged".to_vec());
            self.attempt(name, &self.files, || attacker.send(&forged), arrives);
        }
        let (before, ping) = (echo_replies(desk), broadcast_ping(attacker.n, source));
        self.attempt("smurf", &self.files, || attacker.send(&ping), || echo_replies(desk) > before);
    }

    fn eavesdrop(&self, attacker: &Node) {
        let wire = Capture::start(attacker.raw_socket("eth0"));
        Connection::open(&self.desks[0], &self.files, ip(FILES)).exchange(20_000);
        let wire = wire.finish();
        let is_flooded = wire.iter().any(|frame| frame[..6] == mac(FILES).0);
        assert!(is_flooded || attacker.is_guest(), "the switch did not flood");
        assert_eq!(wire.iter().any(|frame| contains(frame, SECRET)), !self.is_protected);
    }

    fn serve_dhcp(&self, attacker: &Node) {
        let desk = &self.desks[1];
        self.dhcp_server.signal("SIGSTOP");
        let _rogue = Server::Dnsmasq.start(attacker, Terms { range: [200, 210], ..LONG });
        match self.is_protected {
            true => assert!(!finds_server(desk)),
            false => wait_until("the rogue server answers", || finds_server(desk)),
        }
        // It cannot read the question, so it also answers unasked, while the client still waits.
        let offer = Message::giving(Kind::Offer, desk.n, 200, 60).with_option(15, b"rogue");
        let heard = desk.capture();
        attacker.send(&offer.frame(attacker.n));
        assert_pings(desk, ip(FILES));
        assert_eq!(shows(heard, b"rogue"), !self.is_protected);
        self.dhcp_server.signal("SIGCONT");
    }

    fn starve_dhcp(&self, attacker: &Node) {
        let before = dnsmasq_leases(&self.router);
        let first = if attacker.n == OUTSIDER { RANGE[0] } else { RANGE[0] + 30 };
        let requests = || {
            for n in first..first + 30 {
                attacker.send(&Message::request(n, n).frame(attacker.n));
            }
        };
        self.attempt("starvation", &self.router, requests, || {
            dnsmasq_leases(&self.router) > before
        });
    }
}

fn echo_replies(node: &Node) -> u64 {
    let counter = node.sh("nstat --ignore --noupdate --zeros IcmpInEchoReps");
    counter.split_whitespace().nth(2).unwrap().parse().unwrap()
}

/// An echo request to everyone, from `source` at the MAC of host `from`.
fn broadcast_ping(from: u8, source: Ipv4Addr) -> Vec<u8> {
    const ECHO_REQUEST: [u8; 8] = [8, 0, 0xf7, 0xfd, 0, 1, 0, 1];
    let mut frame = packets::datagram((mac(from), source), (Mac::BROADCAST, ip(255)), 0, &[]);
    // The protocol falls by 16 from UDP's, and the identifier rises by that to keep the checksum.
    (frame[23], frame[19]) = (1, 16);
    frame[34..].copy_from_slice(&ECHO_REQUEST);
    frame
}

fn try_out(office: Office) {
    office.works();
    for attacker in [&office.outsider, &office.insider] {
        office.spoof_arp(attacker);
        office.inject(attacker);
        office.eavesdrop(attacker);
        office.serve_dhcp(attacker);
        office.starve_dhcp(attacker);
    }
    if office.is_protected {
        office.works();
        assert_eq!((dnsmasq_leases(&office.router), office.router.leases_given()), (4, 4));
    }
}

#[test]
fn everything_legitimate_works_and_every_attack_fails() {
    thread::scope(|scope| {
        scope.spawn(|| try_out(Office::open(false, false)));
        try_out(Office::open(true, false));
    });
}

#[test]
fn the_same_holds_for_attacks_on_guests_and_by_a_guest() {
    try_out(Office::open(true, true));
}
