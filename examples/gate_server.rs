//! A tokio-rustls server that asks every client for a puzzle. `gate_client` is its client.
//!
//! ```text
//! openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=localhost \
//!     -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE
//! cargo run --example gate_server -- 127.0.0.1:8443 server.crt server.key
//! ```

use std::{error::Error, net::SocketAddr, sync::Arc, time::Duration};

use cll_gate::{Gate, GateConfig, Puzzles};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result {
    let [_, address, chain, key] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: gate_server ADDR:PORT CERTIFICATE KEY".into());
    };
    let chain = CertificateDer::pem_file_iter(chain)?.collect::<std::result::Result<_, _>>()?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is light to build")]
    let provider = ring::default_provider().into();
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    let tls = TlsAcceptor::from(Arc::new(tls));

    let mut config = GateConfig::default();
    // By default it asks only under load.
    config.puzzles = Puzzles::Always;
    let gate = Gate::new(config)?;

    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of descriptors, most likely. That passes.
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        let (gate, tls) = (gate.clone(), tls.clone());
        tokio::spawn(async move {
            if let Err(error) = serve(&gate, &tls, stream, peer).await {
                println!("{peer}: {error}");
            }
        });
    }
}

async fn serve(gate: &Gate, tls: &TlsAcceptor, stream: TcpStream, peer: SocketAddr) -> Result {
    let admitted = gate.accept(stream, peer.ip()).await?;
    // The gate's time-outs end here, and the server's own begin.
    let greet = async {
        let mut stream = tls.accept(admitted).await?;
        let mut request = BufReader::new((&mut stream).take(8 << 10)).lines();
        while request.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nYou are through.\n").await?;
        stream.shutdown().await
    };
    Ok(timeout(Duration::from_secs(10), greet).await??)
}
