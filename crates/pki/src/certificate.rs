use std::{
    net::IpAddr,
    path::Path,
    time::{Duration, SystemTime},
};

use rustls_pki_types::CertificateDer;
use x509_cert::{
    der::{Decode, oid::db::rfc4519},
    name::Name,
};

use crate::{
    Error, FileError, Group, Mac, Pool, PublicKey, Role, Template, VerifyError,
    authority::BACKDATE, extensions, files, pem, signed::Signed, template,
};

/// The largest certificate that is parsed.
const MAX_LEN: usize = 8192;

/// A parsed certificate. What it says counts only once a [`TrustBundle`](crate::TrustBundle)
/// has verified it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificate {
    der: CertificateDer<'static>,
    subject: Template,
    key: PublicKey,
    issuer: String,
    serial: Vec<u8>,
    not_before: SystemTime,
    not_after: SystemTime,
    is_authority: bool,
    is_self_issued: bool,
}

impl Certificate {
    /// Parses up to 8 KiB of DER.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        if der.len() > MAX_LEN {
            return Err(Error::Malformed(format!("it is larger than {MAX_LEN} bytes")));
        }
        let tbs = x509_cert::Certificate::from_der(der).map_err(Error::malformed)?.tbs_certificate;
        let is_authority = extensions::is_authority(&tbs).map_err(Error::malformed)?;
        let name = if is_authority { ca_name(&tbs.subject) } else { common_name(&tbs.subject)? };
        let subject = extensions::read_template(name, &tbs)?;
        let key = PublicKey::from_info(&tbs.subject_public_key_info)?;
        subject.check(&key)?;
        if !is_authority {
            key.check_for_leaf()?;
        }
        Ok(Self {
            der: der.to_vec().into(),
            subject,
            key,
            issuer: ca_name(&tbs.issuer),
            serial: tbs.serial_number.as_bytes().to_vec(),
            not_before: tbs.validity.not_before.to_system_time(),
            not_after: tbs.validity.not_after.to_system_time(),
            is_authority,
            is_self_issued: tbs.subject == tbs.issuer,
        })
    }

    /// Parses every `CERTIFICATE` block of `text`. There is at least one.
    pub fn all_from_pem(text: &str) -> Result<Vec<Self>, Error> {
        let blocks = pem::decode(text, "CERTIFICATE", "certificate")?;
        blocks.iter().map(|der| Self::from_der(der)).collect()
    }

    /// Reads every certificate of a PEM file. There is at least one.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, FileError> {
        files::load(path, Self::all_from_pem)
    }

    /// Reads the first certificate of a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        Ok(Self::load_all(path)?.swap_remove(0))
    }

    /// The certificate as a `CERTIFICATE` block.
    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", &self.der)
    }

    /// The certificate as DER.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// The subject's name, which has no control characters.
    pub fn name(&self) -> &str {
        &self.subject.name
    }

    /// The subject's MAC. Every host has one.
    pub fn mac(&self) -> Option<Mac> {
        self.subject.mac
    }

    /// The subject's IP addresses.
    pub fn addresses(&self) -> &[IpAddr] {
        &self.subject.addresses
    }

    /// The roles granted, of those that this version knows.
    pub fn roles(&self) -> &[Role] {
        &self.subject.roles
    }

    /// The groups that the host is in, in the order of their names.
    pub fn groups(&self) -> &[Group] {
        &self.subject.groups
    }

    /// All that it says about its subject, for a renewal.
    pub fn template(&self) -> &Template {
        &self.subject
    }

    /// The terms of an assignment.
    pub fn terms(&self) -> Option<&[u8]> {
        self.subject.terms.as_deref()
    }

    /// The addresses that a DHCP server may lease.
    pub fn pool(&self) -> Option<Pool> {
        self.subject.pool
    }

    /// The subject's key.
    pub fn public_key(&self) -> &PublicKey {
        &self.key
    }

    /// The issuer's name.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// The serial number, big-endian.
    pub fn serial(&self) -> &[u8] {
        &self.serial
    }

    /// The first moment of validity.
    pub fn not_before(&self) -> SystemTime {
        self.not_before
    }

    /// The last moment of validity.
    pub fn not_after(&self) -> SystemTime {
        self.not_after
    }

    /// Whether the subject may issue certificates.
    pub fn is_authority(&self) -> bool {
        self.is_authority
    }

    /// Whether this is a CA that names itself as its issuer.
    pub fn is_root(&self) -> bool {
        self.is_authority && self.is_self_issued
    }

    pub(crate) fn typed_der(&self) -> &CertificateDer<'static> {
        &self.der
    }
}

/// For CLL's issuer and daemon. No part of the API.
#[doc(hidden)]
impl Certificate {
    /// The time from its issue to its end. The issue is ten minutes after the backdated start.
    pub fn lifetime(&self) -> Duration {
        self.not_after.duration_since(self.not_before + BACKDATE).unwrap_or_default()
    }

    /// When to renew it: at a point in the middle third of its lifetime. The point follows from a
    /// hash, so hosts that joined together renew apart, and a restart does not move it.
    pub fn renewal_time(&self) -> SystemTime {
        let hash = ring::digest::digest(&ring::digest::SHA256, self.der());
        let share = f64::from(u16::from_be_bytes([hash.as_ref()[0], hash.as_ref()[1]])) / 65_536.0;
        self.not_after - self.lifetime().mul_f64((1.0 + share) / 3.0)
    }

    /// From when a renewal is overdue: with a quarter of its lifetime left.
    pub fn overdue_time(&self) -> SystemTime {
        self.not_after - self.lifetime() / 4
    }

    /// Whether `ca` signed it. This alone does not make it trusted.
    pub fn is_signed_by(&self, ca: &Self) -> bool {
        self.issuer == ca.name()
            && Signed::from_der(&self.der).is_ok_and(|signed| signed.is_by(&ca.key))
    }

    /// Checks only its dates.
    pub fn check_validity(&self, now: SystemTime) -> Result<(), VerifyError> {
        let Self { not_before, not_after, .. } = *self;
        let name = || self.name().to_owned();
        if now < not_before {
            Err(VerifyError::NotYetValid { name: name(), not_before, not_after, now })
        } else if now > not_after {
            Err(VerifyError::Expired { name: name(), not_before, not_after, now })
        } else {
            Ok(())
        }
    }
}

fn common_name(name: &Name) -> Result<String, Error> {
    let mut attributes = name.0.iter().flat_map(|part| part.0.iter());
    let attribute = attributes.find(|attribute| attribute.oid == rfc4519::CN);
    let text = attribute.and_then(|attribute| str::from_utf8(attribute.value.value()).ok());
    let text = text.ok_or_else(|| Error::malformed("its subject has no common name"))?;
    template::check_name(text)?;
    Ok(text.to_owned())
}

/// A CA needs no common name. Without a usable one, it goes by the text of all its attributes.
pub(crate) fn ca_name(name: &Name) -> String {
    common_name(name).unwrap_or_else(|_| {
        let attributes = name.0.iter().flat_map(|part| part.0.iter());
        let values: Vec<_> =
            attributes.map(|it| String::from_utf8_lossy(it.value.value())).collect();
        let text = values.join(", ").replace(template::is_unprintable, "");
        let text: String = text.trim().chars().take(template::MAX_NAME_LEN).collect();
        if text.is_empty() { "unnamed CA".to_owned() } else { text }
    })
}
