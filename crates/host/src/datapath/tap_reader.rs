//! Takes the host's frames from one queue of the TAP: straight while they can be sent as fast as
//! they come, and otherwise through the fair queue.

use std::{io::ErrorKind, mem, sync::Arc, time::Duration};

use cll_linux::{Tap, offload};

use super::{
    fair_queue::FairQueue,
    flow::{Classifier, Flow},
    sizes,
};
use crate::error::{Error, fail};

const READ_AHEAD: usize = 64;
const MAX_SPARE_BUFFERS: usize = 8;
/// What a queued frame takes besides its bytes.
const ENTRY_OVERHEAD: usize = 96;
/// The TAP's queue holds 1000 frames by default, and its qdisc as many again.
const MAX_DISCARDED: usize = 16_384;

/// A virtio header and a frame.
#[derive(Debug)]
pub(super) struct Packet {
    buffer: Box<[u8]>,
    len: usize,
    pub(super) flow: Flow,
}

impl Packet {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

#[derive(Debug)]
pub(super) struct TapReader {
    tap: Arc<Tap>,
    classifier: Classifier,
    queue: FairQueue<Packet>,
    spare: Vec<Box<[u8]>>,
    clamped_mtu: Option<u16>,
}

impl TapReader {
    pub(super) fn new(tap: Arc<Tap>) -> Self {
        let queue = FairQueue::new(sizes::queue_bytes());
        Self { tap, classifier: Classifier::default(), queue, spare: Vec::new(), clamped_mtu: None }
    }

    pub(super) fn set_clamped_mtu(&mut self, mtu: Option<u16>) {
        self.clamped_mtu = mtu;
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        !self.queue.is_full()
    }

    /// How many packets the fair queue has dropped.
    pub(super) fn dropped(&self) -> u64 {
        self.queue.dropped()
    }

    /// The packet whose turn it is.
    pub(super) fn next(&mut self, now: Duration) -> Result<Option<Packet>, Error> {
        self.queue.pop(now).map_or_else(|| self.read(), |packet| Ok(Some(packet)))
    }

    /// Moves waiting packets from the TAP into the fair queue.
    pub(super) fn read_ahead(&mut self, now: Duration) -> Result<(), Error> {
        for _ in 0..READ_AHEAD {
            let packet = if self.queue.make_room(now) { self.read()? } else { None };
            let Some(mut packet) = packet else { break };
            if packet.len < offload::MAX_LEN * 3 / 4 {
                let copy = packet.bytes().into();
                self.keep(mem::replace(&mut packet.buffer, copy));
            }
            let (hash, bytes) = (packet.flow.hash, packet.buffer.len() + ENTRY_OVERHEAD);
            self.queue.push(now, hash, packet, bytes);
        }
        Ok(())
    }

    pub(super) fn recycle(&mut self, packet: Packet) {
        self.keep(packet.buffer);
    }

    fn keep(&mut self, buffer: Box<[u8]>) {
        if buffer.len() == offload::MAX_LEN && self.spare.len() < MAX_SPARE_BUFFERS {
            self.spare.push(buffer);
        }
    }

    pub(super) fn discard_all(&mut self) {
        self.queue.clear();
        for _ in 0..MAX_DISCARDED {
            let Ok(Some(packet)) = self.read() else { break };
            self.recycle(packet);
        }
    }

    fn read(&mut self) -> Result<Option<Packet>, Error> {
        let mut buffer = self.spare.pop().unwrap_or_else(|| vec![0; offload::MAX_LEN].into());
        let len = match self.tap.read(&mut buffer) {
            Ok(Some(len)) => len,
            Ok(None) => {
                self.keep(buffer);
                return Ok(None);
            }
            // The kernel had a frame that a virtio header cannot describe, and dropped it.
            Err(error) if error.kind() == ErrorKind::InvalidInput => 0,
            Err(error) => fail!("cannot read from the TAP: {error}; was it deleted?"),
        };
        let has_checksum = offload::has_checksum(&buffer);
        let frame = buffer.get_mut(offload::HEADER_LEN..len).unwrap_or_default();
        if let Some(clamped) =
            self.clamped_mtu.and_then(|mtu| offload::clamp_mss(frame, mtu, has_checksum))
        {
            frame.copy_from_slice(&clamped);
        }
        let flow = self.classifier.classify(frame);
        Ok(Some(Packet { buffer, len, flow }))
    }
}
