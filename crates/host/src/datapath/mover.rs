//! Moves frames between one queue of the TAP and one pair of rings, with no allocation for a
//! sealed one.
//!
//! A frame that the endpoint has queued is older than any that it seals or opens afterwards. So
//! a worker that makes the endpoint queue frames takes them before it unlocks the engine.

use std::{mem, os::fd::AsFd, sync::Arc, time::Duration};

use cll_linux::{
    Interest, Link, PacketRing, Sender, Tap, Waker,
    offload::{self, Coalescer, HEADER_LEN, Segmenter},
};
use cll_proto::{Endpoint, HEADROOM, MULTICAST_GROUP, Now, OVERHEAD};
use tracing::warn;

use super::{
    batching::ReceiveBatching,
    engine::{Access, Engine, read_clocks},
    losses::Losses,
    plaintext::Plaintext,
    send_thread::SendThread,
};
use crate::error::{Error, fail};

/// How many frames move in one direction before the other gets its turn.
const RECEIVE_BATCH: usize = 256;
const SEND_BATCH: usize = 32;
const BURST_BATCH: usize = 8;

/// The wait for frames that are leaving, if nothing tells when they have left.
const SHORT_WAIT: Duration = Duration::from_micros(100);

/// The kernel does not say when a slot that it is sending from becomes free.
const SLOT_WAIT: Duration = Duration::from_millis(1);

/// While the send thread runs, the worker keeps about this many frames ahead of it.
const SEND_THREAD_LEAD: usize = 64;

/// The TAP's queue holds 1000 frames by default, and its qdisc as many again.
const MAX_DISCARDED: usize = 16_384;

const DOWN_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct FrameMover {
    tap: Arc<Tap>,
    ring: PacketRing,
    /// Set in the one worker that receives plaintext.
    plain_link: Option<Link>,
    plaintext: Option<Plaintext>,
    admits_plaintext: bool,
    coalescer: Coalescer,
    read: Box<[u8]>,
    /// The length of the frame in `read` and the number of its next segment, if the ring filled up meanwhile.
    unfinished: Option<(usize, usize)>,
    /// The ring's interface no longer exists.
    is_link_gone: bool,
    is_bursting: bool,
    /// How many of the endpoint's own frames were sent since the last round ended.
    queued: usize,
    send_thread: Option<SendThread>,
    /// The last batch was cut from a few large frames, and did not empty the TAP.
    is_streaming: bool,
    losses: Losses,
    batching: ReceiveBatching,
}

impl FrameMover {
    pub(super) fn new(tap: Arc<Tap>, ring: PacketRing, send_thread: Option<SendThread>) -> Self {
        let (coalescer, read) = (Coalescer::new(tap.offloads()), vec![0; offload::MAX_LEN].into());
        Self {
            send_thread,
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
            is_link_gone: false,
            losses: Losses::default(),
            batching: ReceiveBatching::default(),
        }
    }

    /// Goes on with a ring on an interface that has come back.
    pub(super) fn replace_ring(&mut self, ring: PacketRing) {
        self.losses(); // takes the old ring's counts
        (self.ring, self.is_link_gone) = (ring, false);
        (self.plaintext, self.admits_plaintext) = (None, false);
    }

    /// Makes this the first worker on `link`, which alone receives multicast and plaintext, and may
    /// use AF_XDP.
    pub(super) fn make_first(&mut self, link: Link, xdp: bool) {
        if let Err(refusal) = self.ring.join(&link, MULTICAST_GROUP.0) {
            warn!("{refusal}; multicast from hosts with min_protocol = 2 may be lost");
        }
        if xdp && let Err(refusal) = self.ring.send_through_xdp(&link) {
            warn!("{refusal}; going on with the packet ring");
        }
        self.plain_link = Some(link);
    }

