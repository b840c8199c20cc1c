//! The exchange by which a host joins a LAN or renews its certificate.
//!
//! It is TLS 1.3, carried in Ethernet frames as EAP-TLS is, so the host needs neither an address
//! nor a valid certificate. An [`Issuer`] takes frames and returns frames, and a [`Client`] works
//! over any [`Wire`]. `docs/protocol.md` in the repository has the formats.
#![forbid(unsafe_code)]

mod client;
mod frame;
mod issuer;
mod messages;
mod sessions;
#[cfg(test)]
mod tests;
mod tls;

pub use client::{Client, Error, Wire};
pub use issuer::Issuer;
pub use messages::{Ask, Parcel};
pub use tls::Anchor;
