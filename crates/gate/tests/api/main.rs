//! The library as its users call it, over streams in memory.

mod authentication;
mod beacons;
mod client;
mod keys;
mod limits;
mod load;
mod replicas;
mod solutions;

use std::net::IpAddr;

use cll_gate::{Admitted, Connector, ConnectorConfig, Gate, GateConfig, Puzzles, Refusal};
use cll_lab::gate::wire::{self, kind};
use cll_puzzles::{Binding, Control, Puzzle, Solution, Work};
use tokio::{
    io::{AsyncWriteExt, DuplexStream, duplex},
    task::JoinHandle,
};

const PEER: [u8; 4] = [192, 0, 2, 1];

type Verdict = Result<Admitted<DuplexStream>, Refusal>;

/// A gate that always asks for a little work, unless `change` says otherwise.
fn gate(change: impl FnOnce(&mut GateConfig)) -> Gate {
    let mut config = GateConfig::default();
    (config.puzzles, config.load.min_work) = (Puzzles::Always, Work::from_hashes(20_000));
    change(&mut config);
    Gate::new(config).unwrap()
}

fn connector(change: impl FnOnce(&mut ConnectorConfig)) -> Connector {
    let mut config = ConnectorConfig::default();
    change(&mut config);
    Connector::new(config).unwrap()
}

/// A ClientHello as far as a gate looks.
fn hello(filler: u8) -> Vec<u8> {
    wire::records(&[&[1, 0, 0, 100][..], &[filler; 100]].concat(), 60)
}

fn metric(gate: &Gate, name: &str) -> u64 {
    cll_lab::gate::metric(&gate.metrics(), name)
}

/// A connection whose client is played by the test.
struct TestClient {
    stream: DuplexStream,
    verdict: JoinHandle<Verdict>,
}

impl TestClient {
    async fn new(gate: &Gate, bytes: &[&[u8]]) -> Self {
        Self::from(PEER, gate, bytes).await
    }

    async fn from(peer: impl Into<IpAddr>, gate: &Gate, bytes: &[&[u8]]) -> Self {
        let ((mut stream, server), gate, peer) = (duplex(1 << 20), gate.clone(), peer.into());
        stream.write_all(&bytes.concat()).await.unwrap();
        Self { stream, verdict: tokio::spawn(async move { gate.accept(server, peer).await }) }
    }

    /// Offers to solve, and returns the puzzle with what it is bound to.
    async fn challenged(gate: &Gate, has_key: bool, hello: &[u8]) -> (Self, Puzzle, Binding) {
        let offer = wire::message(kind::OFFER, &[&[has_key.into()]]);
        let mut client = Self::new(gate, &[&offer, hello]).await;
        let (kind, body) = wire::read(&mut client.stream).await.unwrap();
        assert_eq!(kind, kind::CHALLENGE);
        let binding = Binding::new(&[b"cll-gate 1 issued", b"", &body[..1], hello]);
        (client, Puzzle::from_bytes(&body[1..]).unwrap(), binding)
    }

    async fn send(mut self, bytes: &[u8]) -> Verdict {
        self.stream.write_all(bytes).await.unwrap();
        self.verdict().await
    }

    async fn verdict(self) -> Verdict {
        self.verdict.await.unwrap()
    }
}

async fn refusal(gate: &Gate, bytes: &[&[u8]]) -> Option<Refusal> {
    TestClient::new(gate, bytes).await.verdict().await.err()
}

fn solve(puzzle: &Puzzle, binding: &Binding) -> Solution {
    puzzle.solve(binding, &Control::new()).unwrap()
}

fn answer(signed: bool, solution: &[u8]) -> Vec<u8> {
    wire::message(kind::ANSWER, &[&[signed.into()], solution])
}

/// Takes a ClientHello through with the library's client.
async fn pass(gate: &Gate, connector: &Connector, hello: &[u8]) -> Verdict {
    let (client, server) = duplex(1 << 16);
    let mut client = connector.wrap(client);
    client.write_all(hello).await.unwrap();
    let flush = async move { client.flush().await };
    let (flushed, verdict) = tokio::join!(flush, gate.accept(server, PEER.into()));
    assert_eq!(flushed.is_ok(), verdict.is_ok(), "{flushed:?}");
    verdict
}
