//! A tokio-rustls client that solves the puzzles of `gate_server` or of `cll-gate serve`.
//!
//! ```text
//! cargo run --example gate_client -- 127.0.0.1:8443 localhost server.crt
//! ```

use std::{error::Error, sync::Arc};

use cll_gate::{Connector, ConnectorConfig};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::ring,
        pki_types::{CertificateDer, pem::PemObject},
    },
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, address, name, trusted] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: gate_client HOST:PORT NAME CA_CERTIFICATE".into());
    };
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(trusted)?)?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is light to build")]
    let provider = ring::default_provider().into();
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();

    // Keep one connector for all connections to a gate.
    let connector = Connector::new(ConnectorConfig::default())?;
    let stream = connector.wrap(TcpStream::connect(address).await?);
    let mut stream =
        TlsConnector::from(Arc::new(tls)).connect(name.clone().try_into()?, stream).await?;

    stream.write_all(format!("GET / HTTP/1.0\r\nHost: {name}\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.take(1 << 20).read_to_string(&mut response).await?;
    print!("{response}");
    Ok(())
}
