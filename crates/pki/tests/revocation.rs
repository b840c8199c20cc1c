//! Revocation lists, through the public API.

use std::{
    fs,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_pki::{
    Authority, Certificate, Error, KeyType, Mac, PrivateKey, RevocationList, Role, Template,
    TrustBundle, VerifyError,
};

const DAY: Duration = Duration::from_secs(86_400);

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn authority(key_type: KeyType) -> Authority {
    Authority::create("lab", PrivateKey::generate(key_type).unwrap(), now(), DAY).unwrap()
}

fn trusting(ca: &Authority) -> TrustBundle {
    TrustBundle::new([ca.certificate().clone()]).unwrap()
}

fn host(ca: &Authority) -> Certificate {
    let key = PrivateKey::generate(KeyType::Ed25519).unwrap();
    let holder = Template::host("alice", Mac([2, 0, 0, 0, 0, 1]), []);
    ca.issue(&holder, key.public_key(), now(), DAY).unwrap()
}

fn revokes(list: &RevocationList, certificate: &Certificate) -> bool {
    list.revokes(&certificate.public_key().fingerprint())
}

#[test]
fn each_list_keeps_the_keys_of_the_one_before() {
    for key_type in [KeyType::Ed25519, KeyType::P256, KeyType::Rsa2048] {
        let ca = authority(key_type);
        let hosts = [host(&ca), host(&ca), host(&ca)];
        let empty = ca.revoke(None, &[], now()).unwrap();
        let second = ca.revoke(Some(&empty), &hosts[..1], now()).unwrap();
        let third = ca.revoke(Some(&second), &hosts[1..2], now() + 9 * DAY).unwrap();
        let again = ca.revoke(Some(&third), &hosts[..2], now()).unwrap();

        assert!(empty.is_empty());
        assert_eq!((third.number(), third.len(), again.len()), (3, 2, 2));
        assert_eq!(hosts.each_ref().map(|host| revokes(&third, host)), [true, true, false]);
        assert_eq!(third.issuer_id(), ca.key().public_key().fingerprint()[..8]);
        assert_eq!(trusting(&ca).verify_list(&third), Ok(()));
    }
}

#[test]
fn a_namesake_can_neither_revoke_nor_be_continued() {
    let (ca, rogue) = (authority(KeyType::Ed25519), authority(KeyType::Ed25519));
    let list = rogue.revoke(None, &[host(&ca)], now()).unwrap();
    assert_eq!(trusting(&ca).verify_list(&list), Err(VerifyError::UnknownListIssuer("lab".into())));
    assert!(matches!(ca.revoke(Some(&list), &[], now()), Err(Error::ForeignList(_))));
}

#[test]
fn a_trusted_ca_cannot_sign_under_the_id_of_another() {
    let (ca, other) = (authority(KeyType::Ed25519), authority(KeyType::Ed25519));
    let trust = TrustBundle::new([&ca, &other].map(|ca| ca.certificate().clone())).unwrap();
    let signed_by = |signer: &Authority| {
        let mut der = ca.revoke(None, &[], now()).unwrap().der().to_vec();
        // Between the outer header, and the algorithm with its signature.
        let (start, len) = (2 + usize::from(der[1] & 0x7f), der.len());
        let signature = signer.key().sign(&der[start..len - 74]).unwrap();
        der[len - 64..].copy_from_slice(&signature);
        trust.verify_list(&RevocationList::from_der(&der).unwrap())
    };
    assert!(signed_by(&ca).is_ok());
    assert!(signed_by(&other).is_err());
}

#[test]
fn changing_any_byte_of_a_list_gets_it_refused() {
    let ca = authority(KeyType::Ed25519);
    let (trust, list) = (trusting(&ca), ca.revoke(None, &[host(&ca), host(&ca)], now()).unwrap());
    for index in 0..list.der().len() {
        assert!(RevocationList::from_der(&list.der()[..index]).is_err());
        for bit in [0x01, 0x80] {
            let mut der = list.der().to_vec();
            der[index] ^= bit;
            if let Ok(changed) = RevocationList::from_der(&der) {
                assert!(trust.verify_list(&changed).is_err(), "byte {index}");
            }
        }
    }
}

#[test]
fn a_file_holds_several_lists_and_ten_thousand_keys() {
    let (ca, other) = (authority(KeyType::Ed25519), authority(KeyType::Ed25519));
    let hosts: Vec<_> = (0..10_000).map(|_| host(&ca)).collect();
    let long = ca.revoke(None, &hosts, now()).unwrap().to_pem();
    let short = other.revoke(None, &[], now()).unwrap().to_pem();
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("Ours:\n{long}\nTheirs:\n{short}").replace('\n', "\r\n");
    let utf16 =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(&file, utf16).unwrap();

    let lists = RevocationList::load_all(file.path()).unwrap();
    assert_eq!(lists.iter().map(RevocationList::len).collect::<Vec<_>>(), [10_000, 0]);
    assert!(hosts.iter().all(|host| revokes(&lists[0], host)));
    trusting(&ca).verify_list(&lists[0]).unwrap();

    for damaged in [&text[..text.len() - 30], &text[20..]] {
        fs::write(&file, damaged).unwrap();
        let error = RevocationList::load_all(file.path()).unwrap_err();
        assert!(matches!(error.cause, Error::DamagedPem));
    }
}

#[test]
fn an_intermediate_is_revoked_with_its_hosts_and_only_by_a_ca_above_it() {
    let intermediate = |issuer: &Authority, name| {
        let key = PrivateKey::generate(KeyType::Ed25519).unwrap();
        let certificate = issuer.issue_intermediate(name, key.public_key(), now(), DAY).unwrap();
        Authority::new(certificate, key).unwrap()
    };
    let (root, other_root) = (authority(KeyType::Ed25519), authority(KeyType::Ed25519));
    let (branch, sibling) = (intermediate(&root, "branch"), intermediate(&root, "sibling"));
    let all = [&root, &other_root, &branch, &sibling, &intermediate(&branch, "below")];
    let trust = TrustBundle::new(all.map(|ca| ca.certificate().clone())).unwrap();
    let revoked_by = |signer: &Authority, revoked: &Authority| {
        let key = revoked.key().public_key().fingerprint();
        trust.without_revoked(&[signer.revoke_with_keys(None, &[], &[key], now()).unwrap()])
    };
    for (signer, revoked) in [(&sibling, &branch), (&other_root, &branch), (&branch, &root)] {
        assert_eq!(revoked_by(signer, revoked), trust);
    }

    let rest = revoked_by(&root, &branch);
    assert_eq!(
        rest.certificates(),
        [&root, &other_root, &sibling].map(|ca| ca.certificate().clone())
    );
    let is_trusted = |ca| rest.verify(&host(ca), Role::Host, now()).is_ok();
    assert_eq!([&branch, &sibling].map(is_trusted), [false, true]);
    assert!(rest.verify_list(&branch.revoke(None, &[], now()).unwrap()).is_err());
}
