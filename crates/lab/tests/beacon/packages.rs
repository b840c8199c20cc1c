use cll_beacon::{Error, Generator, Package, Schedule};
use cll_lab::beacon::{Ca, epoch};
use cll_pki::{KeyType, PrivateKey, Role, Template, VerifyError};

use super::*;

fn small_package() -> Vec<u8> {
    Ca::new(1).server(1, epoch(), MINUTE).package(1, 3 * MINUTE).unwrap().to_bytes()
}

#[test]
fn any_changed_byte_is_noticed() {
    let (bytes, trust) = (small_package(), Ca::new(1).trust());
    let check = |bytes: &[u8]| Package::from_bytes(bytes)?.verify(&trust, epoch());
    check(&bytes).unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(check(&changed).is_err(), "byte {at} changed");
        assert!(check(&bytes[..at]).is_err(), "cut at {at}");
    }
    assert!(matches!(check(&[&bytes[..], &[0; 32]].concat()), Err(Error::Damaged(_))));
    assert!(matches!(check(&[&[2], &bytes[1..]].concat()), Err(Error::Version(2))));
}

#[test]
fn a_foreign_or_expired_package_replaces_nothing() {
    let mut sim = synchronised(MINUTE);
    sim.start_server(false, 0);
    let foreign = Ca::new(2).server(1, epoch() - DAY, MINUTE).package(1, 7 * DAY).unwrap();
    let error = sim.host.verifier.install(sim.host_now(), foreign).unwrap_err();
    assert!(matches!(error, Error::Untrusted(VerifyError::UnknownIssuer(_))), "{error}");
    let expired = sim.generator.package(1, HOUR).unwrap();
    let error = sim.host.verifier.install(sim.host_now(), expired).unwrap_err();
    assert!(matches!(error, Error::Expired { .. }), "{error}");
    stays_in_step(&mut sim, 3 * MINUTE);
}

#[test]
fn many_packages_of_other_servers_do_not_push_out_the_one_in_use() {
    let mut sim = synchronised(MINUTE);
    sim.start_server(false, 0);
    for n in 2..20 {
        let package = sim.ca.server(n, epoch(), HOUR).package(1, 7 * DAY).unwrap();
        sim.host.verifier.install(sim.host_now(), package).unwrap();
    }
    stays_in_step(&mut sim, 3 * MINUTE);
}

#[test]
fn a_host_certificate_cannot_sign_packages() {
    let ca = Ca::new(1);
    let key = PrivateKey::from_ed25519_seed(&[!1; 32]).unwrap();
    let host = Template::host("b", cll_lab::mac(1), [cll_lab::ip(1).into()]);
    let certificate = ca.0.issue(&host, key.public_key(), epoch(), DAY).unwrap();

    // The same key signed this package, so only the role is wrong.
    let (bytes, der) = (small_package(), certificate.der());
    let rest = &bytes[10 + usize::from(u16::from_be_bytes([bytes[8], bytes[9]]))..];
    let bytes = [&bytes[..8], &(der.len() as u16).to_be_bytes(), der, rest].concat();
    let error = Package::from_bytes(&bytes).unwrap().verify(&ca.trust(), epoch()).unwrap_err();
    assert!(matches!(error, Error::Untrusted(VerifyError::MissingRole(Role::Beacon))));
}

#[test]
fn a_p256_server_works_too() {
    let mut sim = cll_lab::beacon::Simulator::new(0, MINUTE, DAY);
    let key = PrivateKey::generate(KeyType::P256).unwrap();
    let certificate = sim.ca.0.issue(&Template::beacon("b"), key.public_key(), epoch(), DAY);
    let schedule = Schedule::new(epoch(), MINUTE).unwrap();
    sim.generator = Generator::new(schedule, &[9; 32], certificate.unwrap(), key).unwrap().into();
    sim.start_server(true, 0);
    catches_up(&mut sim, 3 * SECOND);
}

#[test]
fn packages_overlap_by_half_and_share_no_fingerprint() {
    let generator = Ca::new(1).server(1, epoch(), MINUTE);
    let [first, same, second] = [1, 30, 31].map(|index| generator.package(index, HOUR).unwrap());
    assert_eq!(first, same);
    assert_eq!((first.indices(), second.indices()), (1..=60, 29..=90));
    let first = first.to_bytes();
    assert!(!cll_lab::contains(&second.to_bytes(), &first[first.len() - 32..]));
}

#[test]
fn a_changed_schedule_has_other_beacons() {
    let value = |start, period| *Ca::new(1).server(1, start, period).beacon(1).value();
    assert_eq!(value(epoch(), MINUTE), value(epoch(), MINUTE));
    assert_ne!(value(epoch(), MINUTE), value(epoch() - HOUR, MINUTE));
    assert_ne!(value(epoch(), MINUTE), value(epoch(), SECOND));
}
