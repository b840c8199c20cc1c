//! Revocation lists and the site policy: holding them, fetching later ones from peers, and passing
//! them on.

mod document;
mod download;
mod hints;
mod store;

use std::{collections::BTreeMap, time::Duration};

use cll_pki::{Mac, PolicyError, RevocationList, SitePolicy, TrustBundle};

pub(crate) use self::document::Document;
pub use self::store::ListError;
use self::{document::Site, download::Download, hints::Hints, store::Store};
use crate::{
    DropReason, Event, OVERHEAD,
    context::Context,
    drops::Result,
    identity::Fingerprint,
    job_slot::JobGuard,
    session::Peers,
    timer::{RateLimit, Retry, Timer, earliest},
    wire::{
        Kind, Message,
        revocation::{CHUNK_OVERHEAD, Chunk, Fetch, Inventory},
    },
};

const MAX_DOWNLOADS: usize = 4;
/// A peer that fails to deliver a list is not asked again for this long.
const PENALTY: Duration = Duration::from_secs(5);
/// A peer that claims a lower MTU could make us track a great many chunks.
const MIN_MTU: u16 = 512;
const MAX_INVENTORIES: u8 = 12;
/// Inventories and chunks wait while this many frames wait for the wire.
const MAX_BACKLOG: usize = 512;
const TICK: Duration = Duration::from_millis(20);

/// A downloaded document, before and after it is verified.
pub(crate) struct Job(pub(crate) Mac, pub(crate) Vec<u8>, pub(crate) JobGuard);
pub(crate) struct Outcome(Mac, pub(crate) Option<Document>, JobGuard);

impl Job {
    pub(crate) fn run(self, trust: &TrustBundle) -> Outcome {
        Outcome(self.0, Document::verify(&self.1, trust), self.2)
    }
}

pub(crate) struct Revocations {
    store: Store,
    hints: Hints,
    downloads: Vec<Download>,
    /// The peers that have not confirmed that they have all of our lists.
    unconfirmed: BTreeMap<Mac, Retry>,
    /// The peers that have lately fetched from us, and how much more each may fetch.
    fetchers: BTreeMap<Mac, RateLimit>,
    /// The peers that have lately failed to deliver, and when each may be asked again.
    penalties: BTreeMap<Mac, Duration>,
    /// How many hints have shown a later policy since we took ours.
    policy_hints: u64,
    /// How many lists and policies we have taken.
    changes: u64,
    timer: Timer,
}

impl Revocations {
    pub(crate) fn new(cx: &Context) -> Self {
        let mut revocations = Self {
            store: Store::default(),
            hints: Hints::new(),
            downloads: Vec::new(),
            unconfirmed: BTreeMap::new(),
            fetchers: BTreeMap::new(),
            penalties: BTreeMap::new(),
            policy_hints: 0,
            changes: 0,
            timer: Timer::default(),
        };
        revocations.store.set_issuers(&cx.credentials().trust);
        revocations.follow_site(cx);
        revocations
    }

    /// From now on only the policy of our present root and LAN counts.
    pub(crate) fn follow_site(&mut self, cx: &Context) {
        let root = cx.credentials().trust.root_of(&cx.credentials().certificate);
        let root = root.filter(|_| cx.config().max_protocol >= 2);
        self.store.set_site(root.map(|root| Site::new(root, &cx.config().lan)));
    }

    pub(crate) fn policy_hints(&self) -> u64 {
        self.policy_hints
    }

    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    /// For a guest, whose host gives the hints.
    pub(crate) fn mute_hints(&mut self) {
        self.hints.mute();
    }

