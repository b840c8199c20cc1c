//! The files of version 1, which every later version must still read.

mod v2;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_pki::{
    Authority, Certificate, Mac, PrivateKey, PublicKey, RevocationList, Role, TrustBundle,
    VerifyError,
    dhcp::{ClientKey, MasterKey},
};
use cll_proto::{Cipher, Defence, Legacy, Mode};

use crate::{
    Paths,
    admin::doctor::files::endpoint_at_start,
    enrol::{Ca, Roster, Trust},
    folder::Folder,
    folder::config::Config,
};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1").join(name)
}

fn folder(name: &str) -> Folder {
    Folder::load(&Paths::in_folder(&sample(name))).unwrap()
}

fn certificate(name: &str) -> Certificate {
    Certificate::load(&sample(name)).unwrap()
}

/// The start of 2020.
fn issued_at() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_577_836_800)
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Its name, MAC, key type, roles and addresses.
fn summary(host: &Certificate) -> String {
    let (roles, addresses) = (joined(host.roles()), joined(host.addresses()));
    format!("{}; {}; {}; {roles}; {addresses}", host.name(), host.mac().unwrap(), host.public_key())
}

#[test]
fn every_kind_of_host() {
    for (name, certified, configured) in [
        (
            "alice",
            "02:00:00:00:00:01; ed25519; host; 192.0.2.1 2001:db8::1 192.0.2.100",
            "192.0.2.1/24 2001:db8::1/64",
        ),
        ("server", "02:00:00:00:00:02; ed25519; host; 192.0.2.2", "192.0.2.2/24"),
        ("laptop", "02:00:00:00:00:03; ed25519; host dhcp-client; ", ""),
        ("gateway", "02:00:00:00:00:04; p256; host router; 192.0.2.4", "192.0.2.4/24"),
        ("archive", "02:00:00:00:00:05; rsa2048; host; 192.0.2.5", "192.0.2.5/24"),
        ("phone", "02:00:00:00:00:07; ed25519; host; ", ""),
    ] {
        let Folder { config, credentials, .. } = folder(name);
        let host = credentials.certificate();
        assert_eq!(summary(host), format!("{name}; {certified}"));
        assert_eq!(joined(&config.addresses), configured);
        assert_eq!(host.not_before(), issued_at() - Duration::from_secs(600));
        assert_eq!(host.not_after(), issued_at() + Duration::from_secs(2_900_000 * 86_400));
        let trust = Trust::load(&sample("ca")).unwrap();
        assert_eq!(trust.verify(host, issued_at()), Ok(host.not_after()));
    }
}

#[test]
fn a_ca_of_every_key_type() {
    for key_type in ["p256", "rsa2048", "rsa3072", "rsa4096"] {
        let file = |name| sample(&format!("ca-{key_type}/{name}"));
        let ca = Authority::load(&file("ca.crt"), &file("ca.key")).unwrap();
        assert_eq!(ca.key().public_key().to_string(), key_type);
        let trust = TrustBundle::load(&file("ca.crt")).unwrap();
        let issued = Certificate::load(&file("issued.crt")).unwrap();
        assert_eq!(trust.verify(&issued, Role::Host, issued_at()), Ok(issued.not_after()));
    }
}

#[test]
fn a_key_that_is_not_certified_yet() {
    let public = PublicKey::load(&sample("keygen/host.pub")).unwrap();
    assert_eq!(PrivateKey::load(&sample("keygen/host.key")).unwrap().public_key(), &public);
}

#[test]
fn the_keys_of_dhcp() {
    let lease_key = certificate("server/dhcp.crt");
    assert_eq!(lease_key.roles(), [Role::DhcpServer]);
    assert_eq!(lease_key.pool(), Some("192.0.2.128/25".parse().unwrap()));

    let masters = MasterKey::load_all(&sample("ca/dhcp.secret")).unwrap();
    assert_eq!(masters.len(), 2);
    assert_eq!(MasterKey::load_all(&sample("server/dhcp.secret")).unwrap(), masters);
    let client = ClientKey::load(&sample("laptop/dhcp.secret")).unwrap();
    assert_eq!(client.master_id(), masters[0].id());
    assert_eq!(client.secret(), masters[0].client_key(client.client_id()).secret());
}

