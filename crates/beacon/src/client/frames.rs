//! Raw frames. They get a thread of their own, so that a flood cannot hold up the runtime.

use std::{
    os::fd::AsFd,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use cll_linux::{Interest, Netlink, PacketRing, Waker};

use super::Shared;
use crate::{ETHERTYPE, Error, Now, wire::ETHERNET_LEN};

/// Frames between two readings of the clock.
const BATCH: usize = 256;
/// How long the thread can outlive the client.
const WAIT: Duration = Duration::from_millis(200);
/// After this long without a frame, the interface may have been replaced.
const SILENCE: Duration = Duration::from_secs(5);

fn open(name: &str) -> Result<PacketRing, Error> {
    let link = Netlink::open().and_then(|mut netlink| netlink.link(name));
    link.and_then(|link| PacketRing::open(&link, ETHERTYPE)).map_err(Error::link)
}

/// Listens for as long as anyone else holds `shared`.
pub(super) fn listen(shared: &Arc<Shared>, name: String) -> Result<(), Error> {
    let (ring, waker) = (open(&name)?, Waker::new().map_err(Error::link)?);
    let weak = Arc::downgrade(shared);
    thread::Builder::new()
        .name("beacon frames".to_owned())
        .spawn(move || receive(&weak, ring, &name, &waker))
        .map(drop)
        .map_err(|cause| Error::io("start a thread", cause))
}

fn receive(shared: &Weak<Shared>, mut ring: PacketRing, name: &str, waker: &Waker) {
    let mut last_received = Now::read().monotonic;
    while let Some(shared) = shared.upgrade() {
        let now = Now::read();
        let deliver =
            |frame: &mut [u8]| shared.receive(now, frame.get(ETHERNET_LEN..).unwrap_or_default());
        if (0..BATCH).take_while(|_| ring.receiver.receive(deliver)).count() > 0 {
            last_received = now.monotonic;
        } else if now.monotonic - last_received > SILENCE {
            last_received = now.monotonic;
            match open(name) {
                Ok(reopened) => ring = reopened,
                Err(error) => shared.report(error),
            }
        } else {
            let readable = Interest { fd: ring.as_fd(), read: true, write: false };
            match waker.wait([readable; 2], WAIT) {
                Ok([false, _]) => {}
                Ok([true, _]) => ring.clear_error(),
                Err(error) => {
                    shared.report(error);
                    thread::sleep(WAIT);
                }
            }
        }
    }
}
