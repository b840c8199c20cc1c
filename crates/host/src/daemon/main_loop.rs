//! The main thread: the first worker, which between two rounds handles other threads' messages.

use std::{
    fs::File,
    mem,
    net::IpAddr,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver},
    },
};

use cll_linux::{Link, PacketRing, Waker};
use cll_proto::{ConfigError, OVERHEAD};
use tracing::info;

use super::{
    contact::Baseline,
    handle::Handle,
    link_monitor::LinkMonitor,
    messages::{Message, Reconfiguration, Refusal, RefusedGuests},
    report::{MAX_OUTDATED, Snapshot},
    requests::RequestThread,
};
use crate::{
    control::server::Server,
    datapath::{
        engine::{Engine, read_clocks},
        losses::Losses,
        outbound::WorkerSettings,
        pause::PauseEnd,
        worker::Worker,
        worker_threads::WorkerThreads,
    },
    error::Error,
    folder::{config::Config, state::Writer},
    threads::{Supervisor, lock},
};

/// A daemon that has taken its interface, and moves frames once it is [`run`](Self::run).
///
/// However it ends, the interface stays closed and the TAP stays until [`down`](crate::down).
#[derive(Debug)]
pub struct Daemon {
    /// Dropped first, which frees every thread that waits for a reply.
    inbox: Receiver<Message>,
    /// Dropped before the workers, or it would try to repair a TAP that has lost its queues.
    _link_monitor: LinkMonitor,
    worker_threads: WorkerThreads,
    engine: Arc<Mutex<Engine>>,
    /// The main thread's worker, which also gets the broadcasts and the plaintext.
    first_worker: Worker,
    /// Each gets a thread when the daemon is run.
    other_workers: Vec<Worker>,
    /// The interface that the workers use.
    link: Option<Link>,
    baseline: Baseline,
    waker: Waker,
    supervisor: Supervisor,
    handle: Handle,
    _services: Services,
}

/// What runs beside the workers, in the order in which it has to end.
#[derive(Debug)]
pub(super) struct Services {
    pub(super) _control: Server,
    pub(super) _requests: RequestThread,
    /// After all that write, so that it leaves nothing unwritten.
    pub(super) _writer: Writer,
    /// Last, so that the next process to get it finds the TAP free and no reconciler running.
    pub(super) _lock: File,
}

impl Daemon {
    pub(super) fn new(
        engine: Engine,
        mut workers: Vec<Worker>,
        (handle, inbox, waker): (Handle, Receiver<Message>, Waker),
        supervisor: Supervisor,
        link_monitor: LinkMonitor,
        services: Services,
    ) -> Self {
        Self {
            inbox,
            _link_monitor: link_monitor,
            worker_threads: WorkerThreads::default(),
            engine: Arc::new(Mutex::new(engine)),
            first_worker: workers.remove(0),
            other_workers: workers,
            link: None,
            baseline: Baseline::default(),
            waker,
            supervisor,
            handle,
            _services: services,
        }
    }

    /// A way to reach it from other threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Moves frames until it is stopped, the TAP is deleted, or one of its threads fails.
    pub fn run(mut self) -> Result<(), Error> {
        for worker in mem::take(&mut self.other_workers) {
            self.worker_threads.add(&self.supervisor, worker, Arc::clone(&self.engine))?;
        }
        loop {
            self.supervisor.check()?;
            while let Ok(message) = self.inbox.try_recv() {
                lock(&self.engine).set_time(read_clocks());
                match message {
                    Message::Snapshot(reply) => _ = reply.send(self.snapshot()),
                    Message::Reconfigure(new, reply) => _ = reply.send(self.reconfigure(*new)),
                    Message::Attach(link, rings, reply) => {
                        _ = reply.send(self.attach(*link, rings))
                    }
                    Message::LinkUp => self.link_came_up(),
                    Message::Guests(present, has_other_ports) => {
                        let Engine { endpoint, guests, now, .. } = &mut *lock(&self.engine);
                        guests.set_present(endpoint, *now, present, has_other_ports);
                    }
                    Message::SetPause(end, reply) => _ = reply.send(self.set_pause(end)),
                    Message::Call(call) => {
                        let Engine { endpoint, now, .. } = &mut *lock(&self.engine);
                        call.0(endpoint, *now);
                    }
                    Message::Stop => return self.stop(),
                }
            }
            self.first_worker.run_round(&self.engine, &self.waker)?;
        }
    }

    fn stop(mut self) -> Result<(), Error> {
        self.inbox = mpsc::sync_channel(0).1;
        self.worker_threads = WorkerThreads::default();
        let engine = &mut *lock(&self.engine);
        engine.close();
        self.first_worker.take_queued(&mut engine.endpoint);
        let interface = self.handle.host().network.interface.clone();
        info!("stopped; {interface} stays closed until `clld down`");
        Ok(())
    }

    fn for_each_worker(&mut self, mut work: impl FnMut(&mut Worker)) {
        work(&mut self.first_worker);
        self.other_workers.iter_mut().for_each(&mut work);
        self.worker_threads.for_each(work);
    }

    /// Has the workers use `link`, on which `rings` are open.
    pub(super) fn attach(&mut self, link: Link, rings: Vec<PacketRing>) -> Result<(), ConfigError> {
        lock(&self.engine).endpoint.set_link_mtu(link.mtu as u16)?;
        let mut rings = rings.into_iter();
        self.for_each_worker(|worker| _ = rings.next().map(|ring| worker.attach(ring)));
        self.first_worker.make_first(link.clone());
        self.link = Some(link);
        let config = self.handle.host().config.clone();
        let offers_udp = self.offers_udp(&config);
        lock(&self.engine).endpoint.set_offers_udp(offers_udp);
        self.configure_workers(&config);
        // This fails only if the interface has gone again, and is repeated when that is back.
        let _ = self.follow_plaintext_setting();
        Ok(())
    }

