#![doc = include_str!("../README.md")]

pub mod admission;
mod arith;
mod binding;
mod calibration;
mod clock;
mod control;
mod difficulty;
mod error;
pub mod fvds;
mod hash;
mod modulus;
#[cfg(test)]
#[path = "../tests/support/oracle.rs"]
mod oracle;
mod puzzle;
mod random;
mod solution;
pub mod square_root;
mod text;
pub mod timelock;
mod wire;
mod work;

pub use binding::Binding;
pub use calibration::{Kernels, calibrate, hashes_per_second};
pub use control::{CancelToken, Control, Progress};
pub use difficulty::{Difficulty, Scheme};
pub use error::Error;
pub use modulus::{KeyId, ModulusSize};
pub use puzzle::Puzzle;
pub use solution::Solution;
pub use work::Work;
