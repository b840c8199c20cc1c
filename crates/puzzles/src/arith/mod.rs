//! Big-number arithmetic.
//!
//! [`secret`] runs in constant time. Everything else is as fast as it can be made, and is for
//! public values only.

#[cfg(target_arch = "x86_64")]
mod adx;
mod backend;
#[cfg(feature = "gmp")]
mod gmp;
mod jacobi;
pub(crate) mod limbs;
mod montgomery;
mod portable;
pub(crate) mod proth;
pub(crate) mod secret;
#[cfg(test)]
mod tests;

pub(crate) use backend::Backend;
pub(crate) use jacobi::jacobi;
pub(crate) use montgomery::Montgomery;
