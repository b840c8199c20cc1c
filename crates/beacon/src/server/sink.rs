//! Sockets that only send.

use std::{
    fmt, io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use cll_linux::{Netlink, PacketSocket};
use cll_pki::Mac;
use socket2::{Domain, SockFilter, Socket, Type};

use super::own_host::OwnHost;
use crate::{ETHERTYPE, Error, MAX_MESSAGE_LEN, wire::ETHERNET_LEN};

const MIN_FRAME_LEN: usize = 60;
const REOPEN_INTERVAL: Duration = Duration::from_secs(1);
/// The classic BPF program `ret #0`.
const DROP_ALL: [SockFilter; 1] = [SockFilter::new(6, 0, 0, 0)];

#[derive(Debug, Clone)]
pub(super) enum Target {
    Frames { interface: String },
    Datagrams { to: SocketAddr, interface: Option<String>, hops: u8 },
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Frames { interface } => write!(f, "raw frames on {interface}"),
            Self::Datagrams { to, interface: Some(name), .. } => write!(f, "to {to} on {name}"),
            Self::Datagrams { to, .. } => write!(f, "to {to}"),
        }
    }
}

#[derive(Debug)]
enum SendSocket {
    Frames { socket: PacketSocket, source: [u8; 6], interface: String, own_host: OwnHost },
    Datagrams(Socket),
}

impl SendSocket {
    fn open(target: &Target) -> Result<Self, Error> {
        match target {
            Target::Frames { interface } => Self::frames(interface),
            Target::Datagrams { to, interface, hops } => {
                let advice = if interface.is_none() { " (try naming the interface)" } else { "" };
                Self::datagrams(*to, interface.as_deref(), *hops)
                    .map_err(|cause| Error::io(format!("send {target}{advice}"), cause))
            }
        }
    }

    fn frames(name: &str) -> Result<Self, Error> {
        let link = Netlink::open().and_then(|mut netlink| netlink.link(name));
        let link = link.map_err(Error::link)?;
        let Some(source) = link.mac.filter(|_| link.mtu as usize >= MAX_MESSAGE_LEN) else {
            return Err(Error::Setting(format!(
                "{name} is not Ethernet with an MTU of at least {MAX_MESSAGE_LEN}; choose another \
                 interface, or send over UDP"
            )));
        };
        // The kernel hands no frame to a socket of EtherType 0.
        let socket = PacketSocket::open(&link, Some(0)).map_err(Error::link)?;
        Ok(Self::Frames { socket, source, interface: link.name, own_host: OwnHost::default() })
    }

    fn datagrams(to: SocketAddr, interface: Option<&str>, hops: u8) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(to), Type::DGRAM, None)?;
        // Every UDP socket has a port, so the kernel is told to drop whatever comes to this one.
        socket.attach_filter(&DROP_ALL)?;
        socket.set_nonblocking(true)?;
        if let Some(name) = interface {
            socket.bind_device(Some(name.as_bytes()))?;
        }
        if to.is_ipv4() {
            socket.set_broadcast(true)?;
            socket.set_multicast_ttl_v4(hops.into())?;
        } else {
            socket.set_multicast_hops_v6(hops.into())?;
        }
        socket.connect(&to.into())?;
        Ok(Self::Datagrams(socket))
    }

    fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        match self {
            Self::Frames { socket, source, interface, own_host } => {
                let mut frame =
                    [&Mac::BROADCAST.0[..], source, &ETHERTYPE.to_be_bytes(), message].concat();
                frame.resize(MIN_FRAME_LEN.max(ETHERNET_LEN + message.len()), 0);
                let sent = socket.send(&frame).map_err(Error::link);
                own_host.send(interface, &frame);
                sent
            }
            Self::Datagrams(socket) => {
                socket.send(message).map(drop).map_err(|cause| Error::io("send a datagram", cause))
            }
        }
    }
}

/// Sends to one target, and reopens its socket when the link goes down or is replaced.
#[derive(Debug)]
pub(super) struct Sink {
    target: Target,
    socket: Result<SendSocket, Instant>,
    last_failure: Option<Instant>,
}

impl Sink {
    pub(super) fn open(target: Target) -> Result<Self, Error> {
        let socket = match SendSocket::open(&target) {
            // An IPv6 address is unusable for its first second or two, which is often at boot.
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::AddrNotAvailable => {
                tracing::warn!("sending {target} waits for the interface to have an address");
                Err(Instant::now())
            }
            opened => Ok(opened?),
        };
        tracing::info!("sending {target}");
        Ok(Self { target, socket, last_failure: None })
    }

    pub(super) fn send(&mut self, message: &[u8]) {
        if self.socket.as_ref().is_err_and(|closed| closed.elapsed() >= REOPEN_INTERVAL) {
            self.socket = SendSocket::open(&self.target).map_err(|_| Instant::now());
        }
        let Ok(socket) = &mut self.socket else { return };
        match socket.send(message) {
            // Only a period without failures counts, so that a flapping link logs little.
            Ok(()) => {
                if self.last_failure.take_if(|at| at.elapsed() > 10 * REOPEN_INTERVAL).is_some() {
                    tracing::info!("sending {} works again", self.target);
                }
            }
            Err(error) => {
                if self.last_failure.replace(Instant::now()).is_none() {
                    tracing::warn!("sending {} fails, and will be retried: {error}", self.target);
                }
                self.socket = Err(Instant::now());
            }
        }
    }
}
