//! The host's end.

use std::{
    io,
    time::{Duration, Instant},
};

use cll_pki::{Mac, PrivateKey};
use ring::rand::{self, SystemRandom};

use crate::{
    Anchor, Ask, Parcel,
    frame::{Frame, Ticket, Type},
    messages::{Answer, MAX_ANSWER_LEN, Request, to_line},
    tls::Tunnel,
};

/// How long a frame is waited for, and how often it is then asked for again.
const RETRY_AFTER: Duration = Duration::from_millis(250);
const MAX_TRIES: usize = 8;
/// Anyone can answer a Discover, so several are tried in turn.
const MAX_OFFERS: usize = 8;
/// After the first offer, others are waited for this long.
const OFFER_WINDOW: Duration = Duration::from_millis(20);
/// An issuer that has not proved itself in this time is given up, so that a false one cannot stall.
const HANDSHAKE_TIME: Duration = Duration::from_secs(3);
const EXCHANGE_TIME: Duration = Duration::from_secs(60);

/// A link that carries Ethernet frames.
pub trait Wire {
    /// Sends a frame.
    fn send(&mut self, frame: &[u8]) -> io::Result<()>;
    /// The next frame, or `None` if there is none within `timeout`.
    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>>;
}

/// Why a host got nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum Error {
    #[error("no issuer answered; check the cable, and that `clld cert serve` runs on this LAN")]
    NoIssuer,
    #[error("the issuer refused: {0}")]
    Refused(String),
    #[error("the exchange with {0} failed: {1}")]
    Failed(Mac, String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A host that talks to issuers.
#[derive(Debug)]
pub struct Client<'a, W> {
    /// The link to the LAN.
    pub wire: W,
    /// The host's MAC.
    pub mac: Mac,
    /// The host's key.
    pub key: &'a PrivateKey,
    /// How it knows a true issuer.
    pub anchor: &'a Anchor,
}

impl<W: Wire> Client<'_, W> {
    /// Asks the issuers that answer one broadcast, until one grants `ask`. Any error but
    /// [`Error::Refused`] is worth another attempt.
    pub fn ask(&mut self, ask: &Ask) -> Result<Parcel, Error> {
        let key = self.key;
        self.ask_with(|challenge| {
            let proof = key.sign(challenge).map_err(io::Error::other)?;
            Ok(to_line(&Request { ask: ask.clone(), key: key.public_key().to_pem(), proof }))
        })
    }

    /// `request` makes the line to send from the challenge to sign.
    pub(crate) fn ask_with(
        &mut self,
        request: impl Fn(&[u8]) -> io::Result<Vec<u8>>,
    ) -> Result<Parcel, Error> {
        let mut failure = Error::NoIssuer;
        for (issuer, ticket) in self.discover()? {
            let error = match self.exchange(issuer, ticket, &request) {
                Ok(Answer::Granted(parcel)) => return Ok(parcel),
                Ok(Answer::Refused(reason)) => Error::Refused(printable(&reason)),
                Ok(Answer::Unavailable(reason)) => Error::Failed(issuer, printable(&reason)),
                Err(error) => Error::Failed(issuer, printable(&error.to_string())),
            };
            if !matches!(failure, Error::Refused(_)) {
                failure = error;
            }
        }
        Err(failure)
    }

    fn discover(&mut self) -> io::Result<Vec<(Mac, Ticket)>> {
        let id =
            rand::generate(&SystemRandom::new()).map_err(|_| io::Error::other("no randomness"))?;
        let ticket = Ticket { id: id.expose(), cookie: [0; 8] };
        self.wire.send(&self.frame(Mac::BROADCAST, Type::Discover, ticket).emit())?;
        let (mut offers, mut end) = (Vec::new(), Instant::now() + 2 * RETRY_AFTER);
        while offers.len() < MAX_OFFERS
            && let Some(bytes) = self.receive_until(end)?
        {
            if let Some(offer) = Frame::parse(&bytes)
                && (offer.destination, offer.kind, offer.ticket.id)
                    == (self.mac, Type::Offer, ticket.id)
                && !offers.contains(&(offer.source, offer.ticket))
            {
                offers.push((offer.source, offer.ticket));
                end = end.min(Instant::now() + OFFER_WINDOW);
            }
        }
        Ok(offers)
    }

    fn exchange(
        &mut self,
        issuer: Mac,
        ticket: Ticket,
        request: &impl Fn(&[u8]) -> io::Result<Vec<u8>>,
    ) -> io::Result<Answer> {
        let mut tunnel = Tunnel::client(self.anchor, MAX_ANSWER_LEN).map_err(io::Error::other)?;
        let (start, mut has_asked) = (Instant::now(), false);
        for step in 0..=u16::MAX {
            if start.elapsed() > if has_asked { EXCHANGE_TIME } else { HANDSHAKE_TIME } {
                break;
            }
            if !has_asked && let Some(challenge) = tunnel.challenge() {
                tunnel.send(&request(&challenge)?)?;
                has_asked = true;
            }
            let data = tunnel.next_data();
            let frame = Frame { step, data: &data, ..self.frame(issuer, Type::ToIssuer, ticket) };
            if let Some(line) = tunnel.receive(&self.round_trip(frame)?)? {
                return Ok(serde_json::from_slice(&line)?);
            }
        }
        Err(io::Error::other("it took too long"))
    }

    /// Returns the data of the frame that answers `sent`.
    fn round_trip(&mut self, sent: Frame<'_>) -> io::Result<Vec<u8>> {
        for _ in 0..MAX_TRIES {
            self.wire.send(&sent.emit())?;
            let end = Instant::now() + RETRY_AFTER;
            while let Some(bytes) = self.receive_until(end)? {
                if let Some(got) = Frame::parse(&bytes)
                    && (got.kind, got.source) == (Type::ToHost, sent.destination)
                    && (got.ticket, got.step) == (sent.ticket, sent.step)
                {
                    return Ok(got.data.to_vec());
                }
            }
        }
        Err(io::Error::other("it stopped answering"))
    }

    fn receive_until(&mut self, end: Instant) -> io::Result<Option<Vec<u8>>> {
        end.checked_duration_since(Instant::now()).map_or(Ok(None), |left| self.wire.receive(left))
    }

    fn frame(&self, destination: Mac, kind: Type, ticket: Ticket) -> Frame<'static> {
        Frame { destination, source: self.mac, kind, ticket, step: 0, data: &[] }
    }
}

/// Text from the wire is shown on a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars().take(400).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
