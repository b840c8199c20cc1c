use std::net::IpAddr;

use cll_pki::Mac;

use crate::Cipher;

/// Why an [`Endpoint`](crate::Endpoint) cannot be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum ConfigError {
    #[error("{key} is out of range; use {range}")]
    #[non_exhaustive]
    OutOfRange { key: &'static str, range: &'static str },
    #[error("{0:?} is not a cipher; use aes128-gcm, aes256-gcm, chacha20-poly1305 or auth-only")]
    CipherName(String),
    #[error("cipher {0} is weaker than min_cipher {1}; change one of them")]
    CipherBelowMinimum(Cipher, Cipher),
    #[error(
        "the link's MTU is {mtu}, but a handshake with this certificate needs {needed}; \
         raise the MTU or use an Ed25519 key"
    )]
    #[non_exhaustive]
    MtuTooSmall { mtu: u16, needed: usize },
    #[error(
        "the link's MTU is {0}, but post-quantum keys need {needed}; raise the MTU, or set post_quantum \
         to \"prefer\"",
        needed = crate::wire::kem::MIN_MTU
    )]
    MtuTooSmallForPostQuantum(u16),
    #[error("the certificate of {0:?} is not a host's; use one that binds a MAC")]
    NotAHost(String),
    #[error("the key does not belong to the certificate of {0:?}; use the key it was issued for")]
    KeyMismatch(String),
    #[error("the certificate of {0:?} grants no pool; use the dhcp.crt of `--dhcp-server`")]
    NotADhcpServer(String),
    #[error("the new certificate is for {1}, but this host runs as {0}; that needs a restart")]
    MacChanged(Mac, Mac),
    #[error("EtherType {0:#06x} cannot pass in plaintext; list the hosts that need IP as legacy")]
    EthertypeReserved(u16),
    #[error("the legacy entry for {ip} at {mac} {fault}; correct or remove it")]
    #[non_exhaustive]
    Legacy { ip: IpAddr, mac: Mac, fault: &'static str },
}
