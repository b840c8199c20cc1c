//! A verifier that tokio keeps up to date.

#[cfg(feature = "linux")]
mod frames;
mod listen;
mod maintenance;
mod poll;
mod shared;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use cll_pki::TrustBundle;
use tokio::{sync::watch, task::JoinSet};

use self::{maintenance::PackageFile, shared::Shared};
use crate::{Beacon, DomainName, Error, Now, Refusal, Status, Verifier, VerifierConfig};

/// Where a [`Client`] gets its beacons. None of these needs to be trusted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Raw frames on the interface with this name. It takes `CAP_NET_RAW`.
    #[cfg(feature = "linux")]
    Interface(String),
    /// UDP broadcasts to this port.
    Broadcast(u16),
    /// A multicast group.
    Multicast {
        /// The group's IPv4 or IPv6 address, and its port.
        group: SocketAddr,
        /// The index of the interface to join it on, or 0 to let the routes decide.
        interface: u32,
    },
    /// A server that answers requests.
    Unicast(SocketAddr),
    /// The TXT records of a zone.
    Dns {
        /// The beacon server or any resolver.
        server: SocketAddr,
        /// The zone's name.
        zone: DomainName,
    },
}

/// How to start a [`Client`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The CAs that may certify a beacon server.
    pub trust: TrustBundle,
    /// Where the beacons come from, and packages too when none is at hand.
    pub source: Source,
    /// A package file. It must be good at the start, and is read again whenever it changes.
    pub package: Option<PathBuf>,
    /// The verifier's tolerances.
    pub verifier: VerifierConfig,
}

impl ClientConfig {
    /// With no package file, and the default tolerances.
    pub fn new(trust: TrustBundle, source: Source) -> Self {
        Self { trust, source, package: None, verifier: VerifierConfig::default() }
    }
}

/// Follows a beacon server in the background, until its last clone is dropped. It logs outages
/// through `tracing` and recovers from them by itself.
#[derive(Debug, Clone)]
pub struct Client {
    shared: Arc<Shared>,
    status: watch::Receiver<Status>,
    _tasks: Arc<JoinSet<()>>,
}

impl Client {
    /// Opens the source and reads the package file, without waiting for a beacon.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with I/O and timers.
    pub async fn start(config: ClientConfig) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(Verifier::new(config.trust, config.verifier)));
        let mut file = config.package.map(PackageFile::new);
        if let Some(file) = &mut file {
            file.refresh(&shared).await?;
        }

        let (mut tasks, for_source) = (JoinSet::new(), Arc::clone(&shared));
        match config.source {
            #[cfg(feature = "linux")]
            Source::Interface(name) => frames::listen(&for_source, name)?,
            Source::Broadcast(port) => {
                tasks.spawn(listen::datagrams(for_source, listen::broadcast_socket(port)?));
            }
            Source::Multicast { group, interface } => {
                tasks.spawn(listen::datagrams(
                    for_source,
                    listen::multicast_socket(group, interface)?,
                ));
            }
            Source::Unicast(server) => {
                tasks.spawn(poll::unicast(for_source, server));
            }
            Source::Dns { server, zone } => {
                tasks.spawn(poll::dns(for_source, server, zone));
            }
        }
        tasks.spawn(maintenance::run_checks(Arc::clone(&shared)));
        if let Some(file) = file {
            tasks.spawn(file.follow(Arc::clone(&shared)));
        }
        Ok(Self { status: shared.subscribe(), shared, _tasks: Arc::new(tasks) })
    }

    /// The current beacon. While there is none it waits, so give it a timeout.
    pub async fn beacon(&self) -> Beacon {
        let mut waiter = self.clone();
        loop {
            if let Some(beacon) = self.status().beacon() {
                return beacon;
            }
            waiter.changed().await;
        }
    }

    /// The current beacon, or why there is none.
    pub fn status(&self) -> Status {
        self.shared.verifier().status(Now::read())
    }

    /// Waits for a status that this clone has not yet returned.
    pub async fn changed(&mut self) -> Status {
        self.status.changed().await.expect("every client holds the sender");
        *self.status.borrow_and_update()
    }

    /// Checks the beacon that a peer built its puzzle from. See [`Verifier::accept`].
    pub fn accept(&self, claimed: &[u8]) -> Result<Beacon, Refusal> {
        self.shared.verifier().accept(Now::read(), claimed)
    }

    /// The last thing that went wrong since the last beacon, for an error message. An attacker
    /// can cause these at will.
    pub fn last_problem(&self) -> Option<String> {
        self.shared.last_problem()
    }
}
