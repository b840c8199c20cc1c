//! Beacons in virtual time, and floods of forged ones.

mod flood;
mod forger;
mod sim;

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_beacon::{Emitter, EmitterConfig, Generator, Now, Schedule};
use cll_pki::{Authority, PrivateKey, Template, TrustBundle};

pub use self::{
    flood::Flood,
    forger::{Forger, Mix},
    sim::{Listener, Simulator},
};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// When a simulation begins.
pub fn epoch() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// A CA whose key follows from a number.
#[derive(Debug)]
pub struct Ca(pub Authority);

impl Ca {
    /// CA number `n`, valid for years around [`epoch`].
    pub fn new(n: u8) -> Self {
        let key = PrivateKey::from_ed25519_seed(&[n; 32]).unwrap();
        Self(Authority::create(&format!("CA {n}"), key, epoch() - YEAR, 10 * YEAR).unwrap())
    }

    /// A bundle of this CA alone.
    pub fn trust(&self) -> TrustBundle {
        TrustBundle::new([self.0.certificate().clone()]).unwrap()
    }

    /// Beacon server number `n`, whose certificate ends at `expiry`.
    pub fn server_until(&self, n: u8, schedule: Schedule, expiry: SystemTime) -> Arc<Generator> {
        let (key, issued) = (PrivateKey::from_ed25519_seed(&[!n; 32]).unwrap(), epoch() - YEAR / 2);
        let life = expiry.duration_since(issued).unwrap();
        let certificate = self.0.issue(&Template::beacon("b"), key.public_key(), issued, life);
        Arc::new(Generator::new(schedule, &[n; 32], certificate.unwrap(), key).unwrap())
    }

    /// Beacon server number `n`.
    pub fn server(&self, n: u8, start: SystemTime, period: Duration) -> Arc<Generator> {
        self.server_until(n, Schedule::new(start, period).unwrap(), epoch() + YEAR)
    }
}

/// All that a server broadcasts in the second from `time`.
pub fn broadcasts(generator: &Arc<Generator>, time: SystemTime) -> Vec<Vec<u8>> {
    let now = |elapsed| Now::new(elapsed, time + elapsed);
    let mut emitter =
        Emitter::new(Arc::clone(generator), EmitterConfig::default(), now(Duration::ZERO)).unwrap();
    let mut messages = Vec::new();
    while emitter.poll_timeout() < Duration::from_secs(1) {
        emitter.handle_timeout(now(emitter.poll_timeout())).unwrap();
        messages.extend(std::iter::from_fn(|| emitter.poll_transmit()));
    }
    messages
}

/// The message that carries beacon `index`.
pub fn beacon_message(generator: &Generator, index: u32) -> Vec<u8> {
    [&[1, 0x20, 0, 40][..], &generator.beacon(index).to_bytes()].concat()
}