    /// Opens or closes the way round the guard.
    pub(super) fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        if admits != self.admits_plaintext {
            let link = self.plain_link.as_ref().filter(|_| admits);
            let plaintext = link.map(Plaintext::open).transpose()?;
            self.ring.set_passing_guard(admits)?;
            self.losses(); // takes the old socket's count
            (self.plaintext, self.admits_plaintext) = (plaintext, admits);
        }
        Ok(())
    }

    pub(super) fn discard_outbound(&mut self) {
        self.unfinished = None;
        (0..MAX_DISCARDED).find(|_| !matches!(self.read_tap(), Ok(Some(_))));
    }

    /// Moves a batch of frames each way, and sleeps if that was all.
    pub(super) fn run_round(&mut self, mut access: Access<'_>, waker: &Waker) -> Result<(), Error> {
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
    pub(super) fn take_queued(&mut self, endpoint: &mut Endpoint) -> usize {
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
        let mut handle = |frame: &mut [u8], is_cll: bool| {
            let plain = access.with(|engine| {
                let plain = if is_cll { engine.open(frame) } else { engine.admit(frame) };
                engine.take_events();
                while let Some(queued) = engine.endpoint.poll_delivery() {
                    self.coalescer.push(&queued, &mut write);
                }
                self.queued += transmit_queued(&mut self.ring.sender, &mut engine.endpoint);
                plain
            });
            plain.inspect(|plain| self.coalescer.push(plain, &mut write));
        };
        let mut received = (0..RECEIVE_BATCH)
            .take_while(|_| self.ring.receiver.receive(|frame| handle(frame, true)))
            .count();
        self.batching.record(now.monotonic, received);
        if let Some(plaintext) = &mut self.plaintext {
            let end = received + RECEIVE_BATCH;
            while received < end
                && let Some(frames) = plaintext.receive(|frame| handle(frame, false))
            {
                self.losses.bad_offload += u64::from(frames == 0);
                received += frames.max(1);
            }
        }
        if self.batching.wait_left(now.monotonic).is_none() {
            if self.batching.begin_wait(now.monotonic) {
                self.coalescer.flush_stale(&mut write);
            } else {
                self.coalescer.flush(&mut write);
            }
        }
        received
    }

    /// From the host to the wire. Returns how many frames there were.
    fn send(&mut self, access: &mut Access<'_>) -> Result<usize, Error> {
        let is_sending = self.ring.sender.is_flushing();
        if !is_sending {
            self.flush()?;
        }
        // While the link is the bottleneck, frames wait in the TAP, where they cost nothing.
        if self.ring.sender.backlog() > if is_sending { SEND_THREAD_LEAD } else { 0 } {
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
        // Waking the send thread would only delay a lone burst.
        match &self.send_thread {
            Some(thread) if was_streaming && self.is_streaming => {
                thread.flush(&mut self.ring.sender)
            }
            _ => self.flush()?,
        }
        Ok(sent)
    }

    /// Sends copies of a counter-flooding burst, about as many as the `others` frames of this round.
    /// The interface's queue is kept short: copies in it cannot be recalled, and delay later frames.
    fn send_burst(&mut self, engine: &mut Engine, others: usize) -> usize {
        let is_another_workers = engine.has_bursting_worker && !self.is_bursting;
        if is_another_workers
            || self.is_bursting && others == 0 && self.ring.sender.has_long_queue()
        {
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
                access.with(|engine| engine.seal(slot, len))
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
        let batch_wait = self.batching.wait_left(now.monotonic);
        let is_down = self.ring.sender.is_down() || self.is_link_gone;
        let can_poll = self.ring.sender.can_be_polled() && !is_down;
        let tap = Interest { fd: self.tap.as_fd(), read: has_room && !is_backlogged, write: false };
        let ring = Interest {
            fd: self.ring.as_fd(),
            read: batch_wait.is_none(),
            write: is_backlogged && can_poll,
        };
        let timeout = batch_wait.map_or(timeout, |left| left.min(timeout));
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

    /// Sleeps in a worker that has no rings yet.
    pub(super) fn wait_detached(tap: &Tap, waker: &Waker, timeout: Duration) -> Result<(), Error> {
        // The kernel wakes only readers when it deletes a TAP, so this is noticed at the timeout.
        if waker.wait([Interest { fd: tap.as_fd(), read: false, write: false }], timeout)? == [true]
        {
            fail!("the TAP was deleted");
        }
        Ok(())
    }

    pub(super) fn losses(&mut self) -> Losses {
        self.losses.ring_overrun += u64::from(self.ring.take_overruns());
        let overruns = self.plaintext.as_ref().map_or(0, |plain| plain.socket.take_overruns());
        self.losses.plaintext_overrun += u64::from(overruns);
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
        // After an error the frames still wait, so the round's own flush gets the same error.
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
