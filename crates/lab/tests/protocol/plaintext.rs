//! Legacy hosts and the three modes.

use cll_lab::{
    contains,
    dhcp::{Kind, Message},
    ip, mac,
};
use cll_pki::Mac;
use cll_proto::{Legacy, Mode};

use crate::{ipv6::advertisement, *};

const PRINTER: u8 = 9;
const STRANGER: u8 = 7;

fn printer() -> Legacy {
    Legacy::new(ip(PRINTER).into(), mac(PRINTER))
}

fn remote(from: u8) -> Vec<u8> {
    packets::udp_as(from, ALICE, [198, 51, 100, 1].into(), 9, b"from afar")
}

/// Whether Alice puts `frame` on the wire as it is.
fn leaves_plain(sim: &mut Simulator, frame: &[u8]) -> bool {
    let before = sim.wire.len();
    sim.send(ALICE, frame);
    sim.run_for(4 * SECOND);
    sim.wire[before..].iter().any(|sent| sent.starts_with(frame))
}

#[test]
fn a_listed_pair_is_reached_in_plaintext_and_can_be_nothing_else() {
    let mut sim = connected(|spec| spec.config.legacy = vec![printer()]);
    for frame in [packets::arp_request(ALICE, PRINTER), packets::udp(ALICE, PRINTER, b"print")] {
        assert!(leaves_plain(&mut sim, &frame));
    }
    for frame in [packets::udp(PRINTER, ALICE, b"done"), packets::broadcast(PRINTER, b"here")] {
        assert!(gets_in(&mut sim, &frame, ALICE));
    }
    for frame in [
        packets::udp_as(PRINTER, ALICE, ip(BOB), 9, b"it's Bob"),
        packets::udp_as(STRANGER, ALICE, ip(PRINTER), 9, b"it's the printer"),
        packets::arp_reply(PRINTER, ALICE, (mac(PRINTER), ip(BOB))),
        packets::arp_reply(PRINTER, ALICE, (mac(STRANGER), ip(PRINTER))),
        packets::ethernet(mac(PRINTER), mac(ALICE), 0x88b5, b"something else"),
        packets::udp(STRANGER, ALICE, b"not listed"),
        Message::giving(Kind::Offer, ALICE, ALICE, 60).frame(PRINTER),
        remote(PRINTER),
        advertisement(PRINTER),
    ] {
        assert!(!gets_in(&mut sim, &frame, ALICE), "{frame:02x?}");
    }
    let for_bob = packets::datagram((mac(ALICE), ip(ALICE)), (mac(PRINTER), ip(BOB)), 9, b"secret");
    assert!(!leaves_plain(&mut sim, &for_bob));
    assert!(!leaves_plain(&mut sim, &packets::udp(ALICE, STRANGER, b"secret")));
}

#[test]
fn a_broadcast_reaches_legacy_hosts_too_and_the_others_once() {
    for mode in [Mode::Enforce, Mode::Mixed, Mode::Observe] {
        let mut sim = pair(|spec| (spec.config.legacy, spec.config.mode) = (vec![printer()], mode));
        assert!(leaves_plain(&mut sim, &packets::broadcast(ALICE, b"the first may come twice")));
        sim[BOB].received.clear();
        for _ in 0..2 {
            sim.send(ALICE, &packets::broadcast(ALICE, b"to all"));
            sim.run_for(10 * SECOND);
        }
        assert_eq!(sim[BOB].datagrams(), [b"to all"; 2], "{mode}");
    }
}

#[test]
fn a_legacy_gateway_forwards_and_cannot_pose_as_a_neighbour() {
    let mut gateway = printer();
    gateway.is_router = true;
    let mut sim = pair(|spec| spec.config.legacy = vec![gateway.clone()]);
    assert!(gets_in(&mut sim, &remote(PRINTER), ALICE));
    assert!(!gets_in(&mut sim, &packets::udp_as(PRINTER, ALICE, ip(BOB), 9, b"it's Bob"), ALICE));
    let via = |to| packets::datagram((mac(ALICE), ip(ALICE)), (mac(PRINTER), to), 9, b"hello");
    assert!(leaves_plain(&mut sim, &via([198, 51, 100, 1].into())));
    assert!(!leaves_plain(&mut sim, &via(ip(BOB))));
}

