//! One worker's rounds: receiving, sending, serving the engine, and sleeping.

use std::{
    mem,
    os::fd::AsFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use cll_linux::{Interest, Link, PacketRing, Tap, Waker};
use cll_proto::{Endpoint, MULTICAST_GROUP, fast_path::FastPath};
use tracing::warn;

use super::{
    engine::{Engine, read_clocks},
    inbound::{self, Inbound},
    losses::Losses,
    outbound::{Outbound, WorkerSettings},
    plaintext::Plaintext,
    send_thread::SendThread,
    slow_path::{self, SlowPath, transmit_queued},
};
use crate::error::{Error, fail};

/// The fewest and the most copies of a counter-flooding burst in one round.
const MIN_COPIES: usize = 8;
const MAX_COPIES: usize = 32;
/// The wait for frames that are leaving, if nothing tells when they have left.
const SHORT_WAIT: Duration = Duration::from_micros(100);
/// The wait for room in an interface's queue that has overflowed.
const OVERFLOW_WAIT: Duration = Duration::from_micros(500);
const DOWN_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct FrameMover {
    tap: Arc<Tap>,
    ring: PacketRing,
    fast_path: FastPath,
    inbound: Inbound,
    pub(super) outbound: Outbound,
    send_thread: Option<SendThread>,
    /// Set in the first worker, which receives plaintext and serves the engine in every round.
    link: Option<Link>,
    /// Any other worker serves the engine only after it has needed it, and from this time on.
    engine_due: Duration,
    /// The frames since the engine was last served.
    frames: usize,
    admits_plaintext: bool,
    /// The ring's interface no longer exists.
    is_link_gone: bool,
    is_bursting: bool,
    is_streaming: bool,
    losses: Losses,
}

impl FrameMover {
    pub(super) fn new(tap: Arc<Tap>, ring: PacketRing, send_thread: Option<SendThread>) -> Self {
        Self {
            inbound: Inbound::new(Arc::clone(&tap)),
            outbound: Outbound::new(Arc::clone(&tap)),
            tap,
            ring,
            fast_path: FastPath::default(),
            send_thread,
            link: None,
            engine_due: Duration::ZERO,
            frames: 0,
            admits_plaintext: false,
            is_link_gone: false,
            is_bursting: false,
            is_streaming: false,
            losses: Losses::default(),
        }
    }

    /// Goes on with a ring on an interface that has come back.
    pub(super) fn replace_ring(&mut self, ring: PacketRing) {
        self.losses(); // takes the old ring's counts
        (self.ring, self.is_link_gone, self.admits_plaintext) = (ring, false, false);
        self.inbound.set_plaintext(None);
    }

    /// Makes this the first worker on `link`, which alone receives multicast and plaintext.
    pub(super) fn make_first(&mut self, link: Link) {
        if let Err(refusal) = self.ring.join(&link, MULTICAST_GROUP.0) {
            warn!("{refusal}; multicast from hosts with min_protocol = 2 may be lost");
        }
        self.link = Some(link);
    }

    pub(super) fn configure(&mut self, settings: WorkerSettings) {
        self.outbound.configure(settings);
        self.inbound.set_clamped_mtu(settings.clamped_mtu);
    }

    /// Opens or closes the way round the guard.
    pub(super) fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        if admits != self.admits_plaintext {
            let plaintext =
                self.link.as_ref().filter(|_| admits).map(Plaintext::open).transpose()?;
            self.ring.set_passing_guard(admits)?;
            self.inbound.set_plaintext(plaintext);
            self.admits_plaintext = admits;
        }
        Ok(())
    }

    /// Moves a batch of frames each way, and sleeps if that was all.
    pub(super) fn run_round(&mut self, engine: &Mutex<Engine>, waker: &Waker) -> Result<(), Error> {
        let mut slow_path = SlowPath::new(engine, read_clocks());
        let now = slow_path.now.monotonic;
        self.fast_path.purge(now);
        let had_backlog = self.ring.sender.backlog() > 0;
        if had_backlog && !self.ring.sender.is_flushing() {
            self.flush()?;
        }
        // A backlog may have kept some of the endpoint's frames from being taken.
        let has_leftovers = had_backlog && !self.is_streaming;
        if self.link.is_some() || now >= self.engine_due || self.is_bursting || has_leftovers {
            self.frames += slow_path.with(|engine| {
                engine.begin_round();
                self.take_queued(&mut engine.endpoint)
            });
        }

        let received = self.inbound.receive(&mut self.ring, &mut self.fast_path, &mut slow_path);
        let sent = self.send(&mut slow_path)?;
        self.frames += received + sent + slow_path.transmitted;
        if slow_path.was_taken {
            slow_path.with(|engine| {
                let has_worked = engine.end_round(mem::take(&mut self.frames));
                // The endpoint holds its jobs back while many of its frames wait.
                self.frames = self.take_queued(&mut engine.endpoint);
                let is_busy = has_worked || self.frames > 0;
                self.engine_due = if is_busy { now } else { now + engine.due_in() };
            });
        }
        match received < inbound::ROUND_FRAMES && sent == 0 && self.engine_due > now {
            true => self.wait(waker, now),
            false => Ok(()),
        }
    }

    /// Takes the frames that the endpoint has queued, and returns how many were for the wire.
    pub(super) fn take_queued(&mut self, endpoint: &mut Endpoint) -> usize {
        self.inbound.deliver_queued(endpoint);
        transmit_queued(&mut self.ring.sender, endpoint)
    }

    /// From the host to the wire. Returns how many frames there were.
    fn send(&mut self, slow_path: &mut SlowPath<'_>) -> Result<usize, Error> {
        let sender = &mut self.ring.sender;
        if sender.is_flushing() {
            self.flush()?; // hands the send thread a batch that found no room before
        } else if sender.backlog() > 0 {
            self.flush()?;
            if !self.ring.sender.is_flushing() && self.ring.sender.backlog() > 0 {
                self.is_streaming = false;
                return self.outbound.hold(slow_path.now.monotonic).map(|()| 0);
            }
        }
        let sent = self.outbound.send(&mut self.ring.sender, &mut self.fast_path, slow_path)?;
        let was_streaming = mem::replace(&mut self.is_streaming, sent.is_stream());
        let copies = match slow_path.was_taken {
            true => slow_path.with(|engine| self.send_burst(engine, sent.frames)),
            false => 0,
        };
        // Waking the send thread would only delay a lone burst, and costs more than sending datagrams.
        match &self.send_thread {
            Some(thread) if was_streaming && self.is_streaming && !sent.has_datagrams => {
                thread.flush(&mut self.ring.sender)
            }
            _ if sent.frames + copies > 0 => self.flush()?,
            _ => {}
        }
        Ok(sent.frames + copies)
    }

    /// Sends copies of a counter-flooding burst, about as many as the `others` frames of this round.
    /// The interface's queue is kept short: copies in it cannot be recalled, and delay later frames.
    fn send_burst(&mut self, engine: &mut Engine, others: usize) -> usize {
        let sender = &mut self.ring.sender;
        let is_another_workers = engine.has_bursting_worker && !self.is_bursting;
        if is_another_workers || self.is_bursting && others == 0 && sender.has_long_queue() {
            return 0;
        }
        let mut copies = 0;
        while copies < others.clamp(MIN_COPIES, MAX_COPIES)
            && sender.has_room()
            && let Some(copy) = engine.guests.poll_flood(&mut engine.endpoint, engine.now)
        {
            slow_path::push(sender, None, &copy);
            copies += 1;
        }
        self.is_bursting = copies > 0;
        engine.has_bursting_worker = self.is_bursting;
        copies
    }

    fn flush(&mut self) -> Result<(), Error> {
        match self.ring.sender.flush() {
            Err(error) if error.is_link_gone() => self.is_link_gone = true,
            flushed => flushed?,
        }
        Ok(())
    }

    /// Sleeps until there is work.
    fn wait(&mut self, waker: &Waker, now: Duration) -> Result<(), Error> {
        let is_backlogged = self.ring.sender.backlog() > 0;
        let (sender, batch_wait) = (&self.ring.sender, self.inbound.wait_left(now));
        let is_down = sender.is_down() || self.is_link_gone;
        let is_waiting_for_thread = sender.is_flushing() && !sender.has_room();
        let send_wait = match () {
            () if is_down && is_backlogged => Some(DOWN_WAIT),
            () if self.is_bursting || sender.is_flushing() => Some(SHORT_WAIT),
            () if is_backlogged => (!sender.is_blocked()).then_some(OVERFLOW_WAIT),
            () => self.outbound.has_waiting().then_some(Duration::ZERO),
        };
        let timeout = [batch_wait, send_wait]
            .into_iter()
            .flatten()
            .fold(self.engine_due - now, Duration::min);

        let read = |fd, read| Interest { fd, read, write: false };
        let tap = read(self.tap.as_fd(), self.outbound.can_read() && !is_waiting_for_thread);
        let ring = read(self.ring.as_fd(), batch_wait.is_none());
        let room = Interest { fd: sender.as_fd(), read: false, write: sender.is_blocked() };
        let (tap_failed, ring_failed) = match self.inbound.plaintext_fd() {
            None => waker
                .wait([tap, ring, room], timeout)
                .map(|[tap, ring, room]| (tap, ring || room))?,
            Some(plain) => waker
                .wait([tap, ring, room, read(plain, true)], timeout)
                .map(|[tap, ring, room, _]| (tap, ring || room))?,
        };
        if tap_failed {
            fail!("the TAP was deleted");
        }
        if ring_failed {
            self.ring.clear_error();
        }
        Ok(())
    }

    pub(super) fn losses(&mut self) -> Losses {
        self.losses.ring_overrun += u64::from(self.ring.take_overruns());
        self.losses.link_refused += u64::from(self.ring.sender.take_refusals());
        let mut losses = self.losses;
        self.inbound.add_losses_to(&mut losses);
        self.outbound.add_losses_to(&mut losses);
        losses
    }
}
