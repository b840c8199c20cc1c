//! Revocation lists, and how they spread.

use cll_lab::{
    mac,
    sim::{authority, start},
};
use cll_pki::{Certificate, Mac, PrivateKey, RevocationList};
use cll_proto::{ETHERTYPE, ListError};

use crate::{
    dhcp::{LAPTOP, SERVER, leases, office, reaches_alice},
    *,
};

fn banning(earlier: Option<&RevocationList>, certificates: &[Certificate]) -> RevocationList {
    authority(0).revoke(earlier, certificates, start().wall).unwrap()
}

fn certificate(spec: Spec) -> Certificate {
    spec.credentials().certificate().clone()
}

fn give(sim: &mut Simulator, n: u8, list: &RevocationList) -> Result<bool, ListError> {
    sim.call(n, |endpoint, now| endpoint.add_revocations(now, list.clone()))
}

fn number(sim: &Simulator, n: u8) -> Option<u64> {
    sim[n].endpoint.revocations().first().map(RevocationList::number)
}

fn is_heard(sim: &mut Simulator, from: u8, by: u8) -> [bool; 2] {
    [packets::udp(from, by, b"hello"), packets::broadcast(from, b"hello")]
        .map(|frame| arrives(sim, &frame, by, SECOND))
}

/// Hosts 1 to 5 in a chain, each also connected to Mallory.
fn chain() -> Simulator {
    let mut sim = Simulator::new(1, (1..=5).chain([MALLORY]).map(Spec::new));
    (1..5).for_each(|n| sim.connect(n, n + 1));
    (1..=5).for_each(|n| assert_eq!(is_heard(&mut sim, MALLORY, n), [true; 2]));
    sim
}

