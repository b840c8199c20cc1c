use std::{
    net::UdpSocket,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_beacon::{Emitter, EmitterConfig, Generator, Now, Schedule};
use cll_pki::{Authority, Certificate, KeyType, Mac, PrivateKey, Template};
use cll_proto::ETHERTYPE;
use serde_json::Value;

use super::{Aim, Flooder, Forger, Style};
use crate::{
    ip,
    lan::{Host, Lan, Process, wait_until},
    mac, packets,
};

/// Every port in both directions.
const SHAPE: &str = "root tbf rate 100mbit burst 16kb";
/// A switch has a small buffer and drops; a host has Linux's 1000 frames, and its senders wait.
const SWITCH_QUEUE: &str = "limit 64kb";
const HOST_QUEUE: &str = "limit 1500kb";
/// The forgers use this host's certificate.
const ABSENT: u8 = 66;
const MAX_BEACON_TIME: Duration = Duration::from_secs(180);

/// A host that runs `clld`.
#[derive(Debug)]
pub struct Member {
    /// Its daemon.
    pub daemon: Process,
    /// Its namespace.
    pub host: Host,
    clld: String,
}

impl Member {
    /// What `clld status --json` says.
    pub fn status(&self) -> Value {
        let output = self
            .host
            .run(&self.clld, &["status", "--json", "--dir", &format!("host{}", self.host.n)]);
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// A shaped LAN with a responder, its initiators and three attackers.
#[derive(Debug)]
pub struct Siege {
    flooders: Vec<Flooder>,
    /// Host 2.
    pub responder: Member,
    /// They forget their keys after a second, so that each handshake is a cold one.
    pub initiators: Vec<Member>,
    attackers: [Host; 3],
    inbox: UdpSocket,
    trials: u32,
    _beacons: Option<mpsc::Sender<()>>,
    lan: Lan,
}

impl Siege {
    /// Starts the binary `clld` on each member, with this `defence`. Puzzles get a beacon server.
    pub fn new(clld: &str, defence: &str, initiators: u8) -> Self {
        Self::with_setting(clld, defence, initiators, ("post_quantum", "prefer"))
    }

    /// As [`Self::new`], with one more key and value in each member's `clld.toml`.
    pub fn with_setting(clld: &str, defence: &str, initiators: u8, setting: (&str, &str)) -> Self {
        let mut lan = Lan::default();
        let attackers = [201, 202, 203].map(|n| plug(&mut lan, n));
        let issue = |n| {
            attackers[0].sh(&format!(
                "{clld} cert issue --ca ca --name host{n} --mac {} --ip {}/24 --out host{n}",
                mac(n),
                ip(n)
            ));
        };
        attackers[0].sh(&format!("{clld} cert ca --dir ca --name lab"));
        issue(ABSENT);
        let mut join = |n, idle_timeout| {
            let host = plug(&mut lan, n);
            issue(n);
            let settings = [("defence", defence), ("idle_timeout", idle_timeout), setting];
            for (key, value) in settings {
                host.sh(&format!("echo '{key} = \"{value}\"' >> host{n}/clld.toml"));
            }
            let daemon =
                host.spawn(clld, &["run", "--dir", &format!("host{n}"), "--interface", "eth0"]);
            daemon.wait_for("is up");
            // The kernel's own probes would begin handshakes between the trials.
            host.sh("echo 1000 > /proc/sys/net/ipv4/neigh/cll0/delay_first_probe_time");
            Member { daemon, host, clld: clld.to_owned() }
        };
        let responder = join(2, "30m");
        let initiators: Vec<Member> = (10..10 + initiators).map(|n| join(n, "1s")).collect();

        let beacons = (defence == "puzzles").then(|| serve_beacons(&mut lan));
        for member in initiators.iter().chain([&responder]).filter(|_| beacons.is_some()) {
            wait_until("it has a beacon", || member.status()["flood"]["beacon"].is_u64());
        }
        let inbox = responder.host.within(|| UdpSocket::bind((ip(2), 9))).unwrap();
        inbox.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        Self {
            flooders: Vec::new(),
            responder,
            initiators,
            attackers,
            inbox,
            trials: 0,
            _beacons: beacons,
            lan,
        }
    }

    /// Plugs in a host without `clld`.
    pub fn add_plain_host(&mut self, n: u8) -> Host {
        plug(&mut self.lan, n)
    }

    /// Replaces the flood. A port carries 8256 frames a second.
    pub fn flood(&mut self, aim: Aim, style: Style, frames_per_second: u32) {
        self.flooders.clear();
        let certificate =
            Certificate::load(&self.lan.folder().join(format!("host{ABSENT}/host.crt"))).unwrap();
        let start = |host: &Host| {
            Flooder::start(
                host,
                Forger::new(certificate.clone(), aim, style, host.n),
                frames_per_second,
            )
        };
        self.flooders = self.attackers.iter().map(start).collect();
        thread::sleep(Duration::from_millis(100));
    }

    /// The time from the next initiator's first datagram until one reaches the responder.
    pub fn cold_handshake(&mut self, patience: Duration) -> Option<Duration> {
        self.trials += 1;
        let initiator = &self.initiators[self.trials as usize % self.initiators.len()];
        wait_until("its keys are gone", || {
            initiator.status()["peers"][0]["tx_cipher"].is_null() || {
                thread::sleep(Duration::from_millis(50));
                false
            }
        });
        initiator.host.sh("ip neighbour flush all");
        let socket = initiator.host.within(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
        let (start, mark, mut received) = (Instant::now(), self.trials.to_be_bytes(), [0; 4]);
        while start.elapsed() < patience {
            // The flood takes its toll of data frames too, so there are several.
            let _ = socket.send_to(&mark, (ip(2), 9));
            while self.inbox.recv(&mut received).is_ok() {
                if received == mark {
                    return Some(start.elapsed());
                }
            }
        }
        None
    }
}

fn plug(lan: &mut Lan, n: u8) -> Host {
    let host = lan.add_pinned_host(n, 1500);
    host.sh(&format!(
        "tc qdisc add dev eth0 {SHAPE} {HOST_QUEUE}; echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6"
    ));
    lan.on_last_port(&format!("tc qdisc add dev $port {SHAPE} {SWITCH_QUEUE}"));
    host
}

/// Broadcasts beacons until the result is dropped.
fn serve_beacons(lan: &mut Lan) -> mpsc::Sender<()> {
    let ca =
        Authority::load(&lan.folder().join("ca/ca.crt"), &lan.folder().join("ca/ca.key")).unwrap();
    let (key, wall, start) =
        (PrivateKey::generate(KeyType::Ed25519).unwrap(), SystemTime::now(), Instant::now());
    let certificate =
        ca.issue(&Template::beacon("beacons"), key.public_key(), wall, Duration::from_secs(86_400));
    let schedule = Schedule::new(wall - Duration::from_secs(1), Duration::from_secs(60)).unwrap();
    let generator =
        Arc::new(Generator::new(schedule, &[9; 32], certificate.unwrap(), key).unwrap());
    let now = move || Now::new(start.elapsed(), SystemTime::now());
    let mut emitter = Emitter::new(generator, EmitterConfig::default(), now()).unwrap();

    let (wire, (alive, dropped)) = (plug(lan, 99).raw_socket("eth0"), mpsc::channel());
    thread::spawn(move || {
        while start.elapsed() < MAX_BEACON_TIME
            && dropped.recv_timeout(emitter.poll_timeout().saturating_sub(start.elapsed()))
                == Err(mpsc::RecvTimeoutError::Timeout)
        {
            emitter.handle_timeout(now()).unwrap();
            while let Some(message) = emitter.poll_transmit() {
                let _ = wire.send(&packets::ethernet(mac(99), Mac::BROADCAST, ETHERTYPE, &message));
            }
        }
    });
    alive
}
