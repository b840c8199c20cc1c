//! The primes, the fast solver and the references, against known answers and each other.

use num_bigint::BigUint;
use proptest::prelude::*;

use super::roots::{is_root, solve_digest};
use super::{Method, Prime};
use crate::arith::Backend;
use crate::oracle::{number, seeded, vectors};
use crate::wire::padded;
use crate::{Control, Error};

fn at_level(level: &serde_json::Value) -> Prime {
    *Prime::BUILT_IN.iter().find(|prime| *level == prime.level()).unwrap()
}

fn accepts(prime: Prime, digest: &BigUint, root: &BigUint) -> bool {
    let [digest, root] = [digest, root].map(|number| padded(number, prime.len()));
    is_root(prime, &mut prime.field(Backend::fastest()), &digest, &root)
}

#[test]
fn built_in_primes_are_the_known_ones_and_are_prime() {
    let records = vectors("hard_primes");
    assert_eq!(records.as_array().unwrap().len(), Prime::BUILT_IN.len());
    for record in records.as_array().unwrap() {
        let prime = at_level(&record["l"]);
        let derived = Prime::unproven(prime.level(), prime.multiplier()).unwrap();
        assert_eq!(record["i"], prime.multiplier());
        assert_eq!(record["bits"], prime.value().bits());
        assert_eq!(record["bits"], prime.bits());
        assert_eq!(record["non_residue"], prime.non_residue());
        assert_eq!(record["non_residue"], derived.non_residue());
        assert_eq!(prime.passes_proth(|| Ok(())), Ok(true));
    }
}

#[test]
fn the_search_finds_the_built_in_primes() {
    for &prime in &Prime::BUILT_IN[..7] {
        assert_eq!(Prime::find(prime.level(), &Control::new()), Ok(prime));
    }
    for level in [0, 192, 300, 16448, u32::MAX] {
        assert!(Prime::find(level, &Control::new()).is_err());
    }
}

#[test]
fn known_roots_on_every_backend() {
    for record in vectors("square_roots").as_array().unwrap() {
        let (prime, d, root) =
            (at_level(&record["l"]), number(record, "d"), number(record, "root"));
        for backend in Backend::available() {
            let found = solve_digest(prime, backend, &d.to_bytes_be(), |_| Ok(()));
            assert_eq!(found, Ok(padded(&root, prime.len())), "{prime:?} on {backend:?}");
        }
        assert!(accepts(prime, &d, &root));
        assert!(!accepts(prime, &d, &(prime.value() - &root)), "the larger root");
        assert!(!accepts(prime, &d, &(&root + 1u8)));
    }
}

#[test]
fn no_window_of_nearby_squares_is_accepted_and_no_digest_is_unsolvable() {
    let record = vectors("method1_failure");
    let (prime, d) = (at_level(&record["l"]), number(&record, "d"));
    let solve = |d: &BigUint| {
        let root = solve_digest(prime, Backend::fastest(), &d.to_bytes_be(), |_| Ok(()));
        BigUint::from_bytes_be(&root.unwrap())
    };
    assert!(accepts(prime, &d, &solve(&d)));
    for distance in 1..=record["d_minus_a"].as_u64().unwrap() {
        assert!(!accepts(prime, &d, &solve(&(&d - distance))));
        assert!(!accepts(prime, &d, &solve(&(&d + distance))));
    }
}

#[test]
fn references_find_every_root_modulo_small_primes() {
    use Method::*;
    for p in (3u8..=251).filter(|p| (2..*p).all(|factor| p % factor != 0)) {
        for method in [ThreeModFour, FiveModEight, TonelliShanks, CipollaLehmer] {
            let fits =
                !matches!((method, p % 8), (ThreeModFour, 1 | 5) | (FiveModEight, 1 | 3 | 7));
            for a in 0..p {
                let root = (0..p).find(|&x| u16::from(x).pow(2) % u16::from(p) == u16::from(a));
                match method.square_root(&[a], &[p], &Control::new()) {
                    Err(Error::Malformed { .. }) => assert!(!fits),
                    found => assert_eq!(found, root.map(|x| vec![x]).ok_or(Error::NoSquareRoot)),
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn mueller_agrees_with_the_references(a: [u8; 32], blocks in 4u32..=7) {
        let control = Control::new();
        let prime = Prime::find(64 * blocks, &control).unwrap();
        for method in [Method::TonelliShanks, Method::CipollaLehmer] {
            let expected = method.square_root(&a, &prime.to_be_bytes(), &control);
            prop_assert_eq!(prime.square_root(&a, &control), expected);
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn references_end_with_a_root_or_an_error_for_any_modulus(a: u16, p: u16, method in 0usize..4) {
        use Method::*;
        let method = [ThreeModFour, FiveModEight, TonelliShanks, CipollaLehmer][method];
        if let Ok(root) = method.square_root(&a.to_be_bytes(), &p.to_be_bytes(), &Control::new()) {
            prop_assert_eq!(BigUint::from_bytes_be(&root).pow(2) % p, (a % p).into());
        }
    }
}