#[test]
fn a_list_of_ten_thousand_reaches_every_host_over_a_lossy_wire_within_two_seconds() {
    let (ca, template) = (authority(0), Spec::new(7).template);
    let mut banned: Vec<Certificate> = (0..9999u32)
        .map(|n| {
            PrivateKey::from_ed25519_seed(&std::array::from_fn(|at| {
                n.to_be_bytes()[at % 4] ^ at as u8
            }))
        })
        .map(|key| ca.issue(&template, key.unwrap().public_key(), start().wall, SECOND).unwrap())
        .collect();
    banned.push(certificate(Spec::new(MALLORY)));
    let list = banning(None, &banned);
    assert_eq!(list.len(), 10_000);

    let mut sim = chain();
    (sim.faults.loss, sim.faults.jitter) = (0.002, MS);
    assert_eq!(give(&mut sim, 1, &list), Ok(true));
    sim.run_for(2 * SECOND);
    for n in 1..=5 {
        assert_eq!((number(&sim, n), state(&sim, n, MALLORY)), (Some(1), Some(PeerState::Closed)));
    }
    (1..=5).for_each(|n| assert_eq!(is_heard(&mut sim, MALLORY, n), [false; 2]));
    assert!(!arrives(&mut sim, &packets::udp(1, MALLORY, b"secret"), MALLORY, SECOND));
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_host_that_was_off_learns_when_it_connects_or_announces_itself() {
    for announces in [false, true] {
        let mut sim = chain();
        sim.close(5);
        sim.block(|frame| sender(frame) == 5);
        give(&mut sim, 1, &banning(None, &[certificate(Spec::new(MALLORY))])).unwrap();
        sim.run_for(10 * SECOND);
        sim.restart(5);
        sim.block(|_| false);
        match announces {
            true => sim.call(5, |endpoint, now| endpoint.announce(now)),
            false => sim.send(5, &packets::arp_request(5, 2)),
        }
        sim.run_for(2 * SECOND);
        assert_eq!(is_heard(&mut sim, MALLORY, 5), [false; 2]);

        sim.run_for(5 * SECOND);
        let before = sim.wire.len();
        sim.run_for(20 * SECOND);
        assert_eq!(sim.wire.len(), before, "all is quiet again");
    }
}

#[test]
fn neither_lost_nor_forged_hints_keep_a_list_from_a_host_without_peers() {
    let list = banning(None, &[certificate(Spec::new(MALLORY))]);
    let mut sim = pair(|_| {});
    give(&mut sim, ALICE, &list).unwrap();
    let edition = [&list.issuer_id()[..], &list.number().to_be_bytes(), &[0; 4]].concat();
    let hint = [&[1, 15, 0, 21, 0][..], &edition].concat();
    let forged = packets::ethernet(mac(MALLORY), Mac::BROADCAST, ETHERTYPE, &hint);
    let run_beside_forger = |sim: &mut Simulator, time: Duration| {
        for _ in 0..time.as_millis() / 5 {
            sim.inject_at(ALICE, &forged);
            sim.run_for(5 * MS);
        }
    };
    run_beside_forger(&mut sim, SECOND);
    assert_eq!(number(&sim, BOB), Some(1));

    // Bob comes back on a port that does not forward yet, so nobody hears him ask.
    sim.close(BOB);
    sim.run_for(SECOND);
    sim.restart(BOB);
    run_beside_forger(&mut sim, 300 * SECOND);
    assert_eq!(number(&sim, BOB), Some(1));
}

#[test]
fn an_older_or_foreign_list_is_refused() {
    let mut sim = chain();
    let first = banning(None, &[certificate(Spec::new(7))]);
    let second = banning(Some(&first), &[certificate(Spec::new(MALLORY))]);
    give(&mut sim, 1, &second).unwrap();
    give(&mut sim, 5, &first).unwrap();
    sim.run_for(2 * SECOND);
    assert!((1..=5).all(|n| number(&sim, n) == Some(2)));
    let refusal = give(&mut sim, 5, &first);
    assert!(matches!(refusal, Err(ListError::Outdated { number: 1, held: 2, .. })), "{refusal:?}");
    assert_eq!(give(&mut sim, 5, &second), Ok(false));

    let foreign = authority(1)
        .revoke(None, &[certificate(Spec::new(BOB).with(|spec| spec.authority = 1))], start().wall)
        .unwrap();
    assert!(matches!(give(&mut sim, ALICE, &foreign), Err(ListError::Untrusted(_))));
    // Nor is it taken from a peer that trusts that CA.
    sim.reload(3, |spec| spec.trusts.push(1));
    give(&mut sim, 3, &foreign).unwrap();
    sim.run_for(10 * SECOND);
    assert_traffic_flows(&mut sim);
}

#[test]
fn a_ban_follows_the_key_into_another_certificate() {
    let mut sim = chain();
    give(&mut sim, ALICE, &banning(None, &[certificate(Spec::new(MALLORY))])).unwrap();
    sim.reload(MALLORY, |spec| spec.template.name = "someone else".into());
    assert_eq!(is_heard(&mut sim, MALLORY, ALICE), [false; 2]);
    assert!(sim[ALICE].dropped(DropReason::CertificateRevoked) > 0);
}

#[test]
fn a_banned_client_loses_its_lease_and_gets_no_other() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600) && reaches_alice(&mut sim, LAPTOP, LAPTOP));
    give(&mut sim, ALICE, &banning(None, &[certificate(Spec::dhcp_client(LAPTOP))])).unwrap();
    sim.run_for(2 * SECOND);
    assert!(!reaches_alice(&mut sim, LAPTOP, LAPTOP) && !leases(&mut sim, LAPTOP, LAPTOP, 600));
    assert!(leases(&mut sim, 131, LAPTOP, 600), "its address is free");
}

#[test]
fn a_list_that_was_made_from_an_old_backup_is_named() {
    let mut sim = pair(|_| {});
    let [one, two, three] = [11, 12, 13].map(|n| [certificate(Spec::new(n))]);
    let backup = banning(None, &one);
    let (held, twin) = (banning(Some(&backup), &two), banning(Some(&backup), &three));
    give(&mut sim, ALICE, &held).unwrap();
    let check = |list: &RevocationList| sim[ALICE].endpoint.check_revocation_list(list);
    let more = banning(Some(&backup), &[two[0].clone(), three[0].clone()]);
    for forked in [&twin, &banning(Some(&twin), &[]), &more] {
        assert!(matches!(check(forked), Err(ListError::Forked { held: 2, .. })));
    }
    assert_eq!((check(&held), check(&banning(Some(&held), &three))), (Ok(()), Ok(())));
}

#[test]
fn banning_a_lease_key_ends_every_lease_that_it_signed() {
    let mut sim = office();
    assert!(leases(&mut sim, LAPTOP, LAPTOP, 600) && reaches_alice(&mut sim, LAPTOP, LAPTOP));
    let list = banning(None, &[sim[SERVER].spec.lease_signer().0]);
    give(&mut sim, ALICE, &list).unwrap();
    sim.run_for(2 * SECOND);
    assert!(!reaches_alice(&mut sim, LAPTOP, LAPTOP) && !reaches_alice(&mut sim, LAPTOP, LAPTOP));
    assert!(!leases(&mut sim, 131, 131, 600));
    assert_eq!(dhcp::configures(&mut sim, 131), [false; 2]);
}
