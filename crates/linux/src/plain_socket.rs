use std::{
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
};

use nix::sys::socket::{setsockopt, sockopt::RcvBufForce};
use socket2::{SockFilter, Socket};

use crate::{Error, Link, error::Doing, packet_socket, ring::set_option};

const RECEIVE_BUFFER: usize = 4 << 20;

/// Receives what the guard keeps from the kernel: every untagged frame but those of one EtherType.
///
/// The interface may have joined frames or left their checksums unfinished, so each comes behind
/// a virtio header, for a [`Segmenter`](crate::offload::Segmenter).
#[derive(Debug)]
pub struct PlainSocket(Socket);

impl PlainSocket {
    /// Opens a non-blocking socket, which also makes `link` take all multicast.
    pub fn open(link: &Link, except: u16) -> Result<Self, Error> {
        Self::try_open(link, except).doing(format_args!("listen for plaintext on {}", link.name))
    }

    fn try_open(link: &Link, except: u16) -> io::Result<Self> {
        let socket = packet_socket::unbound()?;
        socket.set_nonblocking(true)?;
        // The ordinary request is cut to `net.core.rmem_max`, which is 208 KiB before Linux 6.18.
        // Forcing the size is refused in a user namespace.
        if setsockopt(&socket, RcvBufForce, &RECEIVE_BUFFER).is_err() {
            socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
        }
        socket.attach_filter(&filter(except))?;
        set_option(&socket, libc::PACKET_VNET_HDR, &1)?;
        set_option(&socket, libc::PACKET_IGNORE_OUTGOING, &1)?;
        let all_multicast = libc::packet_mreq {
            mr_ifindex: link.index as i32,
            mr_type: libc::PACKET_MR_ALLMULTI as u16,
            mr_alen: 0,
            mr_address: [0; 8],
        };
        set_option(&socket, libc::PACKET_ADD_MEMBERSHIP, &all_multicast)?;
        packet_socket::bind(&socket, link, libc::ETH_P_ALL as u16)?;
        Ok(Self(socket))
    }

    /// Reads a header and a frame, if one is waiting, and returns the length of both. An error,
    /// such as a link going down leaves, concerns no later frame and counts as none.
    pub fn receive(&self, buffer: &mut [u8]) -> Option<usize> {
        (&self.0).read(buffer).ok()
    }

    /// The frames lost to a full receive buffer since the last call.
    pub fn take_overruns(&self) -> u32 {
        packet_socket::take_drops(&self.0)
    }
}

impl AsFd for PlainSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The kernel takes a VLAN tag off before we see the frame, which would then pass for the LAN's.
fn filter(except: u16) -> [SockFilter; 8] {
    use libc::{BPF_ABS, BPF_H, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, then_skip, else_skip, value| {
        SockFilter::new(code as u16, then_skip, else_skip, value)
    };
    let load = |field: i32| step(BPF_LD | BPF_W | BPF_ABS, 0, 0, (libc::SKF_AD_OFF + field) as u32);
    [
        step(BPF_LD | BPF_H | BPF_ABS, 0, 0, 12),
        step(BPF_JMP | BPF_JEQ, 5, 0, except.into()),
        load(libc::SKF_AD_VLAN_TAG_PRESENT),
        step(BPF_JMP | BPF_JEQ, 2, 0, 0),
        load(libc::SKF_AD_VLAN_TAG),
        step(BPF_JMP | BPF_JSET, 1, 0, 0xfff),
        step(BPF_RET, 0, 0, u32::MAX),
        step(BPF_RET, 0, 0, 0),
    ]
}
