//! Replicas that share a real Redis.

use cll_lab::gate::{Redis, unused_address};
use cll_replay::{RedisStore, SharedReplay};
use tokio::task::JoinSet;

use super::*;

fn replica(url: &str, refuse_when_down: bool) -> PuzzleLayer {
    let store = SharedReplay::new(RedisStore::new(url).unwrap()).timeout(20 * SECOND);
    layer(|config| {
        config.secrets = vec![Secret::from_bytes([1; 32])];
        config.replay_store = Some(store.refuse_when_down(refuse_when_down));
    })
}

/// Submits the solution 64 times at once, and counts the successes.
async fn successes_of_64(replicas: &[PuzzleLayer; 2], solution: &str) -> usize {
    let submit = |layer| {
        let (app, request) = (echo(layer), login().header(SOLUTION_HEADER, solution));
        async move { refusal(&send(&app, request).await) }
    };
    let all: JoinSet<_> = replicas.iter().cycle().take(64).map(submit).collect();
    let refusals: Vec<_> = all.join_all().await.into_iter().flatten().collect();
    assert!(refusals.iter().all(|&refusal| refusal == Refusal::Replayed), "{refusals:?}");
    64 - refusals.len()
}

#[tokio::test(flavor = "multi_thread")]
async fn of_64_submissions_to_two_replicas_one_succeeds_also_across_a_restart() {
    let redis = Redis::start();
    let mut replicas = [replica(&redis.url(), false), replica(&redis.url(), false)];
    let solution = solution_for(&echo(&replicas[0]), login()).await;
    assert_eq!(successes_of_64(&replicas, &solution).await, 1);
    replicas[0] = replica(&redis.url(), false);
    assert_eq!(successes_of_64(&replicas, &solution).await, 0);
}

#[tokio::test]
async fn a_wrong_solution_never_reaches_the_store() {
    let redis = Redis::start();
    let app = echo(&replica(&redis.url(), false));
    let right = solution_for(&app, login()).await;
    let wrong = format!("{}__", &right[..right.len() - 2]);
    for (solution, expected, keys) in
        [(wrong, Some(Refusal::WrongSolution), "0"), (right, None, "1")]
    {
        assert_eq!(refusal(&send(&app, login().header(SOLUTION_HEADER, solution)).await), expected);
        assert_eq!(redis.command("DBSIZE"), keys);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_store_a_replica_uses_its_own_memory_unless_told_to_refuse() {
    let nobody = format!("redis://{}", unused_address());
    let replicas = [replica(&nobody, false), replica(&nobody, false)];
    let solution = solution_for(&echo(&replicas[0]), login()).await;
    assert_eq!(successes_of_64(&replicas, &solution).await, 2);
    assert_eq!(metric(&replicas[0], "replay_store_failures_total"), 1);

    let strict = echo(&replica(&nobody, true));
    assert_eq!(
        refusal(&send(&strict, solved_login(&strict).await).await),
        Some(Refusal::StoreDown)
    );
}
