use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use cll_beacon::ETHERTYPE;
use cll_linux::{Netlink, PacketRing, sandbox::INTERFACE};
use cll_pki::Mac;

use super::forger::{Forger, LINK_RATE, wire_len};
use crate::{lan::Host, mac};

const MAX_TIME: Duration = Duration::from_secs(40);
const BURST: usize = 64;

#[derive(Debug, Default)]
struct Progress {
    is_stopped: AtomicBool,
    wire_bytes: AtomicU64,
}

/// Forged frames at up to 1 Gbit/s, until this is dropped or for 40 seconds. It starts only from
/// a [`Host`], so its frames cannot leave the lab's namespaces.
#[derive(Debug)]
pub struct Flood {
    progress: Arc<Progress>,
    start: Instant,
    sender: Option<JoinHandle<()>>,
}

impl Flood {
    /// Broadcasts from `host`, in the name of host 1.
    pub fn start(host: &Host, mut forger: Forger) -> Self {
        let open = || PacketRing::open(&Netlink::open()?.link(INTERFACE)?, 0);
        let mut ring = host.within(open).unwrap();
        let header = [&Mac::BROADCAST.0[..], &mac(1).0, &ETHERTYPE.to_be_bytes()].concat();
        let (progress, start) = (Arc::new(Progress::default()), Instant::now());
        let shared = Arc::clone(&progress);
        let sender = thread::spawn(move || {
            let mut sent = 0;
            while !shared.is_stopped.load(Relaxed) && start.elapsed() < MAX_TIME {
                if sent as f64 > LINK_RATE * start.elapsed().as_secs_f64() {
                    thread::sleep(Duration::from_micros(100));
                    continue;
                }
                for _ in 0..BURST {
                    ring.sender.push(|slot| {
                        let message = forger.forge();
                        slot[..header.len()].copy_from_slice(&header);
                        slot[header.len()..][..message.len()].copy_from_slice(message);
                        sent += wire_len(message) as u64;
                        Some(header.len() + message.len())
                    });
                }
                ring.sender.flush().unwrap();
                shared.wire_bytes.store(sent, Relaxed);
            }
        });
        Self { progress, start, sender: Some(sender) }
    }

    /// The bytes of the link's time that the flood has taken.
    pub fn wire_bytes(&self) -> u64 {
        self.progress.wire_bytes.load(Relaxed)
    }

    /// The flood's mean rate so far, in Mbit/s.
    pub fn rate(&self) -> f64 {
        self.wire_bytes() as f64 * 8e-6 / self.start.elapsed().as_secs_f64()
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.progress.is_stopped.store(true, Relaxed);
        let _ = self.sender.take().map(JoinHandle::join);
    }
}
