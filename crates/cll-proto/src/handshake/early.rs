//! Frames that have overtaken the message which gives their keys: an ML-KEM key ahead of the
//! verified reply, or sealed frames ahead of the ML-KEM ciphertext.

use std::{collections::VecDeque, time::Duration};

use cll_pki::Mac;

use crate::{DropReason, context::Context, timer::HANDSHAKE_TIMEOUT};

/// Anyone can forge such frames. A genuine frame that gives way is as good as lost on the wire.
const MAX_FRAMES: usize = 256;
const MAX_BYTES: usize = 512 << 10;

struct Held {
    /// The frame's source and key id.
    keys: (Mac, u32),
    frame: Vec<u8>,
    arrived_at: Duration,
}

#[derive(Default)]
pub(super) struct EarlyFrames {
    held: VecDeque<Held>,
    bytes: usize,
}

impl EarlyFrames {
    pub(super) fn hold(&mut self, cx: &mut Context, keys: (Mac, u32), frame: &[u8]) {
        // Redundant sends bring many copies of a frame.
        if self.held.iter().any(|held| held.keys == keys && held.frame == frame) {
            return cx.out.drops.add(DropReason::Replay, 1);
        }
        self.held.push_back(Held { keys, frame: frame.to_vec(), arrived_at: cx.now() });
        self.bytes += frame.len();
        while let is_full = (self.held.len() > MAX_FRAMES || self.bytes > MAX_BYTES)
            && let Some(old) = self
                .held
                .pop_front_if(|old| is_full || cx.now() >= old.arrived_at + HANDSHAKE_TIMEOUT)
        {
            self.bytes -= old.frame.len();
            cx.out.drops.add(DropReason::UnknownKeys, 1);
        }
    }

    /// The frames that wait for these keys, in the order of their arrival.
    pub(super) fn take(&mut self, keys: (Mac, u32)) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        self.held.retain_mut(|held| {
            frames.extend((held.keys == keys).then(|| std::mem::take(&mut held.frame)));
            held.keys != keys
        });
        self.bytes -= frames.iter().map(Vec::len).sum::<usize>();
        frames
    }
}
