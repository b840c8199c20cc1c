#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod client;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod hello;
pub mod keys;
mod proxy;
mod refusal;
mod wire;

pub use client::{ClientStream, Connector, ConnectorConfig};
pub use cll_replay as replay;
pub use error::{ConnectError, Error};
pub use gate::{Admitted, Gate, GateConfig, Puzzles};
pub use proxy::{Forwarder, Front, FrontConfig, ProxyProtocol};
pub use refusal::Refusal;
