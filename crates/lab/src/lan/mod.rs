//! A LAN of network namespaces with no link out of it.

mod all_pairs;
mod capture;
mod process;
mod stream;
mod usage;

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use cll_linux::{
    PacketSocket,
    sandbox::{INTERFACE, Namespace, Switch},
};
use tempfile::TempDir;

pub use self::{
    all_pairs::{AllPairs, connect_all_pairs},
    capture::Capture,
    process::Process,
    stream::Stream,
    usage::Usage,
};
use crate::{ip, mac};

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

/// Polls `condition` until it holds, and panics if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A switch, and a folder for the files of the hosts on it.
#[derive(Debug)]
pub struct Lan {
    /// The switch.
    pub switch: Switch,
    folder: TempDir,
}

impl Default for Lan {
    fn default() -> Self {
        let switch = Switch::new().expect("the lab needs root or `unshare -Urn`");
        Self { switch, folder: tempfile::tempdir().unwrap() }
    }
}

impl Lan {
    /// The folder, which is removed with the LAN.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Plugs in host number `n`, with [`mac`] and [`ip`] on its `eth0`.
    pub fn add_host(&mut self, n: u8, mtu: u32) -> Host {
        let namespace = self.switch.add_host(mac(n).0, mtu).unwrap();
        let host = Host { n, namespace, folder: self.folder().to_owned() };
        host.sh(&format!("ip address add {}/24 dev {INTERFACE}", ip(n)));
        host
    }

    /// The same on a port that keeps the host's MAC, as with port security: else a replay of one
    /// of its frames would take its place in the switch.
    pub fn add_pinned_host(&mut self, n: u8, mtu: u32) -> Host {
        let host = self.add_host(n, mtu);
        self.on_last_port(&format!("bridge fdb replace {} dev $port master static sticky", mac(n)));
        host
    }

    /// Plugs host number `n` into the [bridge](Host::add_bridge) of `hypervisor`, without IPv6.
    pub fn add_guest(&mut self, hypervisor: &Host, n: u8) -> Host {
        let guest = self.add_host(n, 1500);
        guest.sh("sysctl -q net.ipv6.conf.default.disable_ipv6=1");
        guest.plug_into(hypervisor);
        guest.sh(&format!("ip address add {}/24 dev eth0", ip(n)));
        guest
    }

    /// Has the switch drop the datagrams that carry sealed frames, or pass them again.
    pub fn drop_udp(&self, drops: bool) {
        self.on_switch(match drops {
            true => {
                "nft 'add table bridge acl; \
                 add chain bridge acl forward { type filter hook forward priority 0; }; \
                 add rule bridge acl forward ether type ip6 drop'"
            }
            false => "nft delete table bridge acl",
        });
    }

    /// Runs shell commands on the switch. They must succeed.
    #[track_caller]
    pub fn on_switch(&self, script: &str) {
        let run = || Command::new("sh").args(["-ec", script]).status();
        assert!(self.switch.namespace().run(run).unwrap().unwrap().success(), "{script}");
    }

    /// The same, with the name of its newest port in `$port`.
    pub(crate) fn on_last_port(&self, script: &str) {
        self.on_switch(&format!("port=$(ip -o link | grep -o 'port[0-9]*' | tail -n 1); {script}"));
    }
}

/// One namespace on a [`Lan`]. Its programs run in the LAN's folder.
#[derive(Debug)]
pub struct Host {
    /// Its number.
    pub n: u8,
    namespace: Namespace,
    folder: PathBuf,
}

impl Host {
    /// Runs `work` on this host. The sockets that it opens stay there.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.namespace.run(work).unwrap()
    }

    /// Runs a program to its end, or kills it after a minute.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new("timeout");
        command.args(["-s", "KILL", "60", program]).args(arguments).current_dir(&self.folder);
        self.within(|| command.output()).unwrap()
    }

    /// Runs shell commands that must succeed, and returns what they print.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.run("sh", &["-ec", script]);
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(status.success(), "`{script}` ended with {status}\n{stdout}{stderr}");
        stdout
    }

    /// Starts a program in the background, for up to three minutes.
    pub fn spawn(&self, program: &str, arguments: &[&str]) -> Process {
        self.spawn_for(Duration::from_secs(180), program, arguments)
    }

    /// Starts a program in the background, for up to `life`.
    pub fn spawn_for(&self, life: Duration, program: &str, arguments: &[&str]) -> Process {
        self.within(|| Process::spawn(program, arguments, &self.folder, life))
    }

    /// Makes `eth0` a port of `br0`, which takes over its MAC and its IPv4 address.
    pub fn add_bridge(&self) {
        self.sh(&format!(
            "ip link add br0 address {} up type bridge; ip link set eth0 master br0
             ip -4 address flush dev eth0; ip address add {}/24 dev br0",
            mac(self.n),
            ip(self.n)
        ));
    }

    /// Replaces `eth0` with one that has no address, and leads to the bridge of `hypervisor`.
    pub fn plug_into(&self, hypervisor: &Self) {
        let (n, resident) = (self.n, self.spawn("sleep", &["20"]));
        self.sh("ip link delete eth0");
        hypervisor.sh(&format!(
            "ip link add guest{n} up master br0 type veth peer name eth0 address {} netns {}",
            mac(n),
            resident.id()
        ));
        self.sh("echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad; ip link set eth0 up");
    }

    /// A socket that sends any frame on `interface` and hears all of them.
    pub fn raw_socket(&self, interface: &str) -> PacketSocket {
        let link = self.namespace.netlink().unwrap().link(interface).unwrap();
        self.within(|| PacketSocket::open(&link, None)).unwrap()
    }
}
