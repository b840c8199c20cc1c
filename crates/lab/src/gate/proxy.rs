use std::net::SocketAddr;

use super::{Site, http_get, metric};
use crate::lan::{Process, wait_until};

/// A running `cll-gate serve` or `cll-gate connect`.
#[derive(Debug)]
pub struct Proxy {
    /// Where it listens.
    pub address: SocketAddr,
    /// The program.
    pub process: Process,
}

impl Proxy {
    /// `serve` in front of `backend`, with metrics and more `flags`.
    pub fn serve(binary: &str, site: &Site, backend: SocketAddr, flags: &str) -> Self {
        Self::start(
            binary,
            site,
            &format!("serve --backend {backend} --metrics 127.0.0.1:0 {flags}"),
        )
    }

    /// `connect` to the gate at `server`, with more `flags`.
    pub fn connect(binary: &str, site: &Site, server: SocketAddr, flags: &str) -> Self {
        Self::start(binary, site, &format!("connect --server {server} {flags}"))
    }

    fn start(binary: &str, site: &Site, arguments: &str) -> Self {
        let process = site.spawn(binary, &format!("{arguments} --listen 127.0.0.1:0"));
        process.wait_for("listening on ");
        Self { address: address_after(&process, "listening on "), process }
    }

    /// Where `serve` has its metrics.
    pub fn metrics_address(&self) -> SocketAddr {
        address_after(&self.process, "http://")
    }

    /// One of them, named without `cll_gate_`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        metric(&http_get(self.metrics_address(), "/metrics"), name)
    }

    /// Waits until a metric has this value.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, value: u64) {
        wait_until(&format!("{name} is {value}"), || self.metric(name) == value);
    }
}

fn address_after(process: &Process, words: &str) -> SocketAddr {
    let log = process.log();
    log.split_once(words).unwrap().1.split([' ', '/']).next().unwrap().parse().unwrap()
}
