//! DHCP and lease certificates. The tests play the stacks of client and server.

use std::net::Ipv4Addr;

use cll_lab::{
    contains,
    dhcp::{Kind, Message},
    ip, mac,
    sim::Dhcp,
};
use cll_proto::Legacy;

use crate::*;

pub(crate) const SERVER: u8 = 254;
/// It leases the address of its own number, so that the helpers for fixed addresses fit.
pub(crate) const LAPTOP: u8 = 130;
const OTHER: u8 = 131;
pub(crate) const FROM_CLIENT: u8 = 13;
const FROM_SERVER: u8 = 14;

pub(crate) fn office() -> Simulator {
    let server = Spec::router(SERVER).with(|spec| {
        (spec.dhcp, spec.template.addresses) = (Some(Dhcp::Server(0)), vec![ip(100).into()]);
    });
    Simulator::new(
        1,
        [server, Spec::new(ALICE), Spec::dhcp_client(LAPTOP), Spec::dhcp_client(OTHER)],
    )
}

/// Whether the message reaches the stack of host `to`.
fn passes(sim: &mut Simulator, from: u8, message: &Message, to: u8) -> bool {
    let before = sim[to].received.len();
    sim.send(from, &message.frame(from));
    sim.run_for(10 * MS);
    sim[to].received.len() > before
}

/// Whether `client` gets the address of host `address`, from a server that is willing.
pub(crate) fn leases(sim: &mut Simulator, client: u8, address: u8, seconds: u32) -> bool {
    passes(sim, client, &Message::request(client, address), SERVER)
        && passes(sim, SERVER, &Message::giving(Kind::Ack, client, address, seconds), client)
}

/// Whether `client` takes each of the replies that carry options and no lease.
pub(crate) fn configures(sim: &mut Simulator, client: u8) -> [bool; 2] {
    let offer = Message::giving(Kind::Offer, client, client, 60);
    [(Kind::Discover, offer), (Kind::Inform, Message::new(Kind::Ack, client))].map(
        |(ask, reply)| {
            passes(sim, client, &Message::new(ask, client), SERVER)
                && passes(sim, SERVER, &reply, client)
        },
    )
}

pub(crate) fn reaches_alice(sim: &mut Simulator, from: u8, address: u8) -> bool {
    arrives(sim, &packets::udp_as(from, ALICE, ip(address), 9, b"hello"), ALICE, SECOND)
}

#[test]
fn a_lease_lets_a_client_use_that_address_and_no_other() {
    let mut sim = office();
    assert!(!reaches_alice(&mut sim, LAPTOP, LAPTOP));
    let discover = Message::new(Kind::Discover, LAPTOP).with_option(12, b"my hostname");
    assert!(passes(&mut sim, LAPTOP, &discover, SERVER));
    assert!(passes(&mut sim, SERVER, &Message::giving(Kind::Offer, LAPTOP, LAPTOP, 60), LAPTOP));
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 60));

    assert!(reaches_alice(&mut sim, LAPTOP, LAPTOP) && !reaches_alice(&mut sim, LAPTOP, OTHER));
    sim.restart(ALICE);
    sim.connect(ALICE, LAPTOP);
    assert_eq!(sim[ALICE].received.len(), 1, "it answers for the address");
    assert!(sim.wire.iter().all(|frame| !is_plain(frame) && !contains(frame, b"my hostname")));
    assert!(sim[OTHER].received.is_empty());
}

#[test]
fn a_client_learns_the_network_so_that_its_router_can_forward_but_not_pose() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600));
    for _ in 0..2 {
        let from = |source| packets::udp_as(SERVER, LAPTOP, source, 9, b"hello");
        sim.send(SERVER, &from(ip(100)));
        sim.run_for(SECOND);
        assert!(arrives(&mut sim, &from([198, 51, 100, 1].into()), LAPTOP, SECOND));
        assert_refused(&mut sim, &from(ip(7)), LAPTOP, DropReason::SpoofedAddress);
        sim.restart_from_memory(LAPTOP);
    }
}

#[test]
fn renewing_loses_no_frame_and_not_renewing_ends_the_address() {
    let mut sim = office();
    for second in 0..40 {
        if second % 5 == 0 {
            assert!(leases(&mut sim, LAPTOP, LAPTOP, 10));
        }
        assert!(reaches_alice(&mut sim, LAPTOP, LAPTOP), "after {second} s");
    }
    sim.run_for(6 * SECOND);
    assert!(!reaches_alice(&mut sim, LAPTOP, LAPTOP) && !reaches_alice(&mut sim, LAPTOP, LAPTOP));
    assert!(sim[ALICE].dropped(DropReason::LeaseExpired) > 0);
    assert!(leases(&mut sim, OTHER, LAPTOP, 10), "the address is free again");
}