#[test]
fn a_revocation_list_in_a_folder_and_in_the_state() {
    let stolen = certificate("stolen/host.crt");
    let verdict = Trust::load(&sample("ca")).unwrap().verify(&stolen, issued_at());
    assert_eq!(verdict, Err(VerifyError::Revoked("stolen".into())));

    // The laptop has it only from a peer.
    assert!(folder("laptop").revocations.is_empty());
    let saved = endpoint_at_start(&Paths::in_folder(&sample("laptop")), folder("laptop"));
    for lists in [folder("server").revocations, saved.unwrap().revocations().to_vec()] {
        let [list]: [RevocationList; 1] = lists.try_into().unwrap();
        assert_eq!((list.issuer(), list.number()), ("Sample LAN", 1));
        assert_eq!(list.keys(), [stolen.public_key().fingerprint()]);
    }
}

/// A copy of the CA's folder.
fn open_ca(scratch: &Path) -> Ca {
    for part in ["", "dhcp-servers"] {
        fs::create_dir_all(scratch.join(part)).unwrap();
        for entry in fs::read_dir(sample("ca").join(part)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                fs::copy(entry.path(), scratch.join(part).join(entry.file_name())).unwrap();
            }
        }
    }
    Ca::open(scratch).unwrap()
}

#[test]
fn the_ca_continues_its_list_and_finds_a_servers_lease_key() {
    let scratch = tempfile::tempdir().unwrap();
    let loose = scratch.path().join("server.crt");
    fs::copy(sample("server/host.crt"), &loose).unwrap();
    let list = open_ca(&scratch.path().join("ca")).revoke(&[loose]).unwrap().list;
    assert_eq!(list.number(), 2);
    for file in ["stolen/host.crt", "server/host.crt", "server/dhcp.crt"] {
        assert!(list.revokes(&certificate(file).public_key().fingerprint()), "{file}");
    }
}

#[test]
fn a_roster() {
    let scratch = tempfile::tempdir().unwrap();
    let (roster, out) = (Roster::load(&sample("hosts.csv"), None).unwrap(), scratch.path());
    let issued = open_ca(&out.join("ca")).issue_all(roster, out).unwrap();
    let expected = [
        "gateway; 02:00:00:00:00:fe; ed25519; host router; 192.0.2.254 2001:db8::fe",
        "desk; 02:00:00:00:00:01; ed25519; host; 192.0.2.1",
        "laptop; 02:00:00:00:00:03; ed25519; host dhcp-client; ",
        "phone; 02:00:00:00:00:04; ed25519; host; ",
    ];
    assert_eq!(issued.iter().map(summary).collect::<Vec<_>>(), expected);
    assert_eq!(
        joined(&Config::load(&out.join("desk/clld.toml")).unwrap().addresses),
        "192.0.2.1/24"
    );
}

#[test]
fn a_config_with_every_key() {
    let config = Config::load(&sample("every-key.toml")).unwrap();
    assert_eq!(joined(&config.addresses), "192.0.2.1/24 2001:db8::1/64");
    assert_eq!((config.interface.as_deref(), config.tap.as_str()), (Some("lan0"), "secure0"));
    assert!(!config.offload);
    assert_eq!((config.workers, config.cpu_percent), (Some(1), 40));
    assert_eq!(config.metrics, Some(([127, 0, 0, 1], 9107).into()));

    let protocol = config.protocol;
    assert_eq!(
        (protocol.cipher, protocol.min_cipher),
        (Cipher::ChaCha20Poly1305, Cipher::AuthOnly)
    );
    assert_eq!((protocol.rekey_after.as_secs(), protocol.rekey_after_frames), (90, 5000));
    assert_eq!((protocol.idle_timeout.as_secs(), protocol.max_peers), (2 * 86_400, 77));
    assert_eq!((protocol.defence, protocol.mode), (Defence::CounterFlooding, Mode::Mixed));
    assert_eq!((protocol.square_root_puzzles, protocol.puzzle_copies), (false, 3));
    assert!(protocol.compression);
    assert_eq!(protocol.pass_ethertypes, [0x88cc, 0x888e, 0x88f7, 0x88b5, 0x88b6]);

    let legacy = |ip: &str, n| Legacy::new(ip.parse().unwrap(), Mac([2, 0, 0, 0, 0, n]));
    let mut router = legacy("192.0.2.254", 254);
    (router.is_router, router.dhcp_pool) = (true, "192.0.2.100-192.0.2.199".parse().ok());
    assert_eq!(protocol.legacy, [legacy("2001:db8::9", 9), router]);
}
