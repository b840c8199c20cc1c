//! The exchange by which a host joins a LAN or renews its certificate.
//!
//! It is TLS 1.3, carried in Ethernet frames as EAP-TLS is, so the host needs neither an address
//! nor a valid certificate. An `Issuer` takes frames and returns frames, and a `Client` works
//! over any `Wire`. `docs/protocol.md` in the repository has the formats.
//!
//! The formats are stable. This crate has no stable API: it is public only for CLL's own programs,
//! and any release may change it.

#![forbid(unsafe_code)]

mod client;
mod frame;
mod issuer;
mod messages;
mod sessions;
#[cfg(test)]
mod tests;
mod tls;

#[doc(hidden)]
pub use self::{
    client::{Client, Error, Wire},
    issuer::Issuer,
    messages::{Ask, Parcel},
    tls::Anchor,
};
