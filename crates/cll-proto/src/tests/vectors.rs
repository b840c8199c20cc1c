//! `docs/protocol-vectors.txt` is what this implementation does.

use super::*;
use crate::{
    Cipher,
    wire::{ETHERNET_LEN, Message},
};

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

#[test]
fn the_documented_exchanges_are_reproduced() {
    assert_eq!(credentials(1).certificate.der(), recorded("initiator.certificate"));
    assert_eq!(credentials(2).certificate.der(), recorded("responder.certificate"));
    for (name, ciphers) in [
        ("a", [Cipher::Aes256Gcm, Cipher::ChaCha20Poly1305]),
        ("b", [Cipher::Aes128Gcm, Cipher::AuthOnly]),
    ] {
        let [mut alice, mut bob] = [1, 2].map(|n| {
            let cipher = ciphers[usize::from(n) - 1];
            endpoint(n, Config { cipher, min_cipher: Cipher::AuthOnly, ..Config::default() })
        });
        let request = send(&mut alice, &arp_request()).remove(0);
        let reply = deliver(&mut bob, &request).remove(0);
        let [question, confirm] = deliver(&mut alice, &reply).try_into().unwrap();
        deliver(&mut bob, &question);
        let acknowledge = deliver(&mut bob, &confirm).remove(0);
        for (part, frame) in [
            ("request", request),
            ("reply", reply),
            ("sealed_arp_request", question),
            ("sealed_confirm", confirm),
            ("sealed_acknowledge", acknowledge),
        ] {
            let name = format!("{name}.{part}");
            assert_eq!(hex::encode(unpadded(&frame)), hex::encode(recorded(&name)), "{name}");
        }
    }
}
