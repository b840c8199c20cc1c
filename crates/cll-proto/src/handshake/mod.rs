//! Handshakes: one signed request and one signed reply, which give two hosts a session. If both
//! hosts offer it, an ML-KEM key and a ciphertext follow.
//!
//! The first three methods of [`Handshakes`] are a received handshake's whole way, flood or not.

mod early;
mod env;
pub(crate) mod exchange;
mod initiator;
mod jobs;
mod pending;
mod responder;
mod solicitor;
mod unicast;

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;

use self::{
    early::EarlyFrames,
    exchange::{CheckedReply, CheckedRequest},
    initiator::Initiator,
    jobs::JobQueue,
    pending::Purpose,
    responder::Responder,
};
pub(crate) use self::{
    env::Env,
    exchange::{Channel, Job, Outcome},
};
use crate::{
    DropReason,
    context::Context,
    drops::Result,
    flood::FloodDefence,
    identity::PeerIdentity,
    session::{Due, KemSeed, Keys},
    timer::RateLimit,
    wire::{
        ETHERNET_LEN, Kind, Message,
        handshake::{Header, Received, Target},
        kem, solicitation,
        solved::Solved,
    },
};

/// A reply tells our clock if the request's timestamp is further off than this, in microseconds.
const CLOCK_PRECISION: u64 = 1_000_000;

/// A handshake message that passed the cheap checks.
enum Checked {
    Request(CheckedRequest),
    Reply(CheckedReply),
}

pub(crate) struct Handshakes {
    initiator: Initiator,
    responder: Responder,
    jobs: JobQueue,
    early: EarlyFrames,
    /// Limits our Unreachable broadcasts.
    unreachable: RateLimit,
}

impl Handshakes {
    pub(crate) fn new(cx: &mut Context) -> Self {
        Self {
            initiator: Initiator::new(),
            responder: Responder::new(),
            jobs: JobQueue::new(cx),
            early: EarlyFrames::default(),
            unreachable: RateLimit::new(Duration::from_millis(100), 10),
        }
    }

    /// Step 1: parses a Request, Reply or Solved message, makes the cheap checks, and asks the
    /// flood defence whether the handshake is to be verified now.
    pub(crate) fn receive(
        &mut self,
        env: &mut Env<'_>,
        source: Mac,
        message: Message<'_>,
        channel: Channel,
    ) -> Result {
        let solved = (message.kind == Kind::Solved).then(|| Solved::parse(message)).transpose()?;
        let message = solved.map_or(Ok(message), |solved| Message::parse(solved.handshake))?;
        let handshake = Received::parse(source, message)?;
        let Some(checked) = self.check(env, &handshake, channel)? else { return Ok(()) };
        let is_admitted = match (&checked, channel, solved) {
            // The responder has applied a limit of its own.
            (Checked::Request(request), ..) if request.is_clock_skewed => true,
            (_, _, Some(solved)) => return env.flood.admit_solved(env.cx, handshake, &solved),
            (_, Channel::Broadcast, None) => env.flood.admit(env.cx, &handshake, &mut self.jobs)?,
            (_, Channel::Unicast, None) => {
                env.flood.admit_unicast(env.cx, &handshake, &mut self.jobs).map(|()| true)?
            }
            (_, Channel::Sealed, None) => {
                let peer = env.peers.get_mut(source).ok_or(DropReason::UnknownKeys)?;
                peer.allows_verifications(env.cx.now(), 1)
                    .then_some(true)
                    .ok_or(DropReason::Busy)?
            }
        };
        if is_admitted {
            let job = self.verification(env.cx, handshake.into_owned(), checked);
            self.jobs.push(job)?;
        }
        Ok(())
    }

    /// Step 2, under a flood only: makes the job for a handshake that the flood defence held back
    /// and has now picked. The job bypasses the queue, since the handshake has had its wait.
    pub(crate) fn resume(
        &mut self,
        env: &mut Env<'_>,
        next: fn(&mut FloodDefence, &mut Context) -> Option<Received<'static>>,
    ) -> Option<Job> {
        while let Some(handshake) = next(env.flood, env.cx) {
            // Much may have happened during the wait, so the cheap checks are made again.
            let checked = self.check(env, &handshake, Channel::Broadcast);
            if let Some(checked) = env.cx.out.count(checked).flatten() {
                return Some(self.verification(env.cx, handshake, checked));
            }
        }
        None
    }

