//! The control socket, through which commands reach a running daemon.

pub(crate) mod client;
pub(crate) mod server;
pub(crate) mod socket;
pub(crate) mod status;

const SOCKET: &str = "control.sock";
const STATUS: &str = "1 status\n";
const RELOAD: &str = "1 reload\n";
const STOP: &str = "1 stop\n";
