//! A LAN whose hosts are each certified in their own way.

use cll_lab::faketime::{LIBRARY, OWN_SHM};

use crate::*;

#[derive(Default)]
pub(crate) struct Site {
    pub(crate) lan: Lan,
}

impl Site {
    /// A host whose certificate has only what `arguments` give it. Its daemon is not started.
    pub(crate) fn certified(&mut self, n: u8, arguments: &str) -> Host {
        let host = self.lan.add_host(n, 1500);
        host.sh(&format!(
            "ip -4 address flush dev eth0
             test -d ca || {CLLD} cert ca --dir ca --name lab
             {CLLD} cert issue --ca ca --name host{n} --mac {} --out host{n} {arguments}",
            mac(n)
        ));
        host
    }

    /// A host with [`ip`] and [`ip6`], and whatever `arguments` add.
    pub(crate) fn dual_stack(&mut self, n: u8, arguments: &str) -> Host {
        self.certified(n, &format!("--ip {}/24 --ip {}/64 {arguments}", ip(n), ip6(n)))
    }

    pub(crate) fn write(&self, name: &str, contents: &str) {
        fs::write(self.lan.folder().join(name), contents).unwrap();
    }

    pub(crate) fn configure(&self, host: &Host, lines: &str) {
        let name = format!("host{}/clld.toml", host.n);
        let text = fs::read_to_string(self.lan.folder().join(&name)).unwrap();
        self.write(&name, &format!("{text}{lines}\n"));
    }
}

pub(crate) fn ip6(n: u8) -> IpAddr {
    format!("2001:db8::{n}").parse().unwrap()
}

/// Starts a shell script in a mount namespace of its own, in which `/run` is the folder `run{n}`.
pub(crate) fn spawn_with_own_run(host: &Host, script: &str) -> Process {
    let script = format!("mkdir -p run{0}; mount --bind run{0} /run; {script}", host.n);
    host.spawn("unshare", &["--mount", "sh", "-ec", &script])
}

/// Waits until `address` is on `interface` and has passed duplicate detection.
#[track_caller]
pub(crate) fn wait_for_address(host: &Host, interface: &str, address: impl std::fmt::Display) {
    let script = format!("ip -o address show dev {interface} to {address} -tentative");
    wait_until(&format!("host{} has {address}", host.n), || !host.sh(&script).is_empty());
}

#[track_caller]
pub(crate) fn wait_for_drop(host: &Host, reason: &str, beyond: u64) {
    wait_until(&format!("host{} drops for {reason}", host.n), || dropped(host, reason) > beyond);
}

/// The next datagram, if one comes within a tenth of a second.
pub(crate) fn try_receive(socket: &UdpSocket) -> Option<Vec<u8>> {
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let mut buffer = vec![0; 65_536];
    let len = socket.recv(&mut buffer).ok();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Some(buffer[..len?].to_vec())
}

/// A socket that hears port 9, and may broadcast.
pub(crate) fn broadcaster(host: &Host) -> UdpSocket {
    let socket = udp_socket(host, [0; 4].into(), 9);
    socket.set_broadcast(true).unwrap();
    socket
}

/// One of the kernel's own counters, such as `Icmp6InRedirects`.
pub(crate) fn kernel_count(host: &Host, name: &str) -> u64 {
    host.sh(&format!("nstat -saz {name}")).split_whitespace().nth(2).unwrap().parse().unwrap()
}

/// The CLL kind of a frame on the wire.
pub(crate) fn kind_of(frame: &[u8]) -> Option<u8> {
    (frame[12..14] == cll_proto::ETHERTYPE.to_be_bytes()).then(|| frame[15])
}

/// The file is in the host's folder, since the daemon can read no other.
pub(crate) fn set_clock(host: &Host, offset: &str) {
    host.sh(&format!("cd host{}; echo {offset} > clock.new; mv clock.new clock", host.n));
}

pub(crate) fn start_with_clock(host: &Host, offset: &str) -> Process {
    set_clock(host, offset);
    let script = format!(
        "export FAKETIME_TIMESTAMP_FILE=$PWD/host{0}/clock FAKETIME_NO_CACHE=1 DONT_FAKE_MONOTONIC=1
         exec {OWN_SHM} env LD_PRELOAD={LIBRARY} {CLLD} run --dir host{0} --interface eth0",
        host.n
    );
    let daemon = spawn_with_own_run(host, &script);
    daemon.wait_for("is up on eth0");
    daemon
}
