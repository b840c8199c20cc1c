//! The real binary between real clients and nginx, on loopback.

mod backend;
mod calls;
mod idle;
mod lifetime;
mod load;
mod puzzles;
mod replicas;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use cll_lab::gate::{Proxy, Site, TlsClient};

const GATE: &str = env!("CARGO_BIN_EXE_cll-gate");
const ALWAYS: &str = "--puzzles always --min-work 2^14";

fn serve(site: &Site, flags: &str) -> Proxy {
    Proxy::serve(GATE, site, site.address, flags)
}

fn connect(site: &Site, gate: &Proxy, flags: &str) -> Proxy {
    Proxy::connect(GATE, site, gate.address, flags)
}

/// What it printed, as an error if it failed.
fn run(site: &Site, program: &str, arguments: &str) -> Result<String, String> {
    let process = site.spawn(program, arguments);
    if process.wait().success() { Ok(process.log()) } else { Err(process.log()) }
}

fn curl(site: &Site, to: &Proxy, flags: &str) -> Result<String, String> {
    let route = format!("--noproxy * --connect-to localhost:443:{}", to.address);
    run(
        site,
        "curl",
        &format!("-q -sS --fail --cacert server.crt {route} {flags} https://localhost/"),
    )
}

fn send(to: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(to).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

fn first_byte(stream: &mut TcpStream) -> u8 {
    let mut byte = [0];
    stream.read_exact(&mut byte).unwrap();
    byte[0]
}
