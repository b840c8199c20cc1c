//! The tokens and invitations of the second release, which every later version must still read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use cll_pki::{Certificate, rfc3339};
use serde_json::Value;

use crate::{Token, records::Records};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v2").join(name)
}

#[test]
fn each_token_pins_its_ca_and_finds_its_invitation() {
    let scratch = tempfile::tempdir().unwrap();
    fs::copy(sample("ca/records.db"), scratch.path().join("records.db")).unwrap();
    let mut records = Records::in_folder(scratch.path());
    let authorities = Certificate::load_all(&sample("ca/ca.crt")).unwrap();
    let laptop = hex::encode(records.named("laptop").unwrap()[0].public_key().fingerprint());
    for (name, expected, used_by) in [
        ("laptop", "; 192.0.2.3/24; ; staff; router false, dhcp false", Some(laptop)),
        ("phone", "; ; ; ; router false, dhcp true", None),
        (
            "gateway",
            "02:00:00:00:00:05; 192.0.2.5/24 2001:db8::5/64; 192.0.2.254; staff servers; \
             router true, dhcp false",
            None,
        ),
    ] {
        let printed = fs::read(sample(&format!("invite-{name}.json"))).unwrap();
        let printed: Value = serde_json::from_slice(&printed).unwrap();
        let token: Token = printed["token"].as_str().unwrap().parse().unwrap();
        let pinned = authorities.iter().filter(|ca| token.pins(ca)).map(Certificate::name);
        assert_eq!(Vec::from_iter(pinned), ["Sample issuing"]);

        let stored = records.invitation(&token.id()).unwrap().unwrap();
        assert_eq!(printed["expires"], rfc3339(stored.expires));
        let it = stored.terms;
        let lists = [
            joined(it.mac.as_slice()),
            joined(&it.addresses),
            joined(&it.floating),
            joined(&it.groups),
        ];
        let terms =
            format!("{}; router {}, dhcp {}", lists.join("; "), it.is_router, it.is_dhcp_client);
        assert_eq!((&*it.name, &*terms, stored.used_by), (name, expected, used_by));
    }
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
