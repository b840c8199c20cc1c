//! Every stage has a time-out and a bound. The clock is tokio's, paused.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::*;

const MOMENT: Duration = Duration::from_millis(1);

/// Its server takes one handshake at a time, and has one.
async fn busy_gate(change: impl FnOnce(&mut GateConfig)) -> (Gate, Admitted<DuplexStream>) {
    let gate = gate(|config| {
        (config.puzzles, config.load.low, config.load.high) = (Puzzles::Auto, 0, 1);
        change(config);
    });
    let first = TestClient::new(&gate, &[&hello(0)]).await.verdict().await.unwrap();
    (gate, first)
}

#[tokio::test(start_paused = true)]
async fn each_stage_ends_at_its_time_out() {
    let ((gate, _first), offer) = (busy_gate(|_| {}).await, wire::message(kind::OFFER, &[&[0]]));
    for (sent, expected, seconds) in [
        (&[][..], Refusal::TimedOut, 10),
        (&[&hello(1)[..70]], Refusal::TimedOut, 10),
        (&[&offer, &hello(1)], Refusal::TimedOut, 20),
        (&[&hello(1)], Refusal::Busy, 5),
    ] {
        let start = Instant::now();
        assert_eq!(
            (refusal(&gate, sent).await, start.elapsed().as_secs()),
            (Some(expected), seconds)
        );
    }
    assert_eq!(metric(&gate, "waiting"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_trickle_does_not_extend_the_time_for_a_hello() {
    let mut client = TestClient::new(&gate(|config| config.puzzles = Puzzles::Never), &[]).await;
    for byte in hello(1) {
        let _ = client.stream.write_u8(byte).await;
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(client.verdict().await.err(), Some(Refusal::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn a_handshake_counts_until_the_server_writes_and_one_that_hung_up_is_skipped() {
    let (gate, mut first) = busy_gate(|_| {}).await;
    let TestClient { verdict: left, .. } = TestClient::new(&gate, &[&hello(1)]).await;
    let next = TestClient::new(&gate, &[&hello(2)]).await;
    sleep(MOMENT).await;
    assert_eq!(left.await.unwrap().err(), Some(Refusal::Closed));
    assert!(gate.demand().is_some() && !next.verdict.is_finished());
    let _ = first.write_u8(22).await;
    assert!(next.verdict().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_stock_client_goes_before_a_flood_from_another_address_that_fills_the_queue() {
    let (gate, first) = busy_gate(|config| config.max_waiting = 128).await;
    let mut flood = Vec::new();
    for _ in 0..100 {
        flood.push(TestClient::new(&gate, &[&hello(1)]).await);
    }
    sleep(MOMENT).await;
    assert_eq!(metric(&gate, "queued"), 32);
    let honest = TestClient::from([192, 0, 2, 2], &gate, &[&hello(2)]).await;
    sleep(MOMENT).await;
    // The flood's first had no other connection from its source either.
    drop(first);
    drop(flood.remove(0).verdict().await);
    assert!(honest.verdict().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn stalled_connections_push_out_only_each_other() {
    let gate = gate(|config| (config.puzzles, config.max_waiting) = (Puzzles::Auto, 128));
    let (slow, mut stalled) = (TestClient::from([192, 0, 2, 2], &gate, &[]).await, Vec::new());
    for _ in 0..1000 {
        stalled.push(TestClient::new(&gate, &[&[22]]).await);
    }
    sleep(MOMENT).await;
    assert_eq!(metric(&gate, "waiting"), 128);
    assert_eq!(metric(&gate, r#"refused_total{reason="evicted"}"#), 1001 - 128);
    assert!(slow.send(&hello(1)).await.is_ok());
    assert_eq!(refusal(&gate, &[&hello(1)]).await, None);
}

#[tokio::test(start_paused = true)]
async fn the_largest_hello_passes_but_counts_for_the_memory_that_it_takes() {
    let gate = gate(|config| (config.puzzles, config.max_waiting) = (Puzzles::Auto, 128));
    let largest = wire::records(&[&[1, 2, 1, 0x44][..], &[0; 0x20144]].concat(), 1);
    assert_eq!(refusal(&gate, &[&largest]).await, None);
    let mut stalled = Vec::new();
    for _ in 0..5 {
        stalled.push(TestClient::new(&gate, &[&largest[..700_000]]).await);
    }
    sleep(MOMENT).await;
    assert_eq!(metric(&gate, r#"refused_total{reason="evicted"}"#), 3);
}

#[tokio::test(start_paused = true)]
async fn a_listed_network_passes_whatever_the_load_and_whatever_it_sends() {
    let (gate, _first) = busy_gate(|config| {
        (config.share, config.allow) = (0, vec!["198.51.100.0/24".parse().unwrap()]);
    })
    .await;
    assert_eq!(refusal(&gate, &[&hello(1)]).await, Some(Refusal::PuzzleRequired));
    let offer = [wire::message(kind::OFFER, &[&[0]]), hello(1)].concat();
    for peer in ["198.51.100.7", "::ffff:198.51.100.7"] {
        for sent in [&hello(1)[..], &offer, b"GET /health", b"CONNECT "] {
            let client = TestClient::from(peer.parse::<IpAddr>().unwrap(), &gate, &[sent]).await;
            assert!(client.verdict().await.is_ok());
        }
    }
}
