//! A large LAN in virtual time, on which every host starts at once behind storm control.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    net::Ipv4Addr,
    time::Duration,
};

use cll_pki::{Mac, PrivateKey, Template, TrustBundle};
use cll_proto::{Config, Credentials, Endpoint, HEADROOM, Job, Now, OVERHEAD};

use crate::{
    packets,
    sim::{authority, start},
};

const LATENCY: Duration = Duration::from_micros(50);
/// A handshake's work, on the quarter of a core that `clld` allows it.
const JOB_TIME: Duration = Duration::from_millis(1);
/// 1% of 100 Mbit/s, which a switch measures over each second.
const BROADCAST_BYTES: usize = 125_000;
/// Linux asks for a neighbour this often.
const ARP_INTERVAL: Duration = Duration::from_secs(1);

/// How a start went.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    /// The pairs that were to connect and did not.
    pub unconnected: usize,
    /// When the last pair connected.
    pub took: Duration,
    /// The most bytes that one host broadcast in one second.
    pub peak_broadcast: usize,
    /// The broadcasts that storm control dropped.
    pub suppressed: usize,
}

enum Happening {
    Arrival(Vec<u8>),
    JobDone(usize, Box<Job>),
    Ask,
}

struct Host {
    endpoint: Endpoint,
    /// The hosts that its stack has yet to hear an ARP reply from.
    wanted: BTreeSet<usize>,
    is_working: bool,
    timer: Option<Duration>,
    /// The current second, and the bytes broadcast in it.
    broadcast: (u64, usize),
}

struct Campus {
    hosts: Vec<Host>,
    elapsed: Duration,
    agenda: BTreeMap<(Duration, u64), Happening>,
    planned: u64,
    timers: BinaryHeap<Reverse<(Duration, usize)>>,
    outcome: Outcome,
}

fn place(n: usize) -> (Mac, Ipv4Addr) {
    let [high, low] = (n as u16).to_be_bytes();
    (Mac([2, 1, 0, 0, high, low]), [198, 18, high, low].into())
}

fn number(bytes: &[u8]) -> usize {
    u16::from_be_bytes([bytes[0], bytes[1]]).into()
}

/// Each of `hosts` looks for `peers` others: host 0, as for a gateway, and the rest at random.
pub fn start_together(hosts: usize, peers: usize, config: &Config, limit: Duration) -> Outcome {
    let (ca, mut random) = (authority(0), fastrand::Rng::with_seed(1));
    let host = |n| {
        let ((mac, ip), key) = (place(n), PrivateKey::from_ed25519_seed(&[2; 32]).unwrap());
        let template = Template::host(&format!("host{n}"), mac, [ip.into()]);
        let certificate = ca.issue(&template, key.public_key(), start().wall, 100 * limit).unwrap();
        let trust = TrustBundle::new([ca.certificate().clone()]).unwrap();
        let (credentials, mut own) = (Credentials::new(certificate, key, trust), random.fork());
        let fill = move |out: &mut [u8]| own.fill(out);
        let endpoint = Endpoint::with_entropy(start(), config.clone(), credentials.unwrap(), fill);
        let mut wanted = BTreeSet::from_iter((n > 0).then_some(0));
        while wanted.len() < peers.min(hosts - 1) {
            wanted.extend(Some(random.usize(..hosts)).filter(|&other| other != n));
        }
        Host {
            endpoint: endpoint.unwrap(),
            wanted,
            is_working: false,
            timer: None,
            broadcast: (0, 0),
        }
    };
    let hosts: Vec<Host> = (0..hosts).map(host).collect();
    let unconnected = hosts.iter().map(|host| host.wanted.len()).sum();
    let outcome = Outcome { unconnected, took: Duration::ZERO, peak_broadcast: 0, suppressed: 0 };
    let (elapsed, agenda, timers) = Default::default();
    let mut campus = Campus { hosts, elapsed, agenda, planned: 0, timers, outcome };
    campus.plan(Duration::ZERO, Happening::Ask);
    while campus.outcome.unconnected > 0 && campus.elapsed < limit {
        campus.step();
    }
    Outcome { took: campus.elapsed, ..campus.outcome }
}

