//! Accepting connections, and letting them finish when asked to stop.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::throttle::Throttle;
use crate::Error;

const BACKLOG: u32 = 4096;
/// Lets connections end when there are no descriptors left.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Listener {
    socket: TcpListener,
    pub(super) address: SocketAddr,
}

impl Listener {
    pub(super) fn bind(address: SocketAddr) -> Result<Self, Error> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this option would let others take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            // Accepted sockets inherit it, which saves a system call on each.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, socket: socket.listen(BACKLOG)? })
        };
        bind().map_err(|cause| Error::Listen { address, cause })
    }

    pub(super) fn local_address(&self) -> LocalAddress {
        let is_dual_stack = SockRef::from(&self.socket).only_v6().is_ok_and(|only| !only);
        LocalAddress { address: self.address, is_dual_stack }
    }

    /// Runs `handle` for at most `limit` connections at a time until `stop` resolves. Then it
    /// closes the port, and returns the connections that are still open.
    pub(super) async fn serve<F>(
        self,
        limit: usize,
        stop: impl Future<Output = ()>,
        handle: impl Fn(TcpStream, SocketAddr) -> F,
    ) -> Connections
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut tasks, mut stop, errors) = (JoinSet::new(), pin!(stop), Throttle::once_a_minute());
        loop {
            while tasks.try_join_next().is_some() {}
            tokio::select! {
                biased;
                () = &mut stop => return Connections(tasks),
                _ = tasks.join_next(), if tasks.len() >= limit => {}
                accepted = self.socket.accept(), if tasks.len() < limit => match accepted {
                    Ok((stream, peer)) => drop(tasks.spawn(handle(stream, peer))),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        errors.warn(format_args!("cannot accept on {}: {error}", self.address));
                        sleep(PAUSE_AFTER_ERROR).await;
                    }
                },
            }
        }
    }
}

/// What a listener is bound to.
#[derive(Debug, Clone, Copy)]
pub(super) struct LocalAddress {
    address: SocketAddr,
    is_dual_stack: bool,
}

impl LocalAddress {
    /// Whether a connection to `target` would come to the listener.
    pub(super) fn is_reached_by(self, target: SocketAddr) -> bool {
        target.port() == self.address.port()
            && leads_to(target.ip(), self.address.ip(), self.is_dual_stack)
    }
}

/// Of the addresses that a wildcard stands for, this function knows only loopback.
fn leads_to(target: IpAddr, bound: IpAddr, is_dual_stack: bool) -> bool {
    let bound = bound.to_canonical();
    let target = match target.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        target => target,
    };
    let takes_family = target.is_ipv4() == bound.is_ipv4() || bound.is_ipv6() && is_dual_stack;
    target == bound || bound.is_unspecified() && target.is_loopback() && takes_family
}

/// Open connections, which are cut when this is dropped.
pub(super) struct Connections(JoinSet<()>);

impl Connections {
    pub(super) async fn drain(mut self, limit: Duration) {
        while self.0.try_join_next().is_some() {}
        tracing::info!("draining {} connections for up to {limit:?}", self.0.len());
        if timeout(limit, async { while self.0.join_next().await.is_some() {} }).await.is_err() {
            tracing::warn!("cutting {} connections that are still open", self.0.len());
        }
    }
}

pub(super) async fn resolve(address: &str) -> Result<Vec<SocketAddr>, Error> {
    let found = lookup_host(address).await;
    found
        .map(Iterator::collect)
        .map_err(|cause| Error::Resolve { address: address.to_owned(), cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_listeners_own_address_is_known() {
        for (target, bound, is_dual_stack, expected) in [
            ("0.0.0.0", "127.0.0.1", false, true),
            ("::ffff:127.0.0.1", "127.0.0.1", false, true),
            ("127.0.0.2", "127.0.0.1", false, false),
            ("127.0.0.2", "0.0.0.0", false, true),
            ("192.0.2.1", "0.0.0.0", false, false),
            ("::1", "0.0.0.0", false, false),
            ("::1", "::", false, true),
            ("127.0.0.1", "::", true, true),
            ("127.0.0.1", "::", false, false),
        ] {
            let found = leads_to(target.parse().unwrap(), bound.parse().unwrap(), is_dual_stack);
            assert_eq!(found, expected, "{target} {bound}");
        }
    }
}
