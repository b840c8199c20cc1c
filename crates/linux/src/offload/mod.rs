//! What a NIC's offloads do, in user space: a [`Segmenter`] cuts the kernel's 64 KB frames to fit
//! the wire, and a [`Coalescer`] joins them again. The kernel then runs its stack once for dozens
//! of frames.

pub(crate) mod checksum;
mod coalesce;
mod layout;
mod mss;
mod segment;
#[cfg(test)]
mod tests;

pub use self::{coalesce::Coalescer, mss::clamp_mss, segment::Segmenter};

/// The length of the virtio header before each frame of a [`Tap`](crate::Tap).
pub const HEADER_LEN: usize = 10;

/// The longest header and frame that a [`Tap`](crate::Tap) hands over.
pub const MAX_LEN: usize = HEADER_LEN + 65_536 + 32;

/// Which protocols a TAP passes in frames larger than its MTU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offloads {
    /// None.
    None,
    /// TCP.
    Tcp,
    /// TCP and UDP.
    TcpAndUdp,
}

pub(crate) const NEEDS_CHECKSUM: u8 = 1;
const DATA_VALID: u8 = 2;
const GSO_NONE: u8 = 0;
const GSO_TCP_V4: u8 = 1;
const GSO_TCP_V6: u8 = 4;
pub(crate) const GSO_UDP: u8 = 5;
/// Added to a TCP type if the frame has CWR set, which is meant for its first segment only.
const GSO_ECN: u8 = 0x80;

/// `struct virtio_net_hdr`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) flags: u8,
    pub(crate) gso_type: u8,
    pub(crate) header_len: u16,
    pub(crate) segment_len: u16,
    pub(crate) checksum_start: u16,
    pub(crate) checksum_offset: u16,
}

impl Header {
    fn parse(bytes: &[u8; HEADER_LEN]) -> Self {
        let word = |at: usize| u16::from_ne_bytes([bytes[at], bytes[at + 1]]);
        Self {
            flags: bytes[0],
            gso_type: bytes[1],
            header_len: word(2),
            segment_len: word(4),
            checksum_start: word(6),
            checksum_offset: word(8),
        }
    }

    pub(crate) fn emit(self) -> [u8; HEADER_LEN] {
        let words = [self.header_len, self.segment_len, self.checksum_start, self.checksum_offset];
        let [[a, b], [c, d], [e, f], [g, h]] = words.map(u16::to_ne_bytes);
        [self.flags, self.gso_type, a, b, c, d, e, f, g, h]
    }
}

/// Whether the frame behind this virtio header has its checksum, and not just the start of it.
#[doc(hidden)] // no part of the API
pub fn has_checksum(read: &[u8]) -> bool {
    read.first().is_some_and(|flags| flags & NEEDS_CHECKSUM == 0)
}
