//! Sockets that answer requests.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use socket2::{Domain, Socket, Type};

use super::Shared;
use crate::{
    Error, MAX_MESSAGE_LEN,
    dns::{
        fast_path::FastPath,
        zone::{MAX_QUERY_LEN, Transport, Zone},
    },
    wire,
};

/// How long a thread can take to notice that the server stops.
const STOP_DELAY: Duration = Duration::from_millis(200);
/// One more connection closes the oldest, so idle connections cannot keep anyone out.
const MAX_CONNECTIONS: usize = 64;
const MAX_QUERIES_PER_CONNECTION: usize = 128;
const TCP_TIMEOUT: Duration = Duration::from_secs(5);

/// A bound socket, whose waits time out, and its address.
pub(super) fn bind(address: SocketAddr, kind: Type) -> Result<(Socket, SocketAddr), Error> {
    let is_tcp = kind == Type::STREAM;
    let bind = || {
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        socket.set_read_timeout(Some(STOP_DELAY))?;
        socket.set_reuse_address(is_tcp)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        if is_tcp {
            socket.listen(MAX_CONNECTIONS as i32)?;
        }
        let bound = socket.local_addr()?.as_socket().unwrap_or(address);
        Ok((socket, bound))
    };
    let protocol = if is_tcp { "TCP" } else { "UDP" };
    bind().map_err(|cause| Error::io(format!("listen on {address} ({protocol})"), cause))
}

/// An error concerns one datagram or is a timeout, so the loop goes on.
fn each_datagram(shared: &Shared, socket: &UdpSocket, mut handle: impl FnMut(&[u8], SocketAddr)) {
    let mut buffer = [0; MAX_MESSAGE_LEN];
    while shared.is_running() {
        if let Ok((len, from)) = socket.recv_from(&mut buffer) {
            handle(&buffer[..len], from);
        }
    }
}

pub(super) fn unicast(shared: &Shared, socket: &UdpSocket, min_request_len: usize) {
    each_datagram(shared, socket, |request, from| {
        let offer = shared.offer().filter(|_| request.len() >= min_request_len);
        if let Some(reply) = offer.as_ref().and_then(|offer| offer.answer(request)) {
            let _ = socket.send_to(reply, from);
        }
    });
}

pub(super) fn dns_over_udp(shared: &Shared, socket: &UdpSocket, zone: &Zone) {
    let mut fast_path = FastPath::new(zone);
    each_datagram(shared, socket, |query, from| {
        let offer = shared.offer();
        if let Some(response) = offer.as_ref().and_then(|it| fast_path.respond(query, it.beacon()))
        {
            let _ = socket.send_to(response, from);
        } else if let Some(response) = zone.respond(query, offer.as_deref(), Transport::Udp) {
            let _ = socket.send_to(&response, from);
        }
    });
}

pub(super) fn dns_over_tcp(shared: &Shared, listener: &Socket, zone: &Zone) {
    let close = |stream: TcpStream| drop(stream.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        let mut recent = VecDeque::new();
        while shared.is_running() {
            let accepted = listener.accept().map(|(socket, _)| TcpStream::from(socket));
            let (handle, stream) = match accepted.and_then(|new| Ok((new.try_clone()?, new))) {
                Ok(pair) => pair,
                Err(error) => {
                    // An error such as running out of descriptors would recur at once.
                    if error.kind() != io::ErrorKind::WouldBlock {
                        thread::sleep(STOP_DELAY / 10);
                    }
                    continue;
                }
            };
            let spawned = thread::Builder::new().spawn_scoped(scope, move || {
                let _ = serve_connection(shared, &stream, zone);
                close(stream);
            });
            if let Ok(thread) = spawned {
                recent.retain(|(_, thread): &(_, thread::ScopedJoinHandle<'_, ()>)| {
                    !thread.is_finished()
                });
                recent.push_back((handle, thread));
            }
            if recent.len() > MAX_CONNECTIONS
                && let Some((oldest, thread)) = recent.pop_front()
            {
                close(oldest);
                let _ = thread.join();
            }
        }
        recent.into_iter().for_each(|(stream, _)| close(stream));
    });
}

fn serve_connection(shared: &Shared, mut stream: &TcpStream, zone: &Zone) -> io::Result<()> {
    stream.set_read_timeout(Some(TCP_TIMEOUT))?;
    stream.set_write_timeout(Some(TCP_TIMEOUT))?;
    stream.set_nodelay(true)?;
    let (mut len, mut buffer) = ([0; 2], [0; MAX_QUERY_LEN]);
    for _ in 0..MAX_QUERIES_PER_CONNECTION {
        stream.read_exact(&mut len)?;
        let Some(query) = buffer.get_mut(..u16::from_be_bytes(len).into()) else { break };
        stream.read_exact(query)?;
        let response = zone.respond(query, shared.offer().as_deref(), Transport::Tcp);
        let Some(response) = response else { break };
        stream.write_all(&wire::length_prefixed(&response))?;
    }
    Ok(())
}
