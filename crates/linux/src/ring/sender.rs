use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use socket2::Socket;

use super::{
    packet_sender::PacketSender,
    xdp::{Doorbell, XdpSender},
};
use crate::{Error, error::Doing};

/// Ethernet's shortest frame. We pad to this length, since some drivers would pad with stale memory.
const MIN_FRAME_LEN: usize = 60;

/// The sending half of a [`PacketRing`](crate::PacketRing).
#[derive(Debug)]
pub struct Sender {
    pub(super) way: Way,
    is_flushing: Arc<AtomicBool>,
    is_down: bool,
}

#[derive(Debug)]
pub(super) enum Way {
    Packet(PacketSender),
    Xdp(XdpSender),
}

macro_rules! either {
    ($way:expr, $sender:ident => $call:expr) => {
        match $way {
            Way::Packet($sender) => $call,
            Way::Xdp($sender) => $call,
        }
    };
}

impl Sender {
    pub(super) fn new(way: Way) -> Self {
        Self { way, is_flushing: Arc::default(), is_down: false }
    }

    /// Whether [`push`](Self::push) has a slot to fill.
    pub fn has_room(&self) -> bool {
        either!(&self.way, sender => sender.has_room())
    }

    /// Lends a slot to `fill`, and queues the frame whose length it returns. False if none is free.
    pub fn push(&mut self, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        let fill_and_pad = |slot: &mut [u8]| {
            let len = fill(slot)?;
            let padded = len.max(MIN_FRAME_LEN);
            slot.get_mut(len..padded)?.fill(0);
            Some(padded)
        };
        either!(&mut self.way, sender => sender.push(fill_and_pad))
    }

    /// How many frames the kernel has yet to take.
    pub fn backlog(&mut self) -> usize {
        let is_flushing = self.is_flushing();
        match &mut self.way {
            Way::Packet(sender) => sender.backlog(is_flushing),
            Way::Xdp(sender) => sender.backlog(),
        }
    }

    /// Whether another thread holds a [`Flush`].
    pub fn is_flushing(&self) -> bool {
        self.is_flushing.load(Ordering::Acquire)
    }

    /// Whether the ring's descriptor is writable only when a backlog can move on.
    pub fn can_be_polled(&self) -> bool {
        matches!(self.way, Way::Packet(_)) && !self.is_down && !self.is_flushing()
    }

    /// Whether the interface's queue holds more than some 16 full frames of ours.
    pub fn has_long_queue(&self) -> bool {
        either!(&self.way, sender => sender.has_long_queue())
    }

    /// Whether the last [`flush`](Self::flush) found the interface down.
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Sends the queued frames, as far as the interface takes them. While another thread holds a
    /// [`Flush`], that thread sends them.
    pub fn flush(&mut self) -> Result<(), Error> {
        if self.is_flushing() || self.backlog() == 0 {
            self.is_down = false;
            return Ok(());
        }
        let sent: io::Result<()> = either!(&mut self.way, sender => sender.flush());
        self.backlog();
        let errno = sent.as_ref().err().and_then(io::Error::raw_os_error);
        self.is_down = errno == Some(libc::ENETDOWN);
        match errno {
            Some(libc::EAGAIN | libc::EINTR | libc::ENOBUFS | libc::ENETDOWN) => Ok(()),
            _ => sent.doing("send on the raw interface"),
        }
    }

    /// A way for another thread to send the queued frames, while this one queues more.
    ///
    /// `None` if another thread holds a [`Flush`] already.
    pub fn flush_later(&mut self) -> Option<Flush> {
        let bell = match &self.way {
            Way::Packet(sender) => Bell::Packet(Arc::clone(&sender.socket)),
            Way::Xdp(sender) => Bell::Xdp(Arc::clone(&sender.doorbell)),
        };
        let is_first = !self.is_flushing.swap(true, Ordering::AcqRel);
        is_first.then(|| Flush { bell, is_flushing: Arc::clone(&self.is_flushing) })
    }

    /// The frames that the interface refused since the last call.
    pub fn take_refusals(&mut self) -> u32 {
        either!(&mut self.way, sender => sender.take_refusals())
    }
}

/// See [`Sender::flush_later`].
#[derive(Debug)]
pub struct Flush {
    bell: Bell,
    is_flushing: Arc<AtomicBool>,
}

#[derive(Debug)]
enum Bell {
    Packet(Arc<Socket>),
    Xdp(Arc<Doorbell>),
}

impl Flush {
    /// Sends until no frame is left, or the kernel refuses one. [`Sender::flush`] then tells why.
    pub fn run(self) {
        match &self.bell {
            Bell::Packet(socket) => _ = socket.send_with_flags(&[], libc::MSG_DONTWAIT),
            Bell::Xdp(doorbell) => _ = doorbell.ring(usize::MAX),
        }
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        self.is_flushing.store(false, Ordering::Release);
    }
}
