//! Puzzles that are derived from a beacon.

use std::{sync::Arc, time::Duration};

use cll_beacon::{Beacon, Client, ClientConfig, Source, TrustBundle};
use cll_lab::gate::BeaconServer;
use cll_puzzles::{Difficulty, Scheme};
use tokio::time::timeout;

use super::{
    authentication::{ALICE, STRANGER},
    *,
};

const HOUR: Duration = Duration::from_secs(3600);

pub(super) async fn follow(server: &BeaconServer) -> (Client, Beacon) {
    let trust = TrustBundle::load(&server.trust).unwrap();
    let client =
        Client::start(ClientConfig::new(trust, Source::Unicast(server.address))).await.unwrap();
    let beacon = timeout(Duration::from_secs(20), client.beacon()).await.unwrap();
    (client, beacon)
}

pub(super) fn beacon_answer(beacon: &[u8], hashes: u64, hello: &[u8]) -> Vec<u8> {
    let binding = Binding::new(&[b"cll-gate 1 beacon", b"", beacon, hello]);
    let difficulty = Difficulty::for_work(Scheme::SquareRoot, Work::from_hashes(hashes)).unwrap();
    let solution = solve(&Puzzle::new(difficulty).unwrap(), &binding).to_bytes();
    wire::message(kind::BEACON_ANSWER, &[beacon, &[0], &solution])
}

async fn first_reply(gate: &Gate, opening: &[u8]) -> u8 {
    let mut client = TestClient::new(gate, &[opening, &hello(1)]).await;
    wire::read(&mut client.stream).await.unwrap().0
}

#[tokio::test]
async fn a_client_learns_the_demand_and_then_needs_no_round_trip() {
    let server = BeaconServer::start(HOUR);
    let (beacons, _) = follow(&server).await;
    for (scheme, challenges) in
        [(Scheme::Gpuz, 0), (Scheme::PartialPreimage, 0), (Scheme::SquareRoot, 1)]
    {
        let gate = gate(|config| (config.scheme, config.beacons) = (scheme, Some(beacons.clone())));
        let connector = connector(|config| config.beacons = Some(beacons.clone()));
        for filler in 0..3 {
            pass(&gate, &connector, &hello(filler)).await.unwrap();
        }
        assert_eq!(metric(&gate, "challenges_total"), challenges);
        assert_eq!(metric(&gate, r#"admitted_total{class="solved"}"#), 3);
    }
}

#[tokio::test]
async fn it_is_bound_good_once_and_worthless_if_easy_or_for_a_made_up_beacon() {
    let server = BeaconServer::start(HOUR);
    let (beacons, beacon) = follow(&server).await;
    let gate = gate(|config| (config.scheme, config.beacons) = (Scheme::SquareRoot, Some(beacons)));
    let genuine = beacon_answer(&beacon.to_bytes(), 20_000, &hello(1));
    assert_eq!(refusal(&gate, &[&genuine, &hello(2)]).await, Some(Refusal::WrongSolution));
    assert_eq!(refusal(&gate, &[&genuine, &hello(1)]).await, None);
    assert_eq!(refusal(&gate, &[&genuine, &hello(1)]).await, Some(Refusal::Replayed));

    let mut made_up = beacon.to_bytes();
    made_up[Beacon::LEN - 1] ^= 1;
    for (beacon, hashes) in [(made_up, 20_000), (beacon.to_bytes(), 10_000)] {
        let opening = beacon_answer(&beacon, hashes, &hello(1));
        assert_eq!(first_reply(&gate, &opening).await, kind::CHALLENGE);
    }
}

#[tokio::test]
async fn a_signature_needs_no_round_trip_either() {
    let server = BeaconServer::start(HOUR);
    let beacons = Some(follow(&server).await.0);
    let gate = gate(|config| {
        (config.puzzles, config.beacons) = (Puzzles::Auto, beacons.clone());
        (config.clients, config.authenticated_only) = (vec![ALICE.verifying_key().clone()], true);
    });
    let [alice, stranger, keyless] = [Some(&*ALICE), Some(&*STRANGER), None].map(|key| {
        connector(|config| (config.key, config.beacons) = (key.map(Arc::clone), beacons.clone()))
    });
    for filler in 0..2 {
        assert!(pass(&gate, &alice, &hello(filler)).await.unwrap().client_key().is_some());
    }
    assert_eq!(pass(&gate, &stranger, &hello(2)).await.err(), Some(Refusal::UnknownKey));
    assert_eq!(pass(&gate, &keyless, &hello(3)).await.err(), Some(Refusal::KeyRequired));
    assert_eq!(metric(&gate, "challenges_total"), 0);
}

#[tokio::test]
async fn an_old_solution_stays_dead_and_clients_get_in_during_an_outage() {
    let server = BeaconServer::start(Duration::from_millis(300));
    let (mut beacons, first) = follow(&server).await;
    let gate = gate(|config| {
        (config.scheme, config.beacons) = (Scheme::SquareRoot, Some(beacons.clone()))
    });
    let old = beacon_answer(&first.to_bytes(), 20_000, &hello(1));
    let (connector, patience) =
        (connector(|config| config.beacons = Some(beacons.clone())), Duration::from_secs(20));

    let three_later = async {
        while beacons.changed().await.beacon().is_none_or(|it| it.index() < first.index() + 3) {}
    };
    timeout(patience, three_later).await.unwrap();
    assert_eq!(first_reply(&gate, &old).await, kind::CHALLENGE);

    drop(server);
    timeout(patience, async { while beacons.changed().await.beacon().is_some() {} }).await.unwrap();
    assert!(pass(&gate, &connector, &hello(2)).await.is_ok());
}