#[test]
fn a_legacy_dhcp_server_gives_addresses_that_peers_accept_within_its_pool() {
    let mut server = printer();
    server.dhcp_pool = Some("192.0.2.128/25".parse().unwrap());
    let specs = [Spec::new(ALICE), Spec::dhcp_client(130)];
    let mut sim = Simulator::new(
        1,
        specs.map(|spec| spec.with(|spec| spec.config.legacy = vec![server.clone()])),
    );
    let ack = |address, from| Message::giving(Kind::Ack, 130, address, 60).frame(from);
    assert!(!gets_in(&mut sim, &ack(130, PRINTER), 130), "it has not asked");
    sim.send(130, &Message::request(130, 130).frame(130));
    assert!(sim.wire.iter().any(|frame| is_plain(frame)));
    assert!(
        !gets_in(&mut sim, &ack(130, STRANGER), 130) && !gets_in(&mut sim, &ack(BOB, PRINTER), 130)
    );
    assert!(gets_in(&mut sim, &ack(130, PRINTER), 130));
    assert!(dhcp::reaches_alice(&mut sim, 130, 130));

    sim.reload(ALICE, |spec| spec.config.legacy.clear());
    assert!(!dhcp::reaches_alice(&mut sim, 130, 130) && !dhcp::reaches_alice(&mut sim, 130, 130));
}

#[test]
fn a_listed_device_gets_its_address_from_a_protected_server() {
    let mut sim = dhcp::office();
    sim.reload(dhcp::SERVER, |spec| spec.config.legacy = vec![printer()]);
    assert!(gets_in(&mut sim, &Message::request(PRINTER, PRINTER).frame(PRINTER), dhcp::SERVER));
    for forged in [Message::request(STRANGER, 140), Message::new(Kind::Release, PRINTER)] {
        assert!(!gets_in(&mut sim, &forged.frame(PRINTER), dhcp::SERVER));
    }
    let ack = Message::giving(Kind::Ack, PRINTER, PRINTER, 60).frame(dhcp::SERVER);
    sim.send(dhcp::SERVER, &ack);
    assert_eq!(sim.wire.last(), Some(&ack));
}

#[test]
fn a_client_that_gives_up_cll_is_served_if_it_is_listed_or_only_observed() {
    let (laptop, server) = (dhcp::LAPTOP, dhcp::SERVER);
    let listed = vec![Legacy::new(ip(laptop).into(), mac(laptop))];
    for (mode, legacy, is_served) in
        [(Mode::Enforce, listed, true), (Mode::Observe, vec![], true), (Mode::Mixed, vec![], false)]
    {
        let mut sim = dhcp::office();
        sim.reload(server, |spec| (spec.config.mode, spec.config.legacy) = (mode, legacy));
        assert!(dhcp::leases(&mut sim, laptop, laptop, 600));
        let request = Message::request(laptop, laptop).frame(laptop);
        assert!(!gets_in(&mut sim, &request, server), "it is the sealed one's copy");
        sim.run_for(2 * SECOND);
        assert_eq!(gets_in(&mut sim, &request, server), is_served, "{mode}");
        let ack = Message::giving(Kind::Ack, laptop, laptop, 600).frame(server);
        sim.send(server, &ack);
        assert_eq!(sim.wire.contains(&ack), is_served, "{mode}");
    }
}

