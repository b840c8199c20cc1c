//! What a server needs around the puzzles.
//!
//! | Step | Type |
//! |---|---|
//! | Decide whether to ask for work, and how much | [`Governor`] |
//! | Optionally wait for several copies of a request | [`Copies`] |
//! | Pose a puzzle and accept its solution once | [`Issuer`] |
//! | Accept the solution of a client's own puzzle once | [`Verifier`] |
//! | Serve the most work first | [`Queue`] |
//!
//! None of them does I/O or reads a clock, and each has a stated bound on its memory.
//!
//! ```
//! use std::time::{Duration, Instant};
//! use cll_puzzles::admission::{Queue, Verifier};
//! use cll_puzzles::{Binding, Control, Difficulty, Error, Puzzle};
//!
//! // Beacons change every minute, and the current and the previous one are accepted.
//! let verifier = Verifier::new(100_000, Duration::from_secs(130))?;
//! let mut queue = Queue::new(64, Duration::from_secs(2))?;
//! let (demand, now) = (Difficulty::hash_reversal(8)?, Instant::now());
//!
//! for (request, bits) in [("modest", 8), ("eager", 12)] {
//!     let binding = Binding::new(&[request.as_bytes(), b"the beacon"]);
//!     let puzzle = Puzzle::new(Difficulty::hash_reversal(bits)?)?;
//!     let solution = puzzle.solve(&binding, &Control::new())?;
//!
//!     let work = verifier.redeem(now, &solution, &binding, demand)?;
//!     queue.push(now, work, request);
//!     assert_eq!(verifier.redeem(now, &solution, &binding, demand), Err(Error::Replayed));
//! }
//! assert_eq!(queue.pop(now), Some("eager"));
//! # Ok::<(), Error>(())
//! ```

mod copies;
mod governor;
mod issuer;
mod queue;
mod replay;
mod secret;
mod timestamp;
mod verifier;

use std::time::Duration;

pub use copies::Copies;
pub use governor::{Governor, GovernorConfig};
pub use issuer::{Issuer, IssuerConfig};
pub use queue::Queue;
pub use secret::Secret;
pub use verifier::Verifier;

use crate::Error;
use crate::error::within;

fn check_capacity(capacity: usize) -> Result<usize, Error> {
    within("the capacity", capacity, 1..=1 << 26)
}

/// From a millisecond to 30 days.
fn check_duration(what: &'static str, duration: Duration) -> Result<Duration, Error> {
    within(what, duration.as_millis(), 1..=30 * 86_400_000).map(|_| duration)
}
