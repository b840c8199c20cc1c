//! What an outsider and a certified insider can try.

use std::net::Ipv6Addr;

use cll_lab::{ip, mac};
use cll_proto::Cipher;

use crate::*;

/// Gives host `n` each one-byte change and each truncation of `frame`, and checks that each is
/// dropped for a reason and reaches nothing.
fn assert_every_change_is_refused(sim: &mut Simulator, n: u8, frame: &[u8]) {
    let flipped =
        (0..frame.len()).flat_map(|at| [0x01, 0x80].map(|bit| (at, bit))).map(|(at, bit)| {
            let mut changed = frame.to_vec();
            changed[at] ^= bit;
            changed
        });
    let stated_len = 18 + usize::from(u16::from_be_bytes([frame[16], frame[17]]));
    let cut = (0..stated_len).map(|len| frame[..len].to_vec());
    let observe = |sim: &Simulator| {
        let peers: Vec<_> = [ALICE, BOB]
            .map(|about| sim.peer(n, about).map(|peer| (peer.state, peer.handshakes)))
            .into();
        (peers, sim[n].received.len(), sent(sim, REPLY).len())
    };
    let before = observe(sim);
    for changed in flipped.chain(cut) {
        let dropped = sim[n].all_dropped();
        sim.inject_at(n, &changed);
        sim.run_for(MS / 5);
        assert_eq!(sim[n].all_dropped(), dropped + 1, "{changed:02x?}");
    }
    assert_eq!(observe(sim), before);
}

/// So many changed copies are a flood, and the arbiter would spare most of them the real checks.
fn verify_everything(spec: &mut Spec) {
    spec.config.defence = cll_proto::Defence::Off;
}

#[test]
fn changing_any_byte_of_a_request_gets_it_refused() {
    for wanted_broadcast in [true, false] {
        let mut sim = pair(verify_everything);
        sim.block(|_| true);
        sim.send(ALICE, &packets::udp(ALICE, BOB, b"hello"));
        sim.run_for(SECOND);
        let mut requests = sent(&sim, REQUEST).into_iter();
        let request = requests.find(|frame| is_broadcast(frame) == wanted_broadcast).unwrap();
        assert_every_change_is_refused(&mut sim, BOB, &request);

        sim.inject(&request);
        sim.run_for(MS);
        assert_eq!(sent(&sim, REPLY).len(), 1, "the genuine one is answered");
    }
}

#[test]
fn changing_any_byte_of_a_reply_gets_it_refused() {
    let mut sim = pair(verify_everything);
    lose(&mut sim, usize::MAX, |frame| {
        kind(frame) == REPLY || sender(frame) == ALICE && kind(frame) == SEALED
    });
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
    sim.run_for(MS);
    sim.block(|_| true);
    let reply = sent(&sim, REPLY).remove(0);
    assert_every_change_is_refused(&mut sim, ALICE, &reply);

    sim.inject(&reply);
    sim.run_for(MS);
    assert!(sim.peer(ALICE, BOB).is_some(), "the genuine one is taken");
}

#[test]
fn changing_any_byte_of_a_sealed_frame_gets_it_refused() {
    for cipher in [Cipher::Aes128Gcm, Cipher::Aes256Gcm, Cipher::ChaCha20Poly1305, Cipher::AuthOnly]
    {
        let mut sim =
            connected(|spec| (spec.config.cipher, spec.config.min_cipher) = (cipher, cipher));
        sim.block(|_| true);
        for payload in [&b"pad"[..], &[7; 100]] {
            let plain = packets::ethernet(mac(ALICE), mac(BOB), 0x88b5, payload);
            sim.send(ALICE, &plain);
            let sealed = sim.wire.last().unwrap().clone();
            assert_every_change_is_refused(&mut sim, BOB, &sealed);

            sim.inject(&sealed);
            assert_eq!(sim[BOB].received.last(), Some(&plain), "forgeries do not move the window");
        }
    }
}