#[test]
fn a_lease_ends_with_the_base_certificate() {
    let mut sim = office();
    sim[LAPTOP].spec.valid_for = 100 * SECOND;
    sim.restart(LAPTOP);
    assert!(leases(&mut sim, LAPTOP, LAPTOP, u32::MAX));
    sim.run_for(101 * SECOND);
    assert!(!leases(&mut sim, LAPTOP, LAPTOP, 60));
    assert_eq!(sim[SERVER].dropped(DropReason::CertificateExpired), 1);
    assert!(leases(&mut sim, OTHER, LAPTOP, 60));
}

#[test]
fn leases_survive_a_crash_of_either_side_and_no_address_has_two() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600));
    [LAPTOP, SERVER].into_iter().for_each(|n| sim.restart_from_memory(n));
    assert!(reaches_alice(&mut sim, LAPTOP, LAPTOP));
    assert!(!leases(&mut sim, OTHER, LAPTOP, 600));
    assert_eq!(sim[SERVER].dropped(DropReason::AddressInUse), 1);
    assert!(!reaches_alice(&mut sim, OTHER, LAPTOP));
}

#[test]
fn a_damaged_memory_is_refused_whole() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600));
    let memory = sim[LAPTOP].memory.clone().unwrap();
    sim.restart(LAPTOP);
    for at in 0..memory.len() {
        let mut flipped = memory.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &memory[..at]] {
            assert!(sim.call(LAPTOP, |endpoint, now| endpoint.restore(now, damaged)).is_err());
        }
    }
    assert_eq!(sim[LAPTOP].endpoint.leased_address(), None);
}

#[test]
fn a_rogue_server_gets_no_client() {
    let rogue = Spec::new(MALLORY).with(|spec| spec.dhcp = Some(Dhcp::Server(1)));
    let mut sim = Simulator::new(1, [rogue, Spec::dhcp_client(LAPTOP)]);
    assert!(!passes(&mut sim, LAPTOP, &Message::new(Kind::Discover, LAPTOP), MALLORY));
    let offer = Message::giving(Kind::Offer, LAPTOP, LAPTOP, 60);
    assert!(!passes(&mut sim, MALLORY, &offer, LAPTOP));
    assert!(!gets_in(&mut sim, &offer.frame(7), LAPTOP));
}

#[test]
fn a_server_that_has_the_master_key_but_no_trusted_certificate_leases_nothing() {
    let mut sim = office();
    sim[SERVER].spec.authority = 1;
    sim.restart(SERVER);
    assert!(!leases(&mut sim, LAPTOP, LAPTOP, 60));
    assert_eq!(sim[LAPTOP].dropped(DropReason::BadLease), 1);
    assert!(!configures(&mut sim, LAPTOP).contains(&true));
}

#[test]
fn an_ack_without_an_address_must_answer_an_inform() {
    let mut sim = office();
    assert!(passes(&mut sim, LAPTOP, &Message::request(LAPTOP, LAPTOP), SERVER));
    assert!(!passes(&mut sim, SERVER, &Message::new(Kind::Ack, LAPTOP), LAPTOP));
    assert_eq!(configures(&mut sim, LAPTOP), [true; 2]);
}

#[test]
fn an_address_outside_the_pool_is_not_given() {
    let mut sim = office();
    assert!(!leases(&mut sim, LAPTOP, ALICE, 60));
    assert_eq!(sim[SERVER].dropped(DropReason::OutsidePool), 1);
}

#[test]
fn a_client_is_one_client_whatever_it_says() {
    let mut sim = office();
    let with_id = Message::new(Kind::Discover, LAPTOP)
        .with_option(61, b"one of many")
        .with_option(12, b"kept");
    assert!(passes(&mut sim, LAPTOP, &with_id, SERVER));
    assert!(!contains(&sim[SERVER].received[0], b"one of many"));
    assert!(contains(&sim[SERVER].received[0], b"kept"));

    assert!(leases(&mut sim, OTHER, OTHER, 600) && leases(&mut sim, LAPTOP, LAPTOP, 600));
    let renewing_anothers = Message { held: ip(OTHER), ..Message::new(Kind::Request, LAPTOP) };
    for (message, reason) in [
        (Message::new(Kind::Discover, 7), DropReason::SpoofedMac),
        (Message::request(LAPTOP, 140), DropReason::DhcpSecondAddress),
        (renewing_anothers, DropReason::AddressInUse),
    ] {
        assert!(!passes(&mut sim, LAPTOP, &message, SERVER));
        assert_eq!(sim[SERVER].dropped(reason), 1, "{reason}");
    }
    assert!(!gets_in(&mut sim, &Message::new(Kind::Discover, 7).frame(7), SERVER));
}

