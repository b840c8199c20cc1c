//! What the second release sent, which every later version must still take.

use std::fs;

use cll_pki::{PublicKey, RevocationList, SitePolicy, TrustBundle};
use rustls::ServerConnection;
use serde_json::Value;

use super::*;
use crate::messages::{Answer, Request};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v2");

fn read(name: &str) -> String {
    fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

fn bytes(name: &str) -> Vec<Vec<u8>> {
    read(name).lines().map(|line| hex::decode(line).unwrap()).collect()
}

fn answer(name: &str) -> Answer {
    serde_json::from_str(&read(name)).unwrap()
}

fn granted() -> Parcel {
    let Answer::Granted(parcel) = answer("granted.json") else { panic!("not granted") };
    parcel
}

#[test]
fn the_frames_of_a_join() {
    let recorded = bytes("frames.txt");
    let frames: Vec<_> = recorded.iter().map(|frame| Frame::parse(frame).unwrap()).collect();
    assert_eq!(Vec::from_iter(frames.iter().map(|frame| frame.emit())), recorded);
    let [discover, offer, steps @ ..] = &frames[..] else { panic!() };
    assert_eq!((discover.kind, discover.destination), (Type::Discover, Mac::BROADCAST));
    assert_eq!((offer.kind, offer.ticket.id), (Type::Offer, discover.ticket.id));
    for (pair, step) in steps.chunks(2).zip(0..) {
        let found = [0, 1].map(|n| (pair[n].kind, pair[n].source, pair[n].ticket, pair[n].step));
        let sides = [(Type::ToIssuer, mac(1)), (Type::ToHost, mac(200))];
        assert_eq!(found, sides.map(|(kind, source)| (kind, source, offer.ticket, step)));
    }

    // The ClientHello, under today's cookie, draws a ServerHello and not an alert.
    let mut site = Site::new(DAY);
    let mut answer = |frame: &[u8]| site.issuer.handle(Instant::now(), mac(200), frame).unwrap();
    let ticket = Frame::parse(&answer(&recorded[0])).unwrap().ticket;
    let hello = answer(&Frame { ticket, ..steps[0] }.emit());
    assert!(matches!(Frame::parse(&hello).unwrap().data, [22, 3, 3, _, _, 2, ..]));
}

#[test]
fn the_challenge_is_the_label_and_the_channel_binding() {
    let site = Site::new(DAY);
    let mut host = Tunnel::client(&site.anchor(), 0).unwrap();
    let mut issuer = ServerConnection::new(site.issuer.tls.clone()).unwrap();
    for _ in 0..8 {
        let (data, mut answer) = (host.next_data(), Vec::new());
        if !data.is_empty() {
            issuer.read_tls(&mut &data[..]).unwrap();
        }
        issuer.process_new_packets().unwrap();
        issuer.write_tls(&mut answer).unwrap();
        host.receive(&answer).unwrap();
    }
    let binding = issuer.export_keying_material([0; 32], b"EXPORTER-Channel-Binding", Some(&[]));
    let label = &bytes("challenge.txt")[0][..20];
    assert_eq!(host.challenge().unwrap(), [label, &binding.unwrap()].concat());
    assert_eq!(issuer.alpn_protocol(), Some(&b"cll-enrol/1"[..]));
}

/// An issuer refuses a field that it does not know, so a later host must also write these alike.
#[test]
fn each_request() {
    let asks = read("requests.jsonl");
    let asks = asks.lines().map(|line| {
        let request: Request = serde_json::from_str(line).unwrap();
        assert_eq!(json!(request), serde_json::from_str::<Value>(line).unwrap());
        let key = PublicKey::from_pem(&request.key).unwrap();
        assert!(key.verifies(&bytes("challenge.txt")[0], &request.proof));
        request.ask
    });
    let asks: Vec<_> = asks.collect();
    let [Ask::Join { token }, Ask::Renew { policy: None }, Ask::CheckIn { policy: Some(7) }] =
        &asks[..]
    else {
        panic!("{asks:?}")
    };
    let authorities = Certificate::all_from_pem(&granted().authorities).unwrap();
    assert!(token.parse::<Token>().unwrap().pins(&authorities[0]));
}

#[test]
fn each_answer_and_the_issuers_certificate() {
    let parcel = granted();
    let trust = TrustBundle::new(Certificate::all_from_pem(&parcel.authorities).unwrap()).unwrap();
    let host = certificate(&parcel);
    let issuer = Certificate::all_from_pem(&read("issuer.crt")).unwrap().remove(0);
    trust.verify(&issuer, Role::Issuer, issuer.not_after() - SECOND).unwrap();
    trust.verify(&host, Role::Host, host.not_after() - SECOND).unwrap();
    assert_eq!((host.name(), host.groups()[0].as_str()), ("laptop", "staff"));
    assert_eq!(ClientKey::from_pem(&parcel.dhcp_secret).unwrap().client_id().mac, mac(1));
    assert_eq!(SitePolicy::from_pem(&parcel.policy).unwrap().settings(), "lan = 'office'");
    assert_eq!(RevocationList::all_from_pem(&parcel.revocations).unwrap()[0].keys().len(), 1);
    assert_eq!((parcel.addresses.join(" "), &*parcel.lan), ("2001:db8::1/64".into(), "office"));

    assert!(matches!(answer("refused.json"), Answer::Refused(it) if it.contains("been used")));
    assert!(matches!(answer("unavailable.json"), Answer::Unavailable(it) if it.contains("again")));
}
