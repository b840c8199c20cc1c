//! The protocol core alone: sealing and opening beside the bare cipher, a handshake, and a flood.

use std::{
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use cll_lab::{
    crowd::Crowd,
    flood::{Aim, Forger, Style},
    packets,
    sim::{Spec, start},
};
use cll_proto::{
    Cipher, Endpoint, HEADROOM, OVERHEAD,
    fast_path::FastPath,
    pki::{KeyType, PrivateKey},
};
use criterion::{BatchSize, Criterion, Throughput};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

fn endpoints(cipher: Cipher) -> [Endpoint; 2] {
    [1, 2].map(|n| {
        let spec = Spec::new(n)
            .with(|spec| (spec.config.cipher, spec.config.min_cipher) = (cipher, cipher));
        let mut endpoint = spec.endpoint(Duration::ZERO, n.into());
        work(&mut endpoint);
        endpoint
    })
}

fn work(endpoint: &mut Endpoint) {
    while let Some(job) = endpoint.poll_job(start()) {
        endpoint.handle_outcome(start(), job.run());
    }
}

/// Sends `plain` from the first host to the second, and returns whether it arrived at once.
fn carry([alice, bob]: &mut [Endpoint; 2], buffer: &mut [u8], plain: &[u8]) -> bool {
    buffer[HEADROOM..][..plain.len()].copy_from_slice(plain);
    let sealed = alice.handle_outbound(start(), buffer, plain.len());
    sealed.and_then(|len| bob.handle_inbound(start(), &mut buffer[..len])).is_some()
}

fn connect(hosts: &mut [Endpoint; 2]) {
    let (mut buffer, plain) = ([0; 100], packets::udp(1, 2, b"hello"));
    carry(hosts, &mut buffer, &plain);
    for (from, to) in [(0, 1), (1, 0), (0, 1), (1, 0)] {
        work(&mut hosts[from]);
        while let Some(mut frame) = hosts[from].poll_transmit() {
            let _ = hosts[to].handle_inbound(start(), &mut frame);
        }
    }
    assert!(carry(hosts, &mut buffer, &plain));
}

fn frames(criterion: &mut Criterion) {
    for payload_len in [64, 1442] {
        let plain = packets::udp(1, 2, &vec![7; payload_len]);
        let mut buffer = vec![0; plain.len() + OVERHEAD];
        let mut group = criterion.benchmark_group(format!("seal and open {} bytes", plain.len()));
        group.throughput(Throughput::Bytes(plain.len() as u64));

        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[7; 32]).unwrap());
        group.bench_function("bare aes256-gcm", |bencher| {
            let (nonce, mut text) = (|| Nonce::assume_unique_for_key([0; 12]), plain.clone());
            bencher.iter(|| {
                key.seal_in_place_append_tag(nonce(), Aad::from([0; 26]), &mut text).unwrap();
                key.open_in_place(nonce(), Aad::from([0; 26]), &mut text).unwrap();
                text.truncate(plain.len());
            });
        });
        for cipher in
            [Cipher::Aes256Gcm, Cipher::Aes128Gcm, Cipher::ChaCha20Poly1305, Cipher::AuthOnly]
        {
            let mut hosts = endpoints(cipher);
            connect(&mut hosts);
            group.bench_function(cipher.to_string(), |bencher| {
                bencher.iter(|| assert!(carry(&mut hosts, &mut buffer, &plain)));
            });
        }
    }
}

/// One worker of each host: it seals and opens 64 KB at a time, as for a TCP stream.
fn stream(hosts: &Mutex<[Endpoint; 2]>, rounds: usize) {
    let (plain, now) = (packets::udp(1, 2, &[7; 1380]), start());
    let (mut sending, mut receiving) = (FastPath::default(), FastPath::default());
    let mut frames = vec![0; 45 * (plain.len() + OVERHEAD)];
    for _ in 0..rounds {
        let refill = |fast_path: &mut _| hosts.lock().unwrap()[0].share(now, fast_path, &plain);
        let mut sealer = sending.sealer(now.monotonic, &plain, refill).unwrap();
        sealer.reserve(45);
        for frame in frames.chunks_mut(plain.len() + OVERHEAD) {
            frame[HEADROOM..][..plain.len()].copy_from_slice(&plain);
            sealer.seal(frame, plain.len()).unwrap();
        }
        receiving.open_datagrams(now.monotonic, &mut frames, |opened| {
            // A thread that was not scheduled for a while finds its frames behind the window.
            let _ =
                opened.map_err(|deferred| hosts.lock().unwrap()[1].handle_deferred(now, deferred));
        });
    }
}