#[test]
fn the_server_can_move_a_client_but_no_client_holds_three_addresses() {
    let mut sim = office();
    let moves = |sim: &mut Simulator, address| {
        passes(sim, LAPTOP, &Message::new(Kind::Discover, LAPTOP), SERVER)
            && passes(sim, SERVER, &Message::giving(Kind::Offer, LAPTOP, address, 600), LAPTOP)
            && leases(sim, LAPTOP, address, 600)
    };
    assert_eq!([140, 141, 142].map(|address| moves(&mut sim, address)), [true, true, false]);
}

#[test]
fn a_release_a_decline_and_a_relayed_request_are_dropped_by_name() {
    let mut sim = office();
    let relayed = Message { relay: ip(7), ..Message::new(Kind::Discover, LAPTOP) };
    for message in
        [Message::new(Kind::Release, LAPTOP), Message::new(Kind::Decline, LAPTOP), relayed]
    {
        assert!(!passes(&mut sim, LAPTOP, &message, SERVER));
    }
    assert_eq!(
        [DropReason::DhcpRelease, DropReason::DhcpRelayed]
            .map(|reason| sim[LAPTOP].dropped(reason)),
        [2, 1]
    );
}

#[test]
fn each_client_has_a_rate_limit_of_its_own() {
    let mut sim = office();
    let discover =
        |sim: &mut Simulator, n| passes(sim, n, &Message::new(Kind::Discover, n), SERVER);
    assert_eq!((0..500).filter(|_| discover(&mut sim, LAPTOP)).count(), 10 + 4);
    assert!(discover(&mut sim, OTHER));
}

#[test]
fn replayed_and_altered_messages_do_nothing() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600));
    let recording = sim.wire.clone();
    for restarts in [false, true] {
        if restarts {
            [LAPTOP, SERVER].into_iter().for_each(|n| sim.restart(n));
        }
        for _ in 0..100 {
            assert!(
                !gets_in(&mut sim, &recording[0], SERVER)
                    && !gets_in(&mut sim, &recording[1], LAPTOP)
            );
        }
    }

    sim.block(|_| true);
    let ack = Message::giving(Kind::Ack, LAPTOP, LAPTOP, 600);
    for (from, message, kind, to) in [
        (LAPTOP, Message::request(LAPTOP, LAPTOP), FROM_CLIENT, SERVER),
        (SERVER, ack, FROM_SERVER, LAPTOP),
    ] {
        passes(&mut sim, from, &message, to);
        let genuine = sent(&sim, kind).pop().unwrap();
        for at in 0..genuine.len() {
            let mut changed = genuine.clone();
            changed[at] ^= 1;
            assert!(!gets_in(&mut sim, &changed, to), "byte {at}");
        }
        assert!(gets_in(&mut sim, &genuine, to));
    }
}

#[test]
fn a_client_with_a_wrong_clock_gets_a_lease_and_reaches_a_time_server() {
    for (ahead, behind) in [(5 * 3600, 0), (0, 1_800_000_000), (0, 60)] {
        let mut sim = office();
        (sim[LAPTOP].spec.clock_ahead, sim[LAPTOP].spec.clock_behind) =
            (ahead * SECOND, behind * SECOND);
        sim.restart(LAPTOP);
        assert!(leases(&mut sim, LAPTOP, LAPTOP, 600) && reaches_alice(&mut sim, LAPTOP, LAPTOP));
    }
}

#[test]
fn a_server_cannot_turn_the_clock_back_to_when_its_certificate_was_good() {
    let (mut sim, day) = (office(), 86_400 * SECOND);
    sim.suspend_for(3 * day);
    (sim[SERVER].spec.valid_for, sim[SERVER].spec.clock_behind) = (day, 3 * day);
    sim[LAPTOP].spec.issued_after = 3 * day;
    [LAPTOP, SERVER].into_iter().for_each(|n| sim.restart(n));
    assert!(!leases(&mut sim, LAPTOP, LAPTOP, 600));
    assert_eq!(sim[LAPTOP].dropped(DropReason::BadLease), 1);
}

#[test]
fn a_narrow_mask_does_not_let_the_router_pose_as_a_met_client() {
    let mut sim = office();
    let narrow = Message { given: ip(LAPTOP), ..Message::new(Kind::Ack, LAPTOP) }
        .with_option(51, &600u32.to_be_bytes())
        .with_option(1, &[255, 255, 255, 192]);
    assert!(passes(&mut sim, LAPTOP, &Message::request(LAPTOP, LAPTOP), SERVER));
    assert!(passes(&mut sim, SERVER, &narrow, LAPTOP) && leases(&mut sim, OTHER, 200, 600));
    let from = |n| packets::udp_as(n, LAPTOP, ip(200), 9, b"hello");
    assert!(arrives(&mut sim, &from(OTHER), LAPTOP, SECOND));
    assert_refused(&mut sim, &from(SERVER), LAPTOP, DropReason::SpoofedAddress);
}

