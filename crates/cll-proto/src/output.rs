//! Everything that waits for the driver to poll it.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use cll_pki::Mac;

use crate::{DropReason, Drops, Event, drops::Result, identity::Refusal, timer::Timer};

const MAX_TRANSMITS: usize = 2048;
const MAX_DELIVERIES: usize = 4096;
const MAX_EVENTS: usize = 256;
/// The least time between two saves of the state, and what each KiB of state adds to that.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);
const SAVE_INTERVAL_PER_KIB: Duration = Duration::from_millis(5);
/// The saved time and timestamps grow stale without any change that asks for a save.
pub(crate) const SAVE_REFRESH: Duration = Duration::from_secs(600);

/// Bounded queues of frames and events, and the counts of dropped frames.
pub(crate) struct Output {
    transmits: VecDeque<Vec<u8>>,
    udp_probes: VecDeque<Vec<u8>>,
    deliveries: VecDeque<Vec<u8>>,
    events: VecDeque<Event>,
    pub(crate) drops: Drops,
    /// The frames that were passed in `observe` mode, by the reason that would have dropped them.
    pub(crate) tolerated: Drops,
    pub(crate) save: SaveSchedule,
    /// The peers whose association has ended since the groups were last brought up to date.
    pub(crate) closed: BTreeSet<Mac>,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self {
            transmits: VecDeque::new(),
            udp_probes: VecDeque::new(),
            deliveries: VecDeque::new(),
            events: VecDeque::new(),
            drops: Drops::new(),
            tolerated: Drops::new(),
            save: SaveSchedule::default(),
            closed: BTreeSet::new(),
        }
    }

    /// Queues a frame for the wire.
    pub(crate) fn transmit(&mut self, frame: Vec<u8>) {
        self.transmit_copies(frame, 1);
    }

    pub(crate) fn transmit_copies(&mut self, frame: Vec<u8>, copies: usize) {
        match copies.min(MAX_TRANSMITS - self.transmits.len()) {
            0 => self.drops.add(DropReason::QueueFull, 1),
            copies => self.transmits.extend(std::iter::repeat_n(frame, copies)),
        }
    }

    pub(crate) fn transmit_udp_probe(&mut self, frame: Vec<u8>) {
        match self.udp_probes.len() {
            MAX_TRANSMITS => self.drops.add(DropReason::QueueFull, 1),
            _ => self.udp_probes.push_back(frame),
        }
    }

    pub(crate) fn next_udp_probe(&mut self) -> Option<Vec<u8>> {
        self.udp_probes.pop_front()
    }

    /// How many frames wait for the wire.
    pub(crate) fn backlog(&self) -> usize {
        self.transmits.len()
    }

    /// Queues a plain frame for the host's network stack.
    pub(crate) fn deliver(&mut self, frame: Vec<u8>) -> Result {
        if self.deliveries.len() == MAX_DELIVERIES {
            return Err(DropReason::QueueFull);
        }
        self.deliveries.push_back(frame);
        Ok(())
    }

    pub(crate) fn report(&mut self, event: Event) {
        if self.events.len() == MAX_EVENTS {
            // These make the driver store a list or the policy, so other events give way first.
            let is_kept = |old: &Event| matches!(old, Event::Revoked { .. } | Event::Policy { .. });
            let other = self.events.iter().position(|old| !is_kept(old));
            self.events.remove(other.unwrap_or(0));
        }
        self.events.push_back(event);
    }

    /// Reports a refusal, and returns its reason for the caller to count.
    pub(crate) fn refuse(&mut self, Refusal { mac, reason, detail }: Refusal) -> DropReason {
        self.report(Event::Refused { mac, reason, detail });
        reason
    }

    /// Counts a dropped frame if `result` is an error.
    pub(crate) fn count<T>(&mut self, result: Result<T>) -> Option<T> {
        result.inspect_err(|&reason| self.drops.add(reason, 1)).ok()
    }

    pub(crate) fn next_transmit(&mut self) -> Option<Vec<u8>> {
        self.transmits.pop_front()
    }

    pub(crate) fn next_delivery(&mut self) -> Option<Vec<u8>> {
        self.deliveries.pop_front()
    }

    pub(crate) fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }
}

/// When the driver is next to store the saved state.
#[derive(Debug, Default)]
pub(crate) struct SaveSchedule {
    due: Timer,
    not_before: Duration,
    /// Wakes the driver for a change. The periodic refresh waits for any other wake-up.
    wake_up: Timer,
}

impl SaveSchedule {
    pub(crate) fn request(&mut self) {
        self.due.no_later_than(self.not_before);
        self.wake_up.no_later_than(self.not_before);
    }

    /// A lease is saved at once, as far as the size of the state allows.
    pub(crate) fn request_urgently(&mut self) {
        self.not_before = self.not_before.saturating_sub(SAVE_INTERVAL);
        self.request();
    }

    pub(crate) fn take_due(&mut self, now: Duration) -> bool {
        self.due.take_due(now)
    }

    pub(crate) fn on_saved(&mut self, now: Duration, len: usize) {
        self.not_before = now + SAVE_INTERVAL + SAVE_INTERVAL_PER_KIB * (len >> 10) as u32;
        self.due.no_later_than(now + SAVE_REFRESH);
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.wake_up.deadline()
    }

    pub(crate) fn on_timeout(&mut self, now: Duration) {
        self.wake_up.take_due(now);
    }
}
