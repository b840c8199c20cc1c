//! HTTP/1.1, with or without TLS, and with a bound on everything that a client can hold.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{Request, StatusCode, header},
    response::IntoResponse,
};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::{Failure, Limits, short_reads::ShortReads, throttle::Throttle};
use crate::{
    disk,
    error::{InFile, Result, internal, invalid},
};

const MAX_CONNECTIONS: u64 = 4096;
/// File descriptors for the databases of a term, downloads and the program itself.
const RESERVED_DESCRIPTORS: u64 = 128;
const BACKLOG: i32 = 2048;
const MAX_HEADERS_LEN: usize = 1 << 16;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(2 * 3600);

pub(crate) struct Listener {
    socket: std::net::TcpListener,
    pub(crate) address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, tls: Option<(&Path, &Path)>) -> Result<Self> {
        let tls = tls.map(|(certificates, key)| acceptor(certificates, key)).transpose()?;
        let socket = std::net::TcpListener::bind(address).map_err(|cause| {
            invalid(format!("cannot listen on {address}: {cause}; choose another port"))
        })?;
        // A whole class may connect in the same second.
        socket2::SockRef::from(&socket).listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}/", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `end` is ready.
    pub(crate) fn run(
        self,
        router: Router,
        limits: Limits,
        end: impl Future<Output = ()>,
    ) -> Result {
        let max_connections = connection_limit();
        let throttle = Arc::new(Throttle::new(limits, max_connections / 2, Instant::now()));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.max_blocking_threads(64).enable_all().build()?;
        runtime.block_on(async {
            tokio::select! {
                outcome = self.accept(super::finish(router), throttle, max_connections) => outcome,
                () = end => Ok(()),
            }
        })
    }

    async fn accept(
        self,
        router: Router,
        throttle: Arc<Throttle>,
        max_connections: usize,
    ) -> Result {
        let socket = TcpListener::from_std(self.socket)?;
        let permits = Arc::new(Semaphore::new(max_connections));
        loop {
            if permits.available_permits() == 0 {
                throttle
                    .warn(format_args!("all {max_connections} connections are in use; more wait"));
            }
            let permit = permits.clone().acquire_owned().await.map_err(internal)?;
            let (stream, peer) = match socket.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let Ok(client_permit) = throttle.connect(peer.ip()) else { continue };
            let (tls, router, throttle) = (self.tls.clone(), router.clone(), throttle.clone());
            tokio::spawn(timeout(CONNECTION_TIMEOUT, async move {
                let _permits = (permit, client_permit);
                let Some(tls) = tls else {
                    return serve_connection(stream, peer.ip(), router, throttle).await;
                };
                if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
                    serve_connection(stream, peer.ip(), router, throttle).await;
                }
            }));
        }
    }
}

/// Raises the limit on open files as far as it is needed and allowed. Each connection may have a
/// file open too.
fn connection_limit() -> usize {
    let descriptors = rlimit::increase_nofile_limit(4 * MAX_CONNECTIONS).unwrap_or(1024);
    (descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 2).clamp(16, MAX_CONNECTIONS) as usize
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    router: Router,
    throttle: Arc<Throttle>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request: Request<Incoming>| {
        let client = throttle.client(peer, request.headers());
        // The page that reports the limit needs it.
        let is_style_sheet = request.uri().path() == "/style.css";
        let answer = match is_style_sheet || throttle.allows_request(client, Instant::now()) {
            true => Ok(router.call(request)),
            false => {
                let message = "too many requests came from your address; wait a minute".to_owned();
                let failure = Failure { status: StatusCode::TOO_MANY_REQUESTS, message };
                let answer = failure.answer(request.headers(), request.uri().path());
                Err(([(header::RETRY_AFTER, "60")], answer).into_response())
            }
        };
        async move {
            match answer {
                Ok(answer) => answer.await,
                Err(refusal) => Ok(refusal),
            }
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEADERS_LEN);
    let (reader, writer) = tokio::io::split(stream);
    let stream = tokio::io::join(ShortReads(reader), writer);
    // A client that hangs up or sends malformed HTTP is nothing that the operator could fix.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

fn acceptor(certificates: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let chain = disk::load(certificates, |text| {
        let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        chain.ok_or_else(|| invalid("no certificate in PEM form is in it; check --tls-cert"))
    })?;
    let key = disk::load(key_file, |text| {
        PrivateKeyDer::from_pem_slice(text.as_bytes())
            .map_err(|_| invalid("no unencrypted key in PEM form is in it; check --tls-key"))
    })?;
    let config = rustls::ServerConfig::builder_with_provider(super::tls_provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|cause| invalid(format!("not usable with {}: {cause}", certificates.display())));
    Ok(Arc::new(config.in_file(key_file)?).into())
}
