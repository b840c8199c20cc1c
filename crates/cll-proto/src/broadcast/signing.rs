//! Signing a batch of broadcasts, and verifying a manifest. Both run in jobs.

use std::sync::Arc;

use cll_pki::Mac;

use crate::{
    DropReason,
    cipher::sha256,
    identity::{LocalIdentity, PeerIdentity, Refusal, ValidationTime, Verified},
    job_slot::JobGuard,
    wire::{
        Message,
        broadcast::{self, Credential, CredentialId, Manifest},
        extensions::Extensions,
    },
};

/// Our Credential message.
pub(super) fn credential(local: &LocalIdentity) -> Vec<u8> {
    let extensions = &Extensions { compression: false, ..local.extensions() }.emit();
    Credential { certificate: local.credentials.certificate.der(), extensions }.emit()
}

pub(super) fn credential_id(message: &[u8]) -> CredentialId {
    let hash = sha256(message);
    std::array::from_fn(|index| hash[index])
}

/// Plain frames that share one signature.
pub(crate) struct UnsignedBatch {
    pub(super) frames: Vec<Vec<u8>>,
    pub(super) timestamp: u64,
    pub(super) _guard: JobGuard,
}

pub(crate) struct SignedBatch {
    pub(super) credential: Vec<u8>,
    /// The manifest and then its parts. Empty if signing failed.
    pub(super) messages: Vec<Vec<u8>>,
    pub(super) plain: UnsignedBatch,
}

impl UnsignedBatch {
    pub(super) fn sign(self, local: &LocalIdentity) -> SignedBatch {
        let parts: Vec<_> = self.frames.iter().map(|frame| broadcast::part(frame)).collect();
        let hashes = &parts.iter().map(|part| sha256(part)).collect::<Vec<_>>();
        let (credential, timestamp) = (credential(local), self.timestamp);
        let manifest = Manifest { credential: credential_id(&credential), timestamp, hashes };
        let messages =
            match local.credentials.key.sign(&manifest.signed_bytes(local.credentials.mac)) {
                Ok(signature) => std::iter::once(manifest.emit(&signature)).chain(parts).collect(),
                Err(_) => Vec::new(),
            };
        SignedBatch { credential, messages, plain: self }
    }
}

/// Whose key a manifest's signature is checked with.
pub(super) enum Signer {
    Known(Arc<PeerIdentity>),
    /// A Credential message.
    Unverified(Vec<u8>),
}

pub(crate) struct ManifestCheck {
    /// Names the batch in the inbox.
    pub(super) number: u64,
    pub(super) source: Mac,
    pub(super) manifest: Vec<u8>,
    pub(super) signer: Signer,
}

pub(crate) struct VerifiedManifest {
    pub(super) sender: Verified,
    pub(super) credential: CredentialId,
    pub(super) timestamp: u64,
    /// The generation of the local identity whose trust bundle verified the sender.
    pub(super) generation: u32,
}

impl ManifestCheck {
    pub(super) fn run(
        &self,
        local: &LocalIdentity,
        time: ValidationTime,
    ) -> Result<VerifiedManifest, Refusal> {
        let refuse = |reason| Refusal::new(self.source, reason);
        let (manifest, signature) =
            Message::parse(&self.manifest).and_then(Manifest::parse).map_err(refuse)?;
        let signed = &manifest.signed_bytes(self.source);
        let sender = match &self.signer {
            Signer::Known(known) if known.certificate.public_key().verifies(signed, signature) => {
                Verified { identity: PeerIdentity::clone(known), lease_refusal: None }
            }
            Signer::Known(_) => return Err(refuse(DropReason::BadSignature)),
            Signer::Unverified(message) => {
                let Credential { certificate, extensions } =
                    Message::parse(message).and_then(Credential::parse).map_err(refuse)?;
                let credential = (certificate, Extensions::parse(extensions).map_err(refuse)?);
                let trust = &local.credentials.trust;
                PeerIdentity::verify(trust, time, self.source, credential, (signed, signature))?
            }
        };
        let Manifest { credential, timestamp, .. } = manifest;
        Ok(VerifiedManifest { sender, credential, timestamp, generation: local.generation })
    }
}
