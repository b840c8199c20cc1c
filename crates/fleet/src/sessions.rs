//! The issuer's TLS connections. Strangers can cause only a bounded number, at a bounded rate.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use cll_pki::Mac;
use ring::{hmac, rand::SystemRandom};
use rustls::ServerConfig;

use crate::{
    frame::{Frame, Ticket, Type},
    messages::MAX_REQUEST_LEN,
    tls::Tunnel,
};

const MAX_SESSIONS: usize = 256;
/// A handshake costs about 0.2 ms, so these take a tenth of a core.
pub(crate) const HANDSHAKES_PER_SECOND: u32 = 500;
/// A handshake and a request take half of these.
const MAX_BYTES_RECEIVED: usize = 8192;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
struct Session {
    ticket: Ticket,
    tunnel: Tunnel,
    /// The last step, and the data that answered it.
    last: Option<(u16, Vec<u8>)>,
    bytes_received: usize,
    is_answered: bool,
    heard_at: Instant,
}

#[derive(Debug)]
pub(crate) struct Sessions {
    cookie_key: hmac::Key,
    /// A host has one at a time.
    sessions: HashMap<Mac, Session>,
    /// The start of the present second, and the handshakes begun in it.
    budget: (Instant, u32),
}

impl Sessions {
    pub(crate) fn new(now: Instant) -> Result<Self, cll_pki::Error> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        let cookie_key = key.map_err(|_| cll_pki::Error::Random)?;
        Ok(Self { cookie_key, sessions: HashMap::new(), budget: (now, 0) })
    }

    /// Returns the frame that answers `frame`. `respond` makes the answer from the request and the
    /// challenge that the host had to sign.
    pub(crate) fn handle(
        &mut self,
        now: Instant,
        (own, config): (Mac, &Arc<ServerConfig>),
        frame: Frame<'_>,
        respond: impl FnOnce(&[u8], &[u8]) -> Vec<u8>,
    ) -> Option<Vec<u8>> {
        let (host, ticket) = (frame.source, self.ticket_for(frame.source, frame.ticket.id));
        let reply = Frame { destination: host, source: own, ticket, data: &[], ..frame };
        match frame.kind {
            Type::Discover => return Some(Frame { kind: Type::Offer, step: 0, ..reply }.emit()),
            Type::ToIssuer if frame.destination == own && frame.ticket == ticket => {}
            _ => return None,
        }
        if self.sessions.get(&host).is_none_or(|session| session.ticket != ticket) {
            (frame.step == 0).then_some(())?;
            self.begin(now, host, ticket, config)?;
        }
        let session = self.sessions.get_mut(&host)?;
        let last = session.last.as_ref().map(|(step, _)| *step);
        if last != Some(frame.step) {
            last.is_none_or(|last| last.checked_add(1) == Some(frame.step)).then_some(())?;
            if session.advance(frame, respond).is_none() {
                self.sessions.remove(&host);
                return None;
            }
        }
        session.heard_at = now;
        Some(Frame { kind: Type::ToHost, data: &session.last.as_ref()?.1, ..reply }.emit())
    }

    fn ticket_for(&self, host: Mac, id: [u8; 8]) -> Ticket {
        let tag = hmac::sign(&self.cookie_key, &[&host.0[..], &id].concat());
        Ticket { id, cookie: std::array::from_fn(|index| tag.as_ref()[index]) }
    }

    fn begin(
        &mut self,
        now: Instant,
        host: Mac,
        ticket: Ticket,
        config: &Arc<ServerConfig>,
    ) -> Option<()> {
        if now >= self.budget.0 + Duration::from_secs(1) {
            self.budget = (now, 0);
        }
        self.budget.1 = self.budget.1.checked_add(1).filter(|&n| n <= HANDSHAKES_PER_SECOND)?;
        if self.sessions.len() == MAX_SESSIONS && !self.sessions.contains_key(&host) {
            let stalest = *self.sessions.iter().min_by_key(|(_, session)| session.heard_at)?.0;
            self.sessions.remove(&stalest);
        }
        let tunnel = Tunnel::server(Arc::clone(config), MAX_REQUEST_LEN).ok()?;
        let session = Session {
            ticket,
            tunnel,
            last: None,
            bytes_received: 0,
            is_answered: false,
            heard_at: now,
        };
        self.sessions.insert(host, session);
        Some(())
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        self.sessions.retain(|_, session| now < session.heard_at + IDLE_TIMEOUT);
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.sessions.len()
    }
}

impl Session {
    /// `None` if the session has failed.
    fn advance(
        &mut self,
        frame: Frame<'_>,
        respond: impl FnOnce(&[u8], &[u8]) -> Vec<u8>,
    ) -> Option<()> {
        self.bytes_received += frame.data.len();
        (self.bytes_received <= MAX_BYTES_RECEIVED).then_some(())?;
        if let Some(request) = self.tunnel.receive(frame.data).ok()? {
            (!std::mem::replace(&mut self.is_answered, true)).then_some(())?;
            let answer = respond(&request, &self.tunnel.challenge()?);
            self.tunnel.send(&answer).ok()?;
        }
        self.last = Some((frame.step, self.tunnel.next_data()));
        Some(())
    }
}
