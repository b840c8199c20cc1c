//! Sending through an `AF_XDP` socket in copy mode, which needs no BPF program and no help from the
//! driver. Its frames go straight to the driver, past tc's filters and queues and past captures.

use std::{
    io,
    os::fd::AsRawFd,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use nix::errno::Errno;
use socket2::{Domain, SockAddr, SockAddrStorage, Socket, Type};

use super::{SEND_BUFFER, mapping::Mapping, set_option_at};
use crate::Link;

/// How many frames there is memory for. Each ring has room for them all.
const CHUNKS: u32 = 256;
const MIN_CHUNK_LEN: usize = 2048;
const LONG_QUEUE: u32 = 16;
/// The most frames that the kernel sends in one call.
const BATCH: usize = 32;

#[derive(Debug)]
pub(super) struct XdpSender {
    pub(super) doorbell: Arc<Doorbell>,
    chunks: Mapping,
    chunk_len: usize,
    /// The offsets of the chunks that the kernel does not have.
    free: Vec<u64>,
    sending: Ring,
    completed: Ring,
}

impl XdpSender {
    pub(super) fn open(link: &Link) -> io::Result<Self> {
        let socket = Socket::new(Domain::from(libc::AF_XDP), Type::RAW, None)?;
        socket.set_send_buffer_size(SEND_BUFFER)?;
        // The kernel refuses a chunk that is larger than a page.
        let chunk_len = (link.mtu as usize + 14).next_power_of_two().max(MIN_CHUNK_LEN);
        let len = CHUNKS as usize * chunk_len;
        let chunks = Mapping::zeroed(len)?;
        let memory = libc::xdp_umem_reg {
            addr: chunks.at::<u8>(0, len) as u64,
            len: len as u64,
            chunk_size: chunk_len as u32,
            headroom: 0,
            flags: 0,
            tx_metadata_len: 0,
        };
        set_option_at(&socket, libc::SOL_XDP, libc::XDP_UMEM_REG, &memory)?;
        // The kernel demands a fill ring even though nothing is received.
        for ring in [libc::XDP_UMEM_FILL_RING, libc::XDP_UMEM_COMPLETION_RING, libc::XDP_TX_RING] {
            set_option_at(&socket, libc::SOL_XDP, ring, &CHUNKS)?;
        }
        let libc::xdp_mmap_offsets { tx, cr, .. } = layouts(&socket)?;
        let sending = Ring::map::<libc::xdp_desc>(&socket, libc::XDP_PGOFF_TX_RING as u64, tx)?;
        let completed = Ring::map::<u64>(&socket, libc::XDP_UMEM_PGOFF_COMPLETION_RING, cr)?;
        bind(&socket, link)?;
        Ok(Self {
            doorbell: Arc::new(Doorbell { socket, refused: AtomicU32::new(0) }),
            free: (0..len as u64).step_by(chunk_len).collect(),
            chunks,
            chunk_len,
            sending,
            completed,
        })
    }

    pub(super) fn has_room(&self) -> bool {
        !self.free.is_empty() || self.completed.len() > 0
    }

    pub(super) fn push(&mut self, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        if self.free.is_empty() {
            self.take_back_chunks();
        }
        let Some(&addr) = self.free.last() else { return false };
        let start = self.chunks.at(addr as usize, self.chunk_len);
        // SAFETY: the chunk lies inside the mapping, and the kernel leaves a free one alone.
        let chunk = unsafe { std::slice::from_raw_parts_mut(start, self.chunk_len) };
        let Some(len) = fill(chunk) else { return true };
        self.free.pop();
        let next = self.sending.producer().load(Ordering::Relaxed);
        let frame = libc::xdp_desc { addr, len: len as u32, options: 0 };
        // SAFETY: a chunk was free, so the ring is not full and the kernel is done with this entry.
        unsafe { self.sending.entry::<libc::xdp_desc>(next).write(frame) };
        self.sending.producer().store(next.wrapping_add(1), Ordering::Release);
        true
    }

    fn take_back_chunks(&mut self) {
        let (first, count) =
            (self.completed.consumer().load(Ordering::Relaxed), self.completed.len());
        for index in (0..count).map(|nth| first.wrapping_add(nth)) {
            // SAFETY: the kernel has written this entry, and leaves it until the consumer moves on.
            self.free.push(unsafe { self.completed.entry::<u64>(index).read() });
        }
        self.completed.consumer().store(first.wrapping_add(count), Ordering::Release);
    }

    pub(super) fn backlog(&self) -> usize {
        self.sending.len() as usize
    }

    pub(super) fn has_long_queue(&self) -> bool {
        self.free.len() as u32 + self.completed.len() + LONG_QUEUE < CHUNKS
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        self.doorbell.ring(self.backlog())
    }

    pub(super) fn take_refusals(&self) -> u32 {
        self.doorbell.refused.swap(0, Ordering::Relaxed)
    }
}

/// Tells the kernel that there are frames, from any thread.
#[derive(Debug)]
pub(super) struct Doorbell {
    socket: Socket,
    refused: AtomicU32,
}

impl Doorbell {
    /// `EAGAIN` ends a batch, but also means that the interface is busy. So the number of
    /// `frames` bounds the calls.
    pub(super) fn ring(&self, frames: usize) -> io::Result<()> {
        let mut batches_left = frames.min(CHUNKS as usize) / BATCH;
        for _ in 0..CHUNKS {
            let Err(error) = self.socket.send_with_flags(&[], libc::MSG_DONTWAIT) else { break };
            match error.raw_os_error() {
                Some(libc::EAGAIN) if batches_left > 0 => batches_left -= 1,
                Some(libc::EBUSY) => _ = self.refused.fetch_add(1, Ordering::Relaxed),
                _ => return Err(error),
            }
        }
        Ok(())
    }
}

/// A ring of [`CHUNKS`] entries, and the counts of those that were produced and consumed.
#[derive(Debug)]
struct Ring {
    mapping: Mapping,
    layout: libc::xdp_ring_offset,
}

impl Ring {
    fn map<T>(socket: &Socket, which: u64, layout: libc::xdp_ring_offset) -> io::Result<Self> {
        let len = layout.desc as usize + CHUNKS as usize * size_of::<T>();
        Ok(Self { mapping: Mapping::of(socket, which, len)?, layout })
    }

    fn producer(&self) -> &AtomicU32 {
        // SAFETY: both sides access the counts only atomically.
        unsafe { self.mapping.word(self.layout.producer as usize) }
    }

    fn consumer(&self) -> &AtomicU32 {
        // SAFETY: both sides access the counts only atomically.
        unsafe { self.mapping.word(self.layout.consumer as usize) }
    }

    fn len(&self) -> u32 {
        self.producer()
            .load(Ordering::Acquire)
            .wrapping_sub(self.consumer().load(Ordering::Acquire))
    }

    fn entry<T>(&self, count: u32) -> *mut T {
        self.mapping.at(self.layout.desc as usize + (count % CHUNKS) as usize * size_of::<T>(), 1)
    }
}

fn layouts(socket: &Socket) -> io::Result<libc::xdp_mmap_offsets> {
    let none = libc::xdp_ring_offset { producer: 0, consumer: 0, desc: 0, flags: 0 };
    let mut all = libc::xdp_mmap_offsets { rx: none, tx: none, fr: none, cr: none };
    let mut len = size_of_val(&all) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut all).cast());
    // SAFETY: the kernel writes at most `len` bytes to `all`, which outlives the call.
    Errno::result(unsafe {
        libc::getsockopt(fd, libc::SOL_XDP, libc::XDP_MMAP_OFFSETS, value, &mut len)
    })?;
    // Before Linux 5.4 this structure has another layout.
    (len as usize == size_of_val(&all)).then_some(all).ok_or(io::ErrorKind::Unsupported.into())
}

/// Binds to the first queue. The kernel would also accept a queue that only receives, and would then
/// send nothing.
fn bind(socket: &Socket, link: &Link) -> io::Result<()> {
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: `sockaddr_xdp` is an address type, which the storage is made for.
    let address = unsafe { storage.view_as::<libc::sockaddr_xdp>() };
    address.sxdp_family = libc::AF_XDP as u16;
    address.sxdp_flags = libc::XDP_COPY;
    address.sxdp_ifindex = link.index;
    // SAFETY: the storage holds a `sockaddr_xdp`, as its family and this length say.
    let address = unsafe { SockAddr::new(storage, size_of::<libc::sockaddr_xdp>() as u32) };
    // The kernel frees a queue only a moment after its last socket was closed.
    for _ in 0..50 {
        match socket.bind(&address) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                thread::sleep(Duration::from_millis(10));
            }
            bound => return bound,
        }
    }
    socket.bind(&address)
}
