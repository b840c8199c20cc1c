//! What each release stored, answered and printed, which every later version must still honour.

mod control;
mod record;
mod reports;
mod state;
mod v2;

use std::{os::unix::net::UnixStream, path::Path};

use cll_lab::assert_says_all;

use crate::*;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/host/tests/samples/v1");
const REPORTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1");

/// A file of each kind that `cert inspect` and `cert verify` know.
const INSPECTED: [&str; 6] = [
    "alice/host.crt",
    "alice/host.key",
    "server/dhcp.crt",
    "server/dhcp.secret",
    "laptop/dhcp.secret",
    "ca/revoked.crl",
];

/// Host `n`, with no address and a copy of one of the `folders`. Git keeps no modes.
fn host_from(lan: &mut Lan, folders: &str, name: &str, n: u8) -> Host {
    let host = lan.add_host(n, 1500);
    host.sh(&format!(
        "ip -4 address flush dev eth0; cp -r '{folders}/{name}' host{n}; chmod -R go= host{n}"
    ));
    host
}

/// What the daemon on `host` answers, with no command of ours between.
fn ask(lan: &Lan, host: &Host, request: &str) -> String {
    let socket = lan.folder().join(format!("host{}/state/control.sock", host.n));
    let mut daemon = UnixStream::connect(socket).unwrap();
    daemon.set_read_timeout(Some(PATIENCE)).unwrap();
    daemon.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(daemon).unwrap()
}

/// What `cert COMMAND --json` prints for each of the [`INSPECTED`] files in `folders`.
fn cert_reports(host: &Host, folders: &str, command: &str) -> String {
    let report = |file| host.sh(&format!("cd '{folders}'; {CLLD} cert {command} --json {file}"));
    INSPECTED.map(report).concat()
}

/// The JSON values that follow each other in `text`.
fn values(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter::<Value>().map(Result::unwrap).collect()
}

fn read(folder: &str, name: &str) -> String {
    fs::read_to_string(Path::new(folder).join(name)).unwrap()
}
