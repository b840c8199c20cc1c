//! Sources that broadcast or multicast their beacons.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};
use tokio::{net::UdpSocket, time::sleep};

use super::Shared;
use crate::{Error, MAX_MESSAGE_LEN, Now};

/// Keeps a socket that fails at once from spinning.
const ERROR_PAUSE: Duration = Duration::from_millis(100);
const RECEIVE_BUFFER: usize = 2 << 20;

/// Several programs on one host can listen to the same port.
fn bind_shared(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // If this fails, the smaller buffer only loses more datagrams in a flood.
    let _ = socket.set_recv_buffer_size(RECEIVE_BUFFER);
    socket.bind(&address.into())?;
    Ok(socket)
}

pub(super) fn broadcast_socket(port: u16) -> Result<UdpSocket, Error> {
    Error::check_broadcast_port(port)?;
    bind_shared((Ipv4Addr::UNSPECIFIED, port).into())
        .and_then(|socket| UdpSocket::from_std(socket.into()))
        .map_err(|cause| Error::io(format!("listen on UDP port {port}"), cause))
}

pub(super) fn multicast_socket(group: SocketAddr, interface: u32) -> Result<UdpSocket, Error> {
    Error::check_multicast(group)?;
    let join = || {
        let socket = bind_shared((unspecified(group), group.port()).into())?;
        match group.ip() {
            IpAddr::V4(ip) => {
                socket.join_multicast_v4_n(&ip, &InterfaceIndexOrAddress::Index(interface))?;
            }
            IpAddr::V6(ip) => socket.join_multicast_v6(&ip, interface)?,
        }
        UdpSocket::from_std(socket.into())
    };
    join().map_err(|cause| Error::io(format!("join {group} (try naming the interface)"), cause))
}

pub(super) fn unspecified(like: SocketAddr) -> IpAddr {
    if like.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

pub(super) async fn datagrams(shared: Arc<Shared>, socket: UdpSocket) {
    let mut buffer = [0; MAX_MESSAGE_LEN];
    loop {
        match socket.recv(&mut buffer).await {
            Ok(len) => shared.receive(Now::read(), &buffer[..len]),
            Err(cause) => {
                shared.report(Error::io("receive", cause));
                sleep(ERROR_PAUSE).await;
            }
        }
    }
}