/// Two threads beside one. The turns alternate, since only ratios within a turn mean anything.
fn threads() {
    let [first, second] = [(); 2].map(|()| {
        let mut hosts = endpoints(Cipher::Aes256Gcm);
        connect(&mut hosts);
        Mutex::new(hosts)
    });
    let rate = |sessions: &[&Mutex<[Endpoint; 2]>]| {
        let began = Instant::now();
        thread::scope(|scope| {
            sessions.iter().for_each(|hosts| _ = scope.spawn(|| stream(hosts, 4000)))
        });
        sessions.len() as f64 / began.elapsed().as_secs_f64()
    };
    let (mut shared, mut apart) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let one = rate(&[&first]);
        shared.push(rate(&[&first, &first]) / one);
        apart.push(rate(&[&first, &second]) / one);
    }
    for (name, mut ratios) in [("one session", shared), ("a session each", apart)] {
        ratios.sort_by(f64::total_cmp);
        println!("two threads on {name}: {:.2} times one thread", ratios[ratios.len() / 2]);
    }
}

/// The cost of a frame must not grow with the number of associations.
fn crowd(criterion: &mut Criterion) {
    let (mut group, plain) = (
        criterion.benchmark_group("a frame each way"),
        [(1, 2), (2, 1)].map(|(from, to)| packets::udp(from, to, &[7; 64])),
    );
    for peers in [1, 10_000] {
        let mut hosts = None;
        group.bench_function(format!("{peers} associations"), |bencher| {
            let Crowd { hub, last, now } = hosts.get_or_insert_with(|| Crowd::new(peers, 1));
            let mut buffer = [0; 200];
            let mut pass = |from: &mut Endpoint, to: &mut Endpoint, plain: &[u8]| {
                buffer[HEADROOM..][..plain.len()].copy_from_slice(plain);
                let len = from.handle_outbound(*now, &mut buffer, plain.len()).unwrap();
                assert!(to.handle_inbound(*now, &mut buffer[..len]).is_some());
            };
            bencher.iter(|| (pass(hub, last, &plain[0]), pass(last, hub, &plain[1])));
        });
    }
}

/// What a receiver pays to check 1 KB under a signature, to set beside a sealed frame.
fn signatures(criterion: &mut Criterion) {
    let (mut group, message) = (criterion.benchmark_group("verify 1 KB"), [7; 1024]);
    group.throughput(Throughput::Elements(1));
    for key_type in [KeyType::Ed25519, KeyType::P256, KeyType::Rsa2048, KeyType::Rsa3072] {
        let key = PrivateKey::generate(key_type).unwrap();
        let signature = key.sign(&message).unwrap();
        group.bench_function(format!("{key_type:?}"), |bencher| {
            bencher.iter(|| assert!(key.public_key().verifies(&message, &signature)));
        });
    }
}

fn handshake(criterion: &mut Criterion) {
    criterion.bench_function("handshake, both sides, Ed25519", |bencher| {
        bencher.iter_batched_ref(|| endpoints(Cipher::Aes256Gcm), connect, BatchSize::SmallInput);
    });
}

/// Full frames that pass every cheap check, at an endpoint that is under attack.
fn flood(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("forged request into the arbiter");
    group.throughput(Throughput::Elements(1));
    for style in [Style::Different, Style::Groups(40)] {
        let certificate = Spec::new(66).credentials().certificate().clone();
        let mut forger = Forger::new(certificate, Aim::Responder(cll_lab::ip(2)), style, 1);
        let mut frames: Vec<Vec<u8>> = (0..1000).map(|_| forger.forge(start().wall)).collect();
        let (mut victim, mut turns) =
            (Spec::new(2).endpoint(Duration::ZERO, 2), (0..frames.len()).cycle());
        // Only handshakes that fail to verify tell the victim that this is no crowd.
        for frame in &mut frames[..10] {
            let _ = victim.handle_inbound(start(), frame);
            while let Some(job) = victim.poll_job(start()) {
                victim.handle_outcome(start(), job.run());
            }
        }
        frames.iter_mut().for_each(|frame| _ = victim.handle_inbound(start(), frame));
        assert!(victim.defence(start()).is_attacked);
        group.bench_function(format!("{style:?}"), |bencher| {
            bencher.iter(|| {
                victim.handle_inbound(start(), &mut frames[turns.next().unwrap()]).is_some()
            });
        });
    }
}

fn main() {
    if std::env::args().any(|argument| argument == "threads") {
        return threads();
    }
    let mut criterion = Criterion::default().configure_from_args();
    frames(&mut criterion);
    crowd(&mut criterion);
    signatures(&mut criterion);
    handshake(&mut criterion);
    flood(&mut criterion);
    criterion.final_summary();
}