    /// Takes a list that was verified a while ago, if its CA is still trusted. Returns whether the
    /// list is new.
    pub(crate) fn adopt_list(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        list: &RevocationList,
    ) -> bool {
        self.store.trusts(&list.issuer_id()) && self.insert(cx, peers, list) == Ok(true)
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn is_revoked(&self, key: &Fingerprint) -> bool {
        self.store.lists().iter().any(|list| list.revokes(key))
    }

    /// Returns `trust` without its revoked intermediates. From now on only those CAs' lists count.
    pub(crate) fn narrow(&mut self, trust: &TrustBundle) -> TrustBundle {
        self.store.set_issuers(trust);
        let trust = trust.without_revoked(self.store.lists());
        self.store.set_issuers(&trust);
        trust
    }

    /// Takes a verified list and begins to pass it on. Returns whether the list is new.
    pub(crate) fn insert(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        list: &RevocationList,
    ) -> Result<bool, ListError> {
        if !self.store.insert(list)? {
            return Ok(false);
        }
        let bans_us = list.revokes(&cx.credentials().certificate.public_key().fingerprint());
        cx.out.report(Event::Revoked { number: list.number(), keys: list.len(), bans_us });
        self.pass_on(cx, peers);
        Ok(true)
    }

    /// Verifies a policy and begins to pass it on. Returns whether the policy is new.
    pub(crate) fn add_policy(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        policy: &SitePolicy,
    ) -> Result<bool, PolicyError> {
        self.store.site().into_iter().try_for_each(|site| policy.verify(&site.root))?;
        self.insert_policy(cx, peers, policy)
    }

    /// Takes a policy whose signature holds.
    pub(crate) fn insert_policy(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        policy: &SitePolicy,
    ) -> Result<bool, PolicyError> {
        let is_new = self.store.insert_policy(policy)?;
        if is_new {
            self.policy_hints = 0;
            cx.out.report(Event::Policy { number: policy.number() });
            self.pass_on(cx, peers);
        }
        Ok(is_new)
    }

    fn pass_on(&mut self, cx: &mut Context, peers: &Peers) {
        self.changes += 1;
        let held = self.store.inventory(false);
        self.downloads.retain(|download| !held.covers(download.source().1));
        peers.macs().for_each(|mac| self.send_inventory_to(cx.now(), mac));
        self.hints.on_new_list(cx);
    }

    /// Tells a peer which lists we have, until the peer confirms that it has them all.
    pub(crate) fn send_inventory_to(&mut self, now: Duration, mac: Mac) {
        if self.store.documents().next().is_some() {
            self.unconfirmed.insert(mac, Retry::starting(now));
            self.timer.no_later_than(now);
        }
    }

    pub(crate) fn announce(&mut self, cx: &mut Context) {
        self.hints.send(cx, &self.store);
    }

    /// Returns whether the hint shows a list that we lack. Anyone can forge a hint, so the most
    /// that the caller may do about it is a handshake.
    pub(crate) fn receive_hint(&mut self, cx: &mut Context, hint: Message<'_>) -> Result<bool> {
        let inventory = Inventory::parse(hint)?;
        match self.store.are_all_in(&inventory) {
            true => self.hints.suppress(),
            false => self.hints.plan(cx),
        }
        let wanted: Vec<_> = self.store.wanted(&inventory).collect();
        self.policy_hints += u64::from(wanted.iter().any(|&it| self.store.is_our_policy(it)));
        Ok(!wanted.is_empty())
    }

    /// Takes a sealed Inventory, Fetch or Chunk.
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        source: Mac,
        message: Message<'_>,
    ) -> Result {
        match message.kind {
            Kind::Inventory => {
                self.receive_inventory(cx, peers, source, &Inventory::parse(message)?)
            }
            Kind::Fetch => self.send_chunks(cx, peers, source, Fetch::parse(message)?)?,
            _ => {
                let chunk = Chunk::parse(message)?;
                let download =
                    self.downloads.iter_mut().find(|it| it.source() == (source, chunk.version));
                let download = download.ok_or(DropReason::UnexpectedReply)?;
                download.add(cx.now(), chunk)?;
                self.timer.no_later_than(download.deadline());
            }
        }
        Ok(())
    }

