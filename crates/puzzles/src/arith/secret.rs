//! Constant-time arithmetic with the factors of a modulus.

use std::num::NonZeroU32;

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, ConcatenatingMul, NonZero, Odd, Resize};
use crypto_primes::hazmat::SmallFactorsSieve;
use crypto_primes::{Flavor, is_prime};
use num_bigint::BigUint;
use zeroize::Zeroizing;

use crate::modulus::read_sized;
use crate::wire::{Kind, Reader, Writer};
use crate::{Error, ModulusSize, random};

/// A number that is wiped when it is dropped.
pub(crate) type SecretInt = Zeroizing<BoxedUint>;

/// As wide as `bytes`, whatever its value.
pub(crate) fn from_bytes(bytes: &[u8]) -> SecretInt {
    BoxedUint::from_be_slice_truncated(bytes, 8 * bytes.len() as u32).into()
}

pub(crate) fn to_bytes(value: &BoxedUint) -> Zeroizing<Box<[u8]>> {
    value.to_be_bytes().into()
}

pub(crate) fn from_public(value: &BigUint) -> SecretInt {
    from_bytes(&value.to_bytes_be())
}

pub(crate) fn reveal(value: &BoxedUint) -> BigUint {
    BigUint::from_bytes_be(&value.to_be_bytes())
}

