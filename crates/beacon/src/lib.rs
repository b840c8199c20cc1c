#![cfg_attr(feature = "tokio", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "tokio"), doc = "Random beacons that verify with one hash.")]
#![forbid(unsafe_code)]

mod beacon;
#[cfg(feature = "tokio")]
mod client;
#[cfg(any(feature = "tokio", feature = "server"))]
mod dns;
mod emergency;
mod emitter;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod generator;
mod metadata;
mod package;
mod request;
mod schedule;
#[cfg(feature = "server")]
mod server;
mod time;
mod verifier;
mod wire;

pub use beacon::Beacon;
#[cfg(feature = "tokio")]
pub use client::{Client, ClientConfig, Source};
#[doc(no_inline)]
pub use cll_pki::TrustBundle;
#[cfg(any(feature = "tokio", feature = "server"))]
pub use dns::DomainName;
pub use emergency::{Check, Checked};
pub use emitter::{Emitter, EmitterConfig, Offer, Pause};
pub use error::{Error, Refusal};
pub use generator::Generator;
pub use package::Package;
pub use request::Request;
pub use schedule::Schedule;
#[cfg(feature = "server")]
pub use server::{Folder, FolderConfig, Server, ServerConfig};
pub use time::Now;
pub use verifier::{Heard, Status, Verifier, VerifierConfig};
pub use wire::{ETHERTYPE, MAX_MESSAGE_LEN, is_beacon_message};
