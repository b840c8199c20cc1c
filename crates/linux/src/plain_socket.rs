use std::{
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
};

use socket2::Socket;

use crate::{
    Error, Link,
    bpf::{self, ACCEPT, Program, REJECT},
    datagram,
    error::Doing,
    packet_socket::{self, set_option},
};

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
        Self::open_except(link, except, None)
    }

    /// The same, but it also leaves out the [`datagram`]s for a port.
    #[doc(hidden)] // no part of the API
    pub fn open_except(link: &Link, ethertype: u16, udp_port: Option<u16>) -> Result<Self, Error> {
        let mut filter = Program::default()
            .rule(&[bpf::ETHERTYPE.is(ethertype)], REJECT)
            .rule(&bpf::is_of_another_vlan(), REJECT);
        if let Some(port) = udp_port {
            filter = filter.rule(&datagram::conditions(port), REJECT);
        }
        Self::try_open(link, &filter.otherwise(ACCEPT))
            .doing(format_args!("listen for plaintext on {}", link.name))
    }

    fn try_open(link: &Link, filter: &Program) -> io::Result<Self> {
        let socket = packet_socket::unbound()?;
        socket.set_nonblocking(true)?;
        packet_socket::set_receive_buffer(&socket, RECEIVE_BUFFER)?;
        socket.attach_filter(&filter.for_socket())?;
        set_option(&socket, libc::PACKET_VNET_HDR, &1)?;
        set_option(&socket, libc::PACKET_IGNORE_OUTGOING, &1)?;
        packet_socket::join(&socket, link, libc::PACKET_MR_ALLMULTI, &[])?;
        packet_socket::bind(&socket, link, libc::ETH_P_ALL as u16)?;
        Ok(Self(socket))
    }

    /// Reads a header and a frame, if one is waiting, and returns the length of both. An error,
    /// such as a link going down leaves, concerns no later frame and counts as none.
    pub fn receive(&self, buffer: &mut [u8]) -> Option<usize> {
        (&self.0).read(buffer).ok()
    }

    /// The frames lost to a full receive buffer since the last call.
    #[doc(hidden)] // no part of the API
    pub fn take_overruns(&self) -> u32 {
        packet_socket::take_drops(&self.0)
    }
}

impl AsFd for PlainSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
