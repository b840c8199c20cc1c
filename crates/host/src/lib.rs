//! The `clld` daemon as a library.
//!
//! [`enrol`] writes a host's folder. A [`Daemon`] protects an interface with it, [`status`] asks
//! that daemon how it is doing, [`reload`] has it read the folder again, [`pause`] lets it use a
//! network without CLL, and [`down`] opens the interface. [`doctor`] looks for mistakes, and a
//! [`Rollback`] guards against a lock-out.

// Each module imports only from those before it: `error`, `threads`, `findings`, `folder`,
// `control`, `metrics`, `network`, `fleet`, `datapath`, `daemon`, `admin` and `demo`.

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
mod fleet;
mod folder;
mod metrics;
mod neighbour;
mod network;
#[cfg(all(test, feature = "_checkout"))]
mod samples;
mod threads;

pub use address::Address;
pub use admin::doctor::{doctor, doctor_with_peer};
pub use admin::down::{Down, down};
pub use admin::rollback::{Rollback, confirm};
pub use control::client::{pause, reload, resume, status};
pub use control::status::{
    FailedHost, Failure, Flood, Guest, LegacyHost, Peer, PlainNeighbour, Revocations, Status,
};
pub use daemon::{handle::Handle, main_loop::Daemon, start::Startup};
pub use error::Error;
pub use findings::{Finding, Verdict};
pub use folder::{config::policy::Setting, paths::Paths};
#[doc(hidden)]
pub use network::survey::Hints;
pub use network::takeover::keep_closed;

// For the commands of `clld`. No part of the API.
#[doc(hidden)]
pub use self::{
    admin::setup,
    fleet::{join::join, serve::serve_issuer},
    folder::config::policy::check_policy,
};
