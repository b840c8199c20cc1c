//! A client puzzle as the client sees it, and how it is solved.

use crate::difficulty::{Parameters, low_bits};
use crate::hash::{self, Digest, Domain, Goal, NONCE_LEN, Search};
use crate::square_root::Roots;
use crate::wire::{HEADER_LEN, Kind, Reader, Writer};
use crate::{Binding, Control, Difficulty, Error, Scheme, Solution, random};

/// A search gives up after this many times the expected tries, which happens once in e^64.
const GIVE_UP_FACTOR: u64 = 64;

/// What an issuer adds to a puzzle so that it can recognise it later without storing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cookie {
    pub(crate) secret_id: [u8; 4],
    /// Milliseconds since the Unix epoch.
    pub(crate) expires: u64,
    /// GPuz's N_S.
    pub(crate) nonce: u64,
    /// GPuz's Z: an HMAC of the above, the difficulty and the binding.
    pub(crate) tag: [u8; 16],
}

/// The part of a puzzle that its solution repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) difficulty: Difficulty,
    pub(crate) cookie: Option<Cookie>,
}

impl Terms {
    pub(crate) const MAX_LEN: usize = Difficulty::ENCODED_LEN + 1 + 4 + 8 + 8 + 16;

    /// What the puzzle is derived from. It covers the difficulty, so that work done for one
    /// difficulty is worth nothing at another.
    pub(crate) fn seed(&self, binding: &Binding) -> Digest {
        let tag = self.cookie.as_ref().map_or(&[][..], |cookie| &cookie.tag);
        hash::digest(Domain::Seed, &[&self.difficulty.encode(), &binding.0, tag])
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        writer.bytes(&self.difficulty.encode()).u8(self.cookie.is_some().into());
        if let Some(cookie) = &self.cookie {
            writer
                .bytes(&cookie.secret_id)
                .u64(cookie.expires)
                .u64(cookie.nonce)
                .bytes(&cookie.tag);
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let difficulty = Difficulty::read(reader)?;
        match reader.u8()? {
            0 => Puzzle::new(difficulty).map(|puzzle| puzzle.terms),
            1 => {
                let cookie = Cookie {
                    secret_id: reader.array()?,
                    expires: reader.u64()?,
                    nonce: reader.u64()?,
                    tag: reader.array()?,
                };
                Ok(Self { difficulty, cookie: Some(cookie) })
            }
            _ => Err(reader.malformed("its cookie flag is neither 0 nor 1")),
        }
    }
}

/// What an answer must achieve.
enum Task {
    /// A counter below `limit` whose digest meets `goal`.
    Search {
        goal: Goal,
        limit: u64,
    },
    Roots(Roots),
}

/// A client puzzle of any scheme.
///
/// A client makes a non-interactive one itself with [`Puzzle::new`]. A server makes an interactive
/// one with [`Issuer::issue`](crate::admission::Issuer::issue).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Puzzle {
    pub(crate) terms: Terms,
    /// The end of the digest whose preimage is sought. Zero in the other schemes.
    pub(crate) target: u64,
}

impl Puzzle {
    /// The most bytes that [`Self::to_bytes`] returns.
    pub const MAX_LEN: usize = HEADER_LEN + Terms::MAX_LEN + 8;

    /// A non-interactive puzzle. It can be solved as soon as its binding is known, so put
    /// something unpredictable in that, such as a beacon.
    ///
    /// Fails with [`Error::NeedsIssuer`] for a partial preimage.
    pub fn new(difficulty: Difficulty) -> Result<Self, Error> {
        if difficulty.scheme() == Scheme::PartialPreimage {
            return Err(Error::NeedsIssuer);
        }
        Ok(Self { terms: Terms { difficulty, cookie: None }, target: 0 })
    }

    /// How hard it is.
    pub fn difficulty(&self) -> Difficulty {
        self.terms.difficulty
    }

    /// Whether an issuer made it.
    pub fn is_interactive(&self) -> bool {
        self.terms.cookie.is_some()
    }

    /// Does the work for `binding`, within the limits of `control`.
    pub fn solve(&self, binding: &Binding, control: &Control) -> Result<Solution, Error> {
        let work = self.difficulty().work();
        control.allow(work)?;
        let seed = self.terms.seed(binding);
        let answer = match self.task() {
            Task::Roots(roots) => roots.solve(&seed, control)?,
            Task::Search { goal, limit } => {
                // Only GPuz has a client nonce, N_C.
                let (mut nonce, sent) = ([0; NONCE_LEN], self.difficulty().answer_len() - 8);
                random::fill(&mut nonce[..sent])?;
                let meter = control.meter(work.hashes());
                let counter = Search::new(&seed, &nonce).find(goal, limit, &meter)?;
                [&nonce[..sent], &counter.to_be_bytes()].concat()
            }
        };
        Ok(Solution { terms: self.terms, answer })
    }

    /// [`Self::solve`] on tokio's blocking pool. Dropping the future stops the solver.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[cfg(feature = "tokio")]
    pub async fn solve_async(
        &self,
        binding: &Binding,
        control: &Control,
    ) -> Result<Solution, Error> {
        let (puzzle, binding) = (*self, *binding);
        control.spawn_blocking(move |control| puzzle.solve(&binding, control)).await?
    }

    /// Checks an answer of the right length, and returns a digest that stands for it.
    pub(crate) fn check(&self, seed: &Digest, answer: &[u8]) -> Result<Digest, Error> {
        match self.task() {
            // The seed determines the roots.
            Task::Roots(roots) => roots.verify(seed, answer).map(|()| *seed),
            Task::Search { goal, limit } => {
                let (sent, counter) = answer.split_last_chunk().ok_or(Error::WrongSolution)?;
                let mut nonce = [0; NONCE_LEN];
                nonce[..sent.len()].copy_from_slice(sent);
                let counter = u64::from_be_bytes(*counter);
                let digest = Search::new(seed, &nonce).digest(counter);
                (counter < limit && goal.is_met(&digest))
                    .then_some(digest)
                    .ok_or(Error::WrongSolution)
            }
        }
    }

    fn task(&self) -> Task {
        let limit = GIVE_UP_FACTOR * self.difficulty().work().hashes().max(2);
        match self.difficulty().0 {
            Parameters::HashReversal { tries } => {
                Task::Search { goal: Goal::LeadingAtMost(u64::MAX / tries), limit }
            }
            Parameters::PartialPreimage { range } => {
                Task::Search { goal: Goal::TrailingEquals(self.target), limit: range }
            }
            Parameters::Gpuz { q, d } => {
                Task::Search { goal: Goal::TrailingAtMost { mask: low_bits(q), max: d }, limit }
            }
            Parameters::SquareRoot(roots) => Task::Roots(roots),
        }
    }

    /// Encodes it. The binding is left out, since both sides know it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Puzzle);
        self.terms.write(&mut writer);
        if self.difficulty().scheme() == Scheme::PartialPreimage {
            writer.u64(self.target);
        }
        writer.finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::Puzzle, bytes, |reader| {
            let terms = Terms::read(reader)?;
            let has_target = terms.difficulty.scheme() == Scheme::PartialPreimage;
            Ok(Self { terms, target: if has_target { reader.u64()? } else { 0 } })
        })
    }
}
