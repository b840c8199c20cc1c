//! The loop that drives the endpoint. Whatever may wait for a disk, a client or the kernel's
//! configuration runs on another thread, and reaches the loop by letter.

mod handle;
mod keeper;
pub(crate) mod mailbox;
mod privileges;
mod reload;
mod report;
mod start;

use std::{
    fs::File,
    mem,
    net::IpAddr,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver},
    },
    time::SystemTime,
};

use cll_linux::Waker;
use cll_proto::Now;
use tracing::info;

pub(crate) use self::reload::RELOAD_WITHIN;
pub use self::{handle::Handle, start::Startup};
use self::{
    keeper::Keeper,
    mailbox::{Change, Letter, Objection},
    report::Snapshot,
};
use crate::{
    Error, Paths,
    control::server as control,
    datapath::{
        engine::{Access, Engine},
        losses::Losses,
        worker::DataPath,
        workers::Lanes,
    },
    folder::{saved_state, state::Writer},
    threads::lock,
};

/// A daemon that has taken its interface, and moves frames once it is [`run`](Self::run).
///
/// However it ends, the interface stays closed and the TAP stays until [`down`](crate::down).
#[derive(Debug)]
pub struct Daemon {
    /// Dropped first, which frees every thread that waits for an answer.
    inbox: Receiver<Letter>,
    lanes: Lanes,
    engine: Arc<Mutex<Engine>>,
    /// Those in the config, which no other host should use.
    addresses: Vec<IpAddr>,
    /// The main thread's, which also gets the broadcasts and the plaintext.
    data_path: DataPath,
    /// Each becomes a lane when the daemon is run.
    other_paths: Vec<DataPath>,
    waker: Waker,
    handle: Handle,
    _control: control::Server,
    _reloader: reload::Running,
    _keeper: Keeper,
    /// After all that write, so that it leaves nothing unwritten.
    _writer: Writer,
    /// Last, so that whoever gets it next finds the TAP free and nobody tending the interface.
    _lock: File,
}

impl Daemon {
    /// Checks the files and the interface, and only then closes the interface and moves its
    /// addresses and routes. [`Startup`] does the same in two steps, with more choices.
    pub fn start(paths: &Paths, interface: Option<&str>) -> Result<Self, Error> {
        Startup::check(paths, interface)?.start()
    }

    /// A way to reach it from other threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Moves frames until it is stopped, or the TAP is deleted.
    pub fn run(mut self) -> Result<(), Error> {
        for path in mem::take(&mut self.other_paths) {
            self.lanes.add(path, Arc::clone(&self.engine), self.handle.mailbox.clone())?;
        }
        loop {
            while let Ok(letter) = self.inbox.try_recv() {
                lock(&self.engine).begin_round(read_clocks());
                match letter {
                    Letter::Outcome(outcome, cpu) => {
                        let engine = &mut *lock(&self.engine);
                        engine.jobs.return_outcome(&mut engine.endpoint, engine.now, outcome, cpu);
                        self.data_path.take_queued(&mut engine.endpoint);
                    }
                    Letter::Snapshot(reply) => _ = reply.send(self.snapshot()),
                    Letter::Reconfigure(new, reply) => _ = reply.send(self.reconfigure(*new)),
                    Letter::Rings(link, rings) => {
                        let mut rings = rings.into_iter();
                        self.for_each_path(|path| {
                            _ = rings.next().map(|new| path.replace_ring(new))
                        });
                        let xdp = self.handle.about().config.xdp;
                        self.data_path.lead(*link, xdp);
                    }
                    Letter::LinkUp => self.link_came_up(),
                    Letter::Failed(error) => return Err(error),
                    Letter::Stop => return self.stop(),
                }
            }
            let access = match self.lanes.is_empty() {
                true => Access::Sole(lock(&self.engine)),
                false => Access::Shared(&self.engine),
            };
            self.data_path.run_round(access, &self.waker)?;
        }
    }

    fn stop(mut self) -> Result<(), Error> {
        // First, since a lane that has failed may be waiting to say so.
        self.inbox = mpsc::sync_channel(0).1;
        self.lanes = Lanes::default();
        let engine = &mut *lock(&self.engine);
        engine.take_events();
        saved_state::save_memory(&engine.state, engine.endpoint.memory(engine.now));
        engine.endpoint.close(engine.now);
        self.data_path.take_queued(&mut engine.endpoint);
        info!("stopped; {} stays closed until `clld down`", self.handle.interface());
        Ok(())
    }

    fn for_each_path(&mut self, mut work: impl FnMut(&mut DataPath)) {
        work(&mut self.data_path);
        self.lanes.for_each(work);
    }

    fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        let mut verdicts = Vec::new();
        self.for_each_path(|path| verdicts.push(path.admit_plaintext(admits)));
        verdicts.into_iter().collect()
    }

    /// It fails only if the interface has gone again, and runs again when that is back.
    fn follow_config(&mut self) {
        let admits = lock(&self.engine).endpoint.config().has_plaintext();
        let _ = self.admit_plaintext(admits);
    }

    /// Runs at the start, and whenever the interface carries frames again.
    fn link_came_up(&mut self) {
        self.follow_config();
        let engine = &mut *lock(&self.engine);
        engine.endpoint.announce(engine.now);
        engine.endpoint.probe(&self.addresses);
    }

    fn reconfigure(&mut self, change: Change) -> Result<(), Objection> {
        let admitted = match change.config.protocol.has_plaintext() {
            true => self.admit_plaintext(true).map_err(Objection::Link),
            false => Ok(()),
        };
        let verdict = admitted.and_then(|()| self.apply(change));
        self.follow_config();
        verdict
    }

    fn apply(&mut self, change: Change) -> Result<(), Objection> {
        let Change { config, credentials, revocations } = change;
        let Engine { endpoint, jobs, now, .. } = &mut *lock(&self.engine);
        let check = |list| endpoint.check_edition(list);
        revocations.iter().try_for_each(check).map_err(Objection::List)?;
        endpoint.reconfigure(*now, config.protocol, credentials).map_err(Objection::Config)?;
        jobs.budget.set_percent(config.cpu_percent);
        self.addresses = config.addresses.iter().map(|address| address.ip()).collect();
        endpoint.probe(&self.addresses);
        // Each was verified as it was read. One of two from the same CA may be the older.
        revocations.into_iter().for_each(|list| _ = endpoint.add_revocations(*now, list));
        Ok(())
    }

    /// Only copies. Whoever asked does the sorting and the wording.
    fn snapshot(&mut self) -> Snapshot {
        let mut losses = Losses::default();
        self.for_each_path(|path| losses.add(path.losses()));
        let Engine { endpoint, failures, jobs, now, .. } = &*lock(&self.engine);
        let drops = endpoint.drops().iter().map(|(reason, count)| (reason.name(), count));
        Snapshot {
            taken_at: now.monotonic,
            drops: drops.chain(losses.by_reason()).collect(),
            peers: endpoint.peers(*now).collect(),
            failures: failures.list().collect(),
            refusals: failures.refusals(),
            defence: endpoint.defence(*now),
            tolerated: endpoint.tolerated().clone(),
            strangers: endpoint.strangers().cloned().collect(),
            duplicates: endpoint.duplicates().collect(),
            guests: endpoint.guests().collect(),
            lease: endpoint.leased_address(),
            leases: endpoint.leases(*now).collect(),
            revocations: endpoint.revocations().to_vec(),
            cpu: jobs.budget.spent(),
        }
    }
}

pub(crate) fn read_clocks() -> Now {
    Now::new(cll_linux::since_boot(), SystemTime::now())
}
