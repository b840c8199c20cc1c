//! Proofs that are well formed, with a right checksum, and false.

use cll_puzzles::timelock;
use num_bigint::BigUint;

use super::*;

const CHANGED: &str = "one of them was changed";
const WIDTH: usize = 256;
const LINK_LEN: usize = 34 + WIDTH;

/// Edits the encoded work, and passes the result through its file format.
fn with_work(proof: &Proof, edit: impl FnOnce(&mut Vec<u8>)) -> Proof {
    let mut bytes = match &proof.work {
        Work::OpenEnded(work) => work.to_bytes(),
        Work::Chain(chain) => chain.to_bytes(),
    };
    edit(&mut bytes);
    let work = match proof.work {
        Work::OpenEnded(_) => Work::OpenEnded(timelock::Proof::from_bytes(&bytes).unwrap()),
        Work::Chain(_) => Work::Chain(Chain::from_bytes(&bytes).unwrap()),
    };
    Proof::from_text(&Proof { work, ..proof.clone() }.to_text()).unwrap()
}

fn with_last_value(proof: &Proof, change: impl FnOnce(BigUint) -> BigUint) -> Proof {
    with_work(proof, |bytes| {
        let old = bytes.split_off(bytes.len() - WIDTH);
        let new = change(BigUint::from_bytes_be(&old)).to_bytes_be();
        bytes.extend(vec![0; WIDTH - new.len()].into_iter().chain(new));
    })
}

#[test]
fn work_cannot_be_moved_to_another_author_document_or_assignment() {
    for (chain, amounts, squarings) in [(&[][..], &[3000][..], 3000), (&[1, 2], &[1, 0, 0], 4000)] {
        let (_folder, course) = course(chain);
        let proof = honest(course.puzzle(), amounts);
        assert_eq!(course.check(&proof).unwrap(), squarings);

        let relabelled = |claim| Proof { claim, ..proof.clone() };
        let author = Claim { author: "Eve".parse().unwrap(), ..proof.claim.clone() };
        assert_refused(course.check(&relabelled(author)), CHANGED);
        let document = Claim { sha256: Digest::of(b"Improved."), ..proof.claim.clone() };
        assert_refused(course.check(&relabelled(document)), CHANGED);

        let (_folder, other) = super::course(chain);
        assert_refused(other.check(&proof), "for another assignment");
        assert!(other.check(&relabelled(claim(other.puzzle()))).is_err());
    }
}

#[test]
fn a_changed_count_is_refused() {
    let (_folder, course) = course(&[]);
    let proof = honest(course.puzzle(), &[3000]);
    for count in [0, 2999, 3001, u64::MAX] {
        let forged = with_work(&proof, |bytes| bytes[2..10].copy_from_slice(&count.to_be_bytes()));
        assert_refused(course.check(&forged), CHANGED);
    }
}

#[test]
fn solutions_for_the_factors_of_a_digest_do_not_combine() {
    let (_folder, course) = course(&[]);
    let Keys::OpenEnded(key) = &course.puzzle().terms.keys else { panic!("it has fixed keys") };
    let n = BigUint::from_bytes_be(&key.modulus());
    let solve = |base: &BigUint| base.modpow(&(BigUint::from(1u8) << 3000), &n);

    // Whichever factors were solved in advance, their product is the solution for the bare digest.
    let digest = BigUint::from_bytes_be(&Digest::of(ESSAY).0);
    let proof = honest(course.puzzle(), &[3000]);
    assert_refused(course.check(&with_last_value(&proof, |_| solve(&digest))), CHANGED);
    for fixed_point in [0u8, 1] {
        assert!(course.check(&with_last_value(&proof, |_| fixed_point.into())).is_err());
    }
}

#[test]
fn links_cannot_be_repeated_swapped_or_passed_off_as_longer() {
    let (_folder, course) = course(&[1, 2]);
    let proof = honest(course.puzzle(), &[0, 0]);
    let repeated = with_work(&proof, |bytes| bytes.copy_within(4..4 + LINK_LEN, 4 + LINK_LEN));
    let swapped = with_work(&proof, |bytes| bytes[4..].rotate_left(LINK_LEN));
    assert_refused(course.check(&repeated), CHANGED);
    assert_refused(course.check(&swapped), CHANGED);

    let longer = fixed_keys(course.puzzle())[1].id();
    let promote =
        |bytes: &mut Vec<u8>| bytes[4 + LINK_LEN..][..32].copy_from_slice(longer.as_bytes());
    assert!(course.check(&with_work(&proof, promote)).is_err());
}

