//! Keeping the raw interface closed and bare while it goes, comes back and changes.

use std::time::{Duration, Instant};

use cll_linux::{Link, Settings};
use cll_pki::Mac;
use cll_proto::ETHERTYPE;
use tracing::{info, warn};

use super::{Takeover, refuse_obstruction};
use crate::{Error, error::fail};

/// A network manager configures an interface soon after it comes up. For this long its addresses
/// are taken off again; doing so for ever could be an endless fight.
const SWEEP_FOR: Duration = Duration::from_secs(10);

/// udev may be about to rename a new interface, which older kernels refuse once it is up.
const RENAME_WAIT: Duration = Duration::from_millis(300);

/// Whether the raw interface can carry frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkState {
    Up,
    NoCarrier,
    Down,
    Absent,
    /// It has another MAC, or cannot be guarded.
    Unusable,
}

impl LinkState {
    pub(crate) fn of(link: &Link) -> Self {
        match (link.is_up, link.has_carrier) {
            (true, true) => Self::Up,
            (true, false) => Self::NoCarrier,
            (false, _) => Self::Down,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::NoCarrier => "no-carrier",
            Self::Down => "down",
            Self::Absent => "absent",
            Self::Unusable => "unusable",
        }
    }
}

/// What [`Upkeep::tend`] found.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) link: Link,
    /// Sockets on the earlier interface are dead, and have to be opened on this one.
    pub(crate) is_new: bool,
}

#[derive(Debug)]
pub(crate) struct Upkeep {
    pub(crate) takeover: Takeover,
    mac: Mac,
    mtu: u32,
    /// The interface that we guarded last.
    guarded: Option<u32>,
    is_new: bool,
    was_running: bool,
    sweep_until: Option<Instant>,
    set_up_at: Option<Instant>,
}

impl Upkeep {
    pub(crate) fn new(takeover: Takeover, mac: Mac, mtu: u32) -> Self {
        Self {
            guarded: Some(takeover.record.index),
            takeover,
            mac,
            mtu,
            is_new: false,
            was_running: true,
            sweep_until: None,
            set_up_at: None,
        }
    }

    /// How soon to call [`tend`](Self::tend) even if nothing changes.
    pub(crate) fn due_in(&self) -> Option<Duration> {
        self.set_up_at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Makes the next [`Change`] a new one, since this one's sockets could not be opened.
    pub(crate) fn retry(&mut self) {
        self.is_new = true;
    }

    /// Finds the interface, and closes it if it is open. `None` if there is none.
    pub(crate) fn tend(&mut self) -> Result<Option<Change>, Error> {
        let now = Instant::now();
        self.set_up_at.take_if(|at| *at <= now);
        let links = self.takeover.netlink.links()?;
        let found = self.takeover.record.link(&links).cloned();
        let index = found.as_ref().map(|link| link.index);
        // Another adapter had our name for a while, and was guarded to be safe.
        let stranger = links.iter().find(|link| Some(link.index) == self.guarded);
        if let Some(stranger) = stranger.filter(|link| Some(link.index) != index) {
            self.takeover.netlink.remove_guard(stranger, true)?;
        }
        let Some(mut link) = found else {
            (self.guarded, self.was_running) = (None, false);
            return Ok(None);
        };

        if self.guarded != index || !self.takeover.netlink.guard(&link)?.is_whole {
            self.close(&link)?;
            (self.guarded, self.is_new, self.was_running) = (index, true, false);
            self.sweep_until = Some(now + SWEEP_FOR);
            let is_renamed = link.name != self.takeover.record.interface;
            self.set_up_at = is_renamed.then(|| now + RENAME_WAIT);
        }
        self.takeover.pin_again();
        if link.mac != Some(self.mac.0) {
            fail!(
                "{0} has the MAC {1}, but the certificate is for {2}; it is closed until you run \
                 `ip link set {0} address {2}`",
                link.name,
                Mac(link.mac.unwrap_or_default()),
                self.mac
            );
        }
        if let Some(controller) = links.iter().find(|other| Some(other.index) == link.controller) {
            fail!("{} has become a port of {}; take it out of that", link.name, controller.name);
        }
        if (link.index, &link.name) != (self.takeover.record.index, &self.takeover.record.interface)
        {
            self.takeover.record.follow(&link);
            self.takeover.save_soon();
        }
        let (mtu, is_new) = (self.mtu, self.is_new && (link.is_up || self.set_up_at.is_none()));
        if is_new && link.mtu < mtu {
            self.takeover.netlink.set_mtu(&link, mtu).unwrap_or_else(|error| warn!("{error}"));
        }
        if is_new && !link.is_up {
            self.takeover.netlink.set_up(&link)?;
            link = self.takeover.netlink.link(&link.name)?;
        }

        let is_running = LinkState::of(&link) == LinkState::Up;
        if is_running && !self.was_running {
            self.takeover.netlink.settle(&link)?;
            self.sweep_until = Some(now + SWEEP_FOR);
        }
        self.was_running = is_running;
        if self.sweep_until.is_some_and(|end| now < end) {
            self.sweep(&link)?;
        }
        link.mtu = mtu;
        self.is_new &= !is_new;
        Ok(Some(Change { link, is_new }))
    }

    fn close(&mut self, link: &Link) -> Result<(), Error> {
        let guarded = refuse_obstruction(&mut self.takeover.netlink, link)
            .and_then(|()| Ok(self.takeover.netlink.install_guard(link, ETHERTYPE)?));
        if let Err(error) = guarded {
            if link.is_up {
                self.takeover.netlink.set_down(link)?;
            }
            fail!("{error}; until then it is kept down");
        }
        Ok(())
    }

    /// Takes addresses and routes off the interface, where they would draw traffic from the TAP.
    fn sweep(&mut self, link: &Link) -> Result<(), Error> {
        let present = self.takeover.netlink.settings(link)?;
        if present == Settings::default() {
            return Ok(());
        }
        let before = self.takeover.record.settings.clone();
        self.takeover.record.settings.merge(&present);
        if self.takeover.record.settings != before {
            self.takeover.save_soon();
            let addresses: Vec<String> = present.addresses().map(|net| net.to_string()).collect();
            info!("took addresses and routes off {}: {}", link.name, addresses.join(", "));
        }
        Ok(self.takeover.netlink.remove_settings(link, &present)?)
    }
}
