//! Sending through the packet socket's ring, and so through the interface's filters and queue.

use std::{io, os::fd::AsRawFd, sync::Arc};

use socket2::Socket;

use super::slots::{LEN_AT, SEND_DATA_AT, Slots};
use crate::offload::{HEADER_LEN, Header};

/// The kernel charges 2304 bytes for a full frame.
const LONG_QUEUE: libc::c_int = 16 * 2304;
const FRAME_AT: usize = SEND_DATA_AT + HEADER_LEN;

#[derive(Debug)]
pub(super) struct PacketSender {
    slots: Slots,
    pub(super) socket: Arc<Socket>,
    next: usize,
    /// How many slots before `next` the kernel had yet to take, when we last looked.
    unsent: usize,
    refused: u32,
}

impl PacketSender {
    pub(super) fn new(slots: Slots, socket: Arc<Socket>) -> Self {
        Self { slots, socket, next: 0, unsent: 0, refused: 0 }
    }

    pub(super) fn has_room(&self) -> bool {
        let busy = libc::TP_STATUS_SEND_REQUEST | libc::TP_STATUS_SENDING;
        self.unsent < self.slots.len() && self.slots.status(self.next) & busy == 0
    }

    pub(super) fn push(&mut self, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        if !self.has_room() {
            return false;
        }
        // SAFETY: the kernel leaves a slot that is free and not unsent alone until its status is set below.
        let body = unsafe { self.slots.body(self.next) };
        let (head, frame) = body.split_at_mut(FRAME_AT);
        let Some(len) = fill(frame) else { return true };
        // Calling the whole frame a header makes the kernel copy it once, up front, which costs
        // less than pinning the ring's pages.
        let header = Header { header_len: len as u16, ..Header::default() };
        head[SEND_DATA_AT..].copy_from_slice(&header.emit());
        head[LEN_AT..][..4].copy_from_slice(&((HEADER_LEN + len) as u32).to_ne_bytes());
        self.slots.set_status(self.next, libc::TP_STATUS_SEND_REQUEST);
        self.next = self.slots.after(self.next);
        self.unsent += 1;
        true
    }

    /// A frame that the interface refuses looks sent for a moment, and then waits again. So while
    /// another thread `is_sending`, a frame has gone only once the kernel has begun on the next.
    pub(super) fn backlog(&mut self, is_sending: bool) -> usize {
        let ahead = usize::from(is_sending);
        while self.unsent > ahead {
            let witness = (self.oldest() + ahead) % self.slots.len();
            if self.slots.status(witness) == libc::TP_STATUS_SEND_REQUEST {
                break;
            }
            self.unsent -= 1;
        }
        self.unsent
    }

    pub(super) fn has_long_queue(&self) -> bool {
        let mut charged: libc::c_int = 0;
        // SAFETY: SIOCOUTQ writes one `int`, which outlives the call.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut charged) };
        charged > LONG_QUEUE
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        // Each round but the last gives up on one frame.
        for _ in 0..self.unsent {
            match self.socket.send_with_flags(&[], libc::MSG_DONTWAIT) {
                Err(error)
                    if error.raw_os_error() == Some(libc::ENOBUFS) && self.backlog(false) > 0 =>
                {
                    self.abandon_oldest();
                }
                sent => return sent.map(drop),
            }
        }
        Ok(())
    }

    pub(super) fn take_refusals(&mut self) -> u32 {
        std::mem::take(&mut self.refused)
    }

    fn oldest(&self) -> usize {
        (self.next + self.slots.len() - self.unsent) % self.slots.len()
    }

    /// The kernel would retry a refused frame for ever, but under `PACKET_LOSS` it skips a
    /// malformed one. So this sets the frame's length to zero.
    fn abandon_oldest(&mut self) {
        self.slots.clear_len(self.oldest());
        self.refused = self.refused.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::super::sender::Way;
    use crate::{PacketRing, sandbox::Namespace};

    #[test]
    fn a_slot_that_another_thread_may_yet_be_refused_is_neither_lent_nor_forgotten() {
        let open = || PacketRing::open(&crate::Netlink::open()?.link("lo")?, 0x88b5);
        let mut sender = Namespace::new().unwrap().run(open).unwrap().unwrap().sender;
        let slots = (0..10_000).take_while(|_| sender.push(|_| Some(60))).count();
        let flush = sender.flush_later().unwrap();
        assert!(sender.flush_later().is_none());
        let look_sent = |sender: &mut crate::Sender, index| match &mut sender.way {
            Way::Packet(sender) => sender.slots.set_status(index, libc::TP_STATUS_AVAILABLE),
            Way::Xdp(_) => unreachable!(),
        };

        look_sent(&mut sender, 0);
        assert_eq!((sender.backlog(), sender.has_room()), (slots, false));
        look_sent(&mut sender, 1);
        assert_eq!((sender.backlog(), sender.has_room()), (slots - 1, true));
        drop(flush);
        assert_eq!(sender.backlog(), slots - 2);
    }
}
