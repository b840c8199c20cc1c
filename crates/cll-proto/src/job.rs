//! All public-key work. It is handed to the driver, so that it need never delay a sealed frame.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cll_pki::{Certificate, Mac, Role, VerifyError};

use crate::{
    Credentials, DropReason,
    attempt::Request,
    config::KEY_LIFETIMES,
    defence::Solve,
    inspect,
    keys::FrameKey,
    schedule::{self, KeyShare, Side},
    wire::{
        Message,
        handshake::{Handshake, Hash, Opening, Target, Terms},
    },
};

/// Work that takes a while. Run it on any thread, and give the result to
/// [`Endpoint::handle_outcome`](crate::Endpoint::handle_outcome).
#[must_use]
pub struct Job {
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) task: Task,
}

/// The result of a [`Job`].
#[must_use]
pub struct Outcome(pub(crate) Box<Done>);

/// How a handshake message travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    Broadcast,
    Sealed,
}

/// A handshake message that passed the cheap checks.
pub(crate) struct Received {
    pub(crate) source: Mac,
    pub(crate) message: Vec<u8>,
    pub(crate) at: SystemTime,
}

pub(crate) enum Task {
    Precompute(Vec<KeyShare>),
    Solve(Solve),
    CheckBeacon(cll_beacon::Check),
    Ask { target: Target, timestamp: u64, terms: Terms, share: KeyShare },
    Answer { request: Received, timestamp: u64, channel: Channel, terms: Terms, share: KeyShare },
    Finish { reply: Received, target: Target, request: Hash, terms: Terms, share: KeyShare },
}

pub(crate) enum Done {
    Precomputed(Vec<KeyShare>),
    Solved {
        message: Vec<u8>,
        solved: Option<Vec<u8>>,
    },
    CheckedBeacon(cll_beacon::Checked),
    Asked {
        target: Target,
        request: Request,
    },
    Answered {
        agreement: Agreement,
        request: Vec<u8>,
        timestamp: u64,
        channel: Channel,
        reply: Vec<u8>,
    },
    Finished {
        agreement: Agreement,
        target: Target,
        request: Hash,
    },
    Refused(Refusal),
}

/// Keys, and the verified peer that shares them.
pub(crate) struct Agreement {
    pub(crate) mac: Mac,
    pub(crate) certificate: Certificate,
    pub(crate) trusted_until: SystemTime,
    pub(crate) side: Side,
    pub(crate) sealing: FrameKey,
    pub(crate) opening: FrameKey,
    pub(crate) lifetime: Duration,
}

pub(crate) struct Refusal {
    pub(crate) mac: Mac,
    pub(crate) reason: DropReason,
    pub(crate) detail: Option<VerifyError>,
}

impl Job {
    /// Whether it is a puzzle, which can take up to a second.
    pub fn is_slow(&self) -> bool {
        matches!(self.task, Task::Solve(_))
    }

    /// Does the work.
    pub fn run(self) -> Outcome {
        Outcome(Box::new(self.task.run(&self.credentials).unwrap_or_else(Done::Refused)))
    }
}

impl Task {
    pub(crate) fn verifies(&self) -> bool {
        matches!(self, Self::Answer { .. } | Self::Finish { .. })
    }

    fn run(self, own: &Credentials) -> Result<Done, Refusal> {
        match self {
            Self::Precompute(mut shares) => {
                shares.iter_mut().for_each(|share| _ = share.public());
                Ok(Done::Precomputed(shares))
            }
            Self::Solve(solve) => {
                Ok(Done::Solved { solved: solve.run(own.mac), message: solve.message })
            }
            Self::CheckBeacon(check) => Ok(Done::CheckedBeacon(check.run())),
            Self::Ask { target, timestamp, terms, mut share } => {
                let terms = Terms { key_share: share.public(), ..terms };
                let (message, hash) = sign(own, Opening::Request { target, timestamp }, terms)?;
                Ok(Done::Asked { target, request: Request { message, hash, terms, share } })
            }
            Self::Answer { request, timestamp, channel, terms, mut share } => {
                let peer = Verified::new(own, &request)?;
                let terms = Terms { key_share: share.public(), ..terms };
                let opening = Opening::Reply { initiator: peer.mac, request: peer.hash };
                let (reply, hash) = sign(own, opening, terms)?;
                let agreement = peer.agree(Side::Responder, &share, &terms, &hash)?;
                Ok(Done::Answered {
                    agreement,
                    request: request.message,
                    timestamp,
                    channel,
                    reply,
                })
            }
            Self::Finish { reply, target, request, terms, share } => {
                let peer = Verified::new(own, &reply)?;
                if !inspect::is_target(&peer.certificate, target) {
                    return Err(Refusal::new(peer.mac, DropReason::SpoofedAddress));
                }
                let hash = peer.hash;
                let agreement = peer.agree(Side::Initiator, &share, &terms, &hash)?;
                Ok(Done::Finished { agreement, target, request })
            }
        }
    }
}

