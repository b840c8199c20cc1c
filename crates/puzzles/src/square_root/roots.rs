//! The square root puzzle: a chain of roots, each of a digest.
//!
//! Half of all digests d are not squares. For those the client takes a root of b·d, with b the
//! prime's smallest non-residue. The verifier accepts either, and so needs no Legendre symbol.

use num_bigint::BigUint;

use super::{Prime, mueller};
use crate::arith::proth::Field;
use crate::arith::{Backend, jacobi};
use crate::error::within;
use crate::hash::{self, Digest, Domain};
use crate::{Control, Error, Work, wire};

const MAX_COUNT: usize = 64;
pub(crate) const MAX_ANSWER_LEN: usize = 32 << 10;

/// The work of a root modulo a prime of n = l/64 limbs, by a fixed formula that was fitted to
/// measurements: l squarings of (n^1.75 + 48)/28 hashes each, and 700 to set them up.
static HASHES_PER_ROOT: [u64; 257] = {
    let (mut table, mut n) = ([0; 257], 0u64);
    while n <= 256 {
        table[n as usize] = 64 * n * (n.pow(7).isqrt().isqrt() + 48) / 28 + 700;
        n += 1;
    }
    table
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Roots {
    pub(crate) prime: Prime,
    pub(crate) count: u8,
}

impl Roots {
    pub(crate) fn new(prime: Prime, count: u32) -> Result<Self, Error> {
        let count = within("the number of roots", count, 1..=most(prime, MAX_ANSWER_LEN).into())?;
        Ok(Self { prime, count: count as u8 })
    }

    pub(crate) fn for_work(work: Work, room: usize) -> Result<Self, Error> {
        let costs = Prime::BUILT_IN.iter().map(|&prime| (prime, Self { prime, count: 1 }.hashes()));
        Self::costing("the work of square roots in hashes", work.hashes(), room, costs)
    }

    /// The shortest chain that costs within a tenth of `wanted`, or else the closest, in at most
    /// `room` bytes. `costs` has the cost of one root, above zero, for each prime on offer.
    pub(crate) fn costing(
        what: &'static str,
        wanted: u64,
        room: usize,
        costs: impl Iterator<Item = (Prime, u64)> + Clone,
    ) -> Result<Self, Error> {
        let fitting = costs.filter(|&(prime, _)| most(prime, room) > 0);
        let longest = fitting.clone().map(|(prime, each)| each * u64::from(most(prime, room)));
        let max = longest.max().unwrap_or(0) * 11 / 10;
        let chains = fitting.filter(|_| wanted <= max).map(|(prime, each)| {
            let count = ((wanted + each / 2) / each).clamp(1, most(prime, room).into());
            ((count * each).abs_diff(wanted), Self { prime, count: count as u8 })
        });
        let best = chains.min_by_key(|&(miss, roots)| (miss.max(wanted / 10), roots.answer_len()));
        best.map(|(_, roots)| roots).ok_or(Error::OutOfRange { what, value: wanted, min: 1, max })
    }

    pub(crate) fn hashes(self) -> u64 {
        u64::from(self.count) * HASHES_PER_ROOT[self.prime.level() as usize / 64]
    }

    pub(crate) fn answer_len(self) -> usize {
        usize::from(self.count) * self.prime.len()
    }

    pub(crate) fn solve(self, seed: &Digest, control: &Control) -> Result<Vec<u8>, Error> {
        let level = u64::from(self.prime.level());
        let meter = control.meter(u64::from(self.count) * level);
        let mut answer = Vec::with_capacity(self.answer_len());
        let mut seed = *seed;
        for index in 0..u64::from(self.count) {
            let tick = |done| meter.tick(index * level + done);
            let root = solve_digest(self.prime, Backend::fastest(), &self.expand(&seed), tick)?;
            seed = next_seed(&seed, &root);
            answer.extend(root);
        }
        Ok(answer)
    }

    /// Stops at the first wrong root, so that garbage costs one squaring.
    pub(crate) fn verify(self, seed: &Digest, answer: &[u8]) -> Result<(), Error> {
        let mut field = self.prime.field(Backend::fastest());
        let mut roots = answer.chunks_exact(self.prime.len()).peekable();
        let mut seed = *seed;
        while let Some(root) = roots.next() {
            if !is_root(self.prime, &mut field, &self.expand(&seed), root) {
                return Err(Error::WrongSolution);
            }
            if roots.peek().is_some() {
                seed = next_seed(&seed, root);
            }
        }
        Ok(())
    }

    /// The digest d, one bit narrower than the prime.
    fn expand(self, seed: &Digest) -> Vec<u8> {
        hash::expand(seed, u64::from(self.prime.bits()) - 1)
    }
}

/// How many roots fit in `room` bytes.
fn most(prime: Prime, room: usize) -> u8 {
    (room.min(MAX_ANSWER_LEN) / prime.len()).min(MAX_COUNT) as u8
}

fn next_seed(seed: &Digest, root: &[u8]) -> Digest {
    hash::digest(Domain::NextRoot, &[seed, root])
}

pub(super) fn solve_digest(
    prime: Prime,
    backend: Backend,
    digest: &[u8],
    tick: impl Fn(u64) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let (p, mut square) = (prime.value(), BigUint::from_bytes_be(digest));
    if jacobi(&square, &p) == -1 {
        square = square * prime.non_residue() % p;
    }
    Ok(wire::padded(&mueller::square_root(prime, backend, &square, tick)?, prime.len()))
}

pub(super) fn is_root(prime: Prime, field: &mut Field, digest: &[u8], root: &[u8]) -> bool {
    let mut square = field.read(root);
    // Otherwise anyone who saw a solution could make a second one from it.
    if !field.is_in_lower_half(&square) {
        return false;
    }
    field.square(&mut square);
    let mut expected = field.read(digest);
    field.scale(&mut expected, prime.multiplier());
    if square == expected {
        return true;
    }
    field.scale(&mut expected, prime.non_residue());
    square == expected
}
