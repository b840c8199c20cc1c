//! The sender's side of a flood: bursts and puzzles for our handshakes that are unanswered.

use std::time::Duration;

use counterflood::Flooder;

use super::{congestion::ALERT_LIFETIME, parameters::PARAMETERS, puzzle::MAX_DOUBLINGS};
use crate::{
    config::MAX_COPIES,
    timer::{HANDSHAKE_TIMEOUT, RateLimit},
    wire::{Kind, handshake::Target},
};

/// Handshakes beyond this many at once get no bursts and no puzzles.
const MAX_UNANSWERED: usize = 32;
/// A retransmission that follows sooner was triggered by a copy, and is no sign of loss.
const MIN_ROUND: Duration = Duration::from_millis(50);
/// A message is sent redundantly in only this many rounds.
const MAX_ROUNDS: u8 = 8;
const FIRST_SOLVE_PAUSE: Duration = Duration::from_millis(100);
/// A known peer that has ignored the rounds before this one may be under a flood that we cannot
/// hear. It gets a *blind burst*.
const BLIND_ROUND: u8 = 3;

/// A request or reply of ours that waits for its answer.
struct Unanswered {
    target: Target,
    message: Vec<u8>,
    is_known_peer: bool,
    /// This message replaces an unanswered message to the same target.
    is_replacement: bool,
    /// How often the message has been sent in the ordinary way, and when it last was.
    round: u8,
    round_at: Duration,
    flooder: Flooder,
    /// The last rounds in which the message had a burst and a puzzle.
    burst_round: u8,
    puzzle_round: u8,
    puzzles: u8,
    /// Each solution gets longer to be answered, since the next puzzle costs more.
    next_puzzle_at: Duration,
    /// The Solved message with the latest solution.
    solved: Option<Vec<u8>>,
}

impl Unanswered {
    /// Which of two budgets pays for a burst or a puzzle. First tries have their own budget, so
    /// that a peer that never answers cannot use up everyone's.
    fn budget(&self, earlier_tries: u8) -> usize {
        usize::from(self.is_replacement || earlier_tries > 0)
    }
}

pub(super) struct FloodRetries {
    unanswered: Vec<Unanswered>,
    /// In milliseconds. Once both budgets are spent, bursts take at most a quarter of the time.
    burst_budgets: [RateLimit; 2],
    /// In first puzzles. Both budgets come to a sixth of a core, which leaves time for verifying.
    puzzle_budgets: [RateLimit; 2],
    /// The peer may only be switched off, so blind bursts are rare.
    blind_bursts: RateLimit,
    /// Until when we believe that an attacked host takes puzzles.
    puzzles_until: Duration,
    /// Anyone can forge an alert, so each alert causes at most one puzzle.
    has_unspent_alert: bool,
    demanded_copies: u8,
}

