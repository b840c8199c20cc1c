//! A handshake that we began, and the frames that wait for it.

use std::time::Duration;

use crate::{
    schedule::KeyShare,
    time::Retry,
    wire::handshake::{Hash, Terms},
};

/// As long as Linux searches for a neighbour.
pub(crate) const LIFETIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Our host has something to send.
    Connect,
    /// The keys are getting old. The handshake travels under them.
    Renew,
    /// A frame came under keys that we lack. Anyone can forge one, so we try only briefly.
    Recover,
}

impl Purpose {
    pub(crate) fn lifetime(self) -> Duration {
        match self {
            Self::Connect | Self::Renew => LIFETIME,
            Self::Recover => Duration::from_millis(500),
        }
    }
}

/// A signed request, and what is needed to finish it.
pub(crate) struct Request {
    pub(crate) message: Vec<u8>,
    pub(crate) hash: Hash,
    pub(crate) terms: Terms,
    pub(crate) share: KeyShare,
}

pub(crate) enum Stage {
    /// A request is made when `retry` is due.
    Waiting,
    Signing {
        key_id: u32,
    },
    Sent(Box<Request>),
}

pub(crate) struct Attempt {
    pub(crate) purpose: Purpose,
    pub(crate) stage: Stage,
    pub(crate) retry: Retry,
    pub(crate) give_up_at: Duration,
    /// That of its request, until the request has been replaced once.
    pub(crate) first_timestamp: Option<u64>,
    pub(crate) queue: Vec<Vec<u8>>,
}

impl Attempt {
    pub(crate) fn new(purpose: Purpose, start: Duration) -> Self {
        Self {
            purpose,
            stage: Stage::Waiting,
            retry: Retry::starting(start),
            give_up_at: start + purpose.lifetime(),
            first_timestamp: None,
            queue: Vec::new(),
        }
    }

    pub(crate) fn request(&self) -> Option<&Request> {
        match &self.stage {
            Stage::Sent(request) => Some(request),
            _ => None,
        }
    }

    pub(crate) fn deadline(&self) -> Duration {
        match self.stage {
            Stage::Signing { .. } => self.give_up_at,
            _ => self.retry.at.min(self.give_up_at),
        }
    }
}
