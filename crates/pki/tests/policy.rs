//! Who may sign a site policy, and the times of a renewal.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cll_pki::{
    Authority, Certificate, PolicyDraft, PolicyError, PrivateKey, Role, SitePolicy, Template,
};

const DAY: Duration = Duration::from_secs(86_400);

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_ed25519_seed(&[seed; 32]).unwrap()
}

fn root(seed: u8) -> Authority {
    Authority::create(&format!("root {seed}"), key(seed), now(), 365 * DAY).unwrap()
}

fn intermediate() -> Authority {
    let certificate = root(1).issue_intermediate("issuing", key(2).public_key(), now(), DAY);
    Authority::new(certificate.unwrap(), key(2)).unwrap()
}

fn certify(ca: &Authority, role: Role) -> Certificate {
    ca.issue(&Template::with_role("signer", role), key(3).public_key(), now(), DAY).unwrap()
}

/// A policy for root 1, which carries its intermediate and a second root.
fn sign(key: &PrivateKey, signer: Option<&Certificate>) -> SitePolicy {
    let authorities = &[intermediate().certificate().clone(), root(9).certificate().clone()];
    let (ca, settings) = (root(1), "mode = \"mixed\"\n");
    let draft =
        PolicyDraft { root: ca.certificate(), lan: "office", number: 7, authorities, settings };
    SitePolicy::sign(draft, key, signer).unwrap()
}

#[test]
fn only_the_root_and_its_own_policy_keys_sign() {
    let verify = |key: PrivateKey, signer: Option<Certificate>| {
        sign(&key, signer.as_ref()).verify(root(1).certificate())
    };
    assert_eq!(verify(key(1), None), Ok(()));
    assert_eq!(verify(key(3), Some(certify(&root(1), Role::Policy))), Ok(()));
    assert_eq!(verify(key(2), None), Err(PolicyError::BadSignature));
    assert_eq!(
        verify(key(4), Some(certify(&root(1), Role::Policy))),
        Err(PolicyError::BadSignature)
    );
    assert_eq!(verify(key(3), Some(certify(&root(1), Role::Issuer))), Err(PolicyError::NoRole));
    assert_eq!(
        verify(key(3), Some(certify(&intermediate(), Role::Policy))),
        Err(PolicyError::NoRole)
    );
    assert_eq!(
        verify(key(2), Some(intermediate().certificate().clone())),
        Err(PolicyError::NoRole)
    );
    assert!(matches!(
        sign(&key(1), None).verify(root(9).certificate()),
        Err(PolicyError::OtherRoot(_))
    ));
}

#[test]
fn a_policy_key_adds_no_root_and_only_the_root_revokes_it() {
    let signer = certify(&root(1), Role::Policy);
    let (policy, signers) = (sign(&key(3), Some(&signer)), [signer]);
    assert_eq!(policy.authorities().map(Certificate::name).collect::<Vec<_>>(), ["issuing"]);
    assert_eq!(sign(&key(1), None).authorities().count(), 2);
    let is_revoked =
        |by: Authority| policy.is_revoked_by(&[by.revoke(None, &signers, now()).unwrap()]);
    assert_eq!([root(1), intermediate()].map(is_revoked), [true, false]);
}

#[test]
fn the_stored_policy_of_version_1_is_read_and_written_alike() {
    let policy = sign(&key(3), Some(&certify(&root(1), Role::Policy)));
    assert_eq!(SitePolicy::load("tests/samples/policy-v1/policy.pem".as_ref()).unwrap(), policy);
}

#[test]
fn renewals_spread_over_the_middle_third_counted_from_the_issue() {
    let (ca, life) = (root(1), Duration::from_secs(300));
    let offsets = (0..200).map(|n| {
        let template = Template::with_role(&format!("host{n}"), Role::Issuer);
        let certificate = ca.issue(&template, key(3).public_key(), now(), life).unwrap();
        certificate.renewal_time().duration_since(now()).unwrap().as_secs()
    });
    let mut tenths = [0; 10];
    offsets.for_each(|seconds| tenths[(seconds as usize - 100) / 10] += 1);
    assert!(tenths.iter().all(|count| (8..40).contains(count)), "{tenths:?}");
}
