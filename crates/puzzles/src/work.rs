//! The unit in which the client puzzles are compared.

use std::fmt;

/// Expected effort, counted in tries of the SHA-256 search.
///
/// Square roots are converted at a fixed rate, so that every host agrees on the figure. The rate
/// matches a CPU with SHA and ADX instructions. It does not hold for a GPU, which gains far more
/// on hashes than on roots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Work(u64);

impl Work {
    /// The work of this many hashes.
    pub const fn from_hashes(hashes: u64) -> Self {
        Self(hashes)
    }

    /// The number of hashes that take as long.
    pub const fn hashes(self) -> u64 {
        self.0
    }

    /// Twice as much, for a client's retry. It saturates.
    #[must_use]
    pub const fn doubled(self) -> Self {
        Self(self.0.saturating_mul(2))
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hashes", self.0)
    }
}
