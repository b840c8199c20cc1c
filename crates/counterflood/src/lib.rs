//! Counter-flooding: a handshake gets through a flood of bad signatures by being sent many times.
//!
//! A flooded host can verify only a few packets in each period, and its [`Arbiter`] picks those
//! that came most often. An attacker can send many different packets or many copies of each, but
//! its link does not allow both. So a sender whose [`Detector`] notices the flood has its
//! [`Flooder`] repeat one packet for a few milliseconds, and is sure to be verified.
//!
//! It suits any protocol whose signed packets are all padded to one size. Nothing here does I/O or
//! reads a clock: times are [`Duration`](std::time::Duration)s from any fixed moment.
//!
//! ```
//! use counterflood::{Arbiter, Assumptions, Parameters};
//!
//! let parameters = Parameters::new(&Assumptions::new(6000.0))?;
//! let mut arbiter = Arbiter::new(&parameters);
//! for n in 0..5000u32 {
//!     arbiter.offer(&n.to_be_bytes());
//!     if n % 40 == 0 {
//!         arbiter.offer(b"genuine");
//!     }
//! }
//! let winners = arbiter.end_period();
//! assert!(winners.len() <= parameters.verifications());
//! assert_eq!(*winners[0].packet, *b"genuine");
//! # Ok::<(), counterflood::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arbiter;
mod detector;
mod flooder;
mod lottery;
mod parameters;

pub use arbiter::{Arbiter, Winner};
pub use detector::{Detector, Sighting};
pub use flooder::Flooder;
pub use lottery::Lottery;
pub use parameters::{Assumptions, Error, Parameters};
