//! The demonstration: Alice, Bob and Mallory on a private LAN, first plain and then under CLL.

mod attacks;
mod stage;
mod traffic;

use std::{io, time::Duration};

use self::stage::Stage;
use crate::Error;

/// What Mallory achieved.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attacks {
    /// The message that Alice sent and Bob received.
    pub message: String,
    /// How many of their frames Mallory captured meanwhile.
    pub captured: usize,
    /// The EtherTypes of those frames.
    pub ethertypes: Vec<u16>,
    /// Whether the message was in one of them.
    pub was_read: bool,
    /// The payload of the frame that carried the message, or else of the last one to Bob.
    pub sample: Vec<u8>,
    /// How many ARP replies Mallory forged.
    pub forgeries: usize,
    /// Whose MAC Alice then had for Bob's address.
    pub resolves_to: String,
    /// Whether that was Mallory's, and Alice's next message went there.
    pub was_diverted: bool,
}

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
    let peer = crate::status(&stage.alice.paths())?.peers.pop();
    let cipher = peer.and_then(|peer| peer.tx_cipher).unwrap_or_default();
    observe(Observation::Throughput { bytes, time, cipher });
    daemons.into_iter().try_for_each(stage::Running::stop)
}

fn failed(error: io::Error) -> Error {
    Error::new(format_args!("the demo's traffic failed: {error}"))
}
