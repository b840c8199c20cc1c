use super::{
    DATA_VALID, GSO_ECN, GSO_NONE, GSO_TCP_V4, GSO_TCP_V6, GSO_UDP, HEADER_LEN, Header,
    NEEDS_CHECKSUM, checksum,
    layout::{self, ACK, CWR, FIN, IPV4_ID, Layout, PSH, TCP_FLAGS, TCP_SEQUENCE, Transport},
};

/// Turns what one read of a TAP or a [`PlainSocket`](crate::PlainSocket) gave into finished frames.
#[derive(Debug, Clone, Copy)]
pub struct Segmenter<'a> {
    header: Header,
    frame: &'a [u8],
    /// Set if the frame must be cut.
    layout: Option<Layout>,
}

impl<'a> Segmenter<'a> {
    /// Takes a virtio header and its frame. `None` if they do not agree, or if the frame was
    /// joined from those of a tunnel.
    pub fn new(read: &'a [u8]) -> Option<Self> {
        let (header, frame) = read.split_first_chunk::<HEADER_LEN>()?;
        let header = Header::parse(header);
        let start = usize::from(header.checksum_start);
        let checksum_at = start + usize::from(header.checksum_offset);
        let needs_checksum = header.flags & NEEDS_CHECKSUM != 0;
        // A guest chooses this position, and must not reach the addresses that have been checked.
        let headers_len = if frame.get(12..14) == Some(&[0x86, 0xdd]) { 14 + 40 } else { 14 + 20 };
        if needs_checksum && (start < headers_len || checksum_at + 2 > frame.len()) {
            return None;
        }
        let transport = match (header.gso_type & !GSO_ECN, header.gso_type & GSO_ECN != 0) {
            (GSO_NONE, false) => return Some(Self { header, frame, layout: None }),
            _ if header.segment_len == 0 => return None,
            (GSO_TCP_V4 | GSO_TCP_V6, _) => Transport::Tcp,
            (GSO_UDP, false) => Transport::Udp,
            _ => return None,
        };
        let layout = Layout::new(frame, transport)?;
        let agrees = if needs_checksum {
            (start, checksum_at) == (layout.transport_at, layout.checksum_at())
        } else {
            // A NIC joined this frame (LRO). New checksums would hide damage unless the NIC has
            // checked the old ones. With no offset to go by, a UDP header might be a tunnel's.
            header.flags & DATA_VALID != 0 && transport == Transport::Tcp
        };
        agrees.then_some(Self { header, frame, layout: Some(layout) })
    }

