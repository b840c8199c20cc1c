//! Client puzzles that are made from a handshake and a beacon.

use cll_beacon::Beacon;
use cll_pki::Mac;
use cll_puzzles::{Binding, CancelToken, Control, Difficulty, Puzzle, Scheme, Solution, Work};

use super::cache::RecentCache;
use crate::{DropReason, drops::Result, wire::solved::Solved};

/// The first puzzle takes some 5 ms. Each retry doubles it, up to 16 times that.
const BASE_WORK: u64 = 1 << 18;
pub(super) const MAX_DOUBLINGS: u8 = 4;
/// Square roots match a given work only roughly, so a little less than the base passes.
const MIN_WORK: u64 = BASE_WORK * 3 / 4;
/// A search is given up at this multiple of its expected work. One in nine million gets that far.
const MAX_BAD_LUCK: u64 = 16;
/// The replay cache holds at least this many solutions.
const GENERATION: usize = 1 << 16;

fn seed(beacon: &Beacon, source: Mac, message: &[u8]) -> [u8; 32] {
    beacon.puzzle_seed(&[&source.0, message].concat())
}

fn binding(seed: &[u8; 32]) -> Binding {
    Binding::new(&[b"CLL1 handshake", seed])
}

/// One puzzle to solve.
pub(crate) struct Solve {
    pub(crate) message: Vec<u8>,
    pub(crate) beacon: Beacon,
    pub(crate) doublings: u8,
    pub(crate) prefers_roots: bool,
    /// The longest message that a frame holds.
    pub(crate) room: usize,
}

impl Solve {
    /// Returns the Solved message, or `None` if solving was given up or the message would not fit.
    pub(super) fn run(
        &self,
        source: Mac,
        may_continue: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Option<Vec<u8>> {
        let work = Work::from_hashes(BASE_WORK << self.doublings.min(MAX_DOUBLINGS));
        let room = self.room.checked_sub(Solved::OVERHEAD + self.message.len())?;
        let within = |scheme| Difficulty::for_work_within(scheme, work, room).ok();
        let is_enough = |roots: &Difficulty| roots.work().hashes() >= work.hashes() * 3 / 4;
        let roots =
            self.prefers_roots.then(|| within(Scheme::SquareRoot)).flatten().filter(is_enough);
        let puzzle = Puzzle::new(roots.or_else(|| within(Scheme::HashReversal))?).ok()?;

        let binding = binding(&seed(&self.beacon, source, &self.message));
        let stop = CancelToken::new();
        let control = Control::new().cancel_on(&stop).on_progress(move |progress| {
            if progress.done > progress.expected.saturating_mul(MAX_BAD_LUCK) || !may_continue() {
                stop.cancel();
            }
        });
        let (solution, beacon) =
            (puzzle.solve(&binding, &control).ok()?.to_bytes(), self.beacon.to_bytes());
        Some(Solved { handshake: &self.message, beacon: &beacon, solution: &solution }.emit())
    }
}

/// Verifies solutions, and accepts each solution once. When its replay cache is full, it forgets
/// the oldest solutions: refusing all new ones would let whoever can fill the cache win.
pub(super) struct SolutionVerifier {
    accepted: RecentCache<(), GENERATION>,
}

impl SolutionVerifier {
    pub(super) fn new() -> Self {
        Self { accepted: RecentCache::new() }
    }

    pub(super) fn redeem(
        &mut self,
        beacon: &Beacon,
        source: Mac,
        solved: &Solved<'_>,
    ) -> Result<Work> {
        let solution =
            Solution::from_bytes(solved.solution).map_err(|_| DropReason::BadSolution)?;
        let claimed = solution.difficulty();
        let is_known = matches!(claimed.scheme(), Scheme::SquareRoot | Scheme::HashReversal);
        if !is_known || claimed.work().hashes() < MIN_WORK {
            return Err(DropReason::BadSolution);
        }
        // The cache has an entry for each doubling, so that a retry with more work is accepted.
        let seed = seed(beacon, source, solved.handshake);
        let level = (claimed.work().hashes() / MIN_WORK).ilog2();
        let key = u64::from_be_bytes(std::array::from_fn(|i| seed[i])).wrapping_add(level.into());
        if self.accepted.get(key).is_some() {
            return Err(DropReason::Replay);
        }
        let work =
            solution.verify(&binding(&seed), claimed).map_err(|_| DropReason::BadSolution)?;
        self.accepted.insert(key, ());
        Ok(work)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::HashMap,
        time::{Duration, UNIX_EPOCH},
    };

    use cll_beacon::{Generator, Schedule};
    use cll_pki::{Authority, PrivateKey, Template};

    use super::*;

    const SOURCE: Mac = Mac([2, 0, 0, 0, 0, 1]);

    fn beacon() -> Beacon {
        let key = |n| PrivateKey::from_ed25519_seed(&[n; 32]).unwrap();
        let day = Duration::from_secs(86_400);
        let now = UNIX_EPOCH + 20_000 * day;
        let ca = Authority::create("lab", key(1), now, day).unwrap();
        let certificate = ca.issue(&Template::beacon("b"), key(2).public_key(), now, day).unwrap();
        let schedule = Schedule::new(now, Duration::from_secs(60)).unwrap();
        Generator::new(schedule, &[9; 32], certificate, key(2)).unwrap().beacon(1)
    }

    #[test]
    fn a_full_replay_cache_goes_on_accepting_and_forgets_only_the_older_generation() {
        let (beacon, mut verifier) = (beacon(), SolutionVerifier::new());
        let work = Work::from_hashes(BASE_WORK);
        let puzzle =
            Puzzle::new(Difficulty::for_work(Scheme::HashReversal, work).unwrap()).unwrap();
        let solutions = [0, 1, 2].map(|n| {
            let binding = binding(&seed(&beacon, SOURCE, &[n]));
            puzzle.solve(&binding, &Control::new()).unwrap().to_bytes()
        });
        let redeem = |verifier: &mut SolutionVerifier, n: u8| {
            let solution = &solutions[usize::from(n)];
            let solved = Solved { handshake: &[n], beacon: &beacon.to_bytes(), solution };
            verifier.redeem(&beacon, SOURCE, &solved).map(drop)
        };
        // Real solutions would take minutes of solving.
        let fill = |verifier: &mut SolutionVerifier| {
            verifier.accepted.generations[0].extend((1..GENERATION as u64).map(|key| (key, ())))
        };

        assert_eq!(redeem(&mut verifier, 0), Ok(()));
        fill(&mut verifier);
        assert_eq!(redeem(&mut verifier, 1), Ok(()));
        fill(&mut verifier);
        assert_eq!([0, 1].map(|n| redeem(&mut verifier, n)), [Err(DropReason::Replay); 2]);

        assert_eq!(redeem(&mut verifier, 2), Ok(()));
        assert_eq!(verifier.accepted.generations.each_ref().map(HashMap::len), [1, GENERATION]);
        assert_eq!([1, 2].map(|n| redeem(&mut verifier, n)), [Err(DropReason::Replay); 2]);
        assert_eq!(redeem(&mut verifier, 0), Ok(()));
    }
}
