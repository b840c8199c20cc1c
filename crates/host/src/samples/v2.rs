//! The files that the second release added or extended.

use cll_proto::{Endpoint, Now, PostQuantum};
use serde_json::{Value, json};

use super::*;
use crate::{
    fleet::local_parcel,
    folder::{config::policy::check_policy, saved_state::GuestStates},
    network::record::Record,
};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v2").join(name)
}

fn paths(name: &str) -> Paths {
    Paths::in_folder(&sample(name))
}

fn folder(name: &str) -> Folder {
    Folder::load(&paths(name)).unwrap()
}

#[test]
fn a_config_with_every_new_key() {
    let config = Config::load(&sample("every-new-key.toml")).unwrap();
    assert_eq!((config.bridge.as_deref(), config.workers), (Some("br0"), Some(8)));
    assert_eq!((config.mtu, config.link_mtu), (Some(1400), Some(9000)));
    assert_eq!(format!("{:?}", config.encapsulation), "Udp");
    assert_eq!((config.copy_dscp, config.auto_renew), (false, Some(false)));
    let protocol = config.protocol;
    assert_eq!((protocol.post_quantum, protocol.min_protocol), (PostQuantum::Require, 2));
    assert_eq!(protocol.lan, "Büro 2");
    assert_eq!(joined(&protocol.legacy_subnets), "192.0.2.64/28 192.0.2.96/27");
}

#[test]
fn a_host_that_has_joined_and_holds_a_policy_with_every_key() {
    let Folder { config, credentials, site, .. } = folder("laptop");
    let host = credentials.certificate();
    assert_eq!(summary(host), "laptop; 02:00:00:00:00:03; ed25519; host; 192.0.2.3");
    assert_eq!((joined(host.groups()), config.auto_renew), ("staff".into(), Some(true)));
    assert!(credentials.trust().verify(host, Role::Host, issued_at()).is_ok());

    let (policy, text) = (site.policy.unwrap(), fs::read_to_string(sample("site.toml")).unwrap());
    assert_eq!((policy.number(), policy.settings()), (1_577_836_800, &*text));
    assert_eq!(check_policy(&text).unwrap(), "office");
    assert_eq!(config.retired_roots, [[7; 32]]);
    let protocol = config.protocol;
    assert_eq!((protocol.mode, protocol.min_cipher), (Mode::Mixed, Cipher::Aes256Gcm));
    assert_eq!((protocol.post_quantum, protocol.min_protocol), (PostQuantum::Require, 2));
    assert_eq!(joined(&protocol.legacy_subnets), "192.0.2.64/28");
    let mut router = Legacy::new([192, 0, 2, 9].into(), Mac([2, 0, 0, 0, 0, 9]));
    (router.is_router, router.dhcp_pool) = (true, "192.0.2.100-192.0.2.119".parse().ok());
    assert_eq!(protocol.legacy, [router]);
}

#[test]
fn a_renewal_takes_the_place_of_certificates_that_have_ended() {
    assert!(Certificate::load(&sample("server/host.crt")).unwrap().not_after() < issued_at());
    let Folder { credentials, site, .. } = folder("server");
    let (host, renewal) = (credentials.certificate(), site.renewal.unwrap());
    assert_eq!(joined(host.groups()), "dhcp servers");
    for (renewed, role) in
        [(host, Role::Host), (&renewal.lease_certificate.unwrap(), Role::DhcpServer)]
    {
        assert!(credentials.trust().verify(renewed, role, issued_at()).is_ok());
    }
    let masters = MasterKey::load_all(&sample("server/dhcp.secret")).unwrap();
    assert_eq!(MasterKey::all_from_pem(&renewal.text).unwrap(), masters);
}

#[test]
fn a_guests_folder_and_its_lease() {
    let Folder { config, mut guests, .. } = folder("rack");
    let [guest] = &guests.list[..] else { panic!("{:?}", guests.findings) };
    assert_eq!(summary(&guest.certificate), "web; 02:00:00:00:00:04; ed25519; host dhcp-client; ");
    assert_eq!(guest.port.as_deref(), Some("guest4"));

    let saved = GuestStates::load(&paths("rack")).unwrap().take(guest.mac).unwrap();
    let now = Now::new(Duration::ZERO, issued_at() + Duration::from_secs(60));
    let mut endpoint = Endpoint::new(now, config.protocol, guests.credentials.remove(0)).unwrap();
    endpoint.restore(now, &saved).unwrap();
    assert_eq!(endpoint.leased_address(), Some([192, 0, 2, 150].into()));
}

#[test]
fn what_an_issuer_left_for_its_own_host() {
    let parcel = local_parcel::read(&paths("rack")).unwrap().unwrap();
    assert_eq!(parcel.policy, folder("rack").site.policy.unwrap().to_pem());
    let saved = endpoint_at_start(&paths("rack"), folder("rack")).unwrap();
    assert_eq!(parcel.revocations, saved.revocations()[0].to_pem());
}

#[test]
fn the_record_of_each_kind_of_interface() {
    for (name, field, expected) in [
        ("rack", "/bridge", json!("br0")),
        ("laptop", "/parked/routes/0/network", json!("0.0.0.0/0")),
        ("laptop", "/original_mtu", json!(1500)),
        ("server", "/is_multi_queue", json!(true)),
        ("stacked", "/mac", json!(null)),
    ] {
        let record = json!(Record::load(&paths(name)).unwrap().unwrap());
        assert_eq!(record.pointer(field), Some(&expected), "{name}");
        let stored = fs::read(Record::path(&paths(name))).unwrap();
        for (field, value) in serde_json::from_slice::<Value>(&stored).unwrap().as_object().unwrap()
        {
            assert_eq!(record.get(field), Some(value), "{name}: {field}");
        }
    }
}
