//! The primes i·2^(l-1) + 1.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use num_bigint::BigUint;

use super::{SLICE, mueller};
use crate::arith::Backend;
use crate::arith::proth::{Field, MULTIPLIER_LIMIT};
use crate::error::within;
use crate::{Control, Error, wire};

const LEVELS: RangeInclusive<u32> = 256..=16384;

/// Candidates are first divided by the primes below this.
const SIEVE_LIMIT: u32 = 1 << 12;

/// A prime p = i·2^(l-1) + 1 with a small odd multiplier i.
///
/// The large power of two in p - 1 rules out the shortcuts that other primes allow.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Prime {
    level: u32,
    multiplier: u32,
    /// The smallest number that is not a square.
    non_residue: u32,
    /// False if a peer named it, in which case it may be composite.
    proven: bool,
}

impl PartialEq for Prime {
    fn eq(&self, other: &Self) -> bool {
        self.encode() == other.encode()
    }
}

impl Hash for Prime {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.encode().hash(state);
    }
}

impl Prime {
    /// The primes that every verifier accepts, in rising order: 264, 520, 776, 1031, 1547, 2058,
    /// 3084, 4106, 6155, 8206, 12299 and 16396 bits.
    pub const BUILT_IN: &[Self] = &[
        Self::proven(256, 435, 11),
        Self::proven(512, 425, 3),
        Self::proven(768, 279, 5),
        Self::proven(1024, 207, 5),
        Self::proven(1536, 3135, 13),
        Self::proven(2048, 1695, 7),
        Self::proven(3072, 4445, 3),
        Self::proven(4096, 1337, 3),
        Self::proven(6144, 2865, 11),
        Self::proven(8192, 20997, 5),
        Self::proven(12288, 2537, 3),
        Self::proven(16384, 4365, 7),
    ];

    /// The built-in prime of exactly this many bits.
    pub fn with_bits(bits: u32) -> Result<Self, Error> {
        Self::BUILT_IN.iter().copied().find(|prime| prime.bits() == bits).ok_or(Error::Malformed {
            what: "prime size",
            reason: "the built-in primes have 264, 520, 776, 1031, 1547, 2058, 3084, 4106, 6155, \
                     8206, 12299 or 16396 bits",
        })
    }

    /// Finds the smallest such prime for l = `level`, a multiple of 64 from 256 to 16384, and
    /// proves it prime by Proth's theorem.
    ///
    /// This takes about as long as `level`/20 square roots. Progress counts multipliers.
    ///
    /// ```
    /// use cll_puzzles::{Control, square_root::Prime};
    ///
    /// assert_eq!(Prime::find(512, &Control::new())?, Prime::with_bits(520)?);
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn find(level: u32, control: &Control) -> Result<Self, Error> {
        check_level(level)?;
        // Primes are ln p apart, which is about 0.7·l in i.
        let meter = control.meter(u64::from(level) * 7 / 10);
        let powers: Vec<_> = divisors().map(|q| (q, power_of_two(level - 1, q))).collect();
        for multiplier in (3..MULTIPLIER_LIMIT).step_by(2) {
            if powers.iter().any(|&(q, power)| residue(multiplier, power, q) == 0) {
                continue;
            }
            let candidate = Self::unproven(level, multiplier)?;
            if candidate.passes_proth(|| meter.tick(multiplier.into()))? {
                return Ok(Self { proven: true, ..candidate });
            }
        }
        Err(Error::NoSolution)
    }

    /// The width of p.
    pub const fn bits(self) -> u32 {
        self.level + self.multiplier.ilog2()
    }

    /// The exponent l.
    pub const fn level(self) -> u32 {
        self.level
    }

    /// The multiplier i.
    pub const fn multiplier(self) -> u32 {
        self.multiplier
    }

    /// p, big-endian.
    pub fn to_be_bytes(self) -> Vec<u8> {
        self.value().to_bytes_be()
    }

