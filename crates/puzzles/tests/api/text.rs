//! Text forms and serde.

use std::fs;

use cll_puzzles::Error;
use cll_puzzles::fvds::SignedSolution;

use crate::*;

#[test]
fn the_text_form_is_the_encoding_in_base64url() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1/issued-gpuz-puzzle.bin");
    let puzzle = Puzzle::from_bytes(&fs::read(path).unwrap()).unwrap();
    // From `basenc --base64url`.
    assert_eq!(
        puzzle.to_string(),
        "AQEDFgAAAAAAAAACAYK_HfYAAAGjGF06YCAs23TAQG4CSKG7RLm_FT3XDHFhr_4UNQ"
    );
}

#[test]
fn a_puzzle_of_each_scheme_travels_as_text_and_is_redeemed() {
    for difficulty in every_scheme() {
        let (issuer, binding) = (issuer(), request().to_string().parse().unwrap());
        let text = issuer.issue(at(0), difficulty, &request()).to_string();
        let puzzle: Puzzle = format!(" {text}\r\n").parse().unwrap();
        let solution = puzzle.solve(&binding, &Control::new()).unwrap();
        let signed = SignedSolution::new(&puzzle, solution.clone(), &binding, &CLIENT).unwrap();
        assert_eq!(signed.to_string().parse(), Ok(signed));
        let received = solution.to_string().parse().unwrap();
        assert_eq!(issuer.redeem(at(1), &received, &request()), Ok(difficulty.work()));
    }
}

#[test]
fn bad_text_is_refused_with_its_cause() {
    let text = issuer().issue(at(0), roots(1), &request()).to_string();
    for (bad, cause) in [
        (String::new(), "cut short"),
        (format!("{text}=="), "base64url"),
        ("é".to_owned(), "base64url"),
        (text.repeat(2), "too long"),
        (solve_own(Difficulty::gpuz(0, 0).unwrap()).to_string(), "something else"),
    ] {
        let error = bad.parse::<Puzzle>().unwrap_err();
        assert!(error.to_string().contains(cause), "{bad}: {error}");
    }
    assert!(matches!("AAAA".parse::<Binding>(), Err(Error::Malformed { .. })));
}

#[cfg(feature = "serde")]
#[test]
fn serde_uses_the_text_form() {
    let puzzle = issuer().issue(at(0), roots(1), &request());
    let all = (puzzle, solve(puzzle), request(), cll_puzzles::Work::from_hashes(7));
    let json = serde_json::to_string(&all).unwrap();
    assert_eq!(json, format!(r#"["{}","{}","{}",7]"#, all.0, all.1, all.2));
    assert_eq!(serde_json::from_str(&json).ok(), Some(all));
    let error = serde_json::from_str::<Solution>(r#""AQI""#).unwrap_err();
    assert!(error.to_string().contains("malformed solution"), "{error}");
}
