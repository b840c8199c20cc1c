//! What all encodings share: a version, a kind, and big-endian fields.

use num_bigint::BigUint;
use zeroize::Zeroizing;

use crate::Error;
use crate::hash::{Domain, digest};

pub(crate) const VERSION: u8 = 1;
pub(crate) const HEADER_LEN: usize = 2;
const CHECKSUM_LEN: usize = 8;

/// More than any private key takes.
const SECRET_CAPACITY: usize = 2048;

/// The second byte of an encoding, so that one thing is never read as another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Puzzle = 1,
    Solution = 2,
    SignedSolution = 3,
    Signature = 4,
    VerifyingKey = 5,
    SigningKey = 6,
    OpenEndedPublicKey = 7,
    OpenEndedPrivateKey = 8,
    Proof = 9,
    FixedTimePublicKey = 10,
    FixedTimePrivateKey = 11,
    Chain = 12,
    Lock = 13,
    Checkpoint = 14,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Puzzle => "puzzle",
            Self::Solution => "solution",
            Self::SignedSolution => "signed solution",
            Self::Signature => "signature",
            Self::VerifyingKey => "verifying key",
            Self::SigningKey => "signing key",
            Self::OpenEndedPublicKey => "open-ended public key",
            Self::OpenEndedPrivateKey => "open-ended private key",
            Self::Proof => "time-lock proof",
            Self::FixedTimePublicKey => "fixed-time public key",
            Self::FixedTimePrivateKey => "fixed-time private key",
            Self::Chain => "time-lock chain",
            Self::Lock => "time-locked secret",
            Self::Checkpoint => "checkpoint",
        }
    }
}

/// `value` in exactly `len` bytes, which must suffice.
pub(crate) fn padded(value: &BigUint, len: usize) -> Vec<u8> {
    let bytes = value.to_bytes_be();
    [vec![0; len - bytes.len()], bytes].concat()
}

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn new(kind: Kind) -> Self {
        Self(vec![VERSION, kind as u8])
    }

    /// Encodes a private key, with a checksum, in a buffer that never moves and is wiped.
    pub(crate) fn secret(
        kind: Kind,
        write: impl FnOnce(&mut Self) -> &mut Self,
    ) -> Zeroizing<Vec<u8>> {
        let mut writer = Self::new(kind);
        writer.0.reserve(SECRET_CAPACITY);
        write(&mut writer).finish_with_checksum().into()
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    /// For what is stored and could not otherwise be told from a damaged copy.
    pub(crate) fn finish_with_checksum(&mut self) -> Vec<u8> {
        let checksum = digest(Domain::Checksum, &[&self.0]);
        self.bytes(&checksum[..CHECKSUM_LEN]).finish()
    }
}

pub(crate) struct Reader<'a> {
    kind: Kind,
    whole: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Checks the header, has `read` take the fields, and refuses whatever is left.
    pub(crate) fn parse<T>(
        kind: Kind,
        bytes: &'a [u8],
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut reader = Self { kind, whole: bytes, rest: bytes };
        let version = reader.u8()?;
        if version != VERSION {
            return Err(Error::UnsupportedVersion { what: kind.name(), version });
        }
        if reader.u8()? != kind as u8 {
            return Err(reader.malformed("the bytes encode something else"));
        }
        let value = read(&mut reader)?;
        if !reader.rest.is_empty() {
            return Err(reader.malformed("bytes follow its end"));
        }
        Ok(value)
    }

    pub(crate) fn malformed(&self, reason: &'static str) -> Error {
        Error::Malformed { what: self.kind.name(), reason }
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        let (taken, rest) =
            self.rest.split_at_checked(len).ok_or_else(|| self.malformed("it is cut short"))?;
        self.rest = rest;
        Ok(taken)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_be_bytes)
    }

    /// Checks the checksum of all that was read so far.
    pub(crate) fn checksum(&mut self) -> Result<(), Error> {
        let covered = &self.whole[..self.whole.len() - self.rest.len()];
        if *self.take(CHECKSUM_LEN)? != digest(Domain::Checksum, &[covered])[..CHECKSUM_LEN] {
            return Err(self.malformed("its checksum is wrong"));
        }
        Ok(())
    }
}
