//! Many real daemons on one switch, which all begin to talk to each other at once.

use std::{
    collections::BTreeSet,
    fs,
    net::{IpAddr, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Host, Lan};
use crate::{ip, mac};

/// How often a host sends again to those who have not heard it.
const INTERVAL: Duration = Duration::from_millis(500);

/// How a run of [`connect_all_pairs`] ended.
#[derive(Debug)]
pub struct AllPairs {
    /// The time until each host had heard from every other.
    pub time: Duration,
    /// What each host's `clld status --json` said then.
    pub statuses: Vec<Value>,
}

/// Starts the binary `clld` on `count` hosts, and has each send a datagram to every other.
/// It panics if some have not arrived within `patience`.
pub fn connect_all_pairs(clld: &str, count: u8, patience: Duration) -> AllPairs {
    let mut lan = Lan::default();
    let hosts: Vec<_> = (1..=count).map(|n| lan.add_host(n, 1500)).collect();
    let rows: String = (1..=count).map(|n| format!("host{n},{},{}/24\n", mac(n), ip(n))).collect();
    fs::write(lan.folder().join("hosts.csv"), rows).unwrap();
    hosts[0].sh(&format!(
        "{clld} cert ca --dir ca --name lab; {clld} cert issue --ca ca --from hosts.csv"
    ));
    let start = |host: &Host| {
        host.spawn(clld, &["run", "--dir", &format!("host{}", host.n), "--interface", "eth0"])
    };
    let daemons: Vec<_> = hosts.iter().map(start).collect();
    daemons.iter().for_each(|daemon| daemon.wait_for("is up"));

    // Linux keeps only 1024 learned neighbours for all namespaces together, so only five hosts
    // search for theirs.
    let neighbours: String = (1..=count)
        .map(|n| format!("neighbour add {} lladdr {} dev cll0\n", ip(n), mac(n)))
        .collect();
    fs::write(lan.folder().join("neighbours"), neighbours).unwrap();
    hosts[5..].iter().for_each(|host| _ = host.sh("ip -batch neighbours"));

    let time = greet(&hosts, patience);
    let status = |host: &Host| {
        serde_json::from_str(&host.sh(&format!("{clld} status --json --dir host{}", host.n)))
    };
    AllPairs { time, statuses: hosts.iter().map(|host| status(host).unwrap()).collect() }
}

fn greet(hosts: &[Host], patience: Duration) -> Duration {
    let bind = |host: &Host| host.within(|| UdpSocket::bind((ip(host.n), 9))).unwrap();
    let sockets: Vec<_> = hosts.iter().map(bind).collect();
    sockets.iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let pairs = hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from.n, to.n)));
    let mut unheard: BTreeSet<(IpAddr, _)> =
        pairs.filter(|(from, to)| from != to).map(|(from, to)| (ip(from).into(), ip(to))).collect();

    let start = Instant::now();
    while !unheard.is_empty() {
        assert!(start.elapsed() < patience, "{} datagrams never arrived", unheard.len());
        for (host, socket) in hosts.iter().zip(&sockets) {
            let own = unheard.iter().filter(|(from, _)| *from == ip(host.n));
            own.for_each(|&(_, to)| _ = socket.send_to(b"hello", (to, 9)));
        }
        thread::sleep(INTERVAL);
        for (host, socket) in hosts.iter().zip(&sockets) {
            while let Ok((_, from)) = socket.recv_from(&mut [0]) {
                unheard.remove(&(from.ip(), ip(host.n)));
            }
        }
    }
    start.elapsed()
}
