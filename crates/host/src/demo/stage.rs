//! The three hosts and their switch.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
    time::Duration,
};

use cll_linux::sandbox::{INTERFACE, Namespace, Switch};
use cll_pki::{KeyType, Mac};

use crate::{
    address::Address,
    daemon::{handle::Handle, main_loop::Daemon},
    enrol,
    error::Error,
    folder::paths::Paths,
};

/// Covered by a folder in memory, for this process alone.
pub(super) const SCRATCH: &str = "/tmp";

pub(super) struct Actor {
    pub(super) name: &'static str,
    pub(super) mac: Mac,
    pub(super) ip: Ipv4Addr,
    pub(super) namespace: Namespace,
}

impl Actor {
    fn join(switch: &mut Switch, name: &'static str, n: u8) -> Result<Self, Error> {
        let (mac, ip) = (Mac([2, 0, 0, 0, 0, n]), Ipv4Addr::new(192, 0, 2, n));
        let actor = Self { name, mac, ip, namespace: switch.add_host(mac.0, 1500)? };
        let mut netlink = actor.namespace.netlink()?;
        let link = netlink.link(INTERFACE)?;
        netlink.add_address(&link, actor.address()?.0)?;
        Ok(actor)
    }

    fn address(&self) -> Result<Address, Error> {
        format!("{}/24", self.ip).parse()
    }

    fn folder(&self) -> PathBuf {
        Path::new(SCRATCH).join(self.name)
    }

    pub(super) fn paths(&self) -> Paths {
        Paths::in_folder(&self.folder())
    }

    pub(super) fn udp_socket(&self) -> Result<UdpSocket, Error> {
        let socket = self.namespace.run(|| UdpSocket::bind((self.ip, 0)))?.map_err(failed)?;
        socket.set_read_timeout(Some(Duration::from_secs(5))).map_err(failed)?;
        Ok(socket)
    }

    fn protect(&self, ca: &Path) -> Result<Running, Error> {
        let host = enrol::Host::new(self.name, self.mac, vec![self.address()?]);
        enrol::Ca::open(ca)?.issue(&host, &self.folder())?;
        self.namespace.run(|| {
            let daemon = Daemon::start(&self.paths(), Some(INTERFACE))?;
            Ok(Running { handle: daemon.handle(), thread: thread::spawn(|| daemon.run()) })
        })?
    }
}

pub(super) struct Running {
    handle: Handle,
    thread: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub(super) fn stop(self) -> Result<(), Error> {
        self.handle.stop();
        self.thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
    }
}

pub(super) struct Stage {
    pub(super) switch: Switch,
    pub(super) alice: Actor,
    pub(super) bob: Actor,
    pub(super) mallory: Actor,
}

impl Stage {
    pub(super) fn new() -> Result<Self, Error> {
        let mut switch = Switch::new()?;
        let alice = Actor::join(&mut switch, "Alice", 1)?;
        let bob = Actor::join(&mut switch, "Bob", 2)?;
        let mallory = Actor::join(&mut switch, "Mallory", 66)?;
        Ok(Self { switch, alice, bob, mallory })
    }

    /// Certifies Alice and Bob, and starts a daemon for each.
    pub(super) fn protect(&self) -> Result<[Running; 2], Error> {
        let ca = Path::new(SCRATCH).join("ca");
        enrol::create_ca(&ca, "Demo LAN", KeyType::Ed25519, Duration::from_secs(3600))?;
        Ok([self.alice.protect(&ca)?, self.bob.protect(&ca)?])
    }
}

pub(super) fn failed(error: io::Error) -> Error {
    Error::new(format_args!("the demo's traffic failed: {error}"))
}
