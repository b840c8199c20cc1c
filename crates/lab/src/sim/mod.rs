//! A LAN in virtual time. One seed gives one run, byte for byte.

mod host;

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
    time::Duration,
};

use cll_proto::{Endpoint, HEADROOM, Job, Now, OVERHEAD, PeerStatus};

pub use self::host::{Dhcp, Host, Spec, authority, start};
use crate::{mac, packets};

const LATENCY: Duration = Duration::from_micros(50);
/// A full frame on a link of 100 Mbit/s.
pub const FRAME_TIME: Duration = Duration::from_micros(123);
const MAX_STEPS: usize = 10_000_000;

/// What the wire does to frames. Each is also padded to 60 bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    /// The share that is lost.
    pub loss: f64,
    /// The share that arrives twice.
    pub duplication: f64,
    /// The most that a frame, or a piece of public-key work, is delayed. Delays reorder.
    pub jitter: Duration,
}

enum Happening {
    Arrival(Vec<u8>),
    LinkFree(u8),
    JobDone { host: u8, life: u32, job: Box<Job> },
}

type Filter = Box<dyn FnMut(&[u8]) -> bool>;

/// Hosts on one switch, indexed by their numbers.
pub struct Simulator {
    /// What the wire does from now on.
    pub faults: Faults,
    /// How much longer each piece of public-key work takes, as under a CPU budget.
    pub job_time: Duration,
    /// Whether the switch drops UDP datagrams. Only probes travel in those here.
    pub drops_udp: bool,
    /// Every frame that a host has sent.
    pub wire: Vec<Vec<u8>>,
    hosts: BTreeMap<u8, Host>,
    elapsed: Duration,
    agenda: BTreeMap<(Duration, u64), Happening>,
    planned: u64,
    random: fastrand::Rng,
    blocks: Filter,
}

impl Simulator {
    /// A faultless LAN of these hosts.
    pub fn new(seed: u64, specs: impl IntoIterator<Item = Spec>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let hosts = specs
            .into_iter()
            .map(|spec| (spec.n, Host::new(spec, Duration::ZERO, random.u64(..), 0)))
            .collect();
        Self {
            faults: Faults::default(),
            job_time: Duration::ZERO,
            drops_udp: false,
            wire: Vec::new(),
            hosts,
            elapsed: Duration::ZERO,
            agenda: BTreeMap::new(),
            planned: 0,
            random,
            blocks: Box::new(|_| false),
        }
    }

    /// From now on, loses each frame for which `blocks` is true.
    pub fn block(&mut self, blocks: impl FnMut(&[u8]) -> bool + 'static) {
        self.blocks = Box::new(blocks);
    }

    /// Host `n`'s stack sends `frame`.
    pub fn send(&mut self, n: u8, frame: &[u8]) {
        let mut buffer = [&[0; HEADROOM], frame, &[0; OVERHEAD - HEADROOM]].concat();
        let now = self[n].now(self.elapsed);
        if let Some(len) = self[n].endpoint.handle_outbound(now, &mut buffer, frame.len()) {
            buffer.truncate(len);
            self.transmit(buffer);
        }
        self.drain(n);
    }

    /// Host `from` looks for host `to`, and a second passes.
    pub fn connect(&mut self, from: u8, to: u8) {
        self.send(from, &packets::arp_request(from, to));
        self.run_for(Duration::from_secs(1));
    }

    /// An outsider's frame arrives now, untouched by the faults.
    pub fn inject(&mut self, frame: &[u8]) {
        let is_for = |n: &u8| frame.get(..6).is_none_or(|to| to[0] & 1 == 1 || to == mac(*n).0);
        let is_from = |n: &u8| frame.get(6..12) == Some(&mac(*n).0);
        let fits = |n: &u8| frame.len() <= 14 + usize::from(self[*n].spec.config.link_mtu);
        let hosts = self.hosts.keys().copied();
        for n in hosts.filter(|n| is_for(n) && !is_from(n) && fits(n)).collect::<Vec<_>>() {
            self.inject_at(n, frame);
        }
    }

    /// A frame arrives at host `n`, whatever its addresses.
    pub fn inject_at(&mut self, n: u8, frame: &[u8]) {
        let (now, mut frame) = (self[n].now(self.elapsed), frame.to_vec());
        let plain = self[n].endpoint.handle_inbound(now, &mut frame);
        self.drain(n);
        if let Some(answer) = plain.and_then(|plain| self[n].deliver(plain)) {
            self.send(n, &answer);
        }
    }

    /// Host `n` loses all that it knew, without a word to its peers.
    pub fn restart(&mut self, n: u8) {
        let host =
            Host::new(self[n].spec.clone(), self.elapsed, self.random.u64(..), self[n].life + 1);
        self[n] = host;
    }

    /// Host `n` is killed, and starts again with what it had saved.
    pub fn restart_from_memory(&mut self, n: u8) {
        let memory = self[n].memory.take();
        self.restart(n);
        if let Some(memory) = &memory {
            self.call(n, |endpoint, now| endpoint.restore(now, memory)).unwrap();
        }
        self[n].memory = memory;
    }

