//! The server's signed statement of which document it received, and when.

use std::path::Path;

use cll_pki::PrivateKey;
use serde::{Deserialize, Serialize};

use crate::{
    Puzzle, Report,
    disk::{self, Digest},
    envelope::Envelope,
    error::{InFile, Result, internal, invalid},
};

pub(crate) const SUFFIX: &str = ".receipt";
const LABEL: &[u8] = b"osrtlp receipt 1\0";

/// A verdict, signed by the key of the puzzle certificate that it carries.
#[derive(Debug, Clone)]
pub struct Receipt {
    report: Report,
    pub(crate) puzzle: Puzzle,
    pub(crate) text: String,
}

/// What a receipt is checked against.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Anchor<'a> {
    /// The assignment's `puzzle.pem`.
    Puzzle(&'a Path),
    /// The institution's CA certificates.
    Authority(&'a Path),
}

#[derive(Serialize, Deserialize)]
struct Statement {
    puzzle: Digest,
    report: Report,
}

impl Receipt {
    pub(crate) fn sign(report: Report, puzzle: &Puzzle, key: &PrivateKey) -> Result<Self> {
        let statement = Statement { puzzle: puzzle.id(), report };
        let json = serde_json::to_vec(&statement).map_err(internal)?;
        let signature = key.sign(&[LABEL, &json].concat())?;
        let text = Envelope::RECEIPT.seal(&[json, signature].concat()) + &puzzle.certificates_pem();
        Ok(Self { report: statement.report, puzzle: puzzle.clone(), text })
    }

    /// Reads a receipt and checks its signature, and that it is for `document` if one is given.
    ///
    /// Certificates are judged as of the day of issue, so a receipt outlives them.
    pub fn verify(path: &Path, anchor: Anchor<'_>, document: Option<&Path>) -> Result<Self> {
        let receipt = disk::load(path, Self::from_text)?;
        match anchor {
            Anchor::Puzzle(puzzle) => receipt.check_puzzle(&Puzzle::load(puzzle, None)?),
            Anchor::Authority(trust) => {
                receipt.puzzle.check_trust(trust, receipt.puzzle.terms.issued)
            }
        }
        .in_file(path)?;
        if let Some(document) = document
            && !receipt.is_for(Digest::of_file(document)?)
        {
            let cause = "not the document that the receipt is for; try the frozen copy";
            return Err(invalid(cause)).in_file(document);
        }
        Ok(receipt)
    }

    /// The verdict as it stood when the receipt was signed.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The name of the assignment.
    pub fn assignment(&self) -> &str {
        self.puzzle.name.as_str()
    }

    /// Checks the signature against the certificate in `text`, which anyone could have made.
    pub(crate) fn from_text(text: &str) -> Result<Self> {
        let payload = Envelope::RECEIPT.open(text)?;
        let puzzle = Puzzle::from_pem(text)?;
        let forged = || invalid("the receipt's signature is wrong: it was altered or forged");
        let (json, signature) = payload.split_last_chunk::<64>().ok_or_else(forged)?;
        if !puzzle.certificate.public_key().verifies(&[LABEL, json].concat(), signature) {
            return Err(forged());
        }
        match serde_json::from_slice::<Statement>(json) {
            Ok(statement) if statement.puzzle == puzzle.id() => {
                Ok(Self { report: statement.report, puzzle, text: text.to_owned() })
            }
            _ => Err(forged()),
        }
    }

    pub(crate) fn check_puzzle(&self, puzzle: &Puzzle) -> Result {
        if self.puzzle.id() != puzzle.id() {
            return Err(invalid(format!(
                "the receipt is not from the puzzle of \"{}\"",
                puzzle.name
            )));
        }
        Ok(())
    }

    pub(crate) fn is_for(&self, document: Digest) -> bool {
        self.report.sha256 == Some(document.to_string())
    }
}
