//! The order of jobs, and drivers that lose them.

use super::*;
use crate::{DropReason, PeerState, probe};

fn queue(endpoint: &mut Endpoint, now: Now, plain: &[u8]) {
    let mut buffer = [&[0; HEADROOM], plain, &[0; OVERHEAD - HEADROOM]].concat();
    assert_eq!(endpoint.handle_outbound(now, &mut buffer, plain.len()), None);
}

fn after(millis: u64) -> Now {
    Now::new(Duration::from_millis(millis), now().wall + Duration::from_millis(millis))
}

#[test]
fn the_arbiters_winner_does_not_wait_behind_our_own_requests() {
    let (mut alice, mut bob) = (endpoint(1, version_1()), endpoint(2, Config::default()));
    let genuine = send(&mut alice, &arp_request()).remove(0);
    for n in 0..20 {
        let mut forged = genuine.clone();
        forged[50] ^= n + 1; // in the key share
        deliver(&mut bob, &forged);
    }
    assert!(bob.defence(now()).is_attacked);
    (0..100).for_each(|_| _ = deliver(&mut bob, &genuine));
    for n in 0..100 {
        queue(&mut bob, now(), &[&mac(100 + n).0[..], &mac(2).0, &[0x88, 0xb5]].concat());
    }
    bob.handle_timeout(after(40));
    let winners = bob.defence(now()).arbitrated;
    // The winners and our 100 requests take turns.
    for _ in 0..2 * winners {
        let outcome = bob.poll_job(after(40)).unwrap().run();
        bob.handle_outcome(after(40), outcome);
    }
    assert!((1..20).contains(&winners));
    assert_eq!(
        bob.peers(now()).map(|peer| peer.state).collect::<Vec<_>>(),
        [PeerState::Incomplete]
    );
}

#[test]
fn broadcasts_go_on_after_a_job_or_its_outcome_is_dropped() {
    let mut alice = endpoint(1, Config::default());
    drain(&mut alice);
    let frame = [&Mac::BROADCAST.0[..], &mac(1).0, &[0x88, 0xb5]].concat();
    let mut next_job = |millis| {
        queue(&mut alice, after(millis), &frame);
        alice.poll_job(after(millis))
    };
    let first = next_job(10).unwrap();
    assert!(next_job(20).is_none(), "one batch is signed at a time");
    drop(first);
    drop(next_job(30).unwrap().run());
    let outcome = next_job(40).unwrap().run();
    alice.handle_outcome(after(40), outcome);
    assert_eq!(drain(&mut alice).len(), 3, "a credential, a manifest and a part");
}

#[test]
fn a_buffer_without_room_for_the_overhead_is_counted_as_too_large() {
    let (mut alice, mut buffer) = (endpoint(1, Config::default()), [0; 60]);
    assert_eq!(alice.handle_outbound(now(), &mut buffer, 60 - OVERHEAD + 1), None);
    assert_eq!(alice.drops().get(DropReason::TooLarge), 1);
}

#[test]
fn a_probe_draws_an_answer_and_then_a_certificate() {
    let mut bob = endpoint(2, Config::default());
    let answers = deliver(&mut bob, &probe::roll_call(mac(9), now()));
    assert_eq!(answers, [probe::certificate_request(mac(2), mac(9))]);
    assert_eq!(probe::claimed_certificate(&answers[0]), None);
    let answers = deliver(&mut bob, &probe::certificate_request(mac(9), mac(2)));
    assert_eq!(probe::claimed_certificate(&answers[0]), Some(credentials(2).certificate));
}
