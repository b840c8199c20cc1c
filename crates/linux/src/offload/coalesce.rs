use super::{
    GSO_TCP_V4, GSO_TCP_V6, GSO_UDP, HEADER_LEN, Header, NEEDS_CHECKSUM, Offloads, checksum,
    layout::{self, ACK, IPV4_ID, Layout, PSH, TCP_FLAGS, TCP_SEQUENCE, Transport},
};

/// How many flows are joined at once.
const FLOWS: usize = 8;
const MAX_FRAME_LEN: usize = 65_535;
/// The most UDP segments that every kernel takes in one frame.
const MAX_SEGMENTS: usize = 64;
const DONT_FRAGMENT: u16 = 0x4000;

/// Joins consecutive frames of a TCP or UDP flow. A flow's frames stay in order.
#[derive(Debug)]
pub struct Coalescer {
    offloads: Offloads,
    runs: Vec<Run>,
    spare: Vec<Vec<u8>>,
}

impl Coalescer {
    /// Joins only what a TAP with these offloads takes.
    pub fn new(offloads: Offloads) -> Self {
        let spare = (0..FLOWS).map(|_| Vec::with_capacity(MAX_FRAME_LEN)).collect();
        Self { offloads, runs: Vec::with_capacity(FLOWS), spare }
    }

    /// Holds `frame` back, or passes it to `write` with its virtio header.
    pub fn push(&mut self, frame: &[u8], write: &mut impl FnMut(&[u8; HEADER_LEN], &[u8])) {
        let Some(layout) = self.layout_of(frame) else {
            // The frame may belong to a flow that is held, as a fragment can.
            self.flush(write);
            return write(&[0; HEADER_LEN], frame);
        };
        let joinable = is_joinable(frame, &layout);
        if let Some(index) = self.runs.iter().position(|run| run.is_flow_of(frame, &layout)) {
            let run = &mut self.runs[index];
            let joined = joinable && run.is_followed_by(frame, &layout);
            if joined && run.append(frame) {
                return;
            }
            self.finish(index, write);
            if joined {
                return;
            }
        }
        if !joinable || is_pushed(frame, &layout) {
            return write(&[0; HEADER_LEN], frame);
        }
        if self.runs.len() == FLOWS {
            self.finish(0, write);
        }
        let mut held = self.spare.pop().unwrap_or_default();
        held.clear();
        held.extend_from_slice(frame);
        let segment_len = frame.len() - layout.payload_at;
        let is_stale = layout.transport == Transport::Udp;
        self.runs.push(Run { frame: held, layout, segment_len, segments: 1, is_stale });
    }

    /// Passes everything that is held to `write`.
    pub fn flush(&mut self, write: &mut impl FnMut(&[u8; HEADER_LEN], &[u8])) {
        while !self.runs.is_empty() {
            self.finish(0, write);
        }
    }

    /// Passes on the held frames, except the TCP flows that were first held since the last call. A
    /// sender sets PSH at the end of each burst, so more segments of those flows are on their way.
    pub fn flush_stale(&mut self, write: &mut impl FnMut(&[u8; HEADER_LEN], &[u8])) {
        while let Some(index) = self.runs.iter().position(|run| run.is_stale) {
            self.finish(index, write);
        }
        self.runs.iter_mut().for_each(|run| run.is_stale = true);
    }

    fn finish(&mut self, index: usize, write: &mut impl FnMut(&[u8; HEADER_LEN], &[u8])) {
        let mut run = self.runs.remove(index);
        write(&run.close().emit(), &run.frame);
        self.spare.push(run.frame);
    }

    /// Takes only the common shape: no VLAN tag, IP option, extension header or padding.
    fn layout_of(&self, frame: &[u8]) -> Option<Layout> {
        let ip = frame.get(14..).filter(|ip| ip.len() >= 28)?;
        let (protocol, len) = match (layout::word(frame, 12), ip[0]) {
            (0x0800, 0x45) if layout::word(ip, 6) & !DONT_FRAGMENT == 0 => {
                (ip[9], usize::from(layout::word(ip, 2)))
            }
            (0x86dd, 0x60..=0x6f) => (ip[6], 40 + usize::from(layout::word(ip, 4))),
            _ => return None,
        };
        let transport = match (protocol, self.offloads) {
            (6, Offloads::Tcp | Offloads::TcpAndUdp) => Transport::Tcp,
            (17, Offloads::TcpAndUdp) => Transport::Udp,
            _ => return None,
        };
        Layout::new(frame, transport).filter(|_| len == ip.len())
    }
}

