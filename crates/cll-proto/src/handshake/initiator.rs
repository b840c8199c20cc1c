//! The handshakes that we begin.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use cll_pki::Mac;

use zeroize::Zeroizing;

use super::{
    env::Env,
    exchange::{Channel, CheckedReply, Job, Signed},
    jobs::JobQueue,
    pending::{Approach, Exchange, Pending, Purpose},
    solicitor::Solicitor,
};
use crate::{
    DropReason,
    drops::Result,
    flood::FloodDefence,
    identity::{AddressOwner, PeerIdentity, Refusal},
    policy::outbound,
    session::{KemKey, Keys, OFFER_HOLD},
    time,
    timer::{RateLimit, Timer, earliest},
    wire::handshake::{Hash, Received, Target},
};

const MAX_PENDING: usize = 1024;
const MAX_QUEUED_BYTES: usize = 2 << 20;
/// The whole table is searched for due timers, and then left alone this long for each entry.
const REST_PER_ENTRY: Duration = Duration::from_micros(10);
/// A peer that was heard this recently has not lost its keys, whatever a stray frame suggests.
const RECENTLY: Duration = Duration::from_millis(500);
/// Keys younger than this are not replaced just to learn something from the handshake.
const MIN_KEY_AGE: Duration = Duration::from_secs(2);

pub(super) struct Initiator {
    pending: BTreeMap<Target, Pending>,
    /// The bytes in the queues of all pending handshakes.
    queued_bytes: usize,
    last_timestamp: u64,
    /// The limits on recovering keys with unknown hosts, and with hosts in the directory.
    recoveries: [RateLimit; 2],
    refreshes: RateLimit,
    solicitor: Solicitor,
    timer: Timer,
    rest_until: Duration,
}

impl Initiator {
    pub(super) fn new() -> Self {
        Self {
            pending: BTreeMap::new(),
            queued_bytes: 0,
            last_timestamp: 0,
            recoveries: [200, 20].map(|pause| RateLimit::new(Duration::from_millis(pause), 200)),
            refreshes: RateLimit::new(Duration::from_secs(1), 20),
            solicitor: Solicitor::new(),
            timer: Timer::default(),
            rest_until: Duration::ZERO,
        }
    }

    /// Begins a handshake after `wait`, unless one with `target` is under way.
    pub(super) fn begin(
        &mut self,
        env: &mut Env<'_>,
        jobs: &mut JobQueue,
        (target, purpose): (Target, Purpose),
        wait: Duration,
    ) -> Result {
        if self.pending.contains_key(&target) {
            return Ok(());
        }
        if self.pending.len() == MAX_PENDING {
            // A scan of unused addresses must not keep out the hosts that exist.
            let unknown = self.pending.iter().filter(|(_, pending)| !pending.is_known());
            let oldest = unknown.min_by_key(|(_, pending)| pending.started_at());
            let lost = self.end(env.flood, *oldest.ok_or(DropReason::Busy)?.0).len();
            env.cx.out.drops.add(DropReason::Busy, lost);
        }
        let peer = if let Target::Mac(mac) = target { env.peers.get(mac) } else { None };
        let held_until = peer.and_then(|peer| peer.offer()).map(|offer| offer.held_until());
        let start = held_until.unwrap_or_default().max(env.cx.now() + wait);
        let candidates: Vec<Mac> = match target {
            Target::Mac(mac) => vec![mac],
            Target::Address(address) => env.lan.directory().owners(address).collect(),
        };
        let plan = (purpose, approach(env, &candidates));
        self.pending.insert(target, Pending::new(plan, start, candidates.into_iter()));
        env.flood.set_pending(self.pending.len());
        self.advance(env, jobs, target);
        Ok(())
    }

    /// Queues `frame` until a handshake with `target` is done, and begins one after `wait`.
    pub(super) fn connect(
        &mut self,
        env: &mut Env<'_>,
        jobs: &mut JobQueue,
        (target, frame): (Target, &[u8]),
        wait: Duration,
    ) -> Result {
        if self.pending.get(&target).is_some_and(Pending::is_answered) {
            self.end(env.flood, target);
        }
        self.begin(env, jobs, (target, Purpose::Connect), wait)?;
        let pending = self.pending.get_mut(&target).ok_or(DropReason::Busy)?;
        pending.enqueue(env.cx.now(), frame, MAX_QUEUED_BYTES - self.queued_bytes)?;
        self.queued_bytes += frame.len();
        Ok(())
    }

