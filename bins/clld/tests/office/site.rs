//! A LAN with a CA, its hosts, and their daemons.

use std::{fs, net::UdpSocket, ops::Deref, path::PathBuf, sync::OnceLock};

use cll_lab::lan::Lan;
use serde_json::Value;

use crate::*;

pub(crate) const CLLD: &str = env!("CARGO_BIN_EXE_clld");
/// The address of the host that [`Site::behind`] makes.
pub(crate) const FAR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 2);

pub(crate) struct Site {
    pub(crate) lan: Lan,
    /// The lines that the config of each later host gets.
    pub(crate) config: String,
}

impl Site {
    pub(crate) fn new(config: &str) -> Self {
        let lan = Lan::default();
        let mut command = std::process::Command::new(CLLD);
        command.args(["cert", "ca", "--dir", "ca", "--name", "office"]).current_dir(lan.folder());
        assert!(command.output().unwrap().status.success());
        Self { lan, config: config.to_owned() }
    }

    /// A host with its fixed address, and no certificate.
    pub(crate) fn plain(&mut self, n: u8) -> Node {
        let (host, folder) =
            (self.lan.add_host(n, 1500), self.lan.folder().join(format!("host{n}")));
        fs::create_dir(&folder).unwrap();
        Node { daemon: None, served_by: n, host, folder, discard_port: OnceLock::new() }
    }

    /// A host with no address and no certificate.
    pub(crate) fn bare(&mut self, n: u8) -> Node {
        let node = self.plain(n);
        node.sh("ip -4 address flush dev eth0");
        node
    }

    /// A certified host with a fixed address. `roles` are more arguments for `cert issue`.
    pub(crate) fn fixed(&mut self, n: u8, roles: &str) -> Node {
        let node = self.plain(n);
        self.certify(&node, &format!("--ip {}/24 {roles}", ip(n)));
        node
    }

    /// The host [`SERVER`], certified for the [`POOL`].
    pub(crate) fn dhcp_server(&mut self) -> Node {
        self.fixed(SERVER, &format!("--router --dhcp-server {POOL}"))
    }

    pub(crate) fn dhcp_client(&mut self, n: u8) -> Node {
        let node = self.bare(n);
        self.certify(&node, "--dhcp");
        node
    }

    /// A container on the bridge of `host`, at the port `guestN`, with no certificate.
    pub(crate) fn stranger(&mut self, host: &Node, n: u8) -> Node {
        let mut guest = self.plain(n);
        guest.plug_into(host);
        guest.sh(&format!("ip address add {}/24 dev eth0", ip(n)));
        guest
    }

    /// The same with a folder under `guests/`, for a fixed address or for DHCP.
    pub(crate) fn guest(&mut self, host: &Node, n: u8, uses_dhcp: bool) -> Node {
        let guest = self.stranger(host, n);
        let address = match uses_dhcp {
            true => guest.sh("ip -4 address flush dev eth0; echo --dhcp"),
            false => format!("--ip {}/24 --ip 2001:db8::{n}/64", ip(n)),
        };
        host.sh(&format!(
            "{CLLD} cert issue --ca ca --name guest{n} --mac {} --out host{}/guests/{n} {address}",
            mac(n),
            host.n
        ));
        guest
    }

    pub(crate) fn certify(&self, node: &Node, arguments: &str) {
        let (n, mac) = (node.n, mac(node.n));
        node.sh(&format!(
            "{CLLD} cert issue --ca ca --name host{n} --mac {mac} --out host{n} {arguments}"
        ));
        node.configure(&self.config);
    }

    /// A host at [`FAR`], on a plain segment that only `router` leads to. Both call their end `wan`.
    pub(crate) fn behind(&mut self, router: &Node, mtu: u32) -> Node {
        let far = self.plain(200);
        let resident = far.spawn("sleep", &["20"]);
        router.sh(&format!(
            "ip link add wan mtu {mtu} type veth peer name wan netns {}
             ip address add 198.51.100.1/24 dev wan; ip link set wan up
             echo 1 > /proc/sys/net/ipv4/ip_forward",
            resident.id()
        ));
        far.sh(&format!(
            "ip link delete eth0; ip address add {FAR}/24 dev wan; ip link set wan up
             ip route add default via 198.51.100.1; ip link show wan"
        ));
        router.sh("ip link show wan"); // makes the kernel act on the carrier now
        far
    }

    /// Records every frame that any host sends.
    pub(crate) fn tap_wire(&mut self) -> (Node, Capture) {
        let eve = self.bare(250).without_ipv6();
        self.lan.switch.set_flooding(true).unwrap();
        let capture = Capture::start(eve.raw_socket("eth0"));
        (eve, capture)
    }
}

