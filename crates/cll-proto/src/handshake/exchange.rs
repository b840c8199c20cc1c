//! The public-key work of a handshake: signing, verifying and agreeing on keys. It runs in jobs.

use std::{sync::Arc, time::Duration};

use cll_pki::{Mac, PrivateKey};

use crate::{
    DropReason,
    cipher::sha256,
    config::KEY_LIFETIMES,
    identity::{LocalIdentity, PeerIdentity, Refusal, ValidationTime, Verified},
    job_slot::JobGuard,
    session::{Decapsulator, KemSeed, KeyPair, KeyShare, Options, SharedSecret, Side},
    wire::{
        extensions::Extensions,
        handshake::{Handshake, Hash, Header, Parameters, Received, Target},
    },
};

/// How a handshake message travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    /// To all hosts, and padded.
    Broadcast,
    /// To one host, and not padded. This is the way between hosts of version 2 on a quiet LAN.
    Unicast,
    Sealed,
}

/// Our side of a handshake, before it is signed. Signing fills in the public key share.
pub(crate) struct Proposal {
    pub(super) parameters: Parameters,
    pub(super) share: KeyShare,
}

/// A request or reply that we have signed, and what went into it.
pub(crate) struct Signed {
    pub(super) message: Vec<u8>,
    pub(super) hash: Hash,
    proposal: Proposal,
    generation: u32,
    offered: Options,
}

impl Signed {
    pub(super) fn key_id(&self) -> u32 {
        self.proposal.parameters.key_id
    }
}

/// The result of a request and its reply, apart from their secret.
pub(crate) struct Negotiated {
    pub(super) peer: Verified,
    pub(super) side: Side,
    pub(super) lifetime: Duration,
    pub(super) options: Options,
    /// The peer's clock. A responder leaves it out if it agrees with ours.
    pub(super) clock: Option<u64>,
    /// The generation of the local identity that we presented to the peer.
    pub(super) generation: u32,
}

/// The responder's side of a handshake.
pub(crate) struct Response {
    pub(super) negotiated: Negotiated,
    pub(super) reply: Vec<u8>,
    /// With a `decapsulator` these keys are never used: its keys replace them.
    pub(super) keys: KeyPair,
    pub(super) decapsulator: Option<Decapsulator>,
}

/// A request that passed the cheap checks.
pub(crate) struct CheckedRequest {
    pub(super) timestamp: u64,
    pub(super) channel: Channel,
    /// The timestamp is far from our clock, so only a frame under the new keys can show that the
    /// request is fresh.
    pub(super) is_clock_skewed: bool,
}

/// The open request of ours that a reply answers.
pub(crate) struct CheckedReply {
    pub(super) target: Target,
    pub(super) request: Arc<Signed>,
}

