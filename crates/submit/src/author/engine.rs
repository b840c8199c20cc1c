//! The squaring itself, open-ended or link by link. It touches no file.

use cll_puzzles::{
    Binding, Control, Error as PuzzleError,
    timelock::{self, Chain, Link, Proving, PublicKey, Solver},
};

use crate::{
    Puzzle,
    envelope::Envelope,
    error::Result,
    proof::{Claim, Proof, Resume, Work},
    terms::Keys,
};

#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub(crate) proof: Proof,
    pub(crate) proven: u64,
    /// The squarings done and needed of a chain's unfinished link, which prove nothing yet.
    pub(crate) link: Option<(u64, u64)>,
}

impl Snapshot {
    pub(crate) fn done(&self) -> u64 {
        self.proven.saturating_add(self.link.map_or(0, |(done, _)| done))
    }
}

/// What the choice of a chain's next key depends on, in squarings of this machine from now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    /// Until the proof can first be needed.
    pub(crate) undisturbed: f64,
    /// Until the proof can last be needed.
    pub(crate) at_most: f64,
}

impl Plan {
    /// Long links keep a chain short, but only a finished link counts. So: the longest that ends
    /// before the proof is needed, but one long enough that the chain cannot run out of links.
    pub(crate) fn choose(self, lengths: &[u64], links_left: usize) -> usize {
        const MARGIN: f64 = 1.1;
        let fits = lengths.iter().rposition(|&length| length as f64 * MARGIN <= self.undisturbed);
        let lasts = |&length: &u64| length as f64 * links_left as f64 >= self.at_most;
        // Half of the links are spent before that second rule may make anyone wait.
        let needed = match links_left > Chain::MAX_LINKS / 2 {
            true => 0,
            false => lengths.iter().position(lasts).unwrap_or(lengths.len() - 1),
        };
        fits.unwrap_or(0).max(needed)
    }
}

/// [`Engine::advance`], or a test's replacement for it.
pub(crate) type Advance =
    Box<dyn FnMut(&mut Engine, &Control, Plan) -> Result<(), PuzzleError> + Send>;

pub(crate) struct Engine {
    claim: Claim,
    state: State,
}

enum State {
    OpenEnded(Solver<timelock::Proof>),
    Chain(Chaining),
}

struct Chaining {
    keys: Vec<PublicKey<Proving>>,
    binding: Binding,
    chain: Chain,
    current: Option<(usize, Solver<Link>)>,
}

impl Engine {
    pub(crate) fn new(puzzle: &Puzzle, claim: Claim) -> Self {
        let binding = puzzle.binding(&claim.author, claim.sha256);
        let state = match &puzzle.terms.keys {
            Keys::OpenEnded(key) => State::OpenEnded(key.solver(&binding)),
            Keys::Fixed(keys) => {
                let (keys, chain) = (keys.clone(), Chain::new());
                State::Chain(Chaining { keys, binding, chain, current: None })
            }
        };
        Self { claim, state }
    }

    pub(crate) fn resume(puzzle: &Puzzle, proof: Proof) -> Result<Self> {
        let mut engine = Self::new(puzzle, proof.claim);
        match (&mut engine.state, proof.work, proof.resume) {
            (State::OpenEnded(solver), Work::OpenEnded(_), Some(resume)) => {
                solver.restore(&resume.checkpoint)?;
            }
            (State::Chain(state), Work::Chain(chain), resume) => {
                state.chain = chain;
                if let Some(Resume { key, checkpoint }) = resume {
                    let public = state.keys.get(key).ok_or_else(|| Envelope::PROOF.damaged())?;
                    let mut solver = state.chain.solver(public, &state.binding);
                    solver.restore(&checkpoint)?;
                    state.current = Some((key, solver));
                }
            }
            _ => return Err(Envelope::PROOF.damaged()),
        }
        Ok(engine)
    }

    /// Squares until `control` says stop, or a link is finished. Only checked work is kept.
    pub(crate) fn advance(&mut self, control: &Control, plan: Plan) -> Result<(), PuzzleError> {
        self.advance_ending_links_by(Solver::output, control, plan)
    }

    /// Tests give an `end` that errs as bad hardware would.
    pub(crate) fn advance_ending_links_by(
        &mut self,
        end: impl FnMut(&Solver<Link>) -> Result<Link, PuzzleError>,
        control: &Control,
        plan: Plan,
    ) -> Result<(), PuzzleError> {
        let outcome = match &mut self.state {
            State::OpenEnded(solver) => solver.advance(u64::MAX, control),
            State::Chain(state) => state.advance(end, control, plan),
        };
        match outcome {
            Err(PuzzleError::OutOfTime | PuzzleError::Cancelled) => Ok(()),
            other => other,
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        matches!(&self.state, State::Chain(state) if state.links_left() == 0)
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let (work, proven, resume, link) = match &self.state {
            State::OpenEnded(solver) => {
                let resume = Resume { key: 0, checkpoint: solver.checkpoint() };
                (Work::OpenEnded(solver.output()?), solver.done(), Some(resume), None)
            }
            State::Chain(state) => {
                let current = state.current.as_ref().map(|(key, solver)| {
                    let resume = Resume { key: *key, checkpoint: solver.checkpoint() };
                    (resume, (solver.done(), state.keys[*key].squarings()))
                });
                let (resume, link) = current.unzip();
                (Work::Chain(state.chain.clone()), state.proven(), resume, link)
            }
        };
        Ok(Snapshot { proof: Proof { claim: self.claim.clone(), work, resume }, proven, link })
    }
}

impl Chaining {
    fn links_left(&self) -> usize {
        Chain::MAX_LINKS - self.chain.links().len()
    }

    fn advance(
        &mut self,
        mut end: impl FnMut(&Solver<Link>) -> Result<Link, PuzzleError>,
        control: &Control,
        plan: Plan,
    ) -> Result<(), PuzzleError> {
        let links_left = self.links_left();
        let (_, solver) = self.current.get_or_insert_with(|| {
            let lengths: Vec<_> = self.keys.iter().map(PublicKey::squarings).collect();
            let key = plan.choose(&lengths, links_left);
            (key, self.chain.solver(&self.keys[key], &self.binding))
        });
        // The solver checks the squarings, but not the exponentiation that ends a link.
        solver.advance(u64::MAX, control)?;
        let link = end(solver)?;
        if end(solver)? != link {
            return Err(PuzzleError::ArithmeticFault);
        }
        self.current = None;
        self.chain.push(link)
    }

    fn proven(&self) -> u64 {
        let worth = |key: &PublicKey<Proving>| {
            let id = key.id();
            let links = self.chain.links().iter().filter(|link| link.key_id() == id);
            key.squarings().saturating_mul(links.count() as u64)
        };
        self.keys.iter().map(worth).fold(0, u64::saturating_add)
    }
}