#[test]
fn a_legacy_dhcp_server_takes_over_a_signed_lease_only_if_no_other_answers() {
    let (laptop, mut sim, mut server) = (dhcp::LAPTOP, dhcp::office(), printer());
    server.dhcp_pool = Some("192.0.2.128/25".parse().unwrap());
    let ack = Message::giving(Kind::Ack, laptop, laptop, 600).frame(PRINTER);
    sim.reload(laptop, |spec| spec.config.legacy = vec![server.clone()]);
    assert!(dhcp::leases(&mut sim, laptop, laptop, 60) && gets_in(&mut sim, &ack, laptop));
    assert!(dhcp::reaches_alice(&mut sim, laptop, laptop), "she takes only signed leases");

    sim.reload(ALICE, |spec| spec.config.legacy = vec![server.clone()]);
    sim.send(laptop, &Message::request(laptop, laptop).frame(laptop));
    assert!(gets_in(&mut sim, &ack, laptop));
    for _ in 0..2 {
        sim.run_for(40 * SECOND);
        assert!(dhcp::reaches_alice(&mut sim, laptop, laptop));
    }
}

#[test]
fn mixed_speaks_plaintext_to_strangers_and_cll_to_those_that_can() {
    let mut sim = connected(|spec| spec.config.mode = Mode::Mixed);
    assert_traffic_flows(&mut sim);
    assert!(!sim.wire.iter().any(|frame| is_plain(frame)));

    assert!(leaves_plain(&mut sim, &packets::arp_request(ALICE, STRANGER)));
    assert!(leaves_plain(&mut sim, &packets::udp(ALICE, 8, b"to a fixed neighbour")));
    assert!(gets_in(
        &mut sim,
        &packets::arp_reply(STRANGER, ALICE, (mac(STRANGER), ip(STRANGER))),
        ALICE
    ));
    sim.send(ALICE, &packets::udp(ALICE, STRANGER, b"at once"));
    assert!(contains(sim.wire.last().unwrap(), b"at once"));
    assert!(gets_in(&mut sim, &remote(STRANGER), ALICE));

    let stranger = sim[ALICE].endpoint.plaintext_neighbours().next().unwrap();
    assert_eq!(
        (stranger.mac, &stranger.addresses[..], stranger.is_router),
        (mac(STRANGER), &[ip(STRANGER).into()][..], true)
    );
}

#[test]
fn mixed_never_downgrades_a_host_that_has_shown_a_certificate() {
    let mut sim = connected(|spec| spec.config.mode = Mode::Mixed);
    sim.close(BOB);
    sim.block(|_| true);
    for _ in 0..2 {
        for frame in [
            packets::udp(BOB, ALICE, b"it's Bob"),
            packets::udp_as(BOB, ALICE, ip(STRANGER), 9, b"it's Bob's MAC"),
            packets::udp_as(STRANGER, ALICE, ip(BOB), 9, b"it's Bob's address"),
            packets::arp_reply(STRANGER, ALICE, (mac(STRANGER), ip(BOB))),
            packets::ipv6(STRANGER, ALICE, packets::link_local(BOB), 59, &[]),
        ] {
            assert!(!gets_in(&mut sim, &frame, ALICE), "{frame:02x?}");
        }
        let diverted =
            packets::datagram((mac(ALICE), ip(ALICE)), (mac(STRANGER), ip(BOB)), 9, b"secret");
        for frame in
            [packets::arp_request(ALICE, BOB), packets::udp(ALICE, BOB, b"secret"), diverted]
        {
            assert!(!leaves_plain(&mut sim, &frame), "{frame:02x?}");
        }
        sim.restart_from_memory(ALICE);
    }
}

#[test]
fn mixed_guards_the_address_that_a_peer_has_from_a_plain_server() {
    let specs = [Spec::new(ALICE), Spec::dhcp_client(130)];
    let mut sim = Simulator::new(1, specs.map(|spec| spec.with(|it| it.config.mode = Mode::Mixed)));
    sim.send(130, &Message::request(130, 130).frame(130));
    assert!(gets_in(&mut sim, &Message::giving(Kind::Ack, 130, 130, 60).frame(PRINTER), 130));
    assert!(dhcp::reaches_alice(&mut sim, 130, 130));
    let posing = packets::arp_reply(STRANGER, ALICE, (mac(STRANGER), ip(130)));
    assert!(!gets_in(&mut sim, &posing, ALICE));
    sim.close(130);
    sim.run_for(SECOND);
    assert!(gets_in(&mut sim, &posing, ALICE), "the server may have given it to another");
}

