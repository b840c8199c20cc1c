//! Four real daemons in namespaces, under checked traffic, rekeys, reloads, restarts and floods.
//! It needs root, and panics at the first fault.
//!
//! `cargo bench -p clld --bench soak -- 15m` gives its length, which is also the default. The lines
//! of `CLLD_SOAK_CONFIG` go into every `clld.toml`, in place of ours for the same keys.

use std::{
    env, fs, process, thread,
    time::{Duration, Instant},
};

use cll_lab::{
    flood::{Aim, Flooder, Forger, Style},
    ip,
    lan::{Host, Lan, Process, Stream, Usage},
    mac,
};
use cll_pki::Certificate;
use serde_json::Value;

const CLLD: &str = env!("CARGO_BIN_EXE_clld");
const SECOND: Duration = Duration::from_secs(1);
const RESUME_WITHIN: Duration = Duration::from_secs(20);

const COMMON_CONFIG: &str = "rekey_after = '2s'\nmetrics = '127.0.0.1:9107'";
/// The last host is the one that is restarted.
const OWN_CONFIGS: [&str; 4] = [
    "workers = 2",
    "cipher = 'chacha20-poly1305'\nencapsulation = 'ethernet'",
    "cipher = 'aes128-gcm'\noffload = false",
    "workers = 2",
];
const STEADY: usize = OWN_CONFIGS.len() - 1;
const FORGER: u8 = 66;

const STYLES: [Style; 3] = [Style::Different, Style::Groups(40), Style::Replays];
const FORGERIES_PER_SECOND: u32 = 4000;
/// Room for the allocator's whims, and for bounded tables that fill late.
const MAX_GROWTH_KIB: usize = 1024;

struct Member {
    daemon: Process,
    host: Host,
    life: Duration,
}

impl Member {
    fn join(lan: &mut Lan, n: u8, life: Duration) -> Self {
        let host = certify(lan, n);
        let added = env::var("CLLD_SOAK_CONFIG").unwrap_or_default();
        let key = |line: &str| line.split('=').next().unwrap_or_default().trim().to_owned();
        let ours = COMMON_CONFIG.lines().chain(OWN_CONFIGS[usize::from(n) - 1].lines());
        let ours = ours.filter(|line| added.lines().all(|other| key(other) != key(line)));
        let lines: Vec<_> = ours.chain(added.lines()).collect();
        let file = lan.folder().join(format!("host{n}/clld.toml"));
        fs::write(&file, fs::read_to_string(&file).unwrap() + &lines.join("\n")).unwrap();
        Self { daemon: Self::start(&host, life), host, life }
    }

    fn start(host: &Host, life: Duration) -> Process {
        let arguments = ["run", "--dir", &format!("host{}", host.n), "--interface", "eth0"];
        let daemon = host.spawn_for(life, CLLD, &arguments);
        daemon.wait_for("is up");
        daemon
    }

    fn restart(&mut self, signal: &str, pause: Duration) {
        self.daemon.signal(signal);
        assert_eq!(self.daemon.wait().success(), signal == "SIGTERM", "after {signal}");
        thread::sleep(pause);
        self.daemon = Self::start(&self.host, self.life);
    }

    fn clld(&self, command: &str) -> String {
        self.host.sh(&format!("{CLLD} {command} --dir host{}", self.host.n))
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.clld("status --json")).unwrap()
    }

    fn administer(&self) {
        self.clld("reload");
        assert_eq!(self.status()["link"], "up");
        let page = self.host.sh("curl --noproxy '*' -sSf --max-time 20 127.0.0.1:9107/metrics");
        assert!(page.contains("clld_link_up 1\n"), "{page}");
    }

    fn assert_alive(&self) {
        let n = self.host.n;
        assert_eq!(self.daemon.status(), None, "the daemon of host{n} has ended");
        assert!(!self.daemon.log().contains("panicked"), "a thread of host{n} has panicked");
    }

    /// The least of a few looks, since answering a client or saving a file takes some for a moment.
    fn usage(&self) -> Usage {
        let look = |_| {
            thread::sleep(SECOND / 50);
            Usage::of(&self.daemon)
        };
        (0..10).map(look).min_by_key(|usage| usage.descriptors + usage.threads).unwrap()
    }

    /// With the long-lived hosts of higher numbers, so that no handshake counts twice.
    fn rekeys(&self) -> u64 {
        let is_counted = |peer: &&Value| {
            (self.host.n + 1..=STEADY as u8).any(|n| peer["mac"] == mac(n).to_string())
        };
        let status = self.status();
        let peers = status["peers"].as_array().unwrap().iter().filter(is_counted);
        peers.map(|peer| peer["handshakes"].as_u64().unwrap().saturating_sub(1)).sum()
    }
}

fn certify(lan: &mut Lan, n: u8) -> Host {
    let (host, mac, ip) = (lan.add_pinned_host(n, 1500), mac(n), ip(n));
    host.sh(&format!(
        "test -d ca || {CLLD} cert ca --dir ca --name lab
         {CLLD} cert issue --ca ca --name host{n} --mac {mac} --ip {ip}/24 --out host{n}"
    ));
    host
}

struct Soak {
    streams: Vec<Stream>,
    members: Vec<Member>,
    forger: Host,
    restarts: usize,
    floods: usize,
    slowest_return: Duration,
    lan: Lan,
}