    pub(super) fn has_fallen_back(&self, target: Target) -> bool {
        self.pending.get(&target).is_some_and(Pending::has_fallen_back)
    }

    pub(super) fn allow_fallback(&mut self, now: Duration, target: Target) {
        self.update(target, |pending| pending.allow_fallback(now));
    }

    /// A plain advertisement must not end the handshake, or anyone could hide a host with CLL.
    pub(super) fn on_plain_advertisement(&mut self, env: &mut Env<'_>, address: IpAddr) {
        let target = Target::Address(address);
        if self.has_fallen_back(target) {
            self.update(target, |pending| pending.wind_down(env.cx.now()));
            env.flood.stop_retrying(|other| other == target);
        }
    }

    /// A host claims, without proof, to own these addresses.
    pub(super) fn on_unsigned_advertisement(
        &mut self,
        env: &mut Env<'_>,
        jobs: &mut JobQueue,
        (source, addresses): (Mac, &[IpAddr]),
    ) -> Result {
        let mut result = Err(DropReason::UnexpectedReply);
        for target in addresses.iter().map(|&address| Target::Address(address)) {
            if let Some(pending) = self.pending.get_mut(&target) {
                pending.on_advertisement(source);
                self.advance(env, jobs, target);
                result = Ok(());
            }
        }
        result
    }

    /// Whether a frame under keys that we lack, as after our restart, should start a handshake.
    pub(super) fn should_recover(&mut self, env: &Env<'_>, mac: Mac) -> bool {
        let (now, is_known) = (env.cx.now(), env.lan.directory().has(mac));
        let heard_at = env.peers.connected(now, mac).and_then(|peer| peer.heard_at());
        heard_at.is_none_or(|heard_at| now >= heard_at + RECENTLY)
            && !self.pending.contains_key(&Target::Mac(mac))
            && self.recoveries[usize::from(is_known)].allows(now)
    }

    /// Whether to make a handshake only to learn a host's clock or lists. Anyone can give the
    /// reason for such a handshake, and to every host at once, so few are allowed.
    pub(super) fn should_refresh(&mut self, env: &Env<'_>, mac: Mac) -> bool {
        let (now, keys) = (env.cx.now(), env.peers.get(mac).and_then(|peer| peer.current()));
        keys.is_none_or(|keys| now >= keys.created_at() + MIN_KEY_AGE)
            && !self.pending.contains_key(&Target::Mac(mac))
            && self.refreshes.allows(now)
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        let search_at = self.timer.deadline().map(|at| at.max(self.rest_until));
        earliest([search_at, self.solicitor.deadline()])
    }

    pub(super) fn on_timeout(&mut self, env: &mut Env<'_>, jobs: &mut JobQueue) {
        let now = env.cx.now();
        if now >= self.rest_until && self.timer.take_due(now) {
            let mut due = Vec::new();
            for (&target, pending) in &self.pending {
                match pending.deadline() {
                    deadline if deadline <= now => due.push(target),
                    deadline => self.timer.no_later_than(deadline),
                }
            }
            due.into_iter().for_each(|target| self.advance(env, jobs, target));
            self.rest_until = now + REST_PER_ENTRY * self.pending.len() as u32;
        }
        self.solicitor.on_timeout(env.cx);
    }

    /// Does whatever is due for one handshake: giving up, falling back, signing or sending.
    fn advance(&mut self, env: &mut Env<'_>, jobs: &mut JobQueue, target: Target) {
        let now = env.cx.now();
        let Some(pending) = self.pending.get_mut(&target) else { return };
        if pending.has_timed_out(now) {
            let is_answered = pending.is_answered();
            let lost = self.end(env.flood, target).len();
            return env
                .cx
                .out
                .drops
                .add(DropReason::HandshakeTimeout, if is_answered { 0 } else { lost });
        }
        if pending.take_fallback(now) {
            for frame in pending.take_queue() {
                self.queued_bytes -= frame.len();
                outbound::fall_back(env.cx, env.lan, env.peers, target, frame);
            }
        }
        pending.expire_exchanges(now);
        if !pending.is_signing() {
            self.send_request(env, jobs, target);
        }
        self.update(target, |_| {});
    }

