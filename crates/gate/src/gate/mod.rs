//! The server's side: admitting connections.

mod admission;
mod admitted;
mod beacons;
mod class;
mod config;
pub(crate) mod limiter;
pub(crate) mod metrics;
mod pending;
#[cfg(all(test, feature = "_checkout"))]
mod samples;
mod scheduler;
mod verifier;

use std::{io::Cursor, mem, net::IpAddr, sync::Arc};

use cll_puzzles::{Work, admission::Secret, fvds::VerifyingKey};
use cll_replay::SharedReplay;
use tokio::io::{AsyncRead, AsyncWrite};

use self::{
    admission::{Admission, Grant},
    class::Class,
    limiter::ConnectionLimiter,
    metrics::Metrics,
    pending::PendingConnection,
    scheduler::Scheduler,
    verifier::ProofVerifier,
};
pub use self::{
    admitted::Admitted,
    config::{GateConfig, Puzzles},
};
use crate::{Error, Refusal};

/// The time on tokio's clock, which the time-outs use too, and which a test can pause.
fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}

/// Decides which connections a TLS server gets to see. Clones share all state.
#[derive(Debug, Clone)]
pub struct Gate(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    config: Arc<GateConfig>,
    waiting: ConnectionLimiter,
    scheduler: Arc<Scheduler>,
    verifier: ProofVerifier,
    metrics: Metrics,
}

impl Gate {
    /// A gate with no load.
    pub fn new(mut config: GateConfig) -> Result<Self, Error> {
        config.check()?;
        let (secrets, clients) = (mem::take(&mut config.secrets), mem::take(&mut config.clients));
        let config = Arc::new(config);
        let verifier = ProofVerifier::new(Arc::clone(&config))?;
        verifier.set_clients(clients);
        if !secrets.is_empty() {
            verifier.set_secrets(&secrets)?;
        }
        Ok(Self(Arc::new(Shared {
            waiting: ConnectionLimiter::new(config.max_waiting),
            scheduler: Scheduler::new(Arc::clone(&config))?,
            metrics: Metrics::new(),
            verifier,
            config,
        })))
    }

    /// Reads the ClientHello, has the client prove what the load calls for, and waits for its
    /// turn. Call it in the connection's own task. Every stage has a time-out.
    ///
    /// `peer` is looked up among the listed networks, and decides which connection is evicted when
    /// too many are waiting.
    pub async fn accept<S>(&self, stream: S, peer: IpAddr) -> Result<Admitted<S>, Refusal>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let (gate, listed) = (&*self.0, self.is_listed(peer));
        let (permit, eviction) = gate.waiting.acquire(peer, listed);
        let mut connection = PendingConnection::new(stream, permit);
        let outcome = tokio::select! {
            biased;
            _ = eviction => Err(Refusal::Evicted),
            outcome = Admission { gate, connection: &mut connection, listed }.run() => outcome,
        };
        match outcome {
            Ok(Grant { commitment, client }) => {
                let class = commitment.as_ref().map_or(Class::Listed, |it| it.class);
                gate.metrics.admitted.count(class.label());
                let received = Cursor::new(connection.received);
                Ok(Admitted { stream: connection.stream, received, commitment, client })
            }
            Err(refusal) => {
                gate.metrics.refused.count(refusal.label());
                connection.refuse(refusal).await;
                Err(refusal)
            }
        }
    }

    /// Replaces [`GateConfig::clients`]. Connections that have passed stay open.
    pub fn set_clients(&self, clients: Vec<VerifyingKey>) {
        self.0.verifier.set_clients(clients);
    }

    /// Replaces [`GateConfig::secrets`] with from one to eight others.
    pub fn set_secrets(&self, secrets: &[Secret]) -> Result<(), Error> {
        self.0.verifier.set_secrets(secrets)
    }

    /// The work that is asked of a client now, if any.
    pub fn demand(&self) -> Option<Work> {
        self.0.scheduler.load(now()).work
    }

    /// The gate's counters and gauges in the OpenMetrics text format, without the closing `# EOF`,
    /// so that other metrics can follow.
    pub fn metrics(&self) -> String {
        let Shared { config, metrics, scheduler, waiting, .. } = &*self.0;
        let store_failures = config.replay_store.as_ref().map_or(0, SharedReplay::failures);
        metrics.render(scheduler.load(now()), waiting.occupied(), store_failures)
    }

    pub(crate) fn config(&self) -> &GateConfig {
        &self.0.config
    }

    pub(crate) fn is_listed(&self, peer: IpAddr) -> bool {
        self.0.config.allow.iter().any(|network| network.contains(&peer.to_canonical()))
    }
}
