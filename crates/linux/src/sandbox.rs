//! Private LANs in network namespaces, with no link out of them.
//!
//! The namespaces have no names, so they end with the last descriptor, thread or process in them.

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    panic,
    path::Path,
    thread,
};

use netlink_packet_route::link::{
    InfoBridge, InfoData, InfoKind, InfoVeth, LinkAttribute, LinkInfo, LinkMessage,
};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
    unistd::{getegid, geteuid},
};

use crate::{Error, Link, Netlink, error::Doing};

/// The name of a host's interface on a [`Switch`].
pub const INTERFACE: &str = "eth0";

/// Lets this process make namespaces without being root, and covers `scratch` with an empty
/// folder in memory that only it sees. Call it before starting any thread.
pub fn enter(scratch: &Path) -> Result<(), Error> {
    let (user, group) = (geteuid(), getegid());
    if !user.is_root() {
        let action = "create a user namespace";
        unshare(CloneFlags::CLONE_NEWUSER).doing(action)?;
        fs::write("/proc/self/setgroups", "deny").doing(action)?;
        fs::write("/proc/self/uid_map", format!("0 {user} 1")).doing(action)?;
        fs::write("/proc/self/gid_map", format!("0 {group} 1")).doing(action)?;
    }
    let action = format!("mount a private folder on {}", scratch.display());
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).doing(&action)?;
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).doing(&action)?;
    mount(Some("tmpfs"), scratch, Some("tmpfs"), MsFlags::empty(), none).doing(&action)
}

/// A network namespace.
#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    /// A namespace with only its loopback interface.
    pub fn new() -> Result<Self, Error> {
        on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET).doing("create a network namespace")?;
            let mut netlink = Netlink::open()?;
            let loopback = netlink.link("lo")?;
            netlink.set_up(&loopback)?;
            File::open("/proc/thread-self/ns/net").map(Self).doing("open a network namespace")
        })
    }

    /// Runs `work` inside. The sockets, threads and processes that it makes stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        on_own_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET).doing("enter a network namespace")?;
            Ok(work())
        })
    }

    /// A connection that configures this namespace.
    pub fn netlink(&self) -> Result<Netlink, Error> {
        self.run(Netlink::open)?
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        scope.spawn(work).join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// A bridge in a namespace of its own. It sends nothing itself.
#[derive(Debug)]
pub struct Switch {
    namespace: Namespace,
    netlink: Netlink,
    bridge: Link,
    ports: usize,
}

impl Switch {
    /// A switch with no ports.
    pub fn new() -> Result<Self, Error> {
        let namespace = Namespace::new()?;
        namespace.run(|| {
            // Each of these is missing where the kernel lacks the feature that it turns off.
            let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
            for table in ["iptables", "ip6tables", "arptables"] {
                let _ = fs::write(format!("/proc/sys/net/bridge/bridge-nf-call-{table}"), "0");
            }
        })?;
        let mut netlink = namespace.netlink()?;
        let bridge = netlink
            .create_link("switch", bridge_info(vec![InfoBridge::MulticastSnooping(false)]))?;
        netlink.set_up(&bridge)?;
        Ok(Self { namespace, netlink, bridge, ports: 0 })
    }

    /// The switch's own namespace, where its ports are `port1`, `port2` and so on.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// Plugs in a new host, whose [`INTERFACE`] is up and has no address.
    pub fn add_host(&mut self, mac: [u8; 6], mtu: u32) -> Result<Namespace, Error> {
        let host = Namespace::new()?;
        let mut far_end = LinkMessage::default();
        far_end.attributes = vec![
            LinkAttribute::IfName(INTERFACE.to_owned()),
            LinkAttribute::Address(mac.to_vec()),
            LinkAttribute::Mtu(mtu),
            LinkAttribute::NetNsFd(host.0.as_raw_fd()),
        ];
        let veth = InfoData::Veth(InfoVeth::Peer(far_end));
        self.ports += 1;
        let info = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(veth)];
        let port = self.netlink.create_link(&format!("port{}", self.ports), info)?;
        let join = vec![LinkAttribute::Mtu(mtu), LinkAttribute::Controller(self.bridge.index)];
        self.netlink.set_link(&port, join)?;
        self.netlink.set_up(&port)?;

        let mut netlink = host.netlink()?;
        let link = netlink.link(INTERFACE)?;
        netlink.set_up(&link)?;
        // Asking for one link makes the kernel act on its carrier now, not up to a second later.
        netlink.settle(&link)?;
        self.netlink.settle(&port)?;
        Ok(host)
    }

    /// Sends every frame to every port, as a switch does whose table has been flooded.
    pub fn set_flooding(&mut self, flooding: bool) -> Result<(), Error> {
        let centiseconds = if flooding { 0 } else { 30_000 };
        let info = bridge_info(vec![InfoBridge::AgeingTime(centiseconds), InfoBridge::FdbFlush]);
        self.netlink.set_link(&self.bridge, vec![LinkAttribute::LinkInfo(info)])
    }
}

fn bridge_info(settings: Vec<InfoBridge>) -> Vec<LinkInfo> {
    vec![LinkInfo::Kind(InfoKind::Bridge), LinkInfo::Data(InfoData::Bridge(settings))]
}
