//! Files that students hand in by mistake, in place of their work.

use std::{io::Read, path::Path};

use crate::{
    Puzzle, disk,
    envelope::Envelope,
    error::{InFile, Result},
    proof, web,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WrongFile {
    Empty = 1,
    Proof = 2,
    Receipt = 3,
    Puzzle = 4,
}

impl WrongFile {
    pub(crate) fn of_file(path: &Path) -> Result<Option<Self>> {
        let read = |limit: usize| {
            let mut bytes = Vec::new();
            disk::open(path)?.take(limit as u64).read_to_end(&mut bytes).in_file(path)?;
            Result::<Vec<u8>>::Ok(bytes)
        };
        // Our files are PEM, so the start of a real document is enough to rule them out.
        let start = read(64)?;
        let is_pem = web::file_text(&start).trim_start().starts_with("-----BEGIN");
        Ok(Self::of(&if is_pem { read(proof::MAX_LEN)? } else { start }))
    }

    /// Judges by the first mebibyte of a file.
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        let text = web::file_text(start);
        if start.is_empty() {
            Some(Self::Empty)
        } else if Envelope::PROOF.begins(&text) {
            Some(Self::Proof)
        } else if Envelope::RECEIPT.begins(&text) {
            Some(Self::Receipt)
        } else {
            let is_pem = text.trim_start().starts_with("-----BEGIN CERTIFICATE");
            (is_pem && Puzzle::from_pem(&text).is_ok()).then_some(Self::Puzzle)
        }
    }

    /// The inverse of `as i64`, by which the store keeps it.
    pub(crate) fn from_code(code: i64) -> Option<Self> {
        let all = [Self::Empty, Self::Proof, Self::Receipt, Self::Puzzle];
        all.into_iter().find(|kind| *kind as i64 == code)
    }

    pub(crate) fn warning(self) -> &'static str {
        match self {
            Self::Empty => "the file is empty",
            Self::Proof => "the file is a proof, not a document",
            Self::Receipt => "the file is a receipt, not a document",
            Self::Puzzle => "the file is the assignment's puzzle, not a document",
        }
    }
}
