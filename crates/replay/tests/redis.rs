//! `RedisStore` against a real `redis-server`.

use std::time::Duration;

use cll_lab::gate::Redis;
use cll_replay::{RedisStore, Rejection, ReplayStore, SharedReplay};
use tokio::time::{sleep, timeout};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn an_id_is_new_once_and_its_key_expires() {
    let redis = Redis::start();
    let [first, second] = [(); 2].map(|()| RedisStore::new(&redis.url()).unwrap());
    assert!(first.insert([0x0a; 16], MINUTE).await.unwrap());
    assert!(!second.insert([0x0a; 16], MINUTE).await.unwrap());
    assert!(second.insert([0x0b; 16], MINUTE).await.unwrap());
    // Replicas of different releases must agree on this key.
    let seconds: u64 =
        redis.command(&format!("TTL cll-replay:1:{}", "0a".repeat(16))).parse().unwrap();
    assert!((1..=60).contains(&seconds));
}

#[tokio::test]
async fn a_connection_that_the_server_closed_is_replaced_without_a_failure() {
    let redis = Redis::start();
    let store = RedisStore::new(&redis.url()).unwrap();
    assert!(store.insert([1; 16], MINUTE).await.unwrap());
    assert_eq!(redis.command("CLIENT KILL TYPE normal"), "1");
    assert!(!store.insert([1; 16], MINUTE).await.unwrap());
}

#[tokio::test]
async fn a_server_that_hangs_is_bypassed_and_then_used_again() {
    let redis = Redis::start();
    let store = RedisStore::new(&redis.url()).unwrap();
    assert!(store.insert([1; 16], MINUTE).await.unwrap());
    let replay = SharedReplay::new(store);
    redis.process.signal("SIGSTOP");
    assert_eq!((replay.redeem([1; 16], MINUTE).await, replay.failures()), (Ok(()), 1));
    redis.process.signal("SIGCONT");
    let recovery = async {
        while replay.redeem([1; 16], MINUTE).await != Err(Rejection::Replayed) {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(MINUTE, recovery).await.unwrap();
}

#[tokio::test]
async fn a_password_is_used_and_never_shown() {
    let redis = Redis::start();
    redis.command("CONFIG SET requirepass right");
    let store = |password| RedisStore::new(&format!("redis://:{password}@{}", redis.address));
    assert!(store("right").unwrap().insert([1; 16], MINUTE).await.unwrap());
    let wrong = store("hunter2").unwrap();
    let refused = wrong.insert([2; 16], MINUTE).await.unwrap_err();
    let invalid = ["http://:hunter2@localhost", "redis://:hunter2@localhost/x", ":hunter2@"]
        .map(|url| RedisStore::new(url).unwrap_err().to_string());
    assert!(!format!("{wrong:?} {refused} {invalid:?}").contains("hunter2"));
}
