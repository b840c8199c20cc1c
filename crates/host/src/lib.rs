//! The `clld` daemon as a library.
//!
//! [`enrol`] writes a host's folder. A [`Daemon`] protects an interface with it, [`status`] asks
//! that daemon how it is doing, [`reload`] has it read the folder again, and [`down`] opens the
//! interface. [`doctor`] looks for mistakes, and a [`Rollback`] guards against a lock-out.

#![forbid(unsafe_code)]

mod address;
mod admin;
mod control;
mod daemon;
mod datapath;
pub mod demo;
pub mod enrol;
mod error;
mod findings;
mod folder;
mod metrics;
mod network;
#[cfg(test)]
mod samples;
mod threads;

pub use address::Address;
pub use admin::doctor::doctor;
pub use admin::down::{Down, down};
pub use admin::rollback::{Rollback, confirm};
pub use control::client::{pause, reload, resume, status};
pub use control::status::{
    FailedHost, Failure, Flood, LegacyHost, Peer, PlainNeighbour, Revocations, Status,
};
pub use daemon::{handle::Handle, main_loop::Daemon, start::Startup};
pub use error::Error;
pub use findings::{Finding, Verdict};
pub use folder::paths::Paths;
pub use network::takeover::keep_closed;
