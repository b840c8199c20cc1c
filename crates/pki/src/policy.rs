//! The site policy: settings and CAs for every host of one LAN, under one signature.

use std::{path::Path, sync::Arc};

use der::{Decode, Encode, Sequence, asn1::OctetString};

use crate::{
    Certificate, Error, FileError, PolicyError, PrivateKey, RevocationList, Role, files, pem,
};

const LABEL: &str = "CLL SITE POLICY";
const VERSION: u8 = 1;
const SIGNATURE_LABEL: &[u8] = b"CLL site policy\0";

#[derive(Sequence)]
struct Envelope {
    contents: Contents,
    signature: OctetString,
}

#[derive(Debug, PartialEq, Eq, Sequence)]
struct Contents {
    version: u8,
    root: OctetString,
    lan: String,
    number: u64,
    /// The certificate of the policy key. It is empty if the root has signed.
    signer: OctetString,
    authorities: Vec<OctetString>,
    settings: String,
}

impl Contents {
    fn signed_bytes(&self) -> der::Result<Vec<u8>> {
        Ok([SIGNATURE_LABEL, &self.to_der()?].concat())
    }
}

/// What a new [`SitePolicy`] is to say.
#[derive(Debug, Clone, Copy)]
pub struct PolicyDraft<'a> {
    /// The root whose hosts are to follow it.
    pub root: &'a Certificate,
    /// The LAN that it is for.
    pub lan: &'a str,
    /// Hosts take a policy only in place of one with a lower number.
    pub number: u64,
    /// The CAs that hosts are to trust beside their own bundle.
    pub authorities: &'a [Certificate],
    /// The settings. This crate does not interpret them.
    pub settings: &'a str,
}

/// A parsed site policy. What it says counts only after [`verify`](Self::verify).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SitePolicy(Arc<Parsed>);

#[derive(Debug, PartialEq, Eq)]
struct Parsed {
    der: Vec<u8>,
    contents: Contents,
    signature: Vec<u8>,
    signer: Option<Certificate>,
    authorities: Vec<Certificate>,
}

impl SitePolicy {
    /// The most bytes of DER.
    const MAX_LEN: usize = 640 << 10;

    /// Signs `draft` with the root's own `key`, or with a key that the root certified as `signer`.
    #[doc(hidden)] // no part of the API
    pub fn sign(
        draft: PolicyDraft<'_>,
        key: &PrivateKey,
        signer: Option<&Certificate>,
    ) -> Result<Self, Error> {
        let octets = |bytes: &[u8]| OctetString::new(bytes).map_err(malformed);
        let contents = Contents {
            version: VERSION,
            root: octets(&draft.root.public_key().fingerprint())?,
            lan: draft.lan.to_owned(),
            number: draft.number,
            signer: octets(signer.map_or(&[], Certificate::der))?,
            authorities: draft
                .authorities
                .iter()
                .map(|ca| octets(ca.der()))
                .collect::<Result<_, _>>()?,
            settings: draft.settings.to_owned(),
        };
        let signature = octets(&key.sign(&contents.signed_bytes().map_err(malformed)?)?)?;
        Self::from_der(&Envelope { contents, signature }.to_der().map_err(malformed)?)
    }

    /// Parses up to 640 KiB.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        if der.len() > Self::MAX_LEN {
            return Err(malformed(format!("it is larger than {} bytes", Self::MAX_LEN)));
        }
        let Envelope { contents, signature } = Envelope::from_der(der).map_err(malformed)?;
        if contents.version != VERSION {
            return Err(malformed(format!("it has format version {}", contents.version)));
        }
        let parse = |der: &OctetString| Certificate::from_der(der.as_bytes());
        let signer = (!contents.signer.is_empty()).then(|| parse(&contents.signer)).transpose()?;
        let authorities: Vec<_> =
            contents.authorities.iter().map(parse).collect::<Result<_, _>>()?;
        if let Some(leaf) = authorities.iter().find(|ca| !ca.is_authority()) {
            return Err(Error::NotAuthority(leaf.name().to_owned()));
        }
        let (der, signature) = (der.to_vec(), signature.into_bytes());
        Ok(Self(Arc::new(Parsed { der, contents, signature, signer, authorities })))
    }

    /// Parses the first `CLL SITE POLICY` block of `text`.
    pub fn from_pem(text: &str) -> Result<Self, Error> {
        Self::from_der(&pem::decode(text, LABEL, "site policy")?[0])
    }

    /// Reads a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        files::load(path, Self::from_pem)
    }

    /// The policy as DER.
    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    /// The policy as a `CLL SITE POLICY` block.
    pub fn to_pem(&self) -> String {
        pem::encode(LABEL, self.der())
    }

    /// A later policy has a higher number.
    pub fn number(&self) -> u64 {
        self.0.contents.number
    }

    /// The LAN that it is for.
    pub fn lan(&self) -> &str {
        &self.0.contents.lan
    }

    /// The settings, as they were signed.
    pub fn settings(&self) -> &str {
        &self.0.contents.settings
    }

    /// The CAs that it adds. Only the root's own signature adds a root: a policy key that could
    /// add one would be as powerful as the root.
    pub fn authorities(&self) -> impl Iterator<Item = &Certificate> {
        self.0.authorities.iter().filter(|ca| self.0.signer.is_none() || !ca.is_root())
    }

    /// Whether it claims to be for the hosts under `root`.
    #[doc(hidden)] // no part of the API
    pub fn names_as_root(&self, root: &Certificate) -> bool {
        root.is_root() && self.0.contents.root.as_bytes() == root.public_key().fingerprint()
    }

    /// Checks that `root` signed it, or a key to which `root` itself gave [`Role::Policy`].
    ///
    /// No date counts, so that a wrong clock cannot undo a policy.
    pub fn verify(&self, root: &Certificate) -> Result<(), PolicyError> {
        if !self.names_as_root(root) {
            return Err(PolicyError::OtherRoot(root.name().to_owned()));
        }
        let may_sign = |signer: &Certificate| {
            signer.roles().contains(&Role::Policy) && signer.is_signed_by(root)
        };
        if !self.0.signer.iter().all(may_sign) {
            return Err(PolicyError::NoRole);
        }
        let key = self.0.signer.as_ref().unwrap_or(root).public_key();
        let signed = self.0.contents.signed_bytes();
        let is_valid = signed.is_ok_and(|signed| key.verifies(&signed, &self.0.signature));
        is_valid.then_some(()).ok_or(PolicyError::BadSignature)
    }

    /// Whether its root has revoked the policy key that signed it. `lists` must be verified.
    pub fn is_revoked_by(&self, lists: &[RevocationList]) -> bool {
        let root = self.0.contents.root.as_bytes();
        self.0.signer.as_ref().is_some_and(|signer| {
            let mut own = lists.iter().filter(|list| root.starts_with(&list.issuer_id()));
            own.any(|list| list.revokes(&signer.public_key().fingerprint()))
        })
    }
}

fn malformed(cause: impl ToString) -> Error {
    Error::MalformedPolicy(cause.to_string())
}