#[test]
fn mixed_moves_to_cll_when_a_stranger_does() {
    for announces in [true, false] {
        let mut sim = pair(|spec| spec.config.mode = Mode::Mixed);
        assert!(gets_in(&mut sim, &packets::udp(BOB, ALICE, b"before Bob had CLL"), ALICE));
        match announces {
            true => sim.call(BOB, |endpoint, now| endpoint.announce(now)),
            false => sim.send(ALICE, &packets::arp_request(ALICE, BOB)),
        }
        sim.run_for(SECOND);
        assert!(!leaves_plain(&mut sim, &packets::udp(ALICE, BOB, b"secret")));
        assert_eq!(
            (sim[BOB].datagrams().len(), sim[ALICE].endpoint.plaintext_neighbours().count()),
            (1, 0)
        );
    }
}

#[test]
fn mixed_takes_no_plain_advertisement_or_offer_once_it_knows_the_real_thing() {
    let mut sim = dhcp::office();
    sim.reload(dhcp::LAPTOP, |spec| spec.config.mode = Mode::Mixed);
    let is_gullible = |sim: &mut Simulator| {
        sim.send(dhcp::LAPTOP, &Message::new(Kind::Discover, dhcp::LAPTOP).frame(dhcp::LAPTOP));
        let offer = Message::giving(Kind::Offer, dhcp::LAPTOP, 50, 60).frame(STRANGER);
        [offer, advertisement(STRANGER)].map(|frame| gets_in(sim, &frame, dhcp::LAPTOP))
    };
    assert_eq!(is_gullible(&mut sim), [true; 2]);
    assert!(dhcp::leases(&mut sim, dhcp::LAPTOP, dhcp::LAPTOP, 600));
    sim.send(dhcp::SERVER, &advertisement(dhcp::SERVER));
    sim.run_for(SECOND);
    assert_eq!(is_gullible(&mut sim), [false; 2]);
}

#[test]
fn observe_passes_everything_and_counts_what_enforce_would_drop() {
    let mut sim = connected(|spec| spec.config.mode = Mode::Observe);
    for frame in [
        packets::udp(STRANGER, ALICE, b"hello"),
        packets::udp(BOB, ALICE, b"it's Bob"),
        advertisement(STRANGER),
    ] {
        assert!(gets_in(&mut sim, &frame, ALICE));
    }
    assert!(arrives(&mut sim, &packets::udp_as(BOB, ALICE, ip(3), 9, b"forged"), ALICE, MS));
    assert!(leaves_plain(&mut sim, &packets::udp(8, STRANGER, b"from a guest")));
    let reasons = [DropReason::NotCll, DropReason::SpoofedAddress, DropReason::ForeignSource];
    assert_eq!(reasons.map(|reason| sim[ALICE].endpoint.tolerated().get(reason)), [3, 1, 1]);
    assert_eq!(sim[ALICE].all_dropped(), 0);
    assert_eq!(sim[ALICE].endpoint.foreign_sources().collect::<Vec<_>>(), [mac(8)]);
}

#[test]
fn made_up_macs_fill_a_bounded_table_and_push_out_no_real_neighbour() {
    let mut sim = pair(|spec| spec.config.mode = Mode::Mixed);
    (0..3).for_each(|_| sim.inject(&packets::udp(STRANGER, ALICE, b"hello")));
    for n in 1..5000u16 {
        let mut frame = packets::udp(8, ALICE, b"hello");
        frame[7..9].copy_from_slice(&n.to_be_bytes());
        gets_in(&mut sim, &frame, ALICE);
    }
    assert_eq!(sim[ALICE].endpoint.plaintext_neighbours().count(), 1024);
    assert!(
        sim[ALICE].endpoint.plaintext_neighbours().any(|stranger| stranger.mac == mac(STRANGER))
    );
}

