//! A program that was written against the first release's names still compiles and works.

#![allow(deprecated)]

use std::time::{Duration, SystemTime};

use cll_proto::{
    Config, Credentials, Endpoint, MemoryError, MemoryError::Damaged, Now, Stranger, pki::*,
};

#[test]
fn the_old_names_do_what_they_did() {
    let (now, day) = (Now::new(Duration::ZERO, SystemTime::now()), Duration::from_secs(86_400));
    let key = |seed| PrivateKey::from_ed25519_seed(&[seed; 32]).unwrap();
    let ca = Authority::create("lab", key(0), now.wall, day).unwrap();
    let template = Template::host("alice", Mac([2, 0, 0, 0, 0, 1]), []);
    let certificate = ca.issue(&template, key(1).public_key(), now.wall, day).unwrap();
    let trust = TrustBundle::new([ca.certificate().clone()]).unwrap();
    let credentials = Credentials::new(certificate, key(1), trust).unwrap();
    let mut endpoint = Endpoint::new(now, Config::default(), credentials).unwrap();

    let memory = endpoint.memory(now);
    let results: [Result<(), MemoryError>; 2] =
        [&memory[..], b""].map(|it| endpoint.restore(now, it));
    assert_eq!(results, [Ok(()), Err(Damaged)]);
    assert_eq!(endpoint.poll_memory(now), None);

    let mut plain = *b"\xff\xff\xff\xff\xff\xff\x02\0\0\0\0\x09\x88\xb5";
    assert_eq!(endpoint.handle_inbound(now, &mut plain), None);
    let strangers: Vec<_> = endpoint.strangers().map(|Stranger { mac, .. }| mac.0[5]).collect();
    assert_eq!(strangers, [9]);
    assert_eq!((endpoint.guests().count(), endpoint.duplicates().count()), (0, 0));
    let list = ca.revoke_with_keys(None, &[], &[[7; 32]], now.wall).unwrap();
    assert_eq!(endpoint.check_edition(&list), Ok(()));
}
