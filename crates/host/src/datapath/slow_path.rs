//! A worker's way to the engine, for whatever its fast path cannot do.

use std::sync::Mutex;

use cll_linux::{Sender, datagram::Label};
use cll_proto::{Endpoint, Now};

use super::{engine::Engine, flow::Flow};
use crate::threads::lock;

/// It lasts for one round, and notes whether the round has needed the engine.
#[derive(Debug)]
pub(super) struct SlowPath<'a> {
    engine: &'a Mutex<Engine>,
    pub(super) now: Now,
    pub(super) was_taken: bool,
    /// How many of the endpoint's own frames were sent.
    pub(super) transmitted: usize,
}

impl<'a> SlowPath<'a> {
    pub(super) fn new(engine: &'a Mutex<Engine>, now: Now) -> Self {
        Self { engine, now, was_taken: false, transmitted: 0 }
    }

    pub(super) fn with<T>(&mut self, work: impl FnOnce(&mut Engine) -> T) -> T {
        self.was_taken = true;
        let engine = &mut *lock(self.engine);
        engine.set_time(self.now);
        work(engine)
    }
}

/// Sends the frames that the endpoint has queued, as far as there is room. Returns how many.
pub(super) fn transmit_queued(sender: &mut Sender, endpoint: &mut Endpoint) -> usize {
    let probe_label = Label { source_port: Flow::default().source_port(), dscp: 0 };
    let mut sent = 0;
    loop {
        let before = sent;
        while sender.has_room() {
            let frame = endpoint.poll_transmit().map(|frame| (None, frame));
            let probe = || endpoint.poll_udp_probe().map(|probe| (Some(probe_label), probe));
            let Some((label, frame)) = frame.or_else(probe) else { break };
            push(sender, label, &frame);
            sent += 1;
        }
        if sent == before {
            return sent;
        }
        // After an error the frames still wait, so the round's own flush gets the same error.
        let _ = sender.flush();
    }
}

pub(super) fn push(sender: &mut Sender, label: Option<Label>, frame: &[u8]) {
    sender.push_labelled(label, |slot| {
        slot.get_mut(..frame.len())?.copy_from_slice(frame);
        Some(frame.len())
    });
}
