//! RSA keys whose public exponent, 2^t + z, takes t squarings to apply.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use crypto_bigint::{BoxedUint, NonZero, Odd};
use num_bigint::BigUint;
use zeroize::Zeroizing;

use super::{Proving, Purpose, Solver};
use crate::arith::secret::{self, Factors, SecretInt};
use crate::error::within;
use crate::modulus::Modulus;
use crate::wire::{self, Kind, Reader, Writer};
use crate::{Error, KeyId, ModulusSize};

/// The bytes of a short private exponent, which makes verifying a chain four times faster.
const SHORT_EXPONENT_LEN: usize = 64;

/// The private half of a fixed-time key.
///
/// It holds d, but neither e nor the factors of n. So its modulus cannot be given a second
/// exponent, which would reveal those factors.
pub struct PrivateKey<P: Purpose> {
    public: PublicKey<P>,
    d: SecretInt,
}

impl<P: Purpose> PrivateKey<P> {
    /// A new key whose public operation takes `squarings` squarings, at least one.
    ///
    /// It takes from a tenth of a second to a few seconds, whatever `squarings` is.
    pub fn generate(size: ModulusSize, squarings: u64) -> Result<Self, Error> {
        check_squarings(squarings)?;
        let factors = Factors::generate(size)?;
        let (modulus, totient) = (Modulus::new(factors.modulus())?, factors.totient());
        // Nearly every second number is coprime to φ.
        for _ in 0..256 {
            let d = secret::from_bytes(&secret::random_bytes(exponent_len::<P>(size, squarings))?);
            if let Some(z) = low_exponent(&totient, &d, squarings) {
                let public = PublicKey { modulus, squarings, z, purpose: PhantomData };
                return Ok(Self { public, d });
            }
        }
        Err(Error::Randomness)
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey<P> {
        &self.public
    }

    /// `value` to the power d, as wide as the modulus.
    pub(super) fn apply(&self, value: &BigUint) -> SecretInt {
        let n = Odd::new((*secret::from_public(&self.public.modulus.n)).clone());
        secret::power(&secret::from_public(value), &self.d, &n.expect("a modulus is odd"))
    }

    /// Encodes it, unencrypted.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let d = secret::to_bytes(&self.d);
        Writer::secret(Kind::FixedTimePrivateKey, |writer| self.public.write(writer).bytes(&d))
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::FixedTimePrivateKey, bytes, |reader| {
            let public = PublicKey::read(reader)?;
            let d = reader.take(exponent_len::<P>(public.size(), public.squarings))?;
            reader.checksum().map(|()| Self { public, d: secret::from_bytes(d) })
        })
    }
}

impl<P: Purpose> fmt::Debug for PrivateKey<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").field("id", &self.public.id()).finish_non_exhaustive()
    }
}

/// The public half of a fixed-time key: (n, t, z).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey<P: Purpose> {
    pub(super) modulus: Modulus,
    squarings: u64,
    z: BigUint,
    purpose: PhantomData<P>,
}

impl<P: Purpose> PublicKey<P> {
    fn new(modulus: Modulus, squarings: u64, z: BigUint) -> Result<Self, Error> {
        // z = φ - r + e, where r is even and e is odd and below φ.
        if !z.bit(0) || z >= &modulus.n << 1 {
            return Err(Error::Malformed {
                what: "exponent",
                reason: "its z is even or too large",
            });
        }
        Ok(Self { modulus, squarings: check_squarings(squarings)?, z, purpose: PhantomData })
    }

    /// t, the number of squarings that the public operation takes.
    pub fn squarings(&self) -> u64 {
        self.squarings
    }

    /// The width of n.
    pub fn size(&self) -> ModulusSize {
        self.modulus.size
    }

    /// Its fingerprint.
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.to_bytes())
    }

    /// n, big-endian, for a certificate.
    pub fn modulus(&self) -> Vec<u8> {
        self.modulus.n.to_bytes_be()
    }

    /// E = z·2^65 + 2t + 1, big-endian, which stands for 2^t + z in a certificate.
    pub fn exponent(&self) -> Vec<u8> {
        (((&self.z << 64u8) + self.squarings) * 2u8 + 1u8).to_bytes_be()
    }

    /// The key with this [`Self::modulus`] and [`Self::exponent`]. They do not state its purpose,
    /// so the certificate must.
    pub fn from_parts(modulus: &[u8], exponent: &[u8]) -> Result<Self, Error> {
        let modulus = Modulus::from_be_bytes(modulus)?;
        within("the exponent's length", exponent.len(), 9..=modulus.size.bytes() + 10)?;
        let exponent = BigUint::from_bytes_be(exponent);
        if !exponent.bit(0) {
            return Err(Error::Malformed { what: "exponent", reason: "it is even" });
        }
        let squarings = (&exponent >> 1u8).iter_u64_digits().next().unwrap_or(0);
        Self::new(modulus, squarings, exponent >> 65)
    }

    /// Raises `base` to the public exponent, and hands the result to `finish`.
    pub(super) fn solver<T>(
        &self,
        base: BigUint,
        finish: impl Fn(Vec<u8>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Solver<T> {
        let (modulus, z) = (self.modulus.clone(), self.z.clone());
        Solver::new(&self.modulus, base.clone(), Some(self.squarings), move |state| {
            finish(modulus.encode(&(&state.value * base.modpow(&z, &modulus.n) % &modulus.n)))
        })
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.write(&mut Writer::new(Kind::FixedTimePublicKey)).finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::FixedTimePublicKey, bytes, Self::read)
    }

    fn write<'a>(&self, writer: &'a mut Writer) -> &'a mut Writer {
        let z = wire::padded(&self.z, self.size().bytes() + 1);
        self.modulus.write(writer.u8(P::CODE)).u64(self.squarings).bytes(&z)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        if reader.u8()? != P::CODE {
            return Err(reader.malformed("it is for another purpose"));
        }
        let (modulus, squarings) = (Modulus::read(reader)?, reader.u64()?);
        let z = BigUint::from_bytes_be(reader.take(modulus.size.bytes() + 1)?);
        Self::new(modulus, squarings, z)
    }
}

pub(super) fn check_squarings(squarings: u64) -> Result<u64, Error> {
    within("the number of squarings", squarings, 1..=u64::MAX)
}

/// The bytes of d. A short one falls to lattice attacks unless the public exponent is far above
/// n^1.875, and is worth having only where many solutions are verified.
pub(super) fn exponent_len<P: Purpose>(size: ModulusSize, squarings: u64) -> usize {
    if TypeId::of::<P>() == TypeId::of::<Proving>() && squarings >= 8 * size.bits() {
        return SHORT_EXPONENT_LEN;
    }
    size.bytes()
}

/// z = φ - (2^t mod φ) + 1/d, if `d` has an inverse.
pub(super) fn low_exponent(
    totient: &NonZero<BoxedUint>,
    d: &BoxedUint,
    squarings: u64,
) -> Option<BigUint> {
    let e = SecretInt::new(SecretInt::new(d.rem(totient)).invert_mod(totient).into_option()?);
    let rest = SecretInt::new(totient.wrapping_sub(&*secret::power_of_two(squarings, totient)));
    Some(secret::reveal(&rest.concatenating_add(&*e)))
}
