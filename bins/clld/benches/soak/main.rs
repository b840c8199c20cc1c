//! Six real daemons in namespaces, under checked traffic, rekeys, renewals, reloads, restarts,
//! floods, and a switch that drops UDP at times. One has guests, and one is of the first release.
//! It needs root, and panics at the first fault.
//!
//! `scripts/test-compatibility soak` builds the first release, and names it in `FIRST_CLLD`.
//! `cargo bench --bench soak -- 15m` gives the length, which is also the default. The lines
//! of `CLLD_SOAK_CONFIG` go into every `clld.toml`, in place of ours for the same keys.

mod member;

use std::{
    env, process, thread,
    time::{Duration, Instant},
};

use cll_lab::{
    flood::{Aim, Flooder, Forger, Style},
    ip,
    lan::{Host, Lan, Process, Stream, Usage, wait_until},
};
use cll_pki::Certificate;

use crate::member::{Member, certify};

const CLLD: &str = env!("CARGO_BIN_EXE_clld");
const SECOND: Duration = Duration::from_secs(1);
const RESUME_WITHIN: Duration = Duration::from_secs(20);

/// For the hosts from 1 up. The last host is the one that is restarted.
const OWN_CONFIGS: [&str; 6] = [
    "workers = 2",
    "cipher = 'chacha20-poly1305'\nencapsulation = 'ethernet'",
    "cipher = 'aes128-gcm'\noffload = false",
    "",
    "",
    "workers = 2",
];
const STEADY: usize = OWN_CONFIGS.len() - 1;
const ISSUER: u8 = 1;
const HYPERVISOR: u8 = 4;
const FIRST_RELEASE: u8 = 5;
const GUESTS: [u8; 2] = [40, 41];
const FORGER: u8 = 66;
/// TCP and broadcasts go from the first host of each pair to the second, and UDP goes back.
const PAIRS: [[u8; 2]; 11] =
    [[1, 2], [2, 3], [3, 1], [1, 4], [1, 5], [4, 5], [1, 6], [6, 2], [40, 3], [6, 41], [41, 5]];

/// The life of the certificates that are renewed, and of the others.
const SHORT_LIFE: &str = "45s";
const LONG_LIFE: &str = "2d";

const STYLES: [Style; 3] = [Style::Different, Style::Groups(40), Style::Replays];
const FORGERIES_PER_SECOND: u32 = 4000;
/// Room for the allocator's whims, and for bounded tables that fill late.
const MAX_GROWTH_KIB: usize = 1024;

struct Soak {
    streams: Vec<Stream>,
    members: Vec<Member>,
    issuer: Process,
    _guests: Vec<Host>,
    forger: Host,
    fallbacks: usize,
    restarts: usize,
    floods: usize,
    slowest_return: Duration,
    lan: Lan,
}

impl Soak {
    fn new(length: Duration) -> Self {
        let mut lan = Lan::default();
        let first_clld = env::var("FIRST_CLLD").expect("FIRST_CLLD names the first release's clld");
        let (life, mut members, mut guests) = (length + 180 * SECOND, Vec::new(), Vec::new());
        for (n, config) in (1..).zip(OWN_CONFIGS) {
            let (host, is_old) = (lan.add_pinned_host(n, 1500), n == FIRST_RELEASE);
            certify(&host, n, &format!("host{n}"), if is_old { LONG_LIFE } else { SHORT_LIFE });
            if n == HYPERVISOR {
                host.add_bridge();
                for guest in GUESTS {
                    certify(&host, guest, &format!("host{n}/guests/{guest}"), LONG_LIFE);
                    guests.push(lan.add_guest(&host, guest));
                }
            }
            members.push(Member::join(
                &lan,
                host,
                if is_old { &first_clld } else { CLLD },
                config,
                life,
            ));
        }
        let serve = ["cert", "serve", "--ca", "ca", "--dir", "host1", "--valid-for", SHORT_LIFE];
        let issuer = members[usize::from(ISSUER) - 1].host.spawn_for(life, CLLD, &serve);

        let hosts = || members.iter().map(|member| &member.host).chain(&guests);
        let mut streams = Vec::new();
        for pair in PAIRS {
            let [from, to] = pair.map(|n| hosts().find(|host| host.n == n).unwrap());
            streams.push(Stream::tcp(from, to, 20));
            streams.push(Stream::udp(to, from, 100));
            streams.push(Stream::broadcast(from, to, 5));
        }
        let forger = lan.add_pinned_host(FORGER, 1500);
        certify(&forger, FORGER, &format!("host{FORGER}"), LONG_LIFE);
        let (fallbacks, restarts, floods, slowest_return) = Default::default();
        Self {
            streams,
            members,
            issuer,
            _guests: guests,
            forger,
            fallbacks,
            restarts,
            floods,
            slowest_return,
            lan,
        }
    }

