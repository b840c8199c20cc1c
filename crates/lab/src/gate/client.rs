use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use cll_gate::Connector;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpSocket,
    time::timeout,
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, ClientConnection, RootCertStore,
        client::Resumption,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
        version::{TLS12, TLS13},
    },
};

use super::Site;

/// Not the address that floods come from.
const SOURCE: ([u8; 4], u16) = ([127, 0, 0, 2], 0);
const TIMEOUT: Duration = Duration::from_secs(20);

/// A rustls client of a [`Site`], which makes a full handshake every time.
#[derive(Debug, Clone)]
pub struct TlsClient {
    config: Arc<ClientConfig>,
    connector: Option<Connector>,
}

impl TlsClient {
    /// With TLS 1.3.
    pub fn new(site: &Site) -> Self {
        Self::with(site, true, |_| {})
    }

    /// With TLS 1.3 or 1.2, and any other change to its settings.
    pub fn with(site: &Site, tls13: bool, change: impl FnOnce(&mut ClientConfig)) -> Self {
        let certificate = |name| CertificateDer::from_pem_file(site.folder().join(name)).unwrap();
        let key = PrivateKeyDer::from_pem_file(site.folder().join("client.key")).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate("server.crt")).unwrap();
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is light to build"
        )]
        let provider = ring::default_provider().into();
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[if tls13 { &TLS13 } else { &TLS12 }])
            .unwrap()
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate("client.crt")], key)
            .unwrap();
        config.resumption = Resumption::disabled();
        change(&mut config);
        Self { config: Arc::new(config), connector: None }
    }

    /// The same client, which also solves a gate's puzzles.
    pub fn through(&self, connector: Connector) -> Self {
        Self { config: Arc::clone(&self.config), connector: Some(connector) }
    }

    /// The records of a new ClientHello.
    pub fn hello(&self) -> Vec<u8> {
        let mut connection = ClientConnection::new(Arc::clone(&self.config), name()).unwrap();
        let mut records = Vec::new();
        while connection.wants_write() {
            connection.write_tls(&mut records).unwrap();
        }
        records
    }

    /// The body of `/`.
    pub async fn page(&self, address: SocketAddr) -> io::Result<String> {
        let mut body = Vec::new();
        self.get(address, "/", &mut body).await?;
        Ok(String::from_utf8(body).unwrap())
    }

    /// Connects, writes the body of `path` to `body`, and returns its length.
    pub async fn get(
        &self,
        address: SocketAddr,
        path: &str,
        body: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<u64> {
        let get = async {
            let socket = TcpSocket::new_v4()?;
            socket.bind(SOURCE.into())?;
            let stream = socket.connect(address).await?;
            stream.set_nodelay(true)?;
            match &self.connector {
                Some(it) => Self::request(self.handshake(it.wrap(stream)).await?, path, body).await,
                None => Self::request(self.handshake(stream).await?, path, body).await,
            }
        };
        timeout(TIMEOUT, get).await?
    }

    /// Starts TLS on `stream` as it is.
    pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> io::Result<TlsStream<S>> {
        TlsConnector::from(Arc::clone(&self.config)).connect(name(), stream).await
    }

    /// Writes the body of `path` to `body`, and returns its length.
    pub async fn request(
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        path: &str,
        body: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<u64> {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.flush().await?;
        let (mut response, mut head) = (BufReader::with_capacity(16 << 10, stream), String::new());
        while response.read_line(&mut head).await? > "\r\n".len() {}
        if !head.starts_with("HTTP/1.1 200") {
            return Err(io::Error::other(format!("the response was {head:?}")));
        }
        tokio::io::copy_buf(&mut response, body).await
    }
}

fn name() -> ServerName<'static> {
    "localhost".try_into().unwrap()
}
