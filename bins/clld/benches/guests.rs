//! A daemon with 200 guests: their TCP beside the host's own, its memory, and the cost of a
//! broadcast. It needs root.

use std::{
    io::{self, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use cll_lab::{
    ip,
    lan::{Host, Lan, Process, Usage},
    mac,
};

const CLLD: &str = env!("CARGO_BIN_EXE_clld");
const GUESTS: std::ops::Range<u8> = 10..210;
const ROUNDS: usize = 7;
const BROADCASTS: u32 = 500;

fn issue(on: &Host, n: u8, folder: &str) {
    let (mac, ip) = (mac(n), ip(n));
    on.sh(&format!(
        "{CLLD} cert issue --ca ca --name host{n} --mac {mac} --ip {ip}/24 --out {folder}"
    ));
}

fn start(host: &Host) -> Process {
    let folder = format!("host{}", host.n);
    issue(host, host.n, &folder);
    let daemon = host.spawn(CLLD, &["run", "--dir", &folder, "--interface", "eth0"]);
    daemon.wait_for("is up");
    daemon
}

fn add_guest(lan: &mut Lan, host: &Host, n: u8) -> Host {
    issue(host, n, &format!("host1/guests/{n}"));
    lan.add_guest(host, n)
}

fn tcp_mbit(from: &Host, to: &Host) -> f64 {
    let listener = to.within(|| TcpListener::bind((ip(to.n), 0))).unwrap();
    let mut stream = from.within(|| TcpStream::connect(listener.local_addr()?)).unwrap();
    let sink = thread::spawn(move || {
        io::copy(&mut io::BufReader::with_capacity(1 << 17, listener.accept()?.0), &mut io::sink())
    });
    let (start, block) = (Instant::now(), vec![0; 1 << 17]);
    while start.elapsed() < Duration::from_secs(1) {
        stream.write_all(&block).unwrap();
    }
    drop(stream);
    sink.join().unwrap().unwrap() as f64 * 8e-6 / start.elapsed().as_secs_f64()
}

/// The daemon's CPU time for verifying each of a series of lone broadcasts.
fn verifying_time(peer: &Host, host: &Host) -> f64 {
    let spent = || {
        let status = host.sh(&format!("sleep 1; {CLLD} status --json --dir host1"));
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["flood"]["cpu_seconds"]
            .as_f64()
            .unwrap()
    };
    let socket = peer.within(|| UdpSocket::bind((ip(peer.n), 0))).unwrap();
    socket.set_broadcast(true).unwrap();
    let before = spent();
    for _ in 0..BROADCASTS {
        socket.send_to(b"to all", (ip(255), 9)).unwrap();
        thread::sleep(Duration::from_millis(5));
    }
    (spent() - before) * 1e6 / f64::from(BROADCASTS)
}

fn main() {
    let mut lan = Lan::default();
    let [host, peer] = [1, 2].map(|n| lan.add_host(n, 1500));
    host.sh(&format!("{CLLD} cert ca --dir ca --name lab"));
    host.add_bridge();
    let (daemon, _peer_daemon) = (start(&host), start(&peer));
    let alone = verifying_time(&peer, &host);

    let guests: Vec<Host> = GUESTS.map(|n| add_guest(&mut lan, &host, n)).collect();
    host.sh(&format!("{CLLD} reload --dir host1"));
    guests.iter().for_each(|guest| _ = guest.sh("ping -c 1 -i 0.2 -w 20 192.0.2.2"));
    let with_guests = verifying_time(&peer, &host);
    println!(
        "verifying a broadcast: {alone:.0} µs without guests, {with_guests:.0} µs with {}",
        guests.len()
    );

    let mut rounds = [(); ROUNDS].map(|()| [&guests[0], &host].map(|from| tcp_mbit(from, &peer)));
    rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    let [guest, own] = rounds[ROUNDS / 2];
    println!(
        "TCP, median round: a guest {guest:.0} Mbit/s, the host {own:.0}, which is {:.0}%",
        100.0 * guest / own
    );
    println!("the daemon: {:?}", Usage::of(&daemon));
}
