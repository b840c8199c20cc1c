//! Which of an interface's frames a ring takes.

use socket2::SockFilter;

use crate::Link;

/// The part of an interface's frames that one of several rings receives. The first ring takes all broadcasts, and a sender's
/// other frames all go to one ring, so both stay in order.
///
/// Each ring filters for itself. `PACKET_FANOUT` would renumber them whenever the link goes down.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    pub(super) index: u32,
    pub(super) of: u32,
}

impl Share {
    /// The kernel also offers the frames of other VLANs, without their tags: as another host's
    /// if it has no interface for the VLAN, and else as that interface's.
    pub(super) fn filter(self, link: &Link) -> [SockFilter; 11] {
        use libc::{BPF_ABS, BPF_ALU, BPF_JEQ, BPF_JMP, BPF_LD, BPF_MOD, BPF_RET, BPF_W};
        const END_OF_SOURCE: i32 = 8;
        let step = |code: u32, value: u32| SockFilter::new(code as u16, 0, 0, value);
        let load = |at: i32| step(BPF_LD | BPF_W | BPF_ABS, at as u32);
        let compare = |value: u32, then_skip, else_skip| {
            SockFilter::new((BPF_JMP | BPF_JEQ) as u16, then_skip, else_skip, value)
        };
        let take_if = |takes: bool| step(BPF_RET, if takes { u32::MAX } else { 0 });
        [
            load(libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX),
            compare(link.index, 0, 8),
            load(libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE),
            compare(libc::PACKET_OTHERHOST.into(), 6, 0),
            compare(libc::PACKET_HOST.into(), 1, 0),
            take_if(self.index == 0),
            load(END_OF_SOURCE),
            step(BPF_ALU | BPF_MOD, self.of),
            compare(self.index, 0, 1),
            take_if(true),
            take_if(false),
        ]
    }
}
