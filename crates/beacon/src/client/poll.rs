//! Sources that must be asked for each beacon.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
    time::{Instant, sleep_until, timeout, timeout_at},
};

use super::{Shared, listen::unspecified};
use crate::{DomainName, Error, MAX_MESSAGE_LEN, Now, Request, dns::query};

/// A client that lacks a beacon asks this often at first, and less often as time passes.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// A sleep does not count suspend, so this is how long a host that wakes can be without a beacon.
const MAX_INTERVAL: Duration = Duration::from_secs(10);
const TCP_TIMEOUT: Duration = Duration::from_secs(3);

/// Decides what to ask for, and when to ask again.
#[derive(Default)]
struct PollTimer {
    without_beacon: u32,
}

impl PollTimer {
    fn next(&mut self, shared: &Shared) -> (Vec<Request>, Instant) {
        let (verifier, now) = (shared.verifier(), Now::read());
        let interval =
            self.interval(verifier.status(now).beacon().map(|it| it.schedule().period()));
        let requests = verifier.requests(now);
        let interval = if requests.len() > 1 { interval.min(LAST_RETRY) } else { interval };
        (requests, Instant::now() + interval)
    }

    /// `period` is that of the current beacon, if there is one.
    fn interval(&mut self, period: Option<Duration>) -> Duration {
        self.without_beacon = period.map_or(self.without_beacon.saturating_add(1), |_| 0);
        match period {
            // With a cache's half period, this keeps a client less than one beacon behind.
            Some(period) => (period / 8).min(MAX_INTERVAL),
            None => (FIRST_RETRY * (1 + self.without_beacon / 8)).min(LAST_RETRY),
        }
    }
}

/// A socket is kept while it works, so that replies may take longer than a round.
struct Exchange {
    server: SocketAddr,
    socket: Option<UdpSocket>,
}

impl Exchange {
    /// Sends `datagrams`, and gives `handle` all that comes until `end`.
    async fn round(
        &mut self,
        shared: &Shared,
        datagrams: impl Iterator<Item = Vec<u8>>,
        end: Instant,
        handle: impl Fn(&[u8]),
    ) {
        if let Ok(Err(cause)) = timeout_at(end, self.send_and_receive(datagrams, handle)).await {
            shared.report(Error::io(format!("reach {}", self.server), cause));
            self.socket = None;
            sleep_until(end).await;
        }
    }

    async fn send_and_receive(
        &mut self,
        datagrams: impl Iterator<Item = Vec<u8>>,
        handle: impl Fn(&[u8]),
    ) -> io::Result<()> {
        let socket = match &mut self.socket {
            Some(socket) => socket,
            closed => {
                let socket = UdpSocket::bind((unspecified(self.server), 0)).await?;
                socket.connect(self.server).await?;
                closed.insert(socket)
            }
        };
        for datagram in datagrams {
            socket.send(&datagram).await?;
        }
        let mut buffer = [0; MAX_MESSAGE_LEN];
        loop {
            let len = socket.recv(&mut buffer).await?;
            handle(&buffer[..len]);
        }
    }
}

pub(super) async fn unicast(shared: Arc<Shared>, server: SocketAddr) {
    let (mut timer, mut exchange) = (PollTimer::default(), Exchange { server, socket: None });
    loop {
        let (requests, end) = timer.next(&shared);
        let datagrams = requests.into_iter().map(Request::to_bytes);
        exchange.round(&shared, datagrams, end, |reply| shared.receive(Now::read(), reply)).await;
    }
}

pub(super) async fn dns(shared: Arc<Shared>, server: SocketAddr, zone: DomainName) {
    let (mut timer, mut exchange) = (PollTimer::default(), Exchange { server, socket: None });
    let handle = |response: &[u8]| match query::message(response) {
        Ok(message) => shared.receive(Now::read(), &message),
        Err(problem) => shared.report(problem),
    };
    loop {
        let (mut pieces, end) = timer.next(&shared);
        pieces.retain(|request| *request != Request::BEACON);
        let questions = pieces.into_iter().map(|request| query::question(&zone, request));
        // The pieces of a package are too long for UDP. The beacon must not wait for them.
        let fetch = timeout(TCP_TIMEOUT, over_tcp(server, questions.collect(), &handle));
        let question = [query::question(&zone, Request::BEACON)].into_iter();
        let (fetched, ()) = tokio::join!(fetch, exchange.round(&shared, question, end, &handle));
        if let Err(cause) = fetched.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            shared.report(Error::io(format!("get a package from {server} over TCP"), cause));
        }
    }
}

async fn over_tcp(
    server: SocketAddr,
    questions: Vec<Vec<u8>>,
    handle: impl Fn(&[u8]),
) -> io::Result<()> {
    if questions.is_empty() {
        return Ok(());
    }
    let mut stream = TcpStream::connect(server).await?;
    stream.set_nodelay(true)?;
    for question in questions {
        stream.write_all(&crate::wire::length_prefixed(&question)).await?;
        let mut response = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut response).await?;
        handle(&response);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_period_does_not_keep_a_client_from_asking() {
        let interval = |seconds| PollTimer::default().interval(Some(Duration::from_secs(seconds)));
        assert_eq!([8, 86_400].map(interval), [Duration::from_secs(1), MAX_INTERVAL]);
    }
}
