//! Moves frames between one queue of the TAP and one pair of rings, with no allocation for a
//! sealed one.
//!
//! A frame that the endpoint has queued is older than any that it seals or opens afterwards. So
//! whoever makes it queue frames takes them before letting another lane at the engine.

use std::{mem, os::fd::AsFd, time::Duration};

use cll_linux::{
    Interest, Link, PacketRing, Sender, Tap, Waker,
    offload::{self, Coalescer, HEADER_LEN, Segmenter},
};
use cll_proto::{Endpoint, HEADROOM, Now, OVERHEAD};
use tracing::warn;

use super::{
    batching::Pace,
    engine::{Access, Engine},
    losses::Losses,
    plaintext::Plaintext,
    send_thread::Pump,
};
use crate::{Error, daemon::read_clocks, error::fail};

/// Frames in one direction before the other gets its turn.
const RECEIVE_BATCH: usize = 256;
const SEND_BATCH: usize = 32;
const BURST_BATCH: usize = 8;

/// For frames that are leaving, where nothing tells when they have.
const SHORT_WAIT: Duration = Duration::from_micros(100);

/// The kernel does not say when a slot that it is sending from becomes free.
const SLOT_WAIT: Duration = Duration::from_millis(1);

/// While the pump runs, the lane keeps about this many frames ahead of it.
const PUMP_LEAD: usize = 64;

const DOWN_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct DataPath {
    tap: Tap,
    ring: PacketRing,
    /// Set in the one path that hears plaintext.
    plain_link: Option<Link>,
    plaintext: Option<Plaintext>,
    admits_plaintext: bool,
    coalescer: Coalescer,
    read: Box<[u8]>,
    /// The length of what is in `read` and its next segment, if the ring filled up meanwhile.
    unfinished: Option<(usize, usize)>,
    /// The ring's interface no longer exists.
    is_orphaned: bool,
    is_bursting: bool,
    /// How many of the endpoint's own frames were sent since the last round ended.
    queued: usize,
    pump: Option<Pump>,
    /// The last batch was cut from a few large frames, and did not empty the TAP.
    is_streaming: bool,
    losses: Losses,
    pace: Pace,
}

impl DataPath {
    pub(crate) fn new((tap, ring): (Tap, PacketRing)) -> Result<Self, Error> {
        let (coalescer, read) = (Coalescer::new(tap.offloads()), vec![0; offload::MAX_LEN].into());
        Ok(Self {
            pump: Pump::start()?,
            is_streaming: false,
            tap,
            ring,
            plain_link: None,
            plaintext: None,
            admits_plaintext: false,
            is_bursting: false,
            queued: 0,
            coalescer,
            read,
            unfinished: None,
            is_orphaned: false,
            losses: Losses::default(),
            pace: Pace::default(),
        })
    }

    /// Goes on with a ring on an interface that has come back.
    pub(crate) fn replace_ring(&mut self, ring: PacketRing) {
        self.losses(); // takes the old ring's counts
        (self.ring, self.is_orphaned) = (ring, false);
        (self.plaintext, self.admits_plaintext) = (None, false);
    }

    /// Makes this the first lane's path on `link`, which alone hears plaintext and may use AF_XDP.
    pub(crate) fn lead(&mut self, link: Link, xdp: bool) {
        if xdp && let Err(refusal) = self.ring.send_through_xdp(&link) {
            warn!("{refusal}; going on with the packet ring");
        }
        self.plain_link = Some(link);
    }

