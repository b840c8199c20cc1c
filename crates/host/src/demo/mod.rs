//! The demonstration: Alice, Bob and Mallory on a private LAN, first plain and then under CLL.

mod attacks;
mod stage;
mod traffic;

use std::time::Duration;

pub use self::attacks::Attacks;
use self::stage::Stage;
use crate::{control::client, error::Error};

/// One result, as soon as it is known.
#[derive(Debug)]
#[non_exhaustive]
pub enum Observation {
    /// The attacks on the plain LAN.
    Plain(Attacks),
    /// The same attacks under CLL.
    Protected(Attacks),
    /// A datagram's way to Bob and back.
    #[non_exhaustive]
    RoundTrips {
        /// The first, which waited for the handshake.
        first: Duration,
        /// The median of the later ones.
        later: Duration,
    },
    /// One TCP stream from Alice to Bob.
    #[non_exhaustive]
    Throughput {
        /// The bytes that Bob received.
        bytes: u64,
        /// How long that took.
        time: Duration,
        /// The cipher that Alice's daemon reports.
        cipher: String,
    },
}

/// Runs the demonstration, which takes some five seconds and leaves nothing behind.
///
/// It moves the whole process into new namespaces, so call it before starting any thread.
pub fn run(mut observe: impl FnMut(Observation)) -> Result<(), Error> {
    cll_linux::sandbox::enter(stage::SCRATCH.as_ref()).map_err(|error| {
        Error::new(format_args!(
            "{error}, or allow user namespaces, which the demo needs otherwise"
        ))
    })?;
    observe(Observation::Plain(attacks::attempt(&mut Stage::new()?)?));

    let mut stage = Stage::new()?;
    let daemons = stage.protect()?;
    let (first, later) = traffic::round_trips(&stage)?;
    observe(Observation::Protected(attacks::attempt(&mut stage)?));
    observe(Observation::RoundTrips { first, later });
    let (bytes, time) = traffic::stream(&stage)?;
    let peer = client::status(&stage.alice.paths())?.peers.pop();
    let cipher = peer.and_then(|peer| peer.tx_cipher).unwrap_or_default();
    observe(Observation::Throughput { bytes, time, cipher });
    daemons.into_iter().try_for_each(stage::Running::stop)
}