    /// The frame as it was read, whose headers each of its segments repeats.
    #[doc(hidden)] // no part of the API
    pub fn frame(&self) -> &'a [u8] {
        self.frame
    }

    /// The same data in frames of at most `max_len` bytes. Only TCP can be cut smaller, so this is
    /// `None` for anything else that is too long.
    #[doc(hidden)] // no part of the API
    pub fn within(mut self, max_len: usize) -> Option<Self> {
        let segment_len = usize::from(self.header.segment_len);
        let longest = self.layout.map_or(usize::MAX, |layout| layout.payload_at + segment_len);
        if longest.min(self.frame.len()) <= max_len {
            return Some(self);
        }
        let layout = self.layout.or_else(|| self.lone_tcp_segment())?;
        let room = max_len.checked_sub(layout.payload_at)?;
        (self.layout, self.header.segment_len) = (Some(layout), room.try_into().ok()?);
        (layout.transport == Transport::Tcp && room > 0).then_some(self)
    }

    /// The layout of a single TCP segment, if cutting it changes nothing for its receiver. A
    /// signature, for one, would no longer hold.
    fn lone_tcp_segment(&self) -> Option<Layout> {
        const TIMESTAMPS: [u8; 4] = [1, 1, 8, 10];
        let layout = Layout::new(self.frame, Transport::Tcp)?;
        let (ip, tcp) = (&self.frame[layout.ip_at..], &self.frame[layout.transport_at..]);
        let is_whole = match (layout.is_ipv6, ip.len() - tcp.len()) {
            (true, 40) => usize::from(layout::word(ip, 4)) == tcp.len(),
            (false, 20) => {
                usize::from(layout::word(ip, 2)) == ip.len() && layout::word(ip, 6) & 0x3fff == 0
            }
            _ => false,
        };
        let options = &self.frame[layout.transport_at + 20..layout.payload_at];
        let is_ordinary = tcp[TCP_FLAGS] & !(PSH | FIN) == ACK
            && (options.is_empty() || options.len() == 12 && options.starts_with(&TIMESTAMPS));
        // New checksums must not hide damage.
        let is_intact = || match self.header.flags & NEEDS_CHECKSUM {
            0 => {
                checksum::add([layout.flow_sum(self.frame), tcp.len() as u16, checksum::sum(tcp)])
                    == 0xffff
            }
            _ => usize::from(self.header.checksum_start) == layout.transport_at,
        };
        (is_whole && is_ordinary && is_intact()).then_some(layout)
    }

    /// How many frames there are: at least one.
    pub fn count(&self) -> usize {
        let payload_len = self.layout.map_or(0, |layout| self.frame.len() - layout.payload_at);
        payload_len.div_ceil(usize::from(self.header.segment_len).max(1)).max(1)
    }

    /// Writes frame number `index` to `out` and returns its length. `None` if it does not fit.
    pub fn write(&self, index: usize, out: &mut [u8]) -> Option<usize> {
        if let Some(layout) = &self.layout {
            let out = self.cut(layout, index, out)?;
            finish_checksum(&mut out[layout.transport_at..], layout.transport.checksum_offset())?;
            return Some(out.len());
        }
        let out = out.get_mut(..self.frame.len())?;
        out.copy_from_slice(self.frame);
        if self.header.flags & NEEDS_CHECKSUM != 0 {
            let (start, offset) = (self.header.checksum_start, self.header.checksum_offset);
            finish_checksum(&mut out[start.into()..], offset.into())?;
        }
        Some(out.len())
    }

    fn cut<'o>(&self, layout: &Layout, index: usize, out: &'o mut [u8]) -> Option<&'o mut [u8]> {
        let (headers, payload) = self.frame.split_at(layout.payload_at);
        let segment_len = usize::from(self.header.segment_len);
        let skipped = index.checked_mul(segment_len)?;
        let rest = payload.get(skipped..)?;
        let part = &rest[..rest.len().min(segment_len)];
        let out = out.get_mut(..headers.len() + part.len())?;
        out[..headers.len()].copy_from_slice(headers);
        out[headers.len()..].copy_from_slice(part);

        if !layout.is_ipv6 {
            let at = layout.ip_at + IPV4_ID;
            layout::set_word(out, at, layout::word(headers, at).wrapping_add(index as u16));
        }
        layout.write_lengths(out);
        if layout.transport == Transport::Tcp {
            let at = layout.transport_at + TCP_SEQUENCE;
            let sequence = layout::long(headers, at).wrapping_add(skipped as u32);
            out[at..at + 4].copy_from_slice(&sequence.to_be_bytes());
            if part.len() < rest.len() {
                out[layout.transport_at + TCP_FLAGS] &= !(FIN | PSH);
            }
            if index > 0 && self.header.gso_type & GSO_ECN != 0 {
                out[layout.transport_at + TCP_FLAGS] &= !CWR;
            }
        }
        let [whole, own] =
            [self.frame.len(), out.len()].map(|len| (len - layout.transport_at) as u16);
        let seed = if self.header.flags & NEEDS_CHECKSUM != 0 {
            // The kernel left the pseudo-header's sum in the field; only its length is now wrong.
            checksum::add([layout::word(headers, layout.checksum_at()), !whole, own])
        } else {
            checksum::add([layout.flow_sum(headers), own])
        };
        layout::set_word(out, layout.checksum_at(), seed);
        Some(out)
    }
}

fn finish_checksum(covered: &mut [u8], offset: usize) -> Option<()> {
    let checksum = match !checksum::sum(covered) {
        0 => 0xffff, // equal in this arithmetic, and to UDP zero means "no checksum"
        other => other,
    };
    covered.get_mut(offset..offset + 2)?.copy_from_slice(&checksum.to_be_bytes());
    Some(())
}
