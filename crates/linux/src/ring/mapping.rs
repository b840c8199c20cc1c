use std::{io, num::NonZeroUsize, ptr::NonNull, sync::atomic::AtomicU32};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use socket2::Socket;

const ACCESS: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

/// Memory that is shared with the kernel. Its user says who owns each part.
#[derive(Debug)]
pub(super) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared `Mapping` gives only raw addresses.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn of(socket: &Socket, len: usize) -> io::Result<Self> {
        let size = NonZeroUsize::new(len).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: a new mapping, at an address that the kernel picks, overlaps nothing of ours.
        let start = unsafe { mmap(None, size, ACCESS, MapFlags::MAP_SHARED, socket, 0) }?;
        Ok(Self { start: start.cast(), len })
    }

    /// The address of `count` values of `T`, which are checked to be inside and aligned.
    pub(super) fn at<T>(&self, offset: usize, count: usize) -> *mut T {
        assert!(offset + count * size_of::<T>() <= self.len);
        assert!(offset.is_multiple_of(align_of::<T>()));
        self.start.as_ptr().wrapping_add(offset).cast()
    }

    /// # Safety
    ///
    /// Nothing may access the word other than atomically during the borrow.
    pub(super) unsafe fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `at` has checked the address, and the caller does the rest.
        unsafe { AtomicU32::from_ptr(self.at(offset, 1)) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` returned, and every borrow of it has ended.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
