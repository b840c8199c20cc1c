//! The Unix sockets through which commands reach a running daemon and its rollback watcher.

pub(crate) mod client;
pub(crate) mod request;
pub(crate) mod server;
pub(crate) mod socket;
pub(crate) mod status;
pub(crate) mod watcher;
