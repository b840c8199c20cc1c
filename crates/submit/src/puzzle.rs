//! The one public file of an assignment.

use std::path::Path;

use cll_pki::{Certificate, Role, TrustBundle};
use cll_puzzles::Binding;

use crate::{
    Name, Time,
    disk::{self, Digest},
    error::{InFile, Result, invalid},
    terms::{Rules, Terms},
};

/// An assignment's certificate, followed by those of the CAs that signed it.
///
/// Its key signs receipts, and its terms hold the deadline, the rate and the time-lock keys.
#[derive(Debug, Clone)]
pub struct Puzzle {
    pub(crate) certificate: Certificate,
    pub(crate) authorities: Vec<Certificate>,
    pub(crate) name: Name,
    pub(crate) terms: Terms,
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
        Ok(Self { name: certificate.name().parse()?, certificate, authorities, terms })
    }

    /// A clock that is behind the day of issue does not count against the puzzle.
    pub(crate) fn check_trust(&self, trust: &Path, at: Time) -> Result {
        let trusted = Certificate::load_all(trust)?;
        // Only what the bundle will not take for a root may come from the puzzle itself.
        let intermediates = self.authorities.iter().filter(|ca| ca.name() != ca.issuer());
        TrustBundle::new(trusted.into_iter().chain(intermediates.cloned()))
            .in_file(trust)?
            .verify(&self.certificate, Role::Submission, at.max(self.terms.issued).system())
            .map(drop)
            .map_err(|cause| invalid(format!("{} does not vouch for it: {cause}", trust.display())))
    }

    pub(crate) fn to_pem(&self) -> String {
        [&self.certificate].into_iter().chain(&self.authorities).map(Certificate::to_pem).collect()
    }

    pub(crate) fn id(&self) -> Digest {
        Digest::of(self.certificate.der())
    }

    pub(crate) fn rules(&self) -> Rules {
        self.terms.rules
    }

    /// What the squaring starts from. The time-lock adds its key, and hashes to the full domain.
    pub(crate) fn binding(&self, author: &Name, document: Digest) -> Binding {
        Binding::new(&[b"osrtlp proof 1", &self.id().0, author.as_str().as_bytes(), &document.0])
    }
}
