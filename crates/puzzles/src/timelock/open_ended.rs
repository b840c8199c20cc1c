//! The time-lock that the solver ends when it likes.

use std::fmt;

use num_bigint::BigUint;
use zeroize::Zeroizing;

use super::Solver;
use crate::arith::secret::{self, Factors};
use crate::hash::{self, Domain};
use crate::modulus::{Modulus, read_sized, write_sized};
use crate::wire::{Kind, Reader, Writer};
use crate::{Binding, Error, KeyId, ModulusSize};

/// Verifies [`Proof`]s of any number of squarings, in a few milliseconds each.
///
/// ```
/// use std::time::Duration;
/// use cll_puzzles::timelock::OpenEndedPrivateKey;
/// use cll_puzzles::{Binding, Control, ModulusSize};
///
/// let institution = OpenEndedPrivateKey::generate(ModulusSize::Bits2048)?;
/// let binding = Binding::new(&[b"Essay 1", b"Alice", b"the document's SHA-256"]);
///
/// let mut solver = institution.public_key().solver(&binding);
/// let proof = solver.solve(&Control::new().budget(Duration::from_millis(50)))?;
///
/// assert_eq!(institution.verify(&binding, &proof)?, solver.done());
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
pub struct OpenEndedPrivateKey {
    factors: Factors,
    public: OpenEndedPublicKey,
}

impl OpenEndedPrivateKey {
    /// A new key, which takes from a tenth of a second to a few seconds.
    pub fn generate(size: ModulusSize) -> Result<Self, Error> {
        Factors::generate(size).and_then(Self::new)
    }

    fn new(factors: Factors) -> Result<Self, Error> {
        Modulus::new(factors.modulus()).map(|n| Self { factors, public: OpenEndedPublicKey(n) })
    }

    /// The half that solvers need.
    pub fn public_key(&self) -> &OpenEndedPublicKey {
        &self.public
    }

    /// Checks that `proof` was made for `binding`, and returns the squarings that it proves.
    pub fn verify(&self, binding: &Binding, proof: &Proof) -> Result<u64, Error> {
        let claimed = self.public.0.decode("time-lock proof", &proof.value)?;
        // This is the answer to a puzzle that the sender may not have solved: reveal one bit.
        let expected = self.factors.shortcut(&self.public.base(binding), proof.squarings);
        secret::equals(&expected, &claimed).then_some(proof.squarings).ok_or(Error::WrongSolution)
    }

    /// Encodes it, unencrypted.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        self.factors.to_bytes(Kind::OpenEndedPrivateKey)
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Factors::from_bytes(Kind::OpenEndedPrivateKey, bytes).and_then(Self::new)
    }
}

impl fmt::Debug for OpenEndedPrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenEndedPrivateKey").field("id", &self.public.id()).finish_non_exhaustive()
    }
}

/// The modulus of an [`OpenEndedPrivateKey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenEndedPublicKey(Modulus);

impl OpenEndedPublicKey {
    /// Starts squaring a hash of this key and `binding`.
    pub fn solver(&self, binding: &Binding) -> Solver<Proof> {
        let modulus = self.0.clone();
        Solver::new(&self.0, self.base(binding), None, move |state| {
            Ok(Proof { squarings: state.done, value: modulus.encode(&state.value) })
        })
    }

    /// Solutions multiply, so a short digest could be pieced together from solved small primes.
    pub(super) fn base(&self, binding: &Binding) -> BigUint {
        self.0.full_domain_hash(&hash::digest(Domain::OpenEnded, &[&self.id().0, &binding.0]))
    }

    /// Its fingerprint.
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.to_bytes())
    }

    /// The width of n.
    pub fn size(&self) -> ModulusSize {
        self.0.size
    }

    /// n, big-endian, for a certificate.
    pub fn modulus(&self) -> Vec<u8> {
        self.0.n.to_bytes_be()
    }

    /// The key with this [`Self::modulus`].
    pub fn from_modulus(modulus: &[u8]) -> Result<Self, Error> {
        Modulus::from_be_bytes(modulus).map(Self)
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes(Kind::OpenEndedPublicKey)
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::OpenEndedPublicKey, bytes, Modulus::read).map(Self)
    }
}

/// A count of squarings and their result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    squarings: u64,
    value: Vec<u8>,
}

impl Proof {
    /// The squarings that it claims, which means nothing until it is verified.
    pub fn squarings(&self) -> u64 {
        self.squarings
    }

    /// Encodes it, in 12 bytes more than the modulus.
    pub fn to_bytes(&self) -> Vec<u8> {
        write_sized(Writer::new(Kind::Proof).u64(self.squarings), &self.value).finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::Proof, bytes, |reader| {
            Ok(Self { squarings: reader.u64()?, value: read_sized(reader)?.to_vec() })
        })
    }
}
