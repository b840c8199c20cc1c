//! A gate as a TCP front for a server that knows nothing of it.

use std::{
    convert::Infallible,
    io,
    net::{self, SocketAddr},
    sync::Arc,
    thread,
    time::Duration,
};

use cll_support::MetricsServer;
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{
    ProxyProtocol,
    backend::Backend,
    descriptors,
    listener::Listener,
    relay::{IdleTimeouts, relay},
    throttle::Throttle,
};
use crate::{
    Admitted, Error, Gate, Puzzles,
    error::{check_range, check_timeout},
    gate::{
        limiter::ConnectionLimiter,
        metrics::{self, LabelledCounter},
    },
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const BACKEND_FAILED: &str = "backend_failed";
const EVICTED: &str = "evicted";
const TIMED_OUT: &str = "timed_out";

/// The settings of a [`Front`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FrontConfig {
    /// Where clients connect.
    pub listen: SocketAddr,
    /// The TLS server, as `host:port`. A name must resolve at the start. It is looked up again
    /// every five seconds, and sooner after a connection has failed.
    pub backend: String,
    /// Tells the server each client's address.
    pub proxy_protocol: Option<ProxyProtocol>,
    /// Where to answer `GET /metrics`.
    pub metrics: Option<SocketAddr>,
    /// How many admitted connections may be open, from 1 to 2^20; 4096 by default. Beyond that,
    /// the source with the most loses the one that has been silent longest.
    pub max_connections: usize,
    /// The time for the server to answer a ClientHello, and for the client to follow up; 10 s by
    /// default.
    pub handshake_timeout: Duration,
    /// How long a connection may be silent after that; 10 minutes by default.
    pub idle_timeout: Duration,
    /// How long connections may take to finish once the front is stopped; 30 s by default.
    pub drain_timeout: Duration,
}

impl FrontConfig {
    /// With the default limits, no metrics and no PROXY protocol.
    pub fn new(listen: SocketAddr, backend: impl Into<String>) -> Self {
        Self {
            listen,
            backend: backend.into(),
            proxy_protocol: None,
            metrics: None,
            max_connections: 4096,
            handshake_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(600),
            drain_timeout: Duration::from_secs(30),
        }
    }

    /// Checks that every setting is within its limits, as [`Front::bind`] does.
    pub fn check(&self) -> Result<(), Error> {
        check_range("the number of open connections", self.max_connections, 1..=1 << 20)?;
        check_timeout("the time-out for a handshake", self.handshake_timeout)?;
        check_timeout("the time-out for an idle connection", self.idle_timeout)?;
        check_timeout("the time-out for draining", self.drain_timeout)
    }
}

/// Passes the connections that a [`Gate`] admits on to a TLS server, byte for byte.
#[derive(Debug)]
pub struct Front {
    listener: Listener,
    metrics_server: Option<MetricsServer>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    gate: Gate,
    config: FrontConfig,
    backend: Backend,
    backend_errors: Throttle,
    open: ConnectionLimiter,
    open_gauge: Gauge,
    cut: LabelledCounter,
    registry: Registry,
}

impl Front {
    /// Opens the ports, and raises the process's limit on open files to its hard limit.
    pub async fn bind(gate: Gate, config: FrontConfig) -> Result<Self, Error> {
        config.check()?;
        let handshakes = gate.config().load.high;
        descriptors::reserve(
            gate.config().max_waiting + 2 * (handshakes + config.max_connections),
        )?;
        let listener = Listener::bind(config.listen)?;
        let backend = Backend::new(&config.backend, listener.local_address()).await?;

        let mut registry = metrics::registry();
        let cut = ("cut", "Admitted connections that the gate ended");
        let shared = Shared {
            cut: LabelledCounter::register(
                &mut registry,
                cut,
                "reason",
                [BACKEND_FAILED, EVICTED, TIMED_OUT],
            ),
            open_gauge: metrics::gauge(&mut registry, "open", "Connections being relayed"),
            open: ConnectionLimiter::new(config.max_connections),
            backend_errors: Throttle::once_a_minute(),
            gate,
            config,
            backend,
            registry,
        };
        let shared = Arc::new(shared);
        let serve_metrics = |address| {
            shared.serve_metrics(address).map_err(|cause| Error::Listen { address, cause })
        };
        let metrics_server = shared.config.metrics.map(serve_metrics).transpose()?;
        Ok(Self { listener, metrics_server, shared })
    }

