//! The client's side: getting a ClientHello through a gate.

mod exchange;
mod stream;

use std::{
    num::NonZero,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use cll_puzzles::{Scheme, admission::GovernorConfig, fvds::SigningKey};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};

pub(crate) use self::exchange::Exchange;
pub use self::stream::ClientStream;
use crate::{Error, error::check_timeout, wire::Demand};

/// The settings of a [`Connector`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectorConfig {
    /// The most time that one connection spends on puzzles; 10 s by default.
    pub budget: Duration,
    /// How long to wait for each of the gate's messages; 15 s by default.
    pub timeout: Duration,
    /// The gate's [`name`](crate::GateConfig::name).
    pub name: String,
    /// The key to authenticate with.
    pub key: Option<Arc<SigningKey>>,
    /// Derives puzzles from these beacons, which saves the round trip for a challenge.
    pub beacons: Option<cll_beacon::Client>,
}

impl Default for ConnectorConfig {
    fn default() -> Self {
        let (budget, timeout) = (Duration::from_secs(10), Duration::from_secs(15));
        Self { budget, timeout, name: String::new(), key: None, beacons: None }
    }
}

/// Takes connections through one gate. Clones share all state.
///
/// It solves on tokio's blocking pool, and at most one puzzle for each core at a time.
#[derive(Debug, Clone)]
pub struct Connector(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    config: ConnectorConfig,
    solvers: Semaphore,
    /// What the gate last said that a beacon's puzzle must prove.
    demand: Mutex<Option<Demand>>,
}

impl Connector {
    /// A connector that has not yet heard from its gate.
    pub fn new(config: ConnectorConfig) -> Result<Self, Error> {
        check_timeout("the budget", config.budget)?;
        check_timeout("the time-out for the gate", config.timeout)?;
        let solvers = Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get));
        // Until it hears otherwise, it expects what a gate asks first by default.
        let demand = Demand { scheme: Scheme::Gpuz, work: GovernorConfig::default().min_work };
        Ok(Self(Arc::new(Shared { config, solvers, demand: Mutex::new(Some(demand)) })))
    }

    /// Wraps a new stream to the gate. Give the result to a TLS client: the exchange with the gate
    /// happens once that has written its ClientHello.
    pub fn wrap<S>(&self, stream: S) -> ClientStream<S>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        ClientStream::new(self.clone(), stream)
    }

    pub(crate) fn config(&self) -> &ConnectorConfig {
        &self.0.config
    }
}
