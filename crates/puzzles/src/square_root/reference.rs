//! The textbook algorithms, written for clarity. They check the fast solver.

use num_bigint::BigUint;

use super::NON_RESIDUE_TRIES;
use super::mueller::smaller_root;
use crate::arith::jacobi;
use crate::control::Meter;
use crate::error::within;
use crate::{Control, Error, wire};

/// Enough for the largest prime of a puzzle.
const MAX_LEN: usize = 2052;

/// A classical way to take a square root modulo any odd prime.
///
/// These are references. [`Prime::square_root`](super::Prime::square_root) is many times faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// One exponentiation, for p ≡ 3 (mod 4) only.
    ThreeModFour,
    /// Two exponentiations, for p ≡ 5 (mod 8) only.
    FiveModEight,
    /// Tonelli-Shanks, whose squarings grow as the square of the number of twos in p - 1.
    TonelliShanks,
    /// Cipolla-Lehmer: five multiplications for each bit of p.
    CipollaLehmer,
}

impl Method {
    /// The smaller root of `a` modulo `p`, as long as `p`. All are big-endian, and at most 2052
    /// bytes long. Progress counts squarings.
    pub fn square_root(self, a: &[u8], p: &[u8], control: &Control) -> Result<Vec<u8>, Error> {
        let len = within("the prime's length", p.len(), 1..=MAX_LEN)?;
        within("the number's length", a.len(), 0..=MAX_LEN)?;
        let p = BigUint::from_bytes_be(p);
        let suitable = match self {
            Self::ThreeModFour => p.bit(1),
            Self::FiveModEight => !p.bit(1) && p.bit(2),
            Self::TonelliShanks | Self::CipollaLehmer => p.bits() > 1,
        };
        if !(suitable && p.bit(0)) {
            return Err(Error::Malformed { what: "prime", reason: "this method cannot use it" });
        }
        let a = BigUint::from_bytes_be(a) % &p;
        if a == BigUint::ZERO {
            return Ok(vec![0; len]);
        }
        if jacobi(&a, &p) != 1 {
            return Err(Error::NoSquareRoot);
        }

        let twos = (&p - 1u8).trailing_zeros().unwrap_or(0);
        let expected = match self {
            Self::ThreeModFour | Self::CipollaLehmer => p.bits(),
            Self::FiveModEight => 2 * p.bits(),
            Self::TonelliShanks => 2 * (p.bits() - twos) + twos * (twos + 1) / 2,
        };
        let mut ring = Ring { p: &p, meter: control.meter(expected), squarings: 0 };
        let root = match self {
            Self::ThreeModFour => ring.power(&a, &((&p + 1u8) >> 2)),
            Self::FiveModEight => ring.five_mod_eight(&a),
            Self::TonelliShanks => ring.tonelli_shanks(&a, twos),
            Self::CipollaLehmer => ring.cipolla_lehmer(&a),
        }?;
        Ok(wire::padded(&smaller_root(root, &a, &p)?, len))
    }
}

/// Arithmetic modulo p that can be interrupted at any squaring.
struct Ring<'a> {
    p: &'a BigUint,
    meter: Meter<'a>,
    squarings: u64,
}

impl Ring<'_> {
    fn square(&mut self, x: &BigUint) -> Result<BigUint, Error> {
        self.meter.tick(self.squarings)?;
        self.squarings += 1;
        Ok(x * x % self.p)
    }

    fn power(&mut self, base: &BigUint, exponent: &BigUint) -> Result<BigUint, Error> {
        (0..exponent.bits()).rev().try_fold(BigUint::from(1u8), |x, bit| {
            let x = self.square(&x)?;
            Ok(if exponent.bit(bit) { x * base % self.p } else { x })
        })
    }

    /// The first b for which `candidate` gives a non-residue.
    fn find(&self, candidate: impl Fn(u32) -> BigUint) -> Result<u32, Error> {
        for b in 0..4 * NON_RESIDUE_TRIES {
            self.meter.tick(self.squarings)?;
            if jacobi(&candidate(b), self.p) == -1 {
                return Ok(b);
            }
        }
        Err(Error::NoSquareRoot)
    }

    fn five_mod_eight(&mut self, a: &BigUint) -> Result<BigUint, Error> {
        let p = self.p;
        if self.power(a, &(p >> 2))?.bits() == 1 {
            return self.power(a, &((p + 3u8) >> 3));
        }
        Ok(a * 2u8 * self.power(&(a * 4u8), &(p >> 3))? % p)
    }

    fn tonelli_shanks(&mut self, a: &BigUint, twos: u64) -> Result<BigUint, Error> {
        let (p, odd) = (self.p, self.p >> twos);
        let mut correction = self.power(&self.find(BigUint::from)?.into(), &odd)?;
        let half_power = self.power(a, &(odd >> 1))?;
        // root² = a·error throughout, and each round halves the bound on the error's order.
        let mut root = a * &half_power % p;
        let mut error = &root * half_power % p;
        for round in (0..twos - 1).rev() {
            let sign = (0..round).try_fold(error.clone(), |x, _| self.square(&x))?;
            let squared = self.square(&correction)?;
            if sign.bits() != 1 {
                root = root * correction % p;
                error = error * &squared % p;
            }
            correction = squared;
        }
        Ok(root)
    }

    /// x^((p+1)/2) modulo x² - b·x + a, which is a constant.
    fn cipolla_lehmer(&mut self, a: &BigUint) -> Result<BigUint, Error> {
        let (p, minus_a) = (self.p, self.p - a);
        let b = self.find(|b| &minus_a * 4u8 + b * b)?;
        let exponent = (p + 1u8) >> 1u8;
        let (mut linear, mut constant) = (BigUint::ZERO, BigUint::from(1u8));
        for bit in (0..exponent.bits()).rev() {
            let leading = self.square(&linear)?;
            linear = (linear * &constant * 2u8 + &leading * b) % p;
            constant = (&constant * &constant + leading * &minus_a) % p;
            if exponent.bit(bit) {
                (linear, constant) = ((&linear * b + constant) % p, linear * &minus_a % p);
            }
        }
        Ok(constant)
    }
}
