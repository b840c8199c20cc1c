//! TLS 1.3 with CLL's certificates.

use std::{
    io::{self, ErrorKind, Read},
    sync::Arc,
    time::SystemTime,
};

use cll_ca::Token;
use cll_pki::{Certificate, PrivateKey, RevocationList, Role, TrustBundle, VerifyError};
use rustls::{
    ClientConfig, ClientConnection, Connection, DigitallySignedStruct, Error, ServerConfig,
    ServerConnection, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    version::TLS13,
};

use crate::frame::MAX_DATA_LEN;

/// Keeps this exchange apart from any other use of TLS, and carries its version.
const ALPN: &[u8] = b"cll-enrol/1";
const PROOF_LABEL: &[u8] = b"CLL enrolment proof\0";

/// How a host knows a true issuer.
#[derive(Debug, Clone)]
pub enum Anchor {
    /// The CA that the token pins has signed the issuer's certificate.
    Token(Token),
    /// A CA of this bundle has, and none of these lists revokes the issuer's key.
    Bundle(TrustBundle, Vec<RevocationList>),
}

impl Anchor {
    fn check(&self, issuer: &Certificate, chain: &[CertificateDer<'_>]) -> Result<(), VerifyError> {
        let now = SystemTime::now();
        match self {
            Self::Token(token) => {
                let ca = chain.first().and_then(|der| Certificate::from_der(der).ok());
                if !ca.is_some_and(|ca| token.pins(&ca) && issuer.is_signed_by(&ca)) {
                    return Err(VerifyError::Refused("it is not of the token's CA".to_owned()));
                }
                if !issuer.roles().contains(&Role::Issuer) {
                    return Err(VerifyError::MissingRole(Role::Issuer));
                }
                issuer.check_validity(now)
            }
            Self::Bundle(trust, lists) => {
                if lists.iter().any(|list| list.revokes(&issuer.public_key().fingerprint())) {
                    return Err(VerifyError::Revoked(issuer.name().to_owned()));
                }
                trust.verify(issuer, Role::Issuer, now).map(drop)
            }
        }
    }
}

impl ServerCertVerifier for Anchor {
    fn verify_server_cert(
        &self,
        issuer: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(&parse(issuer)?, chain).map_err(refusal)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(refusal("only TLS 1.3 is spoken"))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        issuer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let is_valid = parse(issuer)?.public_key().verifies(message, signed.signature());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(refusal("its signature is wrong"))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

fn parse(der: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(refusal)
}

fn refusal(cause: impl ToString) -> Error {
    Error::General(cause.to_string())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn server_config(
    key: &PrivateKey,
    chain: [&Certificate; 2],
) -> Result<Arc<ServerConfig>, Error> {
    let key = PrivateKeyDer::from_pem_slice(key.to_pem().as_bytes()).map_err(refusal)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(chain.map(|link| link.der().to_vec().into()).into(), key)?;
    (config.alpn_protocols, config.send_tls13_tickets) = (vec![ALPN.into()], 0);
    Ok(config.into())
}

/// One end of a TLS connection that carries one line each way.
#[derive(Debug)]
pub(crate) struct Tunnel {
    connection: Connection,
    line: Vec<u8>,
    max_line_len: usize,
}

impl Tunnel {
    pub(crate) fn client(anchor: &Anchor, max_line_len: usize) -> Result<Self, Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(anchor.clone()))
            .with_no_client_auth();
        (config.alpn_protocols, config.enable_sni) = (vec![ALPN.into()], false);
        let name = ServerName::try_from("issuer").map_err(refusal)?;
        Ok(Self::new(ClientConnection::new(config.into(), name)?.into(), max_line_len))
    }

    pub(crate) fn server(config: Arc<ServerConfig>, max_line_len: usize) -> Result<Self, Error> {
        Ok(Self::new(ServerConnection::new(config)?.into(), max_line_len))
    }

    fn new(mut connection: Connection, max_line_len: usize) -> Self {
        connection.set_buffer_limit(None); // each end writes one line
        Self { connection, line: Vec::new(), max_line_len }
    }

    /// Takes the data of a frame, and returns the other end's line once that is whole.
    pub(crate) fn receive(&mut self, mut data: &[u8]) -> io::Result<Option<Vec<u8>>> {
        while !data.is_empty() && self.connection.read_tls(&mut data)? > 0 {
            self.connection.process_new_packets().map_err(|error| match error {
                Error::General(cause) => io::Error::other(cause),
                error => io::Error::other(error),
            })?;
        }
        match self.connection.reader().read_to_end(&mut self.line) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ if self.line.len() > self.max_line_len => Err(io::Error::other("it sent too much")),
            _ => Ok(self.line.ends_with(b"\n").then(|| std::mem::take(&mut self.line))),
        }
    }

    pub(crate) fn send(&mut self, line: &[u8]) -> io::Result<()> {
        io::Write::write_all(&mut self.connection.writer(), line)
    }

    /// The data for the next frame. It is empty if there is nothing to send.
    pub(crate) fn next_data(&mut self) -> Vec<u8> {
        let mut data = vec![0; MAX_DATA_LEN];
        let len = self.connection.write_tls(&mut &mut data[..]).unwrap_or(0);
        data.truncate(len);
        data
    }

    /// What the host signs to prove its key: the channel binding of RFC 9266. `None` until the
    /// handshake is complete, and so until the issuer is authenticated.
    pub(crate) fn challenge(&self) -> Option<Vec<u8>> {
        let label = b"EXPORTER-Channel-Binding";
        let binding = self.connection.export_keying_material([0; 32], label, Some(&[])).ok();
        let binding = binding.filter(|_| !self.connection.is_handshaking())?;
        Some([PROOF_LABEL, &binding].concat())
    }
}
