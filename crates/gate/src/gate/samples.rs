//! What version 1 wrote and sent. Every later version must pass these with the samples unchanged.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use cll_puzzles::{Scheme, Work, admission::Verifier};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, join};

use super::verifier::ProofVerifier;
use crate::{
    Connector, ConnectorConfig, Gate, GateConfig, Refusal, keys,
    wire::{self, Demand, Message, Proof},
};

const NAME: &str = "example.org";
const KEY_ID: &str = "f19b0c4fef612972962197155e7172f580536def0e1e8eacbe5d9917f10c5be8";
const WORK: Work = Work::from_hashes(20_000);

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1").join(name)
}

fn bytes(name: &str) -> Vec<u8> {
    let text = fs::read_to_string(path("messages.txt")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    hex::decode(line.expect(name)).unwrap()
}

/// It must also be written as it was.
fn message(name: &str) -> Message {
    let message = Message::from_bytes(&bytes(name)).expect(name);
    assert_eq!(message.to_bytes(), bytes(name), "{name}");
    message
}

/// What a gate with the sample keys makes of `answer`, a second after the challenges were issued.
fn redeem(answer: &Message) -> (u64, Option<String>) {
    let config = GateConfig { name: NAME.to_owned(), ..Default::default() };
    let verifier = ProofVerifier::new(Arc::new(config)).unwrap();
    verifier.set_secrets(&keys::load_secrets(&path("gate.secret")).unwrap()).unwrap();
    verifier.set_clients(keys::load_clients(&path("client.pub")).unwrap());
    let Message::Answer(proof) = answer else { panic!("{answer:?} is no answer") };
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_001);
    let verified = verifier.redeem(now, proof, &bytes("hello")).unwrap();
    (verified.work.hashes(), verified.client.map(|id| id.to_string()))
}

/// What today's client sends after its first flight, to a gate that replies with the samples.
async fn answer_to(challenge: &str, has_key: bool) -> Message {
    let key = has_key.then(|| keys::load_client_key(&path("client.key")).unwrap().into());
    let config = ConnectorConfig { name: NAME.to_owned(), key, ..Default::default() };
    let (client, mut gate) = duplex(1 << 16);
    gate.write_all(&[bytes(challenge), bytes("admitted")].concat()).await.unwrap();
    let mut client = Connector::new(config).unwrap().wrap(client);
    client.write_all(&bytes("hello")).await.unwrap();
    client.shutdown().await.unwrap();

    let mut sent = Vec::new();
    gate.read_to_end(&mut sent).await.unwrap();
    let first = [bytes(if has_key { "offer-with-key" } else { "offer" }), bytes("hello")].concat();
    Message::from_bytes(sent.strip_prefix(&first[..]).unwrap()).unwrap()
}

#[tokio::test]
async fn each_challenge_is_solved_and_each_answer_redeemed() {
    for (name, scheme, hashes, signed) in [
        ("gpuz", Scheme::Gpuz, 20_000, false),
        ("hash-reversal", Scheme::HashReversal, 20_000, false),
        ("partial-preimage", Scheme::PartialPreimage, 20_000, false),
        ("square-root", Scheme::SquareRoot, 21_408, false),
        ("signed", Scheme::Gpuz, 20_000, true),
    ] {
        let challenge = format!("challenge-{name}");
        let Message::Challenge { sign, puzzle } = message(&challenge) else { panic!("{name}") };
        assert_eq!((sign, puzzle.difficulty().scheme()), (signed, scheme));
        for answer in [message(&format!("answer-{name}")), answer_to(&challenge, signed).await] {
            assert_eq!(redeem(&answer), (hashes, signed.then(|| KEY_ID.to_owned())), "{name}");
        }
    }
}

#[test]
fn the_answers_to_a_beacon_verify() {
    let clients = keys::load_clients(&path("client.pub")).unwrap();
    let demand = Demand { scheme: Scheme::Gpuz, work: WORK }.difficulty().unwrap();
    for (name, signed) in [("beacon-answer", false), ("beacon-answer-signed", true)] {
        let Message::BeaconAnswer { beacon, proof } = message(name) else { panic!("{name}") };
        let binding = wire::beacon_binding(NAME, &beacon, &bytes("hello"));
        let (verifier, now) = (Verifier::new(1, Duration::from_secs(1)).unwrap(), Instant::now());
        let work = match &proof {
            Proof::Unsigned(solution) => verifier.redeem(now, solution, &binding, demand),
            Proof::Signed(it) => {
                verifier.redeem_signed(now, it, &binding, demand, |_| clients.first())
            }
        };
        assert_eq!((work.unwrap(), proof.is_signed()), (WORK, signed));
    }
}

#[test]
fn verdicts_keep_their_meaning() {
    assert_eq!(message("admitted"), Message::Admitted { demand: None });
    for (name, scheme) in [
        ("admitted-gpuz", Scheme::Gpuz),
        ("admitted-hash-reversal", Scheme::HashReversal),
        ("admitted-square-root", Scheme::SquareRoot),
    ] {
        assert_eq!(
            message(name),
            Message::Admitted { demand: Some(Demand { scheme, work: WORK }) }
        );
    }
    for code in 1..=15 {
        let label = Refusal::from_code(code).unwrap().label();
        assert_eq!(message(&format!("refused-{label}")), Message::Refused { code });
    }
}

#[tokio::test]
async fn an_idle_gate_admits_the_offers_and_a_bare_hello() {
    let gate = Gate::new(GateConfig::default()).unwrap();
    for (opening, expected) in [
        (bytes("offer"), bytes("admitted")),
        (bytes("offer-with-key"), bytes("admitted")),
        (Vec::new(), Vec::new()),
    ] {
        let (sent, mut reply, mut seen) = ([opening, bytes("hello")].concat(), vec![], vec![]);
        let admitted = gate.accept(join(&sent[..], &mut reply), [192, 0, 2, 1].into()).await;
        admitted.unwrap().read_to_end(&mut seen).await.unwrap();
        assert_eq!((reply, seen), (expected, bytes("hello")));
    }
}

#[test]
fn no_metric_goes_away() {
    let today = Gate::new(GateConfig::default()).unwrap().metrics();
    let today: HashSet<_> = today.lines().collect();
    let sample = fs::read_to_string(path("metrics.txt")).unwrap();
    // The front adds the last two kinds, and the command's tests read those.
    let own = |line: &&str| {
        line.starts_with("cll_gate_") && !line.contains("_cut_") && !line.contains("_open ")
    };
    let series: Vec<_> = sample.lines().filter(own).collect();
    assert_eq!(series.len(), 25);
    assert!(series.iter().all(|line| today.contains(line)), "{today:?}");
}
