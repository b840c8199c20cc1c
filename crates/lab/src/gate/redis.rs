use std::{net::SocketAddr, process::Command, time::Duration};

use tempfile::TempDir;

use super::unused_address;
use crate::lan::Process;

/// A `redis-server` that saves nothing.
#[derive(Debug)]
pub struct Redis {
    /// Where it listens.
    pub address: SocketAddr,
    /// The server itself.
    pub process: Process,
    _folder: TempDir,
}

impl Redis {
    /// Starts the server, and waits until it accepts connections.
    pub fn start() -> Self {
        let (address, folder) = (unused_address(), tempfile::tempdir().unwrap());
        let (ip, port) = (address.ip().to_string(), address.port().to_string());
        let arguments = ["--bind", &ip, "--port", &port, "--save", "", "--protected-mode", "no"];
        let process =
            Process::spawn("redis-server", &arguments, folder.path(), Duration::from_secs(180));
        process.wait_for("Ready to accept connections");
        Self { address, process, _folder: folder }
    }

    /// The URL for a replay store.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// The reply to a command whose words are separated by spaces.
    pub fn command(&self, command: &str) -> String {
        let mut cli = Command::new("redis-cli");
        let output = cli.args(["-u", &self.url()]).args(command.split(' ')).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}
