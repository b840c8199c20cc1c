//! The server's addresses, which follow its name.

use std::{
    convert::Infallible,
    future::pending,
    io,
    net::SocketAddr,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    listener::{LocalAddress, resolve},
    throttle::Throttle,
};
use crate::Error;

/// The least time between two look-ups, however many connections fail.
const MIN_REFRESH: Duration = Duration::from_secs(1);
/// The most time between two look-ups. The system's resolver does not tell a record's time to live.
const MAX_REFRESH: Duration = Duration::from_secs(5);

/// Connections use the addresses that were last looked up, so none of them waits for DNS.
#[derive(Debug)]
pub(super) struct Backend {
    name: String,
    gate: LocalAddress,
    addresses: RwLock<Arc<[SocketAddr]>>,
    connect_failed: Notify,
}

impl Backend {
    /// `name` is a `host:port`, which must not lead to the `gate` itself.
    pub(super) async fn new(name: &str, gate: LocalAddress) -> Result<Self, Error> {
        let addresses = RwLock::new(look_up(name, gate).await?);
        Ok(Self { name: name.to_owned(), gate, addresses, connect_failed: Notify::new() })
    }

    pub(super) async fn connect(&self) -> io::Result<TcpStream> {
        let addresses = self.addresses();
        TcpStream::connect(&addresses[..]).await.inspect_err(|_| self.connect_failed.notify_one())
    }

    /// Looks the name up again and again. While that fails, the last addresses stay in use.
    pub(super) async fn follow_name(&self) -> Infallible {
        if self.name.parse::<SocketAddr>().is_ok() {
            return pending().await;
        }
        let errors = Throttle::once_a_minute();
        loop {
            sleep(MIN_REFRESH).await;
            let _ = timeout(MAX_REFRESH - MIN_REFRESH, self.connect_failed.notified()).await;
            match look_up(&self.name, self.gate).await {
                Ok(found) => self.replace(found),
                Err(error) => errors.warn(format_args!("{error}; keeping {:?}", self.addresses())),
            }
        }
    }

    fn replace(&self, found: Arc<[SocketAddr]>) {
        let known = self.addresses();
        // A name server may only have rotated the order.
        if found.len() != known.len() || found.iter().any(|address| !known.contains(address)) {
            tracing::info!("the backend {} is now at {found:?}", self.name);
        }
        *self.addresses.write().unwrap_or_else(PoisonError::into_inner) = found;
    }

    fn addresses(&self) -> Arc<[SocketAddr]> {
        Arc::clone(&self.addresses.read().unwrap_or_else(PoisonError::into_inner))
    }
}

async fn look_up(name: &str, gate: LocalAddress) -> Result<Arc<[SocketAddr]>, Error> {
    let addresses = resolve(name).await?;
    if addresses.iter().any(|&address| gate.is_reached_by(address)) {
        let problem =
            format!("the backend {name} is the gate itself; give the TLS server's address");
        return Err(Error::Setting(problem));
    }
    Ok(addresses.into())
}