    /// Opens or closes the way round the guard.
    pub(crate) fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        if admits != self.admits_plaintext {
            let link = self.plain_link.as_ref().filter(|_| admits);
            let plaintext = link.map(Plaintext::open).transpose()?;
            self.ring.set_passing_guard(admits)?;
            (self.plaintext, self.admits_plaintext) = (plaintext, admits);
        }
        Ok(())
    }

    /// Moves a batch of frames each way, and sleeps if that was all.
    pub(crate) fn run_round(&mut self, mut access: Access<'_>, waker: &Waker) -> Result<(), Error> {
        let now = read_clocks();
        access.with(|engine| {
            engine.begin_round(now);
            self.take_queued(&mut engine.endpoint);
        });
        let received = self.receive(&mut access, now);
        let sent = self.send(&mut access)?;
        let due_in = access.with(|engine| {
            let worked = engine.end_round(mem::take(&mut self.queued) + received + sent);
            let is_busy = self.take_queued(&mut engine.endpoint) > 0 || worked;
            (!is_busy && received < RECEIVE_BATCH && sent == 0).then(|| engine.due_in())
        });
        drop(access);
        due_in.map_or(Ok(()), |timeout| self.wait(waker, now, timeout))
    }

    /// Takes the frames that the endpoint has queued, and returns how many were for the wire.
    pub(crate) fn take_queued(&mut self, endpoint: &mut Endpoint) -> usize {
        let mut write = writer(&self.tap, &mut self.losses.tap_refused);
        let mut is_delivering = false;
        while let Some(queued) = endpoint.poll_delivery() {
            self.coalescer.push(&queued, &mut write);
            is_delivering = true;
        }
        if is_delivering {
            self.coalescer.flush(&mut write);
        }
        let sent = transmit_queued(&mut self.ring.sender, endpoint);
        self.queued += sent;
        sent
    }

    /// From the wire to the host. Returns how many frames there were.
    fn receive(&mut self, access: &mut Access<'_>, now: Now) -> usize {
        let mut write = writer(&self.tap, &mut self.losses.tap_refused);
        let mut open = |frame: &mut [u8]| {
            let plain = access.with(|engine| {
                let plain = engine.endpoint.handle_inbound(engine.now, frame);
                while let Some(queued) = engine.endpoint.poll_delivery() {
                    self.coalescer.push(&queued, &mut write);
                }
                self.queued += transmit_queued(&mut self.ring.sender, &mut engine.endpoint);
                engine.take_events();
                plain
            });
            plain.inspect(|plain| self.coalescer.push(plain, &mut write));
        };
        let mut received =
            (0..RECEIVE_BATCH).take_while(|_| self.ring.receiver.receive(&mut open)).count();
        self.pace.record(now.monotonic, received);
        if let Some(plaintext) = &mut self.plaintext {
            let end = received + RECEIVE_BATCH;
            while received < end
                && let Some(frames) = plaintext.receive(&mut open)
            {
                self.losses.bad_offload += u64::from(frames == 0);
                received += frames.max(1);
            }
        }
        if self.pace.nap(now.monotonic).is_none() {
            if self.pace.begin_nap(now.monotonic) {
                self.coalescer.flush_stale(&mut write);
            } else {
                self.coalescer.flush(&mut write);
            }
        }
        received
    }

    /// From the host to the wire. Returns how many frames there were.
    fn send(&mut self, access: &mut Access<'_>) -> Result<usize, Error> {
        let is_pumping = self.ring.sender.is_flushing();
        if !is_pumping {
            self.flush()?;
        }
        // While the link is the bottleneck, frames wait in the TAP, where they cost nothing.
        if self.ring.sender.backlog() > if is_pumping { PUMP_LEAD } else { 0 } {
            return Ok(0);
        }
        access.with(|engine| self.take_queued(&mut engine.endpoint));
        let (mut sent, mut reads) = (0, 0);
        while sent < SEND_BATCH && self.ring.sender.has_room() {
            let next = match self.unfinished.take() {
                None => self.read_tap()?.map(|len| (len, 0)),
                unfinished => unfinished,
            };
            let Some((len, first)) = next else { break };
            sent += self.seal_segments(access, len, first);
            reads += 1;
        }
        let was_streaming = mem::replace(&mut self.is_streaming, sent >= SEND_BATCH.max(8 * reads));
        sent += access.with(|engine| self.send_burst(engine, sent));
        // Waking the pump would only delay a lone burst.
        match &self.pump {
            Some(pump) if was_streaming && self.is_streaming => pump.run(&mut self.ring.sender),
            _ => self.flush()?,
        }
        Ok(sent)
    }

    /// A burst of counter-flooding takes turns with the `others` of this round. It keeps the
    /// interface's queue short: copies there cannot be recalled, and would delay what follows.
    fn send_burst(&mut self, engine: &mut Engine, others: usize) -> usize {
        let is_anothers = engine.has_bursting_lane && !self.is_bursting;
        if is_anothers || self.is_bursting && others == 0 && self.ring.sender.has_long_queue() {
            return 0;
        }
        let mut copies = 0;
        while copies < others.clamp(BURST_BATCH, SEND_BATCH)
            && self.ring.sender.has_room()
            && let Some(copy) = engine.endpoint.poll_flood(engine.now)
        {
            push(&mut self.ring.sender, &copy);
            copies += 1;
        }
        self.is_bursting = copies > 0;
        engine.has_bursting_lane = self.is_bursting;
        copies
    }

    fn flush(&mut self) -> Result<(), Error> {
        match self.ring.sender.flush() {
            Err(error) if error.is_link_gone() => self.is_orphaned = true,
            flushed => flushed?,
        }
        Ok(())
    }

    fn read_tap(&mut self) -> Result<Option<usize>, Error> {
        match self.tap.read(&mut self.read) {
            Ok(len) => Ok(len),
            // The kernel had a frame that a virtio header cannot describe, and dropped it.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => Ok(Some(0)),
            Err(error) => fail!("cannot read from the TAP: {error}; was it deleted?"),
        }
    }

    /// Cuts each segment straight into a slot of the ring, and seals it there.
    fn seal_segments(&mut self, access: &mut Access<'_>, len: usize, first: usize) -> usize {
        let Some(segments) = Segmenter::new(&self.read[..len]) else {
            self.losses.bad_offload += 1;
            return 1;
        };
        for index in first..segments.count() {
            let has_room = self.ring.sender.push(|slot| {
                let end = slot.len() - (OVERHEAD - HEADROOM);
                // A segment too long for the slot is too long for the link, and counted as that.
                let len = segments.write(index, &mut slot[HEADROOM..end]).unwrap_or(slot.len());
                access.with(|engine| engine.endpoint.handle_outbound(engine.now, slot, len))
            });
            if !has_room {
                self.unfinished = Some((len, index));
                return index - first;
            }
        }
        segments.count() - first
    }

    /// Sleeps until there is work.
    fn wait(&mut self, waker: &Waker, now: Now, timeout: Duration) -> Result<(), Error> {
        let (is_backlogged, has_room) =
            (self.ring.sender.backlog() > 0, self.ring.sender.has_room());
        let nap = self.pace.nap(now.monotonic);
        let is_down = self.ring.sender.is_down() || self.is_orphaned;
        let can_poll = self.ring.sender.can_be_polled() && !is_down;
        let tap = Interest { fd: self.tap.as_fd(), read: has_room && !is_backlogged, write: false };
        let ring = Interest {
            fd: self.ring.as_fd(),
            read: nap.is_none(),
            write: is_backlogged && can_poll,
        };
        let timeout = nap.map_or(timeout, |nap| nap.min(timeout));
        let timeout = match () {
            () if is_down => timeout.min(DOWN_WAIT),
            () if self.is_bursting || is_backlogged && !can_poll => timeout.min(SHORT_WAIT),
            () if !has_room => timeout.min(SLOT_WAIT),
            () => timeout,
        };
        let (tap_failed, ring_failed) = match &self.plaintext {
            None => waker.wait([tap, ring], timeout).map(|[tap, ring]| (tap, ring))?,
            Some(Plaintext { socket, .. }) => {
                let plain = Interest { fd: socket.as_fd(), read: true, write: false };
                waker.wait([tap, ring, plain], timeout).map(|[tap, ring, _]| (tap, ring))?
            }
        };
        if tap_failed {
            fail!("the TAP was deleted");
        }
        if ring_failed {
            self.ring.clear_error();
        }
        Ok(())
    }

    pub(crate) fn losses(&mut self) -> Losses {
        self.losses.ring_overrun += u64::from(self.ring.take_overruns());
        self.losses.link_refused += u64::from(self.ring.sender.take_refusals());
        self.losses
    }
}

fn writer(tap: &Tap, refused: &mut u64) -> impl FnMut(&[u8; HEADER_LEN], &[u8]) {
    move |header, frame| *refused += u64::from(tap.write(header, frame).is_err())
}

fn transmit_queued(sender: &mut Sender, endpoint: &mut Endpoint) -> usize {
    let mut sent = 0;
    while sender.has_room()
        && let Some(frame) = endpoint.poll_transmit()
    {
        push(sender, &frame);
        sent += 1;
    }
    if sent > 0 {
        // After an error the frames still wait, so the round's own flush meets it again.
        let _ = sender.flush();
    }
    sent
}

fn push(sender: &mut Sender, frame: &[u8]) {
    sender.push(|slot| {
        slot.get_mut(..frame.len())?.copy_from_slice(frame);
        Some(frame.len())
    });
}
