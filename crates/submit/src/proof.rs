//! The `.osr` file: what was solved for, the work so far, and where to resume it.

use std::path::Path;

use cll_puzzles::timelock::{self, Chain};
use serde::{Deserialize, Serialize};

use crate::{
    Name, Puzzle,
    disk::{self, Digest},
    envelope::Envelope,
    error::{Error, Result, invalid},
    name,
};

pub(crate) const SUFFIX: &str = ".osr";

/// More bytes than the longest chain of the widest keys needs.
pub(crate) const MAX_LEN: usize = 1 << 20;
const MAX_HEADER_LEN: usize = 4096;

/// A parsed proof. Its fields are only claims until [`Course`](crate::Course) has checked them.
#[derive(Debug, Clone)]
pub(crate) struct Proof {
    pub(crate) claim: Claim,
    pub(crate) work: Work,
    pub(crate) resume: Option<Resume>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) assignment: Name,
    pub(crate) puzzle: Digest,
    pub(crate) author: Name,
    /// Only a label: a document may be renamed on its way.
    pub(crate) file: String,
    pub(crate) sha256: Digest,
}

#[derive(Debug, Clone)]
pub(crate) enum Work {
    OpenEnded(timelock::Proof),
    Chain(Chain),
}

/// The solver's state, which a verifier ignores.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Resume {
    /// The index of the key being solved, from the shortest.
    pub(crate) key: usize,
    #[serde(with = "hex")]
    pub(crate) checkpoint: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    claim: Claim,
    chain: bool,
    resume: Option<Resume>,
}

impl Claim {
    pub(crate) fn check_puzzle(&self, puzzle: &Puzzle) -> Result {
        if self.puzzle != puzzle.id() || self.assignment != puzzle.name {
            return Err(invalid(format!(
                "the proof is for another assignment: \"{}\" with puzzle {:.12}, not \"{}\" with \
                 puzzle {:.12}",
                self.assignment,
                self.puzzle,
                puzzle.name,
                puzzle.id()
            )));
        }
        Ok(())
    }

    /// Case, accents and the order of the words may differ.
    pub(crate) fn check_author(&self, author: &Name) -> Result {
        if !name::is_same_name(self.author.as_str(), author.as_str()) {
            return Err(invalid(format!(
                "the proof is for another author: \"{}\", not \"{author}\"",
                self.author
            )));
        }
        Ok(())
    }

    pub(crate) fn check_document(&self, sha256: Digest) -> Result {
        if self.sha256 != sha256 {
            return Err(invalid(format!(
                "the document is not the one that the proof was made for (SHA-256 {sha256:.12}, \
                 not {:.12}); hand in the frozen copy",
                self.sha256
            )));
        }
        Ok(())
    }
}

impl Proof {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        disk::load(path, Self::from_text)
    }

    pub(crate) fn to_text(&self) -> String {
        let (chain, work) = match &self.work {
            Work::OpenEnded(proof) => (false, proof.to_bytes()),
            Work::Chain(chain) => (true, chain.to_bytes()),
        };
        let header = Header { claim: self.claim.clone(), chain, resume: self.resume.clone() };
        let header = serde_json::to_vec(&header).expect("its keys are strings");
        Envelope::PROOF.seal(&[header, vec![b'\n'], work].concat())
    }

    pub(crate) fn from_text(text: &str) -> Result<Self> {
        let payload = Envelope::PROOF.open(text)?;
        let split = || {
            let end = payload.iter().take(MAX_HEADER_LEN).position(|&byte| byte == b'\n')?;
            Some((serde_json::from_slice(&payload[..end]).ok()?, &payload[end + 1..]))
        };
        let (Header { mut claim, chain, resume }, work) =
            split().ok_or_else(|| Envelope::PROOF.damaged())?;
        claim.file = name::file_name(&claim.file);
        let work = match chain {
            true => Work::Chain(Chain::from_bytes(work)?),
            false => Work::OpenEnded(timelock::Proof::from_bytes(work)?),
        };
        Ok(Self { claim, work, resume })
    }
}

/// Words the time-lock's reason for refusing a proof.
pub(crate) fn refusal(error: cll_puzzles::Error) -> Error {
    match error {
        cll_puzzles::Error::WrongSolution => invalid(
            "the work in the proof does not fit its assignment, author, document and count: one \
             of them was changed",
        ),
        other => invalid(format!("the proof is refused: {other}")),
    }
}
