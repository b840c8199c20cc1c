//! What a puzzle is tied to.

use sha2::Digest as _;

use crate::Error;
use crate::hash::{Digest, Domain};

/// The digest of whatever a solution is for. The solution is invalid under any other binding.
///
/// Both sides compute it from facts that they share: the request, a beacon, a document's hash, the
/// server's name. The choice is the caller's. Include the client's address only if the client
/// knows it as the server sees it, and keeps it between the puzzle and the solution.
///
/// ```
/// use cll_puzzles::Binding;
///
/// assert_ne!(Binding::new(&[b"ab", b"c"]), Binding::new(&[b"a", b"bc"]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding(pub(crate) Digest);

impl Binding {
    /// Hashes `fields`, each with its length, so that no byte can move from one to the next.
    pub fn new(fields: &[&[u8]]) -> Self {
        let mut hasher = Domain::Binding.hasher();
        for field in fields {
            hasher.update((field.len() as u64).to_be_bytes());
            hasher.update(field);
        }
        Self(hasher.finalize().into())
    }

    /// The digest's 32 bytes, for a server that sends its binding along with a puzzle.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_vec()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let malformed = Error::Malformed { what: "binding", reason: "it is not 32 bytes long" };
        bytes.try_into().map(Self).map_err(|_| malformed)
    }
}
