//! A solution is bound to its ClientHello, and is good once.

use cll_puzzles::{Scheme, admission::Secret};
use tokio::{io::AsyncReadExt, task::JoinSet};

use super::*;

/// An answer that has not been used, for `hello(1)`.
pub(super) async fn unused_answer(gate: &Gate) -> Vec<u8> {
    let (_, puzzle, binding) = TestClient::challenged(gate, false, &hello(1)).await;
    answer(false, &solve(&puzzle, &binding).to_bytes())
}

#[tokio::test]
async fn every_scheme_admits_and_the_server_gets_the_hello_alone() {
    for scheme in [Scheme::Gpuz, Scheme::PartialPreimage, Scheme::SquareRoot] {
        let gate = gate(|config| config.scheme = scheme);
        assert_eq!(
            TestClient::challenged(&gate, false, &hello(1)).await.1.difficulty().scheme(),
            scheme
        );
        let mut seen = Vec::new();
        let mut admitted = pass(&gate, &connector(|_| {}), &hello(1)).await.unwrap();
        admitted.read_to_end(&mut seen).await.unwrap();
        assert_eq!(seen, hello(1));
        assert_eq!(metric(&gate, r#"admitted_total{class="solved"}"#), 1);
    }
}

#[tokio::test]
async fn a_solution_is_useless_with_another_hello_or_name() {
    let secrets = vec![Secret::generate().unwrap()];
    let named = gate(|config| (config.secrets, config.name) = (secrets.clone(), "other".into()));
    let gate = gate(|config| config.secrets = secrets);
    let answer = unused_answer(&gate).await;
    assert_eq!(refusal(&gate, &[&answer, &hello(2)]).await, Some(Refusal::BadCookie));
    assert_eq!(refusal(&named, &[&answer, &hello(1)]).await, Some(Refusal::BadCookie));
    assert_eq!(refusal(&gate, &[&answer, &hello(1)]).await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_64_connections_with_one_solution_one_is_admitted() {
    let gate = gate(|_| {});
    let (answer, mut replays) = (unused_answer(&gate).await, JoinSet::new());
    for (gate, answer) in std::iter::repeat_n((gate, answer), 64) {
        replays.spawn(async move { refusal(&gate, &[&answer, &hello(1)]).await });
    }
    let refusals: Vec<_> = replays.join_all().await.into_iter().flatten().collect();
    assert_eq!(refusals, [Refusal::Replayed; 63]);
}

#[tokio::test]
async fn no_changed_byte_of_an_answer_passes() {
    let gate = gate(|config| config.scheme = Scheme::PartialPreimage);
    let answer = unused_answer(&gate).await;
    for position in 0..answer.len() {
        let mut changed = answer.clone();
        changed[position] ^= 1;
        let mut client = TestClient::new(&gate, &[&changed, &hello(1)]).await;
        client.stream.shutdown().await.unwrap();
        assert!(client.verdict().await.is_err(), "byte {position}");
    }
    assert_eq!(refusal(&gate, &[&answer, &hello(1)]).await, None);
}

#[tokio::test]
async fn each_replica_with_the_secret_accepts_a_solution_once() {
    let [old, new] = [(); 2].map(|()| Secret::generate().unwrap());
    let [issuer, replica] = [(); 2].map(|()| gate(|config| config.secrets = vec![old.clone()]));
    let (first, second) = (unused_answer(&issuer).await, unused_answer(&issuer).await);
    replica.set_secrets(&[new.clone(), old]).unwrap();
    for gate in [&issuer, &replica] {
        assert_eq!(refusal(gate, &[&first, &hello(1)]).await, None);
        assert_eq!(refusal(gate, &[&first, &hello(1)]).await, Some(Refusal::Replayed));
    }
    replica.set_secrets(&[new]).unwrap();
    assert_eq!(refusal(&replica, &[&second, &hello(1)]).await, Some(Refusal::UnknownSecret));
}

#[tokio::test]
async fn a_client_that_did_not_offer_gets_an_alert_and_never_a_puzzle() {
    let mut client = TestClient::new(&gate(|_| {}), &[&hello(1)]).await;
    let mut reply = Vec::new();
    client.stream.read_to_end(&mut reply).await.unwrap();
    assert_eq!(reply, [21, 3, 3, 0, 2, 2, 49]);
    assert_eq!(client.verdict().await.err(), Some(Refusal::PuzzleRequired));
}

#[tokio::test]
async fn another_version_and_a_gates_own_messages_are_refused() {
    let gate = gate(|config| config.puzzles = Puzzles::Never);
    let mut client = TestClient::new(&gate, &[b"CLLG\x02\x01\0\x01\0", &hello(1)]).await;
    assert_eq!(wire::read(&mut client.stream).await.unwrap(), (kind::REFUSED, vec![3]));
    for opening in [&wire::message(kind::ADMITTED, &[])[..], b"CLLG\x01\x03\xff\xff", b"CONNECT "] {
        assert_eq!(refusal(&gate, &[opening, &hello(1)]).await, Some(Refusal::Malformed));
    }
}
