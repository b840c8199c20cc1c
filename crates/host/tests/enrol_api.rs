//! A caller of `cll_host::enrol` as version 1 released it. Every error is a `cll_host::Error`.

use std::{
    fs,
    panic::{RefUnwindSafe, UnwindSafe},
    time::{Duration, SystemTime},
};

use cll_host::{
    Address, Error,
    enrol::{self, Ca, Host, Revocation, Roster, Trust},
};
use cll_pki::{Certificate, KeyType, Role, TrustBundle, VerifyError};

const DAY: Duration = Duration::from_secs(86_400);

fn has_auto_traits<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}

#[test]
fn the_released_calls_compile_and_work() {
    has_auto_traits::<(Ca, Host, Revocation, Roster, Trust, Address, TrustBundle)>();
    let scratch = tempfile::tempdir().unwrap();
    let path = |name| scratch.path().join(name);
    let made: Result<_, Error> = enrol::create_ca(&path("ca"), "lab", KeyType::Ed25519, 9 * DAY);
    let key: Result<_, Error> = enrol::create_key(&path("key"), KeyType::P256);
    let opened: Result<Ca, Error> = Ca::open(&path("ca"));
    let (root, key, mut ca) = (made.unwrap(), key.unwrap(), opened.unwrap());

    let address: Result<Address, Error> = "192.0.2.1/24".parse();
    let mut host = Host::new("alice", "020000000001".parse().unwrap(), vec![address.unwrap()]);
    (host.is_router, host.public_key) = (true, Some(key.clone()));
    (host.floating, host.dhcp_pool) = (vec![[192, 0, 2, 9].into()], "192.0.2.0/25".parse().ok());
    let issued: Result<Certificate, Error> = ca.issue(&host, &path("alice"));
    let alice = issued.unwrap();
    assert_eq!((alice.public_key(), alice.roles()), (&key, &[Role::Host, Role::Router][..]));
    assert!(alice.addresses().len() == 2 && ca.warnings()[0].contains("the server's own address"));

    fs::write(path("hosts.csv"), "bob,020000000002,dhcp").unwrap();
    let roster: Result<Roster, Error> = Roster::load(&path("hosts.csv"), None);
    let mut roster = roster.unwrap();
    roster.hosts_mut().for_each(|host: &mut Host| host.key_type = KeyType::P256);
    let all: Result<Vec<Certificate>, Error> = ca.issue_all(roster, scratch.path());
    assert_eq!(all.unwrap()[0].public_key().to_string(), "p256");

    let ids: (Result<[u8; 4], Error>, Result<usize, Error>) =
        (ca.add_master_key(), ca.retire_master_keys());
    assert_eq!((ids.0.is_ok(), ids.1.unwrap()), (true, 1));

    let revoked: Result<Revocation, Error> = ca.revoke(&[path("alice")]);
    let Revocation { file, list, added, known, .. } = revoked.unwrap();
    assert_eq!((file, list.len(), added.len(), known.len()), (path("ca/revoked.crl"), 2, 2, 0));
    let trust: Result<Trust, Error> = Trust::load(&path("ca"));
    let trust = trust.unwrap();
    assert_eq!(trust.bundle().certificates(), [root]);
    assert_eq!(trust.verify(&alice, SystemTime::now()), Err(VerifyError::Revoked("alice".into())));

    // These two stay all or nothing.
    let renewed: Result<Vec<Certificate>, Error> =
        ca.renew(&[path("bob"), path("alice")], &[trust], DAY);
    assert!(renewed.is_err() && !path("bob/host.crt.old").exists());
    fs::write(path("hosts.csv"), "bob,020000000002,dhcp\ncarol,020000000003,dhcp").unwrap();
    let again = ca.issue_all(Roster::load(&path("hosts.csv"), None).unwrap(), scratch.path());
    assert!(again.is_err() && !path("carol").exists());
}
