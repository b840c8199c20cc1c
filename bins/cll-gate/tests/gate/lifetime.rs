//! What ends an admitted connection, and what ends the gate.

use cll_lab::{gate::unused_address, lan::wait_until};
use tokio::io::{AsyncRead, AsyncWrite};

use super::*;

async fn open(site: &Site, gate: &Proxy) -> impl AsyncRead + AsyncWrite + Unpin + use<> {
    let stream = tokio::net::TcpStream::connect(gate.address).await.unwrap();
    TlsClient::new(site).handshake(stream).await.unwrap()
}

async fn is_served(stream: impl AsyncRead + AsyncWrite + Unpin) -> bool {
    TlsClient::request(stream, "/", &mut tokio::io::sink()).await.is_ok()
}

#[tokio::test]
async fn sigterm_closes_the_port_and_lets_a_connection_finish() {
    let site = Site::start();
    let gate = serve(&site, "");
    let stream = open(&site, &gate).await;
    gate.process.signal("SIGTERM");
    gate.process.wait_for("draining 1 ");
    assert_eq!(gate.metric("open"), 1);
    assert!(is_served(stream).await);
    assert!(gate.process.wait().success());
}

#[tokio::test]
async fn draining_ends_at_its_time_out_or_at_a_second_signal() {
    let site = Site::start();
    for (timeout, again) in [("100ms", false), ("1h", true)] {
        let gate = serve(&site, &format!("--drain-timeout {timeout}"));
        let stream = open(&site, &gate).await;
        gate.process.signal("SIGTERM");
        gate.process.wait_for("draining");
        if again {
            gate.process.signal("SIGINT");
        }
        assert!(gate.process.wait().success());
        assert!(!is_served(stream).await);
    }
}

#[tokio::test]
async fn silence_ends_a_handshake_and_an_established_connection() {
    let site = Site::start();
    let gate = serve(&site, "--handshake-timeout 2s");
    let established = open(&site, &gate).await;
    let _abandoned = send(gate.address, &TlsClient::new(&site).hello());
    gate.wait_for_metric(r#"cut_total{reason="timed_out"}"#, 1);
    assert!(is_served(established).await);

    let gate = serve(&site, "--idle-timeout 100ms --handshake-timeout 1m");
    let idle = open(&site, &gate).await;
    gate.wait_for_metric(r#"cut_total{reason="timed_out"}"#, 1);
    assert!(!is_served(idle).await);
}

#[tokio::test]
async fn idle_connections_make_way_for_a_new_one() {
    let site = Site::start();
    let gate = serve(&site, "--max-connections 2");
    let (oldest, newer) = (open(&site, &gate).await, open(&site, &gate).await);
    curl(&site, &gate, "").unwrap();
    gate.wait_for_metric(r#"cut_total{reason="evicted"}"#, 1);
    assert_eq!((is_served(oldest).await, is_served(newer).await), (false, true));
}

#[test]
fn a_backend_that_is_down_or_hung_holds_no_place_and_is_logged_once() {
    let site = Site::start();
    site.process.signal("SIGSTOP");
    for backend in [unused_address(), site.address] {
        let gate = Proxy::serve(GATE, &site, backend, "--handshake-timeout 100ms");
        (0..3).for_each(|_| _ = curl(&site, &gate, "").unwrap_err());
        gate.wait_for_metric(r#"cut_total{reason="backend_failed"}"#, 3);
        wait_until("it is logged once", || {
            gate.process.log().matches("does not answer").count() == 1
        });
        assert_eq!(gate.metric("committed"), 0);
    }
}