pub(crate) enum Job {
    Precompute(Vec<KeyShare>, JobGuard),
    SignRequest {
        target: Target,
        timestamp: u64,
        proposal: Proposal,
    },
    /// The last field is our clock, if the reply is to tell it.
    Respond(Received<'static>, ValidationTime, CheckedRequest, (Proposal, KemSeed), Option<u64>),
    VerifyReply(Received<'static>, ValidationTime, CheckedReply),
}

#[expect(clippy::large_enum_variant, reason = "the public `Outcome` boxes it")]
pub(crate) enum Outcome {
    Precomputed(Vec<KeyShare>, JobGuard),
    SignedRequest(Target, Result<Signed, Refusal>),
    Responded(Received<'static>, CheckedRequest, Result<Response, Refusal>),
    VerifiedReply(Received<'static>, CheckedReply, Result<(Negotiated, SharedSecret), Refusal>),
}

impl Job {
    /// The peer's message, if this job verifies one.
    pub(super) fn received(&self) -> Option<&[u8]> {
        match self {
            Self::Respond(received, ..) | Self::VerifyReply(received, ..) => {
                Some(&received.message)
            }
            Self::Precompute(..) | Self::SignRequest { .. } => None,
        }
    }

    pub(crate) fn run(self, local: &LocalIdentity) -> Outcome {
        match self {
            Self::Precompute(mut shares, guard) => {
                shares.iter_mut().for_each(|share| _ = share.public());
                Outcome::Precomputed(shares, guard)
            }
            Self::SignRequest { target, timestamp, proposal } => {
                let header = Header::Request { target, timestamp };
                Outcome::SignedRequest(target, propose(local, header, proposal, local.extensions()))
            }
            Self::Respond(request, time, checked, ours, clock) => {
                let result = verify(local, &request, time).and_then(|theirs| {
                    respond(
                        local,
                        Authentic { clock: Some(checked.timestamp), ..theirs },
                        ours,
                        clock,
                    )
                });
                Outcome::Responded(request, checked, result)
            }
            Self::VerifyReply(reply, time, checked) => {
                let result = verify(local, &reply, time)
                    .and_then(|theirs| negotiate(Side::Initiator, &checked.request, theirs));
                Outcome::VerifiedReply(reply, checked, result)
            }
        }
    }
}

/// The hash leaves out the signature, because anyone can turn one ECDSA signature into another.
pub(crate) fn hash(handshake: &Handshake<'_>, source: Mac) -> Hash {
    sha256(&handshake.signed_bytes(source))
}

/// Returns the whole message. Signing fails only if the system has no randomness to give.
pub(crate) fn sign(handshake: &Handshake<'_>, source: Mac, key: &PrivateKey) -> Option<Vec<u8>> {
    Some(handshake.emit(&key.sign(&handshake.signed_bytes(source)).ok()?))
}

fn propose(
    local: &LocalIdentity,
    header: Header,
    mut proposal: Proposal,
    extensions: Extensions<'_>,
) -> Result<Signed, Refusal> {
    proposal.parameters.key_share = proposal.share.public();
    let (mac, certificate) = (local.credentials.mac, local.credentials.certificate.der());
    let (offered, extensions) = (offered_options(extensions), &extensions.emit());
    let handshake = Handshake { header, parameters: proposal.parameters, certificate, extensions };
    let message =
        sign(&handshake, mac, &local.credentials.key).ok_or(Refusal::new(mac, DropReason::Busy))?;
    let generation = local.generation;
    Ok(Signed { message, hash: hash(&handshake, mac), proposal, generation, offered })
}

fn offered_options(extensions: Extensions<'_>) -> Options {
    let is_post_quantum = extensions.features.is_some_and(|features| features.hybrid_keys);
    Options { compresses: extensions.compression, is_post_quantum }
}

fn respond(
    local: &LocalIdentity,
    request: Authentic,
    (proposal, seed): (Proposal, KemSeed),
    clock: Option<u64>,
) -> Result<Response, Refusal> {
    let initiator = request.peer.identity.mac;
    // A host of version 1 gets the very reply that another such host would send.
    let features = request.peer.identity.features.and(local.features);
    let header = Header::Reply { initiator, request: request.hash };
    let reply =
        propose(local, header, proposal, Extensions { clock, features, ..local.extensions() })?;
    let (negotiated, secret) = negotiate(Side::Responder, &reply, request)?;
    let keys = secret.classical_keys();
    let decapsulator = (negotiated.options.is_post_quantum)
        .then(|| Decapsulator::new(secret, &seed, (local.credentials.mac, initiator)));
    Ok(Response { negotiated, reply: reply.message, keys, decapsulator })
}

/// A request or reply that a trusted host signed for the MAC that it came from.
struct Authentic {
    peer: Verified,
    parameters: Parameters,
    hash: Hash,
    offered: Options,
    clock: Option<u64>,
}

fn verify(
    local: &LocalIdentity,
    received: &Received<'_>,
    time: ValidationTime,
) -> Result<Authentic, Refusal> {
    let (mac, (handshake, signature)) = (received.source, received.fields());
    let extensions =
        Extensions::parse(handshake.extensions).map_err(|reason| Refusal::new(mac, reason))?;
    let (trust, signed) = (&local.credentials.trust, handshake.signed_bytes(mac));
    let credential = (handshake.certificate, extensions);
    let peer = PeerIdentity::verify(trust, time, mac, credential, (&signed, signature))?;
    let (offered, clock) = (offered_options(extensions), extensions.clock);
    Ok(Authentic { peer, parameters: handshake.parameters, hash: sha256(&signed), offered, clock })
}

fn negotiate(
    side: Side,
    ours: &Signed,
    theirs: Authentic,
) -> Result<(Negotiated, SharedSecret), Refusal> {
    let Proposal { parameters, share } = &ours.proposal;
    let Authentic { peer, clock, .. } = theirs;
    let reply = if side == Side::Responder { ours.hash } else { theirs.hash };
    let secret = SharedSecret::agree(side, share, (parameters, &theirs.parameters), reply)
        .map_err(|reason| Refusal::new(peer.identity.mac, reason))?;
    let seconds = parameters.lifetime_secs.min(theirs.parameters.lifetime_secs);
    let lifetime = Duration::from_secs(seconds.into()).max(*KEY_LIFETIMES.start());
    let options = Options {
        compresses: ours.offered.compresses && theirs.offered.compresses,
        is_post_quantum: ours.offered.is_post_quantum && theirs.offered.is_post_quantum,
    };
    Ok((Negotiated { peer, side, lifetime, options, clock, generation: ours.generation }, secret))
}
