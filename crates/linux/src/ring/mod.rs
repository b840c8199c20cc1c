//! Packet sockets for one EtherType. Frames arrive in memory that is shared with the kernel, and
//! leave in batches.
//!
//! The ring is `TPACKET_V2`: version 3 retires blocks on a timer, which adds a millisecond.

mod batch;
mod filter;
mod mapping;
mod receiver;
mod send_window;
mod sender;
mod slots;

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use socket2::Socket;

use self::slots::{Geometry, Slots};
pub use self::{
    receiver::Receiver,
    sender::{Flush, Sender},
};
use crate::{
    Error, Link, datagram,
    error::Doing,
    packet_socket::{self, set_option},
};

const DEFAULT_RECEIVE_BYTES: usize = 4 << 20;

/// How `clld` opens its rings. This is no part of the library's API.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct RingOptions {
    /// The EtherType to send and receive.
    pub ethertype: u16,
    /// Frames also travel in [`datagram`]s for this port. The guard drops those, so such a ring
    /// takes all of its frames ahead of tc.
    pub udp_port: Option<u16>,
    /// Whether to receive the frames for other MACs too.
    pub is_promiscuous: bool,
    /// The size of the ring.
    pub receive_bytes: usize,
}

impl RingOptions {
    fn plain(ethertype: u16) -> Self {
        Self {
            ethertype,
            udp_port: None,
            is_promiscuous: false,
            receive_bytes: DEFAULT_RECEIVE_BYTES,
        }
    }
}

/// Sends and receives the frames of one EtherType on one interface.
#[derive(Debug)]
pub struct PacketRing {
    /// The receiving half.
    pub receiver: Receiver,
    /// The sending half.
    pub sender: Sender,
    socket: Arc<Socket>,
    _gro: Option<Socket>,
}

impl PacketRing {
    /// Opens a ring whose slots fit the link's MTU.
    pub fn open(link: &Link, ethertype: u16) -> Result<Self, Error> {
        Self::open_share(link, RingOptions::plain(ethertype), (0, 1))
    }

    /// Opens `count` rings, each of which receives from some of the senders. The first takes all
    /// broadcast and multicast.
    pub fn open_many(link: &Link, ethertype: u16, count: u8) -> Result<Vec<Self>, Error> {
        Self::open_with(link, RingOptions::plain(ethertype), count)
    }

    /// The same with more choices. Datagrams are spread by their source ports.
    #[doc(hidden)] // no part of the API
    pub fn open_with(link: &Link, options: RingOptions, count: u8) -> Result<Vec<Self>, Error> {
        (0..count).map(|index| Self::open_share(link, options, (index, count))).collect()
    }

    fn open_share(link: &Link, options: RingOptions, share: (u8, u8)) -> Result<Self, Error> {
        Self::try_open(link, options, share)
            .doing(format_args!("open packet rings on {}", link.name))
    }

    fn try_open(link: &Link, options: RingOptions, share: (u8, u8)) -> io::Result<Self> {
        let socket = Arc::new(packet_socket::unbound()?);
        let geometry = Geometry::new(link.mtu as usize, options.receive_bytes);
        socket.attach_filter(&filter::of_ring(link, options, share).for_socket())?;
        set_option(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as i32))?;
        let mut protocol = options.ethertype;
        if options.udp_port.is_some() {
            // Joined datagrams fit no slot. They wait in the socket, and a slot keeps their turn.
            set_option(&socket, libc::PACKET_COPY_THRESH, &1)?;
            packet_socket::set_receive_buffer(&socket, 2 * options.receive_bytes)?;
            set_option(&socket, libc::PACKET_IGNORE_OUTGOING, &1)?;
            protocol = libc::ETH_P_ALL as u16;
        }
        if options.is_promiscuous {
            packet_socket::join(&socket, link, libc::PACKET_MR_PROMISC, &[])?;
        }
        set_option(&socket, libc::PACKET_RX_RING, &geometry.request())?;
        let receiver = Receiver::new(Slots::map(&socket, geometry)?, Arc::clone(&socket));
        packet_socket::bind(&socket, link, protocol)?;
        // Without IPv6, or if another program has the port, datagrams just arrive one by one.
        let _gro = options
            .udp_port
            .filter(|_| share.0 == 0)
            .and_then(|port| datagram::ask_for_gro(port).ok());
        Ok(Self { receiver, sender: Sender::open(link, options)?, socket, _gro })
    }

    /// Does nothing.
    #[deprecated = "frames always leave through the packet socket"]
    pub fn send_through_xdp(&mut self, _link: &Link) -> Result<(), Error> {
        Ok(())
    }

    /// Has `link` receive the frames for a group address, for as long as this ring is open.
    pub fn join(&self, link: &Link, group: [u8; 6]) -> Result<(), Error> {
        packet_socket::join(&self.socket, link, libc::PACKET_MR_MULTICAST, &group)
            .doing(format_args!("join a multicast group on {}", link.name))
    }

    /// Sets whether the guard lets out frames of any EtherType that are sent here.
    pub fn set_passing_guard(&self, passes: bool) -> Result<(), Error> {
        self.sender.set_passing_guard(passes).doing("mark a packet socket")
    }

    /// Forgets the error that a link going down leaves, which would end every wait.
    pub fn clear_error(&self) {
        let _ = self.socket.take_error();
        self.sender.clear_error();
    }

    /// The frames lost to a full receive ring since the last call.
    pub fn take_overruns(&self) -> u32 {
        packet_socket::take_drops(&self.socket).saturating_add(self.receiver.take_truncated())
    }
}

impl AsFd for PacketRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        PacketSocket,
        sandbox::{INTERFACE, Switch},
    };

    #[test]
    fn plaintext_that_is_still_queued_when_the_guard_closes_never_leaves() {
        const OWN: u16 = 0x88b5;
        const OTHER: u16 = 0x88b6;
        let mut switch = Switch::new().unwrap();
        let host = switch.add_host([2, 0, 0, 0, 0, 1], 1500).unwrap();
        let link = host.netlink().unwrap().link(INTERFACE).unwrap();
        let options = RingOptions { udp_port: Some(9), ..RingOptions::plain(OWN) };
        let open = || (PacketRing::open_with(&link, options, 1), PacketSocket::open(&link, None));
        let (rings, capture) = host.run(open).unwrap();
        let (ring, capture) = (&mut rings.unwrap()[0], capture.unwrap());

        ring.set_passing_guard(true).unwrap();
        for ethertype in [OTHER, OWN] {
            ring.sender.push(|slot| {
                slot[12..14].copy_from_slice(&ethertype.to_be_bytes());
                Some(60)
            });
        }
        ring.set_passing_guard(false).unwrap();
        ring.sender.flush().unwrap();
        let sent = std::iter::from_fn(|| capture.receive(Duration::from_secs(5)).unwrap());
        let mut ethertypes = sent.map(|frame| u16::from_be_bytes([frame[12], frame[13]]));
        assert_eq!(ethertypes.find(|it| [OWN, OTHER].contains(it)), Some(OWN));
        assert_eq!(ring.sender.take_refusals(), 1);
    }
}
