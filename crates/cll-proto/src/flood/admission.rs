//! The victim's side of a flood: detecting the attack, and choosing the handshakes to verify.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use cll_beacon::Beacon;
use cll_pki::Mac;
use cll_puzzles::{
    Binding,
    admission::{Copies, Queue},
};
use counterflood::{Arbiter, Detector, Sighting};

use super::{
    cache::RecentCache,
    parameters::{self, PARAMETERS},
    puzzle::SolutionVerifier,
};
use crate::{
    Config, DropReason,
    drops::Result,
    timer::RateLimit,
    wire::{Message, Reader, handshake::Received, solved::Solved},
};

const MAX_SOLVED: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(1);
const MAX_COUNTED: usize = 4096;
const MAX_REFUSED: usize = 4096;
/// How long an attack is assumed to last after the last sign of it.
const ATTACK_HOLD: Duration = Duration::from_secs(1);

/// What to do with a handshake that passed the cheap checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Verify,
    Drop(DropReason),
    Flooded,
}

pub(super) struct Admission {
    detector: Detector,
    /// The handshake that was last observed, after its source MAC.
    observed: Vec<u8>,
    arbiter: Arbiter,
    period: Duration,
    period_end: Option<Duration>,
    winners: VecDeque<Box<[u8]>>,
    /// Handshakes that came with a puzzle's solution, the most work first.
    solved: Queue<Received<'static>, Duration>,
    solutions: SolutionVerifier,
    copies: Option<Copies<Duration>>,
    /// Handshakes that failed their verification, by a keyed hash.
    refused: RecentCache<DropReason, MAX_REFUSED>,
    hasher: RandomState,
    /// Honest hosts with expired certificates fail too, but not faster than this.
    failures: RateLimit,
    forged_until: Duration,
    /// A slow CPU is overrun by fewer handshakes than the detector waits for.
    overrun_until: Duration,
}

impl Admission {
    pub(super) fn new(config: &Config) -> Self {
        let (copies, period) =
            (config.puzzle_copies, parameters::for_rate(config.verification_rate).period());
        Self {
            period,
            // Well below the rate at which a handshake that is sent once could lose in the arbiter.
            detector: Detector::new(period, PARAMETERS.verifications() / 4),
            observed: Vec::new(),
            arbiter: Arbiter::new(&PARAMETERS),
            period_end: None,
            winners: VecDeque::new(),
            solved: Queue::with_elapsed_time(MAX_SOLVED, MAX_WAIT).expect("these are in range"),
            solutions: SolutionVerifier::new(),
            copies: Copies::with_elapsed_time(copies.into(), MAX_COUNTED, MAX_WAIT)
                .ok()
                .filter(|_| copies > 1),
            refused: RecentCache::new(),
            hasher: RandomState::new(),
            failures: RateLimit::new(Duration::from_millis(100), 4),
            forged_until: Duration::ZERO,
            overrun_until: Duration::ZERO,
        }
    }

    /// Many handshakes at once may be honest. They are an attack only if they fail to verify.
    pub(super) fn is_attacked(&self, now: Duration) -> bool {
        (self.detector.is_flooded(now) || now < self.overrun_until) && now < self.forged_until
    }

    /// `backlog` is the number of handshakes that wait to be verified.
    pub(super) fn observe(
        &mut self,
        now: Duration,
        (new, is_unicast): (&Received<'_>, bool),
        backlog: usize,
    ) -> Verdict {
        self.observed.clear();
        self.observed.extend_from_slice(&new.source.0);
        self.observed.extend_from_slice(&new.message);
        // A unicast copy must not make the broadcast look like a repetition.
        self.observed.extend(is_unicast.then_some(0));
        if backlog > PARAMETERS.verifications() {
            self.overrun_until = now + ATTACK_HOLD;
        }
        let sighting = self.detector.observe(now, &self.observed);
        // Under puzzles alone no forgery is verified, so the flood itself keeps the attack on.
        if sighting == Sighting::Flood && now < self.forged_until {
            self.forged_until = now + ATTACK_HOLD;
        }
        match (sighting, self.refused.get(self.hasher.hash_one((new.source, &*new.message)))) {
            (_, Some(&reason)) => Verdict::Drop(reason),
            (Sighting::Copy, _) => Verdict::Drop(DropReason::Replay),
            _ if self.is_attacked(now) => Verdict::Flooded,
            _ => Verdict::Verify,
        }
    }

    /// Notes that a handshake was verified in vain.
    pub(super) fn on_wasted(&mut self, now: Duration) {
        if !self.failures.allows(now) {
            self.forged_until = now + ATTACK_HOLD;
        }
    }

    /// Notes a handshake that will never be accepted, so that it is not verified again.
    pub(super) fn on_refused(
        &mut self,
        now: Duration,
        handshake: (Mac, &[u8]),
        reason: DropReason,
    ) {
        self.on_wasted(now);
        self.refused.insert(self.hasher.hash_one(handshake), reason);
    }

    /// Gives the handshake that was last observed to the arbiter.
    pub(super) fn arbitrate(&mut self, now: Duration) {
        self.period_end.get_or_insert(now + self.period);
        self.arbiter.offer(&self.observed);
    }

    /// A period lasts until the winners of the period before have been verified. So a host with a
    /// slow CPU needs longer bursts, but still verifies every winner.
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.period_end.filter(|_| self.winners.is_empty())
    }

    /// Ends the period if it is time. Returns how many handshakes won and how many frames lost.
    pub(super) fn on_timeout(&mut self, now: Duration) -> (usize, usize) {
        if self.deadline().is_none_or(|end| now < end) {
            return (0, 0);
        }
        self.period_end = None;
        let offered = self.arbiter.offered() as usize;
        self.winners.extend(self.arbiter.end_period().into_iter().map(|winner| winner.packet));
        (self.winners.len(), offered - self.winners.len())
    }

    /// The arbiter keeps only bytes, so each of its few winners is parsed once more.
    pub(super) fn next_winner(&mut self) -> Option<Received<'static>> {
        let winner = self.winners.pop_front()?;
        let mut reader = Reader(&winner);
        let (source, message) = (reader.mac().ok()?, Message::parse(reader.0).ok()?);
        Received::parse(source, message).ok().map(Received::into_owned)
    }

    /// Verifies a solution, and queues its handshake by the work done. Returns whether the queue
    /// was full, so that a handshake lost its place.
    pub(super) fn queue_solved(
        &mut self,
        now: Duration,
        beacon: &Beacon,
        handshake: Received<'_>,
        solved: &Solved<'_>,
    ) -> Result<bool> {
        let whole = || Binding::new(&[&handshake.source.0, &solved.emit()]);
        if self.copies.as_mut().is_some_and(|copies| !copies.observe(now, &whole())) {
            return Err(DropReason::TooFewCopies);
        }
        let work = self.solutions.redeem(beacon, handshake.source, solved)?;
        Ok(self.solved.push(now, work, handshake.into_owned()).is_some())
    }

    /// Removes the solved handshakes that have waited too long, and returns how many there were.
    pub(super) fn expire_solved(&mut self, now: Duration) -> usize {
        std::iter::from_fn(|| self.solved.pop_expired(now)).count()
    }

    pub(super) fn next_solved(&mut self, now: Duration) -> Option<Received<'static>> {
        self.solved.pop(now)
    }
}
