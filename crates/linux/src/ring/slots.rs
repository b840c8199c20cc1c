//! A packet socket's slots, and the status word that says who owns each.

use std::{
    io,
    sync::atomic::{AtomicU32, Ordering},
};

use socket2::Socket;

use super::mapping::Mapping;

/// Offsets count from the end of the status word, which starts a `tpacket2_hdr`.
const STATUS_LEN: usize = size_of::<u32>();
pub(super) const LEN_AT: usize = std::mem::offset_of!(libc::tpacket2_hdr, tp_len) - STATUS_LEN;
pub(super) const SNAPLEN_AT: usize =
    std::mem::offset_of!(libc::tpacket2_hdr, tp_snaplen) - STATUS_LEN;
pub(super) const MAC_AT: usize = std::mem::offset_of!(libc::tpacket2_hdr, tp_mac) - STATUS_LEN;

/// Room for the kernel's headers and the Ethernet header.
const SLOT_OVERHEAD: usize = 128;
const BLOCK_LEN: usize = 128 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) struct Geometry {
    slot_len: usize,
    per_block: usize,
    blocks: usize,
}

impl Geometry {
    pub(super) fn new(mtu: usize, bytes: usize) -> Self {
        let slot_len = (mtu.min(usize::from(u16::MAX)) + SLOT_OVERHEAD).next_multiple_of(64);
        Self { slot_len, per_block: BLOCK_LEN / slot_len, blocks: (bytes / BLOCK_LEN).max(1) }
    }

    pub(super) fn request(self) -> libc::tpacket_req {
        libc::tpacket_req {
            tp_block_size: BLOCK_LEN as u32,
            tp_block_nr: self.blocks as u32,
            tp_frame_size: self.slot_len as u32,
            tp_frame_nr: (self.per_block * self.blocks) as u32,
        }
    }

    fn bytes(self) -> usize {
        self.blocks * BLOCK_LEN
    }
}

/// One ring of slots.
#[derive(Debug)]
pub(super) struct Slots {
    mapping: Mapping,
    offsets: Box<[usize]>,
    slot_len: usize,
}

impl Slots {
    pub(super) fn map(socket: &Socket, geometry: Geometry) -> io::Result<Self> {
        let Geometry { slot_len, per_block, blocks } = geometry;
        let offset = |slot| slot / per_block * BLOCK_LEN + slot % per_block * slot_len;
        let offsets = (0..per_block * blocks).map(offset).collect();
        Ok(Self { mapping: Mapping::of(socket, geometry.bytes())?, offsets, slot_len })
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len()
    }

    pub(super) fn after(&self, index: usize) -> usize {
        if index + 1 == self.len() { 0 } else { index + 1 }
    }

    fn status_word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: both sides access a slot's first word only atomically.
        unsafe { self.mapping.word(self.offsets[index]) }
    }

    pub(super) fn status(&self, index: usize) -> u32 {
        self.status_word(index).load(Ordering::Acquire)
    }

    /// Takes `&mut self` so that no borrow of the slot's body outlives a change of owner.
    pub(super) fn set_status(&mut self, index: usize, status: u32) {
        self.status_word(index).store(status, Ordering::Release);
    }

    /// Everything of the slot after its status word.
    ///
    /// # Safety
    ///
    /// The status must say that the kernel will not touch the slot during the borrow.
    pub(super) unsafe fn body(&mut self, index: usize) -> &mut [u8] {
        let len = self.slot_len - STATUS_LEN;
        let start = self.mapping.at(self.offsets[index] + STATUS_LEN, len);
        // SAFETY: the range lies inside the mapping; the caller excludes the kernel, and
        // `&mut self` every other borrow.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }

    /// Turns an offset from the start of a slot into one within its body.
    pub(super) fn body_offset(from_start: usize) -> usize {
        from_start.saturating_sub(STATUS_LEN)
    }
}
