//! The public half of a key made from two primes.

use std::fmt;

use num_bigint::BigUint;

use crate::Error;
use crate::hash::{self, Digest, Domain};
use crate::wire::{self, Kind, Reader, Writer};

/// The width of a time-lock or FVDS modulus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModulusSize {
    /// 2048 bits.
    #[default]
    Bits2048 = 2048,
    /// 3072 bits.
    Bits3072 = 3072,
    /// 4096 bits.
    Bits4096 = 4096,
}

impl ModulusSize {
    /// The size with this many bits.
    pub fn from_bits(bits: u64) -> Result<Self, Error> {
        match bits {
            2048 => Ok(Self::Bits2048),
            3072 => Ok(Self::Bits3072),
            4096 => Ok(Self::Bits4096),
            _ => Err(Error::UnsupportedModulus { bits }),
        }
    }

    /// The number of bits.
    pub const fn bits(self) -> u64 {
        self as u64
    }

    pub(crate) const fn bytes(self) -> usize {
        self as usize / 8
    }
}

/// The SHA-256 fingerprint of a public key. It displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId(pub(crate) Digest);

impl KeyId {
    pub(crate) fn of(encoded_key: &[u8]) -> Self {
        Self(hash::digest(Domain::KeyId, &[encoded_key]))
    }

    /// The fingerprint's bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyId({self})")
    }
}

/// An odd number of exactly one of the supported widths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Modulus {
    pub(crate) n: BigUint,
    pub(crate) size: ModulusSize,
}

impl Modulus {
    pub(crate) fn new(n: BigUint) -> Result<Self, Error> {
        let size = ModulusSize::from_bits(n.bits())?;
        if !n.bit(0) {
            return Err(Error::Malformed { what: "modulus", reason: "it is even" });
        }
        Ok(Self { n, size })
    }

    /// Reads a big-endian number, which may have the leading zero that DER adds.
    pub(crate) fn from_be_bytes(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > ModulusSize::Bits4096.bytes() + 1 {
            return Err(Error::UnsupportedModulus { bits: 8 * bytes.len() as u64 });
        }
        Self::new(BigUint::from_bytes_be(bytes))
    }

    /// A number below n that depends on all of `seed`.
    pub(crate) fn full_domain_hash(&self, seed: &Digest) -> BigUint {
        BigUint::from_bytes_be(&hash::expand(seed, self.size.bits() - 1))
    }

    /// A number below n, as wide as n.
    pub(crate) fn encode(&self, residue: &BigUint) -> Vec<u8> {
        wire::padded(residue, self.size.bytes())
    }

    /// Reads what [`Self::encode`] wrote. Anything else would be a second encoding of one value.
    pub(crate) fn decode(&self, what: &'static str, bytes: &[u8]) -> Result<BigUint, Error> {
        if bytes.len() != self.size.bytes() {
            return Err(Error::Malformed { what, reason: "it is not as wide as the modulus" });
        }
        let residue = BigUint::from_bytes_be(bytes);
        if residue >= self.n {
            return Err(Error::Malformed { what, reason: "it is not below the modulus" });
        }
        Ok(residue)
    }

    /// The encoding of a key that is nothing but its modulus.
    pub(crate) fn to_bytes(&self, kind: Kind) -> Vec<u8> {
        self.write(&mut Writer::new(kind)).finish()
    }

    pub(crate) fn write<'a>(&self, writer: &'a mut Writer) -> &'a mut Writer {
        write_sized(writer, &self.n.to_bytes_be())
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let bytes = read_sized(reader)?;
        if bytes[0] < 0x80 {
            return Err(reader.malformed("its modulus is narrower than it states"));
        }
        Self::from_be_bytes(bytes)
    }
}

/// Writes a number as wide as a modulus, after that width in bits.
pub(crate) fn write_sized<'a>(writer: &'a mut Writer, number: &[u8]) -> &'a mut Writer {
    writer.u16(8 * number.len() as u16).bytes(number)
}

pub(crate) fn read_sized<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    let size = ModulusSize::from_bits(reader.u16()?.into())?;
    reader.take(size.bytes())
}
