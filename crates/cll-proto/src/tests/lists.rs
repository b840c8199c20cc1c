//! Revocation lists that an insider could make up.

use cll_pki::RevocationList;

use super::*;
use crate::{job_slot::JobSlot, revocation};

#[test]
fn a_revoked_intermediate_loses_its_hosts_and_its_own_revocations() {
    let (key, day) =
        (|n| PrivateKey::from_ed25519_seed(&[n; 32]).unwrap(), Duration::from_secs(86_400));
    let root = Authority::create("lab", key(0xca), now().wall, day).unwrap();
    let branch = root.issue_intermediate("branch", key(9).public_key(), now().wall, day).unwrap();
    let branch = Authority::new(branch, key(9)).unwrap();
    let trust = || TrustBundle::new([&root, &branch].map(|ca| ca.certificate().clone())).unwrap();
    let host = |n, ca: &Authority| {
        let template = Template::host("host", mac(n), [[192, 0, 2, n].into()]);
        let certificate = ca.issue(&template, key(n).public_key(), now().wall, day).unwrap();
        Credentials::new(certificate, key(n), trust()).unwrap()
    };
    let start = |credentials| Endpoint::new(now(), Config::default(), credentials).unwrap();
    let revoking = |ca: &Authority, n| {
        ca.revoke_with_keys(None, &[], &[key(n).public_key().fingerprint()], now().wall).unwrap()
    };
    let is_answered = |bob: &mut Endpoint, n, ca| {
        let request = [&mac(2).0[..], &mac(n).0, &[0x88, 0xb5]].concat();
        deliver(bob, &send(&mut start(host(n, ca)), &request)[0]);
        bob.peers(now()).any(|peer| peer.mac == mac(n))
    };

    let mut bob = start(host(2, &root));
    bob.add_revocations(now(), revoking(&branch, 1)).unwrap();
    assert_eq!([is_answered(&mut bob, 1, &root), is_answered(&mut bob, 3, &branch)], [false, true]);
    bob.add_revocations(now(), revoking(&root, 9)).unwrap();
    assert!(bob.peers(now()).all(|peer| peer.state == crate::PeerState::Closed));
    assert!(!is_answered(&mut bob, 4, &branch));
    // A reload brings the intermediate's certificate back, but not our trust in it.
    bob.reconfigure(now(), Config::default(), host(2, &root)).unwrap();
    assert!(!is_answered(&mut bob, 5, &branch));
    assert!(is_answered(&mut bob, 1, &root), "the intermediate's list has ended with it");

    // Nor does that list outlast the root, although the intermediate is still in the bundle.
    let mut carol = start(host(2, &root));
    carol.add_revocations(now(), revoking(&branch, 1)).unwrap();
    let other = Authority::create("other", key(8), now().wall, day).unwrap();
    let rootless = TrustBundle::new([&other, &branch].map(|ca| ca.certificate().clone())).unwrap();
    carol.reconfigure(now(), Config::default(), host(2, &other).with_trust(rootless)).unwrap();
    assert!(carol.revocations().is_empty());
}

#[test]
fn a_list_from_a_peer_counts_only_with_the_cas_signature() {
    let key = PrivateKey::from_ed25519_seed(&[0xca; 32]).unwrap();
    let ca = Authority::create("lab", key, now().wall, Duration::from_secs(86_400)).unwrap();
    let genuine = ca.revoke_with_keys(None, &[], &[[7; 32]], now().wall).unwrap().der().to_vec();
    let mut forged = genuine.clone();
    let banned_at = forged.windows(32).position(|key| key == [7; 32]).unwrap();
    forged[banned_at] = 8;
    RevocationList::from_der(&forged).unwrap();

    let verdicts = [genuine, forged].map(|der| {
        let job = revocation::Job(mac(2), der, JobSlot::default().occupy());
        job.run(&credentials(1).trust).1.is_some()
    });
    assert_eq!(verdicts, [true, false]);
}
