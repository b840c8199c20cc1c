//! Real servers, clients and bounded floods for the TLS gate and the tower layer, all on loopback.

mod beacons;
mod browser;
mod client;
pub mod load;
mod proxy;
mod redis;
mod site;
pub mod wire;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::Duration,
};

pub use self::{
    beacons::BeaconServer, browser::Browser, client::TlsClient, proxy::Proxy, redis::Redis,
    site::Site,
};

/// For a program that cannot choose a port itself. The address is this process's own, and the
/// port is below those that the kernel hands out.
pub fn unused_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(10_000);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    ([127, 64 + high, middle, low], NEXT_PORT.fetch_add(1, Relaxed)).into()
}

/// The whole response to a request in plain HTTP.
pub fn http_get(address: SocketAddr, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The value of a gate's metric, which is named without `cll_gate_`.
#[track_caller]
pub fn metric(exposition: &str, name: &str) -> u64 {
    let prefix = format!("cll_gate_{name} ");
    let value = exposition.lines().find_map(|line| line.strip_prefix(&prefix));
    value.unwrap_or_else(|| panic!("no {name} in\n{exposition}")).parse().unwrap()
}
