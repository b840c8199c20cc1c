use std::{
    io::{self, Read},
    os::fd::AsRawFd,
    time::Duration,
};

use socket2::{Domain, SockAddr, SockAddrStorage, SockFilter, Socket, Type};

use crate::{Error, Link, error::Doing, netlink::MARK};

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
    pub fn keep_only(&self, prefix: [u8; 2]) -> Result<(), Error> {
        use libc::{BPF_ABS, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
        let step = |code: u32, else_skip, value| SockFilter::new(code as u16, 0, else_skip, value);
        let filter = [
            step(BPF_LD | BPF_H | BPF_ABS, 0, libc::ETH_HLEN as u32),
            step(BPF_JMP | BPF_JEQ, 1, u16::from_be_bytes(prefix).into()),
            step(BPF_RET, 0, u32::MAX),
            step(BPF_RET, 0, 0),
        ];
        self.0.attach_filter(&filter).doing("filter a packet socket")
    }

    /// Has the guard let out the frames that are sent here, whatever their EtherType.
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
