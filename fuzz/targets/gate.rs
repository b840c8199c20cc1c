//! Both sides of `cll-gate`: its messages, the ClientHello and key files.

#![no_main]

use std::{fs, io::Cursor, sync::LazyLock, time::Duration};

use arbitrary::Arbitrary;
use cll_fuzz::{Edits, pick};
use cll_gate::{Connector, ConnectorConfig, Gate, GateConfig, Puzzles, fuzzing, keys};
use cll_puzzles::{Binding, Control, Puzzle, Scheme, Work};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex, join, sink},
    runtime::{Builder, Runtime},
};

macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../crates/gate/tests/samples/v1/", $name))
    };
}

const PEER: [u8; 4] = [192, 0, 2, 1];
const OFFER: &[u8] = b"CLLG\x01\x01\0\x01\0";
const ADMITTED: &[u8] = b"CLLG\x01\x05";
const KEY_FILES: [&str; 3] = [sample!("client.key"), sample!("client.pub"), sample!("gate.secret")];

struct Genuine {
    /// In records of 100 bytes.
    hello: Vec<u8>,
    messages: Vec<Vec<u8>>,
    lax: Gate,
    /// Its puzzles are quick, and have one solution each.
    strict: Gate,
    file: NamedTempFile,
    runtime: Runtime,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let decode = |line: &str| hex::decode(line.split_once(' ').unwrap().1).unwrap();
    let mut messages: Vec<_> = sample!("messages.txt").lines().map(decode).collect();
    let record = |part: &[u8]| [&[22, 3, 1, 0, part.len() as u8], part].concat();
    let hello = messages.remove(0)[5..].chunks(100).flat_map(record).collect();
    let [lax, strict] = [Puzzles::Never, Puzzles::Always].map(|puzzles| {
        let mut config = GateConfig::default();
        (config.puzzles, config.scheme) = (puzzles, Scheme::PartialPreimage);
        config.load.min_work = Work::from_hashes(16);
        Gate::new(config).unwrap()
    });
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    Genuine { hello, messages, lax, strict, file: NamedTempFile::new().unwrap(), runtime }
});

#[derive(Debug, Arbitrary)]
enum Input {
    Message(u8, Edits),
    FirstFlight { opening: Option<u8>, edits: Edits, chunk: u8 },
    Answer(Edits),
    Replies([u8; 2], Edits),
    KeyFile(u8, Edits),
}

libfuzzer_sys::fuzz_target!(|input: Input| GENUINE.runtime.block_on(GENUINE.run(input)));

impl Genuine {
    async fn run(&self, input: Input) {
        let message = |index: u8| pick(&self.messages, index).as_slice();
        match input {
            Input::Message(index, edits) => {
                let bytes = edits.applied_to(message(index));
                assert!(fuzzing::message(&bytes).is_none_or(|again| again == bytes));
            }
            Input::FirstFlight { opening, edits, chunk } => {
                let sent = [opening.map_or(&[][..], message), &self.hello].concat();
                self.first_flight(&edits.applied_to(&sent), usize::from(chunk) + 1).await;
            }
            Input::Answer(edits) => self.answer(&edits).await,
            Input::Replies(indices, edits) => {
                self.replies(edits.applied_to(&indices.map(message).concat())).await;
            }
            Input::KeyFile(index, edits) => self.key_file(pick::<&str>(&KEY_FILES, index), &edits),
        }
    }

    /// How the bytes are cut up makes no difference, and the server gets all but the opening.
    async fn first_flight(&self, sent: &[u8], chunk: usize) {
        let mut outcomes = Vec::new();
        for chunk in [chunk, 1 << 16] {
            let (mut client, server) = duplex(chunk);
            let send = async move { _ = client.write_all(sent).await };
            let serve = async {
                let mut admitted = self.lax.accept(join(server, sink()), PEER.into()).await.ok()?;
                let mut seen = Vec::new();
                admitted.read_to_end(&mut seen).await.unwrap();
                Some(seen)
            };
            outcomes.push(tokio::join!(send, serve).1);
        }
        assert_eq!(outcomes[0], outcomes[1]);
        if let Some(seen) = &outcomes[0] {
            let opening = sent.strip_suffix(&seen[..]).unwrap();
            assert!(seen.starts_with(&[22, 3]));
            assert!(opening.is_empty() || fuzzing::message(opening).is_some());
        }
    }

    /// Only the genuine answer to a fresh challenge admits.
    async fn answer(&self, edits: &Edits) {
        let (mut client, server) = duplex(1 << 16);
        let play = async {
            client.write_all(&[OFFER, &self.hello].concat()).await.unwrap();
            let mut challenge = Vec::with_capacity(1 << 10);
            client.read_buf(&mut challenge).await.unwrap();
            let binding = Binding::new(&[b"cll-gate 1 issued", b"", &[0], &self.hello]);
            let puzzle = Puzzle::from_bytes(&challenge[9..]).unwrap();
            let solution = puzzle.solve(&binding, &Control::new()).unwrap().to_bytes();
            let len = (solution.len() as u16 + 1).to_be_bytes();
            let genuine = [&b"CLLG\x01\x03"[..], &len, &[0], &solution].concat();
            let sent = edits.applied_to(&genuine);
            // The gate hangs up as soon as it has seen enough.
            _ = client.write_all(&sent[..sent.len().min(1 << 15)]).await;
            _ = client.shutdown().await;
            sent.starts_with(&genuine)
        };
        let (is_genuine, verdict) = tokio::join!(play, self.strict.accept(server, PEER.into()));
        assert_eq!(verdict.is_ok(), is_genuine);
    }

    /// A client's stream opens only if the gate has said so.
    async fn replies(&self, replies: Vec<u8>) {
        static CONNECTOR: LazyLock<Connector> = LazyLock::new(|| {
            let mut config = ConnectorConfig::default();
            config.budget = Duration::from_millis(1);
            Connector::new(config).unwrap()
        });
        let admits = replies.windows(ADMITTED.len()).any(|bytes| bytes == ADMITTED);
        let mut stream = CONNECTOR.wrap(join(Cursor::new(replies), sink()));
        stream.write_all(&self.hello).await.unwrap();
        assert!(stream.flush().await.is_err() || admits);
    }

    /// A key that is read was in the file, and no error quotes one.
    fn key_file(&self, genuine: &str, edits: &Edits) {
        let (bytes, path) = (edits.applied_to(genuine.as_bytes()), self.file.path());
        fs::write(path, &bytes).unwrap();
        let values = match genuine.split(' ').next() {
            Some("cll-gate-private-1") => {
                keys::load_client_key(path).map(|key| vec![key.to_bytes().to_vec()])
            }
            Some("cll-gate-public-1") => {
                keys::load_clients(path).map(|keys| keys.iter().map(|it| it.to_bytes()).collect())
            }
            _ => keys::load_secrets(path)
                .map(|secrets| secrets.iter().map(|it| it.as_bytes().to_vec()).collect()),
        };
        // Dropping the zeros makes UTF-16 comparable.
        let text = String::from_utf8_lossy(&bytes).replace('\0', "").to_ascii_lowercase();
        match values {
            Ok(values) => assert!(values.iter().all(|value| text.contains(&hex::encode(value)))),
            Err(error) => assert!(!error.to_string().contains(&genuine[40..56])),
        }
    }
}
