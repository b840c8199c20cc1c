//! The client's side, against gates that ask too much and servers that are no gates.

use std::{io, time::Duration};

use cll_gate::ConnectError;
use tokio::io::{AsyncReadExt, split};

use super::*;

async fn failure(connector: Connector, stream: DuplexStream, bytes: &[u8]) -> ConnectError {
    let mut stream = connector.wrap(stream);
    let error =
        async { stream.write_all(bytes).await.and(stream.read_u8().await) }.await.unwrap_err();
    assert_eq!(stream.read_u8().await.unwrap_err().kind(), io::ErrorKind::NotConnected);
    error.downcast().unwrap()
}

async fn against_work(bits: u32, budget: Duration) -> ConnectError {
    let work = Work::from_hashes(1 << bits);
    let gate = gate(|config| {
        // The only scheme in which nobody gets lucky.
        config.scheme = if bits < 30 { cll_puzzles::Scheme::SquareRoot } else { config.scheme };
        (config.load.min_work, config.load.max_work) = (work, work);
    });
    let client = TestClient::new(&gate, &[]).await;
    failure(connector(|config| config.budget = budget), client.stream, &hello(1)).await
}

#[tokio::test]
async fn it_gives_up_at_its_budget_and_does_not_start_on_the_absurd() {
    assert!(matches!(
        against_work(26, Duration::from_millis(5)).await,
        ConnectError::OverBudget(_)
    ));
    let absurd = against_work(40, Duration::from_secs(60)).await;
    assert!(matches!(absurd, ConnectError::Unsolvable(cll_puzzles::Error::TooHard { .. })));
}

#[tokio::test(start_paused = true)]
async fn each_failure_has_its_own_error() {
    for (sent, reply, expected) in [
        (&hello(1)[..], &[21, 3, 3, 0, 2, 2, 10][..], "not a gate"),
        (&hello(1), &wire::message(kind::REFUSED, &[&[6]]), "too busy"),
        (&hello(1), &wire::message(kind::REFUSED, &[&[99]]), "number 99"),
        (&hello(1), b"", "did not answer in time"),
        (b"GET / HTTP/1.1", b"", "using https"),
    ] {
        let (client, mut server) = duplex(4096);
        server.write_all(reply).await.unwrap();
        let error = failure(connector(|_| {}), client, sent).await.to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn early_data_follows_the_solution_and_a_reader_in_another_task_is_woken() {
    let client = TestClient::new(&gate(|_| {}), &[]).await;
    let (mut reader, mut writer) = split(connector(|_| {}).wrap(client.stream));
    let reply = tokio::spawn(async move { reader.read_u8().await.unwrap() });
    tokio::task::yield_now().await;
    let sent = [&hello(1)[..], b"early"].concat();
    for part in sent.chunks(7) {
        writer.write_all(part).await.unwrap();
    }

    let (mut admitted, mut seen) = (client.verdict.await.unwrap().unwrap(), vec![0; sent.len()]);
    admitted.read_exact(&mut seen).await.unwrap();
    admitted.write_u8(42).await.unwrap();
    assert_eq!((seen, reply.await.unwrap()), (sent, 42));
}
