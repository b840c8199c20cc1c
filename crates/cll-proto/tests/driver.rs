//! The tokio driver, over channels.

#![cfg(feature = "tokio")]

use std::{
    io,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use cll_proto::{
    CloseReason, Config, Credentials, DropReason, Event,
    driver::{Driver, Events, Link},
    pki::*,
};
use futures::{SinkExt, StreamExt, channel::mpsc, sink, stream};

const PATIENCE: Duration = Duration::from_secs(60);

fn driver(n: u8) -> Driver {
    let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
    let key = |seed| PrivateKey::from_ed25519_seed(&[seed; 32]).unwrap();
    let ca = Authority::create("lab", key(0), now, day).unwrap();
    let template = Template::host(&format!("host{n}"), Mac([2, 0, 0, 0, 0, n]), []);
    let certificate = ca.issue(&template, key(n).public_key(), now, day).unwrap();
    let trust = TrustBundle::new([ca.certificate().clone()]).unwrap();
    Driver::new(Config::default(), Credentials::new(certificate, key(n), trust).unwrap()).unwrap()
}

fn frame(from: u8, to: u8, payload: &[u8]) -> Vec<u8> {
    [&[2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 0x88, 0xb5], payload].concat()
}

/// Joins two drivers by a wire. `passes` sees each frame from the first, and may lose it.
fn join(
    [alice, bob]: [Driver; 2],
    mut passes: impl FnMut(&[u8]) -> bool + Send + 'static,
) -> [(Link, Events); 2] {
    let ((to_bob, from_alice), (to_alice, from_bob)) = (mpsc::channel(8), mpsc::channel(8));
    let from_alice = from_alice.filter(move |frame: &Vec<u8>| std::future::ready(passes(frame)));
    // A real wire outlives the host at its other end.
    let (from_alice, from_bob) =
        (from_alice.chain(stream::pending()), from_bob.chain(stream::pending()));
    [alice.spawn(from_bob.map(Ok), to_bob), bob.spawn(from_alice.map(Ok), to_alice)]
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

#[tokio::test]
async fn frames_arrive_in_order_and_sealed_although_the_first_request_is_lost() {
    let mut has_lost_one = false;
    let [(mut alice, _), (mut bob, _)] = join([1, 2].map(driver), move |frame| {
        assert!(!frame.windows(6).any(|bytes| bytes == b"secret"));
        frame[15] != 2 || std::mem::replace(&mut has_lost_one, true)
    });
    let numbered = |n: u32| frame(1, 2, format!("secret {n}").as_bytes());
    alice.send(numbered(0)).await.unwrap();
    assert_eq!(soon(bob.next()).await, Some(numbered(0)));
    // More than the endpoint's queue holds, so the sink must hold the sender back.
    soon(alice.send_all(&mut stream::iter(1..3000).map(numbered).map(Ok))).await.unwrap();
    let received: Vec<_> = soon(bob.by_ref().take(2999).collect()).await;
    assert_eq!(received, (1..3000).map(numbered).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_reader_that_falls_behind_loses_frames_which_are_counted() {
    let drivers = [1, 2].map(driver);
    let handle = drivers[1].handle();
    let [(mut alice, _), (mut bob, mut events)] = join(drivers, |_| true);
    alice.send(frame(1, 2, b"")).await.unwrap();
    soon(bob.next()).await.unwrap();
    soon(alice.send_all(&mut stream::repeat(frame(1, 2, b"")).take(5000).map(Ok))).await.unwrap();
    soon(alice.close()).await.unwrap();

    assert!(matches!(soon(events.next()).await, Some(Event::Established { .. })));
    let closed = soon(events.next()).await;
    assert!(matches!(closed, Some(Event::Closed { reason: CloseReason::ByPeer, .. })));
    let lost = handle.with_endpoint(|endpoint, _| endpoint.drops().get(DropReason::QueueFull));
    assert_eq!(lost, 5000 - 4096);
    assert_eq!(alice.next().await, None);
}

#[tokio::test]
async fn two_links_close_together_over_a_full_wire() {
    let [(mut alice, _), (mut bob, _)] = join([1, 2].map(driver), |_| true);
    alice.send(frame(1, 2, b"")).await.unwrap();
    soon(bob.next()).await.unwrap();
    for _ in 0..100 {
        alice.feed(frame(1, 2, b"")).await.unwrap();
        bob.feed(frame(2, 1, b"")).await.unwrap();
    }
    // Whichever ends first takes its end of the channels with it, which the other may notice.
    let (first, second) = soon(futures::future::join(alice.close(), bob.close())).await;
    assert!(first.is_ok() || second.is_ok(), "{first:?}, {second:?}");
}

#[tokio::test]
async fn the_state_is_stored_off_the_runtime_and_can_be_restored() {
    let (stored, runtime) = (Arc::new(Mutex::new(Vec::new())), std::thread::current().id());
    let store = Arc::clone(&stored);
    let saving = driver(1).on_saved_state(move |state| {
        assert_ne!(std::thread::current().id(), runtime);
        store.lock().unwrap().push(state.to_vec());
        Ok(())
    });
    let [(mut alice, _), (mut bob, _)] = join([saving, driver(2)], |_| true);
    alice.send(frame(1, 2, b"")).await.unwrap();
    soon(bob.next()).await.unwrap();
    soon(alice.close()).await.unwrap();

    let stored = stored.lock().unwrap();
    assert!(stored.len() >= 2, "once for the new peer, and once at the end");
    let restored = driver(1).handle().with_endpoint(|endpoint, now| {
        endpoint.restore(now, stored.last().unwrap()).map(|()| endpoint.saved_state(now))
    });
    assert!(restored.unwrap().windows(6).any(|mac| mac == [2, 0, 0, 0, 0, 2]));
}

#[tokio::test]
async fn a_failure_of_the_wire_or_the_store_ends_the_link_with_its_cause() {
    let broken = stream::iter([Err::<Vec<u8>, _>(io::Error::other("no cable"))]);
    let (mut link, mut events) = driver(1).spawn(broken, sink::drain());
    assert_eq!((soon(link.next()).await, events.next().await), (None, None));
    assert_eq!(link.send(frame(1, 2, b"")).await.unwrap_err().to_string(), "no cable");

    let full = driver(1).on_saved_state(|_| Err(io::ErrorKind::StorageFull.into()));
    let [(mut alice, _), _bob] = join([full, driver(2)], |_| true);
    alice.send(frame(1, 2, b"")).await.unwrap();
    assert_eq!(soon(alice.next()).await, None);
    assert_eq!(alice.close().await.unwrap_err().kind(), io::ErrorKind::StorageFull);
}
