//! A puzzle built into a signature.

use super::{Signature, SigningKey, VerifyingKey};
use crate::hash::{Digest, Domain};
use crate::wire::{Kind, Reader, Writer};
use crate::{Binding, Error, KeyId, Puzzle, Solution};

/// A solution, signed by the client that found it.
///
/// What is signed is the digest that solves the puzzle, which covers the challenge and the
/// binding. A server thus checks the cheap things first and hashes the request only once. Put the
/// server's name and the key exchange, such as a ClientHello, in the binding, or the signature
/// can be relayed. To authenticate without work, issue `Difficulty::gpuz(0, 0)`.
///
/// ```
/// use std::time::SystemTime;
/// use cll_puzzles::admission::{Issuer, Secret};
/// use cll_puzzles::fvds::{SignedSolution, SigningKey};
/// use cll_puzzles::{Binding, Control, Difficulty, ModulusSize};
///
/// let client = SigningKey::generate(ModulusSize::Bits2048)?;
/// let known_clients = [client.verifying_key().clone()];
/// let issuer = Issuer::new(&Secret::generate()?, Default::default())?;
/// let binding = Binding::new(&[b"server.example", b"a ClientHello"]);
///
/// let puzzle = issuer.issue(SystemTime::now(), Difficulty::gpuz(12, 0)?, &binding);
/// let solution = puzzle.solve(&binding, &Control::new())?;
/// let signed = SignedSolution::new(&puzzle, solution, &binding, &client)?;
///
/// let find_key = |id| known_clients.iter().find(|key| key.id() == id);
/// issuer.redeem_signed(SystemTime::now(), &signed, &binding, find_key)?;
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedSolution {
    solution: Solution,
    key_id: KeyId,
    signature: Signature,
}

impl SignedSolution {
    /// The most bytes that [`Self::to_bytes`] returns.
    pub const MAX_LEN: usize = Solution::MAX_LEN + 32 + Signature::MAX_BODY_LEN;

    /// Signs `solution`, which must solve `puzzle` for `binding`. It takes some milliseconds.
    pub fn new(
        puzzle: &Puzzle,
        solution: Solution,
        binding: &Binding,
        key: &SigningKey,
    ) -> Result<Self, Error> {
        if solution.terms != puzzle.terms {
            return Err(Error::WrongSolution);
        }
        let digest = puzzle.check(&puzzle.terms.seed(binding), &solution.answer)?;
        let signature = key.sign_in(Domain::SignedSolution, &digest)?;
        Ok(Self { solution, key_id: key.verifying_key().id(), signature })
    }

    /// The solution, which a server may also redeem without the signature.
    pub fn solution(&self) -> &Solution {
        &self.solution
    }

    /// The key that it claims to be signed by, which means nothing until it is redeemed.
    pub fn key_id(&self) -> KeyId {
        self.key_id
    }

    pub(crate) fn check<'k>(
        &self,
        digest: &Digest,
        find_key: impl FnOnce(KeyId) -> Option<&'k VerifyingKey>,
    ) -> Result<(), Error> {
        let key = find_key(self.key_id).filter(|key| key.id() == self.key_id);
        key.ok_or(Error::UnknownKey)?.verify_in(Domain::SignedSolution, digest, &self.signature)
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::SignedSolution);
        self.solution.write(&mut writer);
        self.signature.write(writer.bytes(&self.key_id.0)).finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::SignedSolution, bytes, |reader| {
            let (solution, key_id) = (Solution::read(reader)?, KeyId(reader.array()?));
            Ok(Self { solution, key_id, signature: Signature::read(reader)? })
        })
    }
}
