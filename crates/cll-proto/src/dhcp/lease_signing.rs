//! Signing a DHCP server's replies and leases, and verifying them. Both run in jobs.
//!
//! A thief of the master key can derive the key that encrypts a reply for good. The key that signs
//! a reply can be revoked.

use std::net::Ipv4Addr;

use cll_pki::{Certificate, Role};

use super::replay::Recipient;
use crate::{
    DropReason,
    identity::{Fingerprint, LocalIdentity, PeerLease, Refusal, ValidationTime},
    wire::{dhcp::FromServer, lease::Lease},
};

pub(crate) enum Job {
    Sign(UnsignedReply),
    /// The content of a FromServer message.
    Verify(Vec<u8>, ValidationTime),
}

pub(crate) type Outcome = Result<Reply, Refusal>;

pub(crate) enum Reply {
    /// The content of a FromServer message.
    Signed(Recipient, Vec<u8>),
    Verified(VerifiedReply),
}

pub(crate) struct UnsignedReply {
    pub(super) to: Recipient,
    pub(super) clock: u64,
    /// The address and the end of its lease, if the reply is an ACK for an address.
    pub(super) lease: Option<(Ipv4Addr, u64)>,
    pub(super) frame: Vec<u8>,
}

pub(crate) struct VerifiedReply {
    pub(super) signer: Fingerprint,
    /// The generation of the local identity whose trust bundle verified the signer.
    pub(super) generation: u32,
    pub(super) lease: Option<Vec<u8>>,
    pub(super) frame: Vec<u8>,
}

impl Job {
    pub(crate) fn run(self, local: &LocalIdentity) -> Outcome {
        match self {
            Self::Sign(reply) => match sign(local, &reply) {
                Some(content) => Ok(Reply::Signed(reply.to, content)),
                None => Err(Refusal::new(local.credentials.mac, DropReason::Busy)),
            },
            Self::Verify(content, time) => verify(local, &content, time).map(Reply::Verified),
        }
    }
}

fn sign(local: &LocalIdentity, reply: &UnsignedReply) -> Option<Vec<u8>> {
    let (server, client) = (local.credentials.dhcp_server.as_ref()?, reply.to.key.client_id());
    let mut grant = Vec::new();
    if let Some((address, not_after)) = reply.lease {
        let lease = Lease { address, not_after, extensions: &[], signature: &[], signer: &[] };
        let signature = server.key.sign(&lease.signed_bytes(client.mac, &client.key)).ok()?;
        grant = Lease { signature: &signature, ..lease }.emit();
    }
    let (signer, plain) = (server.certificate.der(), &reply.frame);
    let blank = FromServer::correction(reply.to.salt, reply.clock);
    let message = FromServer { signer, grant: &grant, plain, ..blank };
    let signature = server.key.sign(&message.signed_bytes(client.mac)).ok()?;
    Some(FromServer { signature: &signature, ..message }.emit())
}

fn verify(
    local: &LocalIdentity,
    content: &[u8],
    time: ValidationTime,
) -> Result<VerifiedReply, Refusal> {
    let (mac, trust) = (local.credentials.mac, &local.credentials.trust);
    let bad = || Refusal::new(mac, DropReason::BadLease);
    let reply = FromServer::parse(content).map_err(|_| bad())?;
    let signer = Certificate::from_der(reply.signer).map_err(|_| bad())?;
    trust
        .verify(&signer, Role::DhcpServer, time.for_certificate(&signer))
        .map_err(|error| Refusal { detail: Some(error), ..bad() })?;
    if !signer.public_key().verifies(&reply.signed_bytes(mac), reply.signature) {
        return Err(Refusal::new(mac, DropReason::BadSignature));
    }
    let lease = reply.lease();
    if let Some(lease) = &lease {
        let key = local.credentials.certificate.public_key().fingerprint();
        PeerLease::verify(lease, (mac, &key), trust, time)?;
    }
    Ok(VerifiedReply {
        signer: signer.public_key().fingerprint(),
        generation: local.generation,
        lease,
        frame: reply.plain.to_vec(),
    })
}
