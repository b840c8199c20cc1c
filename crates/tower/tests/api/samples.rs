//! What the second release sent and stored, on which clients and replicas of later ones must agree.

use std::{fs, time::SystemTime};

use cll_puzzles::{
    Solution,
    admission::{Issuer, IssuerConfig},
};

use super::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v2");

fn sample(name: &str) -> String {
    let text = fs::read_to_string(format!("{SAMPLES}/exchange.txt")).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap().to_owned()
}

fn issuer() -> Issuer {
    Issuer::new(&Secret::from_bytes([1; 32]), IssuerConfig::default()).unwrap()
}

#[test]
fn a_challenge_its_solution_and_their_key_in_the_replay_store() {
    let challenge: Challenge = sample("cll-challenge").parse().unwrap();
    let solution: Solution = sample("cll-solution").parse().unwrap();
    assert_eq!(challenge.to_string(), sample("cll-challenge"));
    let then = SystemTime::UNIX_EPOCH + 1_577_836_800 * SECOND;
    assert_eq!(issuer().redeem(then, &solution, &challenge.binding), Ok(WORK));
    let id = u128::from_be_bytes(solution.puzzle_id(&challenge.binding));
    assert_eq!(format!("cll-replay:1:{id:032x}"), sample("redis-key"));
}

#[tokio::test]
async fn the_headers_names_and_the_binding_of_a_request() {
    let app = echo(&layer(|config| config.secrets = vec![Secret::from_bytes([1; 32])]));
    let request = login().header("user", "alice").header("cll-solution", sample("cll-solution"));
    let response = send(&app, request).await;
    assert_eq!(response.headers()["cll-refusal"], "expired");
    let [new, old] =
        [response.headers()["cll-challenge"].to_str().unwrap(), &sample("cll-challenge")]
            .map(|text| text.parse::<Challenge>().unwrap().binding);
    assert_eq!(new, old);
}

#[tokio::test]
async fn no_metric_goes_away() {
    let today = layer(|_| {}).metrics();
    let sample = fs::read_to_string(format!("{SAMPLES}/metrics.txt")).unwrap();
    let series = sample.lines().filter(|line| !line.starts_with('#'));
    for (name, _) in series.map(|line| line.rsplit_once(' ').unwrap()) {
        assert!(today.contains(&format!("\n{name} ")), "no {name}");
    }
}
