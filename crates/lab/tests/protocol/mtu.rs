//! Hosts whose links have different MTUs.

use cll_lab::mac;

use crate::*;

const SMALL: u16 = 1400;
/// The longest packet that reaches Bob, as the ICMP errors have to say.
const PATH_MTU: [u8; 2] = (SMALL - 30).to_be_bytes();

fn unequal() -> Simulator {
    pair(|spec| spec.config.link_mtu = if spec.n == BOB { SMALL } else { 1500 })
}

fn datagram(packet_len: usize) -> Vec<u8> {
    packets::udp(ALICE, BOB, &Vec::from_iter((0..packet_len - 28).map(|at| at as u8)))
}

#[test]
fn they_connect_whichever_begins() {
    for (from, to) in [(ALICE, BOB), (BOB, ALICE)] {
        let mut sim = unequal();
        sim.connect(from, to);
        assert_traffic_flows(&mut sim);
        assert_eq!(sim.peer(ALICE, BOB).unwrap().link_mtu, Some(SMALL));
    }
}

#[test]
fn a_packet_that_may_not_be_fragmented_draws_an_icmp_error_even_the_first() {
    let (mut sim, large) = (unequal(), datagram(1371));
    assert!(!arrives(&mut sim, &large, BOB, SECOND));
    let [error] = &sim[ALICE].received[..] else { panic!("no single error") };
    assert_eq!((&error[34..36], &error[40..42]), (&[3, 4][..], &PATH_MTU[..]));
    assert_eq!(error[42..], large[14..][..548]);
    assert!(arrives(&mut sim, &datagram(1370), BOB, SECOND));
}

#[test]
fn an_ipv6_packet_draws_packet_too_big() {
    let mut sim = unequal();
    let large = packets::ipv6(ALICE, BOB, packets::link_local(ALICE), 59, &[0; 1400]);
    assert!(!arrives(&mut sim, &large, BOB, SECOND));
    let [error] = &sim[ALICE].received[..] else { panic!("no single error") };
    assert_eq!((error.len(), error[54], &error[60..62]), (14 + 1280, 2, &PATH_MTU[..]));
}

#[test]
fn any_other_ipv4_packet_is_fragmented() {
    let (mut sim, mut large) = (unequal(), datagram(1470));
    large[20] = 0; // may be fragmented
    sim.send(ALICE, &large);
    sim.run_for(SECOND);
    let [first, second] = &sim[BOB].received[..] else { panic!("not two fragments") };
    assert_eq!([&first[20..22], &second[20..22]], [[0x20, 0], (1344u16 / 8).to_be_bytes()]);
    assert_eq!([&first[34..], &second[34..]].concat(), large[34..]);
}

#[test]
fn a_frame_of_another_protocol_is_counted() {
    let (mut sim, large) = (unequal(), packets::ethernet(mac(ALICE), mac(BOB), 0x88b5, &[0; 1400]));
    assert!(!arrives(&mut sim, &large, BOB, SECOND));
    assert_eq!(sim[ALICE].dropped(DropReason::TooLarge), 1);
}

#[test]
fn a_peer_learns_of_a_changed_mtu() {
    let mut sim = connected(|_| {});
    sim.call(BOB, |endpoint, _| endpoint.set_link_mtu(SMALL)).unwrap();
    sim.run_for(100 * MS);
    assert_eq!(sim.peer(ALICE, BOB).unwrap().link_mtu, Some(SMALL));
}