/// The `[[legacy]]` table for host `n`.
pub(crate) fn legacy(n: u8, more: &str) -> String {
    format!("[[legacy]]\nip = '{}'\nmac = '{}'\n{more}\n", ip(n), mac(n))
}

pub(crate) struct Node {
    daemon: Option<Process>,
    /// The number of the host whose daemon speaks for it.
    served_by: u8,
    host: Host,
    pub(crate) folder: PathBuf,
    /// Bound once, since a child that another test is starting may hold a closed socket open.
    pub(crate) discard_port: OnceLock<UdpSocket>,
}

impl Deref for Node {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Node {
    pub(crate) fn without_ipv6(self) -> Self {
        self.sh("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6");
        self
    }

    /// Sets whether the TAP and the interface under it have offloads.
    pub(crate) fn with_offloads(self, offloads: bool) -> Self {
        self.edit_config(|text| text.replace("#offload = true", &format!("offload = {offloads}")));
        let state = if offloads { "on" } else { "off" };
        self.sh(&format!("ethtool -K eth0 tx {state} tso {state} gso {state} gro {state}"));
        self
    }

    /// Makes `eth0` a port of `br0`, which takes its MAC and address.
    pub(crate) fn with_bridge(self) -> Self {
        self.add_bridge();
        self
    }

    /// Replaces its `eth0` with one that leads to the bridge of `host`.
    pub(crate) fn plug_into(&mut self, host: &Node) {
        self.host.plug_into(host);
        self.served_by = host.n;
    }

    pub(crate) fn is_guest(&self) -> bool {
        self.served_by != self.n
    }

    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    pub(crate) fn start(&mut self) {
        self.start_program(&format!("exec {CLLD}"));
    }

    pub(crate) fn start_program(&mut self, program: &str) {
        self.served_by = self.n;
        let script = format!("{program} run --dir host{} --interface eth0", self.n);
        self.daemon.insert(self.host.spawn("sh", &["-c", &script])).wait_for("is up on eth0");
    }

    pub(crate) fn stop(&mut self, signal: &str) {
        let daemon = self.daemon.take().unwrap();
        daemon.signal(signal);
        daemon.wait();
    }

    /// Goes back to plaintext.
    pub(crate) fn down(&mut self) {
        self.clld("down --interface eth0");
        self.daemon = None;
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        self.daemon.as_ref().unwrap().wait_for(text);
    }

    /// Where its programs send and listen.
    pub(crate) fn interface(&self) -> &'static str {
        if self.daemon.is_some() { "cll0" } else { "eth0" }
    }

    pub(crate) fn clld(&self, command: &str) -> String {
        self.sh(&format!("{CLLD} {command} --dir host{}", self.served_by))
    }

    pub(crate) fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        let path = self.folder.join("clld.toml");
        fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
    }

    pub(crate) fn configure(&self, lines: &str) {
        self.edit_config(|text| text + lines + "\n");
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.clld("status --json")).unwrap()
    }

    pub(crate) fn dropped(&self, reason: &str) -> u64 {
        self.status()["drops"][reason].as_u64().unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_drops(&self, reason: &str, count: u64) {
        wait_until(&format!("it drops {count} as {reason}"), || self.dropped(reason) >= count);
    }

    /// How many live lease certificates it has signed.
    pub(crate) fn leases_given(&self) -> usize {
        self.status()["leases"].as_object().unwrap().len()
    }

    /// Its IPv4 address, if it has one.
    pub(crate) fn address(&self) -> Option<Ipv4Addr> {
        let text = self.sh(&format!("ip -4 -brief address show dev {}", self.interface()));
        text.split_whitespace().nth(2)?.split('/').next()?.parse().ok()
    }

    #[track_caller]
    pub(crate) fn wait_for_address(&self) -> Ipv4Addr {
        let mut address = None;
        wait_until(&format!("host {} has an address", self.n), || {
            address = self.address();
            address.is_some()
        });
        address.unwrap()
    }

    /// Sends a frame as a program on this host would.
    pub(crate) fn send(&self, frame: &[u8]) {
        self.raw_socket(self.interface()).send(frame).unwrap();
    }

    /// Records what its programs send and hear.
    pub(crate) fn capture(&self) -> Capture {
        Capture::start(self.raw_socket(self.interface()))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() && self.daemon.is_some() {
            let status = self.run(CLLD, &["status", "--dir", &format!("host{}", self.n)]);
            eprintln!("{}", String::from_utf8_lossy(&status.stdout));
        }
    }
}
