//! The real binary, on real kernels, under real programs.

mod attacks;
mod clocks;
mod crash;
mod demo;
mod diagnosis;
mod dissector;
mod drift;
mod firewall;
mod first_release;
mod fleet;
mod floating;
mod floods;
mod guard;
mod ipv6;
mod laptop;
mod links;
mod mdns;
mod metrics;
mod multicast;
mod peers;
mod privileges;
mod refusals;
mod reload;
mod restart;
mod revocation;
mod rollback;
mod routers;
mod samples;
mod site;
mod state;
mod switches;
mod takeover;
mod traffic;
mod udp;
mod workers;

use std::{
    fs,
    io::{Read, Write},
    net::{IpAddr, TcpListener, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use cll_lab::{
    faketime, ip,
    lan::{Capture, Host, Lan, Process, wait_until},
    mac,
};
use serde_json::Value;

const CLLD: &str = env!("CARGO_BIN_EXE_clld");
const PATIENCE: Duration = Duration::from_secs(20);
const SECRET: &[u8] = b"attack at dawn";

/// A LAN with a CA, and two certified hosts whose daemons have not been started.
struct Office {
    alice: Host,
    bob: Host,
    lan: Lan,
}

impl Office {
    fn new() -> Self {
        Self::with(1500, |_| String::new())
    }

    /// `arguments` gives more arguments for each host's `cert issue`.
    fn with(mtu: u32, arguments: impl Fn(u8) -> String) -> Self {
        let mut lan = Lan::default();
        let [alice, bob] = [1, 2].map(|n| lan.add_host(n, mtu));
        alice.sh(&format!("{CLLD} cert ca --dir ca --name lab"));
        for host in [&alice, &bob] {
            issue(host, &arguments(host.n));
        }
        Self { alice, bob, lan }
    }

    fn configure(&self, host: &Host, lines: &str) {
        let path = self.lan.folder().join(format!("host{}/clld.toml", host.n));
        fs::write(&path, fs::read_to_string(&path).unwrap() + lines + "\n").unwrap();
    }

    fn start(&self) -> [Process; 2] {
        [start(&self.alice), start(&self.bob)]
    }

    /// An outsider on a switch that floods every frame to every port.
    fn add_eavesdropper(&mut self) -> Host {
        let eve = self.lan.add_host(66, 1500);
        eve.sh("echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6");
        self.lan.switch.set_flooding(true).unwrap();
        eve
    }
}

fn issue(host: &Host, arguments: &str) {
    let (n, mac, ip) = (host.n, mac(host.n), ip(host.n));
    host.sh(&format!("{CLLD} cert issue --ca ca --name host{n} --mac {mac} --ip {ip}/24 --out host{n} {arguments}"));
}

fn start(host: &Host) -> Process {
    let daemon =
        host.spawn(CLLD, &["run", "--dir", &format!("host{}", host.n), "--interface", "eth0"]);
    daemon.wait_for("is up on eth0");
    daemon
}

fn down(host: &Host) -> String {
    host.sh(&format!("{CLLD} down --dir host{} --interface eth0", host.n))
}

fn kill(daemon: &Process) {
    daemon.signal("SIGKILL");
    daemon.wait();
}

fn status(host: &Host) -> Value {
    serde_json::from_str(&host.sh(&format!("{CLLD} status --dir host{} --json", host.n))).unwrap()
}

fn warnings(host: &Host) -> String {
    status(host)["warnings"].to_string()
}

/// Waits until the status has a finding of this `kind`.
#[track_caller]
fn await_finding(host: &Host, kind: &str) {
    let has_kind = |finding: &Value| finding["kind"] == kind;
    wait_until(kind, || status(host)["findings"].as_array().unwrap().iter().any(has_kind));
}

fn reload(host: &Host) {
    host.sh(&format!("{CLLD} reload --dir host{}", host.n));
}

/// Runs clld, which must exit with 1, and returns what it says.
#[track_caller]
fn failure(host: &Host, arguments: &str) -> String {
    let output = host.run(CLLD, &arguments.split(' ').collect::<Vec<_>>());
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} not in: {text}");
}

fn is_guarded(host: &Host, interface: &str) -> bool {
    let has_filter =
        |way| host.sh(&format!("tc filter show dev {interface} {way}")).contains("bpf");
    has_filter("ingress") && has_filter("egress")
}

fn dropped(host: &Host, reason: &str) -> u64 {
    status(host)["drops"][reason].as_u64().unwrap()
}

#[track_caller]
fn assert_pings(host: &Host, target: impl std::fmt::Display) {
    host.sh(&format!("ping -c 1 -w 20 {target}"));
}

#[track_caller]
fn assert_cannot_ping(host: &Host, target: impl std::fmt::Display) {
    let output = host.run("ping", &["-c", "2", "-i", "0.1", "-W", "0.3", &target.to_string()]);
    assert!(!output.status.success(), "{target} answered");
}

/// All that a takeover may touch, without the numbers that count down.
fn network_state(host: &Host) -> String {
    // Asking for one link makes the kernel act on its carrier now.
    host.sh("ip link show cll0 > /dev/null 2>&1 || true
             ip -o link; ip -o address | sed -E 's/[0-9]+sec//g; s/ tentative//' | sort
             ip -4 route show table all | sort
             ip -6 route show table all | grep -v '^local fe80' | sed -E 's/[0-9]+sec//' | sort
             ip neighbour show nud permanent; tc qdisc; tc filter show dev eth0 ingress; tc filter show dev eth0 egress")
}

fn udp_socket(host: &Host, address: IpAddr, port: u16) -> UdpSocket {
    let socket = host.within(|| UdpSocket::bind((address, port))).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; 65_536];
    let len = socket.recv(&mut buffer).unwrap();
    buffer[..len].to_vec()
}

fn connect(client: &Host, server: &Host, address: IpAddr) -> [TcpStream; 2] {
    let listener = server.within(|| TcpListener::bind((address, 0))).unwrap();
    let near = client.within(|| TcpStream::connect_timeout(&listener.local_addr()?, PATIENCE));
    [near.unwrap(), listener.accept().unwrap().0].map(|stream| {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream
    })
}

/// Sends `len` bytes each way at once, and checks every one.
fn exchange(ends: &[TcpStream; 2], len: usize) {
    let block = |n: usize| [SECRET, &n.wrapping_mul(0x9e37_79b9).to_be_bytes()].concat();
    let sent: Vec<u8> = (0..).flat_map(block).take(len).collect();
    thread::scope(|scope| {
        for mut end in ends {
            let sent = &sent;
            scope.spawn(move || end.write_all(sent).unwrap());
            scope.spawn(move || {
                let mut received = vec![0; len];
                end.read_exact(&mut received).unwrap();
                assert!(received == *sent, "the stream was corrupted");
            });
        }
    });
}

/// The number in the `field` of an interface's statistics, such as `rx/packets`.
fn statistic(host: &Host, interface: &str, field: &str) -> u64 {
    let links: Value =
        serde_json::from_str(&host.sh(&format!("ip -j -s link show {interface}"))).unwrap();
    links.pointer(&format!("/0/stats64/{field}")).and_then(Value::as_u64).unwrap()
}