#[test]
fn a_server_cannot_turn_the_clock_back_for_a_client_that_has_run_since() {
    let (mut sim, day) = (office(), 86_400 * SECOND);
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600) && reaches_alice(&mut sim, LAPTOP, LAPTOP));
    sim.suspend_for(3 * day);
    (sim[SERVER].spec.valid_for, sim[SERVER].spec.clock_behind) = (day, 3 * day);
    sim.restart(SERVER);
    assert!(!leases(&mut sim, LAPTOP, LAPTOP, 600));
    assert_eq!(sim[LAPTOP].dropped(DropReason::BadLease), 1);
}

#[test]
fn the_corrections_that_replays_draw_leave_room_for_a_slow_offer() {
    let mut sim = office();
    assert!(passes(&mut sim, LAPTOP, &Message::new(Kind::Discover, LAPTOP), SERVER));
    for _ in 0..20 {
        sim.inject(&sent(&sim, FROM_CLIENT).pop().unwrap());
        sim.run_for(100 * MS);
    }
    assert_eq!(sent(&sim, FROM_SERVER).len(), 20);
    assert!(passes(&mut sim, SERVER, &Message::giving(Kind::Offer, LAPTOP, LAPTOP, 60), LAPTOP));
    assert_eq!(sim[LAPTOP].dropped(DropReason::Replay), 20 - 1 - 8, "they have a bound too");
}

#[test]
fn an_inform_is_no_way_to_send_as_another_or_to_anywhere() {
    use DropReason::{SpoofedAddress, UnprotectedProtocol};
    let mut sim = office();
    sim.reload(ALICE, |spec| spec.dhcp = Some(Dhcp::Client));
    sim.reload(SERVER, |spec| spec.config.legacy = vec![Legacy::new(ip(9).into(), mac(9))]);
    sim.connect(ALICE, 100);
    let everyone = Ipv4Addr::BROADCAST;
    for (from, source, port, destination, refusal) in [
        (LAPTOP, LAPTOP, 68, everyone, None),
        (LAPTOP, LAPTOP, 68, ip(100), None),
        (LAPTOP, LAPTOP, 53, everyone, None),
        (ALICE, ALICE, 68, everyone, None),
        (LAPTOP, ALICE, 68, everyone, Some(SpoofedAddress)),
        (LAPTOP, 100, 68, everyone, Some(SpoofedAddress)),
        (LAPTOP, 9, 68, everyone, Some(SpoofedAddress)),
        (LAPTOP, LAPTOP, 68, ip(ALICE), Some(UnprotectedProtocol)),
    ] {
        let mut frame =
            Message { held: ip(source), ..Message::new(Kind::Inform, from) }.frame(from);
        frame[30..34].copy_from_slice(&destination.octets());
        frame[35] = port;
        match refusal {
            Some(reason) => assert_refused(&mut sim, &frame, SERVER, reason),
            None => {
                sim[SERVER].received.clear();
                arrives(&mut sim, &frame, SERVER, SECOND);
                frame[35] = 68;
                assert_eq!(sim[SERVER].received, [frame]);
            }
        }
    }
}

#[test]
fn a_client_invites_no_longer_reply_than_can_be_sealed_and_that_reply_arrives() {
    let mut sim = office();
    let request = Message::request(LAPTOP, LAPTOP).with_option(57, &1470u16.to_be_bytes());
    assert!(passes(&mut sim, LAPTOP, &request, SERVER));
    let seen = sim[SERVER].received.last().unwrap();
    let at = seen.windows(2).rposition(|option| option == [57, 2]).unwrap();
    let invited = usize::from(u16::from_be_bytes([seen[at + 2], seen[at + 3]]));
    assert!((900..1470).contains(&invited), "{invited}");

    let mut ack = Message::giving(Kind::Ack, LAPTOP, LAPTOP, 60);
    while ack.frame(SERVER).len() < 14 + invited {
        ack.options.push(0);
    }
    assert!(passes(&mut sim, SERVER, &ack, LAPTOP));
}

#[test]
fn a_listed_router_can_relay_a_lease() {
    let mut relay = Legacy::new(ip(SERVER).into(), mac(SERVER));
    relay.dhcp_pool = Some("192.0.2.128/25".parse().unwrap());
    let laptop = Spec::dhcp_client(LAPTOP).with(|spec| spec.config.legacy = vec![relay]);
    let mut sim = Simulator::new(1, [laptop]);
    sim.send(LAPTOP, &Message::request(LAPTOP, LAPTOP).frame(LAPTOP));
    let ack = Message { relay: ip(SERVER), ..Message::giving(Kind::Ack, LAPTOP, LAPTOP, 60) };
    assert!(gets_in(&mut sim, &ack.frame(SERVER), LAPTOP));
    assert_eq!(sim[LAPTOP].endpoint.leased_address(), Some(ip(LAPTOP)));
}
