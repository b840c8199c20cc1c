//! Arithmetic modulo p = i·2^(l-1) + 1, where reduction takes linear time.
//!
//! With R = 2^l we have i·R ≡ -2, so i·(high·R + low) ≡ i·low - 2·high. Products therefore come
//! out multiplied by i, much as Montgomery's come out divided by R.

use num_bigint::BigUint;

use super::Backend;
use super::limbs::{self, BLOCK};

/// The multiplier i is below this, which keeps all that exceeds R within one limb.
pub(crate) const MULTIPLIER_LIMIT: u32 = 1 << 20;

/// top·R + low. The results of [`Field`]'s operations are below p.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Element {
    top: u64,
    /// Padded with zeros to whole blocks.
    low: Vec<u64>,
}

pub(crate) struct Field {
    backend: Backend,
    /// l/64.
    len: usize,
    multiplier: u64,
    /// A product, then the kernel's scratch space.
    buffer: Vec<u64>,
    /// Where a result is built before it is swapped with an operand.
    spare: Element,
}

impl Field {
    /// `level` is l, a multiple of 64.
    pub(crate) fn new(backend: Backend, level: u32, multiplier: u32) -> Self {
        let len = level as usize / 64;
        let padded = len.next_multiple_of(BLOCK);
        Self {
            backend,
            len,
            multiplier: multiplier.into(),
            buffer: vec![0; 2 * padded + Backend::scratch_len(padded)],
            spare: Element { top: 0, low: vec![0; padded] },
        }
    }

    /// Reads a big-endian number of between l/8 and l/8 + 3 bytes.
    pub(crate) fn read(&self, bytes: &[u8]) -> Element {
        let (head, tail) = bytes.split_at(bytes.len() - 8 * self.len);
        let (mut top, mut low) = ([0], self.spare.low.clone());
        limbs::read(&mut top, head);
        limbs::read(&mut low, tail);
        Element { top: top[0], low }
    }

    /// `value` must be below p.
    pub(crate) fn import(&self, value: &BigUint) -> Element {
        let mut low = limbs::from_big(value, self.len + 1);
        let top = low.pop().unwrap_or(0);
        low.resize(self.spare.low.len(), 0);
        Element { top, low }
    }

    pub(crate) fn export(&self, x: &Element) -> BigUint {
        (BigUint::from(x.top) << (64 * self.len)) + limbs::to_big(&x.low)
    }

    /// Whether x ≤ (p - 1)/2 = i·R/4.
    pub(crate) fn is_in_lower_half(&self, x: &Element) -> bool {
        let high = u128::from(x.top) << 64 | u128::from(x.low[self.len - 1]);
        let bound = u128::from(self.multiplier) << 62;
        high < bound || (high == bound && x.low[..self.len - 1].iter().all(|&limb| limb == 0))
    }

    /// x ← i·x².
    pub(crate) fn square(&mut self, x: &mut Element) {
        self.square_plus(x, 0);
    }

    /// x ← i·x² - 2/i, which is V ← V² - 2 for V = i·x.
    pub(crate) fn lucas_double(&mut self, x: &mut Element) {
        self.square_plus(x, 1);
    }

    /// x ← i·x² + `rs`·R.
    #[inline]
    fn square_plus(&mut self, x: &mut Element, rs: u64) {
        let (product, scratch) = self.buffer.split_at_mut(2 * x.low.len());
        self.backend.square(product, &x.low, scratch);
        self.reduce([(2 * x.top, &x.low)], x.top * x.top, rs);
        std::mem::swap(x, &mut self.spare);
    }

    /// x ← i·x·y.
    pub(crate) fn multiply(&mut self, x: &mut Element, y: &Element) {
        self.backend.multiply(&mut self.buffer[..2 * x.low.len()], &x.low, &y.low);
        self.reduce([(x.top, &y.low), (y.top, &x.low)], x.top * y.top, 0);
        std::mem::swap(x, &mut self.spare);
    }

    /// x ← x + y.
    pub(crate) fn add(&self, x: &mut Element, y: &Element) {
        let carry = super::portable::add_product(&mut x.low, &y.low[..self.len], 1);
        x.top += y.top + carry;
        normalize(x, self.len, self.multiplier);
    }

    /// x ← x·`factor`.
    pub(crate) fn scale(&self, x: &mut Element, factor: u32) {
        let mut carry = 0;
        for limb in &mut x.low[..self.len] {
            (*limb, carry) = limb.carrying_mul(factor.into(), carry);
        }
        x.top = x.top * u64::from(factor) + carry;
        normalize(x, self.len, self.multiplier);
    }

    /// Sets `spare` to i·(product + Σ factor·limbs·R + `tops`·R²) + `rs`·R.
    #[inline]
    fn reduce<const N: usize>(&mut self, cross: [(u64, &[u64]); N], tops: u64, rs: u64) {
        let (len, i) = (self.len, self.multiplier);
        let (low, high) = (&self.buffer[..len], &self.buffer[len..2 * len]);
        let out = &mut self.spare.low[..len];
        let cross = cross.map(|(factor, limbs)| (2 * factor, &limbs[..len]));
        // Subtract by adding complements, as -x = !x + 1 - R, and add 2i·p = i²·R + 2i so that
        // the sum is positive.
        let complements = 2 + cross.iter().map(|(factor, _)| factor).sum::<u64>();
        let mut carry = complements + 2 * i;
        for j in 0..len {
            let mut sum = u128::from(i) * u128::from(low[j]) + 2 * u128::from(!high[j]);
            for (factor, limbs) in cross {
                sum += u128::from(factor) * u128::from(!limbs[j]);
            }
            sum += u128::from(carry);
            (out[j], carry) = (sum as u64, (sum >> 64) as u64);
        }
        self.spare.top = carry + i * i + rs - complements - 2 * tops;
        normalize(&mut self.spare, len, i);
    }
}

/// Brings x below p, using (q·i + r)·R/2 ≡ r·R/2 - q.
#[inline]
fn normalize(x: &mut Element, len: usize, i: u64) {
    const HALF: u64 = 1 << 63;
    let low = &mut x.low[..len];
    let halves = 2 * x.top + (low[len - 1] >> 63);
    let (quotient, remainder) = (halves / i, halves % i);
    low[len - 1] = low[len - 1] & !HALF | remainder << 63;
    let mut top = (remainder >> 1) as i64 + limbs::add_small(low, -(quotient as i64));
    if top < 0 {
        // Add p = ⌊i/2⌋·R + R/2 + 1.
        let carry;
        (low[len - 1], carry) = low[len - 1].overflowing_add(HALF);
        top += (i >> 1) as i64 + i64::from(carry) + limbs::add_small(low, 1);
    }
    x.top = top as u64;
}
