//! Square roots modulo a prime: the primes of the puzzle, and the classical algorithms.
//!
//! The puzzle itself is [`Difficulty::square_root`](crate::Difficulty::square_root). Nothing here
//! runs in constant time, so do not give it secrets.
//!
//! ```
//! use cll_puzzles::Control;
//! use cll_puzzles::square_root::{Method, Prime};
//!
//! let (prime, control) = (Prime::with_bits(264)?, Control::new());
//! let root = prime.square_root(&[2], &control)?;
//! assert_eq!(root, Method::CipollaLehmer.square_root(&[2], &prime.to_be_bytes(), &control)?);
//! # Ok::<(), cll_puzzles::Error>(())
//! ```

mod mueller;
mod prime;
mod reference;
mod roots;
#[cfg(test)]
mod tests;

pub use prime::Prime;
pub use reference::Method;
pub(crate) use roots::{MAX_ANSWER_LEN, Roots};

/// Squarings between looks at the clock and the cancel flag.
const SLICE: u64 = 256;

/// Each try at finding a non-residue succeeds half the time if the modulus is prime.
const NON_RESIDUE_TRIES: u32 = 128;
