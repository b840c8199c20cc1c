//! An emitter with its folder, sockets and threads.

mod config;
mod folder;
mod maintenance;
mod own_host;
mod respond;
mod settings;
mod sink;

use std::{
    net::{SocketAddr, UdpSocket},
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use socket2::{Socket, Type};

use self::sink::Sink;
pub use self::{
    config::ServerConfig,
    folder::{Folder, FolderConfig},
};
use crate::{Emitter, Error, Now, Offer, Pause, dns::zone::Zone};

/// About a millisecond of puzzle solving, between two readings of the clock.
const TRIES_PER_SLICE: u32 = 8192;

/// The emitter's thread tells the other threads here what to answer with, and when to stop.
#[derive(Debug, Default)]
struct Shared {
    offer: RwLock<Option<Arc<Offer>>>,
    is_stopped: AtomicBool,
}

impl Shared {
    fn offer(&self) -> Option<Arc<Offer>> {
        self.offer.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_offer(&self, offer: Option<Arc<Offer>>) {
        *self.offer.write().unwrap_or_else(PoisonError::into_inner) = offer;
    }

    fn is_running(&self) -> bool {
        !self.is_stopped.load(Ordering::Relaxed)
    }
}

/// Stops the other threads when the emitter's thread ends, even by an error or a panic.
struct StopGuard<'a>(&'a Shared);

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Ordering::Relaxed);
    }
}

/// A beacon server whose sockets are open.
#[derive(Debug)]
pub struct Server {
    folder: Folder,
    emitter: Emitter,
    /// Whether the clock was unsynchronised at the start, as it is after a boot, and still is.
    awaits_clock_sync: bool,
    sinks: Vec<Sink>,
    unicast: Vec<(UdpSocket, SocketAddr)>,
    min_request_len: usize,
    dns: Vec<(UdpSocket, Socket, SocketAddr)>,
    zone: Option<Zone>,
}

impl Server {
    /// Opens every socket, or fails before anything is sent.
    pub fn bind(folder: Folder, config: &ServerConfig) -> Result<Self, Error> {
        config.check()?;
        let awaits_clock_sync = cll_linux::is_clock_synchronised() == Some(false);
        let emitter = Emitter::new(Arc::clone(&folder.generator), config.emitter, Now::read())?;
        let sinks = config.targets().map(Sink::open).collect::<Result<_, _>>()?;
        let (mut unicast, mut dns) = (Vec::new(), Vec::new());
        for &address in &config.unicast {
            let (socket, address) = respond::bind(address, Type::DGRAM)?;
            tracing::info!("answering requests on {address}");
            unicast.push((socket.into(), address));
        }
        for &address in &config.dns {
            let (tcp, address) = respond::bind(address, Type::STREAM)?;
            dns.push((respond::bind(address, Type::DGRAM)?.0.into(), tcp, address));
            tracing::info!("answering DNS on {address}");
        }
        let zone = config.zone(folder.generator.schedule());
        let min_request_len = config.min_request_len;
        Ok(Self { folder, emitter, awaits_clock_sync, sinks, unicast, min_request_len, dns, zone })
    }

    /// The addresses for unicast requests, with the port that the system chose in place of 0.
    pub fn unicast_addresses(&self) -> Vec<SocketAddr> {
        self.unicast.iter().map(|(_, address)| *address).collect()
    }

    /// The addresses for DNS, with the port that the system chose in place of 0.
    pub fn dns_addresses(&self) -> Vec<SocketAddr> {
        self.dns.iter().map(|(.., address)| *address).collect()
    }

    /// Serves until `stop` is set or the certificate expires, with a thread for each socket that
    /// answers. It logs through `tracing`.
    pub fn run(self, stop: &AtomicBool) -> Result<(), Error> {
        let Self { folder, mut emitter, mut sinks, unicast, min_request_len, dns, zone, .. } = self;
        let mut awaits_clock_sync = self.awaits_clock_sync;
        let (shared, mut pause) = (&Shared::default(), Some(Pause::OffSchedule));
        // Once before the other threads start, so that they have something to answer with.
        emit(&mut emitter, &mut sinks, shared)?;
        if let Err(first) = emitter.offer() {
            tracing::error!("sending no beacons: {first}");
            pause = Some(first);
        }

        thread::scope(|scope| {
            let stop_guard = StopGuard(shared);
            for (socket, _) in &unicast {
                scope.spawn(move || respond::unicast(shared, socket, min_request_len));
            }
            for ((udp, tcp, _), zone) in dns.iter().zip(zone.iter().cycle()) {
                scope.spawn(move || respond::dns_over_udp(shared, udp, zone));
                scope.spawn(move || respond::dns_over_tcp(shared, tcp, zone));
            }
            let maintenance = scope.spawn(|| maintenance::run(&folder, shared));

            while !stop.load(Ordering::Relaxed) && !maintenance.is_finished() {
                log_change(&mut pause, &emitter);
                let wait = emitter.poll_timeout().saturating_sub(Now::read().monotonic);
                if wait.is_zero() {
                    // Only once, so that a time server cannot draw out future beacons at will.
                    if awaits_clock_sync && cll_linux::is_clock_synchronised() == Some(true) {
                        tracing::info!("the clock has been synchronised, and is taken as right");
                        emitter.reset_clock(Now::read());
                        awaits_clock_sync = false;
                    }
                    emit(&mut emitter, &mut sinks, shared)?;
                } else if !emitter.solve(TRIES_PER_SLICE) {
                    thread::sleep(wait);
                }
            }
            drop(stop_guard);
            maintenance.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
        })
    }
}

fn emit(emitter: &mut Emitter, sinks: &mut [Sink], shared: &Shared) -> Result<(), Error> {
    emitter.handle_timeout(Now::read())?;
    if let (Some(old), Ok(new)) = (shared.offer(), emitter.offer())
        && let (old, new) = (old.beacon().index(), new.beacon().index())
        && new < old
    {
        tracing::warn!(
            "the clock has gone back from beacon {old} to {new}; hosts may refuse these"
        );
    }
    shared.set_offer(emitter.offer().ok().cloned());
    while let Some(message) = emitter.poll_transmit() {
        sinks.iter_mut().for_each(|sink| sink.send(&message));
    }
    Ok(())
}

fn log_change(logged: &mut Option<Pause>, emitter: &Emitter) {
    match (emitter.offer(), &logged) {
        (Ok(offer), Some(_)) => tracing::info!("serving from beacon {}", offer.beacon().index()),
        (Err(pause), None) => tracing::error!("sending no beacons: {pause}"),
        _ => {}
    }
    *logged = emitter.offer().err();
}
