//! Handshakes that a certified insider, host 3, signs with its own genuine key.

use super::*;
use crate::{
    DropReason, ETHERTYPE,
    handshake::exchange,
    wire::{
        ETHERNET_LEN, Ethernet, Message,
        handshake::{Handshake, Header, Received},
    },
};

fn parse(frame: &[u8]) -> Handshake<'_> {
    let message = Message::parse(&frame[ETHERNET_LEN..]).unwrap();
    Box::leak(Received::parse(mac(1), message).unwrap().into()).fields().0
}

fn signed(handshake: Handshake<'_>, source: Mac, signer: &Credentials) -> Vec<u8> {
    let header = Ethernet { destination: Mac::BROADCAST, source, ethertype: ETHERTYPE };
    let mut frame = header.frame(&exchange::sign(&handshake, source, &signer.key).unwrap());
    frame.resize(1514, 0);
    frame
}

fn verdict(endpoint: &mut Endpoint, frame: &[u8]) -> Option<DropReason> {
    let answers = deliver(endpoint, frame);
    let reason = endpoint.drops().iter().find(|&(_, count)| count > 0).map(|(reason, _)| reason);
    assert_eq!(answers.is_empty(), reason.is_some());
    assert_eq!(endpoint.peers(now()).count() == 0, reason.is_some());
    reason
}

/// Host 2's verdict on the insider's request, sent from `source` after `change`.
fn verdict_on_request(source: u8, change: impl FnOnce(&mut Handshake<'_>)) -> Option<DropReason> {
    let (insider, genuine) = (credentials(3), send(&mut endpoint(1, version_1()), &arp_request()));
    let mut request = Handshake { certificate: insider.certificate.der(), ..parse(&genuine[0]) };
    change(&mut request);
    verdict(&mut endpoint(2, Config::default()), &signed(request, mac(source), &insider))
}

#[test]
fn a_request_must_come_from_the_certified_mac() {
    assert_eq!(verdict_on_request(3, |_| {}), None);
    assert_eq!(verdict_on_request(1, |_| {}), Some(DropReason::SpoofedMac));
}

#[test]
fn anothers_certificate_is_no_use_without_its_key() {
    let borrowed = credentials(1).certificate.der().to_vec().leak();
    let verdict = verdict_on_request(1, |request| request.certificate = borrowed);
    assert_eq!(verdict, Some(DropReason::BadSignature));
}

#[test]
fn a_key_share_of_small_order_is_refused() {
    let verdict = verdict_on_request(3, |request| request.parameters.key_share = [0; 32]);
    assert_eq!(verdict, Some(DropReason::BadKeyShare));
}

#[test]
fn no_peer_can_talk_us_below_our_minimum() {
    let auth_only = crate::cipher::CipherOffer { preferred: 0, accepted: 1 };
    let verdict = verdict_on_request(3, |request| request.parameters.ciphers = auth_only);
    assert_eq!(verdict, Some(DropReason::NoCommonCipher));
}

#[test]
fn what_a_later_version_adds_is_passed_over_unless_it_is_critical() {
    let novel = crate::cipher::CipherOffer { preferred: 7, accepted: 0xff };
    assert_eq!(verdict_on_request(3, |request| request.parameters.ciphers = novel), None);
    for (extensions, expected) in [
        (&[0x00, 9, 0, 1, 7][..], None),
        (&[0x80, 9, 0, 1, 7], Some(DropReason::Unsupported)),
        (&[0x00, 9, 0, 2, 7], Some(DropReason::Malformed)),
    ] {
        assert_eq!(verdict_on_request(3, |request| request.extensions = extensions), expected);
    }
}

#[test]
fn only_the_holder_of_the_address_can_answer() {
    for (answerer, expected) in [(2, None), (3, Some(DropReason::SpoofedAddress))] {
        let (mut asker, signer) = (endpoint(1, version_1()), credentials(answerer));
        let frames = send(&mut asker, &arp_request());
        let request = parse(&frames[0]);
        let header = Header::Reply { initiator: mac(1), request: exchange::hash(&request, mac(1)) };
        let reply = Handshake { header, certificate: signer.certificate.der(), ..request };
        assert_eq!(verdict(&mut asker, &signed(reply, mac(answerer), &signer)), expected);
    }
}

#[test]
fn a_reply_that_is_verified_twice_installs_its_keys_once() {
    let undefended = Config { defence: crate::Defence::Off, ..version_1() };
    let (mut alice, mut bob) = (endpoint(1, undefended), endpoint(2, Config::default()));
    let reply = deliver(&mut bob, &send(&mut alice, &arp_request())[0]).remove(0);
    let _ = alice.handle_inbound(now(), &mut reply.clone());
    let sent = deliver(&mut alice, &reply);
    assert_eq!(sent.iter().map(|frame| frame[25]).collect::<Vec<_>>(), [0, 1], "the counters");
    assert_eq!(alice.drops().get(DropReason::UnexpectedReply), 1);
}

#[test]
fn a_key_seals_a_bounded_number_of_frames() {
    let (mut alice, mut bob) = (endpoint(1, version_1()), endpoint(2, Config::default()));
    let reply = deliver(&mut bob, &send(&mut alice, &arp_request())[0]).remove(0);
    deliver(&mut alice, &reply);
    let session = alice.session(mac(2)).unwrap();
    let can_seal = |sent| {
        session.set_frames_sent(sent);
        session.can_seal(Duration::ZERO)
    };
    assert_eq!([(1 << 28) - 1, 1 << 28].map(can_seal), [true, false]);
}
