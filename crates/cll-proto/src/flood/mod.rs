//! Keeps handshakes working under a flood of forged ones. `docs/dos-protection.md` gives the reasons.

mod admission;
mod cache;
mod congestion;
mod parameters;
mod puzzle;
mod redundancy;
mod retry;

use std::time::Duration;

use cll_beacon::{Beacon, Check, Checked, Verifier};
use cll_pki::Mac;

use self::{
    admission::{Admission, Verdict},
    congestion::Congestion,
    puzzle::Solve,
    redundancy::{Redundancy, RedundantSends},
    retry::FloodRetries,
};
use crate::{
    Config, Defence, DropReason, Event, Now,
    context::Context,
    drops::Result,
    job_slot::{JobGuard, JobSlot},
    timer::{RateLimit, Timer, earliest},
    wire::{
        Kind, Message,
        handshake::{Received, Target},
        solved::Solved,
    },
};

const ATTACK_CHECK: Duration = Duration::from_millis(500);
const FEW_HANDSHAKES: usize = 4;

/// Whether there is a flood, and what has been done about floods so far.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DefenceStatus {
    /// A flood of handshakes is aimed at this host.
    pub is_attacked: bool,
    /// There is a flood on the LAN, whoever it is aimed at.
    pub is_lan_flooded: bool,
    /// The index of the current beacon, if there is one.
    pub beacon: Option<u32>,
    /// The handshakes that the arbiter picked to verify.
    pub arbitrated: u64,
    /// The bursts of counter-flooding.
    pub bursts: u64,
    /// The frames in those bursts.
    pub copies_sent: u64,
    /// The alerts sent, which ask for bursts or puzzles.
    pub alerts_sent: u64,
    /// The puzzles solved.
    pub puzzles_solved: u64,
    /// The solutions accepted from others.
    pub puzzles_accepted: u64,
}

/// The handshakes that were admitted at once, and wait to be verified.
pub(crate) trait Backlog {
    fn len(&self) -> usize;
    fn contains(&self, message: &[u8]) -> bool;
    /// Drops all but a few, and returns how many it dropped.
    fn shed(&mut self) -> usize;
}

pub(crate) enum Job {
    Solve(Solve, JobGuard),
    CheckBeacon(Check),
}

pub(crate) enum Outcome {
    Solved { message: Vec<u8>, solved: Option<Vec<u8>>, _guard: JobGuard },
    CheckedBeacon(Checked),
}

impl Job {
    pub(crate) fn run(
        self,
        mac: Mac,
        may_continue: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Outcome {
        match self {
            Self::Solve(solve, _guard) => Outcome::Solved {
                solved: solve.run(mac, may_continue),
                message: solve.message,
                _guard,
            },
            Self::CheckBeacon(check) => Outcome::CheckedBeacon(check.run()),
        }
    }
}

pub(crate) struct FloodDefence {
    admission: Admission,
    alerts: RateLimit,
    /// Runs from the report of an attack until the report of its end.
    attack_check: Timer,
    congestion: Congestion,
    retries: FloodRetries,
    redundant: RedundantSends,
    solving: JobSlot,
    /// How many handshakes of our own are pending.
    pending: usize,
    /// `None` if the configured defence has no use for beacons.
    beacons: Option<Verifier>,
    counters: DefenceStatus,
}

impl FloodDefence {
    pub(crate) fn new(cx: &Context) -> Self {
        Self {
            admission: Admission::new(cx.config()),
            alerts: RateLimit::new(Duration::from_millis(10), 1),
            attack_check: Timer::default(),
            congestion: Congestion::new(),
            retries: FloodRetries::new(),
            redundant: RedundantSends::new(),
            solving: JobSlot::default(),
            pending: 0,
            beacons: beacon_verifier(cx),
            counters: DefenceStatus::default(),
        }
    }

    pub(crate) fn reconfigure(&mut self, cx: &Context, old: &Config, has_new_trust: bool) {
        if cx.config().puzzle_copies != old.puzzle_copies {
            self.admission = Admission::new(cx.config());
        }
        let beacons = beacon_verifier(cx);
        if has_new_trust || beacons.is_some() != self.beacons.is_some() {
            self.beacons = beacons;
        }
    }

