//! Broadcast and multicast. A signed manifest lists the hashes of the frames that follow it. So a
//! frame can fill the MTU, many frames share one signature, and losing one frame loses no other.

mod inbox;
mod outbox;
mod replay;
mod signing;

use std::{sync::Arc, time::Duration};

use cll_pki::Mac;

pub(crate) use self::replay::Senders;
use self::{
    inbox::{Authentic, Inbox},
    outbox::Outbox,
    signing::{ManifestCheck, SignedBatch, UnsignedBatch, VerifiedManifest},
};
use crate::{
    DropReason,
    cipher::sha256,
    context::Context,
    drops::Result,
    identity::{LocalIdentity, PeerIdentity, Refusal, ValidationTime},
    policy::{self, Lan, inbound::COPY_WINDOW},
    revocation::Revocations,
    session::Peers,
    timer::earliest,
    wire::{
        Kind, Message,
        broadcast::{self, Manifest},
        handshake::PADDED_LEN,
    },
};

/// A lease may have been refused because of our clock or settings, so it is soon verified again.
const LEASE_RETRY: Duration = Duration::from_secs(2);

pub(crate) enum Job {
    Sign(UnsignedBatch),
    Verify(ManifestCheck, ValidationTime),
}

pub(crate) enum Outcome {
    Signed(SignedBatch),
    Verified(ManifestCheck, Box<Result<VerifiedManifest, Refusal>>),
}

impl Job {
    pub(crate) fn run(self, local: &LocalIdentity) -> Outcome {
        match self {
            Self::Sign(batch) => Outcome::Signed(batch.sign(local)),
            Self::Verify(check, time) => {
                let verdict = check.run(local, time);
                Outcome::Verified(check, verdict.into())
            }
        }
    }
}

/// What the endpoint has to do after a message or a job.
#[derive(Default)]
pub(crate) enum Report {
    #[default]
    Nothing,
    /// Frames whose signature holds. Their addresses are still to be checked.
    Authentic(Vec<Authentic>),
    /// This host's manifest was refused for its date. A handshake measures the host's clock.
    ClockDiffers(Mac),
    /// This host's manifest waits for a handshake to show that it is fresh.
    NeedsHandshake(Mac),
}

pub(crate) struct Broadcasts {
    outbox: Outbox,
    inbox: Inbox,
    senders: Senders,
}

impl Broadcasts {
    pub(crate) fn new() -> Self {
        Self { outbox: Outbox::new(), inbox: Inbox::new(), senders: Senders::default() }
    }