impl Soak {
    fn new(length: Duration) -> Self {
        let mut lan = Lan::default();
        let join = |n| Member::join(&mut lan, n, length + 180 * SECOND);
        let members: Vec<_> = (1..=OWN_CONFIGS.len() as u8).map(join).collect();
        let mut streams = Vec::new();
        for pair in [[0, 1], [1, 2], [2, 0], [0, 3], [3, 1]] {
            let [from, to] = pair.map(|index| &members[index].host);
            streams.push(Stream::tcp(from, to, 40));
            streams.push(Stream::udp(to, from, 200));
            streams.push(Stream::broadcast(from, to, 10));
        }
        let (forger, slowest_return) = (certify(&mut lan, FORGER), Duration::ZERO);
        Self { streams, members, forger, restarts: 0, floods: 0, slowest_return, lan }
    }

    /// A restart, and every second time a flood around it.
    fn round(&mut self) {
        let flooder = self.restarts.is_multiple_of(2).then(|| self.flood());
        thread::sleep(SECOND / 2);
        let signal = if self.restarts % 4 < 2 { "SIGTERM" } else { "SIGKILL" };
        self.members[STEADY].restart(signal, SECOND / 10 * (self.restarts % 5) as u32);
        self.restarts += 1;
        self.members.iter().for_each(Member::administer);
        thread::sleep(SECOND);
        drop(flooder);
        self.wait_for_traffic();
    }

    /// Each long-lived host is the victim in turn, of each style in turn.
    fn flood(&mut self) -> Flooder {
        let victim = &self.members[self.floods % STEADY];
        let style = STYLES[self.floods / STEADY % STYLES.len()];
        self.floods += 1;
        let file = self.lan.folder().join(format!("host{FORGER}/host.crt"));
        let (certificate, aim) = (Certificate::load(&file).unwrap(), ip(victim.host.n));
        let forger = Forger::new(certificate, Aim::Responder(aim), style, self.floods as u8);
        Flooder::start(&self.forger, forger, FORGERIES_PER_SECOND)
    }

    fn wait_for_traffic(&mut self) {
        let (start, before) = (Instant::now(), self.streams.iter().map(Stream::bytes));
        let mut silent: Vec<_> = self.streams.iter().zip(before).collect();
        while let Some((stream, _)) = silent.first() {
            assert!(start.elapsed() < RESUME_WITHIN, "no traffic any more: {stream}");
            thread::sleep(SECOND / 20);
            self.members.iter().for_each(Member::assert_alive);
            self.streams.iter().for_each(Stream::assert_sound);
            silent.retain(|(stream, before)| stream.bytes() == *before);
        }
        self.slowest_return = self.slowest_return.max(start.elapsed());
    }

    fn usages(&self) -> Vec<Usage> {
        self.members[..STEADY].iter().map(Member::usage).collect()
    }

    /// Prints the totals, and checks that there was something to count.
    fn finish(mut self) {
        self.streams.iter_mut().for_each(Stream::finish);
        self.members.iter().for_each(Member::assert_alive);
        self.streams.iter().for_each(|stream| println!("{stream}"));
        let Self { restarts, floods, slowest_return, .. } = self;
        let steady = &self.members[..STEADY];
        let bytes: u64 = self.streams.iter().map(Stream::bytes).sum();
        let rekeys: u64 = steady.iter().map(Member::rekeys).sum();
        let refusals: u64 = steady.iter().filter_map(|one| one.status()["refusals"].as_u64()).sum();
        println!(
            "{bytes} bytes checked, {rekeys} rekeys among the long-lived, {restarts} restarts, \
             {floods} floods with {refusals} refusals; the longest wait for traffic after a round \
             was {slowest_return:.1?}"
        );
        assert!(rekeys > 0 && refusals > 0, "the rekeys or the floods did not happen");
    }
}

fn length() -> Duration {
    let given = env::args().skip(1).find(|argument| argument != "--bench");
    let text = given.as_deref().unwrap_or("15m");
    let length = cll_pki::parse_duration(text).ok();
    length.filter(|length| (30..=86_400).contains(&length.as_secs())).unwrap_or_else(|| {
        eprintln!("soak: {text:?} is not a length; give one from 30s to 24h, like 15m");
        process::exit(2)
    })
}

fn main() {
    let length = length();
    let (mut soak, start) = (Soak::new(length), Instant::now());
    let first = soak.usages();
    while start.elapsed() < length / 5 || soak.floods < STEADY {
        soak.round();
    }
    let (warm, warm_up) = (soak.usages(), start.elapsed());
    assert!(warm_up < length, "the warm-up took all the time; give a longer one");
    println!("warm after {warm_up:.0?}");
    while start.elapsed() < length {
        soak.round();
        if soak.restarts.is_multiple_of(20) {
            let sizes: Vec<_> = soak.usages().iter().map(|usage| usage.anonymous_kib).collect();
            println!("after {:.0?}: {sizes:?} KiB anonymous", start.elapsed());
        }
    }
    let last = soak.usages();
    for (n, ((first, warm), last)) in (1..).zip(first.iter().zip(&warm).zip(&last)) {
        println!("host{n}\n  start  {first}\n  warm   {warm}\n  end    {last}");
    }
    soak.finish();
    for (n, (warm, last)) in (1..).zip(warm.iter().zip(&last)) {
        assert!(last.descriptors <= warm.descriptors, "host{n} has more descriptors");
        assert!(last.threads <= warm.threads, "host{n} has more threads");
        assert!(last.anonymous_kib <= warm.anonymous_kib + MAX_GROWTH_KIB, "host{n} has grown");
    }
    println!("passed, after {:.0?}", start.elapsed());
}
