//! The text form of proofs, receipts and keys: PEM around a version, a payload and a checksum.

use pem::{EncodeConfig, LineEnding, Pem};
use zeroize::Zeroizing;

use crate::{
    disk::Digest,
    error::{Error, Result, invalid},
};

const VERSION: u8 = 1;

/// One kind of file.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    label: &'static str,
    what: &'static str,
}

impl Envelope {
    pub(crate) const PROOF: Self = Self { label: "OSRTLP PROOF", what: "proof" };
    pub(crate) const RECEIPT: Self = Self { label: "OSRTLP RECEIPT", what: "receipt" };
    pub(crate) const KEY: Self = Self { label: "OSRTLP TIME-LOCK KEY", what: "time-lock key" };

    pub(crate) fn seal(self, payload: &[u8]) -> String {
        let mut body = Vec::with_capacity(payload.len() + 33);
        body.push(VERSION);
        body.extend(payload);
        body.extend(Digest::of(&body).0);
        let block = Pem::new(self.label, body);
        let text = pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF));
        drop(Zeroizing::new(block.into_contents()));
        text
    }

    pub(crate) fn is_in(self, text: &str) -> bool {
        text.contains(&format!("-----BEGIN {}-----", self.label))
    }

    /// The payload of the first block of this kind.
    pub(crate) fn open(self, text: &str) -> Result<Zeroizing<Vec<u8>>> {
        Ok(self.open_all(text)?.swap_remove(0))
    }

    /// Never empty. The blocks may be indented, and have other text around them.
    pub(crate) fn open_all(self, text: &str) -> Result<Vec<Zeroizing<Vec<u8>>>> {
        if !self.is_in(text) {
            return Err(invalid(format!(
                "no {} is in it; check that it is the right file",
                self.what
            )));
        }
        let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
        let clean = Zeroizing::new(lines.collect::<Vec<_>>().join("\n"));
        let blocks = pem::parse_many(clean.as_bytes()).map_err(|_| self.damaged())?;
        let ours = blocks.into_iter().filter(|block| block.tag() == self.label);
        let payloads = ours.map(|block| self.unwrap(&Zeroizing::new(block.into_contents())));
        Some(payloads.collect::<Result<Vec<_>>>()?)
            .filter(|found| !found.is_empty())
            .ok_or_else(|| self.damaged())
    }

    fn unwrap(self, body: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let intact = body.split_last_chunk().filter(|(rest, sum)| Digest::of(rest).0 == **sum);
        match intact {
            Some(([VERSION, payload @ ..], _)) => Ok(Zeroizing::new(payload.to_vec())),
            Some(([version, ..], _)) => Err(invalid(format!(
                "the {} has format version {version}; use a newer osrtlp",
                self.what
            ))),
            _ => Err(self.damaged()),
        }
    }

    pub(crate) fn damaged(self) -> Error {
        invalid(format!("the {} is damaged or cut short; copy the file again", self.what))
    }
}
