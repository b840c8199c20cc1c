//! The public interface. It holds the components, and passes each frame, job and timeout to one.

mod control;
pub(crate) mod guests;
mod inbound;
mod outbound;
mod sharing;
mod status;

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use cll_pki::Group;
use ring::rand::{SecureRandom, SystemRandom};

use crate::{
    Config, ConfigError, Credentials, Event, Job, Now, Outcome,
    broadcast::Broadcasts,
    context::Context,
    dhcp::Dhcp,
    drops::Result,
    flood::FloodDefence,
    handshake::{Env, Handshakes},
    job::{Done, Task},
    policy::{AddressConflicts, Groups, Lan},
    port_guard::PortGuard,
    revocation::{Document, Revocations},
    session::Peers,
    timer::earliest,
};

/// One host's end of a protected LAN.
///
/// A driver has five duties:
///
/// 1. At the start, call [`restore`](Self::restore) with any saved state, and
///    [`add_revocations`](Self::add_revocations) with each stored list.
/// 2. Call [`announce`](Self::announce) then, and whenever the link comes back.
/// 3. Pass frames, also those for [`MULTICAST_GROUP`](crate::MULTICAST_GROUP), to
///    [`handle_inbound`](Self::handle_inbound) and
///    [`handle_outbound`](Self::handle_outbound). Frames of an established association are sealed
///    and opened in the caller's buffer.
/// 4. After each call or batch of calls, drain [`poll_transmit`](Self::poll_transmit),
///    [`poll_delivery`](Self::poll_delivery), [`poll_flood`](Self::poll_flood),
///    [`poll_job`](Self::poll_job), [`poll_event`](Self::poll_event) and
///    [`poll_saved_state`](Self::poll_saved_state).
/// 5. Call [`handle_timeout`](Self::handle_timeout) at the time that
///    [`poll_timeout`](Self::poll_timeout) gives.
pub struct Endpoint {
    cx: Context,
    lan: Lan,
    conflicts: AddressConflicts,
    groups: Groups,
    peers: Peers,
    handshakes: Handshakes,
    flood: FloodDefence,
    broadcasts: Broadcasts,
    dhcp: Dhcp,
    revocations: Revocations,
    port: PortGuard,
    /// The queue of jobs that was served last.
    last_queue: u8,
}

impl Endpoint {
    /// An endpoint that takes its secrets from the system's random number generator.
    ///
    /// # Panics
    ///
    /// Here or later, if that generator fails: there is no safe way to go on.
    pub fn new(now: Now, config: Config, credentials: Credentials) -> Result<Self, ConfigError> {
        let system =
            |out: &mut [u8]| SystemRandom::new().fill(out).expect("the system gives no randomness");
        Self::with_entropy(now, config, credentials, system)
    }

    /// An endpoint that takes its secrets from `fill`. Whoever can predict them can read the traffic.
    pub fn with_entropy(
        now: Now,
        config: Config,
        credentials: Credentials,
        fill: impl FnMut(&mut [u8]) + Send + 'static,
    ) -> Result<Self, ConfigError> {
        config.check(&credentials)?;
        let mut lan = Lan::default();
        lan.configure(&config);
        let mut cx = Context::new(now, config, credentials, Box::new(fill));
        Ok(Self {
            lan,
            conflicts: AddressConflicts::default(),
            groups: Groups::default(),
            peers: Peers::default(),
            handshakes: Handshakes::new(&mut cx),
            flood: FloodDefence::new(&cx),
            broadcasts: Broadcasts::new(),
            dhcp: Dhcp::new(),
            revocations: Revocations::new(&cx),
            port: PortGuard::default(),
            last_queue: 0,
            cx,
        })
    }

    /// Calls the handshake component, and lends it the components that it works through.
    fn with_handshakes<T>(&mut self, call: impl FnOnce(&mut Handshakes, &mut Env<'_>) -> T) -> T {
        let Self { cx, peers, flood, lan, revocations, handshakes, .. } = self;
        call(handshakes, &mut Env { cx, peers, flood, lan, revocations })
    }

    /// The async driver keeps its frames in the endpoint's queues, which are bounded and counted.
    #[cfg(feature = "tokio")]
    pub(crate) fn output(&mut self) -> &mut crate::output::Output {
        &mut self.cx.out
    }

    /// The next frame to put on the wire.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.cx.out.next_transmit().inspect(|frame| self.port.on_sent(self.cx.now(), frame))
    }

    /// The next frame for the host that [`handle_inbound`](Self::handle_inbound) could not return:
    /// a broadcast, DHCP, or a frame that was compressed.
    pub fn poll_delivery(&mut self) -> Option<Vec<u8>> {
        self.cx.out.next_delivery()
    }

