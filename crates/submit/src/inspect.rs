//! Says what one of our files is, and never prints a secret.

use std::{fmt, path::Path};

use cll_pki::{Certificate, PrivateKey};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{
    Puzzle, Receipt, disk,
    envelope::Envelope,
    error::{Result, invalid},
    name::printable,
    proof::{Proof, Work},
    terms::Keys,
    time::{Time, span},
};

/// Named facts. They display as two columns, and serialise as an object.
#[derive(Debug, Clone)]
pub struct Description(Vec<(&'static str, Value)>);

/// Describes a puzzle, a proof, a receipt, a key, a token or a CA certificate.
pub fn inspect(path: &Path) -> Result<Description> {
    disk::load(path, |text| {
        let facts = if Envelope::PROOF.is_in(text) {
            proof(&Proof::from_text(text)?)
        } else if Envelope::RECEIPT.is_in(text) {
            receipt(&Receipt::from_text(text)?)
        } else if Envelope::KEY.is_in(text) {
            let count = Envelope::KEY.open_all(text)?.len();
            let note = "it verifies proofs, and could forge them: keep it secret";
            vec![("kind", json!("time-lock key")), ("keys", json!(count)), ("note", json!(note))]
        } else if text.contains("PRIVATE KEY-----") {
            let fingerprint = hex::encode(PrivateKey::from_pem(text)?.public_key().fingerprint());
            let note = "it signs receipts or certificates: keep it secret";
            vec![("kind", json!("signing key")), ("key", json!(fingerprint)), ("note", json!(note))]
        } else if text.contains("CERTIFICATE-----") {
            match Certificate::all_from_pem(text)?.as_slice() {
                all @ [first, ..] if all.iter().all(Certificate::is_authority) => authority(first),
                _ => Puzzle::from_pem(text)?.describe().0,
            }
        } else if hex::decode(text.trim()).is_ok_and(|token| token.len() == 16) {
            vec![("kind", json!("token")), ("note", json!("it is a password: keep it secret"))]
        } else {
            return Err(invalid("not a puzzle, a proof, a receipt or a key; check the path"));
        };
        Ok(Description(facts))
    })
}

impl Puzzle {
    /// The puzzle's terms, its issuer and the server that it names.
    pub fn describe(&self) -> Description {
        let rules = self.rules();
        let scheme = match &self.terms.keys {
            Keys::OpenEnded(_) => "open-ended".to_owned(),
            Keys::Fixed(keys) => {
                let times = keys.iter().map(|key| span(rules.credit(key.squarings())));
                format!("chain of {}", times.collect::<Vec<_>>().join(", "))
            }
        };
        let mut facts = vec![
            ("kind", json!("puzzle")),
            ("assignment", json!(self.name)),
            ("deadline", json!(rules.deadline)),
            ("closes", json!(rules.closes())),
            ("rate", json!(rules.rate)),
            ("scheme", json!(scheme)),
            ("bits", json!(self.terms.keys.size() as u64)),
            ("issuer", json!(self.certificate.issuer())),
            ("puzzle", json!(self.id())),
        ];
        facts.extend(self.server().map(|url| ("server", json!(url))));
        Description(facts)
    }
}

fn proof(Proof { claim, work, .. }: &Proof) -> Vec<(&'static str, Value)> {
    vec![
        ("kind", json!("proof")),
        ("assignment", json!(claim.assignment)),
        ("author", json!(claim.author)),
        ("file", json!(claim.file)),
        ("sha256", json!(claim.sha256)),
        match work {
            Work::OpenEnded(work) => ("squarings", json!(work.squarings())),
            Work::Chain(chain) => ("links", json!(chain.links().len())),
        },
        ("puzzle", json!(claim.puzzle)),
        ("note", json!("these are claims; the institution checks them with `osrtlp verify`")),
    ]
}

fn receipt(receipt: &Receipt) -> Vec<(&'static str, Value)> {
    vec![
        ("kind", json!("receipt")),
        ("assignment", json!(receipt.assignment())),
        ("verdict", json!(receipt.report().to_string())),
        ("sha256", json!(receipt.report().sha256)),
        ("puzzle", json!(receipt.puzzle.id())),
        ("note", json!("`osrtlp receipt` checks who signed it")),
    ]
}

fn authority(certificate: &Certificate) -> Vec<(&'static str, Value)> {
    vec![
        ("kind", json!("CA certificate")),
        ("name", json!(certificate.name())),
        ("expires", json!(Time::from(certificate.not_after()))),
        ("key", json!(hex::encode(certificate.public_key().fingerprint()))),
    ]
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(label, value): &(&str, Value)| {
            format!("  {label:10}  {}", value.as_str().map_or_else(|| value.to_string(), printable))
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl Serialize for Description {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(label, value)| (label, value)))
    }
}