#[test]
fn a_link_plus_the_modulus_is_refused() {
    // The sum must fit the link's width, which depends on the key and the link.
    for _ in 0..20 {
        let (_folder, course) = course(&[1]);
        let n = BigUint::from_bytes_be(&fixed_keys(course.puzzle())[0].modulus());
        for links in 1..20 {
            let (proof, mut fits) = (honest(course.puzzle(), &vec![0; links]), false);
            let forged = with_last_value(&proof, |value| {
                fits = (&value + &n).bits() <= 2048;
                if fits { value + &n } else { value }
            });
            if fits {
                return assert_refused(course.check(&forged), "malformed time-lock link");
            }
        }
    }
    panic!("no sum was short enough");
}

#[test]
fn no_usual_exponent_stands_in_for_the_work_and_no_modulus_has_two() {
    let (_folder, course) = course(&[1, 20]);
    let (puzzle, proof) = (course.puzzle(), honest(course.puzzle(), &[1]));
    let [short, key] = fixed_keys(puzzle) else { panic!("it has two keys") };
    assert_ne!(short.modulus(), key.modulus());

    let binding = puzzle.binding(&proof.claim.author, proof.claim.sha256);
    let start = Chain::new().solver(key, &binding).checkpoint();
    let (m, n) =
        (BigUint::from_bytes_be(&start[44..][..WIDTH]), BigUint::from_bytes_be(&key.modulus()));
    let raised = |exponent: BigUint| with_last_value(&proof, |_| m.modpow(&exponent, &n));
    let z = BigUint::from_bytes_be(&key.exponent()) >> 65;
    assert_eq!(course.check(&raised((BigUint::from(1u8) << 20_000) + z)).unwrap(), 20_000);
    for exponent in [3u32, 17, 65_537] {
        assert_refused(course.check(&raised(exponent.into())), CHANGED);
    }
}

#[test]
fn a_puzzle_with_altered_terms_is_refused() {
    let (_folder, course) = course(&[]);
    let mut der = course.puzzle().certificate.der().to_vec();
    let deadline = der.windows(10).position(|text| text == b"2015-01-15").unwrap();
    der[deadline + 9] = b'6';
    let altered =
        cll_pki::pem::encode("CERTIFICATE", &der) + &course.puzzle().authorities[0].to_pem();
    assert_refused(Puzzle::from_pem(&altered), "the puzzle was altered");
}

#[test]
fn the_servers_address_holds_only_for_the_puzzle_that_signed_it() {
    let ((_first, course), (_second, other)) = (course(&[]), course(&[]));
    let named = |signer: &Course| {
        let key = signer.receipt_key().unwrap();
        course.puzzle().clone().with_server("https://example.edu/a", &key).unwrap().to_pem()
    };
    assert_eq!(Puzzle::from_pem(&named(&course)).unwrap().server(), Some("https://example.edu/a/"));
    assert_refused(Puzzle::from_pem(&named(&other)), "address in the puzzle was altered");
}

#[test]
fn squaring_again_refuses_work_that_was_done_for_another_author() {
    for (chain, amounts) in [(&[][..], &[500][..]), (&[1], &[0, 0])] {
        let (folder, course) = course(chain);
        let (essay, mut proof) = (folder.path().join("essay"), honest(course.puzzle(), amounts));
        std::fs::write(&essay, ESSAY).unwrap();
        for (author, is_valid) in [("Ada", true), ("Eve", false)] {
            proof.claim.author = author.parse().unwrap();
            std::fs::write(essay.with_extension("osr"), proof.to_text()).unwrap();
            let reports = course.puzzle().verify(&essay, &crate::Check::default(), |_, _| {});
            assert_eq!(reports.unwrap()[0].valid, is_valid);
        }
    }
}
