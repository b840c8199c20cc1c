//! The choice of multiplication kernel, made at run time.

#[cfg(target_arch = "x86_64")]
use super::adx::Adx;
#[cfg(feature = "gmp")]
use super::gmp;
use super::limbs::{self, BLOCK};
use super::portable;

/// From this many limbs on, three half-size squarings beat one schoolbook squaring.
const KARATSUBA_LIMBS: usize = 64;

/// A set of kernels. Operands are whole blocks of limbs, and products are twice as long.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Backend {
    #[cfg(target_arch = "x86_64")]
    Adx(Adx),
    #[cfg(feature = "gmp")]
    Gmp,
    Portable,
}

impl Backend {
    /// What this build and CPU can run, fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            Adx::detect().map(Self::Adx),
            #[cfg(feature = "gmp")]
            Some(Self::Gmp),
            Some(Self::Portable),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Adx(_) => "adx",
            #[cfg(feature = "gmp")]
            Self::Gmp => "gmp",
            Self::Portable => "portable",
        }
    }

    pub(crate) fn multiply(self, out: &mut [u64], a: &[u64], b: &[u64]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Adx(adx) => adx.multiply(out, a, b),
            #[cfg(feature = "gmp")]
            Self::Gmp => gmp::multiply(out, a, b),
            Self::Portable => portable::multiply(out, a, b),
        }
    }

    /// The limbs of scratch space that [`Self::square`] needs for an operand of `len` limbs.
    pub(crate) const fn scratch_len(len: usize) -> usize {
        if len < KARATSUBA_LIMBS {
            return 0;
        }
        3 * lower_half(len) + Self::scratch_len(lower_half(len))
    }

    pub(crate) fn square(self, out: &mut [u64], a: &[u64], scratch: &mut [u64]) {
        match self {
            #[cfg(feature = "gmp")]
            Self::Gmp => gmp::square(out, a),
            _ if a.len() >= KARATSUBA_LIMBS => self.karatsuba(out, a, scratch),
            #[cfg(target_arch = "x86_64")]
            Self::Adx(adx) => adx.square(out, a),
            Self::Portable => portable::square(out, a),
        }
    }

    /// Uses 2·low·high = low² + high² - (low - high)².
    fn karatsuba(self, out: &mut [u64], a: &[u64], scratch: &mut [u64]) {
        let half = lower_half(a.len());
        let (low, high) = a.split_at(half);
        let (difference, scratch) = scratch.split_at_mut(half);
        let (middle, scratch) = scratch.split_at_mut(2 * half);

        difference[..high.len()].copy_from_slice(high);
        difference[high.len()..].fill(0);
        if limbs::compare(difference, low).is_ge() {
            limbs::subtract(difference, low);
        } else {
            difference.copy_from_slice(low);
            limbs::subtract(difference, high);
        }
        self.square(middle, difference, scratch);
        let (low_square, high_square) = out.split_at_mut(2 * half);
        self.square(low_square, low, scratch);
        self.square(high_square, high, scratch);

        // `middle` becomes minus the cross term, with `borrows` as its sign limb.
        let borrows = i64::from(limbs::subtract(middle, low_square))
            + i64::from(limbs::subtract(middle, high_square));
        let borrow = limbs::subtract(&mut out[half..3 * half], middle);
        limbs::add_small(&mut out[3 * half..], borrows - i64::from(borrow));
    }

    /// Adds the multiple of `modulus` that clears the lower half of `wide`, and returns the carry
    /// out of the upper half. `inverse` is -1/modulus mod 2^64. The lower half is left undefined.
    pub(crate) fn reduce(self, wide: &mut [u64], modulus: &[u64], inverse: u64) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Adx(adx) => adx.reduce(wide, modulus, inverse),
            _ => portable::reduce(wide, modulus, inverse),
        }
    }
}

const fn lower_half(len: usize) -> usize {
    len.div_ceil(2).next_multiple_of(BLOCK)
}
