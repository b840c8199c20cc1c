//! Rivest, Shamir and Wagner's time-lock on a secret.

use std::time::Duration;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use num_bigint::BigUint;

use super::fixed::check_squarings;
use super::{Solver, squarings_per_second};
use crate::arith::secret::{self, Factors};
use crate::error::within;
use crate::modulus::Modulus;
use crate::wire::{self, Kind, Reader, Writer};
use crate::{Error, ModulusSize, random};

const KEY_LEN: usize = 32;
const TAG_LEN: usize = 16;
/// A hundred years, whose squarings still fit 64 bits at any real rate.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A secret that anyone can read, but only after a number of squarings.
///
/// It is encrypted with ChaCha20-Poly1305 under a key K, and the lock holds K + a^(2^t) mod n.
/// Nothing shows that a lock will open, or who made it, until the work is done.
///
/// ```
/// use cll_puzzles::timelock::Lock;
/// use cll_puzzles::{Control, ModulusSize};
///
/// let published = Lock::seal(ModulusSize::Bits2048, 50_000, b"a diary")?.to_bytes();
/// let secret = Lock::from_bytes(&published)?.solver().solve(&Control::new())?;
/// assert_eq!(secret, b"a diary");
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    modulus: Modulus,
    squarings: u64,
    base: BigUint,
    masked_key: BigUint,
    ciphertext: Vec<u8>,
}

impl Lock {
    /// The longest secret: 1 MiB. For more, lock the key that encrypts it.
    pub const MAX_SECRET_LEN: usize = 1 << 20;

    /// Locks `secret` behind `squarings` squarings, under a new modulus whose factors are dropped.
    pub fn seal(size: ModulusSize, squarings: u64, secret: &[u8]) -> Result<Self, Error> {
        check_squarings(squarings)?;
        check_len(secret.len() as u64)?;
        let (factors, key) = (Factors::generate(size)?, secret::random_bytes(KEY_LEN)?);
        let modulus = Modulus::new(factors.modulus())?;
        let base = modulus.full_domain_hash(&random::array()?);
        let sum = factors.shortcut(&base, squarings).concatenating_add(&*secret::from_bytes(&key));
        let masked_key = secret::reveal(&sum) % &modulus.n;

        let mut lock = Self { modulus, squarings, base, masked_key, ciphertext: Vec::new() };
        let payload = Payload { msg: secret, aad: &lock.header().finish() };
        // The key is used once, so the nonce can be zero.
        lock.ciphertext = cipher(&key)
            .encrypt(&Nonce::default(), payload)
            .expect("the secret is far below the cipher's limit");
        Ok(lock)
    }

    /// Locks `secret` so that this machine would take about `duration` to open it, from a
    /// millisecond to a hundred years.
    ///
    /// It measures [`squarings_per_second`] for a fifth of a second. **A faster machine opens the
    /// lock sooner**, special hardware many times sooner, and a busy machine or an unoptimised
    /// build measures too low a rate. To assume another rate, give [`Self::seal`] the squarings.
    pub fn seal_for(size: ModulusSize, duration: Duration, secret: &[u8]) -> Result<Self, Error> {
        within("the lock's duration in ms", duration.as_millis(), 1..=MAX_DURATION.as_millis())?;
        // The best of several samples, since an interruption can only lower a sample.
        let sample = |_| squarings_per_second(size, Duration::from_millis(20));
        let rate = (0..10).map(sample).fold(0.0, f64::max);
        Self::seal(size, (rate * duration.as_secs_f64()).ceil() as u64, secret)
    }

    /// The squarings that it takes to open.
    pub fn squarings(&self) -> u64 {
        self.squarings
    }

    /// The width of its modulus.
    pub fn size(&self) -> ModulusSize {
        self.modulus.size
    }

    /// Starts opening it.
    pub fn solver(&self) -> Solver<Vec<u8>> {
        let lock = self.clone();
        Solver::new(&self.modulus, self.base.clone(), Some(self.squarings), move |state| {
            let key = (&lock.masked_key + &lock.modulus.n - &state.value) % &lock.modulus.n;
            if key.bits() > 8 * KEY_LEN as u64 {
                return Err(Error::Undecryptable);
            }
            let payload = Payload { msg: &lock.ciphertext, aad: &lock.header().finish() };
            let secret = cipher(&wire::padded(&key, KEY_LEN)).decrypt(&Nonce::default(), payload);
            secret.map_err(|_| Error::Undecryptable)
        })
    }

    /// Encodes it, with a checksum, so that damage shows before the work and not after.
    pub fn to_bytes(&self) -> Vec<u8> {
        let len = self.ciphertext.len() - TAG_LEN;
        self.header().u64(len as u64).bytes(&self.ciphertext).finish_with_checksum()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::Lock, bytes, |reader| {
            let (modulus, squarings) = (Modulus::read(reader)?, check_squarings(reader.u64()?)?);
            let mut residue = || modulus.decode("lock", reader.take(modulus.size.bytes())?);
            let (base, masked_key) = (residue()?, residue()?);
            if base.bits() < 2 {
                return Err(reader.malformed("its base is 0 or 1"));
            }
            let len = check_len(reader.u64()?)?;
            let ciphertext = reader.take(len + TAG_LEN)?.to_vec();
            reader.checksum().map(|()| Self { modulus, squarings, base, masked_key, ciphertext })
        })
    }

    fn header(&self) -> Writer {
        let mut writer = Writer::new(Kind::Lock);
        self.modulus.write(&mut writer).u64(self.squarings);
        writer
            .bytes(&self.modulus.encode(&self.base))
            .bytes(&self.modulus.encode(&self.masked_key));
        writer
    }
}

fn check_len(len: u64) -> Result<usize, Error> {
    within("the secret's length", len, 0..=Lock::MAX_SECRET_LEN as u64).map(|len| len as usize)
}

fn cipher(key: &[u8]) -> ChaCha20Poly1305 {
    ChaCha20Poly1305::new_from_slice(key).expect("the key has the cipher's length")
}
