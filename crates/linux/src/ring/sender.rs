//! Sending batches of frames through the interface's filters and queue.

use std::{
    collections::VecDeque,
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use socket2::Socket;

use super::{RingOptions, batch::Batch, send_window::SendWindow};
use crate::{
    Error, Link,
    bpf::{Program, REJECT},
    datagram::Label,
    error::Doing,
    netlink::MARK,
    packet_socket::{self, set_option},
    since_boot,
};

/// Ethernet's shortest frame. We pad to this length, since some drivers would pad with stale memory.
const MIN_FRAME_LEN: usize = 60;
/// A slot holds this much more than the MTU.
const SLOT_SLACK: usize = 96;
/// One batch is being filled, one is being sent, and one waits between the two.
const BATCHES: usize = 3;
/// The kernel charges 2304 bytes for a full frame.
const LONG_QUEUE: libc::c_int = 16 * 2304;

/// The sending half of a [`PacketRing`](crate::PacketRing).
#[derive(Debug)]
pub struct Sender {
    filling: Batch,
    shared: Arc<Shared>,
    /// Copies of what `shared` holds, so that a frame takes no lock.
    window: usize,
    may_join: bool,

    obstacle: Option<i32>,
}

/// What the sender shares with the thread that holds its [`Flush`].
#[derive(Debug)]
struct Shared {
    socket: Socket,
    interface: u32,
    udp_port: u16,
    /// Set if the socket is marked for the sake of datagrams, so that the guard lets anything out.
    /// Frames of any other EtherType are then refused as they leave, unless they are to pass the guard.
    ethertype: Option<[u8; 2]>,
    passes_guard: AtomicBool,
    is_flushing: AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Debug)]
struct Queue {
    ready: VecDeque<Batch>,
    spare: Vec<Batch>,
    /// In `ready`, and in the batch that is being sent.
    frames: usize,
    refused: u32,
    /// The interface's queue was seen to hold none of our frames, and none has been sent since.
    is_drained: bool,
    window: SendWindow,
    /// Packet sockets take joined datagrams since Linux 6.2.
    may_join: bool,
}

impl Sender {
    pub(super) fn open(link: &Link, options: RingOptions) -> io::Result<Self> {
        let (socket, window) = (packet_socket::unbound()?, SendWindow::new());
        socket.set_send_buffer_size(window.bytes())?;
        set_option(&socket, libc::PACKET_VNET_HDR, &1)?;
        if options.udp_port.is_some() {
            socket.set_mark(MARK)?;
            // An interface counts a frame as dropped unless some socket is bound to its EtherType.
            socket.attach_filter(&Program::default().otherwise(REJECT).for_socket())?;
            packet_socket::bind(&socket, link, options.ethertype)?;
        }
        let batch = || Batch::new(link.mtu.min(u16::MAX.into()) as usize + SLOT_SLACK);
        let (bytes, spare) = (window.bytes(), (1..BATCHES).map(|_| batch()).collect());
        let queue = Queue {
            ready: VecDeque::new(),
            spare,
            frames: 0,
            refused: 0,
            is_drained: false,
            window,
            may_join: true,
        };
        let shared = Shared {
            socket,
            interface: link.index,
            udp_port: options.udp_port.unwrap_or_default(),
            ethertype: options.udp_port.map(|_| options.ethertype.to_be_bytes()),
            passes_guard: false.into(),
            is_flushing: false.into(),
            queue: queue.into(),
        };
        Ok(Self {
            filling: batch(),
            shared: shared.into(),
            window: bytes,
            may_join: true,

            obstacle: None,
        })
    }

    pub(super) fn set_passing_guard(&self, passes: bool) -> io::Result<()> {
        self.shared.passes_guard.store(passes, Ordering::Relaxed);
        match self.shared.ethertype {
            Some(_) => Ok(()),
            None => self.shared.socket.set_mark(if passes { MARK } else { 0 }),
        }
    }

    pub(super) fn clear_error(&self) {
        let _ = self.shared.socket.take_error();
    }

    /// Whether [`push`](Self::push) has a slot to fill.
    pub fn has_room(&self) -> bool {
        self.filling.has_room(self.window / 2)
    }

    /// Lends a slot to `fill`, and queues the frame whose length it returns. False if none is free.
    pub fn push(&mut self, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        self.push_labelled(None, fill)
    }

