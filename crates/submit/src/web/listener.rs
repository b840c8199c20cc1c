//! HTTP/1.1, with or without TLS, and with a bound on everything that a client can hold.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
};
use hyper::{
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

use super::{Failure, throttle::Throttle};
use crate::{
    disk,
    error::{InFile, Result, internal, invalid},
};

/// Each may have a file open too, and 1024 descriptors are a usual limit.
const MAX_CONNECTIONS: usize = 480;
const MAX_BUFFER_LEN: usize = 1 << 16;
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
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}/", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until the process ends.
    pub(crate) fn run(self, router: Router, requests_per_minute: u32) -> Result {
        let throttle = Arc::new(Throttle::new(requests_per_minute, Instant::now()));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.max_blocking_threads(32).enable_all().build()?;
        runtime.block_on(self.accept(super::finish(router), throttle))
    }

    async fn accept(self, router: Router, throttle: Arc<Throttle>) -> Result {
        let socket = TcpListener::from_std(self.socket)?;
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await.map_err(internal)?;
            let (stream, peer) = match socket.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let Some(share) = throttle.connect(peer.ip()) else { continue };
            let (tls, router, throttle) = (self.tls.clone(), router.clone(), throttle.clone());
            tokio::spawn(timeout(CONNECTION_TIMEOUT, async move {
                let _held = (place, share);
                let Some(tls) = tls else { return talk(stream, peer.ip(), router, throttle).await };
                if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
                    talk(stream, peer.ip(), router, throttle).await;
                }
            }));
        }
    }
}

async fn talk(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: IpAddr,
    router: Router,
    throttle: Arc<Throttle>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request| {
        let answer = throttle.allows_request(client, Instant::now()).then(|| router.call(request));
        async move {
            let Some(answer) = answer else {
                let message = "too many requests from your address; wait a minute".to_owned();
                let failure = Failure { status: StatusCode::TOO_MANY_REQUESTS, message };
                return Ok(([(header::RETRY_AFTER, "60")], failure).into_response());
            };
            answer.await
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_BUFFER_LEN);
    // A client that hangs up or talks nonsense is nothing that the operator could fix.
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