    fn offers_udp(&self, config: &Config) -> bool {
        config.encapsulation.offers_udp(self.link.as_ref().and_then(cll_linux::link_speed))
    }

    fn configure_workers(&mut self, config: &Config) {
        let mtu = lock(&self.engine).endpoint.config().link_mtu - OVERHEAD as u16;
        let settings = WorkerSettings {
            copies_dscp: config.copy_dscp,
            clamped_mtu: config.bridge.as_ref().map(|_| mtu),
        };
        self.for_each_worker(|worker| worker.configure(settings));
    }

    fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        let mut results = Vec::new();
        self.for_each_worker(|worker| results.push(worker.admit_plaintext(admits)));
        results.into_iter().collect()
    }

    pub(super) fn follow_plaintext_setting(&mut self) -> Result<(), Error> {
        let admits = lock(&self.engine).has_plaintext();
        self.admit_plaintext(admits)
    }

    /// Runs at the start, after a pause, and whenever the interface carries frames again.
    fn link_came_up(&mut self) {
        let _ = self.follow_plaintext_setting();
        let config = self.handle.host().config.clone();
        let (addresses, offers_udp) = (config.ip_addresses(), self.offers_udp(&config));
        let Engine { endpoint, guests, now, .. } = &mut *lock(&self.engine);
        self.baseline = Baseline::take(endpoint, *now);
        endpoint.set_offers_udp(offers_udp);
        guests.announce(endpoint, *now);
        endpoint.probe(&addresses);
    }

    fn set_pause(&mut self, end: Option<PauseEnd>) -> Result<(), Error> {
        // These frames were made for the other network, and must not leave in plaintext.
        self.for_each_worker(Worker::discard_outbound);
        let Some(end) = end else {
            lock(&self.engine).resume();
            self.link_came_up();
            return Ok(());
        };
        lock(&self.engine).pause(end);
        self.follow_plaintext_setting()
    }

    fn reconfigure(&mut self, new: Reconfiguration) -> Result<RefusedGuests, Refusal> {
        let admitted = match new.config.protocol.has_plaintext() {
            true => self.admit_plaintext(true).map_err(Refusal::Link),
            false => Ok(()),
        };
        let config = new.config.clone();
        let result = admitted.and_then(|()| self.apply(new));
        if result.is_ok() {
            self.configure_workers(&config);
        }
        let _ = self.follow_plaintext_setting();
        result
    }

    fn apply(&mut self, new: Reconfiguration) -> Result<RefusedGuests, Refusal> {
        let Reconfiguration { mut config, credentials, guests, revocations } = new;
        config.protocol.offers_udp = self.offers_udp(&config);
        let is_paused = self.handle.host().network.is_paused;
        let addresses: Vec<IpAddr> = if is_paused { Vec::new() } else { config.ip_addresses() };
        let engine = &mut *lock(&self.engine);
        let Engine { endpoint, now, .. } = engine;
        revocations
            .iter()
            .try_for_each(|list| endpoint.check_revocation_list(list))
            .map_err(Refusal::List)?;
        config.protocol.link_mtu = endpoint.config().link_mtu;
        endpoint.reconfigure(*now, config.protocol, credentials).map_err(Refusal::Config)?;
        endpoint.probe(&addresses);
        // Each list was verified as it was read. Of two from the same CA, the older is refused.
        revocations.into_iter().for_each(|list| _ = endpoint.add_revocations(*now, list));
        engine.set_cpu_percent(config.cpu_percent);
        Ok(engine.guests.set(&mut engine.endpoint, engine.now, guests, |_| None))
    }

    /// Only copies. The thread that asked does the sorting and the wording.
    fn snapshot(&mut self) -> Snapshot {
        let mut losses = Losses::default();
        self.for_each_worker(|worker| losses.add(worker.losses()));
        let engine = &*lock(&self.engine);
        let (endpoint, now) = (&engine.endpoint, engine.now);
        let drops = endpoint.drops().iter().map(|(reason, count)| (reason.name(), count));
        let peers: Vec<_> = endpoint.peers(now).collect();
        let guests: Vec<_> = engine.guests.statuses(now).collect();
        let all_peers = peers.iter().chain(guests.iter().flat_map(|guest| &guest.peers));
        Snapshot {
            taken_at: now.monotonic,
            drops: drops.chain(losses.by_reason()).collect(),
            contact: self.baseline.contact(endpoint, all_peers, now),
            peers,
            guests,
            passed_through: engine.guests.passed_through().collect(),
            failures: engine.failures().list().collect(),
            refusals: engine.failures().refusals(),
            defence: endpoint.defence(now),
            would_drop: endpoint.tolerated().clone(),
            plaintext_neighbours: endpoint.plaintext_neighbours().cloned().collect(),
            address_conflicts: endpoint.address_conflicts().collect(),
            foreign_sources: endpoint.foreign_sources().collect(),
            outdated_hosts: endpoint.outdated_hosts().take(MAX_OUTDATED).collect(),
            port_stolen_at: endpoint.port_stolen_at(),
            lease: endpoint.leased_address(),
            leases: endpoint.leases(now).collect(),
            revocations: endpoint.revocations().to_vec(),
            cpu: engine.cpu_time(),
        }
    }
}