    /// The same, but with a label the frame leaves in a [`datagram`](crate::datagram).
    #[doc(hidden)] // no part of the API
    pub fn push_labelled(
        &mut self,
        label: Option<Label>,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> bool {
        if !self.has_room() {
            return false;
        }
        let slot = self.filling.slot();
        let Some(len) = fill(slot) else { return true };
        let padded = len.max(if label.is_some() { 14 } else { MIN_FRAME_LEN });
        let Some(padding) = slot.get_mut(len..padded) else { return true };
        padding.fill(0);
        self.filling.commit(padded, label, self.may_join);
        true
    }

    /// How many frames the kernel has yet to take.
    pub fn backlog(&mut self) -> usize {
        self.filling.frames() + self.shared.queue().frames
    }

    /// Whether another thread holds a [`Flush`].
    pub fn is_flushing(&self) -> bool {
        self.shared.is_flushing.load(Ordering::Acquire)
    }

    /// Always false: the ring's descriptor says nothing about the backlog.
    #[deprecated = "if `is_blocked`, wait until the sender's own descriptor is writable"]
    pub fn can_be_polled(&self) -> bool {
        false
    }

    /// Whether the backlog can move on once this sender's descriptor is writable.
    pub fn is_blocked(&self) -> bool {
        self.obstacle == Some(libc::EAGAIN) && !self.is_flushing()
    }

    /// Whether the interface's queue holds more than some 16 full frames of ours.
    pub fn has_long_queue(&self) -> bool {
        self.shared.queued_bytes() > LONG_QUEUE
    }

    /// Whether the last [`flush`](Self::flush) found the interface down.
    pub fn is_down(&self) -> bool {
        self.obstacle == Some(libc::ENETDOWN)
    }

    /// Sends the queued frames, as far as the interface takes them. While another thread holds a
    /// [`Flush`], that thread sends them.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.obstacle = None;
        self.submit();
        if self.is_flushing() {
            return Ok(());
        }
        let sent = self.shared.drain().and_then(|()| {
            self.submit(); // there may have been no spare batch before
            self.shared.drain()
        });
        self.obstacle = sent.as_ref().err().and_then(io::Error::raw_os_error);
        match self.obstacle {
            Some(libc::EAGAIN | libc::EINTR | libc::ENOBUFS | libc::ENETDOWN) => Ok(()),
            _ => sent.doing("send on the raw interface"),
        }
    }

    /// A way for another thread to send the queued frames, while this one queues more.
    ///
    /// `None` if another thread holds a [`Flush`] already.
    pub fn flush_later(&mut self) -> Option<Flush> {
        self.submit();
        let is_first = !self.shared.is_flushing.swap(true, Ordering::AcqRel);
        is_first.then(|| Flush(Arc::clone(&self.shared)))
    }

    /// Closes the batch that is being filled, if there is a spare one.
    fn submit(&mut self) {
        if self.filling.frames() == 0 {
            return;
        }
        let mut queue = self.shared.queue();
        if let Some(spare) = queue.spare.pop() {
            queue.frames += self.filling.frames();
            queue.ready.push_back(mem::replace(&mut self.filling, spare));
        }
        queue.window.update(since_boot());
        self.may_join = queue.may_join;
        if mem::replace(&mut self.window, queue.window.bytes()) != self.window {
            let _ = self.shared.socket.set_send_buffer_size(self.window);
        }
    }

    /// The frames that the interface refused since the last call.
    pub fn take_refusals(&mut self) -> u32 {
        mem::take(&mut self.shared.queue().refused)
    }
}

impl AsFd for Sender {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.socket.as_fd()
    }
}

impl Queue {
    fn refuse(&mut self, frames: usize) {
        self.refused = self.refused.saturating_add(frames as u32);
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the kernel charges for our frames that have not left the interface yet.
    fn queued_bytes(&self) -> libc::c_int {
        let mut charged: libc::c_int = 0;
        // SAFETY: SIOCOUTQ writes one `int`, which outlives the call.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut charged) };
        charged
    }

    /// Sends the ready batches. An error says why some are left.
    fn drain(&self) -> io::Result<()> {
        let mut queue = self.queue();
        while let Some(mut batch) = queue.ready.pop_front() {
            if let Some(own) = self.ethertype.filter(|_| !self.passes_guard.load(Ordering::Relaxed))
            {
                let removed = batch.keep_only(own);
                queue.frames -= removed;
                queue.refuse(removed);
            }
            drop(queue);
            let sent = batch.send(&self.socket, self.interface, self.udp_port);
            queue = self.queue();
            let outcome = self.settle(&mut queue, &mut batch, sent);
            match batch.frames() {
                0 => queue.spare.push(batch),
                _ => queue.ready.push_front(batch),
            }
            outcome?;
        }
        Ok(())
    }

    /// Acts on the result of one call to send.
    fn settle(
        &self,
        queue: &mut Queue,
        batch: &mut Batch,
        sent: io::Result<usize>,
    ) -> io::Result<()> {
        let error = match sent {
            Ok(messages) => {
                let (frames, bytes) = batch.advance(messages);
                queue.frames -= frames;
                queue.is_drained = false;
                queue.window.on_sent(bytes);
                return Ok(());
            }
            Err(error) => error,
        };
        match error.raw_os_error().unwrap_or_default() {
            libc::EINVAL if batch.starts_joined() => {
                queue.may_join = false;
                batch.split();
            }
            libc::EAGAIN => {
                queue.window.on_blocked();
                return Err(error);
            }
            // The queue will have room once our earlier frames have left it.
            libc::ENOBUFS if self.queued_bytes() > 0 => {
                queue.window.on_overflow();
                return Err(error);
            }
            // They may have left since the refusal, so only a second one shows that there is no room.
            libc::ENOBUFS if !queue.is_drained => queue.is_drained = true,
            libc::ENOBUFS | libc::EINVAL | libc::EMSGSIZE | libc::ENOMEM => {
                let (frames, _) = batch.advance(1);
                queue.frames -= frames;
                queue.refuse(frames);
            }
            _ => return Err(error),
        }
        Ok(())
    }
}

/// See [`Sender::flush_later`].
#[derive(Debug)]
pub struct Flush(Arc<Shared>);

impl Flush {
    /// Sends until no frame is left, or the kernel refuses one. [`Sender::flush`] then tells why.
    pub fn run(self) {
        let _ = self.0.drain();
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        self.0.is_flushing.store(false, Ordering::Release);
    }
}
