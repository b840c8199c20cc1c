//! The answer to a client puzzle.

use crate::difficulty::Parameters;
use crate::puzzle::Terms;
use crate::square_root::MAX_ANSWER_LEN;
use crate::wire::{HEADER_LEN, Kind, Reader, Writer};
use crate::{Binding, Difficulty, Error, Puzzle, Work};

/// An answer, with the puzzle that it claims to solve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Solution {
    pub(crate) terms: Terms,
    /// As long as the difficulty says.
    pub(crate) answer: Vec<u8>,
}

impl Solution {
    /// The most bytes that [`Self::to_bytes`] returns. Most solutions are far shorter: see
    /// [`Difficulty::solution_len`].
    pub const MAX_LEN: usize = Self::MAX_OVERHEAD + MAX_ANSWER_LEN;

    pub(crate) const MAX_OVERHEAD: usize = HEADER_LEN + Terms::MAX_LEN;

    /// The difficulty that it claims, which means nothing until it is verified.
    pub fn difficulty(&self) -> Difficulty {
        self.terms.difficulty
    }

    /// Whether it answers an issuer's puzzle.
    pub fn is_interactive(&self) -> bool {
        self.terms.cookie.is_some()
    }

    /// Checks the solution of a non-interactive puzzle, which must be of `demand`'s scheme and at
    /// least as much work, and returns the work that it proves.
    ///
    /// Anyone can do this, and **it accepts the same solution again and again**. A server wants
    /// [`Verifier`](crate::admission::Verifier), which does not.
    pub fn verify(&self, binding: &Binding, demand: Difficulty) -> Result<Work, Error> {
        self.meeting(demand)?.check(&self.terms.seed(binding), &self.answer)?;
        Ok(self.difficulty().work())
    }

    /// Identifies the puzzle that this solution answers, for a replay store that replicas share.
    /// All solutions of one puzzle have the same id. Store it only after the solution has verified.
    pub fn puzzle_id(&self, binding: &Binding) -> [u8; 16] {
        self.terms.seed(binding).as_chunks().0[0]
    }

    /// The non-interactive puzzle that this claims to solve, if that satisfies `demand`.
    pub(crate) fn meeting(&self, demand: Difficulty) -> Result<Puzzle, Error> {
        let claim = self.difficulty();
        if self.is_interactive() {
            return Err(Error::NeedsIssuer);
        }
        if claim.scheme() != demand.scheme() {
            return Err(Error::WrongScheme { found: claim.scheme(), demanded: demand.scheme() });
        }
        if claim.work() < demand.work() {
            return Err(Error::TooEasy { work: claim.work(), demanded: demand.work() });
        }
        // Roots modulo a composite of the client's choosing can be much cheaper.
        if let (Parameters::SquareRoot(claim), Parameters::SquareRoot(demand)) = (claim.0, demand.0)
            && !claim.prime.is_proven()
            && !(claim.prime == demand.prime && demand.prime.is_proven())
        {
            return Err(Error::UnknownPrime);
        }
        Puzzle::new(claim)
    }

    /// Encodes it. The binding is left out, since both sides know it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Solution);
        self.write(&mut writer);
        writer.finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::Solution, bytes, Self::read)
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        self.terms.write(writer);
        writer.bytes(&self.answer);
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let terms = Terms::read(reader)?;
        Ok(Self { terms, answer: reader.take(terms.difficulty.answer_len())?.to_vec() })
    }
}
