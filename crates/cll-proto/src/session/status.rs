use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use cll_pki::{Certificate, Mac};

use crate::Cipher;

/// How far an association has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerState {
    /// There are keys, but the peer has not used them yet.
    Incomplete,
    /// Both sides use the keys.
    Established,
    /// The association has ended. The peer is kept for a few minutes, to refuse replayed requests.
    Closed,
}

/// A peer, as [`Endpoint::peers`](crate::Endpoint::peers) reports it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PeerStatus {
    /// The peer's certified MAC.
    pub mac: Mac,
    /// The peer's verified certificate.
    pub certificate: Arc<Certificate>,
    /// The address that DHCP gave the peer.
    pub lease: Option<Ipv4Addr>,
    /// Whether frames are compressed.
    pub is_compressed: bool,
    /// Whether the keys in use came from ML-KEM as well as X25519.
    pub is_post_quantum: bool,
    /// Whether frames to the peer travel in UDP datagrams. Only `clld` sends those.
    #[doc(hidden)] // no part of the API
    pub uses_udp: bool,
    /// The MTU of the peer's link. A host of version 1 does not tell it.
    pub link_mtu: Option<u16>,
    /// How far the association has come.
    pub state: PeerState,
    /// The ciphers for sending and for receiving.
    pub ciphers: Option<(Cipher, Cipher)>,
    /// The age of the keys in use.
    pub key_age: Option<Duration>,
    /// How many handshakes were completed, rekeys included.
    pub handshakes: u64,
    /// The bytes of plain frames received.
    pub rx_bytes: u64,
    /// The bytes of plain frames sent.
    pub tx_bytes: u64,
}