#[test]
fn replaying_a_whole_conversation_does_nothing() {
    let mut sim = connected(|_| {});
    assert_traffic_flows(&mut sim);
    let recording = sim.wire.clone();
    for pause in [MS, 10 * SECOND, 200 * SECOND] {
        sim.run_for(pause);
        // A solicitation is not signed, so anyone can draw an advertisement.
        let observe = |sim: &Simulator| {
            let frames = sim.wire.len() - sent(sim, ADVERTISEMENT).len();
            (frames, sim[ALICE].received.len(), sim[BOB].received.len())
        };
        let before = observe(&sim);
        recording.iter().for_each(|frame| sim.inject(frame));
        sim.run_for(SECOND);
        assert_eq!(observe(&sim), before);
    }
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_recording_gains_nothing_from_a_host_that_forgot_it() {
    let mut sim = connected(|_| {});
    assert_traffic_flows(&mut sim);
    let recording = sim.wire.clone();
    sim.restart(BOB);
    sim.block(|_| true);
    for frame in &recording {
        sim.inject_at(BOB, frame);
        sim.run_for(MS);
    }
    assert_eq!(state(&sim, BOB, ALICE), Some(PeerState::Incomplete));
    assert!(sim[BOB].received.is_empty());
}

#[test]
fn a_withheld_request_cannot_disturb_a_live_association() {
    let mut sim = pair(|_| {});
    sim.block(|_| true);
    sim.connect(ALICE, BOB);
    let withheld = sent(&sim, REQUEST).remove(0);
    sim.block(|_| false);
    sim.restart(ALICE);
    sim.connect(BOB, ALICE);

    sim.inject(&withheld);
    sim.run_for(MS);
    assert_eq!(sent(&sim, REPLY).len(), 2, "Bob cannot tell, and answers");
    assert_traffic_flows(&mut sim);
    assert_eq!(sim.peer(BOB, ALICE).unwrap().handshakes, 1);
}

#[test]
fn a_frame_cannot_be_reflected_to_its_sender() {
    let mut sim = connected(|_| {});
    sim.send(ALICE, &packets::udp(ALICE, BOB, b"boomerang"));
    let to_alice = sent(&sim, SEALED).into_iter().rfind(|frame| sender(frame) == BOB).unwrap();
    let mut reflected = sim.wire.last().unwrap().clone();
    reflected[..12].copy_from_slice(&to_alice[..12]);
    reflected[18..22].copy_from_slice(&to_alice[18..22]);
    sim.inject(&reflected);
    assert_eq!(sim[ALICE].dropped(DropReason::BadTag), 1);
}

#[test]
fn an_outsiders_plaintext_is_dropped() {
    let mut sim = connected(|_| {});
    let before = sim[ALICE].received.len();
    sim.inject(&packets::arp_reply(MALLORY, ALICE, (mac(MALLORY), ip(BOB))));
    sim.inject(&packets::udp(BOB, ALICE, b"it's me, Bob"));
    assert_eq!((sim[ALICE].received.len(), sim[ALICE].dropped(DropReason::NotCll)), (before, 2));
}

fn advertisement(target: Ipv6Addr, at: u8) -> Vec<u8> {
    [&[136, 0, 0, 0, 0x20, 0, 0, 0][..], &target.octets(), &[2, 1], &mac(at).0].concat()
}

/// Mallory's own endpoint does not judge her addresses, so these frames do reach Alice's.
fn assert_verdicts(mallory: Spec, cases: &[(Vec<u8>, Option<DropReason>)]) {
    let mut sim = Simulator::new(1, [Spec::new(ALICE), mallory]);
    for (index, (frame, refusal)) in cases.iter().enumerate() {
        let before = refusal.map(|reason| sim[ALICE].dropped(reason) + 1);
        assert_eq!(arrives(&mut sim, frame, ALICE, SECOND), refusal.is_none(), "case {index}");
        assert_eq!(refusal.map(|reason| sim[ALICE].dropped(reason)), before, "case {index}");
    }
}

#[test]
fn an_insider_cannot_pose_as_another() {
    let (address, hardware) = (Some(DropReason::SpoofedAddress), Some(DropReason::SpoofedMac));
    let udp = |source| packets::udp_as(MALLORY, ALICE, source, 9, b"hello");
    let arp = |at, claimed| packets::arp_reply(MALLORY, ALICE, (mac(at), ip(claimed)));
    let [own, bobs] = [MALLORY, BOB].map(packets::link_local);
    let icmp = |source, message: &[u8]| packets::ipv6(MALLORY, ALICE, source, 58, message);
    let behind_options = [&[58, 0, 1, 4, 0, 0, 0, 0][..], &advertisement(bobs, MALLORY)].concat();
    assert_verdicts(
        Spec::new(MALLORY),
        &[
            (udp(ip(MALLORY)), None),
            (udp(ip(BOB)), address),
            (udp([198, 51, 100, 1].into()), address),
            (packets::tagged(&udp(ip(MALLORY)), 0), None),
            (packets::tagged(&udp(ip(BOB)), 0), address),
            (packets::tagged(&packets::tagged(&arp(MALLORY, BOB), 0), 0), address),
            (arp(MALLORY, MALLORY), None),
            (arp(MALLORY, BOB), address),
            (arp(BOB, MALLORY), hardware),
            (icmp(own, &advertisement(own, MALLORY)), None),
            (icmp(bobs, &[128, 0, 0, 0]), address),
            (icmp(own, &advertisement(bobs, MALLORY)), address),
            (icmp(own, &advertisement(own, BOB)), hardware),
            (packets::ipv6(MALLORY, ALICE, own, 60, &behind_options), address),
        ],
    );
}

#[test]
fn a_router_sends_from_other_networks_and_not_as_a_neighbour() {
    let refused = Some(DropReason::SpoofedAddress);
    let udp = |source| packets::udp_as(MALLORY, ALICE, source, 9, b"hello");
    let remote = [198, 51, 100, 1].into();
    assert_verdicts(
        Spec::router(MALLORY),
        &[
            (udp(remote), None),
            (udp(ip(BOB)), refused),
            (udp([169, 254, 0, 2].into()), refused),
            (packets::arp_reply(MALLORY, ALICE, (mac(MALLORY), remote)), refused),
            (packets::ipv6(MALLORY, ALICE, packets::link_local(BOB), 59, &[]), refused),
        ],
    );
}

#[test]
fn a_second_certificate_for_a_mac_gets_nothing_meant_for_the_first() {
    let mut sim = connected(|_| {});
    sim[BOB].spec.template.addresses = vec![ip(MALLORY).into()];
    sim.restart(BOB);
    assert!(arrives(
        &mut sim,
        &packets::udp_as(BOB, ALICE, ip(MALLORY), 9, b"hello"),
        ALICE,
        SECOND
    ));
    assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"for the real Bob"), BOB, SECOND));

    // Nor if the frame waits for the handshake.
    sim.restart(ALICE);
    assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"for the real Bob"), BOB, SECOND));
    assert_eq!(sim[ALICE].dropped(DropReason::WrongDestination), 1);
}
