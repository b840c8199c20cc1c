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
    time::{self, PeerClock, REPLAY_HORIZON, TIMESTAMP_WINDOW},
    wire::broadcast::CredentialId,
};

/// A manifest is still accepted after this many later manifests.
const REORDERING: usize = 16;
/// A sender's clock offset is saved with this much to spare, so that jitter causes no saves.
const OFFSET_SLACK: i64 = 20_000;
const OFFSET_TOLERANCE: i64 = 1_000_000;

#[derive(Debug, Default)]
struct Sender {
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
}

impl Sender {
    fn last_timestamp(&self) -> u64 {
        self.recent.back().copied().unwrap_or(self.refused_up_to)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Senders(BTreeMap<Mac, Sender>);

impl Senders {
    pub(crate) fn identity(
        &self,
        now: Duration,
        mac: Mac,
        credential: &CredentialId,
    ) -> Option<&Arc<PeerIdentity>> {
        let (id, identity, expires) = self.0.get(&mac)?.known.as_ref()?;
        (id == credential && now < *expires).then_some(identity)
    }

    pub(crate) fn known_until(&self, mac: Mac, credential: &CredentialId) -> Option<Duration> {
        let (id, _, expires) = self.0.get(&mac)?.known.as_ref()?;
        (id == credential).then_some(*expires)
    }

    pub(crate) fn was_heard_since(&self, mac: Mac, time: Duration) -> bool {
        self.0.get(&mac).is_some_and(|sender| sender.heard_at >= Some(time))
    }

    /// `measured` is the sender's clock as a handshake showed it, and when that handshake was.
    pub(crate) fn check(
        &self,
        cx: &Context,
        (mac, timestamp): (Mac, u64),
        measured: Option<(PeerClock, Duration)>,
    ) -> Result {
        let (ours, sender) = (cx.timestamp(), self.0.get(&mac));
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
        if self.0.len() >= capacity && !self.0.contains_key(&mac) {
            let is_recent = |at| now.monotonic < at + REPLAY_HORIZON;
            self.0.retain(|_, sender| sender.heard_at.is_some_and(is_recent));
            if self.0.len() >= capacity {
                return Err(DropReason::TooManyPeers);
            }
        }
        let sender = self.0.entry(mac).or_default();
        (sender.known, sender.heard_at) = (Some(known), Some(now.monotonic));
        if time::is_stepped_back(sender.last_timestamp(), timestamp) {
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
        Ok(is_news)
    }

    /// Forgets verified credentials. The timestamps stay.
    pub(crate) fn forget(&mut self, is_void: impl Fn(&PeerIdentity) -> bool) {
        for sender in self.0.values_mut() {
            sender.known.take_if(|(_, identity, _)| is_void(identity));
        }
    }

    /// Each sender's last timestamp and clock offset, for the saved state.
    pub(crate) fn saved(&self) -> impl Iterator<Item = (Mac, u64, i64)> {
        self.0
            .iter()
            .filter_map(|(&mac, sender)| Some((mac, sender.last_timestamp(), sender.clock_offset?)))
    }

    pub(crate) fn restore(&mut self, mac: Mac, refused_up_to: u64, clock_offset: i64) {
        // A greater offset says nothing about a timestamp that is near our clock.
        let saved_offset = Some(clock_offset)
            .filter(|clock_offset| clock_offset.unsigned_abs() <= 2 * TIMESTAMP_WINDOW);
        self.0.entry(mac).or_insert(Sender {
            refused_up_to,
            clock_offset: Some(clock_offset),
            saved_offset,
            ..Sender::default()
        });
    }
}