    fn receive_inventory(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        source: Mac,
        theirs: &Inventory,
    ) {
        if self.store.are_all_in(theirs) {
            self.unconfirmed.remove(&source);
        }
        if theirs.wants_answer {
            peers.send_control(cx, source, &self.store.inventory(false).emit());
        }
        let now = cx.now();
        if let Some(version) = self.store.wanted(theirs).next()
            && self.downloads.len() < MAX_DOWNLOADS
            && !self.downloads.iter().any(|other| other.blocks(now, source, version))
            && self.penalties.get(&source).is_none_or(|&until| now >= until)
        {
            let features = peers.get(source).and_then(|peer| peer.identity().features);
            let peer_mtu = features.map_or(u16::MAX, |features| features.link_mtu.max(MIN_MTU));
            let chunk_len =
                (cx.padded_len().min(peer_mtu.into()) - OVERHEAD - CHUNK_OVERHEAD) as u16;
            self.downloads.push(Download::new(now, source, version, chunk_len));
            self.timer.no_later_than(now);
        }
    }

    fn send_chunks(&mut self, cx: &mut Context, peers: &Peers, mac: Mac, fetch: Fetch) -> Result {
        let (Fetch { version, chunk_len, first, wanted }, now) = (fetch, cx.now());
        let document = self.store.documents().find(|(held, _)| *held == version);
        let (_, der) = document.ok_or(DropReason::BadRevocationList)?;
        let room = usize::from(cx.config().link_mtu) - OVERHEAD - CHUNK_OVERHEAD;
        if !(1..=room).contains(&usize::from(chunk_len)) {
            return Err(DropReason::TooLarge);
        }
        self.fetchers.retain(|_, limit| !limit.is_full(now));
        let limit =
            self.fetchers.entry(mac).or_insert(RateLimit::new(Duration::from_millis(100), 128));
        if cx.out.backlog() >= MAX_BACKLOG || !limit.allows(now) {
            return Err(DropReason::Busy);
        }
        let chunks = der.chunks(chunk_len.into()).enumerate().skip(first as usize);
        for (_, (index, bytes)) in (0..64).zip(chunks).filter(|(bit, _)| wanted >> bit & 1 == 1) {
            peers.send_control(cx, mac, &Chunk { version, index: index as u32, bytes }.emit());
        }
        Ok(())
    }

    fn penalise(&mut self, now: Duration, mac: Mac) {
        self.penalties.retain(|_, until| now < *until);
        self.penalties.insert(mac, now + PENALTY);
    }

    pub(crate) fn next_job(&mut self) -> Option<Job> {
        self.downloads.iter_mut().find_map(|download| {
            download.take_bytes().map(|(der, guard)| Job(download.source().0, der, guard))
        })
    }

    /// Returns the downloaded document, which is now in force.
    pub(crate) fn on_outcome(
        &mut self,
        cx: &mut Context,
        peers: &Peers,
        outcome: Outcome,
    ) -> Result<Document> {
        let Outcome(from, document, guard) = outcome;
        drop(guard);
        self.downloads.retain(|done| done.source().0 != from || !done.has_failed(cx.now()));
        document
            .filter(|document| match document {
                Document::List(list) => self.adopt_list(cx, peers, list),
                Document::Policy(policy) => self.insert_policy(cx, peers, policy) == Ok(true),
            })
            .ok_or(DropReason::BadRevocationList)
            .inspect_err(|_| self.penalise(cx.now(), from))
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        earliest([self.timer.deadline(), self.hints.deadline()])
    }

    pub(crate) fn on_timeout(&mut self, cx: &mut Context, peers: &Peers) {
        let now = cx.now();
        self.hints.on_timeout(cx, &self.store);
        if !self.timer.take_due(now) {
            return;
        }
        for failed in self.downloads.extract_if(.., |it| it.has_failed(now)).collect::<Vec<_>>() {
            self.penalise(now, failed.source().0);
        }
        for download in &mut self.downloads {
            if let Some(fetch) = download.next_fetch(now) {
                peers.send_control(cx, download.source().0, &fetch.emit());
            }
        }
        let inventory = self.store.inventory(true).emit();
        self.unconfirmed.retain(|&mac, retry| {
            let is_due = cx.out.backlog() < MAX_BACKLOG && retry.take_due(now);
            !is_due || peers.send_control(cx, mac, &inventory) && retry.sent < MAX_INVENTORIES
        });
        if !self.unconfirmed.is_empty() || !self.downloads.is_empty() {
            self.timer.no_later_than(now + TICK);
        }
    }
}