    /// The smaller square root of the big-endian number `a`, as wide as p, by Müller's method.
    pub fn square_root(self, a: &[u8], control: &Control) -> Result<Vec<u8>, Error> {
        within("the number's length", a.len(), 0..=self.len())?;
        let (a, meter) =
            (BigUint::from_bytes_be(a) % self.value(), control.meter(self.level.into()));
        let root = mueller::square_root(self, Backend::fastest(), &a, |done| meter.tick(done))?;
        Ok(wire::padded(&root, self.len()))
    }

    pub(crate) fn is_proven(self) -> bool {
        self.proven
    }

    pub(crate) fn encode(self) -> u64 {
        u64::from(self.level) << 32 | u64::from(self.multiplier)
    }

    pub(crate) fn decode(code: u64) -> Result<Self, Error> {
        match Self::BUILT_IN.iter().find(|prime| prime.encode() == code) {
            Some(&prime) => Ok(prime),
            None => Self::unproven((code >> 32) as u32, code as u32),
        }
    }

    const fn proven(level: u32, multiplier: u32, non_residue: u32) -> Self {
        Self { level, multiplier, non_residue, proven: true }
    }

    pub(super) fn unproven(level: u32, multiplier: u32) -> Result<Self, Error> {
        check_level(level)?;
        if within("the prime's multiplier", multiplier, 3..=MULTIPLIER_LIMIT - 1)? % 2 == 0 {
            return Err(Error::Malformed { what: "prime", reason: "its multiplier is even" });
        }
        // As p ≡ 1 (mod 8), 2 is a square, and an odd prime q is one iff p is a square modulo q.
        let non_residue = divisors()
            .take(super::NON_RESIDUE_TRIES as usize)
            .find(|&q| {
                let p = residue(multiplier, power_of_two(level - 1, q), q);
                (0..=q / 2).all(|x| x * x % q != p)
            })
            .ok_or(Error::NoSquareRoot)?;
        Ok(Self { level, multiplier, non_residue, proven: false })
    }

    /// Whether b^((p-1)/2) ≡ -1 for the non-residue b, which only a prime allows.
    pub(super) fn passes_proth(self, tick: impl Fn() -> Result<(), Error>) -> Result<bool, Error> {
        let (p, mut field) = (self.value(), self.field(Backend::fastest()));
        let power = BigUint::from(self.non_residue).modpow(&self.multiplier.into(), &p);
        let mut x = field.import(&mueller::divide(&power, self.multiplier, &p)?);
        for step in 0..u64::from(self.level) - 2 {
            if step % SLICE == 0 {
                tick()?;
            }
            field.square(&mut x);
        }
        field.scale(&mut x, self.multiplier);
        Ok(field.export(&x) + 1u8 == p)
    }

    pub(super) fn value(self) -> BigUint {
        (BigUint::from(self.multiplier) << (self.level - 1)) + 1u8
    }

    pub(super) fn field(self, backend: Backend) -> Field {
        Field::new(backend, self.level, self.multiplier)
    }

    pub(super) fn non_residue(self) -> u32 {
        self.non_residue
    }

    /// The bytes of p, and of a root.
    pub(super) fn len(self) -> usize {
        self.bits().div_ceil(8) as usize
    }
}

fn check_level(level: u32) -> Result<(), Error> {
    if within("the prime's level", level, LEVELS)? % 64 != 0 {
        return Err(Error::Malformed { what: "prime", reason: "its level is no multiple of 64" });
    }
    Ok(())
}

/// The odd primes below [`SIEVE_LIMIT`].
fn divisors() -> impl Iterator<Item = u32> {
    (3..SIEVE_LIMIT).step_by(2).filter(|q| (3..=q.isqrt()).all(|factor| q % factor != 0))
}

fn power_of_two(exponent: u32, q: u32) -> u32 {
    (0..=exponent.ilog2()).rev().fold(1, |x, bit| ((x * x) << (exponent >> bit & 1)) % q)
}

/// p mod q, given 2^(l-1) mod q.
fn residue(multiplier: u32, power: u32, q: u32) -> u32 {
    (multiplier % q * power + 1) % q
}
