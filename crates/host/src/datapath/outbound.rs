//! From the host to the wire: cutting, sealing, and choosing between Ethernet and UDP.

use std::{mem, sync::Arc, time::Duration};

use cll_linux::{
    Sender, Tap,
    datagram::{self, Label},
    offload::Segmenter,
};
use cll_pki::Mac;
use cll_proto::{
    HEADROOM, OVERHEAD,
    fast_path::{FastPath, Sealer},
};

use super::{
    flow::Flow,
    losses::Losses,
    slow_path::SlowPath,
    tap_reader::{Packet, TapReader},
};
use crate::error::Error;

/// A round sends this many frames or bytes, and finishes the packet in hand, before receiving.
const ROUND_FRAMES: usize = 64;
const ROUND_BYTES: usize = 32 << 10;
/// Frames in UDP and in Ethernet can overtake each other. So a flow that has had to use Ethernet
/// keeps to it until the flow has paused for this long.
const PAUSE_BEFORE_UDP: Duration = Duration::from_millis(100);
const FLOW_BUCKETS: usize = 256;

/// What a reload or a new link can change in a worker.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WorkerSettings {
    pub(crate) copies_dscp: bool,
    /// Set on a bridge, whose TCP connections would otherwise count on the link's whole MTU.
    pub(crate) clamped_mtu: Option<u16>,
}

/// What one round has sent.
#[derive(Debug, Default)]
pub(super) struct Sent {
    pub(super) frames: usize,
    pub(super) has_datagrams: bool,
    bytes: usize,
    packets: usize,
}

impl Sent {
    /// Whether the round's frames were cut from a few large packets.
    pub(super) fn is_stream(&self) -> bool {
        self.bytes >= ROUND_BYTES && self.frames >= 8 * self.packets
    }
}

/// A packet that is being sent.
#[derive(Debug)]
struct Job {
    packet: Packet,
    /// How it is cut and carried. That must not change once a segment has left.
    plan: Option<Plan>,
    next_segment: usize,
}

#[derive(Debug, Clone, Copy)]
struct Plan {
    max_len: usize,
    label: Option<Label>,
}

/// Which flows have to keep to Ethernet, and until when. Flows in one bucket share that time.
#[derive(Debug)]
struct Planner {
    ethernet_until: Box<[Duration; FLOW_BUCKETS]>,
    copies_dscp: bool,
}

impl Planner {
    fn plan(
        &mut self,
        now: Duration,
        flow: Flow,
        segments: Segmenter<'_>,
        sealer: Option<&Sealer<'_>>,
    ) -> Plan {
        let max_len = sealer.map_or(usize::MAX, Sealer::max_len);
        let in_datagram = max_len.saturating_sub(datagram::OVERHEAD);
        let has_udp = sealer.is_some_and(Sealer::uses_udp);
        let until = &mut self.ethernet_until[flow.hash as usize % FLOW_BUCKETS];
        if has_udp && now >= *until && segments.within(in_datagram).is_some() {
            let dscp = if self.copies_dscp { flow.dscp } else { 0 };
            return Plan {
                max_len: in_datagram,
                label: Some(Label { source_port: flow.source_port(), dscp }),
            };
        }
        // A TCP stream may never pause, and puts its segments back in order. A flow to a group never
        // uses UDP, and would only hold back the others in its bucket.
        let is_unicast = segments.frame().first_chunk().is_some_and(|&to| Mac(to).is_unicast());
        if is_unicast && !flow.is_tcp {
            *until = now + PAUSE_BEFORE_UDP;
        }
        Plan { max_len, label: None }
    }
}

#[derive(Debug)]
pub(super) struct Outbound {
    reader: TapReader,
    planner: Planner,
    /// Set if the sender filled up before the packet's end.
    unfinished: Option<Job>,
    /// The last round could not send all that it was offered.
    is_behind: bool,
    bad_offloads: u64,
}

impl Outbound {
    pub(super) fn new(tap: Arc<Tap>) -> Self {
        let planner = Planner { ethernet_until: Box::new([Duration::ZERO; _]), copies_dscp: true };
        Self {
            reader: TapReader::new(tap),
            planner,
            unfinished: None,
            is_behind: false,
            bad_offloads: 0,
        }
    }

