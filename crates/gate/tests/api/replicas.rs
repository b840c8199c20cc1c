//! What a gate tells a replay store, and what it makes of the answer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cll_gate::replay::{Insertion, PuzzleId, ReplayStore, SharedReplay};
use cll_lab::gate::BeaconServer;
use cll_puzzles::{Scheme, admission::Secret};

use super::{
    beacons::{beacon_answer, follow},
    solutions::unused_answer,
    *,
};

#[derive(Clone, Default)]
struct Table(Arc<Mutex<HashMap<PuzzleId, Duration>>>);

impl Table {
    fn retentions(&self) -> Vec<Duration> {
        self.0.lock().unwrap().values().copied().collect()
    }
}

impl ReplayStore for Table {
    fn insert(&self, id: PuzzleId, retention: Duration) -> Insertion<'_> {
        Box::pin(async move { Ok(self.0.lock().unwrap().insert(id, retention).is_none()) })
    }
}

fn replicas(table: &Table, change: impl Fn(&mut GateConfig)) -> [Gate; 2] {
    let secret = Secret::generate().unwrap();
    [(); 2].map(|()| {
        gate(|config| {
            config.secrets = vec![secret.clone()];
            config.replay_store = Some(SharedReplay::new(table.clone()));
            change(config);
        })
    })
}

#[tokio::test]
async fn only_a_verified_solution_reaches_the_store_and_no_other_replica_accepts_it() {
    let table = Table::default();
    let [first, second] = replicas(&table, |config| config.scheme = Scheme::PartialPreimage);
    let answer = unused_answer(&first).await;
    let mut wrong = answer.clone();
    *wrong.last_mut().unwrap() ^= 1;
    assert_eq!(refusal(&first, &[&wrong, &hello(1)]).await, Some(Refusal::WrongSolution));
    assert_eq!(table.retentions(), []);
    assert_eq!(refusal(&second, &[&answer, &hello(1)]).await, None);
    assert_eq!(refusal(&first, &[&answer, &hello(1)]).await, Some(Refusal::Replayed));
    assert_eq!(table.retentions(), [Duration::from_secs(180)]);
}

#[tokio::test]
async fn a_beacons_solution_is_stored_for_as_long_as_the_beacon_is_accepted() {
    let (table, period) = (Table::default(), Duration::from_secs(3600));
    let server = BeaconServer::start(period);
    let (beacons, beacon) = follow(&server).await;
    let [first, second] = replicas(&table, |config| {
        (config.scheme, config.beacons) = (Scheme::SquareRoot, Some(beacons.clone()));
    });
    let answer = beacon_answer(&beacon.to_bytes(), 20_000, &hello(1));
    assert_eq!(refusal(&first, &[&answer, &hello(1)]).await, None);
    assert_eq!(refusal(&second, &[&answer, &hello(1)]).await, Some(Refusal::Replayed));
    assert!(table.retentions()[0] > 2 * period);
}
