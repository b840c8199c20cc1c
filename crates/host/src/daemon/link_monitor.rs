//! The thread that runs the reconciler whenever the kernel reports a change.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    os::fd::AsFd,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use cll_linux::{Firewall, Link, LinkChanges, Waker};
use cll_pki::Mac;
use tracing::{info, warn};

use super::{handle::Handle, messages::Message, privileges, report::HostState};
use crate::{
    datapath::{pause::PauseEnd, sizes},
    error::{Error, fail},
    findings::Source,
    folder::paths::Paths,
    network::{
        firewall, interface,
        link_drift::LinkState,
        reconciler::{Datapath, Reconciler},
    },
    threads::{Supervisor, lock},
};

/// Bounds the work that a storm of changes causes.
const MIN_INTERVAL: Duration = Duration::from_millis(10);
/// The kernel announces neither tcx programs nor a lost neighbour entry to us, so there is a pass at
/// least this often. Where passes are slow, as with a full routing table, they take 2% of the time.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const POLL_COST_FACTOR: u32 = 50;
/// Only nftables tells cheaply whether it has changed. The other rules are read this often.
const FIREWALL_INTERVAL: Duration = Duration::from_secs(30);
/// A loose cable must not fill the log.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// The host's network, shared by the link monitor and the thread for requests.
#[derive(Debug, Clone)]
pub(super) struct Network {
    /// Empty once the daemon has ended, so that no thread changes the host after `down` has begun.
    shared: Arc<Mutex<Option<Shared>>>,
    monitor: Waker,
}

#[derive(Debug)]
struct Shared {
    reconciler: Reconciler,
    workers: Workers,
    firewall: Firewall,
    /// When the firewall was last read, with the generation of nftables and the interface's name.
    firewall_read: Option<(Instant, Option<u32>, String)>,
    quiet_until: Instant,
}

/// The workers, as the reconciler reaches them.
#[derive(Debug)]
pub(super) struct Workers {
    daemon: Handle,
    paths: Paths,
    monitor: Waker,
    pause: RefCell<Option<PauseEnd>>,
}

impl Datapath for Workers {
    fn attach(&self, link: &Link) -> Result<(), Error> {
        let HostState { workers, config, .. } = self.daemon.host().clone();
        let rings = sizes::open_rings(link, workers, config.bridge.is_some())?;
        let attach = |reply| Message::Attach(link.clone().into(), rings, reply);
        interface::explain(self.daemon.main_thread.call(attach)?, &self.paths, &link.name)
    }

    fn link_up(&self) {
        self.daemon.main_thread.send(Message::LinkUp);
    }

    fn set_guests(&self, present: BTreeSet<Mac>, has_other_ports: bool) {
        self.daemon.main_thread.send(Message::Guests(present, has_other_ports));
    }

    fn set_paused(&self, is_paused: bool) -> Result<(), Error> {
        let end = is_paused.then(|| PauseEnd::new(self.monitor.clone()));
        self.pause.replace(end.clone());
        self.daemon.main_thread.call(|reply| Message::SetPause(end, reply))?
    }
}

impl Network {
    /// Makes a change with the reconciler, and has the link monitor follow up on it.
    pub(super) fn change(
        &self,
        change: impl FnOnce(&mut Reconciler, &Workers) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut shared = lock(&self.shared);
        let Some(shared) = shared.as_mut() else { fail!("clld has stopped") };
        let result = change(&mut shared.reconciler, &shared.workers);
        shared.publish();
        self.monitor.wake();
        result
    }

    /// Reads the firewall's rules now.
    pub(super) fn check_firewall(&self) {
        if let Some(shared) = lock(&self.shared).as_mut() {
            shared.firewall_read = None;
            shared.check_firewall();
        }
    }

    pub(super) fn is_running(&self) -> bool {
        lock(&self.shared).is_some()
    }

    /// Makes passes until the daemon ends.
    fn monitor(&self, changes: &LinkChanges) {
        loop {
            let start = Instant::now();
            let Some((indexes, due_in)) = lock(&self.shared).as_mut().map(Shared::pass) else {
                return;
            };
            let poll = POLL_INTERVAL.max(start.elapsed() * POLL_COST_FACTOR);
            let due = Instant::now() + due_in.unwrap_or(poll);
            // A wake by another thread leaves no notification, or is followed up by the next poll.
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                thread::sleep(MIN_INTERVAL);
                let _ = self.monitor.wait_to_read(changes.as_fd(), left);
                if changes.take(&indexes) != Some(false) {
                    break;
                }
            }
        }
    }
}

impl Shared {
    /// Returns the indexes of the interfaces to watch, and when the next pass is due at the latest.
    fn pass(&mut self) -> (Vec<u32>, Option<Duration>) {
        let answered_by = self.workers.pause.borrow().as_ref().and_then(|end| {
            end.peer().map(|peer| format!("the certified host {peer} has answered"))
        });
        if let Some(reason) = answered_by {
            self.reconciler.resume(&self.workers, &reason).unwrap_or_else(|error| warn!("{error}"));
        }
        self.reconciler.reconcile(&self.workers);
        self.publish();
        self.check_firewall();
        (self.reconciler.indexes(), self.reconciler.due_in())
    }

    /// Shows the reconciler's state and findings in the status.
    fn publish(&mut self) {
        let (daemon, network) = (&self.workers.daemon, self.reconciler.state());
        daemon.findings.set(Source::Network, self.reconciler.findings());
        let before = std::mem::replace(&mut daemon.host().network, network.clone());
        let has_come_up = network.state == LinkState::Up && before.state != LinkState::Up;
        if has_come_up && Instant::now() >= self.quiet_until {
            self.quiet_until = Instant::now() + LOG_INTERVAL;
            info!("{} carries frames", network.interface);
        }
    }

    fn check_firewall(&mut self) {
        let network = self.reconciler.state();
        let Some(link) = network.link else { return };
        let generation = self.firewall.generation();
        let is_current = self.firewall_read.as_ref().is_some_and(|(at, then, name)| {
            at.elapsed() < FIREWALL_INTERVAL && *then == generation && *name == link.name
        });
        if !is_current {
            let findings = firewall::stale_rules(&mut self.firewall, &link, &network.tap);
            self.workers.daemon.findings.set(Source::Firewall, findings);
            self.firewall_read = Some((Instant::now(), generation, link.name));
        }
    }
}

/// Dropping it ends the thread, and all changes to the host.
#[derive(Debug)]
pub(super) struct LinkMonitor(pub(super) Network);

impl LinkMonitor {
    /// `changes` must have been opened before the takeover.
    pub(super) fn start(
        supervisor: &Supervisor,
        (reconciler, changes, firewall): (Reconciler, LinkChanges, Firewall),
        daemon: Handle,
        paths: Paths,
    ) -> Result<Self, Error> {
        let monitor = Waker::new()?;
        let workers =
            Workers { daemon, paths, monitor: monitor.clone(), pause: RefCell::default() };
        let mut shared = Shared {
            reconciler,
            workers,
            firewall,
            firewall_read: None,
            quiet_until: Instant::now(),
        };
        shared.publish();
        shared.check_firewall();
        let network = Network { shared: Arc::new(Mutex::new(Some(shared))), monitor };
        let for_thread = network.clone();
        supervisor.spawn("link", privileges::NETWORK, move || for_thread.monitor(&changes))?;
        Ok(Self(network))
    }
}

impl Drop for LinkMonitor {
    fn drop(&mut self) {
        *lock(&self.0.shared) = None;
        self.0.monitor.wake();
    }
}
