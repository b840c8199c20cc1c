//! RSA time-locks: work that takes long however many cores there are.
//!
//! All of them make the solver square a number t times modulo n, which whoever knows the factors
//! of n can shortcut. Someone who squares twice as fast needs half the time, and special hardware
//! is much faster than any CPU, so always state the rate that a time was derived from.
//!
//! | To | Use |
//! |---|---|
//! | Prove time spent on something, stopping at any moment | [`OpenEndedPrivateKey`] |
//! | Prove it in steps of fixed length | [`PrivateKey<Proving>`] and [`Chain`] |
//! | Make encryption to a key slow | [`PrivateKey<Encryption>`] |
//! | Make checking a key's signatures slow | [`PrivateKey<Signing>`] |
//! | Hide a secret until the work is done | [`Lock`] |
//!
//! Only the holder of the private key can verify a proof of time quickly. Anyone else must repeat
//! the squarings, and the key's holder can also make a proof without doing them.
//!
//! Each hands out a [`Solver`], which can be stopped, saved and resumed.

mod chain;
mod delayed;
mod fixed;
mod lock;
mod oaep;
mod open_ended;
mod purpose;
mod solver;
mod squaring;
#[cfg(test)]
mod tests;

pub use chain::{Chain, Link};
pub use fixed::{PrivateKey, PublicKey};
pub use lock::Lock;
pub use open_ended::{OpenEndedPrivateKey, OpenEndedPublicKey, Proof};
pub use purpose::{Encryption, Proving, Purpose, Signing};
pub use solver::Solver;
pub use squaring::squarings_per_second;
