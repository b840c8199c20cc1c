//! Limits for each client address, in a table of fixed size.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    net::{IpAddr, Ipv6Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::http::HeaderMap;
use ipnet::IpNet;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};

use crate::sync::lock;

const SLOTS: u64 = 4096;
const WINDOW: Duration = Duration::from_secs(60);

/// The time between two warnings, so that a flood cannot fill the log.
const WARN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Limits {
    pub(crate) requests_per_minute: u32,
    /// Reverse proxies, whose `X-Forwarded-For` header names the client.
    pub(crate) trusted_proxies: Vec<IpNet>,
}

/// Addresses share slots by a keyed hash, so that no number of them can fill the table.
pub(super) struct Throttle {
    hasher: RandomState,
    slots: Vec<Slot>,
    limits: Limits,
    last_warning: Mutex<Option<Instant>>,
}

struct Slot {
    connections: Arc<Semaphore>,
    /// When the window began, and the requests in it.
    window: Mutex<(Instant, u32)>,
}

impl Throttle {
    pub(super) fn new(limits: Limits, connections_per_client: usize, now: Instant) -> Self {
        let slot = |_| Slot {
            connections: Arc::new(Semaphore::new(connections_per_client)),
            window: Mutex::new((now, 0)),
        };
        let slots = (0..SLOTS).map(slot).collect();
        Self { hasher: RandomState::new(), slots, limits, last_warning: Mutex::default() }
    }

    fn is_proxy(&self, address: IpAddr) -> bool {
        self.limits.trusted_proxies.iter().any(|proxy| proxy.contains(&address.to_canonical()))
    }

    /// A trusted proxy needs no permit, since its connections are those of many clients.
    pub(super) fn connect(
        &self,
        peer: IpAddr,
    ) -> Result<Option<OwnedSemaphorePermit>, TryAcquireError> {
        if self.is_proxy(peer) {
            return Ok(None);
        }
        self.slot(peer).connections.clone().try_acquire_owned().map(Some).inspect_err(|_| {
            self.warn(format_args!(
                "{peer} has too many connections, and one was closed; if it is your reverse proxy, \
                 give --trusted-proxy"
            ));
        })
    }

    /// The last address in the chain of proxies that is not a trusted proxy itself. The client
    /// may have written whatever stands before that address.
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
        let parse = |hop: &str| hop.parse().or_else(|_| hop.parse().map(|it: SocketAddr| it.ip()));
        let mut client = peer;
        for hop in hops.map_while(|hop| parse(hop.trim()).ok()) {
            if !self.is_proxy(client) {
                break;
            }
            client = hop;
        }
        client
    }

    pub(super) fn allows_request(&self, client: IpAddr, now: Instant) -> bool {
        let mut window = lock(&self.slot(client).window);
        if now.duration_since(window.0) >= WINDOW {
            *window = (now, 0);
        }
        window.1 = window.1.saturating_add(1);
        let limit = self.limits.requests_per_minute;
        if window.1 > limit {
            self.warn(format_args!(
                "{client} made over {limit} requests in a minute, and is refused; raise \
                 --requests-per-minute or, if it is your reverse proxy, give --trusted-proxy"
            ));
        }
        window.1 <= limit
    }

    pub(super) fn warn(&self, message: fmt::Arguments<'_>) {
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }

    fn slot(&self, client: IpAddr) -> &Slot {
        // One subscriber has a whole /64.
        let network = match client.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        &self.slots[(self.hasher.hash_one(network) % SLOTS) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    fn throttle(now: Instant) -> Throttle {
        let trusted_proxies = vec!["10.0.0.0/24".parse().unwrap()];
        Throttle::new(Limits { requests_per_minute: 2, trusted_proxies }, 64, now)
    }

    #[test]
    fn a_prefix_shares_its_limits_and_they_recover() {
        let (first, second, now) = (address("2001:db8::1"), address("2001:db8::2"), Instant::now());
        let throttle = throttle(now);
        let allowed = [first, second, first].map(|client| throttle.allows_request(client, now));
        assert_eq!(allowed, [true, true, false]);
        assert!(throttle.allows_request(first, now + WINDOW));

        let mut open: Vec<_> = (0..100).flat_map(|_| throttle.connect(first)).collect();
        assert_eq!(open.len(), 64);
        open.pop();
        assert!(throttle.connect(second).is_ok());
        let proxied: Vec<_> =
            (0..100).flat_map(|_| throttle.connect(address("10.0.0.1"))).collect();
        assert_eq!(proxied.len(), 100);
    }

    #[test]
    fn only_a_trusted_proxy_can_name_the_client() {
        let throttle = throttle(Instant::now());
        for (peer, header, client) in [
            ("192.0.2.1", "192.0.2.9", "192.0.2.1"),
            ("10.0.0.1", "192.0.2.9", "192.0.2.9"),
            ("::ffff:10.0.0.1", "192.0.2.8, 192.0.2.9:4711, 10.0.0.2", "192.0.2.9"),
            ("10.0.0.1", "192.0.2.8, unknown", "10.0.0.1"),
        ] {
            let headers = HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                header.parse().unwrap(),
            )]);
            assert_eq!(throttle.client(address(peer), &headers), address(client), "{header}");
        }
    }
}
