//! Cold handshakes under a flood, with real daemons on a shaped LAN in namespaces. It needs root.
//! Name parts to run only those: `counter-flooding`, `puzzles`, `off`, `stream`, `curve`.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use cll_lab::{
    flood::{Aim, Member, Siege, Style},
    ip,
    lan::Host,
};

const CLLD: &str = env!("CARGO_BIN_EXE_clld");
const FULL_PORT: u32 = 8300;
const SECOND: Duration = Duration::from_secs(1);

fn millis(time: Option<Duration>) -> String {
    time.map_or("never".to_owned(), |time| format!("{:.0} ms", time.as_secs_f64() * 1e3))
}

/// The fastest first, and the failures last.
fn sorted(mut times: Vec<Option<Duration>>) -> Vec<Option<Duration>> {
    times.sort_by_key(|time| time.unwrap_or(Duration::MAX));
    times
}

/// The CPU time of a daemon's public-key work, and its memory in MB.
fn usage(member: &Member) -> (f64, f64) {
    let status = fs::read_to_string(format!("/proc/{}/status", member.daemon.id())).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let kilobytes: f64 = memory.trim_end_matches("kB").trim().parse().unwrap();
    (member.status()["flood"]["cpu_seconds"].as_f64().unwrap(), kilobytes / 1e3)
}

fn usages(siege: &Siege) -> Vec<(f64, f64)> {
    siege.initiators.iter().chain([&siege.responder]).map(usage).collect()
}

fn handshakes(defence: &str, post_quantum: &str, count: usize, patience: Duration) {
    let aims = [Aim::Responder(ip(2)), Aim::Initiator];
    let mut styles = vec![Style::Different, Style::Groups(40), Style::Replays];
    styles.extend((defence == "puzzles").then_some(Style::BadSolutions));
    let floods: Vec<_> =
        aims.iter().flat_map(|&aim| styles.iter().map(move |&style| (aim, style))).collect();
    let (mut siege, mut all) =
        (Siege::with_setting(CLLD, defence, 5, ("post_quantum", post_quantum)), Vec::new());
    println!("{defence}, post_quantum = {post_quantum}");
    for (index, &(aim, style)) in floods.iter().enumerate() {
        siege.flood(aim, style, FULL_PORT);
        let (start, before) = (Instant::now(), usages(&siege));
        let trials = (index..count).step_by(floods.len());
        let times = sorted(trials.map(|_| siege.cold_handshake(patience)).collect());
        let used = usages(&siege)
            .into_iter()
            .zip(before)
            .map(|(after, before)| (after.0 - before.0, after.1));
        let (cpu, memory) =
            used.fold((0.0, 0.0), |most, one| (one.0.max(most.0), one.1.max(most.1)));
        println!(
            "  {:36} {} of {}, median {}, slowest {}; the busiest host: {:.0}% of a core, {memory:.1} MB",
            format!("{aim:?}, {style:?}:"),
            times.iter().flatten().count(),
            times.len(),
            millis(times[times.len() / 2]),
            millis(times[times.len() - 1]),
            100.0 * cpu / start.elapsed().as_secs_f64(),
        );
        all.extend(times);
    }
    let all = sorted(all);
    let [median, high] = [count / 2, count * 99 / 100 - 1].map(|rank| millis(all[rank]));
    println!(
        "  in all: {} of {count}, median {median}, 99th percentile {high}",
        all.iter().flatten().count()
    );
}

fn connect(from: &Host, to: &Host) -> (TcpStream, TcpStream) {
    let listener = to.within(|| TcpListener::bind((ip(to.n), 0))).unwrap();
    let sender = from.within(|| TcpStream::connect(listener.local_addr()?)).unwrap();
    (sender, listener.accept().unwrap().0)
}

/// Mbit/s in the three seconds after `begin`, which is called with the stream running.
fn rate((mut sender, mut receiver): (TcpStream, TcpStream), begin: impl FnOnce()) -> f64 {
    let end = Instant::now() + 4 * SECOND;
    sender.set_write_timeout(Some(SECOND / 10)).unwrap();
    receiver.set_read_timeout(Some(SECOND / 10)).unwrap();
    thread::scope(|scope| {
        scope.spawn(move || {
            while Instant::now() < end {
                let _ = sender.write(&[0; 65_536]);
            }
        });
        let counter = scope.spawn(move || {
            let (mut bytes, mut buffer) = (0, [0; 65_536]);
            while Instant::now() < end {
                let len = receiver.read(&mut buffer).unwrap_or(0);
                bytes += if Instant::now() + 3 * SECOND > end { len } else { 0 };
            }
            bytes as f64 * 8e-6 / 3.0
        });
        begin();
        counter.join().unwrap()
    })
}

fn stream(encapsulation: &str) {
    let mut siege = Siege::with_setting(CLLD, "auto", 1, ("encapsulation", encapsulation));
    println!("encapsulation = {encapsulation}");
    let plain = [20, 21].map(|n| siege.add_plain_host(n));
    for frames_per_second in [1400, 2400, FULL_PORT] {
        let [protected, unprotected] = [true, false].map(|is_protected| {
            siege.flood(Aim::Initiator, Style::Different, 0);
            let ends = match is_protected {
                true => connect(&siege.initiators[0].host, &siege.responder.host),
                false => connect(&plain[0], &plain[1]),
            };
            rate(ends, || siege.flood(Aim::Responder(ip(2)), Style::Different, frames_per_second))
        });
        println!(
            "TCP beside 3 x {frames_per_second} frames/s: {protected:.1} Mbit/s, unprotected {unprotected:.1}"
        );
    }
}

fn curve() {
    for defence in ["counter-flooding", "puzzles", "off"] {
        let mut siege = Siege::new(CLLD, defence, 5);
        let medians = [0, 300, 1000, 2500, FULL_PORT].map(|frames_per_second| {
            siege.flood(Aim::Responder(ip(2)), Style::Different, frames_per_second);
            let times = sorted((0..9).map(|_| siege.cold_handshake(SECOND)).collect());
            format!("{}/s: {}", 3 * frames_per_second, millis(times[4]))
        });
        println!("median with {defence}: {}", medians.join(", "));
    }
}

fn main() {
    let parts: Vec<String> =
        std::env::args().skip(1).filter(|part| !part.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    for defence in ["counter-flooding", "puzzles"].into_iter().filter(|defence| is_wanted(defence))
    {
        handshakes(defence, "prefer", 100, 5 * SECOND);
        handshakes(defence, "off", 100, 5 * SECOND);
    }
    if is_wanted("off") {
        handshakes("off", "prefer", 24, SECOND);
    }
    if is_wanted("stream") {
        ["ethernet", "udp"].into_iter().for_each(stream);
    }
    if is_wanted("curve") {
        curve();
    }
}