    /// A frame of a counter-flooding burst. Call this whenever the link has room for a frame.
    pub fn poll_flood(&mut self, now: Now) -> Option<Vec<u8>> {
        self.cx.set_time(now);
        self.flood.next_burst_frame(&self.cx)
    }

    /// The next event. Only the latest 256 are kept.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.cx.out.next_event()
    }

    /// The next address whose groups have changed, with all the groups that it is in now. A driver
    /// that keeps a firewall's sets drains this before it delivers any frame.
    #[doc(hidden)] // no part of the API
    pub fn poll_group_change(&mut self) -> Option<(IpAddr, &[Group])> {
        self.forget_closed_members();
        self.groups.next_change()
    }

    fn forget_closed_members(&mut self) {
        while let Some(mac) = self.cx.out.closed.pop_first() {
            self.groups.update(mac, &self.lan, &self.peers);
        }
    }

    /// The next piece of public-key work. Call this only when there is room to run a job: the
    /// endpoint's own queues are bounded, and it decides their order.
    pub fn poll_job(&mut self, now: Now) -> Option<Job> {
        const QUEUES: u8 = 9;
        self.cx.set_time(now);
        // Every queue gets its turn, so that none can starve the others.
        let task = (0..QUEUES).find_map(|_| {
            self.last_queue = (self.last_queue + 1) % QUEUES;
            match self.last_queue {
                0 => self.handshakes.next_job().map(Task::Handshake),
                1 => self.flood.next_puzzle(&self.cx).map(Task::Flood),
                2 => self
                    .with_handshakes(|it, env| it.resume(env, FloodDefence::next_solved))
                    .map(Task::Handshake),
                3 => self
                    .with_handshakes(|it, env| it.resume(env, FloodDefence::next_winner))
                    .map(Task::Handshake),
                4 => self.flood.next_beacon_check(now).map(Task::Flood),
                5 => self.broadcasts.next_batch(&mut self.cx).map(Task::Broadcast),
                6 => self.broadcasts.next_manifest(&self.cx).map(Task::Broadcast),
                7 => self.revocations.next_job().map(Task::Revocation),
                _ => self.dhcp.next_job().map(Task::Dhcp),
            }
        });
        let task =
            task.or_else(|| self.with_handshakes(Handshakes::next_idle_job).map(Task::Handshake))?;
        Some(Job { task, local: Arc::clone(self.cx.local()), guest: None })
    }

    /// Takes the result of one of this endpoint's jobs.
    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        self.cx.set_time(now);
        let result = self.dispatch_outcome(*outcome.done);
        self.cx.out.count(result);
    }

    fn dispatch_outcome(&mut self, done: Done) -> Result {
        let Self { cx, lan, peers, revocations, .. } = self;
        match done {
            Done::Handshake(outcome) => {
                let keys = self.with_handshakes(|it, env| it.on_outcome(env, outcome))?;
                keys.into_iter().for_each(|keys| self.on_established(keys));
            }
            Done::Flood(outcome) => self.flood.on_outcome(cx, outcome)?,
            Done::Broadcast(outcome) => {
                let report = self.broadcasts.on_outcome(cx, (lan, peers, revocations), outcome);
                self.on_broadcast(report);
            }
            Done::Dhcp(outcome) => {
                let reply = self.dhcp.on_outcome(cx, (lan, revocations), outcome)?;
                self.on_dhcp_reply(reply)?;
            }
            Done::Revocation(outcome) => {
                if let Document::List(list) = revocations.on_outcome(cx, peers, outcome)? {
                    self.on_revoked(&list);
                }
            }
        }
        Ok(())
    }

    /// The monotonic time at which [`handle_timeout`](Self::handle_timeout) is next needed.
    pub fn poll_timeout(&self) -> Option<Duration> {
        earliest([
            self.flood.deadline(),
            self.broadcasts.deadline(),
            self.revocations.deadline(),
            self.cx.out.save.deadline(),
            self.peers.deadline(),
            self.handshakes.deadline(),
            self.port.deadline(),
        ])
    }

    /// Retransmits, rekeys and expires whatever is due. Calling this early costs next to nothing.
    pub fn handle_timeout(&mut self, now: Now) {
        self.cx.set_time(now);
        self.flood.on_timeout(&mut self.cx);
        self.broadcasts.on_timeout(&mut self.cx);
        self.revocations.on_timeout(&mut self.cx, &self.peers);
        self.cx.out.save.on_timeout(now.monotonic);
        self.port.on_timeout(&mut self.cx);
        self.lan.expire(now.monotonic);
        for mac in self.peers.on_timeout(&self.cx) {
            self.with_handshakes(|it, env| it.advance_peer(env, mac));
        }
        self.with_handshakes(Handshakes::on_timeout);
        self.forget_closed_members();
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("mac", &self.cx.mac()).finish_non_exhaustive()
    }
}
