//! The cookie, then the puzzle, then the signature.

use std::sync::{Arc, LazyLock};

use cll_puzzles::{
    ModulusSize,
    fvds::{SignedSolution, SigningKey},
};

use super::*;

pub(super) static ALICE: LazyLock<Arc<SigningKey>> = LazyLock::new(new_key);
pub(super) static STRANGER: LazyLock<Arc<SigningKey>> = LazyLock::new(new_key);

fn new_key() -> Arc<SigningKey> {
    Arc::new(SigningKey::generate(ModulusSize::Bits2048).unwrap())
}

fn gate_for_alice(puzzles: Puzzles, authenticated_only: bool) -> Gate {
    gate(|config| {
        config.clients.push(ALICE.verifying_key().clone());
        (config.puzzles, config.authenticated_only) = (puzzles, authenticated_only);
        config.scheme = cll_puzzles::Scheme::PartialPreimage;
    })
}

fn holding(key: &Arc<SigningKey>) -> Connector {
    connector(|config| config.key = Some(Arc::clone(key)))
}

#[tokio::test]
async fn the_first_check_that_fails_decides() {
    let gate = gate_for_alice(Puzzles::Always, false);
    let (_, puzzle, binding) = TestClient::challenged(&gate, true, &hello(1)).await;
    let solution = solve(&puzzle, &binding);
    let solution_len = solution.to_bytes().len();
    let signed = SignedSolution::new(&puzzle, solution, &binding, &ALICE).unwrap().to_bytes();

    // The last bytes of the cookie, the answer, the key's id and the signature.
    let faults = [solution_len - 9, solution_len - 1, solution_len + 31, signed.len() - 1];
    let expected =
        [Refusal::BadCookie, Refusal::WrongSolution, Refusal::UnknownKey, Refusal::BadSignature];
    for (first, expected) in expected.into_iter().enumerate() {
        let mut damaged = signed.clone();
        faults[first..].iter().for_each(|&position| damaged[position] ^= 1);
        assert_eq!(refusal(&gate, &[&answer(true, &damaged), &hello(1)]).await, Some(expected));
    }
    let admitted =
        TestClient::new(&gate, &[&answer(true, &signed), &hello(1)]).await.verdict().await;
    assert_eq!(admitted.unwrap().client_key(), Some(ALICE.verifying_key().id()));
}

#[tokio::test]
async fn the_free_puzzle_for_a_signature_is_worthless_without_one() {
    let gate = gate_for_alice(Puzzles::Auto, false);
    let (client, puzzle, binding) = TestClient::challenged(&gate, true, &hello(1)).await;
    assert_eq!(puzzle.difficulty().work().hashes(), 1);
    let verdict = client.send(&answer(false, &solve(&puzzle, &binding).to_bytes())).await;
    assert_eq!(verdict.err(), Some(Refusal::BadCookie));
}

#[tokio::test]
async fn a_gate_for_listed_keys_admits_nobody_else_even_when_idle() {
    let gate = gate_for_alice(Puzzles::Auto, true);
    assert!(pass(&gate, &holding(&ALICE), &hello(1)).await.is_ok());
    assert_eq!(pass(&gate, &holding(&STRANGER), &hello(1)).await.err(), Some(Refusal::UnknownKey));
    assert_eq!(pass(&gate, &connector(|_| {}), &hello(1)).await.err(), Some(Refusal::KeyRequired));
    assert_eq!(refusal(&gate, &[&hello(1)]).await, Some(Refusal::KeyRequired));

    gate.set_clients(Vec::new());
    assert_eq!(pass(&gate, &holding(&ALICE), &hello(1)).await.err(), Some(Refusal::UnknownKey));
}

#[tokio::test]
async fn a_laxer_replicas_puzzle_does_not_stand_in_for_a_key() {
    let [lax, strict] = [gate(|_| {}), gate_for_alice(Puzzles::Always, true)];
    let secrets = [cll_puzzles::admission::Secret::generate().unwrap()];
    [&lax, &strict].into_iter().for_each(|gate| gate.set_secrets(&secrets).unwrap());
    let (_, puzzle, binding) = TestClient::challenged(&lax, false, &hello(1)).await;
    let answer = answer(false, &solve(&puzzle, &binding).to_bytes());
    assert_eq!(refusal(&strict, &[&answer, &hello(1)]).await, Some(Refusal::KeyRequired));
}

#[tokio::test]
async fn a_gate_with_no_list_ignores_a_clients_key() {
    assert_eq!(pass(&gate(|_| {}), &holding(&ALICE), &hello(1)).await.unwrap().client_key(), None);
}
