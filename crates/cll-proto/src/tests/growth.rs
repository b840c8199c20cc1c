//! Where a later version may add bytes, which this one must pass over.

use super::*;
use crate::{
    ETHERTYPE, PeerState,
    cipher::sha256,
    wire::{
        Ethernet, Kind, Message,
        extensions::Extensions,
        revocation::{Fetch, Inventory, ListVersion},
    },
};

const MORE: &[u8] = b"more";

fn to_bob(destination: Mac, kind: Kind, body: &[u8]) -> Vec<u8> {
    let header = Ethernet { destination, source: mac(1), ethertype: ETHERTYPE };
    header.frame(&kind.message(&[body, MORE]))
}

/// Bob, and how many frames he sends, after Alice has sealed a message that is too long.
fn after_sealed(kind: Kind, body: &[u8], prepare: impl FnOnce(&mut Endpoint)) -> (Endpoint, usize) {
    let (mut alice, mut bob) = (endpoint(1, version_1()), endpoint(2, Config::default()));
    prepare(&mut bob);
    drain(&mut bob);
    let reply = deliver(&mut bob, &send(&mut alice, &arp_request())[0]).remove(0);
    deliver(&mut alice, &reply).iter().for_each(|frame| _ = deliver(&mut bob, frame));
    let plain = to_bob(mac(2), kind, body);
    let mut frame = [&[0; HEADROOM], &plain[..], &[0; OVERHEAD - HEADROOM]].concat();
    alice.session(mac(2)).unwrap().seal(&mut frame).unwrap();
    let answers = deliver(&mut bob, &frame).len();
    assert!(bob.drops().iter().all(|(_, count)| count == 0), "{kind:?}");
    (bob, answers)
}

#[test]
fn bytes_after_confirm_acknowledge_and_close() {
    for (kind, expected) in [
        (Kind::Confirm, (PeerState::Established, 1)),
        (Kind::Acknowledge, (PeerState::Established, 0)),
        (Kind::Close, (PeerState::Closed, 0)),
    ] {
        let (bob, answers) = after_sealed(kind, &[], |_| {});
        assert_eq!((bob.peers(now()).next().unwrap().state, answers), expected);
    }
}

#[test]
fn bytes_after_a_fetch() {
    let key = PrivateKey::from_ed25519_seed(&[0xca; 32]).unwrap();
    let ca = Authority::create("lab", key, now().wall, Duration::from_secs(86_400)).unwrap();
    let list = ca.revoke_with_keys(None, &[], &[[7; 32]], now().wall).unwrap();
    let fetch = Fetch { version: ListVersion::of(&list), chunk_len: 10, first: 0, wanted: 0b111 };
    let give = |bob: &mut Endpoint| _ = bob.add_revocations(now(), list).unwrap();
    assert_eq!(after_sealed(Kind::Fetch, &fetch.emit()[4..], give).1, 3);
}

#[test]
fn bytes_after_an_alert_and_a_question_for_a_credential() {
    let mut bob = endpoint(2, Config::default());
    assert_eq!(deliver(&mut bob, &to_bob(Mac::BROADCAST, Kind::WhoAreYou, &mac(2).0)).len(), 1);
    deliver(&mut bob, &to_bob(Mac::BROADCAST, Kind::Alert, &[1]));
    assert!(bob.drops().iter().all(|(_, count)| count == 0));
}

#[test]
fn the_other_flags_of_an_inventory() {
    for (flags, wants_answer) in [(0xfe, false), (0xff, true)] {
        let message = Kind::Inventory.message(&[&[flags]]);
        let inventory = Message::parse(&message).and_then(Inventory::parse).unwrap();
        assert_eq!(inventory.wants_answer, wants_answer);
    }
}

#[test]
fn bytes_after_an_extensions_value_and_all_but_the_last_of_a_type() {
    let bytes = [
        &[0, 2, 0, 4, 192, 0, 2, 8][..],
        &[0, 2, 0, 5, 192, 0, 2, 9, 0xff],
        &[0, 3, 0, 1, 0xff],
        &[0, 4, 0, 9, 0, 0, 0, 0, 0, 0, 0, 7, 0xff],
    ]
    .concat();
    let Extensions { claimed_address, compression, clock, .. } = Extensions::parse(&bytes).unwrap();
    assert_eq!((claimed_address, compression, clock), (Some([192, 0, 2, 9].into()), true, Some(7)));
}

#[test]
fn bytes_after_the_last_list_of_a_saved_state() {
    let state = after_sealed(Kind::Acknowledge, &[], |_| {}).0.saved_state(now());
    let mut longer = [&state[..state.len() - 32], MORE].concat();
    longer.extend(sha256(&longer));
    let mut restarted = endpoint(2, Config::default());
    assert_ne!(restarted.saved_state(now()), state);
    restarted.restore(now(), &longer).unwrap();
    assert_eq!(restarted.saved_state(now()), state);
}
