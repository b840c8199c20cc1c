use std::{
    io::{self, Read},
    os::fd::AsRawFd,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::socket::{setsockopt, sockopt::RcvBufForce},
};
use socket2::{Domain, SockAddr, SockAddrStorage, Socket, Type};

use crate::{
    Error, Link,
    bpf::{ACCEPT, Field, Program, REJECT},
    error::Doing,
    netlink::MARK,
};

/// A packet socket that makes one system call per frame: simple, and not for the data path.
#[derive(Debug)]
pub struct PacketSocket(Socket);

impl PacketSocket {
    /// Receives the frames of one EtherType on `link`, or with `None` all of them, both ways.
    pub fn open(link: &Link, ethertype: Option<u16>) -> Result<Self, Error> {
        let action = format!("open a packet socket on {}", link.name);
        let socket = unbound().doing(&action)?;
        socket.set_recv_buffer_size(4 << 20).doing(&action)?;
        bind(&socket, link, ethertype.unwrap_or(libc::ETH_P_ALL as u16)).doing(&action)?;
        Ok(Self(socket))
    }

    /// From now on, receives only the frames whose payload begins with `prefix`.
    #[doc(hidden)] // no part of the API
    pub fn keep_only(&self, prefix: [u8; 2]) -> Result<(), Error> {
        let matches = Field::Half(libc::ETH_HLEN as u32).is(u16::from_be_bytes(prefix));
        let filter = Program::default().rule(&[matches], ACCEPT).otherwise(REJECT);
        self.0.attach_filter(&filter.for_socket()).doing("filter a packet socket")
    }

    /// Has the guard let out the frames that are sent here, whatever their EtherType.
    #[doc(hidden)] // no part of the API
    pub fn pass_guard(&self) -> Result<(), Error> {
        self.0.set_mark(MARK).doing("mark a packet socket")
    }

    /// Sends a whole Ethernet frame.
    pub fn send(&self, frame: &[u8]) -> Result<(), Error> {
        self.0.send(frame).map(drop).doing("send a frame")
    }

    /// The next frame, cut to 64 KiB, or `None` if there is none within `timeout`.
    pub fn receive(&self, timeout: Duration) -> Result<Option<Vec<u8>>, Error> {
        // A timeout of zero would mean for ever.
        let timeout = timeout.max(Duration::from_micros(1));
        self.0.set_read_timeout(Some(timeout)).doing("receive a frame")?;
        let mut buffer = [0; 1 << 16];
        match (&self.0).read(&mut buffer) {
            Ok(len) => Ok(Some(buffer[..len].to_vec())),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error).doing("receive a frame"),
        }
    }
}

/// With no protocol, the socket receives nothing until it is bound to its interface.
pub(crate) fn unbound() -> io::Result<Socket> {
    Socket::new(Domain::PACKET, Type::RAW, None)
}

pub(crate) fn bind(socket: &Socket, link: &Link, ethertype: u16) -> io::Result<()> {
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: `sockaddr_ll` is one of the address types that the storage is made for.
    let address = unsafe { storage.view_as::<libc::sockaddr_ll>() };
    address.sll_family = libc::AF_PACKET as u16;
    address.sll_protocol = ethertype.to_be();
    address.sll_ifindex = link.index as i32;
    // SAFETY: the storage holds a `sockaddr_ll`, as its family and this length say.
    socket.bind(&unsafe { SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as u32) })
}

/// The frames that the socket had no room for since the last call.
pub(crate) fn take_drops(socket: &Socket) -> u32 {
    let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
    let mut len = size_of_val(&stats) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut stats).cast());
    // SAFETY: the kernel writes at most `len` bytes to `stats`, which outlives the call.
    unsafe { libc::getsockopt(fd, libc::SOL_PACKET, libc::PACKET_STATISTICS, value, &mut len) };
    stats.tp_drops
}

/// Has `link` take more frames for as long as `socket` is open. `kind` is a `PACKET_MR_*` value.
pub(crate) fn join(socket: &Socket, link: &Link, kind: i32, address: &[u8]) -> nix::Result<()> {
    let membership = libc::packet_mreq {
        mr_ifindex: link.index as i32,
        mr_type: kind as u16,
        mr_alen: address.len() as u16,
        mr_address: std::array::from_fn(|index| address.get(index).copied().unwrap_or(0)),
    };
    set_option(socket, libc::PACKET_ADD_MEMBERSHIP, &membership)
}

/// The ordinary request is cut to `net.core.rmem_max`, which is 208 KiB before Linux 6.18. Forcing
/// the size is refused in a user namespace.
pub(crate) fn set_receive_buffer(socket: &Socket, bytes: usize) -> io::Result<()> {
    setsockopt(socket, RcvBufForce, &bytes).or_else(|_| socket.set_recv_buffer_size(bytes))
}

pub(crate) fn set_option<T>(socket: &Socket, name: libc::c_int, value: &T) -> nix::Result<()> {
    let (value, len) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes of `value`, which outlives the call.
    Errno::result(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, name, value, len)
    })?;
    Ok(())
}
