//! The text form of proofs, receipts and keys: PEM around a version, a payload and a checksum.

use cll_pki::pem;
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
    pub(crate) const SERVER: Self = Self { label: "OSRTLP SERVER", what: "server's address" };
    pub(crate) const KEY: Self = Self { label: "OSRTLP TIME-LOCK KEY", what: "time-lock key" };

    pub(crate) fn seal(self, payload: &[u8]) -> String {
        let mut body = Zeroizing::new(Vec::with_capacity(payload.len() + 33));
        body.push(VERSION);
        body.extend(payload);
        let checksum = Digest::of(&body);
        body.extend(checksum.0);
        pem::encode(self.label, &body)
    }

    pub(crate) fn is_in(self, text: &str) -> bool {
        text.contains(&format!("-----BEGIN {}-----", self.label))
    }

    pub(crate) fn begins(self, text: &str) -> bool {
        text.trim_start().starts_with(&format!("-----BEGIN {}-----", self.label))
    }

    /// The payload of the first block of this kind.
    pub(crate) fn open(self, text: &str) -> Result<Zeroizing<Vec<u8>>> {
        Ok(self.open_all(text)?.swap_remove(0))
    }

    /// The payloads of all blocks of this kind: at least one. The blocks may be indented, and
    /// may have other text around them.
    pub(crate) fn open_all(self, text: &str) -> Result<Vec<Zeroizing<Vec<u8>>>> {
        if !self.is_in(text) {
            return Err(invalid(format!(
                "no {} is in it; check that it is the right file",
                self.what
            )));
        }
        // In an email, a block may begin in the middle of a line.
        let text = Zeroizing::new(text.replace("-----BEGIN ", "\n-----BEGIN "));
        let blocks = pem::decode(&text, self.label, self.what).map_err(|_| self.damaged())?;
        blocks.iter().map(|block| self.payload(block)).collect()
    }

    fn payload(self, body: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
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