    /// Step 3: takes a job's result. Returns the keys to install, if it completes a handshake.
    pub(crate) fn on_outcome(
        &mut self,
        env: &mut Env<'_>,
        outcome: Outcome,
    ) -> Result<Option<Keys>> {
        match outcome {
            Outcome::Responded(request, checked, result) => {
                let response = result.map_err(|refusal| env.refuse(&request, refusal))?;
                if let Some(peer) = self.responder.on_verified(env, (request, checked), response)? {
                    self.initiator.give_way_to(env.cx.now(), &peer);
                }
            }
            Outcome::VerifiedReply(reply, checked, result) => {
                let exchange = result.map_err(|refusal| env.refuse(&reply, refusal))?;
                let (target, key_id) = (checked.target, checked.request.key_id());
                let mut keys = self.initiator.on_verified(env, (&reply, checked), exchange)?;
                // The responder's ML-KEM key usually arrives while its reply is being verified.
                for frame in self.early.take((reply.source, key_id)) {
                    if keys.is_none() {
                        let result = self.initiator.on_kem_key(env, (target, reply.source), &frame);
                        keys = env.cx.out.count(result).flatten();
                    }
                }
                return Ok(keys);
            }
            Outcome::SignedRequest(target, result) => {
                let request = result.map_err(|refusal| env.cx.out.refuse(refusal))?;
                self.initiator.on_signed(env, &mut self.jobs, target, request);
            }
            Outcome::Precomputed(shares, _guard) => self.jobs.add_shares(shares),
        }
        Ok(None)
    }

    /// Takes a responder's KemKey message and its whole frame. Returns the keys to install.
    pub(crate) fn receive_kem_key(
        &mut self,
        env: &mut Env<'_>,
        (source, frame): (Mac, &[u8]),
        message: Message<'_>,
    ) -> Result<Option<Keys>> {
        let key_id = kem::key_id(message)?;
        let target = self.initiator.target_of(key_id).ok_or(DropReason::UnexpectedReply)?;
        let keys = self.initiator.on_kem_key(env, (target, source), frame)?;
        if keys.is_none() {
            self.early.hold(env.cx, (source, key_id), frame);
        }
        Ok(keys)
    }

    /// Takes an initiator's KemCiphertext message and its whole frame. Returns the sealed frames
    /// that have overtaken it.
    pub(crate) fn receive_kem_ciphertext(
        &mut self,
        env: &mut Env<'_>,
        (source, frame): (Mac, &[u8]),
        message: Message<'_>,
    ) -> Result<Vec<Vec<u8>>> {
        let key_id = kem::key_id(message)?;
        let peer = env.peers.get_mut(source).ok_or(DropReason::UnexpectedReply)?;
        peer.on_kem_ciphertext(key_id, frame)?;
        Ok(self.early.take((source, key_id)))
    }

    /// Takes a sealed frame whose keys we lack. It waits if those keys are about to be made.
    /// Otherwise the peer may have keys from before our restart, and gets a handshake.
    pub(crate) fn on_unknown_keys(
        &mut self,
        env: &mut Env<'_>,
        (source, key_id): (Mac, u32),
        frame: &[u8],
    ) -> Result {
        if env.peers.get(source).is_some_and(|peer| peer.awaits_ciphertext(key_id)) {
            self.early.hold(env.cx, (source, key_id), frame);
            return Ok(());
        }
        self.recover(env, source);
        Err(DropReason::UnknownKeys)
    }

    /// Takes a Solicitation or an Advertisement.
    pub(crate) fn receive_discovery(
        &mut self,
        env: &mut Env<'_>,
        source: Mac,
        message: Message<'_>,
    ) -> Result {
        if message.kind == Kind::Solicitation {
            return self.responder.on_solicitation(env, source, message);
        }
        let addresses = solicitation::parse(message)?;
        self.initiator.on_unsigned_advertisement(env, &mut self.jobs, (source, &addresses))
    }

    fn check(
        &mut self,
        env: &mut Env<'_>,
        handshake: &Received<'_>,
        channel: Channel,
    ) -> Result<Option<Checked>> {
        Ok(match handshake.header {
            Header::Request { target, timestamp } => {
                let checked =
                    self.responder.check_request(env, (handshake, channel), (target, timestamp))?;
                checked.map(Checked::Request)
            }
            Header::Reply { initiator, request } if initiator == env.cx.mac() => {
                Some(Checked::Reply(self.initiator.check_reply(handshake.source, &request)?))
            }
            Header::Reply { .. } => return Err(DropReason::NotForUs),
        })
    }

    fn verification(
        &mut self,
        cx: &mut Context,
        handshake: Received<'static>,
        checked: Checked,
    ) -> Job {
        let (time, ours) = (cx.validation_time(), cx.timestamp());
        match checked {
            Checked::Request(request) => {
                let clock = (ours.abs_diff(request.timestamp) > CLOCK_PRECISION).then_some(ours);
                let ours = (self.jobs.propose(cx), KemSeed::random(&mut |out| cx.fill_random(out)));
                Job::Respond(handshake, time, request, ours, clock)
            }
            Checked::Reply(reply) => Job::VerifyReply(handshake, time, reply),
        }
    }

    pub(crate) fn next_job(&mut self) -> Option<Job> {
        self.jobs.pop()
    }