    pub(super) fn configure(&mut self, settings: WorkerSettings) {
        self.planner.copies_dscp = settings.copies_dscp;
        self.reader.set_clamped_mtu(settings.clamped_mtu);
    }

    pub(super) fn discard_all(&mut self) {
        self.unfinished = None;
        self.reader.discard_all();
    }

    /// Whether frames wait here, where no descriptor tells of them.
    pub(super) fn has_waiting(&self) -> bool {
        self.unfinished.is_some() || self.reader.has_queued()
    }

    pub(super) fn can_read(&self) -> bool {
        self.reader.has_room()
    }

    pub(super) fn add_losses_to(&self, losses: &mut Losses) {
        losses.bad_offload += self.bad_offloads;
        losses.congestion += self.reader.dropped();
    }

    /// Queues what the host sends while the link takes nothing.
    pub(super) fn hold(&mut self, now: Duration) -> Result<(), Error> {
        self.reader.read_ahead(now)
    }

    /// Gives `sender` one round's frames.
    pub(super) fn send(
        &mut self,
        sender: &mut Sender,
        fast_path: &mut FastPath,
        slow_path: &mut SlowPath<'_>,
    ) -> Result<Sent, Error> {
        let (now, mut sent) = (slow_path.now.monotonic, Sent::default());
        if mem::take(&mut self.is_behind) || self.reader.has_queued() {
            self.reader.read_ahead(now)?;
        }
        while sent.frames < ROUND_FRAMES && sent.bytes < ROUND_BYTES && sender.has_room() {
            let mut job = match self.unfinished.take() {
                Some(job) => job,
                None => match self.reader.next(now)? {
                    Some(packet) => Job { packet, plan: None, next_segment: 0 },
                    None => return Ok(sent),
                },
            };
            let first = job.next_segment;
            let is_done = self.push_segments(&mut job, sender, fast_path, slow_path);
            sent.frames += (job.next_segment - first).max(1);
            sent.bytes += job.packet.bytes().len();
            sent.packets += 1;
            sent.has_datagrams |= job.plan.is_some_and(|plan| plan.label.is_some());
            match is_done {
                true => self.reader.recycle(job.packet),
                false => self.unfinished = Some(job),
            }
        }
        // Reading a small packet is most of its cost, so it is cheaper to let the TAP drop those.
        self.is_behind = sent.frames < ROUND_FRAMES || sent.is_stream();
        Ok(sent)
    }

    /// Cuts each segment straight into the sender's buffer, and seals it there. Returns whether
    /// there was room for all.
    fn push_segments(
        &mut self,
        job: &mut Job,
        sender: &mut Sender,
        fast_path: &mut FastPath,
        slow_path: &mut SlowPath<'_>,
    ) -> bool {
        let Some(whole) = Segmenter::new(job.packet.bytes()) else {
            self.bad_offloads += 1;
            return true;
        };
        let (now, frame) = (slow_path.now.monotonic, whole.frame());
        let refill = |fast_path: &mut _| slow_path.with(|engine| engine.share(fast_path, frame));
        let sealer = fast_path.sealer(now, frame, refill);
        let plan = *job
            .plan
            .get_or_insert_with(|| self.planner.plan(now, job.packet.flow, whole, sealer.as_ref()));

        // The endpoint deals with a packet that is too large for the peer.
        let fitting = whole.within(plan.max_len);
        let fits = |sealer: &Sealer<'_>| fitting.is_some() && plan.max_len <= sealer.max_len();
        let (segments, mut sealer) = (fitting.unwrap_or(whole), sealer.filter(fits));
        let label = plan.label.filter(|_| sealer.is_some());
        sealer.iter_mut().for_each(|sealer| sealer.reserve(segments.count() - job.next_segment));
        while job.next_segment < segments.count() {
            let has_room = sender.push_labelled(label, |slot| {
                let end = slot.len() - (OVERHEAD - HEADROOM);
                // A segment too long for the slot is too long for the link, and counted as that.
                let len = segments
                    .write(job.next_segment, &mut slot[HEADROOM..end])
                    .unwrap_or(slot.len());
                match &mut sealer {
                    Some(sealer) => sealer.seal(slot, len),
                    None => slow_path.with(|engine| engine.seal(slot, len)),
                }
            });
            if !has_room {
                return false;
            }
            job.next_segment += 1;
        }
        true
    }
}
