//! Signatures that are very cheap to verify, and puzzles that are built into them.
//!
//! FVDS is Bernstein's form of Rabin-Williams. A signature (f, s, t) on a full-domain hash h
//! satisfies s² = f·h + t·n over the integers, so verifying takes two multiplications and no
//! division. It is twice as long as an RSA signature, and as slow to make.
//!
//! ```
//! use cll_puzzles::ModulusSize;
//! use cll_puzzles::fvds::SigningKey;
//!
//! let key = SigningKey::generate(ModulusSize::Bits2048)?;
//! let signature = key.sign(b"a message")?;
//! key.verifying_key().verify(b"a message", &signature)?;
//! assert!(key.verifying_key().verify(b"another", &signature).is_err());
//! # Ok::<(), cll_puzzles::Error>(())
//! ```
//!
//! [`SignedSolution`] joins a signature to a puzzle.

mod keys;
mod rabin;
mod signed;
#[cfg(test)]
mod tests;

pub use keys::{SigningKey, VerifyingKey};
pub use rabin::Signature;
pub use signed::SignedSolution;