    pub(crate) fn status(&self, now: Now) -> DefenceStatus {
        DefenceStatus {
            is_attacked: self.is_attacked(now.monotonic),
            is_lan_flooded: self.congestion.is_lan_flooded(now.monotonic),
            beacon: self.beacon(now).map(|beacon| beacon.index()),
            ..self.counters.clone()
        }
    }

    /// Exchanges what is heard on the LAN, and the budget for broadcasts, which a guest shares with
    /// its host.
    pub(crate) fn swap_lan_with(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.congestion, &mut other.congestion);
        std::mem::swap(&mut self.beacons, &mut other.beacons);
    }

    pub(crate) fn is_retrying(&self) -> bool {
        self.retries.len() > 0
    }

    pub(crate) fn is_attacked(&self, now: Duration) -> bool {
        self.admission.is_attacked(now)
    }

    fn beacon(&self, now: Now) -> Option<Beacon> {
        self.beacons.as_ref()?.status(now).beacon()
    }

    // Receiving handshakes.

    /// Returns whether a broadcast handshake that passed the cheap checks is to be verified now.
    /// If not, the arbiter has it, and it may come back from [`next_winner`](Self::next_winner).
    pub(crate) fn admit(
        &mut self,
        cx: &mut Context,
        handshake: &Received<'_>,
        backlog: &mut impl Backlog,
    ) -> Result<bool> {
        if self.admit_unless_flooded(cx, (handshake, false), backlog)? {
            return Ok(true);
        }
        if cx.config().defence == Defence::Puzzles && self.beacon(cx.clocks()).is_some() {
            return Err(DropReason::PuzzleRequired);
        }
        self.admission.arbitrate(cx.now());
        Ok(false)
    }

    /// A unicast handshake is short and nobody overhears it, so it never gets to the arbiter.
    pub(crate) fn admit_unicast(
        &mut self,
        cx: &mut Context,
        handshake: &Received<'_>,
        backlog: &mut impl Backlog,
    ) -> Result {
        let is_admitted = self.admit_unless_flooded(cx, (handshake, true), backlog)?;
        is_admitted.then_some(()).ok_or(DropReason::ShortHandshake)
    }

    /// Returns false under an attack, and then alerts the LAN.
    fn admit_unless_flooded(
        &mut self,
        cx: &mut Context,
        (handshake, is_unicast): (&Received<'_>, bool),
        backlog: &mut impl Backlog,
    ) -> Result<bool> {
        let (now, defence) = (cx.now(), cx.config().defence);
        let verdict = self.admission.observe(now, (handshake, is_unicast), backlog.len());
        if self.is_attacked(now) && self.attack_check.deadline().is_none() {
            self.attack_check.no_later_than(now + ATTACK_CHECK);
            cx.out.report(Event::AttackBegan);
            // Honest senders retransmit, and would otherwise wait behind the queued forgeries.
            cx.out.drops.add(DropReason::Busy, backlog.shed());
        }
        match verdict {
            _ if defence == Defence::Off => return Ok(true),
            Verdict::Verify if backlog.contains(&handshake.message) => {
                return Err(DropReason::Replay);
            }
            Verdict::Verify => return Ok(true),
            Verdict::Drop(reason) => return Err(reason),
            Verdict::Flooded => {}
        }
        // One alert serves all senders, so a flood triggers no flood of alerts.
        if self.alerts.allows(now) {
            let has_beacon = self.beacon(cx.clocks()).is_some();
            let copies = if has_beacon { cx.config().puzzle_copies } else { 0 };
            cx.broadcast(&Kind::Alert.message(&[&[copies]]));
            self.congestion.on_alert(now);
            self.counters.alerts_sent += 1;
        }
        Ok(false)
    }

    /// Takes a handshake that came with a solution, until [`next_solved`](Self::next_solved).
    pub(crate) fn admit_solved(
        &mut self,
        cx: &Context,
        handshake: Received<'_>,
        solved: &Solved<'_>,
    ) -> Result {
        let beacons = self.beacons.as_mut().ok_or(DropReason::BadBeacon)?;
        let beacon =
            beacons.accept(cx.clocks(), solved.beacon).map_err(|_| DropReason::BadBeacon)?;
        let was_full = self.admission.queue_solved(cx.now(), &beacon, handshake, solved)?;
        self.counters.puzzles_accepted += 1;
        if was_full { Err(DropReason::Busy) } else { Ok(()) }
    }

    pub(crate) fn next_winner(&mut self, _: &mut Context) -> Option<Received<'static>> {
        self.admission.next_winner()
    }

