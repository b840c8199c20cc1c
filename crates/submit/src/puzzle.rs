//! The one public file of an assignment.

use std::path::Path;

use cll_pki::{Certificate, PrivateKey, Role, TrustBundle};
use cll_puzzles::Binding;

use crate::{
    Destination, Name, Time,
    disk::{self, Digest},
    envelope::Envelope,
    error::{InFile, Result, invalid},
    terms::{Rules, Terms},
};

const SERVER_LABEL: &[u8] = b"osrtlp server 1\0";

/// An assignment's certificate, followed by those of the CAs that signed it.
///
/// Its key signs receipts, and its terms hold the deadline, the rate and the time-lock keys.
#[derive(Debug, Clone)]
pub struct Puzzle {
    pub(crate) certificate: Certificate,
    pub(crate) authorities: Vec<Certificate>,
    pub(crate) name: Name,
    pub(crate) terms: Terms,
    server: Option<SignedAddress>,
}

/// The server's address, in a PEM block of its own that the first release skips.
#[derive(Debug, Clone)]
struct SignedAddress {
    url: String,
    signature: Vec<u8>,
}

impl Puzzle {
    /// Reads a PEM file, and checks that one of the CAs in the file `trust` vouches for it now.
    ///
    /// Without `trust` it is checked against the CA that it brings along, which shows that it is
    /// intact but not who made it.
    pub fn load(path: &Path, trust: Option<&Path>) -> Result<Self> {
        let puzzle = disk::load(path, Self::from_pem)?;
        if let Some(trust) = trust {
            puzzle.check_trust(trust, Time::now()).in_file(path)?;
        }
        Ok(puzzle)
    }

    pub(crate) fn from_pem(text: &str) -> Result<Self> {
        let (authorities, leaves): (Vec<_>, Vec<_>) =
            Certificate::all_from_pem(text)?.into_iter().partition(Certificate::is_authority);
        let found =
            leaves.into_iter().find_map(|leaf| Some((Terms::from_der(leaf.terms()?), leaf)));
        let (terms, certificate) = found
            .ok_or_else(|| invalid("not a puzzle certificate; use the assignment's puzzle.pem"))?;
        let terms = terms?;
        let bundle = TrustBundle::new(authorities.clone())?;
        bundle.verify(&certificate, Role::Submission, terms.issued.system()).map_err(|cause| {
            invalid(format!("the puzzle was altered; download it again ({cause})"))
        })?;
        let name = certificate.name().parse()?;
        let mut puzzle = Self { name, certificate, authorities, terms, server: None };
        if Envelope::SERVER.is_in(text) {
            puzzle.server = Some(puzzle.verify_address(&Envelope::SERVER.open(text)?)?);
        }
        Ok(puzzle)
    }

    /// The address to upload to, if the instructor has signed one into the file.
    pub fn server(&self) -> Option<&str> {
        self.server.as_ref().map(|server| server.url.as_str())
    }

    pub(crate) fn with_server(mut self, url: &str, receipt_key: &PrivateKey) -> Result<Self> {
        let url = Destination::new(url, None)?.address().to_owned();
        let signature = receipt_key.sign(&self.address_statement(url.as_bytes()))?;
        self.server = Some(SignedAddress { url, signature });
        Ok(self)
    }

    fn address_statement(&self, url: &[u8]) -> Vec<u8> {
        [SERVER_LABEL, &self.id().0, url].concat()
    }

    fn verify_address(&self, payload: &[u8]) -> Result<SignedAddress> {
        let altered =
            || invalid("the server's address in the puzzle was altered; download it again");
        let (url, signature) = payload.split_last_chunk::<64>().ok_or_else(altered)?;
        if !self.certificate.public_key().verifies(&self.address_statement(url), signature) {
            return Err(altered());
        }
        let url = str::from_utf8(url).map_err(|_| altered())?;
        let url = Destination::new(url, None)?.address().to_owned();
        Ok(SignedAddress { url, signature: signature.to_vec() })
    }

    /// A clock that is behind the day of issue does not count against the puzzle.
    pub(crate) fn check_trust(&self, trust: &Path, at: Time) -> Result {
        let trusted = Certificate::load_all(trust)?;
        // The puzzle may supply intermediate CAs, but never a root.
        let intermediates = self.authorities.iter().filter(|ca| ca.name() != ca.issuer());
        TrustBundle::new(trusted.into_iter().chain(intermediates.cloned()))
            .in_file(trust)?
            .verify(&self.certificate, Role::Submission, at.max(self.terms.issued).system())
            .map(drop)
            .map_err(|cause| invalid(format!("{} does not vouch for it: {cause}", trust.display())))
    }

    pub(crate) fn to_pem(&self) -> String {
        let seal = |it: &SignedAddress| {
            Envelope::SERVER.seal(&[it.url.as_bytes(), &it.signature].concat())
        };
        self.certificates_pem() + &self.server.as_ref().map(seal).unwrap_or_default()
    }

    pub(crate) fn certificates_pem(&self) -> String {
        [&self.certificate].into_iter().chain(&self.authorities).map(Certificate::to_pem).collect()
    }

    pub(crate) fn id(&self) -> Digest {
        Digest::of(self.certificate.der())
    }

    pub(crate) fn rules(&self) -> Rules {
        self.terms.rules
    }

    /// The input of the squaring. The time-lock adds its key, and hashes to the full domain.
    pub(crate) fn binding(&self, author: &Name, document: Digest) -> Binding {
        Binding::new(&[b"osrtlp proof 1", &self.id().0, author.as_str().as_bytes(), &document.0])
    }
}