/// Joining replaces the checksums, so a frame with a bad one is left for the kernel to refuse.
fn is_joinable(frame: &[u8], layout: &Layout) -> bool {
    let transport = &frame[layout.transport_at..];
    let ordinary = match layout.transport {
        Transport::Tcp => transport[TCP_FLAGS] & !PSH == ACK,
        Transport::Udp => {
            usize::from(layout::word(transport, 4)) == transport.len() && transport[6..8] != [0, 0]
        }
    };
    ordinary
        && frame.len() > layout.payload_at
        && (layout.is_ipv6 || checksum::sum(&frame[layout.ip_at..layout.transport_at]) == 0xffff)
        && checksum::add([pseudo_header_sum(frame, layout), checksum::sum(transport)]) == 0xffff
}

fn is_pushed(frame: &[u8], layout: &Layout) -> bool {
    layout.transport == Transport::Tcp && frame[layout.transport_at + TCP_FLAGS] & PSH != 0
}

fn addresses_at(layout: &Layout) -> usize {
    layout.transport_at - if layout.is_ipv6 { 32 } else { 8 }
}

fn pseudo_header_sum(frame: &[u8], layout: &Layout) -> u16 {
    checksum::add([layout.flow_sum(frame), (frame.len() - layout.transport_at) as u16])
}

/// The frames of one flow that have been joined so far.
#[derive(Debug)]
struct Run {
    frame: Vec<u8>,
    layout: Layout,
    segment_len: usize,
    segments: usize,
    is_stale: bool,
}

impl Run {
    fn is_flow_of(&self, frame: &[u8], layout: &Layout) -> bool {
        let addresses_and_ports = addresses_at(layout)..layout.transport_at + 4;
        (layout.is_ipv6, layout.transport) == (self.layout.is_ipv6, self.layout.transport)
            && frame[addresses_and_ports.clone()] == self.frame[addresses_and_ports]
    }

    /// Whether cutting the joined frame would give `next` back.
    fn is_followed_by(&self, next: &[u8], layout: &Layout) -> bool {
        let Layout { ip_at: ip, transport_at: tcp, payload_at, .. } = *layout;
        let payload_len = next.len() - payload_at;
        if *layout != self.layout
            || payload_len > self.segment_len
            || self.frame.len() + payload_len > MAX_FRAME_LEN
        {
            return false;
        }
        let same = |from: usize, to: usize| next[from..to] == self.frame[from..to];
        let ip_follows = if layout.is_ipv6 {
            same(0, ip + 4) && same(ip + 6, ip + 8)
        } else {
            // RFC 6864: the identification means nothing in a packet that is never fragmented.
            let id = layout::word(&self.frame, ip + IPV4_ID).wrapping_add(self.segments as u16);
            let id_fits = layout::word(next, ip + 6) == DONT_FRAGMENT
                || layout::word(next, ip + IPV4_ID) == id;
            same(0, ip + 2) && same(ip + 6, ip + 10) && id_fits
        };
        let tcp_follows = || {
            let held = (self.frame.len() - payload_at) as u32;
            let sequence = layout::long(&self.frame, tcp + TCP_SEQUENCE).wrapping_add(held);
            layout::long(next, tcp + TCP_SEQUENCE) == sequence
                && same(tcp + 8, tcp + TCP_FLAGS)
                && same(tcp + 14, tcp + 16)
                && same(tcp + 18, payload_at)
        };
        ip_follows && (layout.transport == Transport::Udp || tcp_follows())
    }

    /// Returns whether more may follow.
    fn append(&mut self, next: &[u8]) -> bool {
        let payload = &next[self.layout.payload_at..];
        self.frame.extend_from_slice(payload);
        self.segments += 1;
        if is_pushed(next, &self.layout) {
            self.frame[self.layout.transport_at + TCP_FLAGS] |= PSH;
            return false;
        }
        payload.len() == self.segment_len && self.segments < MAX_SEGMENTS
    }

    fn close(&mut self) -> Header {
        if self.segments == 1 {
            return Header::default();
        }
        let layout = self.layout;
        layout.write_lengths(&mut self.frame);
        let seed = pseudo_header_sum(&self.frame, &layout);
        layout::set_word(&mut self.frame, layout.checksum_at(), seed);
        Header {
            flags: NEEDS_CHECKSUM,
            gso_type: match (layout.transport, layout.is_ipv6) {
                (Transport::Tcp, false) => GSO_TCP_V4,
                (Transport::Tcp, true) => GSO_TCP_V6,
                (Transport::Udp, _) => GSO_UDP,
            },
            header_len: layout.payload_at as u16,
            segment_len: self.segment_len as u16,
            checksum_start: layout.transport_at as u16,
            checksum_offset: layout.transport.checksum_offset() as u16,
        }
    }
}
