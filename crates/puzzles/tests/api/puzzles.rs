//! Difficulties, and non-interactive puzzles.

use cll_puzzles::square_root::Prime;
use cll_puzzles::{Control, Difficulty, Error, Puzzle, Scheme, Solution, Work};
use proptest::prelude::*;

use crate::oracle::seeded;
use crate::*;

#[test]
fn a_solution_is_good_for_its_binding_and_every_byte_counts() {
    for difficulty in &every_scheme()[..3] {
        let solution = solve_own(*difficulty);
        assert_eq!(solution.verify(&request(), *difficulty), Ok(difficulty.work()));
        assert_eq!(solution.verify(&other_request(), *difficulty), Err(Error::WrongSolution));
        for changed in each_byte_changed(&solution.to_bytes()) {
            let verdict = Solution::from_bytes(&changed)
                .and_then(|changed| changed.verify(&request(), *difficulty));
            assert!(verdict.is_err(), "{difficulty}");
        }
    }
}

#[test]
fn a_solution_must_meet_the_demand() {
    let solution = solve_own(roots(2));
    assert_eq!(solution.verify(&request(), roots(1)), Ok(roots(2).work()));
    assert_eq!(
        solution.verify(&request(), roots(3)),
        Err(Error::TooEasy { work: roots(2).work(), demanded: roots(3).work() })
    );
    assert_eq!(
        solution.verify(&request(), Difficulty::hash_reversal(0).unwrap()),
        Err(Error::WrongScheme { found: Scheme::SquareRoot, demanded: Scheme::HashReversal })
    );
}

#[test]
fn the_start_of_a_chain_of_roots_is_no_solution_of_its_own() {
    let mut bytes = solve_own(roots(2)).to_bytes();
    bytes[3] = 1;
    bytes.truncate(bytes.len() - 33);
    let shortened = Solution::from_bytes(&bytes).unwrap();
    assert_eq!(shortened.verify(&request(), roots(1)), Err(Error::WrongSolution));
}

#[test]
fn only_the_verifier_can_vouch_for_a_prime_that_is_not_built_in() {
    let own = Difficulty::square_root(Prime::find(320, &Control::new()).unwrap(), 1).unwrap();
    let solution = Solution::from_bytes(&solve_own(own).to_bytes()).unwrap();
    assert_eq!(solution.verify(&request(), own), Ok(own.work()));
    assert_eq!(solution.verify(&request(), roots(1)), Err(Error::UnknownPrime));
    assert_eq!(solution.verify(&request(), solution.difficulty()), Err(Error::UnknownPrime));
}

#[test]
fn a_puzzle_with_a_composite_modulus_ends_in_an_error() {
    let mut bytes = Puzzle::new(roots(1)).unwrap().to_bytes();
    // Below the built-in prime's 435, every multiplier gives a composite.
    for multiplier in (3u32..435).step_by(2) {
        bytes[8..12].copy_from_slice(&multiplier.to_be_bytes());
        let outcome = Puzzle::from_bytes(&bytes).and_then(|p| p.solve(&request(), &Control::new()));
        assert_eq!(outcome, Err(Error::NoSquareRoot));
    }
}

#[test]
fn parameters_beyond_their_limits_are_refused() {
    let largest = Prime::BUILT_IN[11];
    for outcome in [
        Difficulty::hash_reversal(49),
        Difficulty::partial_preimage(50),
        Difficulty::gpuz(65, 0),
        Difficulty::gpuz(49, 0),
        Difficulty::gpuz(8, 256),
        Difficulty::square_root(largest, 0),
        Difficulty::square_root(largest, 16),
        Difficulty::square_root(Prime::BUILT_IN[0], 65),
        Difficulty::for_work(Scheme::Gpuz, Work::from_hashes(0)),
        Difficulty::for_work(Scheme::HashReversal, Work::from_hashes(u64::MAX)),
        Difficulty::for_work(Scheme::SquareRoot, Work::from_hashes(1 << 30)),
        Difficulty::for_work_within(Scheme::SquareRoot, Work::from_hashes(1 << 24), 1400),
        Difficulty::for_work_within(Scheme::SquareRoot, Work::from_hashes(1), 60),
        Difficulty::for_work_within(Scheme::Gpuz, Work::from_hashes(1), 0),
    ] {
        assert!(matches!(outcome, Err(Error::OutOfRange { .. })), "{outcome:?}");
    }
    assert_eq!(Puzzle::new(Difficulty::partial_preimage(8).unwrap()), Err(Error::NeedsIssuer));
}

#[test]
fn the_stated_work_is_what_a_search_takes_on_average() {
    for difficulty in [Scheme::HashReversal, Scheme::Gpuz, Scheme::PartialPreimage]
        .map(|scheme| Difficulty::for_work(scheme, Work::from_hashes(300)).unwrap())
    {
        let issuer = issuer();
        // One thread returns the first counter that works, which ends the encoding.
        let tries = (0..10_000).map(|_| {
            let bytes = solve(issuer.issue(at(0), difficulty, &request())).to_bytes();
            1 + u64::from_be_bytes(*bytes.last_chunk().unwrap())
        });
        // Seven standard deviations each way.
        assert!((279..=321).contains(&(tries.sum::<u64>() / 10_000)), "{difficulty}");
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn hash_puzzles_match_any_work(work in 1u64..=1 << 48, shift in 0u32..48) {
        let work = (work >> shift).max(1);
        for scheme in [Scheme::HashReversal, Scheme::Gpuz, Scheme::PartialPreimage] {
            let difficulty = Difficulty::for_work(scheme, Work::from_hashes(work)).unwrap();
            prop_assert!((work..=work + work / 50_000).contains(&difficulty.work().hashes()));
            let puzzle = issuer().issue(at(0), difficulty, &request());
            prop_assert_eq!(Puzzle::from_bytes(&puzzle.to_bytes()), Ok(puzzle));
        }
    }

    #[test]
    fn roots_match_work_within_a_tenth(exponent in 4.0..8.1f64) {
        let work = 10f64.powf(exponent) as u64;
        let difficulty = Difficulty::for_work(Scheme::SquareRoot, Work::from_hashes(work)).unwrap();
        prop_assert!(difficulty.work().hashes().abs_diff(work) <= work / 10, "{difficulty}");
        prop_assert!(difficulty.solution_len() <= Solution::MAX_LEN);
    }

    #[test]
    fn roots_fit_the_room_that_is_given(work in 1u64..1_000_000, room in 1100usize..1500) {
        let work = Work::from_hashes(work);
        let difficulty = Difficulty::for_work_within(Scheme::SquareRoot, work, room).unwrap();
        prop_assert!(difficulty.solution_len() <= room);
    }
}