pub(crate) fn random_bytes(len: usize) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut bytes = Zeroizing::new(vec![0; len]);
    random::fill(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn power(base: &BoxedUint, exponent: &BoxedUint, modulus: &Odd<BoxedUint>) -> SecretInt {
    let params = BoxedMontyParams::new(modulus.clone());
    let base = Zeroizing::new(BoxedMontyForm::new(base.rem(modulus.as_nz_ref()), &params));
    Zeroizing::new(base.pow(exponent)).retrieve().into()
}

/// 2^`t` mod a secret `modulus`, which may be even. `t` is public.
pub(crate) fn power_of_two(t: u64, modulus: &NonZero<BoxedUint>) -> SecretInt {
    let mut result = SecretInt::new(BoxedUint::one_with_precision(modulus.bits_precision()));
    for bit in (0..u64::BITS - t.leading_zeros()).rev() {
        result = result.square_mod(modulus).into();
        if t >> bit & 1 == 1 {
            result = result.double_mod(modulus).into();
        }
    }
    result
}

/// Primes p ≡ 3 and q ≡ 7 (mod 8) of equal width, as Rabin-Williams needs and RSA allows.
pub(crate) struct Factors {
    primes: [Zeroizing<Odd<BoxedUint>>; 2],
    /// p - 1 and q - 1.
    orders: [Zeroizing<NonZero<BoxedUint>>; 2],
    /// 1/q mod p.
    q_inverse: SecretInt,
}

impl Factors {
    pub(crate) fn generate(size: ModulusSize) -> Result<Self, Error> {
        Self::new(&*random_prime(size.bytes() / 2, 3)?, &*random_prime(size.bytes() / 2, 7)?)
    }

    /// Checks the form of `p` and `q`, but not that they are prime.
    pub(crate) fn new(p: &BoxedUint, q: &BoxedUint) -> Result<Self, Error> {
        const UNFIT: Error =
            Error::Malformed { what: "private key", reason: "its primes have the wrong form" };
        let prepare = |prime: &BoxedUint, residue| {
            let odd = prime.to_odd().into_option().filter(|_| modulo_8(prime) == residue)?;
            let order = prime.wrapping_sub(BoxedUint::one()).into_nz().into_option()?;
            Some((Zeroizing::new(odd), Zeroizing::new(order)))
        };
        let ((p, p_order), (q, q_order)) = prepare(p, 3).zip(prepare(q, 7)).ok_or(UNFIT)?;
        let q_inverse = SecretInt::new(q.rem(p.as_nz_ref())).invert_odd_mod(&p);
        let q_inverse = q_inverse.into_option().ok_or(UNFIT)?.into();
        Ok(Self { primes: [p, q], orders: [p_order, q_order], q_inverse })
    }

    pub(crate) fn modulus(&self) -> BigUint {
        let [p, q]: [&BoxedUint; 2] = [&self.primes[0], &self.primes[1]];
        reveal(&p.concatenating_mul(q))
    }

    /// φ(n).
    pub(crate) fn totient(&self) -> Zeroizing<NonZero<BoxedUint>> {
        let [p, q]: [&BoxedUint; 2] = [&self.orders[0], &self.orders[1]];
        p.concatenating_mul(q).into_nz().expect("a product of positive numbers is positive").into()
    }

    /// `base` to a power modulo n. `exponent` gives that power modulo p - 1 or q - 1.
    pub(crate) fn power(
        &self,
        base: &BigUint,
        exponent: impl Fn(&NonZero<BoxedUint>) -> SecretInt,
    ) -> SecretInt {
        let base = from_public(base);
        let [in_p, in_q] =
            [0, 1].map(|i| power(&base, &exponent(&self.orders[i]), &self.primes[i]));
        // Garner's formula.
        let (p, q): (_, &BoxedUint) = (self.primes[0].as_nz_ref(), &self.primes[1]);
        let difference = SecretInt::new(in_p.sub_mod(&SecretInt::new(in_q.rem(p)), p));
        let multiple = SecretInt::new(difference.mul_mod(&self.q_inverse, p));
        let mut result = SecretInt::new(multiple.concatenating_mul(q));
        result.wrapping_add_assign(&*in_q);
        result
    }

    /// `base` to the power 2^`t` modulo n, without the squarings.
    pub(crate) fn shortcut(&self, base: &BigUint, t: u64) -> SecretInt {
        self.power(base, |order| power_of_two(t, order))
    }

    pub(crate) fn to_bytes(&self, kind: Kind) -> Zeroizing<Vec<u8>> {
        let [p, q] = self.primes.each_ref().map(|prime| to_bytes(prime));
        Writer::secret(kind, |writer| writer.u16(16 * p.len() as u16).bytes(&p).bytes(&q))
    }

    pub(crate) fn from_bytes(kind: Kind, bytes: &[u8]) -> Result<Self, Error> {
        let (p, q) = Reader::parse(kind, bytes, |reader| {
            let primes = read_sized(reader)?;
            reader.checksum()?;
            Ok(primes.split_at(primes.len() / 2))
        })?;
        Self::new(&from_bytes(p), &from_bytes(q))
    }
}

/// Whether a secret equals a public number, revealing nothing else.
pub(crate) fn equals(secret: &BoxedUint, public: &BigUint) -> bool {
    let widened = (&*from_public(public)).try_resize(secret.bits_precision());
    widened.is_some_and(|public| crypto_bigint::CtEq::ct_eq(secret, &public).to_bool())
}

fn modulo_8(value: &BoxedUint) -> u8 {
    value.as_words()[0] as u8 & 7
}

fn random_prime(len: usize, residue: u8) -> Result<SecretInt, Error> {
    let mut start = random_bytes(len)?;
    // With two top bits set, the product has its full width.
    start[0] |= 0xc0;
    let bits = NonZeroU32::new(8 * len as u32).ok_or(Error::Randomness)?;
    // About one candidate in a hundred is prime, so only a broken generator finds none.
    SmallFactorsSieve::new((*from_bytes(&start)).clone(), bits, false)
        .map_err(|_| Error::Randomness)?
        .map(SecretInt::new)
        .filter(|candidate| modulo_8(candidate) == residue)
        .take(20_000)
        .find(|candidate| is_prime(Flavor::Any, &**candidate))
        .ok_or(Error::Randomness)
}

#[cfg(test)]
impl Factors {
    /// The `p` and `q` of a record of the known answers.
    pub(crate) fn known(record: &serde_json::Value) -> Self {
        let [p, q] = ["p", "q"].map(|name| from_public(&crate::oracle::number(record, name)));
        Self::new(&p, &q).unwrap()
    }
}