    /// Under a flood, forgeries would use up the precomputed shares and the CPU budget with them.
    pub(crate) fn next_idle_job(&mut self, env: &mut Env<'_>) -> Option<Job> {
        (!env.flood.is_attacked(env.cx.now())).then(|| self.jobs.next_precomputation(env.cx))?
    }

    /// Queues `frame` until a handshake with `target` is done, and begins one after `wait`.
    pub(crate) fn connect(
        &mut self,
        env: &mut Env<'_>,
        target: Target,
        frame: &[u8],
        wait: Duration,
    ) -> Result {
        self.initiator.connect(env, &mut self.jobs, (target, frame), wait)
    }

    /// Lets the frames that wait for `target` go in plaintext, if no reply comes soon.
    pub(crate) fn allow_fallback(&mut self, now: Duration, target: Target) {
        self.initiator.allow_fallback(now, target);
    }

    pub(crate) fn has_fallen_back(&self, target: Target) -> bool {
        self.initiator.has_fallen_back(target)
    }

    /// Tries a handshake briefly.
    pub(crate) fn probe(&mut self, env: &mut Env<'_>, target: Target) -> Result {
        self.initiator.begin(env, &mut self.jobs, (target, Purpose::Probe), Duration::ZERO)
    }

    /// If there is no room for the handshake, the peer's next frame asks again.
    fn recover(&mut self, env: &mut Env<'_>, mac: Mac) {
        if self.initiator.should_recover(env, mac) {
            let _ = self.probe(env, Target::Mac(mac));
        }
    }

    /// Makes a handshake with `mac`, to learn its clock or to exchange revocation lists.
    pub(crate) fn refresh(&mut self, env: &mut Env<'_>, mac: Mac) {
        if self.initiator.should_refresh(env, mac) {
            match env.peers.get(mac).and_then(|peer| peer.current()) {
                Some(_) => env.peers.rekey(env.cx.now(), mac),
                None => _ = self.probe(env, Target::Mac(mac)),
            }
        }
    }

    /// Makes a handshake with `mac`, to learn whether a broadcast that it has signed is fresh.
    pub(crate) fn confirm_freshness(&mut self, env: &mut Env<'_>, mac: Mac) {
        match env.peers.get(mac).and_then(|peer| peer.current()) {
            Some(_) => self.refresh(env, mac),
            None => self.recover(env, mac),
        }
    }

    /// A certified host has said that it has `address`, so there is nobody left to look for.
    pub(crate) fn on_advertisement(&mut self, env: &mut Env<'_>, address: IpAddr) {
        self.initiator.end(env.flood, Target::Address(address));
    }

    pub(crate) fn on_plain_advertisement(&mut self, env: &mut Env<'_>, address: IpAddr) {
        self.initiator.on_plain_advertisement(env, address);
    }

    /// Returns the frames that waited for this peer.
    pub(crate) fn on_established(
        &mut self,
        env: &mut Env<'_>,
        peer: &PeerIdentity,
    ) -> Vec<Vec<u8>> {
        self.initiator.on_established(env, peer)
    }

    /// Sends a Confirm or an Acknowledge.
    pub(crate) fn confirm(env: &mut Env<'_>, mac: Mac, kind: Kind) {
        if let Some(frame) = env.peers.seal_control(env.cx, mac, &kind.header(0)) {
            env.flood.send_redundantly(env.cx, frame);
        }
    }

    /// Runs one peer's timers, and does what they call for.
    pub(crate) fn advance_peer(&mut self, env: &mut Env<'_>, mac: Mac) {
        let target = Target::Mac(mac);
        for due in env.peers.advance(env.cx, mac).into_iter().flatten() {
            match due {
                Due::Confirm(ciphertext) => {
                    ciphertext.into_iter().for_each(|it| env.flood.send_redundantly(env.cx, it));
                    Self::confirm(env, mac, Kind::Confirm);
                }
                Due::Answer(answer) => env.answer(mac, Channel::Broadcast, answer, true),
                Due::Unreachable => self.report_unreachable(env, mac),
                Due::Rekey => {
                    let rekey = (target, Purpose::Rekey);
                    let _ = self.initiator.begin(env, &mut self.jobs, rekey, Duration::ZERO);
                }
            }
        }
    }

    fn report_unreachable(&mut self, env: &mut Env<'_>, mac: Mac) {
        if self.unreachable.allows(env.cx.now())
            && let Some(frame) = env.peers.seal_control(env.cx, mac, &Kind::Unreachable.header(0))
        {
            env.cx.broadcast(&Kind::Unreachable.message(&[&mac.0, &frame[ETHERNET_LEN..]]));
        }
    }

    /// Gives up the handshakes that this host has begun.
    pub(crate) fn abandon_all(&mut self, flood: &mut FloodDefence) {
        self.initiator.abandon_all(flood);
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.initiator.deadline()
    }

    pub(crate) fn on_timeout(&mut self, env: &mut Env<'_>) {
        self.initiator.on_timeout(env, &mut self.jobs);
    }
}
