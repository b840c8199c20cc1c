//! Arithmetic on GMP.
//!
//! Runs of modular squarings go through rug. Single products call GMP's limb functions directly,
//! because copying into and out of rug's integers makes a square take 2.2 times as long at 512
//! bits, 1.2 times at 2048 and 1.1 times at 4096.
#![allow(unsafe_code)]

use gmp_mpfr_sys::gmp::{mpn_mul_n, mpn_sqr, size_t};
use num_bigint::BigUint;
use rug::Integer;
use rug::integer::Order;

pub(super) fn multiply(out: &mut [u64], a: &[u64], b: &[u64]) {
    assert!(!a.is_empty() && b.len() == a.len() && out.len() == 2 * a.len());
    // SAFETY: the lengths are those that GMP asks for, and `out` cannot overlap the inputs.
    unsafe { mpn_mul_n(out.as_mut_ptr(), a.as_ptr(), b.as_ptr(), a.len() as size_t) }
}

pub(super) fn square(out: &mut [u64], a: &[u64]) {
    assert!(!a.is_empty() && out.len() == 2 * a.len());
    // SAFETY: the lengths are those that GMP asks for, and `out` cannot overlap `a`.
    unsafe { mpn_sqr(out.as_mut_ptr(), a.as_ptr(), a.len() as size_t) }
}

/// Repeated squaring modulo a public odd number.
#[derive(Clone, Debug)]
pub(crate) struct ModularPower {
    modulus: Integer,
}

impl ModularPower {
    pub(super) fn new(modulus: &BigUint) -> Self {
        Self { modulus: to_integer(modulus) }
    }

    /// `base` to the power 2^`count`. The exponent takes `count` bits of memory.
    pub(super) fn square_repeatedly(&self, base: &BigUint, count: u64) -> BigUint {
        let exponent = Integer::from(1) << count as usize;
        let power = to_integer(base).pow_mod(&exponent, &self.modulus);
        BigUint::new(power.expect("only a negative exponent can fail").to_digits(Order::Lsf))
    }
}

fn to_integer(number: &BigUint) -> Integer {
    Integer::from_digits(&number.to_u64_digits(), Order::Lsf)
}
