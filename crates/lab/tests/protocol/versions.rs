//! Hosts of version 1 beside hosts of version 2, and what `min_protocol = 2` turns on.

use cll_lab::{ip, mac};
use cll_pki::Mac;
use cll_proto::MULTICAST_GROUP;

use crate::*;

fn strict(n: u8, lan: &str) -> Spec {
    Spec::new(n).with(|spec| (spec.config.min_protocol, spec.config.lan) = (2, lan.into()))
}

fn lenient(n: u8, lan: &str) -> Spec {
    Spec::new(n).with(|spec| spec.config.lan = lan.into())
}

/// Whether a datagram arrives from Alice, one from Bob, and a broadcast from Alice.
fn talk(specs: &[Spec; 2]) -> ([bool; 3], Simulator) {
    let mut sim = Simulator::new(1, specs.clone());
    let frames = [
        (packets::udp(ALICE, BOB, b"hello"), BOB),
        (packets::udp(BOB, ALICE, b"hello"), ALICE),
        (packets::broadcast(ALICE, b"hello"), BOB),
    ];
    (frames.map(|(frame, to)| arrives(&mut sim, &frame, to, 4 * SECOND)), sim)
}

#[test]
fn by_default_both_versions_and_all_names_mix() {
    for specs in [
        [Spec::new(ALICE).version_1(), lenient(BOB, "office")],
        [lenient(ALICE, "office"), Spec::new(BOB).version_1()],
        [lenient(ALICE, "lab"), lenient(BOB, "office")],
        [lenient(ALICE, "office"), strict(BOB, "office")],
        [strict(ALICE, "office"), lenient(BOB, "office")],
    ] {
        assert_eq!(talk(&specs).0, [true; 3]);
    }
}

#[test]
fn nothing_is_relayed_or_replayed_from_another_lan_or_an_old_host() {
    for (alice, reason) in [
        (strict(ALICE, "lab"), DropReason::OtherLan),
        (lenient(ALICE, "lab"), DropReason::OtherLan),
        (Spec::new(ALICE).version_1(), DropReason::OldProtocol),
    ] {
        let (arrived, sim) = talk(&[alice, strict(BOB, "office")]);
        assert_eq!(arrived, [false; 3]);
        assert!(sim[BOB].dropped(reason) > 0, "{reason}");
    }
}

#[test]
fn a_broadcast_cannot_be_moved_under_the_credential_of_another_lan() {
    let record = |lan| {
        let mut sim = Simulator::new(1, [strict(ALICE, lan)]);
        sim.send(ALICE, &packets::broadcast(ALICE, lan.as_bytes()));
        sim.run_for(MS);
        <[Vec<u8>; 3]>::try_from(sim.wire).unwrap()
    };
    let ([credential, genuine, _], [_, mut manifest, part]) = (record("office"), record("lab"));
    manifest[18..34].copy_from_slice(&genuine[18..34]);
    let mut sim = Simulator::new(1, [strict(BOB, "office")]);
    [credential, manifest, part].iter().for_each(|frame| sim.inject(frame));
    sim.run_for(SECOND);
    assert!(sim[BOB].received.is_empty() && sim[BOB].dropped(DropReason::BadSignature) > 0);
}

#[test]
fn raising_the_minimum_ends_the_sessions_and_broadcasts_that_it_refuses() {
    let (_, mut sim) = talk(&[Spec::new(ALICE).version_1(), Spec::new(BOB)]);
    sim.block(|frame| sender(frame) == BOB);
    sim.reload(BOB, |spec| spec.config.min_protocol = 2);
    assert!(!arrives(&mut sim, &packets::udp(ALICE, BOB, b"late"), BOB, SECOND));
    assert!(!arrives(&mut sim, &packets::broadcast(ALICE, b"late"), BOB, SECOND));
}

#[test]
fn a_host_knows_across_restarts_who_could_not_follow() {
    let others = [lenient(BOB, "office"), lenient(3, "lab"), Spec::new(4).version_1()];
    let mut sim = Simulator::new(1, others.into_iter().chain([lenient(ALICE, "office")]));
    (2..=4).for_each(|n| sim.connect(ALICE, n));
    sim.restart_from_memory(ALICE);
    assert_eq!(Vec::from_iter(sim[ALICE].endpoint.outdated_hosts()), [mac(3), mac(4)]);
    for n in [3, 4] {
        sim[n].spec = lenient(n, "office");
        sim.restart(n);
        sim.connect(n, ALICE);
    }
    assert_eq!(sim[ALICE].endpoint.outdated_hosts().count(), 0);
}

#[test]
fn multicast_goes_to_a_group_address_and_broadcasts_stay_broadcasts() {
    let group = (Mac([1, 0, 0x5e, 1, 1, 1]), [239, 1, 1, 1].into());
    let multicast = packets::datagram((mac(ALICE), ip(ALICE)), group, 9, b"stream");
    for (alice, frame, destination) in [
        (strict(ALICE, ""), multicast.clone(), MULTICAST_GROUP),
        (strict(ALICE, ""), packets::broadcast(ALICE, b"hello"), Mac::BROADCAST),
        (Spec::new(ALICE), multicast, Mac::BROADCAST),
    ] {
        let mut sim = Simulator::new(1, [alice, Spec::new(BOB)]);
        assert!(arrives(&mut sim, &frame, BOB, SECOND));
        assert!([MANIFEST, PART].iter().all(|&kind| sent(&sim, kind)[0][..6] == destination.0));
    }
}
