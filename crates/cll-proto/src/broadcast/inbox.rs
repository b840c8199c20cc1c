//! Holds other hosts' broadcasts until their manifests have been verified.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use cll_pki::Mac;

use super::{
    replay::Senders,
    signing::{ManifestCheck, Signer, VerifiedManifest, credential_id},
};
use crate::{
    DropReason, Drops,
    drops::Result,
    identity::PeerIdentity,
    timer::{RateLimit, Timer},
    wire::{
        broadcast::{CredentialId, Manifest},
        handshake::Hash,
    },
};

/// The limit for each known sender, and for all unknown senders together.
const MAX_BATCHES: usize = 64;
const MAX_BYTES: usize = 4 << 20;
const MAX_CREDENTIALS: usize = 64;
/// Parts that overtook their manifest.
const MAX_ORPHANS: usize = 64;
/// A part is sought in this many of its sender's newest batches.
const SEARCH_DEPTH: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// A plain frame, and who signed it.
pub(crate) type Authentic = (Vec<u8>, Arc<PeerIdentity>);

enum Stage {
    Waiting(Vec<u8>),
    Checking,
    /// The signature holds, and a handshake is to show whether the manifest is fresh.
    Deferred(Box<VerifiedManifest>),
    Verified(Arc<PeerIdentity>),
}

enum Slot {
    Empty,
    Held(Vec<u8>),
    Delivered,
}

/// A manifest and those of its parts that have come.
struct Batch {
    number: u64,
    source: Mac,
    credential: CredentialId,
    arrived_at: Duration,
    stage: Stage,
    slots: Vec<(Hash, Slot)>,
    bytes: usize,
}

impl Batch {
    fn empty_slot(&mut self, hash: &Hash) -> Option<&mut Slot> {
        let mut empty = self.slots.iter_mut().filter(|(_, slot)| matches!(slot, Slot::Empty));
        empty.find(|(listed, _)| listed == hash).map(|(_, slot)| slot)
    }

    fn is_complete(&self) -> bool {
        self.slots.iter().all(|(_, slot)| matches!(slot, Slot::Delivered))
    }

    /// How many frames are lost if the batch is dropped.
    fn lost(&self) -> usize {
        let held = self.slots.iter().filter(|(_, slot)| matches!(slot, Slot::Held(_))).count();
        held + usize::from(!matches!(self.stage, Stage::Verified(_)))
    }
}

