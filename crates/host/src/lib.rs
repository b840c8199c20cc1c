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
mod folder;
mod metrics;
mod network;
#[cfg(test)]
mod samples;
mod threads;
mod validity;
mod warnings;

pub use address::Address;
pub use admin::doctor::{Finding, Verdict, doctor};
pub use admin::rollback::{Rollback, confirm};
pub use control::client::{reload, status};
pub use control::status::{FailedHost, Failure, Flood, Peer, PlainNeighbour, Revocations, Status};
pub use daemon::{Daemon, Handle, Startup};
pub use error::Error;
pub use folder::paths::Paths;
use folder::{config, paths};
pub use network::{Down, down, keep_closed};
