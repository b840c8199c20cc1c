use std::{sync::Arc, time::SystemTime};

use cll_pki::{Certificate, Role, TrustBundle};

use super::{Header, candidates::Candidate, puzzle::NONCE_LEN};
use crate::{
    Error,
    metadata::{self, KeyId},
    time::{self, Millis},
    wire::ENVELOPE_LEN,
};

/// A verified certificate of a beacon server.
#[derive(Debug)]
pub(crate) struct Signer {
    pub(super) id: KeyId,
    pub(super) certificate: Certificate,
    pub(super) trusted_until: Millis,
}

impl Signer {
    pub(crate) fn new(certificate: Certificate, trusted_until: SystemTime) -> Self {
        let id = metadata::key_id(certificate.public_key());
        Self { id, certificate, trusted_until: time::since_epoch(trusted_until) }
    }
}

/// Public-key work on one certificate or header. It can run on any thread, whenever the caller's
/// budget allows.
#[derive(Debug)]
pub struct Check {
    pub(super) candidate: Candidate,
    pub(super) verify_with: VerifyWith,
}

#[derive(Debug)]
pub(super) enum VerifyWith {
    Trust(Arc<TrustBundle>, SystemTime),
    Signer(Arc<Signer>),
}

/// The outcome of a [`Check`], for [`Verifier::handle_checked`](crate::Verifier::handle_checked).
#[derive(Debug)]
#[must_use]
pub struct Checked(pub(crate) Result<Verified, Error>);

#[derive(Debug)]
pub(crate) enum Verified {
    Certificate(Arc<Signer>),
    Header(Arc<Signer>, Candidate),
}

impl Check {
    /// Verifies one signature, or for a certificate one per link of its chain.
    pub fn run(self) -> Checked {
        Checked(self.verify())
    }

    fn verify(self) -> Result<Verified, Error> {
        let body = &self.candidate[ENVELOPE_LEN..];
        match self.verify_with {
            VerifyWith::Trust(trust, now) => {
                let parsed = Certificate::from_der(&body[NONCE_LEN..]);
                let certificate = parsed.map_err(|_| Error::Forged)?;
                let trusted_until = trust.verify(&certificate, Role::Beacon, now)?;
                Ok(Verified::Certificate(Arc::new(Signer::new(certificate, trusted_until))))
            }
            VerifyWith::Signer(signer) => {
                let header = Header::parse(body).ok_or(Error::Forged)?;
                let signed = header.metadata.to_be_signed(header.part_digests);
                if !signer.certificate.public_key().verifies(&signed, header.signature) {
                    return Err(Error::Forged);
                }
                Ok(Verified::Header(signer, self.candidate))
            }
        }
    }
}
