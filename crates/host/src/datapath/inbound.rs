//! From the wire to the host: opening frames, and joining them for the TAP.

use std::{os::fd::BorrowedFd, sync::Arc, time::Duration};

use cll_linux::{
    PacketRing, Sender, Tap, datagram,
    offload::{self, Coalescer},
};
use cll_proto::{
    Endpoint,
    fast_path::{Deferred, FastPath},
};

use super::{
    batching::ReceiveBatching,
    engine::Engine,
    losses::Losses,
    plaintext::Plaintext,
    slow_path::{SlowPath, transmit_queued},
};

/// How many frames are received before sending gets its turn.
pub(super) const ROUND_FRAMES: usize = 256;

#[derive(Debug)]
pub(super) struct Inbound {
    writer: TapWriter,
    plaintext: Option<Plaintext>,
    batching: ReceiveBatching,
    losses: Losses,
}

impl Inbound {
    pub(super) fn new(tap: Arc<Tap>) -> Self {
        let writer = TapWriter {
            coalescer: Coalescer::new(tap.offloads()),
            tap,
            clamped_mtu: None,
            refused: 0,
        };
        Self {
            writer,
            plaintext: None,
            batching: ReceiveBatching::default(),
            losses: Losses::default(),
        }
    }

    pub(super) fn set_plaintext(&mut self, plaintext: Option<Plaintext>) {
        self.count_overruns();
        self.plaintext = plaintext;
    }

    pub(super) fn set_clamped_mtu(&mut self, mtu: Option<u16>) {
        self.writer.clamped_mtu = mtu;
    }

    pub(super) fn plaintext_fd(&self) -> Option<BorrowedFd<'_>> {
        self.plaintext.as_ref().map(Plaintext::as_fd)
    }

    /// How long the ring is to be left alone, so that frames gather in it.
    pub(super) fn wait_left(&self, now: Duration) -> Option<Duration> {
        self.batching.wait_left(now)
    }

    fn count_overruns(&mut self) {
        self.losses.plaintext_overrun +=
            u64::from(self.plaintext.as_ref().map_or(0, Plaintext::take_overruns));
    }

    pub(super) fn add_losses_to(&mut self, losses: &mut Losses) {
        self.count_overruns();
        losses.add(Losses { tap_refused: self.writer.refused, ..self.losses });
    }

    /// Gives the host the frames that the endpoint has queued for it.
    pub(super) fn deliver_queued(&mut self, endpoint: &mut Endpoint) {
        if self.writer.push_queued(endpoint) {
            self.writer.flush(false);
        }
    }

    /// Takes one round's frames, and returns how many there were.
    pub(super) fn receive(
        &mut self,
        ring: &mut PacketRing,
        fast_path: &mut FastPath,
        slow_path: &mut SlowPath<'_>,
    ) -> usize {
        let (now, writer) = (slow_path.now.monotonic, &mut self.writer);
        let (mut reads, mut frames) = (0, 0);
        while frames.max(reads) < ROUND_FRAMES {
            let take = |opened: Result<&[u8], Deferred<'_, '_>>| {
                frames += 1;
                match opened {
                    Ok(plain) => writer.push(plain),
                    Err(it) => {
                        writer.push_from(slow_path, &mut ring.sender, |engine| engine.open(it))
                    }
                }
            };
            let has_read = ring.receiver.receive(|frame| match datagram::payload(frame) {
                Some(payload) => fast_path.open_datagrams(now, payload, take),
                None => fast_path.open(now, frame, take),
            });
            if !has_read {
                break;
            }
            reads += 1;
        }
        self.batching.record(now, reads);

        let end = frames + ROUND_FRAMES;
        while frames < end
            && let Some(plaintext) = &mut self.plaintext
            && let Some(count) = plaintext.receive(|frame| {
                writer.push_from(slow_path, &mut ring.sender, |engine| engine.admit(frame))
            })
        {
            self.losses.bad_offload += u64::from(count == 0);
            frames += count.max(1);
        }
        if self.batching.wait_left(now).is_none() {
            writer.flush(self.batching.begin_wait(now));
        }
        frames
    }
}

#[derive(Debug)]
struct TapWriter {
    tap: Arc<Tap>,
    coalescer: Coalescer,
    clamped_mtu: Option<u16>,
    refused: u64,
}

impl TapWriter {
    fn push(&mut self, frame: &[u8]) {
        let Self { tap, coalescer, clamped_mtu, refused } = self;
        let clamped = clamped_mtu.and_then(|mtu| offload::clamp_mss(frame, mtu, true));
        coalescer.push(clamped.as_deref().unwrap_or(frame), &mut |header, frame| {
            *refused += u64::from(tap.write(header, frame).is_err())
        });
    }

    /// If `expects_more`, the TCP segments that have just come stay for the next round to join.
    fn flush(&mut self, expects_more: bool) {
        let Self { tap, coalescer, refused, .. } = self;
        let mut write =
            |header: &_, frame: &_| *refused += u64::from(tap.write(header, frame).is_err());
        if expects_more { coalescer.flush_stale(&mut write) } else { coalescer.flush(&mut write) }
    }

    /// Returns whether there were any.
    fn push_queued(&mut self, endpoint: &mut Endpoint) -> bool {
        std::iter::from_fn(|| endpoint.poll_delivery()).map(|frame| self.push(&frame)).count() > 0
    }

    /// Pushes the frame that `handle` returns. Whatever the endpoint has queued by then is older,
    /// so it is taken before the engine is unlocked.
    fn push_from<'a>(
        &mut self,
        slow_path: &mut SlowPath<'_>,
        sender: &mut Sender,
        handle: impl FnOnce(&mut Engine) -> Option<&'a [u8]>,
    ) {
        let (plain, transmitted) = slow_path.with(|engine| {
            let plain = handle(engine);
            engine.take_events();
            self.push_queued(&mut engine.endpoint);
            (plain, transmit_queued(sender, &mut engine.endpoint))
        });
        slow_path.transmitted += transmitted;
        plain.inspect(|plain| self.push(plain));
    }
}
