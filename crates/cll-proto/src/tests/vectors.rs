//! `docs/protocol-vectors.txt` is what this implementation does.

use cll_pki::dhcp::{ClientId, MasterKey};

use super::*;
use crate::{
    Cipher,
    wire::{
        ETHERNET_LEN, Message,
        revocation::{Chunk, Fetch, ListVersion},
    },
};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn recorded(name: &str) -> Vec<u8> {
    let text = include_str!("../../../../docs/protocol-vectors.txt");
    let (_, value) =
        text.split_once(&format!("\n{name}:\n")).unwrap_or_else(|| panic!("no {name}"));
    let lines = value.lines().take_while(|line| line.starts_with(' '));
    hex::decode(lines.map(str::trim).collect::<String>()).unwrap()
}

fn unpadded(frame: &[u8]) -> &[u8] {
    &frame[..ETHERNET_LEN + Message::parse(&frame[ETHERNET_LEN..]).unwrap().bytes.len()]
}

#[track_caller]
fn assert_recorded<const N: usize>(group: &str, names: [&str; N], frames: &[Vec<u8>]) {
    assert_eq!(frames.len(), N, "{group}");
    for (name, frame) in names.iter().zip(frames) {
        let name = format!("{group}.{name}");
        assert_eq!(hex::encode(unpadded(frame)), hex::encode(recorded(&name)), "{name}");
    }
}

fn key(n: u8) -> PrivateKey {
    PrivateKey::from_ed25519_seed(&[n; 32]).unwrap()
}

fn authority() -> Authority {
    Authority::create("lab", key(0xca), now().wall, YEAR).unwrap()
}

fn in_office(n: u8) -> Endpoint {
    endpoint(n, Config { lan: "office".into(), ..Config::default() })
}

fn hello(to: Mac) -> Vec<u8> {
    [&to.0[..], &mac(1).0, b"\x88\xb5hello"].concat()
}

#[test]
fn the_inputs_are_reproduced() {
    let template = Template::dhcp_server("leases", "192.0.2.128/25".parse().unwrap());
    let signer = authority().issue(&template, key(7).public_key(), now().wall, YEAR).unwrap();
    let list = authority().revoke_with_keys(None, &[], &[[7; 32]], now().wall).unwrap();
    let inputs = [authority().certificate().der(), signer.der(), list.der()].map(hex::encode);
    assert_eq!(
        inputs,
        ["ca.certificate", "dhcp.signer", "revocation.list"]
            .map(|name| hex::encode(recorded(name)))
    );
}

#[test]
fn the_hybrid_exchange_and_a_report_of_lost_unicast_are_reproduced() {
    let [mut alice, mut bob] = [1, 2].map(in_office);
    let first = send(&mut alice, &arp_request());
    let names = [
        "solicitation",
        "advertisement",
        "request",
        "reply",
        "kem_key",
        "kem_ciphertext",
        "sealed_arp_request",
        "sealed_confirm",
        "sealed_acknowledge",
    ];
    assert_recorded("c", names, &converse([&mut alice, &mut bob], first));

    for millis in [1000, 1500, 1600, 1800].map(Duration::from_millis) {
        let (later, mut buffer) =
            (Now::new(millis, now().wall + millis), crate::wire::sealed::with_room(&hello(mac(2))));
        if millis.as_millis() <= 1500 {
            alice.handle_outbound(later, &mut buffer, hello(mac(2)).len()).unwrap();
        }
        alice.handle_timeout(later);
    }
    let sent: Vec<_> = std::iter::from_fn(|| alice.poll_transmit()).collect();
    assert_recorded("c", ["unreachable"], &sent[2..]);
}

#[test]
fn the_broadcast_is_reproduced() {
    let frames = send(&mut in_office(1), &hello(Mac::BROADCAST));
    assert_recorded("broadcast", ["credential", "manifest", "part"], &frames);
    assert_recorded("broadcast", ["who_are_you"], &deliver(&mut in_office(2), &frames[1]));
}

#[test]
fn the_lease_is_reproduced() {
    let master = || MasterKey::from_bytes([0x44; 32]);
    let id = ClientId::of(&credentials(1).certificate).unwrap();
    let signer = cll_pki::Certificate::from_der(&recorded("dhcp.signer")).unwrap();
    let roles = [
        (1, credentials(1).with_dhcp_client(master().client_key(&id))),
        (2, credentials(2).with_dhcp_server(signer, key(7), vec![master()])),
    ];
    let [mut client, mut server] = roles.map(|(n, credentials)| {
        let fill = move |out: &mut [u8]| out.fill(0x11 * n);
        Endpoint::with_entropy(now(), Config::default(), credentials.unwrap(), fill).unwrap()
    });
    let request = send(&mut client, &recorded("dhcp.plain_request")).remove(0);
    deliver(&mut server, &request);
    let ack = send(&mut server, &recorded("dhcp.plain_ack")).remove(0);
    deliver(&mut client, &ack);
    assert_recorded("dhcp", ["from_client", "from_server"], &[request, ack]);
    assert_eq!(client.leased_address(), Some([192, 0, 2, 130].into()));
}

#[test]
fn the_messages_about_a_revocation_list_are_reproduced() {
    let list = cll_pki::RevocationList::from_der(&recorded("revocation.list")).unwrap();
    let (mut alice, version) = (in_office(1), ListVersion::of(&list));
    alice.add_revocations(now(), list.clone()).unwrap();
    assert_recorded("revocation", ["hint"], &drain(&mut alice));
    let fetch = Fetch { version, chunk_len: 100, first: 1, wanted: 1 };
    assert_eq!(fetch.emit(), recorded("revocation.fetch"));
    let chunk = Chunk { version, index: 1, bytes: &list.der()[100..200] };
    assert_eq!(chunk.emit(), recorded("revocation.chunk"));
}

#[test]
fn the_exchanges_of_version_1_are_reproduced() {
    assert_eq!(credentials(1).certificate.der(), recorded("initiator.certificate"));
    assert_eq!(credentials(2).certificate.der(), recorded("responder.certificate"));
    for (name, ciphers) in [
        ("a", [Cipher::Aes256Gcm, Cipher::ChaCha20Poly1305]),
        ("b", [Cipher::Aes128Gcm, Cipher::AuthOnly]),
    ] {
        let [mut alice, mut bob] = [1, 2].map(|n| {
            let cipher = ciphers[usize::from(n) - 1];
            // A responder of version 2 must answer as one of version 1 does.
            let max_protocol = n;
            let min_cipher = Cipher::AuthOnly;
            endpoint(n, Config { cipher, min_cipher, max_protocol, ..Config::default() })
        });
        let request = send(&mut alice, &arp_request()).remove(0);
        let reply = deliver(&mut bob, &request).remove(0);
        let [question, confirm] = deliver(&mut alice, &reply).try_into().unwrap();
        deliver(&mut bob, &question);
        let acknowledge = deliver(&mut bob, &confirm).remove(0);
        let names =
            ["request", "reply", "sealed_arp_request", "sealed_confirm", "sealed_acknowledge"];
        assert_recorded(name, names, &[request, reply, question, confirm, acknowledge]);
    }
}
