//! The two TCP proxies: a gate in front of a server, and a solver in front of a client.

mod backend;
mod descriptors;
mod forwarder;
mod front;
mod header;
mod listener;
mod relay;
mod throttle;

pub use forwarder::Forwarder;
pub use front::{Front, FrontConfig};
pub use header::ProxyProtocol;
