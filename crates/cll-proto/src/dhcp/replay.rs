//! Refuses replayed DHCP: a request by its timestamp, and a reply by the salt that it answers.

use std::{collections::VecDeque, net::Ipv4Addr, time::Duration};

use cll_pki::dhcp::ClientKey;

use crate::{
    DropReason,
    context::Context,
    drops::Result,
    identity::Fingerprint,
    time::{self, TIMESTAMP_WINDOW},
    timer::RateLimit,
    wire::dhcp::{FromServer, Salt},
};

const MAX_REQUESTS: usize = 4;
const MAX_REPLIES: usize = 8;
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

struct SentRequest {
    salt: Salt,
    at: Duration,
    replies: Vec<Salt>,
    /// A replay can trigger a clock correction, so corrections must not take the replies' room.
    corrections: Vec<Salt>,
}

/// A client's latest requests, and the replies that each request has had.
#[derive(Default)]
pub(super) struct SentRequests(VecDeque<SentRequest>);

impl SentRequests {
    pub(super) fn insert(&mut self, at: Duration, salt: Salt) {
        self.0.truncate(MAX_REQUESTS - 1);
        self.0.push_front(SentRequest { salt, at, replies: Vec::new(), corrections: Vec::new() });
    }

    /// Accepts each reply to a recent request once.
    pub(super) fn accept(&mut self, now: Duration, reply: &FromServer<'_>, salt: Salt) -> Result {
        let mut recent = self.0.iter_mut().filter(|sent| now < sent.at + REPLY_TIMEOUT);
        let sent =
            recent.find(|sent| sent.salt == reply.answers).ok_or(DropReason::UnexpectedReply)?;
        let seen = if reply.is_correction() { &mut sent.corrections } else { &mut sent.replies };
        if seen.contains(&salt) || seen.len() == MAX_REPLIES {
            return Err(DropReason::Replay);
        }
        seen.push(salt);
        Ok(())
    }
}

/// What a server needs to answer a client: its key, and the salt of its last request.
#[derive(Debug, Clone)]
pub(crate) struct Recipient {
    pub(super) key: ClientKey,
    pub(super) salt: Salt,
}

/// What a server keeps about a client that has used its key.
pub(super) struct KnownClient {
    /// `None` while the client is answered in plaintext.
    pub(super) recipient: Option<Recipient>,
    /// The address in our last OFFER.
    pub(super) offered: Option<Ipv4Addr>,
    last_timestamp: u64,
    heard_at: Duration,
    requests: RateLimit,
    /// A replay can trigger a clock correction, so corrections have a limit of their own.
    corrections: RateLimit,
}

impl KnownClient {
    pub(super) fn new(cx: &Context) -> Self {
        Self {
            recipient: None,
            offered: None,
            // A request from before our start may have been served then.
            last_timestamp: cx.timestamp().saturating_sub(time::micros(cx.uptime()) + 1),
            heard_at: cx.now(),
            requests: RateLimit::new(Duration::from_secs(1), 10),
            corrections: RateLimit::new(Duration::from_millis(100), 4),
        }
    }

    pub(super) fn heard_at(&self) -> Duration {
        self.heard_at
    }

    /// Takes an authentic request. If its timestamp does not show that it is fresh, returns the
    /// timestamp that the client must go on from.
    pub(super) fn accept(
        &mut self,
        cx: &Context,
        timestamp: u64,
        from: &Recipient,
    ) -> Result<Option<u64>> {
        let (now, clock) = (cx.now(), cx.timestamp());
        self.last_timestamp = self.last_timestamp.min(clock.saturating_add(TIMESTAMP_WINDOW));
        if timestamp <= self.last_timestamp || timestamp.abs_diff(clock) > TIMESTAMP_WINDOW {
            let correction = Some(clock.max(self.last_timestamp));
            return self.corrections.allows(now).then_some(correction).ok_or(DropReason::Replay);
        }
        (self.last_timestamp, self.heard_at) = (timestamp, now);
        self.requests.allows(now).then_some(()).ok_or(DropReason::DhcpRateLimit)?;
        self.recipient = Some(from.clone());
        Ok(None)
    }

    pub(super) fn on_revoked(&mut self, is_revoked: impl Fn(&Fingerprint) -> bool) {
        self.recipient.take_if(|recipient| is_revoked(&recipient.key.client_id().key));
    }
}
