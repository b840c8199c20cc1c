//! The ciphers, how two hosts choose among them, and the protocol's hash.

use std::fmt;

use ring::{aead, digest};

pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = digest::digest(&digest::SHA256, bytes);
    std::array::from_fn(|index| digest.as_ref()[index])
}

/// How frames in one direction are protected. Parses from the name that it displays as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cipher {
    /// `auth-only`: GMAC with AES-256. Frames cannot be forged, but anyone can read them.
    AuthOnly = 0,
    /// `aes128-gcm`
    Aes128Gcm = 1,
    /// `aes256-gcm`
    Aes256Gcm = 2,
    /// `chacha20-poly1305`: the fastest on a CPU without AES instructions.
    ChaCha20Poly1305 = 3,
}

impl Cipher {
    /// In the order in which they stand in for a cipher that the receiver does not accept.
    pub(crate) const ALL: [Self; 4] =
        [Self::Aes128Gcm, Self::Aes256Gcm, Self::ChaCha20Poly1305, Self::AuthOnly];

    fn name(self) -> &'static str {
        match self {
            Self::AuthOnly => "auth-only",
            Self::Aes128Gcm => "aes128-gcm",
            Self::Aes256Gcm => "aes256-gcm",
            Self::ChaCha20Poly1305 => "chacha20-poly1305",
        }
    }

    /// Whether a `min_cipher` of `minimum` rules this cipher out.
    #[doc(hidden)] // no part of the API
    pub fn is_below(self, minimum: Self) -> bool {
        self.secrecy_bits() < minimum.secrecy_bits()
    }

    fn secrecy_bits(self) -> u16 {
        match self {
            Self::AuthOnly => 0,
            Self::Aes128Gcm => 128,
            Self::Aes256Gcm | Self::ChaCha20Poly1305 => 256,
        }
    }

    pub(crate) fn algorithm(self) -> &'static aead::Algorithm {
        match self {
            Self::Aes128Gcm => &aead::AES_128_GCM,
            Self::AuthOnly | Self::Aes256Gcm => &aead::AES_256_GCM,
            Self::ChaCha20Poly1305 => &aead::CHACHA20_POLY1305,
        }
    }

    fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl fmt::Display for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The ciphers that a host offers in a handshake. Unknown cipher numbers are ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CipherOffer {
    pub(crate) preferred: u8,
    /// One bit for each cipher that the host will use, in either direction.
    pub(crate) accepted: u8,
}

impl CipherOffer {
    pub(crate) fn new(preferred: Cipher, minimum: Cipher) -> Self {
        let strong = Cipher::ALL.into_iter().filter(|cipher| !cipher.is_below(minimum));
        Self { preferred: preferred as u8, accepted: strong.map(Cipher::bit).sum() }
    }

    pub(crate) fn only(cipher: Cipher) -> Self {
        Self { preferred: cipher as u8, accepted: cipher.bit() }
    }

    /// The cipher for frames from this offer's host to `receiver`'s.
    pub(crate) fn toward(self, receiver: Self) -> Option<Cipher> {
        let mut common =
            Cipher::ALL.into_iter().filter(|c| c.bit() & self.accepted & receiver.accepted != 0);
        common.clone().find(|&cipher| cipher as u8 == self.preferred).or_else(|| common.next())
    }
}