    /// Sends the request by each way that is due, or first has it signed.
    fn send_request(&mut self, env: &mut Env<'_>, jobs: &mut JobQueue, target: Target) {
        let (now, expects_loss) = (env.cx.now(), env.flood.expects_loss(env.cx));
        let Some(pending) = self.pending.get_mut(&target) else { return };
        if let (Some(is_first), Target::Address(address)) =
            (pending.unicast.take_round(now), target)
        {
            self.solicitor.solicit(env.cx, address, is_first || pending.is_known());
        }
        // Anyone can cause a probe for any MAC, so only the directory shows that its target exists.
        let is_known = match (pending.purpose(), target) {
            (Purpose::Probe, Target::Mac(mac)) => env.lan.directory().has(mac),
            _ => pending.is_known(),
        };
        let is_granted = pending.take_due(now, expects_loss, |is_retry| {
            env.flood.allows_request(now, is_retry) && env.flood.allows_broadcast(env.cx, is_known)
        });
        if !is_granted && !pending.unicast.is_request_due() {
            return;
        }
        let timestamp = time::next_timestamp(self.last_timestamp, env.cx.timestamp());
        if !pending.is_answered() && pending.needs_signing(now, self.last_timestamp, timestamp) {
            self.last_timestamp = timestamp;
            let proposal = jobs.propose(env.cx);
            let key_id = proposal.parameters.key_id;
            if jobs.push(Job::SignRequest { target, timestamp, proposal }).is_ok() {
                pending.on_signing(key_id, is_granted);
            }
        } else if let Some(request) = pending.request().cloned() {
            if is_granted {
                let may_flood = pending.purpose() != Purpose::Probe;
                env.send(target, pending.channel(), &request.message, may_flood);
            }
            for mac in pending.unicast.take_due() {
                env.send(Target::Mac(mac), Channel::Unicast, &request.message, false);
            }
        }
    }

    pub(super) fn on_signed(
        &mut self,
        env: &mut Env<'_>,
        jobs: &mut JobQueue,
        target: Target,
        request: Signed,
    ) {
        if self.pending.get_mut(&target).is_some_and(|open| open.on_signed(env.cx.now(), request)) {
            self.advance(env, jobs, target);
        }
    }

    /// The cheap checks of a reply: it must answer an open request, and only once for each host.
    pub(super) fn check_reply(&self, source: Mac, hash: &Hash) -> Result<CheckedReply> {
        let mut open =
            self.pending.iter().filter_map(|(&to, open)| Some((to, open, open.request()?)));
        match open.find(|(.., request)| request.hash == *hash) {
            Some((Target::Mac(mac), ..)) if mac != source => Err(DropReason::SpoofedMac),
            Some((target, pending, request))
                if !pending.is_answered_by(source) && pending.exchange_with(source).is_none() =>
            {
                Ok(CheckedReply { target, request: Arc::clone(request) })
            }
            _ => Err(DropReason::UnexpectedReply),
        }
    }

