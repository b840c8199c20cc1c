//! FVDS, alone and with a puzzle built in.

use std::time::Instant;

use cll_puzzles::Error;
use cll_puzzles::admission::Verifier;
use cll_puzzles::fvds::{Signature, SignedSolution};

use crate::*;

fn signed(puzzle: Puzzle) -> SignedSolution {
    SignedSolution::new(&puzzle, solve(puzzle), &request(), &CLIENT).unwrap()
}

#[test]
fn a_signature_is_unique_and_good_for_one_key_and_message() {
    for size in [SIZE, ModulusSize::Bits3072, ModulusSize::Bits4096] {
        let key = SigningKey::generate(size).unwrap();
        let (public, signature) = (key.verifying_key(), key.sign(b"message").unwrap());
        assert_eq!(public.verify(b"message", &signature), Ok(()));
        assert_eq!(key.sign(b"message").as_ref(), Ok(&signature));
        assert_eq!(public.verify(b"massage", &signature), Err(Error::BadSignature));
        assert_eq!(CLIENT.verifying_key().verify(b"message", &signature), Err(Error::BadSignature));
        for changed in each_byte_changed(&signature.to_bytes()) {
            assert!(
                Signature::from_bytes(&changed)
                    .and_then(|s| public.verify(b"message", &s))
                    .is_err()
            );
        }
    }
}

#[test]
fn every_scheme_can_be_signed_and_so_can_no_work_at_all() {
    let papers = [Difficulty::gpuz(12, 0).unwrap(), Difficulty::gpuz(0, 0).unwrap()];
    for difficulty in every_scheme().into_iter().chain(papers) {
        let issuer = issuer();
        let bytes = signed(issuer.issue(at(0), difficulty, &request())).to_bytes();
        let redeem = |bytes: &[u8]| {
            let signed = SignedSolution::from_bytes(bytes)?;
            issuer.redeem_signed(at(0), &signed, &request(), |_| Some(CLIENT.verifying_key()))
        };
        assert!(each_byte_changed(&bytes).all(|changed| redeem(&changed).is_err()));
        assert_eq!(redeem(&bytes), Ok(difficulty.work()));
        assert_eq!(redeem(&bytes), Err(Error::Replayed));
    }
}

#[test]
fn the_key_is_looked_up_only_after_the_cookie_and_the_puzzle() {
    let issuer = issuer();
    let genuine = signed(issuer.issue(at(0), roots(1), &request()));
    let mut bytes = genuine.to_bytes();
    bytes[60] ^= 1;
    let unsolved = SignedSolution::from_bytes(&bytes).unwrap();
    let never = |_| panic!("the key was looked up");
    let relayed = issuer.redeem_signed(at(0), &genuine, &other_request(), never);
    assert_eq!(relayed, Err(Error::BadCookie));
    assert_eq!(
        issuer.redeem_signed(at(0), &unsolved, &request(), never),
        Err(Error::WrongSolution)
    );
    assert_eq!(issuer.redeem_signed(at(0), &genuine, &request(), |_| None), Err(Error::UnknownKey));
}

#[test]
fn a_signature_cannot_be_moved_to_another_solution() {
    let (verifier, demand) = (Verifier::new(8, Duration::from_secs(9)).unwrap(), roots(1));
    let redeem = |signed: &SignedSolution, binding| {
        let find_key = |_| Some(CLIENT.verifying_key());
        verifier.redeem_signed(Instant::now(), signed, &binding, demand, find_key)
    };
    let puzzle = Puzzle::new(demand).unwrap();
    let (genuine, thief) = (signed(puzzle), puzzle.solve(&other_request(), &Control::new()));
    let (mut bytes, thief) = (genuine.to_bytes(), thief.unwrap().to_bytes());
    bytes[2..thief.len()].copy_from_slice(&thief[2..]);
    let moved = SignedSolution::from_bytes(&bytes).unwrap();
    assert_eq!(redeem(&moved, other_request()), Err(Error::BadSignature));
    assert_eq!(redeem(&genuine, request()), Ok(demand.work()));
}