    /// Queues a frame of ours for a signature.
    pub(crate) fn send(&mut self, frame: &[u8]) -> Result {
        self.outbox.push(frame)
    }

    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        source: Mac,
        message: Message<'_>,
    ) -> Result<Report> {
        let now = cx.now();
        match message.kind {
            Kind::Credential if message.bytes.len() <= PADDED_LEN => {
                self.inbox.offer_credential(source, message.bytes);
            }
            Kind::WhoAreYou if message.body().mac()? != cx.mac() => {
                return Err(DropReason::NotForUs);
            }
            Kind::WhoAreYou => self.outbox.on_who_are_you(cx)?,
            Kind::Manifest => {
                let (manifest, _) = Manifest::parse(message)?;
                if let Err(reason) = self.check_freshness(cx, peers, source, manifest.timestamp) {
                    return Ok(drop_manifest(cx, source, reason, 0));
                }
                let (manifest, drops) = ((manifest, message.bytes), &mut cx.out.drops);
                if self.inbox.add_manifest(now, source, manifest, &self.senders, drops) {
                    cx.broadcast(&broadcast::who_are_you(source));
                }
            }
            Kind::Part => {
                let (hash, frame) =
                    (sha256(message.bytes), broadcast::plain_frame(source, message)?);
                let authentic = self.inbox.add_part(now, source, hash, frame, &mut cx.out.drops)?;
                return Ok(Report::Authentic(authentic.into_iter().collect()));
            }
            _ => return Err(DropReason::Malformed),
        }
        Ok(Report::Nothing)
    }

    fn check_freshness(&self, cx: &Context, peers: &Peers, source: Mac, timestamp: u64) -> Result {
        let keys = peers.get(source).and_then(|peer| peer.current());
        self.senders.check(cx, (source, timestamp), keys.map(|keys| keys.peer_clock()))
    }

    /// Whether `mac` has just signed a broadcast, so that a plain one may be its copy.
    pub(crate) fn has_just_signed(&self, now: Duration, mac: Mac) -> bool {
        self.senders.was_heard_since(mac, now.saturating_sub(COPY_WINDOW))
            || self.inbox.has_manifest_of(mac)
    }

    pub(crate) fn next_batch(&mut self, cx: &mut Context) -> Option<Job> {
        self.outbox.next_batch(cx).map(Job::Sign)
    }

    pub(crate) fn next_manifest(&mut self, cx: &Context) -> Option<Job> {
        Some(Job::Verify(self.inbox.next_check(cx.now(), &self.senders)?, cx.validation_time()))
    }

    pub(crate) fn on_outcome(
        &mut self,
        cx: &mut Context,
        known: (&mut Lan, &Peers, &Revocations),
        outcome: Outcome,
    ) -> Report {
        let (ManifestCheck { number, source, .. }, verdict) = match outcome {
            Outcome::Verified(check, verdict) => (check, verdict.map_err(|why| cx.out.refuse(why))),
            Outcome::Signed(batch) => {
                self.outbox.send(cx, batch);
                return Report::Nothing;
            }
        };
        match verdict {
            Ok(manifest) if self.needs_handshake(cx, known.1, &manifest) == Ok(true) => {
                self.inbox.defer(number, manifest);
                Report::NeedsHandshake(source)
            }
            verdict => self.conclude(cx, known, (number, source), verdict),
        }
    }

    /// Decides on the manifests that have waited for a handshake with `mac`.
    pub(crate) fn on_established(
        &mut self,
        cx: &mut Context,
        (lan, peers, revocations): (&mut Lan, &Peers, &Revocations),
        mac: Mac,
    ) -> Vec<Report> {
        let deferred = self.inbox.take_deferred(mac).into_iter();
        let conclude = |(number, manifest)| {
            self.conclude(cx, (lan, peers, revocations), (number, mac), Ok(manifest))
        };
        deferred.map(conclude).collect()
    }

    fn needs_handshake(&self, cx: &Context, peers: &Peers, it: &VerifiedManifest) -> Result<bool> {
        let identity = &it.sender.identity;
        let keys = peers.get(identity.mac).and_then(|peer| peer.current());
        self.senders.needs_handshake(cx.now(), (identity, it.timestamp), keys)
    }

    fn conclude(
        &mut self,
        cx: &mut Context,
        known: (&mut Lan, &Peers, &Revocations),
        (number, source): (u64, Mac),
        verdict: Result<VerifiedManifest>,
    ) -> Report {
        let sender =
            verdict.and_then(|manifest| match self.needs_handshake(cx, known.1, &manifest)? {
                true => Err(DropReason::StaleTimestamp),
                false => self.accept(cx, known, manifest),
            });
        let frames = self.inbox.end_check(number, source, sender.clone().ok());
        match sender {
            Ok(sender) => {
                Report::Authentic(frames.into_iter().map(|frame| (frame, sender.clone())).collect())
            }
            Err(reason) => drop_manifest(cx, source, reason, frames.len()),
        }
    }

    fn accept(
        &mut self,
        cx: &mut Context,
        (lan, peers, revocations): (&mut Lan, &Peers, &Revocations),
        VerifiedManifest { sender, credential, timestamp, generation }: VerifiedManifest,
    ) -> Result<Arc<PeerIdentity>> {
        if generation < cx.local().trusted_generation {
            return Err(DropReason::UntrustedCertificate);
        }
        let presents_lease = sender.lease_refusal.is_some() || sender.identity.lease.is_some();
        let (identity, mut trusted_for) = policy::authorise(cx, lan, revocations, sender)?;
        if presents_lease && identity.lease.is_none() {
            trusted_for = trusted_for.min(LEASE_RETRY);
        }
        // A copy of the manifest may have been accepted while this one was being verified.
        self.check_freshness(cx, peers, identity.mac, timestamp)?;
        let (identity, now) = (Arc::new(identity), cx.now());
        let until = self.senders.known_until(identity.mac, &credential).filter(|&end| now < end);
        let known = (credential, Arc::clone(&identity), until.unwrap_or(now + trusted_for));
        if self.senders.accept(cx.clocks(), timestamp, known, cx.config().max_peers)? {
            cx.out.save.request();
        }
        lan.remember(cx, &identity);
        Ok(identity)
    }

    /// Has these senders' credentials verified again before their next broadcast counts.
    pub(crate) fn distrust(&mut self, is_distrusted: impl Fn(&PeerIdentity) -> bool) {
        self.senders.forget(is_distrusted);
    }

    /// What refuses replays, for the saved state.
    pub(crate) fn senders(&self) -> &Senders {
        &self.senders
    }

    pub(crate) fn senders_mut(&mut self) -> &mut Senders {
        &mut self.senders
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        earliest([self.outbox.deadline(), self.inbox.deadline()])
    }

    pub(crate) fn on_timeout(&mut self, cx: &mut Context) {
        self.outbox.on_timeout(cx.now());
        for sender in self.inbox.on_timeout(cx.now(), &self.senders, &mut cx.out.drops) {
            cx.broadcast(&broadcast::who_are_you(sender));
        }
    }
}

fn drop_manifest(cx: &mut Context, source: Mac, reason: DropReason, parts: usize) -> Report {
    cx.out.drops.add(reason, 1 + parts);
    if reason == DropReason::StaleTimestamp {
        Report::ClockDiffers(source)
    } else {
        Report::Nothing
    }
}
