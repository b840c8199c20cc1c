//! The sizes of each worker's buffers, which follow the machine's memory.

use cll_linux::{Link, PacketRing, RingOptions};
use cll_proto::{ETHERTYPE, fast_path::UDP_PORT};

use crate::error::Error;

const MIN_RING_BYTES: u64 = 256 << 10;
const MAX_RING_BYTES: u64 = 2 << 20;

fn ring_bytes() -> usize {
    let share = cll_linux::total_memory().map_or(MAX_RING_BYTES, |memory| memory / 512);
    share.clamp(MIN_RING_BYTES, MAX_RING_BYTES) as usize
}

pub(super) fn queue_bytes() -> usize {
    ring_bytes() / 2
}

/// Opens a ring on `link` for each of `workers`. In front of a bridge they take every MAC's frames.
pub(crate) fn open_rings(
    link: &Link,
    workers: u8,
    is_bridged: bool,
) -> Result<Vec<PacketRing>, Error> {
    let options = RingOptions {
        ethertype: ETHERTYPE,
        udp_port: Some(UDP_PORT),
        is_promiscuous: is_bridged,
        receive_bytes: ring_bytes(),
    };
    Ok(PacketRing::open_with(link, options, workers)?)
}