    /// Takes a verified reply. Returns the keys to install, unless ML-KEM is to follow.
    pub(super) fn on_verified(
        &mut self,
        env: &mut Env<'_>,
        (reply, CheckedReply { target, request }): (&Received<'_>, CheckedReply),
        (negotiated, secret): Exchange,
    ) -> Result<Option<Keys>> {
        // A copy may have been verified meanwhile. Installing keys twice would restart their counter.
        self.check_reply(reply.source, &request.hash)?;
        if !negotiated.options.is_post_quantum {
            let keys = env.make_session((negotiated, secret.classical_keys()), Some(target));
            return keys.map(Some).map_err(|reason| env.reject(reply, reason));
        }
        // The peer is authorised when the exchange ends, but only the target may begin one.
        if !negotiated.peer.identity.is_target(target) {
            return Err(env.refuse(reply, Refusal::new(reply.source, DropReason::SpoofedAddress)));
        }
        let pending = self.pending.get_mut(&target).ok_or(DropReason::UnexpectedReply)?;
        pending.begin_exchange(env.cx.now(), (negotiated, secret))?;
        env.flood.stop_retrying(|other| other == target);
        Ok(None)
    }

    /// The target of the open request with this key id.
    pub(super) fn target_of(&self, key_id: u32) -> Option<Target> {
        let is_named =
            |pending: &Pending| pending.request().is_some_and(|it| it.key_id() == key_id);
        self.pending.iter().find(|(_, pending)| is_named(pending)).map(|(&target, _)| target)
    }

    /// Takes the frame with a responder's ML-KEM key, sends our ciphertext, and returns the keys
    /// to install. `None` means that the responder's reply has not been verified.
    pub(super) fn on_kem_key(
        &mut self,
        env: &mut Env<'_>,
        (target, source): (Target, Mac),
        frame: &[u8],
    ) -> Result<Option<Keys>> {
        let pending = self.pending.get_mut(&target).filter(|it| !it.is_answered_by(source));
        let pending = pending.ok_or(DropReason::UnexpectedReply)?;
        let Some((_, secret)) = pending.exchange_with(source) else { return Ok(None) };
        let key = KemKey::open(secret, frame)?;
        let Some((negotiated, secret)) = pending.end_exchange(source) else { return Ok(None) };
        let mut random = Zeroizing::new([0; 32]);
        env.cx.fill_random(&mut *random);
        let result =
            key.encapsulate(secret, &random, (env.cx.mac(), source)).and_then(|(keys, frame)| {
                let keys = env.make_session((negotiated, keys), Some(target))?;
                env.flood.send_redundantly(env.cx, frame.clone());
                Ok(Some(keys.with_kem_ciphertext(frame)))
            });
        result.inspect_err(|_| env.flood.on_wasted(env.cx.now()))
    }

    /// When both sides begin at once, the lower MAC withdraws its requests for the other side. It
    /// asks again if the other side's handshake comes to nothing.
    pub(super) fn give_way_to(&mut self, now: Duration, peer: &PeerIdentity) {
        for (&target, pending) in &mut self.pending {
            if peer.is_target(target) && !pending.is_answered() {
                pending.postpone(now + OFFER_HOLD);
                self.timer.no_later_than(now + OFFER_HOLD);
            }
        }
    }

    /// Ends the handshakes that were looking for `peer`, and returns the frames that waited.
    pub(super) fn on_established(
        &mut self,
        env: &mut Env<'_>,
        peer: &PeerIdentity,
    ) -> Vec<Vec<u8>> {
        env.flood.stop_retrying(|target| peer.is_target(target));
        let targets = self.pending.keys().copied().filter(|&target| peer.is_target(target));
        let mut frames = Vec::new();
        for target in targets.collect::<Vec<_>>() {
            let lingering = self.update(target, |pending| match target {
                Target::Address(_) if pending.is_answered_by(peer.mac) => Some(Vec::new()),
                Target::Address(_) => pending.linger(env.cx.now(), peer.mac),
                Target::Mac(_) => None,
            });
            frames.extend(lingering.flatten().unwrap_or_else(|| self.end(env.flood, target)));
        }
        frames
    }

    /// Returns the frames that waited.
    pub(super) fn end(&mut self, flood: &mut FloodDefence, target: Target) -> Vec<Vec<u8>> {
        let queue = self.pending.remove(&target).map_or(Vec::new(), |mut open| open.take_queue());
        self.queued_bytes -= queue.iter().map(Vec::len).sum::<usize>();
        flood.stop_retrying(|other| other == target);
        flood.set_pending(self.pending.len());
        queue
    }

    /// Gives up every handshake and solicitation, and drops the frames that waited.
    pub(super) fn abandon_all(&mut self, flood: &mut FloodDefence) {
        while let Some(&target) = self.pending.keys().next() {
            self.end(flood, target);
        }
        self.solicitor.clear();
    }

    /// Changes a pending handshake, and keeps the timer in step with it.
    fn update<T>(&mut self, target: Target, change: impl FnOnce(&mut Pending) -> T) -> Option<T> {
        let pending = self.pending.get_mut(&target)?;
        let result = change(pending);
        self.timer.no_later_than(pending.deadline());
        Some(result)
    }
}

/// The way to try first, by what is known of the hosts that may be the target.
fn approach(env: &Env<'_>, candidates: &[Mac]) -> Approach {
    let directory = env.lan.directory();
    let mut known = candidates.iter().copied().filter(|&mac| directory.has(mac)).peekable();
    if env.cx.local().features.is_none() {
        Approach::BroadcastOnly
    } else if env.flood.is_flood_heard(env.cx.now()) {
        Approach::Broadcast
    } else if known.peek().is_none() {
        Approach::BrieflyUnicast
    } else if known.all(|mac| directory.lan_of(mac).is_some()) {
        Approach::Unicast
    } else {
        Approach::Broadcast
    }
}
