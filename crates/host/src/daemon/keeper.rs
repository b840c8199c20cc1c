//! The thread that follows the raw interface as it goes and comes back.

use std::{
    os::fd::AsFd,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use cll_linux::{LinkChanges, PacketRing, Waker};
use cll_proto::ETHERTYPE;
use tracing::info;

use super::{Handle, mailbox::Letter, privileges};
use crate::{
    Error,
    network::{Change, LinkState, Upkeep},
    threads::{self, lock},
};

/// Bounds the work that a storm of changes causes.
const PAUSE: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const IDLE: Duration = Duration::from_secs(60);

/// A loose cable must not fill the log.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Empty once the daemon has ended, so that no thread changes the host after `down` has begun.
pub(super) type SharedUpkeep = Arc<Mutex<Option<Upkeep>>>;

#[derive(Debug)]
pub(super) struct Keeper {
    pub(super) upkeep: SharedUpkeep,
    waker: Waker,
}

impl Keeper {
    pub(super) fn start(
        upkeep: Upkeep,
        changes: LinkChanges,
        daemon: Handle,
    ) -> Result<Self, Error> {
        let keeper = Self { upkeep: Arc::new(Mutex::new(Some(upkeep))), waker: Waker::new()? };
        let (upkeep, waker) = (Arc::clone(&keeper.upkeep), keeper.waker.clone());
        let mut watch = Watch { daemon, is_up: false, quiet_until: Duration::ZERO };
        threads::spawn("link", privileges::NETWORK, move || {
            while let Some(due_in) = watch.look(&upkeep) {
                thread::sleep(PAUSE);
                let _ = waker.wait_to_read(changes.as_fd(), due_in);
                changes.clear();
            }
        })?;
        Ok(keeper)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        *lock(&self.upkeep) = None;
        self.waker.wake();
    }
}

struct Watch {
    daemon: Handle,
    /// The loop has been told so.
    is_up: bool,
    quiet_until: Duration,
}

impl Watch {
    /// Returns when to look again, or `None` if the daemon has ended.
    fn look(&mut self, upkeep: &SharedUpkeep) -> Option<Duration> {
        let mut shared = lock(upkeep);
        let upkeep = shared.as_mut()?;
        let found = upkeep.tend().and_then(|change| {
            let Some(change) = change else { return Ok(LinkState::Absent) };
            self.follow(change).inspect_err(|_| upkeep.retry())
        });
        let due_in = upkeep.due_in().unwrap_or(if found.is_ok() { IDLE } else { RETRY_AFTER });
        drop(shared);
        self.report(found);
        Some(due_in)
    }

    fn follow(&mut self, Change { link, is_new }: Change) -> Result<LinkState, Error> {
        if is_new {
            let workers = self.daemon.about().workers;
            let rings = PacketRing::open_many(&link, ETHERTYPE, workers)?;
            self.daemon.mailbox.post(Letter::Rings(link.clone().into(), rings));
            self.is_up = false;
        }
        let state = LinkState::of(&link);
        self.daemon.about().link = link;
        Ok(state)
    }

    fn report(&mut self, found: Result<LinkState, Error>) {
        let state = *found.as_ref().unwrap_or(&LinkState::Unusable);
        let before = std::mem::replace(&mut self.daemon.about().link_state, state);
        if state == LinkState::Up && !self.is_up {
            self.daemon.mailbox.post(Letter::LinkUp);
        }
        self.is_up = state == LinkState::Up;

        let (name, now) = (self.daemon.interface(), cll_linux::since_boot());
        if self.is_up && before != state && now >= self.quiet_until {
            self.quiet_until = now + LOG_INTERVAL;
            info!("{name} carries frames");
        }
        let outage = match state {
            LinkState::NoCarrier => Some(format!("{name} has no carrier; check its cable")),
            LinkState::Down => Some(format!("{name} is down; run `ip link set {name} up`")),
            LinkState::Absent => Some(format!("{name} is gone; plug it in again")),
            LinkState::Up | LinkState::Unusable => None,
        };
        let warnings = &self.daemon.warnings;
        warnings.set("link", outage, LOG_INTERVAL);
        warnings.set("link fault", found.err().map(|error| error.to_string()), 10 * LOG_INTERVAL);
    }
}