    pub(crate) fn next_solved(&mut self, cx: &mut Context) -> Option<Received<'static>> {
        cx.out.drops.add(DropReason::Busy, self.admission.expire_solved(cx.now()));
        self.admission.next_solved(cx.now())
    }

    /// Notes that a genuine handshake was verified in vain.
    pub(crate) fn on_wasted(&mut self, now: Duration) {
        self.admission.on_wasted(now);
    }

    pub(crate) fn on_refused(
        &mut self,
        now: Duration,
        handshake: (Mac, &[u8]),
        reason: DropReason,
    ) {
        self.admission.on_refused(now, handshake, reason);
    }

    // Listening to the LAN.

    /// Counts any broadcast handshake, whoever it is for.
    pub(crate) fn overhear(&mut self, now: Duration, frame: &[u8]) {
        self.congestion.on_handshake(now, frame);
    }

    /// Junk never counts as a handshake, but it fills the switch as well as handshakes do.
    pub(crate) fn on_dropped(&mut self, cx: &Context, reason: DropReason, len: usize) {
        use DropReason::{BadPadding, BadTag, Malformed, SpoofedMac, UnknownKeys, Unsupported};
        let junk = [BadPadding, BadTag, Malformed, SpoofedMac, UnknownKeys, Unsupported];
        if junk.contains(&reason) && len >= cx.padded_len() / 2 {
            self.congestion.on_large_frame(cx.now());
        }
    }

    pub(crate) fn receive_alert(&mut self, now: Duration, alert: Message<'_>) -> Result {
        let copies = alert.body().u8()?;
        self.congestion.on_alert(now);
        if copies > 0 {
            self.retries.on_puzzle_demand(now, copies);
        }
        Ok(())
    }

    pub(crate) fn receive_beacon(&mut self, now: Now, payload: &[u8]) -> Result {
        let beacons = self.beacons.as_mut().ok_or(DropReason::NotForUs)?;
        beacons.handle_message(now, payload).map(drop).map_err(|_| DropReason::BadBeacon)
    }

    // Sending handshakes.

    pub(crate) fn set_pending(&mut self, handshakes: usize) {
        self.pending = handshakes;
    }

    /// Whether to broadcast a request now, or to hold it back because the LAN is busy.
    pub(crate) fn allows_request(&mut self, now: Duration, is_retry: bool) -> bool {
        self.congestion.allows_request(now, is_retry)
    }

    /// Whether a flood or an alert is heard. Requests are then broadcast at once.
    pub(crate) fn is_flood_heard(&self, now: Duration) -> bool {
        self.congestion.is_flood_heard(now)
    }

    /// Whether the budget has room for a padded broadcast. Version 1 has no other way, and no budget.
    pub(crate) fn allows_broadcast(&mut self, cx: &Context, is_known: bool) -> bool {
        cx.local().features.is_none() || self.congestion.allows_broadcast(cx.now(), is_known)
    }

    /// Whether the frames of a handshake are to be sent redundantly, and retransmitted sooner.
    pub(crate) fn expects_loss(&self, cx: &Context) -> bool {
        // With no attack and many handshakes of our own, we are part of what fills the switch.
        let is_part_of_the_load = self.pending.max(self.retries.len()) > FEW_HANDSHAKES
            && !self.congestion.is_lan_flooded(cx.now());
        cx.config().defence != Defence::Off
            && self.congestion.is_congested(cx.now())
            && !is_part_of_the_load
    }

    /// Sends a frame that a handshake depends on, redundantly if loss is expected.
    pub(crate) fn send_redundantly(&mut self, cx: &mut Context, frame: Vec<u8>) {
        self.send_with(cx, frame, Redundancy::NORMAL);
    }

    fn send_with(&mut self, cx: &mut Context, frame: Vec<u8>, redundancy: Redundancy) {
        if self.expects_loss(cx) {
            self.redundant.add(cx.now(), &frame, redundancy);
        }
        cx.out.transmit_copies(frame, redundancy.copies);
    }

    /// Broadcasts a request or reply, which gets bursts and puzzles until it is answered.
    pub(crate) fn broadcast(
        &mut self,
        cx: &mut Context,
        to: Target,
        message: &[u8],
        is_known_peer: bool,
    ) {
        let frame = cx.padded_frame(message);
        if cx.config().defence != Defence::Off
            && self.retries.on_sent(cx.now(), to, message, is_known_peer)
            && !(self.expects_loss(cx) && self.send_solution(cx, message))
        {
            self.send_redundantly(cx, frame);
        } else {
            cx.out.transmit(frame);
        }
    }

    /// Sends the latest solution for `message`, and returns whether there is one. The solution may
    /// only have been lost, and sending it again costs less than the next puzzle.
    fn send_solution(&mut self, cx: &mut Context, message: &[u8]) -> bool {
        let Some(solved) = self.retries.solution_for(message) else { return false };
        let redundancy = Redundancy::for_solution(self.retries.demanded_copies());
        self.send_with(cx, cx.padded_frame(solved), redundancy);
        true
    }

    /// Ends the bursts and puzzles for these targets.
    pub(crate) fn stop_retrying(&mut self, is_answered: impl Fn(Target) -> bool) {
        self.retries.stop(is_answered);
    }

    pub(crate) fn next_burst_frame(&mut self, cx: &Context) -> Option<Vec<u8>> {
        if self.retries.len() == 0 {
            return None;
        }
        let (now, has_beacon) = (cx.now(), self.beacon(cx.clocks()).is_some());
        if cx.config().defence != Defence::Puzzles || !has_beacon {
            let is_flood_heard = self.congestion.is_lan_flooded(now);
            self.counters.bursts +=
                u64::from(self.retries.begin_burst(now, is_flood_heard, has_beacon));
        }
        if !self.retries.is_bursting(now) || !self.allows_broadcast(cx, true) {
            return None;
        }
        let frame = cx.padded_frame(self.retries.take_copy(now)?);
        self.counters.copies_sent += 1;
        Some(frame)
    }

    // Jobs and timers.

    pub(crate) fn next_puzzle(&mut self, cx: &Context) -> Option<Job> {
        if self.retries.len() == 0 || self.solving.is_busy() {
            return None;
        }
        let beacon = self.beacon(cx.clocks())?;
        let (message, doublings) = self.retries.next_puzzle(cx.now())?;
        let (prefers_roots, room) = (cx.config().square_root_puzzles, cx.padded_len());
        let solve = Solve { message, beacon, doublings, prefers_roots, room };
        Some(Job::Solve(solve, self.solving.occupy()))
    }

    pub(crate) fn next_beacon_check(&mut self, now: Now) -> Option<Job> {
        self.beacons.as_mut()?.poll_check(now).map(Job::CheckBeacon)
    }

    pub(crate) fn on_outcome(&mut self, cx: &mut Context, outcome: Outcome) -> Result {
        match outcome {
            Outcome::Solved { message, solved, .. } => {
                self.counters.puzzles_solved += u64::from(solved.is_some());
                self.retries.set_solution(&message, solved);
                self.send_solution(cx, &message);
                Ok(())
            }
            Outcome::CheckedBeacon(checked) => {
                let beacons = self.beacons.as_mut().ok_or(DropReason::NotForUs)?;
                beacons.handle_checked(checked).map_err(|_| DropReason::BadBeacon)
            }
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        earliest([
            self.attack_check.deadline(),
            self.admission.deadline(),
            self.redundant.deadline(),
        ])
    }

    pub(crate) fn on_timeout(&mut self, cx: &mut Context) {
        let now = cx.now();
        self.redundant.on_timeout(now, &mut cx.out);
        let (won, lost) = self.admission.on_timeout(now);
        self.counters.arbitrated += won as u64;
        cx.out.drops.add(DropReason::Outvoted, lost);
        if self.attack_check.take_due(now) {
            match self.is_attacked(now) {
                true => self.attack_check.no_later_than(now + ATTACK_CHECK),
                false => cx.out.report(Event::AttackEnded),
            }
        }
    }
}

fn beacon_verifier(cx: &Context) -> Option<Verifier> {
    matches!(cx.config().defence, Defence::Auto | Defence::Puzzles)
        .then(|| Verifier::new(cx.credentials().trust.clone(), Default::default()))
}