fn sign(own: &Credentials, opening: Opening, terms: Terms) -> Result<(Vec<u8>, Hash), Refusal> {
    let handshake =
        Handshake { opening, terms, certificate: own.certificate.der(), extensions: &[] };
    // Signing fails only if the system has no randomness to give.
    let message =
        handshake.sign(own.mac, &own.key).map_err(|_| Refusal::new(own.mac, DropReason::Busy))?;
    Ok((message, handshake.hash(own.mac)))
}

/// A handshake message that a trusted host signed for the MAC that it came from.
struct Verified {
    mac: Mac,
    certificate: Certificate,
    trusted_until: SystemTime,
    terms: Terms,
    hash: Hash,
}

impl Verified {
    fn new(own: &Credentials, received: &Received) -> Result<Self, Refusal> {
        let mac = received.source;
        let refuse = |reason| Refusal::new(mac, reason);
        let (handshake, signature) =
            Message::parse(&received.message).and_then(Handshake::parse).map_err(refuse)?;
        let certificate = Certificate::from_der(handshake.certificate)
            .map_err(|_| refuse(DropReason::UntrustedCertificate))?;
        if certificate.mac() != Some(mac) {
            return Err(refuse(DropReason::SpoofedMac));
        }
        let verify = |role| own.trust.verify(&certificate, role, received.at);
        let mut trusted_until =
            verify(Role::Host).map_err(|error| Refusal::untrusted(mac, error))?;
        if certificate.roles().contains(&Role::Router) {
            // An intermediate CA may be allowed to make hosts and not routers.
            let as_router = verify(Role::Router).map_err(|error| Refusal::untrusted(mac, error))?;
            trusted_until = trusted_until.min(as_router);
        }
        if !certificate.public_key().verifies(&handshake.signed_bytes(mac), signature) {
            return Err(refuse(DropReason::BadSignature));
        }
        Ok(Self {
            mac,
            certificate,
            trusted_until,
            terms: handshake.terms,
            hash: handshake.hash(mac),
        })
    }

    fn agree(
        self,
        side: Side,
        share: &KeyShare,
        ours: &Terms,
        reply: &Hash,
    ) -> Result<Agreement, Refusal> {
        let Self { mac, certificate, trusted_until, terms: theirs, .. } = self;
        let (sealing, opening) = schedule::derive(side, share, (ours, &theirs), reply)
            .map_err(|reason| Refusal::new(mac, reason))?;
        let lifetime = Duration::from_secs(ours.lifetime_secs.min(theirs.lifetime_secs).into());
        let lifetime = lifetime.max(*KEY_LIFETIMES.start());
        Ok(Agreement { mac, certificate, trusted_until, side, sealing, opening, lifetime })
    }
}

impl Refusal {
    pub(crate) fn new(mac: Mac, reason: DropReason) -> Self {
        Self { mac, reason, detail: None }
    }

    fn untrusted(mac: Mac, error: VerifyError) -> Self {
        let reason = match error {
            VerifyError::Expired { .. } => DropReason::CertificateExpired,
            VerifyError::NotYetValid { .. } => DropReason::CertificateNotYetValid,
            _ => DropReason::UntrustedCertificate,
        };
        Self { mac, reason, detail: Some(error) }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").finish_non_exhaustive()
    }
}
