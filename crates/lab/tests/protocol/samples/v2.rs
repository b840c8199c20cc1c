//! What the second release added.

use cll_pki::Mac;
use cll_proto::Event;

use super::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cll-proto/tests/samples/v2");
pub(super) const SETTINGS: &str = "mode = \"mixed\"\n";

pub(super) fn on_lan(n: u8, lan: &str) -> Spec {
    Spec::new(n).with(|spec| spec.config.lan = lan.into())
}

/// A host with every feature of version 2, and a group.
pub(super) fn member(n: u8) -> Spec {
    on_lan(n, "office").with(|spec| {
        (spec.config.min_protocol, spec.config.max_protocol) = (2, 2);
        spec.config.offers_udp = true;
        spec.template.groups = vec!["staff".parse().unwrap()];
    })
}

pub(super) fn multicast() -> Vec<u8> {
    let group = (Mac([1, 0, 0x5e, 1, 1, 1]), [239, 1, 1, 1].into());
    packets::datagram((mac(ALICE), ip(ALICE)), group, 9, b"stream")
}

/// Bob hears a recording, and drops none of its frames.
#[track_caller]
fn hear(sim: &mut Simulator, name: &str) {
    play_from(FOLDER, sim, name, BOB);
    let drops: Vec<_> = sim[BOB].endpoint.drops().iter().filter(|(_, count)| *count > 0).collect();
    assert_eq!(drops, [], "{name}");
}

#[track_caller]
fn hearing(name: &str) -> Simulator {
    let mut sim = alone(member(BOB));
    hear(&mut sim, name);
    sim
}

#[track_caller]
fn assert_hybrid(sim: &Simulator) {
    let alice = sim.peer(BOB, ALICE).unwrap();
    assert_eq!((alice.state, alice.is_post_quantum), (PeerState::Established, true));
    assert_eq!((alice.link_mtu, alice.certificate.groups()[0].as_str()), (Some(1500), "staff"));
}

#[test]
fn a_solicitation_a_unicast_request_and_a_kem_ciphertext() {
    let sim = hearing("hybrid-request");
    assert_hybrid(&sim);
    assert_eq!(sent(&sim, ADVERTISEMENT).len(), 1);
    assert_eq!(sim[BOB].received, [[&mac(BOB).0, &packets::arp_request(ALICE, BOB)[6..]].concat()]);
}

#[test]
fn an_advertisement_a_unicast_reply_and_a_kem_key() {
    let mut sim = alone(member(BOB));
    sim.run_for(SECOND);
    sim.send(BOB, &packets::arp_request(BOB, ALICE));
    hear(&mut sim, "hybrid-reply");
    assert_hybrid(&sim);
    assert_eq!(sent(&sim, REQUEST)[0][..6], mac(ALICE).0);
    assert_eq!(sim[BOB].received, [packets::arp_reply(ALICE, BOB, (mac(ALICE), ip(ALICE)))]);
}

#[test]
fn a_udp_probe_and_an_answer() {
    for is_answered in [true, false] {
        let mut sim = hearing("hybrid-request");
        sim.run_for(SECOND / 2);
        sim.wire.clear();
        hear(&mut sim, "udp-probe");
        assert_eq!((sim[BOB].datagrams(), sent(&sim, SEALED).len()), (vec![&b"hi"[..]], 1));

        sim.run_for(3 * SECOND - sim.now(BOB).monotonic);
        sim.send(BOB, &packets::udp(BOB, ALICE, b"hi"));
        if is_answered {
            hear(&mut sim, "udp-answer");
        }
        sim.run_for(SECOND);
        assert_eq!(sim.peer(BOB, ALICE).unwrap().uses_udp, is_answered);
    }
}

#[test]
fn a_report_of_a_stolen_port() {
    let mut sim = hearing("hybrid-request");
    hear(&mut sim, "unreachable");
    let is_told = |event: &Event| matches!(event, Event::PortStolen { reported_by: Some(name), .. } if name == "host1");
    assert!(sim[BOB].events.iter().any(is_told), "{:?}", sim[BOB].events);
}

#[test]
fn a_credential_with_features_and_a_multicast_to_the_group_address() {
    assert_eq!(hearing("multicast")[BOB].received, [multicast()]);
}

#[test]
fn a_site_policy_in_a_hint_and_in_a_chunk() {
    assert_eq!(hearing("policy-hint")[BOB].endpoint.policy_hints(), 1);
    let sim = hearing("policy-offered");
    let policy = sim[BOB].endpoint.policy().unwrap();
    assert_eq!((policy.number(), policy.lan(), policy.settings()), (7, "office", SETTINGS));
}

#[test]
fn the_memory_of_unsaved_manifests_stepped_clocks_and_lans() {
    let memory = fs::read(format!("{FOLDER}/crashed.memory")).unwrap();
    let mut sim = around(on_lan(BOB, "office"), [on_lan(ALICE, "office")]);
    sim.call(BOB, |endpoint, now| endpoint.restore(now, &memory)).unwrap();
    assert_eq!(Vec::from_iter(sim[BOB].endpoint.outdated_hosts()), [mac(3), mac(4)]);

    // The list of clocks that have stepped back, which has host 5, is saved again.
    let stepped_back = [&1_u32.to_be_bytes()[..], &mac(5).0, &3_u32.to_be_bytes()].concat();
    let again = sim[BOB].endpoint.saved_state(sim.now(BOB));
    assert!(again.windows(stepped_back.len()).any(|bytes| bytes == stepped_back));

    // A manifest from the time that was not saved waits for a handshake.
    sim.run_for(60 * SECOND);
    assert!(arrives(&mut sim, &packets::broadcast(ALICE, b"hello"), BOB, SECOND));
    assert_eq!(state(&sim, BOB, ALICE), Some(PeerState::Established));
}
