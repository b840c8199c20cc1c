use std::{sync::Arc, time::SystemTime};

use cll_pki::{Certificate, Role, TrustBundle};

use super::{Header, pile::Candidate, puzzle::NONCE_LEN};
use crate::{
    Error,
    terms::{self, KeyId},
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
        let id = terms::key_id(certificate.public_key());
        Self { id, certificate, trusted_until: time::since_epoch(trusted_until) }
    }
}

/// Public-key work on one certificate or header. It can run on any thread, whenever the caller's
/// budget allows.
#[derive(Debug)]
pub struct Check {
    pub(super) candidate: Candidate,
    pub(super) against: Against,
}

#[derive(Debug)]
pub(super) enum Against {
    Trust(Arc<TrustBundle>, SystemTime),
    Signer(Arc<Signer>),
}

/// The outcome of a [`Check`], for [`Verifier::handle_checked`](crate::Verifier::handle_checked).
#[derive(Debug)]
#[must_use]
pub struct Checked(pub(crate) Result<Proven, Error>);

#[derive(Debug)]
pub(crate) enum Proven {
    Certificate(Arc<Signer>),
    Header(Arc<Signer>, Candidate),
}

impl Check {
    /// Verifies one signature, or for a certificate one per link of its chain.
    pub fn run(self) -> Checked {
        Checked(self.prove())
    }

    fn prove(self) -> Result<Proven, Error> {
        let body = &self.candidate[ENVELOPE_LEN..];
        match self.against {
            Against::Trust(trust, now) => {
                let parsed = Certificate::from_der(&body[NONCE_LEN..]);
                let certificate = parsed.map_err(|_| Error::Forged)?;
                let trusted_until = trust.verify(&certificate, Role::Beacon, now)?;
                Ok(Proven::Certificate(Arc::new(Signer::new(certificate, trusted_until))))
            }
            Against::Signer(signer) => {
                let header = Header::parse(body).ok_or(Error::Forged)?;
                let signed = header.terms.to_be_signed(header.part_digests);
                if !signer.certificate.public_key().verifies(&signed, header.signature) {
                    return Err(Error::Forged);
                }
                Ok(Proven::Header(signer, self.candidate))
            }
        }
    }
}
