//! The client puzzles, and how hard an instance of each is.

use std::fmt;

use crate::error::within;
use crate::hash::NONCE_LEN;
use crate::square_root::{Prime, Roots};
use crate::wire::Reader;
use crate::{Error, Solution, Work};

/// No hash puzzle takes more than 2^48 tries, which is months on one core.
const MAX_BITS: u32 = 48;

/// A kind of client puzzle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// Find a digest that starts with zeros. See [`Difficulty::hash_reversal`].
    HashReversal,
    /// Find the hidden part of a digest's preimage. See [`Difficulty::partial_preimage`].
    PartialPreimage,
    /// Find a digest that ends in a small number. See [`Difficulty::gpuz`].
    Gpuz,
    /// Extract modular square roots. See [`Difficulty::square_root`].
    SquareRoot,
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HashReversal => "hash reversal",
            Self::PartialPreimage => "partial preimage",
            Self::Gpuz => "GPuz",
            Self::SquareRoot => "square root",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Parameters {
    /// One digest in `tries` will do.
    HashReversal {
        tries: u64,
    },
    /// The hidden number is below `range`.
    PartialPreimage {
        range: u64,
    },
    Gpuz {
        q: u8,
        d: u64,
    },
    SquareRoot(Roots),
}

/// A scheme and its parameters, always within their limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Difficulty(pub(crate) Parameters);

impl Difficulty {
    pub(crate) const ENCODED_LEN: usize = 10;

    /// A digest must start with `zero_bits` zeros (at most 48). It takes 2^`zero_bits` tries on
    /// average, and needs no message from the server.
    ///
    /// ```
    /// use cll_puzzles::{Binding, Control, Difficulty, Puzzle};
    ///
    /// let difficulty = Difficulty::hash_reversal(16)?;
    /// let binding = Binding::new(&[b"the request", b"the current beacon"]);
    /// let solution = Puzzle::new(difficulty)?.solve(&binding, &Control::new())?;
    /// assert_eq!(solution.verify(&binding, difficulty)?.hashes(), 65_536);
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn hash_reversal(zero_bits: u32) -> Result<Self, Error> {
        let tries = 1 << within("the number of zero bits", zero_bits, 0..=MAX_BITS)?;
        Ok(Self(Parameters::HashReversal { tries }))
    }

    /// Dean and Stubblefield's puzzle: the server hides `hidden_bits` bits (at most 49) of a
    /// digest's preimage. It takes half of 2^`hidden_bits` tries on average, and never more than
    /// all of them. Only an [`Issuer`](crate::admission::Issuer) can pose it.
    ///
    /// ```
    /// use std::time::SystemTime;
    /// use cll_puzzles::admission::{Issuer, Secret};
    /// use cll_puzzles::{Binding, Control, Difficulty};
    ///
    /// let issuer = Issuer::new(&Secret::generate()?, Default::default())?;
    /// let binding = Binding::new(&[b"a ClientHello"]);
    /// let puzzle = issuer.issue(SystemTime::now(), Difficulty::partial_preimage(16)?, &binding);
    /// let solution = puzzle.solve(&binding, &Control::new())?;
    /// assert_eq!(issuer.redeem(SystemTime::now(), &solution, &binding)?.hashes(), 32_768);
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn partial_preimage(hidden_bits: u32) -> Result<Self, Error> {
        let range = 1 << within("the number of hidden bits", hidden_bits, 0..=MAX_BITS + 1)?;
        Ok(Self(Parameters::PartialPreimage { range }))
    }

    /// GPuz: a digest modulo 2^`q` must be at most `d`. It takes 2^`q`/(`d` + 1) tries on average,
    /// which may not exceed 2^48. `q` is at most 64, and with 0 any answer will do.
    ///
    /// ```
    /// use std::time::SystemTime;
    /// use cll_puzzles::admission::{Issuer, Secret};
    /// use cll_puzzles::{Binding, Control, Difficulty};
    ///
    /// let issuer = Issuer::new(&Secret::generate()?, Default::default())?;
    /// let binding = Binding::new(&[b"server.example", b"client 17"]);
    /// let puzzle = issuer.issue(SystemTime::now(), Difficulty::gpuz(16, 2)?, &binding);
    /// let solution = puzzle.solve(&binding, &Control::new())?;
    /// assert_eq!(issuer.redeem(SystemTime::now(), &solution, &binding)?.hashes(), 21_845);
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn gpuz(q: u32, d: u64) -> Result<Self, Error> {
        let max = low_bits(within("GPuz's Q", q, 0..=64)? as u8);
        let d = within("GPuz's D", d, max >> MAX_BITS..=max)?;
        Ok(Self(Parameters::Gpuz { q: q as u8, d }))
    }

    /// `roots` square roots modulo `prime`, each of a hash of the one before, so that more cores
    /// do not help. At most 64 roots and 32 KiB of them are allowed.
    ///
    /// ```
    /// use cll_puzzles::square_root::Prime;
    /// use cll_puzzles::{Binding, Control, Difficulty, Puzzle};
    ///
    /// let difficulty = Difficulty::square_root(Prime::with_bits(2058)?, 3)?;
    /// let binding = Binding::new(&[b"the request", b"the current beacon"]);
    /// let solution = Puzzle::new(difficulty)?.solve(&binding, &Control::new())?;
    /// assert_eq!(solution.verify(&binding, difficulty)?, difficulty.work());
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn square_root(prime: Prime, roots: u32) -> Result<Self, Error> {
        Roots::new(prime, roots).map(|roots| Self(Parameters::SquareRoot(roots)))
    }