    /// Host `n` goes on with its spec after `change`.
    pub fn reload(&mut self, n: u8, change: impl FnOnce(&mut Spec)) {
        change(&mut self[n].spec);
        let (config, credentials) = (self[n].spec.config.clone(), self[n].spec.credentials());
        self.call(n, |endpoint, now| endpoint.reconfigure(now, config, credentials)).unwrap();
    }

    /// Host `n`'s driver makes a call.
    pub fn call<T>(&mut self, n: u8, call: impl FnOnce(&mut Endpoint, Now) -> T) -> T {
        let now = self.now(n);
        let result = call(&mut self[n].endpoint, now);
        self.drain(n);
        result
    }

    /// Host `n` says goodbye to its peers.
    pub fn close(&mut self, n: u8) {
        self.call(n, Endpoint::close);
    }

    /// Time passes and no timer fires, as while every host is suspended.
    pub fn suspend_for(&mut self, duration: Duration) {
        self.elapsed += duration;
    }

    /// What host `n`'s clocks read.
    pub fn now(&self, n: u8) -> Now {
        self[n].now(self.elapsed)
    }

    /// What host `n` knows of host `about`.
    pub fn peer(&self, n: u8, about: u8) -> Option<PeerStatus> {
        self[n].endpoint.peers(self[n].now(self.elapsed)).find(|peer| peer.mac == mac(about))
    }

    /// Lets `duration` pass.
    pub fn run_for(&mut self, duration: Duration) {
        let end = self.elapsed + duration;
        self.hosts.keys().copied().collect::<Vec<_>>().into_iter().for_each(|n| self.drain(n));
        for _ in 0..MAX_STEPS {
            let timers = self
                .hosts
                .iter()
                .filter_map(|(&n, host)| Some((host.endpoint.poll_timeout()?, Some(n))));
            let happening = self.agenda.keys().next().map(|&(at, _)| (at, None));
            let Some((at, timer)) = timers.chain(happening).min().filter(|&(at, _)| at <= end)
            else {
                self.elapsed = end;
                return;
            };
            self.elapsed = self.elapsed.max(at);
            match timer {
                Some(n) => {
                    let now = self[n].now(self.elapsed);
                    self[n].endpoint.handle_timeout(now);
                    self.drain(n);
                }
                None => self.happen(),
            }
        }
        panic!("the simulation does not come to rest");
    }

    fn happen(&mut self) {
        match self.agenda.pop_first().map(|(_, happening)| happening) {
            Some(Happening::Arrival(frame)) => self.inject(&frame),
            Some(Happening::LinkFree(n)) => {
                self[n].is_flooding = false;
                self.drain(n);
            }
            Some(Happening::JobDone { host: n, life, job }) if self[n].life == life => {
                let now = self[n].now(self.elapsed);
                self[n].endpoint.handle_outcome(now, job.run());
                self[n].is_working = false;
                self.drain(n);
            }
            _ => {}
        }
    }

    fn drain(&mut self, n: u8) {
        while let Some(frame) = self[n].endpoint.poll_transmit() {
            self.transmit(frame);
        }
        while let Some(probe) = self[n].endpoint.poll_udp_probe() {
            if !self.drops_udp {
                self.transmit(probe);
            }
        }
        let now = self[n].now(self.elapsed);
        if !self[n].is_flooding
            && let Some(copy) = self[n].endpoint.poll_flood(now)
        {
            self[n].is_flooding = true;
            self.transmit(copy);
            self.plan(FRAME_TIME, Happening::LinkFree(n));
        }
        while let Some(plain) = self[n].endpoint.poll_delivery() {
            if let Some(answer) = self[n].deliver(&plain) {
                self.send(n, &answer);
            }
        }
        let host = &mut self[n];
        host.memory = host.endpoint.poll_saved_state(now).or(host.memory.take());
        host.events.extend(std::iter::from_fn(|| host.endpoint.poll_event()));
        if !host.is_working
            && let Some(job) = host.endpoint.poll_job(now)
        {
            host.is_working = true;
            let done = Happening::JobDone { host: n, life: host.life, job: Box::new(job) };
            let delay = self.job_time + self.delay();
            self.plan(delay, done);
        }
    }

    fn transmit(&mut self, mut frame: Vec<u8>) {
        frame.resize(frame.len().max(60), 0);
        if !(self.blocks)(&frame) && self.random.f64() >= self.faults.loss {
            for _ in 0..=usize::from(self.random.f64() < self.faults.duplication) {
                let delay = self.delay();
                self.plan(delay, Happening::Arrival(frame.clone()));
            }
        }
        self.wire.push(frame);
    }

    fn delay(&mut self) -> Duration {
        LATENCY + self.faults.jitter.mul_f64(self.random.f64())
    }

    fn plan(&mut self, delay: Duration, happening: Happening) {
        let at = self.elapsed + delay;
        self.planned += 1;
        self.agenda.insert((at, self.planned), happening);
    }
}

impl Index<u8> for Simulator {
    type Output = Host;

    fn index(&self, n: u8) -> &Host {
        &self.hosts[&n]
    }
}

impl IndexMut<u8> for Simulator {
    fn index_mut(&mut self, n: u8) -> &mut Host {
        self.hosts.get_mut(&n).expect("no such host")
    }
}
