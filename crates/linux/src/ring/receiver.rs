use std::{
    os::fd::AsRawFd,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use nix::sys::socket::{MsgFlags, recv};
use socket2::Socket;

use super::slots::{LEN_AT, MAC_AT, SNAPLEN_AT, Slots};
use crate::offload;

/// The receiving half of a [`PacketRing`](crate::PacketRing).
#[derive(Debug)]
pub struct Receiver {
    slots: Slots,
    next: usize,
    socket: Arc<Socket>,
    /// For frames that fit no slot.
    large: Box<[u8]>,
    truncated: AtomicU32,
}

impl Receiver {
    pub(super) fn new(slots: Slots, socket: Arc<Socket>) -> Self {
        Self {
            slots,
            next: 0,
            socket,
            large: vec![0; offload::MAX_LEN].into(),
            truncated: 0.into(),
        }
    }

    /// Lends the next frame to `handle` and then frees its slot. False if none is waiting.
    pub fn receive(&mut self, handle: impl FnOnce(&mut [u8])) -> bool {
        let status = self.slots.status(self.next);
        if status & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the slot is ours until its status is set below.
        let body = unsafe { self.slots.body(self.next) };
        let [len, stored] = [LEN_AT, SNAPLEN_AT]
            .map(|at| u32::from_ne_bytes(std::array::from_fn(|i| body[at + i])) as usize);
        let frame = if status & libc::TP_STATUS_COPY != 0 {
            // The first call may return the error of a link that went down, and leave the frame.
            let mut read =
                |_| recv(self.socket.as_raw_fd(), &mut self.large, MsgFlags::MSG_DONTWAIT).ok();
            (0..2).find_map(&mut read).map(|len| &mut self.large[..len])
        } else {
            let start =
                Slots::body_offset(u16::from_ne_bytes([body[MAC_AT], body[MAC_AT + 1]]).into());
            body.get_mut(start..start + stored)
        };
        match frame.filter(|frame| frame.len() == len) {
            Some(frame) => handle(frame),
            None => _ = self.truncated.fetch_add(1, Relaxed),
        }
        self.slots.set_status(self.next, libc::TP_STATUS_KERNEL);
        self.next = self.slots.after(self.next);
        true
    }

    /// The frames that fit no slot and found the socket full, since the last call.
    pub(super) fn take_truncated(&self) -> u32 {
        self.truncated.swap(0, Relaxed)
    }
}
