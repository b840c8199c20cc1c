//! The `clld` daemon as a library.
//!
//! [`enrol`] writes a host's folder. A [`Daemon`] protects an interface with it, [`status`] asks
//! that daemon how it is doing, and [`down`] opens the interface again.

#![forbid(unsafe_code)]

mod address;
mod config;
mod control;
mod daemon;
pub mod demo;
pub mod enrol;
mod error;
mod paths;
mod status;
mod takeover;

pub use address::Address;
pub use control::status;
pub use daemon::{Daemon, Stopper};
pub use error::Error;
pub use paths::Paths;
pub use status::{Flood, Peer, Status};
pub use takeover::{Down, down};
