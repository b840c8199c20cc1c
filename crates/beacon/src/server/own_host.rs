//! The way to a `clld` on the server's own host, which does not hear what the host sends.

use std::time::{Duration, Instant};

use cll_linux::{Netlink, PacketSocket};

/// `clld` may start after the server, and may make its TAP anew.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct OwnHost {
    tap: Option<PacketSocket>,
    searched_at: Option<Instant>,
}

impl OwnHost {
    /// Sends `frame` on the TAP that shares the MAC of `interface`, if there is one.
    pub(super) fn send(&mut self, interface: &str, frame: &[u8]) {
        if self.tap.is_none() && self.searched_at.is_none_or(|at| at.elapsed() >= SEARCH_INTERVAL) {
            (self.tap, self.searched_at) = (open_tap(interface), Some(Instant::now()));
        }
        self.tap.take_if(|tap| tap.send(frame).is_err());
    }
}

fn open_tap(interface: &str) -> Option<PacketSocket> {
    let links = Netlink::open().and_then(|mut netlink| netlink.links()).ok()?;
    let raw = links.iter().find(|link| link.is_called(interface))?;
    let tap = links.iter().find(|it| it.is_tap && it.mac == raw.mac && it.index != raw.index)?;
    PacketSocket::open(tap, Some(0)).ok()
}