impl FloodRetries {
    pub(super) fn new() -> Self {
        Self {
            unanswered: Vec::new(),
            burst_budgets: [400, 600].map(|burst| RateLimit::new(Duration::from_millis(8), burst)),
            puzzle_budgets: [32, 64].map(|burst| RateLimit::new(Duration::from_millis(60), burst)),
            blind_bursts: RateLimit::new(Duration::from_secs(10), 1),
            puzzles_until: Duration::ZERO,
            has_unspent_alert: false,
            demanded_copies: 1,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.unanswered.len()
    }

    /// A forged alert can raise the number of copies, within its bound, but can never lower it.
    pub(super) fn on_puzzle_demand(&mut self, now: Duration, copies: u8) {
        let earlier = if now < self.puzzles_until { self.demanded_copies } else { 1 };
        self.demanded_copies = copies.clamp(earlier, MAX_COPIES);
        (self.puzzles_until, self.has_unspent_alert) = (now + ALERT_LIFETIME, true);
    }

    pub(super) fn demanded_copies(&self) -> u8 {
        self.demanded_copies
    }

    /// Notes that `message` is being broadcast, for the first time or again. Returns whether it is
    /// worth sending redundantly.
    pub(super) fn on_sent(
        &mut self,
        now: Duration,
        target: Target,
        message: &[u8],
        is_known_peer: bool,
    ) -> bool {
        self.expire(now);
        let is_reply = |message: &[u8]| message[1] == Kind::Reply as u8;
        let earlier = (self.unanswered.iter())
            .position(|old| old.target == target && is_reply(&old.message) == is_reply(message));
        if let Some(old) = earlier.map(|at| &mut self.unanswered[at])
            && old.message == message
        {
            let is_new_round = now >= old.round_at + MIN_ROUND;
            if is_new_round {
                (old.round, old.round_at) = (old.round.saturating_add(1), now);
            }
            return is_new_round && old.round <= MAX_ROUNDS;
        }
        let is_replacement = earlier.map(|at| self.unanswered.remove(at)).is_some();
        if self.unanswered.len() < MAX_UNANSWERED {
            self.unanswered.push(Unanswered {
                target,
                message: message.to_vec(),
                is_known_peer,
                is_replacement,
                round: 1,
                round_at: now,
                flooder: Flooder::new(&PARAMETERS),
                burst_round: 0,
                puzzle_round: 0,
                puzzles: 0,
                next_puzzle_at: now,
                solved: None,
            });
        }
        true
    }

    fn expire(&mut self, now: Duration) {
        self.unanswered.retain(|sent| now < sent.round_at + HANDSHAKE_TIMEOUT / 3);
    }

    pub(super) fn stop(&mut self, is_answered: impl Fn(Target) -> bool) {
        self.unanswered.retain(|sent| !is_answered(sent.target));
    }

    /// The next message to solve a puzzle for, and how often its work has doubled.
    pub(super) fn next_puzzle(&mut self, now: Duration) -> Option<(Vec<u8>, u8)> {
        if !self.has_unspent_alert || now >= self.puzzles_until {
            return None;
        }
        self.expire(now);
        let sent = (self.unanswered.iter_mut())
            .filter(|sent| sent.puzzle_round < sent.round && now >= sent.next_puzzle_at)
            .min_by_key(|sent| (sent.budget(sent.puzzles), sent.puzzles))?;
        let (doublings, work) = (sent.puzzles, 1 << sent.puzzles.min(MAX_DOUBLINGS));
        self.puzzle_budgets[sent.budget(doublings)].allows_many(now, work).then_some(())?;
        self.has_unspent_alert = false;
        sent.next_puzzle_at = now + FIRST_SOLVE_PAUSE * work;
        (sent.puzzle_round, sent.puzzles) = (sent.round, doublings.saturating_add(1));
        Some((sent.message.clone(), doublings))
    }

    pub(super) fn set_solution(&mut self, message: &[u8], solved: Option<Vec<u8>>) {
        if let Some(sent) = self.unanswered.iter_mut().find(|sent| sent.message == message) {
            sent.solved = solved;
        }
    }

    pub(super) fn solution_for(&self, message: &[u8]) -> Option<&[u8]> {
        self.unanswered.iter().find(|sent| sent.message == message)?.solved.as_deref()
    }

    /// Begins a burst if one is called for, and returns whether it did. Bursts take turns, since
    /// two at once would each get half of the link.
    pub(super) fn begin_burst(
        &mut self,
        now: Duration,
        is_flood_heard: bool,
        has_beacon: bool,
    ) -> bool {
        self.expire(now);
        if self.is_bursting(now) {
            return false;
        }
        // A puzzle burdens nobody else, so a puzzle gets the first round.
        let first_round = if has_beacon && now < self.puzzles_until { 2 } else { 1 };
        let is_due = |sent: &&mut Unanswered| {
            let is_called_for = match is_flood_heard {
                true => sent.round >= first_round,
                false => sent.is_known_peer && sent.round == BLIND_ROUND,
            };
            is_called_for && sent.burst_round < sent.round && sent.flooder.next_burst().is_some()
        };
        let due = self.unanswered.iter_mut().filter(is_due);
        let Some(sent) = due.min_by_key(|sent| (sent.budget(sent.burst_round), sent.burst_round))
        else {
            return false;
        };
        let millis = sent.flooder.next_burst().map_or(0, |length| length.as_millis() as u32 + 1);
        let may_begin = (is_flood_heard || self.blind_bursts.allows(now))
            && self.burst_budgets[sent.budget(sent.burst_round)].allows_many(now, millis);
        if may_begin {
            sent.burst_round = sent.round;
            sent.flooder.begin(now);
        }
        may_begin
    }

    pub(super) fn is_bursting(&self, now: Duration) -> bool {
        self.unanswered.iter().any(|sent| sent.flooder.is_bursting(now))
    }

    /// The message of the burst that is under way.
    pub(super) fn take_copy(&mut self, now: Duration) -> Option<&[u8]> {
        (self.unanswered.iter_mut())
            .find_map(|sent| sent.flooder.take_copy(now).then_some(&sent.message[..]))
    }
}
