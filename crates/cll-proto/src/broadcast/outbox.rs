//! Our broadcasts, on their way to a signature and to the wire.

use std::{collections::VecDeque, time::Duration};

use cll_pki::Mac;

use super::signing::{self, SignedBatch, UnsignedBatch};
use crate::{
    DropReason,
    context::Context,
    drops::Result,
    job_slot::JobSlot,
    policy::outbound,
    time,
    timer::{RateLimit, Timer},
    wire::{MULTICAST_GROUP, broadcast::Manifest},
};

const MAX_QUEUED: usize = 1024;
/// Broadcasts wait while this many frames wait for the wire, and so leave room for handshakes.
const MAX_BACKLOG: usize = 256;
/// A frame that follows a signature waits at most this long for others to share the next one.
const LINGER: Duration = Duration::from_millis(2);
/// Our credential goes ahead of a broadcast if it has not been sent for this long.
const CREDENTIAL_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Outbox {
    queue: VecDeque<Vec<u8>>,
    /// Signing one batch at a time keeps the batches in order.
    signing: JobSlot,
    linger_end: Duration,
    last_timestamp: u64,
    /// The credential that last went ahead of a broadcast, and when.
    sent_credential: Option<(Vec<u8>, Duration)>,
    /// Anyone can ask for our credential.
    credential_requests: RateLimit,
    timer: Timer,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            signing: JobSlot::default(),
            linger_end: Duration::ZERO,
            last_timestamp: 0,
            sent_credential: None,
            credential_requests: RateLimit::new(Duration::from_millis(50), 2),
            timer: Timer::default(),
        }
    }

    pub(super) fn push(&mut self, frame: &[u8]) -> Result {
        if self.queue.len() == MAX_QUEUED {
            return Err(DropReason::QueueFull);
        }
        self.queue.push_back(frame.to_vec());
        Ok(())
    }

    pub(super) fn on_who_are_you(&mut self, cx: &mut Context) -> Result {
        self.credential_requests.allows(cx.now()).then_some(()).ok_or(DropReason::Busy)?;
        cx.broadcast(&signing::credential(cx.local()));
        Ok(())
    }

    /// The next batch to sign, if it is time.
    pub(super) fn next_batch(&mut self, cx: &mut Context) -> Option<UnsignedBatch> {
        if self.queue.is_empty() || self.signing.is_busy() || cx.out.backlog() >= MAX_BACKLOG {
            return None;
        }
        let signature_len = cx.credentials().certificate.public_key().max_signature_len();
        let capacity = Manifest::capacity(cx.padded_len(), signature_len);
        if self.queue.len() < capacity && cx.now() < self.linger_end {
            self.timer.no_later_than(self.linger_end);
            return None;
        }
        self.linger_end = cx.now() + LINGER;
        if time::is_stepped_back(self.last_timestamp, cx.timestamp()) {
            cx.renew_epoch();
        }
        self.last_timestamp = time::next_timestamp(self.last_timestamp, cx.timestamp());
        let frames = self.queue.drain(..capacity.min(self.queue.len())).collect();
        Some(UnsignedBatch {
            frames,
            timestamp: self.last_timestamp,
            _guard: self.signing.occupy(),
        })
    }

    pub(super) fn send(
        &mut self,
        cx: &mut Context,
        SignedBatch { credential, messages, plain }: SignedBatch,
    ) {
        let is_recent =
            |(sent, at): &(_, _)| *sent == credential && cx.now() < *at + CREDENTIAL_INTERVAL;
        if !self.sent_credential.as_ref().is_some_and(is_recent) {
            cx.broadcast(&credential);
            self.sent_credential = Some((credential, cx.now()));
        }
        // Switches limit broadcasts far more tightly than multicast. Version 1 hears only broadcasts.
        let has_group = cx.config().min_protocol >= 2;
        let multicast = plain.frames.iter().map(|it| has_group && it[..6] != Mac::BROADCAST.0);
        let with_manifest = std::iter::once(multicast.clone().any(|it| it)).chain(multicast);
        for (message, is_multicast) in messages.iter().zip(with_manifest) {
            let destination = if is_multicast { MULTICAST_GROUP } else { Mac::BROADCAST };
            cx.out.transmit(cx.frame(destination, message));
        }
        // The signed frames go first, so that a host which hears both recognises the copies.
        plain.frames.into_iter().for_each(|frame| outbound::copy_broadcast(cx, frame));
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    /// The timer only wakes the driver, which then polls for the job.
    pub(super) fn on_timeout(&mut self, now: Duration) {
        self.timer.take_due(now);
    }
}
