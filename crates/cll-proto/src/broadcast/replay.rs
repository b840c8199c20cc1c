//! Refuses a replayed broadcast, by the timestamps that we have accepted from each sender.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use cll_pki::Mac;

use crate::{
    DropReason, Now,
    context::Context,
    drops::Result,
    identity::PeerIdentity,
    output::SAVE_REFRESH,
    session::Keys,
    time::{self, PeerClock, REPLAY_HORIZON, TIMESTAMP_WINDOW},
    wire::broadcast::CredentialId,
};

/// A manifest is still accepted after this many later manifests.
const REORDERING: usize = 16;
/// A sender's clock offset is saved with this much to spare, so that jitter causes no saves.
const OFFSET_SLACK: i64 = 20_000;
const OFFSET_TOLERANCE: i64 = 1_000_000;

/// A saved state covers the manifests that we may accept until the next state is stored.
const SAVED_AHEAD: Duration = SAVE_REFRESH.saturating_add(Duration::from_secs(60));

#[derive(Debug, Default)]
struct Sender {
    /// The sender's clock has stepped back, so it may have signed manifests whose time is yet to
    /// come. Only its epoch tells those from fresh ones.
    has_stepped_back: bool,
    /// The sender's verified credential, and the monotonic time at which it must be verified again.
    known: Option<(CredentialId, Arc<PeerIdentity>, Duration)>,
    /// Timestamps up to this one are refused, and so are those in `recent`, which is sorted.
    refused_up_to: u64,
    recent: VecDeque<u64>,
    /// No accepted timestamp was further ahead of our clock than this, in microseconds.
    clock_offset: Option<i64>,
    /// The clock offset that was saved before our start.
    saved_offset: Option<i64>,
    heard_at: Option<Duration>,
    /// The epoch of the manifest that was accepted then. A host of version 1 has none.
    epoch: Option<u32>,
}