    /// Where clients connect.
    pub fn local_addr(&self) -> SocketAddr {
        self.listener.address
    }

    /// Where the metrics are.
    pub fn metrics_addr(&self) -> Option<SocketAddr> {
        self.metrics_server.as_ref().map(MetricsServer::local_addr)
    }

    /// Serves until `stop` resolves, then closes the port and lets open connections finish.
    /// Dropping the future cuts them.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { listener, metrics_server: _serving, shared } = self;
        // The limiters evict long before this limit, which bounds the tasks of evicted connections.
        let limit = 4 * (shared.gate.config().max_waiting + shared.config.max_connections);
        let serve = async {
            let handle = |stream, peer| Arc::clone(&shared).handle(stream, peer);
            listener.serve(limit, stop, handle).await.drain(shared.config.drain_timeout).await;
        };
        tokio::select! {
            () = serve => {}
            never = shared.backend.follow_name() => match never {},
            never = shared.report_load() => match never {},
        }
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let Ok(admitted) = self.gate.accept(stream, peer.ip()).await else { return };
        let FrontConfig { ref backend, handshake_timeout, idle_timeout, .. } = self.config;
        let handed_over = timeout(handshake_timeout, self.hand_over(admitted, peer)).await;
        let (mut client, mut server) = match handed_over.unwrap_or_else(|late| Err(late.into())) {
            Ok(streams) => streams,
            Err(error) => {
                self.cut.count(BACKEND_FAILED);
                let warning = format_args!("the backend {backend} does not answer: {error}");
                return self.backend_errors.warn(warning);
            }
        };

        let (permit, eviction) = self.open.acquire(peer.ip(), self.gate.is_listed(peer.ip()));
        let timeouts = IdleTimeouts { handshake: handshake_timeout, idle: idle_timeout };
        tokio::select! {
            biased;
            ended = relay(&mut client, &mut server, timeouts, permit) => {
                if ended.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
                    self.cut.count(TIMED_OUT);
                }
            }
            _ = eviction => self.cut.count(EVICTED),
        }
    }

    /// Gives the server the ClientHello. The handshake counts until the server answers, even if
    /// the client hangs up meanwhile: the server does the work regardless.
    async fn hand_over(
        &self,
        admitted: Admitted<TcpStream>,
        peer: SocketAddr,
    ) -> io::Result<(TcpStream, TcpStream)> {
        let Admitted { stream: client, received, commitment, .. } = admitted;
        let mut first_flight = received.into_inner();
        if let Some(version) = self.config.proxy_protocol {
            first_flight.splice(..0, version.header(peer, client.local_addr()?));
        }
        let mut server = self.backend.connect().await?;
        server.set_nodelay(true)?;
        server.write_all(&first_flight).await?;
        if commitment.is_some() {
            server.readable().await?;
        }
        Ok((client, server))
    }

    fn serve_metrics(self: &Arc<Self>, address: SocketAddr) -> io::Result<MetricsServer> {
        let (server, shared) =
            (MetricsServer::new(net::TcpListener::bind(address)?)?, Arc::downgrade(self));
        let page = move || Some(shared.upgrade()?.metrics() + "# EOF\n");
        thread::Builder::new()
            .name("metrics".into())
            .spawn(server.accept_loop(OPEN_METRICS, page))?;
        Ok(server)
    }

    fn metrics(&self) -> String {
        self.open_gauge.set(self.open.occupied() as i64);
        self.gate.metrics() + &metrics::render(&self.registry)
    }

    async fn report_load(&self) -> Infallible {
        loop {
            sleep(Duration::from_secs(1)).await;
            if let (Puzzles::Auto, Some(work)) = (self.gate.config().puzzles, self.gate.demand()) {
                tracing::warn!("the server is under load; asking clients for {work}");
                sleep(Duration::from_secs(60)).await;
            }
        }
    }
}
