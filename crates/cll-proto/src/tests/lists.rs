//! Revocation lists that an insider could make up.

use cll_pki::RevocationList;

use super::*;
use crate::{job_slot::JobSlot, revocation};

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
