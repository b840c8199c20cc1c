//! A packet socket whose frames travel through memory shared with the kernel.
//!
//! The rings are `TPACKET_V2`: version 3 retires blocks on a timer, which adds a millisecond.

mod mapping;
mod packet_sender;
mod receiver;
mod sender;
mod share;
mod slots;
mod xdp;

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    sync::Arc,
};

use nix::errno::Errno;
use socket2::Socket;

use self::{
    packet_sender::PacketSender,
    sender::Way,
    share::Share,
    slots::{Geometry, Slots},
    xdp::XdpSender,
};
pub use self::{
    receiver::Receiver,
    sender::{Flush, Sender},
};
use crate::{Error, Link, error::Doing, netlink::MARK, packet_socket};

const RECEIVE_BYTES: usize = 4 << 20;
const SEND_BYTES: usize = 1 << 20;
/// Bounds the bytes that wait in the interface's queue. The kernel doubles this size.
const SEND_BUFFER: usize = 208 << 10;

/// Sends and receives the frames of one EtherType on one interface.
#[derive(Debug)]
pub struct PacketRing {
    /// The receiving half.
    pub receiver: Receiver,
    /// The sending half.
    pub sender: Sender,
    socket: Arc<Socket>,
}

impl PacketRing {
    /// Opens rings whose slots fit the link's MTU.
    pub fn open(link: &Link, ethertype: u16) -> Result<Self, Error> {
        Self::open_share(link, ethertype, Share { index: 0, of: 1 })
    }

    /// Opens `count` pairs of rings, each of which receives from some of the senders. The first takes all
    /// broadcast and multicast.
    pub fn open_many(link: &Link, ethertype: u16, count: u8) -> Result<Vec<Self>, Error> {
        let of = count.into();
        (0..of).map(|index| Self::open_share(link, ethertype, Share { index, of })).collect()
    }

    fn open_share(link: &Link, ethertype: u16, share: Share) -> Result<Self, Error> {
        Self::try_open(link, ethertype, share)
            .doing(format_args!("open packet rings on {}", link.name))
    }

    fn try_open(link: &Link, ethertype: u16, share: Share) -> io::Result<Self> {
        let socket = Arc::new(packet_socket::unbound()?);
        let receive = Geometry::new(link.mtu as usize, RECEIVE_BYTES);
        let send = Geometry::new(link.mtu as usize, SEND_BYTES);
        socket.set_send_buffer_size(SEND_BUFFER)?;
        socket.attach_filter(&share.filter(link))?;
        set_option(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as i32))?;
        set_option(&socket, libc::PACKET_LOSS, &1)?;
        set_option(&socket, libc::PACKET_VNET_HDR, &1)?;
        set_option(&socket, libc::PACKET_RX_RING, &receive.request())?;
        set_option(&socket, libc::PACKET_TX_RING, &send.request())?;
        let (receive, send) = Slots::map(&socket, receive, send)?;
        packet_socket::bind(&socket, link, ethertype)?;
        let sender = Sender::new(Way::Packet(PacketSender::new(send, Arc::clone(&socket))));
        Ok(Self { receiver: Receiver::new(receive), sender, socket })
    }

    /// Sends through `AF_XDP` on `link` from now on, which costs less. Such frames go
    /// round tc's filters and shaping, and no capture on this host shows them.
    ///
    /// Frames that were queued and not flushed are lost. After an error nothing has changed.
    pub fn send_through_xdp(&mut self, link: &Link) -> Result<(), Error> {
        let action = format!("open AF_XDP on {}", link.name);
        self.sender = Sender::new(Way::Xdp(XdpSender::open(link).doing(action)?));
        Ok(())
    }

    /// Has `link` receive the frames for a group address, for as long as this ring is open.
    pub fn join(&self, link: &Link, group: [u8; 6]) -> Result<(), Error> {
        let membership = libc::packet_mreq {
            mr_ifindex: link.index as i32,
            mr_type: libc::PACKET_MR_MULTICAST as u16,
            mr_alen: 6,
            mr_address: std::array::from_fn(|index| group.get(index).copied().unwrap_or(0)),
        };
        set_option(&self.socket, libc::PACKET_ADD_MEMBERSHIP, &membership)
            .doing(format_args!("join a multicast group on {}", link.name))
    }

    /// Sets whether the guard lets out frames of any EtherType that are sent here.
    pub fn set_passing_guard(&self, passes: bool) -> Result<(), Error> {
        self.socket.set_mark(if passes { MARK } else { 0 }).doing("mark a packet socket")
    }

    /// Forgets the error that a link going down leaves, which would end every wait.
    pub fn clear_error(&self) {
        let _ = self.socket.take_error();
    }

    /// The frames lost to a full receive ring since the last call.
    pub fn take_overruns(&self) -> u32 {
        packet_socket::take_drops(&self.socket)
    }
}

impl AsFd for PacketRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub(crate) fn set_option<T>(socket: &Socket, name: libc::c_int, value: &T) -> nix::Result<()> {
    set_option_at(socket, libc::SOL_PACKET, name, value)
}

fn set_option_at<T>(
    socket: &Socket,
    level: libc::c_int,
    name: libc::c_int,
    value: &T,
) -> nix::Result<()> {
    let (value, len) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes of `value`, which outlives the call.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, len) })?;
    Ok(())
}