#[test]
fn a_listed_ethertype_passes_and_ip_cannot_be_listed() {
    let mut sim = pair(|spec| spec.config.pass_ethertypes = vec![0x88cc]);
    let lldp = |from, ethertype| {
        packets::ethernet(mac(from), Mac([1, 0x80, 0xc2, 0, 0, 0xe]), ethertype, &[0; 46])
    };
    assert!(
        gets_in(&mut sim, &lldp(STRANGER, 0x88cc), ALICE)
            && leaves_plain(&mut sim, &lldp(ALICE, 0x88cc))
    );
    assert!(
        !gets_in(&mut sim, &lldp(STRANGER, 0x888e), ALICE)
            && !leaves_plain(&mut sim, &lldp(ALICE, 0x888e))
    );
    for ethertype in [0x0800, 0x0806, 0x86dd, 0x8100, 0x07d0, 0x0040] {
        let spec = Spec::new(ALICE).with(|spec| spec.config.pass_ethertypes = vec![ethertype]);
        assert!(
            sim.call(ALICE, |endpoint, now| endpoint.reconfigure(
                now,
                spec.config.clone(),
                spec.credentials()
            ))
            .is_err()
        );
    }
}

#[test]
fn a_forged_mask_puts_neither_the_pool_nor_a_met_host_behind_the_gateway() {
    let (laptop, mut gateway) = (dhcp::LAPTOP, printer());
    (gateway.is_router, gateway.dhcp_pool) = (true, "192.0.2.128/25".parse().ok());
    let specs = [Spec::new(BOB), Spec::dhcp_client(laptop)];
    let mut sim = Simulator::new(
        1,
        specs.map(|spec| spec.with(|it| it.config.legacy = vec![gateway.clone()])),
    );
    assert!(arrives(&mut sim, &packets::broadcast(BOB, b"hello"), laptop, SECOND));
    sim.send(laptop, &Message::request(laptop, laptop).frame(laptop));
    let narrow = Message { given: ip(laptop), ..Message::new(Kind::Ack, laptop) }
        .with_option(1, &[255, 255, 255, 192]);
    assert!(gets_in(&mut sim, &narrow.frame(PRINTER), laptop));

    for (address, is_remote) in
        [([198, 51, 100, 1].into(), true), (ip(200), false), (ip(BOB), false)]
    {
        let posing = packets::udp_as(PRINTER, laptop, address, 9, b"hello");
        let diverted =
            packets::datagram((mac(laptop), ip(laptop)), (mac(PRINTER), address), 9, &[7; 20]);
        sim.send(laptop, &diverted);
        let passed = [sim.wire.contains(&diverted), gets_in(&mut sim, &posing, laptop)];
        assert_eq!(passed, [is_remote; 2], "{address}");
    }
}

#[test]
fn a_switchs_membership_queries_pass_beside_legacy_hosts_and_nothing_else_does() {
    let query = |ethertype, packet: &str| {
        let group = cll_pki::Mac([1, 0, 0x5e, 0, 0, 1]);
        packets::ethernet(mac(99), group, ethertype, &hex::decode(packet).unwrap())
    };
    let igmp = query(0x0800, "46c00020000040000102041700000000e0000001940400001164ee9b00000000");
    let mld = query(
        0x86dd,
        "6000000000200001fe800000000000000000000000000099ff020000000000000000000000000001\
         3a00050200000000820000002710000000000000000000000000000000000000",
    );
    let listing = |spec: &mut Spec| spec.config.legacy = vec![Legacy::new(ip(9).into(), mac(9))];
    for (frame, protocol_at, type_at) in [(igmp, 23, 38), (mld, 54, 62)] {
        assert!(!gets_in(&mut pair(|_| {}), &frame, BOB));
        let mut sim = pair(listing);
        for at in [protocol_at, type_at] {
            let mut other = frame.clone();
            other[at] ^= 4;
            assert!(!gets_in(&mut sim, &other, BOB));
        }
        assert!((20..25).contains(&(0..100).filter(|_| gets_in(&mut sim, &frame, BOB)).count()));
    }
}
