//! GMP's limb functions behind a safe interface.
#![allow(unsafe_code)]

use gmp_mpfr_sys::gmp::{mpn_addmul_1, mpn_mul_n, mpn_sqr, size_t};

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

/// `sum += a * factor`; returns the limb carried out.
pub(super) fn add_product(sum: &mut [u64], a: &[u64], factor: u64) -> u64 {
    assert!(!a.is_empty() && sum.len() >= a.len());
    // SAFETY: both slices hold the `a.len()` limbs that GMP touches, and cannot overlap.
    unsafe { mpn_addmul_1(sum.as_mut_ptr(), a.as_ptr(), a.len() as size_t, factor) }
}