impl Campus {
    fn now(&self) -> Now {
        Now::new(self.elapsed, start().wall + self.elapsed)
    }

    fn plan(&mut self, delay: Duration, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.elapsed + delay, self.planned), happening);
    }

    fn step(&mut self) {
        let next = self.agenda.first_key_value().unwrap().0.0;
        if let Some(&Reverse((at, n))) = self.timers.peek().filter(|timer| timer.0.0 < next) {
            self.timers.pop();
            if self.hosts[n].timer.take_if(|set| *set == at).is_some() {
                self.elapsed = self.elapsed.max(at);
                let now = self.now();
                self.hosts[n].endpoint.handle_timeout(now);
                self.drain(n);
            }
            return;
        }
        self.elapsed = next;
        match self.agenda.pop_first().unwrap().1 {
            Happening::Arrival(frame) if frame[0] & 1 == 0 => {
                self.receive(number(&frame[4..]), &frame)
            }
            Happening::Arrival(frame) => {
                let others = (0..self.hosts.len()).filter(|&n| n != number(&frame[10..]));
                others.for_each(|n| self.receive(n, &frame));
            }
            Happening::JobDone(n, job) => {
                let now = self.now();
                self.hosts[n].endpoint.handle_outcome(now, job.run());
                self.hosts[n].is_working = false;
                self.drain(n);
            }
            Happening::Ask => {
                for n in 0..self.hosts.len() {
                    for peer in self.hosts[n].wanted.clone() {
                        self.send(n, &packets::who_has(place(n), place(peer).1));
                    }
                }
                self.plan(ARP_INTERVAL, Happening::Ask);
            }
        }
    }

    fn send(&mut self, n: usize, frame: &[u8]) {
        let (now, mut buffer) =
            (self.now(), [&[0; HEADROOM], frame, &[0; OVERHEAD - HEADROOM]].concat());
        if self.hosts[n].endpoint.handle_outbound(now, &mut buffer, frame.len()).is_some() {
            self.transmit(n, buffer);
        }
        self.drain(n);
    }

    fn receive(&mut self, n: usize, frame: &[u8]) {
        let (now, mut frame) = (self.now(), frame.to_vec());
        let plain = self.hosts[n].endpoint.handle_inbound(now, &mut frame);
        self.drain(n);
        plain.inspect(|arp| self.deliver(n, arp));
    }

    /// The stacks send nothing but ARP.
    fn deliver(&mut self, n: usize, arp: &[u8]) {
        let (sender, is_request) = (number(&arp[10..]), arp[21] == 1);
        if is_request {
            self.send(n, &packets::is_at(place(n), place(sender)));
        } else if self.hosts[n].wanted.remove(&sender) {
            self.outcome.unconnected -= 1;
        }
    }

    fn drain(&mut self, n: usize) {
        let now = self.now();
        while let Some(frame) = self.hosts[n].endpoint.poll_transmit() {
            self.transmit(n, frame);
        }
        while let Some(arp) = self.hosts[n].endpoint.poll_delivery() {
            self.deliver(n, &arp);
        }
        let host = &mut self.hosts[n];
        if !host.is_working
            && let Some(job) = host.endpoint.poll_job(now)
        {
            host.is_working = true;
            self.plan(JOB_TIME, Happening::JobDone(n, job.into()));
        }
        let host = &mut self.hosts[n];
        if let Some(at) = host.endpoint.poll_timeout().filter(|&at| Some(at) != host.timer) {
            host.timer = Some(at);
            self.timers.push(Reverse((at, n)));
        }
    }

    fn transmit(&mut self, n: usize, frame: Vec<u8>) {
        if frame[..6] == Mac::BROADCAST.0 {
            let (second, bytes) = &mut self.hosts[n].broadcast;
            if std::mem::replace(second, self.elapsed.as_secs()) != *second {
                *bytes = 0;
            }
            *bytes += frame.len().max(60);
            self.outcome.peak_broadcast = self.outcome.peak_broadcast.max(*bytes);
            if *bytes > BROADCAST_BYTES {
                self.outcome.suppressed += 1;
                return;
            }
        }
        self.plan(LATENCY, Happening::Arrival(frame));
    }
}