impl Sender {
    fn last_timestamp(&self) -> u64 {
        self.recent.back().copied().unwrap_or(self.refused_up_to)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Senders {
    senders: BTreeMap<Mac, Sender>,
    /// Before a crash we may have accepted timestamps up to this one, and not saved them.
    unsaved_until: u64,
    /// We have accepted a manifest since the start, and have not closed since.
    is_accepting: bool,
}

impl Senders {
    pub(crate) fn identity(
        &self,
        now: Duration,
        mac: Mac,
        credential: &CredentialId,
    ) -> Option<&Arc<PeerIdentity>> {
        let (id, identity, expires) = self.senders.get(&mac)?.known.as_ref()?;
        (id == credential && now < *expires).then_some(identity)
    }

    pub(crate) fn known_until(&self, mac: Mac, credential: &CredentialId) -> Option<Duration> {
        let (id, _, expires) = self.senders.get(&mac)?.known.as_ref()?;
        (id == credential).then_some(*expires)
    }

    pub(crate) fn was_heard_since(&self, mac: Mac, time: Duration) -> bool {
        self.senders.get(&mac).is_some_and(|sender| sender.heard_at >= Some(time))
    }

    /// `measured` is the sender's clock as a handshake showed it, and when that handshake was.
    pub(crate) fn check(
        &self,
        cx: &Context,
        (mac, timestamp): (Mac, u64),
        measured: Option<(PeerClock, Duration)>,
    ) -> Result {
        let (ours, sender) = (cx.timestamp(), self.senders.get(&mac));
        let is_near = |clock: &u64| clock.abs_diff(timestamp) <= TIMESTAMP_WINDOW;
        let measured_at = measured.map(|(_, at)| at);
        let measured = measured.map(|(clock, _)| clock.read(cx.now())).filter(is_near);
        let saved_offset = sender.and_then(|sender| sender.saved_offset);
        let theirs = match (is_near(&ours), saved_offset, measured) {
            // Our clock may have come back early, which only a handshake shows.
            (true, Some(clock_offset), _) => {
                ours.saturating_add_signed(clock_offset).max(measured.unwrap_or(0))
            }
            (_, _, Some(theirs)) => theirs,
            (true, None, None) => ours,
            (false, _, None) => return Err(DropReason::StaleTimestamp),
        };
        // A manifest from before our start may have been accepted then, and its timestamp not saved.
        if timestamp < theirs.saturating_sub(time::micros(cx.uptime())) {
            return Err(DropReason::StaleTimestamp);
        }
        match sender {
            // The sender's clock was corrected, or this is a recording. A later handshake tells which.
            Some(sender) if time::is_stepped_back(sender.last_timestamp(), timestamp) => measured
                .filter(|_| measured_at > sender.heard_at)
                .map(drop)
                .ok_or(DropReason::StaleTimestamp),
            Some(sender)
                if timestamp <= sender.refused_up_to || sender.recent.contains(&timestamp) =>
            {
                Err(DropReason::Replay)
            }
            _ => Ok(()),
        }
    }

    /// Whether a verified manifest that passed [`check`](Self::check) could still be a recording,
    /// which only a handshake can rule out. `keys` are those of our last handshake with the sender.
    pub(crate) fn needs_handshake(
        &self,
        now: Duration,
        (identity, timestamp): (&PeerIdentity, u64),
        keys: Option<&Keys>,
    ) -> Result<bool> {
        let sender = self.senders.get(&identity.mac);
        let heard = sender.filter(|sender| sender.heard_at.is_some());
        // If our clock came back early, then it makes a manifest from before the crash look new.
        let is_measured = keys.is_some_and(|keys| {
            keys.peer_clock().0.read(now).abs_diff(timestamp) <= TIMESTAMP_WINDOW
        });
        if timestamp <= self.unsaved_until && heard.is_none() && !is_measured {
            return Ok(true);
        }
        let Some(sender) = sender else { return Ok(false) };
        let steps_back = time::is_stepped_back(sender.last_timestamp(), timestamp);
        if steps_back && sender.epoch.is_some() && sender.epoch == identity.epoch() {
            return Err(DropReason::Replay);
        }
        let current = keys.map(|keys| keys.identity().epoch()).or(heard.map(|it| it.epoch));
        Ok((steps_back || sender.has_stepped_back) && current != Some(identity.epoch()))
    }

    /// Notes a verified manifest that passed [`check`](Self::check). Returns whether there is
    /// something new to save.
    pub(crate) fn accept(
        &mut self,
        now: Now,
        timestamp: u64,
        known: (CredentialId, Arc<PeerIdentity>, Duration),
        capacity: usize,
    ) -> Result<bool> {
        let mac = known.1.mac;
        if self.senders.len() >= capacity && !self.senders.contains_key(&mac) {
            let is_recent = |at| now.monotonic < at + REPLAY_HORIZON;
            self.senders.retain(|_, sender| sender.heard_at.is_some_and(is_recent));
            if self.senders.len() >= capacity {
                return Err(DropReason::TooManyPeers);
            }
        }
        let sender = self.senders.entry(mac).or_default();
        if sender.heard_at.is_none() {
            let before = self.unsaved_until.min(timestamp.saturating_sub(1));
            sender.refused_up_to = sender.refused_up_to.max(before);
        }
        sender.epoch = known.1.epoch();
        (sender.known, sender.heard_at) = (Some(known), Some(now.monotonic));
        let steps_back = time::is_stepped_back(sender.last_timestamp(), timestamp);
        if steps_back {
            sender.has_stepped_back = true;
            sender.recent.clear();
            sender.refused_up_to = timestamp.saturating_sub(1);
        }
        sender.recent.insert(sender.recent.partition_point(|&seen| seen < timestamp), timestamp);
        if sender.recent.len() > REORDERING {
            sender.refused_up_to = sender.recent.pop_front().unwrap_or(sender.refused_up_to);
        }

        let clock_offset = timestamp.wrapping_sub(time::timestamp(now)) as i64;
        let is_covered = |stored: i64| {
            (stored.saturating_sub(OFFSET_TOLERANCE)..=stored).contains(&clock_offset)
        };
        let is_news = !sender.clock_offset.is_some_and(is_covered);
        if is_news {
            sender.clock_offset = Some(clock_offset.saturating_add(OFFSET_SLACK));
        }
        let was_accepting = std::mem::replace(&mut self.is_accepting, true);
        Ok(is_news || steps_back || !was_accepting)
    }

    /// The state that is saved from now on holds every timestamp that we have accepted.
    pub(crate) fn close(&mut self) {
        self.is_accepting = false;
    }

    /// No timestamp after this one is accepted unseen by a state that is saved `now`, unless a
    /// handshake has measured its sender's clock.
    pub(crate) fn unsaved_until(&self, now: Now) -> u64 {
        let ahead =
            time::timestamp(now).saturating_add(time::micros(SAVED_AHEAD) + TIMESTAMP_WINDOW);
        self.unsaved_until.max(if self.is_accepting { ahead } else { 0 })
    }

    /// The senders whose clocks have stepped back.
    pub(crate) fn stepped_back(&self) -> impl Iterator<Item = Mac> {
        self.senders.iter().filter(|(_, sender)| sender.has_stepped_back).map(|(&mac, _)| mac)
    }

    /// Call this after [`restore`](Self::restore).
    pub(crate) fn restore_doubts(&mut self, unsaved_until: u64, stepped_back: &[Mac]) {
        self.unsaved_until = unsaved_until;
        for mac in stepped_back {
            self.senders.entry(*mac).and_modify(|sender| sender.has_stepped_back = true);
        }
    }

    /// Forgets verified credentials. The timestamps stay.
    pub(crate) fn forget(&mut self, is_void: impl Fn(&PeerIdentity) -> bool) {
        for sender in self.senders.values_mut() {
            sender.known.take_if(|(_, identity, _)| is_void(identity));
        }
    }

    /// Each sender's last timestamp and clock offset, for the saved state.
    pub(crate) fn saved(&self) -> impl Iterator<Item = (Mac, u64, i64)> {
        self.senders
            .iter()
            .filter_map(|(&mac, sender)| Some((mac, sender.last_timestamp(), sender.clock_offset?)))
    }

    pub(crate) fn restore(&mut self, mac: Mac, refused_up_to: u64, clock_offset: i64) {
        // A greater offset says nothing about a timestamp that is near our clock.
        let saved_offset = Some(clock_offset)
            .filter(|clock_offset| clock_offset.unsigned_abs() <= 2 * TIMESTAMP_WINDOW);
        self.senders.entry(mac).or_insert(Sender {
            refused_up_to,
            clock_offset: Some(clock_offset),
            saved_offset,
            ..Sender::default()
        });
    }
}