pub(crate) struct Inbox {
    /// The queues take turns. Anyone can make up a MAC, so unknown senders share the queue `None`.
    queues: BTreeMap<Option<Mac>, VecDeque<Batch>>,
    last_served: Option<Mac>,
    bytes: usize,
    last_number: u64,
    credentials: VecDeque<(Mac, CredentialId, Vec<u8>)>,
    orphans: VecDeque<(Mac, Hash, Vec<u8>, Duration)>,
    /// Limits our WhoAreYou messages.
    requests: RateLimit,
    timer: Timer,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        Self {
            queues: BTreeMap::new(),
            last_served: None,
            bytes: 0,
            last_number: 0,
            credentials: VecDeque::new(),
            orphans: VecDeque::new(),
            requests: RateLimit::new(Duration::from_millis(20), 50),
            timer: Timer::default(),
        }
    }

    /// A credential is verified only once a manifest names it.
    pub(crate) fn offer_credential(&mut self, source: Mac, message: &[u8]) {
        let id = credential_id(message);
        if offered(&self.credentials, source, &id).is_none() {
            self.credentials.truncate(MAX_CREDENTIALS - 1);
            self.credentials.push_front((source, id, message.to_vec()));
        }
    }

    /// Returns whether to ask the sender for its credential.
    pub(crate) fn add_manifest(
        &mut self,
        now: Duration,
        source: Mac,
        (manifest, message): (Manifest<'_>, &[u8]),
        senders: &Senders,
        drops: &mut Drops,
    ) -> bool {
        let bytes = message.len() + manifest.hashes.len() * size_of::<(Hash, Slot)>() + 128;
        self.make_room(bytes, drops);
        (self.bytes, self.last_number) = (self.bytes + bytes, self.last_number + 1);
        let is_known = senders.identity(now, source, &manifest.credential).is_some();
        let queue = self.queues.entry(is_known.then_some(source)).or_default();
        if queue.len() == MAX_BATCHES
            && let Some(oldest) = queue.pop_front()
        {
            self.bytes -= oldest.bytes;
            drops.add(DropReason::Busy, oldest.lost());
        }
        let is_first = !queue.iter().any(|batch| batch.credential == manifest.credential);
        queue.push_back(Batch {
            number: self.last_number,
            source,
            credential: manifest.credential,
            arrived_at: now,
            stage: Stage::Waiting(message.to_vec()),
            slots: manifest.hashes.iter().map(|&hash| (hash, Slot::Empty)).collect(),
            bytes,
        });
        self.timer.no_later_than(now + TICK);

        let is_listed =
            |(mac, hash, ..): &(Mac, Hash, _, _)| *mac == source && manifest.hashes.contains(hash);
        while let Some(at) = self.orphans.iter().position(is_listed)
            && let Some((_, hash, frame, _)) = self.orphans.remove(at)
        {
            if self.place(source, &hash, frame).is_err() {
                drops.add(DropReason::Replay, 1);
            }
        }
        is_first
            && !is_known
            && offered(&self.credentials, source, &manifest.credential).is_none()
            && self.requests.allows(now)
    }

    /// The longest queue gives way, so that forgeries under some MACs cost the others nothing.
    fn make_room(&mut self, bytes: usize, drops: &mut Drops) {
        while self.bytes + bytes > MAX_BYTES
            && let Some(oldest) = self
                .queues
                .values_mut()
                .max_by_key(|queue| queue.len())
                .and_then(VecDeque::pop_front)
        {
            self.bytes -= oldest.bytes;
            drops.add(DropReason::Busy, oldest.lost());
        }
    }

    /// Returns the frame and its sender if its manifest has been verified.
    pub(crate) fn add_part(
        &mut self,
        now: Duration,
        source: Mac,
        hash: Hash,
        frame: Vec<u8>,
        drops: &mut Drops,
    ) -> Result<Option<Authentic>> {
        self.make_room(frame.len(), drops);
        self.place(source, &hash, frame).or_else(|frame| {
            self.timer.no_later_than(now + TICK);
            self.orphans.push_back((source, hash, frame, now));
            if self.orphans.len() <= MAX_ORPHANS {
                return Ok(None);
            }
            self.orphans.pop_front();
            Err(DropReason::UnsignedBroadcast)
        })
    }

    /// Gives the frame back if no manifest lists it.
    fn place(
        &mut self,
        source: Mac,
        hash: &Hash,
        frame: Vec<u8>,
    ) -> Result<Option<Authentic>, Vec<u8>> {
        for key in [Some(source), None] {
            let Some(queue) = self.queues.get_mut(&key) else { continue };
            let own =
                queue.iter_mut().enumerate().rev().filter(|(_, batch)| batch.source == source);
            for (index, batch) in own.take(SEARCH_DEPTH) {
                let sender = match &batch.stage {
                    Stage::Verified(sender) => Some(Arc::clone(sender)),
                    _ => None,
                };
                let Some(slot) = batch.empty_slot(hash) else { continue };
                let Some(sender) = sender else {
                    let len = frame.len();
                    *slot = Slot::Held(frame);
                    (batch.bytes, self.bytes) = (batch.bytes + len, self.bytes + len);
                    return Ok(None);
                };
                *slot = Slot::Delivered;
                if batch.is_complete() {
                    self.bytes -= batch.bytes;
                    queue.remove(index);
                }
                return Ok(Some((frame, sender)));
            }
        }
        Err(frame)
    }

    /// Whether we hold a manifest of this known sender.
    pub(crate) fn has_manifest_of(&self, source: Mac) -> bool {
        self.queues.get(&Some(source)).is_some_and(|queue| !queue.is_empty())
    }

    pub(crate) fn next_check(&mut self, now: Duration, senders: &Senders) -> Option<ManifestCheck> {
        if self.bytes == 0 {
            return None;
        }
        let credentials = &self.credentials;
        let mut begin = |(&key, queue): (&Option<Mac>, &mut VecDeque<Batch>)| {
            queue.iter_mut().find_map(|batch| {
                let Stage::Waiting(manifest) = &mut batch.stage else { return None };
                let (number, source, id) = (batch.number, batch.source, &batch.credential);
                let signer = match senders.identity(now, source, id) {
                    Some(identity) => Signer::Known(Arc::clone(identity)),
                    None => Signer::Unverified(offered(credentials, source, id)?.to_vec()),
                };
                let check = ManifestCheck { number, source, manifest: mem::take(manifest), signer };
                batch.stage = Stage::Checking;
                Some((key, check))
            })
        };
        let later = (Bound::Excluded(self.last_served), Bound::Unbounded);
        let (key, check) = (self.queues.range_mut(later).find_map(&mut begin))
            .or_else(|| self.queues.range_mut(..=self.last_served).find_map(&mut begin))?;
        self.last_served = key;
        Some(check)
    }

    fn batches_of(&mut self, source: Mac) -> impl Iterator<Item = &mut Batch> {
        let queues =
            self.queues.iter_mut().filter(move |(key, _)| key.is_none_or(|it| it == source));
        queues.flat_map(|(_, queue)| queue).filter(move |batch| batch.source == source)
    }

    /// Keeps a batch whose check is not over until [`take_deferred`](Self::take_deferred).
    pub(crate) fn defer(&mut self, number: u64, manifest: VerifiedManifest) {
        let source = manifest.sender.identity.mac;
        if let Some(batch) = self.batches_of(source).find(|batch| batch.number == number) {
            batch.stage = Stage::Deferred(manifest.into());
        }
    }

    pub(crate) fn take_deferred(&mut self, source: Mac) -> Vec<(u64, VerifiedManifest)> {
        let take = |batch: &mut Batch| match mem::replace(&mut batch.stage, Stage::Checking) {
            Stage::Deferred(manifest) => Some((batch.number, *manifest)),
            other => {
                batch.stage = other;
                None
            }
        };
        self.batches_of(source).filter_map(take).collect()
    }

    /// Ends a check, and returns the frames that waited for it. With no `sender`, the check failed.
    pub(crate) fn end_check(
        &mut self,
        number: u64,
        source: Mac,
        sender: Option<Arc<PeerIdentity>>,
    ) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        for key in [Some(source), None] {
            let Some(queue) = self.queues.get_mut(&key) else { continue };
            let Some(index) = queue.iter().position(|batch| batch.number == number) else {
                continue;
            };
            let batch = &mut queue[index];
            for (_, slot) in &mut batch.slots {
                if let Slot::Held(frame) = slot {
                    frames.push(mem::take(frame));
                    *slot = Slot::Delivered;
                }
            }
            let passed: usize = frames.iter().map(Vec::len).sum();
            (batch.bytes, self.bytes) = (batch.bytes - passed, self.bytes - passed);
            match sender.clone().filter(|_| !batch.is_complete()) {
                Some(sender) => batch.stage = Stage::Verified(sender),
                None => self.bytes -= queue.remove(index).map_or(0, |batch| batch.bytes),
            }
        }
        frames
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    /// Drops what has waited too long, and returns the senders to ask again for their credentials.
    pub(crate) fn on_timeout(
        &mut self,
        now: Duration,
        senders: &Senders,
        drops: &mut Drops,
    ) -> Vec<Mac> {
        let mut unknown = Vec::new();
        if !self.timer.take_due(now) {
            return unknown;
        }
        self.queues.retain(|_, queue| {
            for Batch { source, credential, stage, .. } in &*queue {
                let is_unknown = matches!(stage, Stage::Waiting(_))
                    && senders.identity(now, *source, credential).is_none()
                    && offered(&self.credentials, *source, credential).is_none();
                unknown.extend(is_unknown.then_some(*source));
            }
            while let Some(old) = queue.pop_front_if(|batch| now >= batch.arrived_at + TIMEOUT) {
                let reason = match old.stage {
                    Stage::Deferred(_) => DropReason::StaleTimestamp,
                    _ if unknown.contains(&old.source) => DropReason::UnknownSender,
                    _ => DropReason::Busy,
                };
                drops.add(reason, old.lost());
                self.bytes -= old.bytes;
            }
            !queue.is_empty()
        });
        while self.orphans.pop_front_if(|(.., at)| now >= *at + TICK).is_some() {
            drops.add(DropReason::UnsignedBroadcast, 1);
        }
        if !self.queues.is_empty() || !self.orphans.is_empty() {
            self.timer.no_later_than(now + TICK);
        }
        unknown.sort_unstable();
        unknown.dedup();
        unknown.retain(|_| self.requests.allows(now));
        unknown
    }
}

fn offered<'a>(
    credentials: &'a VecDeque<(Mac, CredentialId, Vec<u8>)>,
    source: Mac,
    id: &CredentialId,
) -> Option<&'a [u8]> {
    let found = credentials.iter().find(|(mac, offered, _)| *mac == source && offered == id);
    found.map(|(.., message)| &message[..])
}