    fn member(&self, n: u8) -> &Member {
        &self.members[usize::from(n) - 1]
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
        if self.restarts.is_multiple_of(3) {
            self.drop_udp_for_a_while();
        }
    }

    fn drop_udp_for_a_while(&mut self) {
        let await_encapsulation = |soak: &Self, wanted: &str| {
            wait_until(wanted, || soak.member(ISSUER).peer(HYPERVISOR)["encapsulation"] == wanted);
        };
        await_encapsulation(self, "udp");
        self.lan.drop_udp(true);
        await_encapsulation(self, "ethernet");
        self.wait_for_traffic();
        self.lan.drop_udp(false);
        self.fallbacks += 1;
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

    /// The hybrid and the classical rekeys between long-lived hosts. Only the first release's host
    /// may make classical ones.
    fn rekeys(&self) -> [u64; 2] {
        let mut rekeys = [0, 0];
        for [new, other] in PAIRS.into_iter().filter(|pair| pair.iter().all(|&n| n <= STEADY as u8))
        {
            let (peer, is_old) = (self.member(new).peer(other), other == FIRST_RELEASE);
            assert_eq!(peer["post_quantum"], !is_old, "host{new} has {peer}");
            rekeys[usize::from(is_old)] += peer["handshakes"].as_u64().unwrap() - 1;
        }
        rekeys
    }

    /// Prints the totals, and checks that there was something to count.
    fn finish(mut self) {
        self.streams.iter_mut().for_each(Stream::finish);
        self.members.iter().for_each(Member::assert_alive);
        self.streams.iter().for_each(|stream| println!("{stream}"));
        assert_eq!(self.issuer.status(), None, "the issuer has ended");
        let Self { fallbacks, restarts, floods, slowest_return, .. } = self;
        let steady = &self.members[..STEADY];
        let bytes: u64 = self.streams.iter().map(Stream::bytes).sum();
        let [hybrid, classical] = self.rekeys();
        let renewals: usize = steady.iter().map(Member::renewals).sum();
        let refusals: u64 = steady.iter().filter_map(|one| one.status()["refusals"].as_u64()).sum();
        println!(
            "{bytes} bytes checked; among the long-lived hosts {hybrid} hybrid rekeys, {classical} \
             with the first release, and {renewals} renewals; {restarts} restarts, {fallbacks} \
             fallbacks from UDP, {floods} floods with {refusals} refusals; the longest wait for \
             traffic after a round was {slowest_return:.1?}"
        );
        let counts = [hybrid, classical, renewals as u64, fallbacks as u64, refusals];
        assert!(!counts.contains(&0), "one of these did not happen");
    }
}

fn length() -> Duration {
    let given = env::args().skip(1).find(|argument| argument != "--bench");
    let text = given.as_deref().unwrap_or("15m");
    let length = cll_pki::parse_duration(text).ok();
    length.filter(|length| (60..=86_400).contains(&length.as_secs())).unwrap_or_else(|| {
        eprintln!("soak: {text:?} is not a length; give one from 1m to 24h, like 15m");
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
