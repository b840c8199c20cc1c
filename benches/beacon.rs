//! What refusing a forgery costs, and what the unicast and DNS servers answer on loopback.

use std::{
    fs,
    hint::black_box,
    net::{SocketAddr, UdpSocket},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_beacon::{Folder, FolderConfig, Refusal, Request, Server, ServerConfig};
use cll_lab::beacon::{Forger, Mix, Simulator, broadcasts};
use criterion::{Criterion, Throughput};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, digest};

const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_millis(150);
/// Requests in flight, so that the server never waits for the client.
const WINDOW: usize = 32;

/// A query for the TXT record of `beacon.example`, with EDNS, as a resolver sends it.
const QUERY: &[u8] = b"\x12\x34\0\0\0\x01\0\0\0\0\0\x01\x06bEaCon\x07examPle\0\0\x10\0\x01\
                       \0\0\x29\x04\xd0\0\0\x80\0\0\0";

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    refusals(&mut criterion);
    hashes(&mut criterion);
    answers();
}

fn refusals(criterion: &mut Criterion) {
    let minute = Duration::from_secs(60);
    let mut sim = Simulator::new(0, minute, minute);
    sim.run_until(minute, |sim| sim.is_in_step()).unwrap();
    let mix = Mix { beacons: 1, ..Mix::default() };
    let mut forger = Forger::new(0, &broadcasts(&sim.generator, sim.time()), mix);
    let (now, mut verifier) = (sim.host_now(), sim.host.verifier);
    criterion.bench_function("refusing a forged beacon", |bencher| {
        bencher.iter(|| {
            assert_eq!(verifier.handle_message(now, forger.forge()), Err(Refusal::Forged))
        });
    });
    criterion.bench_function("one SHA-256 block", |bencher| {
        bencher.iter(|| digest(&SHA256, black_box(&[0; 55])));
    });
}

/// The thesis's Table 5.1 has SHA-384 and SHA-1.
fn hashes(criterion: &mut Criterion) {
    const LEN: usize = 16 << 10;
    let mut group = criterion.benchmark_group("hashing");
    group.throughput(Throughput::BytesDecimal(LEN as u64));
    for algorithm in [&SHA256, &SHA384, &SHA1_FOR_LEGACY_USE_ONLY] {
        group.bench_function(format!("{algorithm:?}"), |bencher| {
            bencher.iter(|| digest(algorithm, black_box(&[0; LEN])));
        });
    }
}

fn answers() {
    let (scratch, stop) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let folder = Folder::create(scratch.path(), &FolderConfig::default(), SystemTime::now());
    let any_port: SocketAddr = "127.0.0.1:0".parse().unwrap();
    let mut config = ServerConfig::default();
    (config.unicast, config.dns) = (vec![any_port], vec![any_port]);
    config.zone = "beacon.example".parse().ok();
    let server = Server::bind(folder.unwrap(), &config).unwrap();
    let (unicast, dns) = (server.unicast_addresses()[0], server.dns_addresses()[0]);
    let echo = UdpSocket::bind(any_port).unwrap();
    echo.set_read_timeout(Some(TURN)).unwrap();

    thread::scope(|scope| {
        scope.spawn(|| server.run(&stop).unwrap());
        scope.spawn(|| {
            let mut buffer = [0; 1500];
            while !stop.load(Relaxed) {
                let _ =
                    echo.recv_from(&mut buffer).map(|(len, to)| echo.send_to(&buffer[..len], to));
            }
        });
        // As long as its reply, so that the echo moves the same bytes.
        let request = &Request::BEACON.to_bytes()[..44];
        let echo = echo.local_addr().unwrap();
        beside_echo("unicast", unicast, echo, request);
        beside_echo("DNS", dns, echo, QUERY);
        stop.store(true, Relaxed);
    });
}

/// The server and the echo take turns, so that their ratio holds on a noisy machine.
fn beside_echo(name: &str, server: SocketAddr, echo: SocketAddr, request: &[u8]) {
    let turns: Vec<_> = (0..ROUNDS).map(|_| (load(server, request), load(echo, request))).collect();
    for (measure, unit) in ["a second", "a second of server CPU"].into_iter().enumerate() {
        let median = |of: fn(f64, f64) -> f64| {
            let mut values: Vec<_> =
                turns.iter().map(|(ours, echo)| of(ours[measure], echo[measure])).collect();
            values.sort_by(f64::total_cmp);
            values[ROUNDS / 2]
        };
        println!(
            "{name:<8}{:>9.0} answers {unit:<23}{:>6.3} × a bare UDP echo ({:.0})",
            median(|ours, _| ours),
            median(|ours, echo| ours / echo),
            median(|_, echo| echo),
        );
    }
}

/// Answers a second: by the clock, and by the server's CPU time, which holds even where the
/// client is the slower of the two.
fn load(server: SocketAddr, request: &[u8]) -> [f64; 2] {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(server).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
    let (start, cpu_before) = (Instant::now(), cpu_of_other_threads());
    let (mut sent, mut answered, mut buffer) = (0, 0, [0; 1500]);
    while start.elapsed() < TURN || answered < sent {
        while start.elapsed() < TURN && sent < answered + WINDOW {
            socket.send(request).unwrap();
            sent += 1;
        }
        if answered < sent {
            assert!(socket.recv(&mut buffer).unwrap() >= request.len());
            answered += 1;
        }
    }
    let seconds = [start.elapsed().as_secs_f64(), cpu_of_other_threads() - cpu_before];
    seconds.map(|seconds| answered as f64 / seconds)
}

fn cpu_of_other_threads() -> f64 {
    let seconds = |task: &Path| {
        let text = fs::read_to_string(task.join("schedstat")).unwrap();
        text.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    };
    let own = fs::canonicalize("/proc/thread-self").unwrap();
    let tasks = fs::read_dir(own.parent().unwrap()).unwrap().map(|task| task.unwrap().path());
    tasks.filter(|task| *task != own).map(|task| seconds(&task)).sum()
}