    /// The difficulty of `scheme` that is closest to `work`.
    ///
    /// The hash puzzles match it almost exactly, powers of two or not. Square roots come within
    /// 10% from 10,000 hashes up to what 32 KiB of roots can prove; more is an error.
    pub fn for_work(scheme: Scheme, work: Work) -> Result<Self, Error> {
        Self::for_work_within(scheme, work, Solution::MAX_LEN)
    }

    /// As [`Self::for_work`], with [`Self::solution_len`] at most `max_len`.
    ///
    /// Square roots are then coarser. If `work` is over a tenth more than `max_len` bytes of them
    /// can prove, the error says how much is possible.
    pub fn for_work_within(scheme: Scheme, work: Work, max_len: usize) -> Result<Self, Error> {
        let tries = within("the work in hashes", work.hashes(), 1..=1 << MAX_BITS)?;
        let room = max_len.saturating_sub(Solution::MAX_OVERHEAD);
        let difficulty = Self(match scheme {
            Scheme::HashReversal => Parameters::HashReversal { tries },
            Scheme::PartialPreimage => Parameters::PartialPreimage { range: 2 * tries },
            Scheme::Gpuz => {
                Parameters::Gpuz { q: 64, d: ((1u128 << 64) / u128::from(tries) - 1) as u64 }
            }
            Scheme::SquareRoot => Parameters::SquareRoot(Roots::for_work(work, room)?),
        });
        within("the room for a solution", max_len, difficulty.solution_len()..=usize::MAX)?;
        Ok(difficulty)
    }

    /// The scheme.
    pub fn scheme(self) -> Scheme {
        match self.0 {
            Parameters::HashReversal { .. } => Scheme::HashReversal,
            Parameters::PartialPreimage { .. } => Scheme::PartialPreimage,
            Parameters::Gpuz { .. } => Scheme::Gpuz,
            Parameters::SquareRoot(_) => Scheme::SquareRoot,
        }
    }

    /// The expected effort of solving.
    pub fn work(self) -> Work {
        Work::from_hashes(match self.0 {
            Parameters::HashReversal { tries } => tries,
            Parameters::PartialPreimage { range } => range.div_ceil(2),
            Parameters::Gpuz { q, d } => ((1u128 << q) / (u128::from(d) + 1)) as u64,
            Parameters::SquareRoot(roots) => roots.hashes(),
        })
    }

    /// The most bytes that an encoded solution takes.
    pub fn solution_len(self) -> usize {
        Solution::MAX_OVERHEAD + self.answer_len()
    }

    pub(crate) fn answer_len(self) -> usize {
        match self.0 {
            Parameters::HashReversal { .. } | Parameters::PartialPreimage { .. } => 8,
            Parameters::Gpuz { .. } => NONCE_LEN + 8,
            Parameters::SquareRoot(roots) => roots.answer_len(),
        }
    }

    pub(crate) fn encode(self) -> [u8; Self::ENCODED_LEN] {
        let (scheme, small, large) = match self.0 {
            Parameters::HashReversal { tries } => (1, 0, tries),
            Parameters::PartialPreimage { range } => (2, 0, range),
            Parameters::Gpuz { q, d } => (3, q, d),
            Parameters::SquareRoot(roots) => (4, roots.count, roots.prime.encode()),
        };
        let mut bytes = [0; Self::ENCODED_LEN];
        bytes[..2].copy_from_slice(&[scheme, small]);
        bytes[2..].copy_from_slice(&large.to_be_bytes());
        bytes
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        match (reader.u8()?, reader.u8()?, reader.u64()?) {
            (1, 0, tries) => Self::for_work(Scheme::HashReversal, Work::from_hashes(tries)),
            (2, 0, range) => within("the hidden number's range", range, 1..=2 << MAX_BITS)
                .map(|range| Self(Parameters::PartialPreimage { range })),
            (3, q, d) => Self::gpuz(q.into(), d),
            (4, roots, prime) => Self::square_root(Prime::decode(prime)?, roots.into()),
            _ => Err(reader.malformed("its scheme is unknown")),
        }
    }
}

impl fmt::Display for Difficulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", self.scheme())?;
        match self.0 {
            Parameters::HashReversal { tries } => write!(f, "1 in {tries}"),
            Parameters::PartialPreimage { range } => write!(f, "{range} candidates"),
            Parameters::Gpuz { q, d } => write!(f, "Q = {q}, D = {d}"),
            Parameters::SquareRoot(Roots { prime, count }) => {
                write!(f, "{count} × {} bits", prime.bits())
            }
        }
    }
}

/// 2^`count` - 1, for a `count` up to 64.
pub(crate) fn low_bits(count: u8) -> u64 {
    ((1u128 << count) - 1) as u64
}
