use std::{
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use ring::digest;
use x509_cert::{
    TbsCertificate, Version,
    attr::AttributeTypeAndValue,
    der::{
        self, Any, Decode, Encode, Tag,
        asn1::{BitString, GeneralizedTime, UtcTime},
        oid::db::rfc4519,
    },
    ext::Extension,
    name::{Name, RdnSequence},
    serial_number::SerialNumber,
    time::{Time, Validity},
};

use crate::{
    Certificate, Error, FileError, MAX_CREDENTIAL_LEN, PrivateKey, PublicKey, Role, Template,
    extensions, template,
};

/// Validity starts this much early, so that a host whose clock lags accepts a new certificate.
pub(crate) const BACKDATE: Duration = Duration::from_secs(10 * 60);

/// A certificate authority: a CA certificate and its key.
#[derive(Debug)]
pub struct Authority {
    certificate: Certificate,
    key: PrivateKey,
}

impl Authority {
    /// Makes a self-signed root, valid from ten minutes before `now`.
    pub fn create(
        name: &str,
        key: PrivateKey,
        now: SystemTime,
        valid_for: Duration,
    ) -> Result<Self, Error> {
        template::check_name(name)?;
        let name = distinguished_name(name).map_err(Error::malformed)?;
        let unsigned = Unsigned {
            issuer: name.clone(),
            subject: name,
            validity: validity(now, valid_for)?,
            key: key.public_key(),
            extensions: extensions::for_authority(key.public_key(), None)
                .map_err(Error::malformed)?,
        };
        Ok(Self { certificate: unsigned.sign(&key)?, key })
    }

    /// Uses an existing root or intermediate.
    pub fn new(certificate: Certificate, key: PrivateKey) -> Result<Self, Error> {
        if !certificate.is_authority() {
            return Err(Error::NotAuthority(certificate.name().to_owned()));
        }
        if certificate.public_key() != key.public_key() {
            return Err(Error::KeyMismatch(certificate.name().to_owned()));
        }
        Ok(Self { certificate, key })
    }

    /// Reads a key, and finds its certificate in a file that may hold a whole bundle.
    pub fn load(certificates: &Path, key_file: &Path) -> Result<Self, FileError> {
        let mut bundle = Certificate::load_all(certificates)?;
        let key = PrivateKey::load(key_file)?;
        let own = bundle.iter().position(|candidate| candidate.public_key() == key.public_key());
        Self::new(bundle.swap_remove(own.unwrap_or(0)), key).map_err(|error| match error {
            Error::KeyMismatch(_) => error.in_file(key_file),
            _ => error.in_file(certificates),
        })
    }

    /// The CA's own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The CA's key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// Certifies `key`, from ten minutes before `now` until `valid_for` after it or the CA's own
    /// end, whichever comes first.
    pub fn issue(
        &self,
        template: &Template,
        key: &PublicKey,
        now: SystemTime,
        valid_for: Duration,
    ) -> Result<Certificate, Error> {
        template.check(key)?;
        key.check_for_leaf()?;
        let extensions = |own: &TbsCertificate| extensions::for_leaf(template, own);
        let certificate = self.certify(&template.name, key, now, valid_for, extensions)?;
        let len = certificate.der().len() + key.max_signature_len();
        if template.roles.contains(&Role::Host) && len > MAX_CREDENTIAL_LEN {
            return Err(Error::TooLarge(len));
        }
        Ok(certificate)
    }

    /// Certifies `key` as an intermediate CA, which may certify hosts but no further CA. Its dates
    /// are those that [`issue`](Self::issue) gives.
    pub fn issue_intermediate(
        &self,
        name: &str,
        key: &PublicKey,
        now: SystemTime,
        valid_for: Duration,
    ) -> Result<Certificate, Error> {
        template::check_name(name)?;
        // With its issuer's name it would pass for a root, which cannot be revoked.
        if name == self.certificate.name() {
            return Err(Error::SameNameAsIssuer(name.to_owned()));
        }
        self.certify(name, key, now, valid_for, |own| extensions::for_authority(key, Some(own)))
    }

    fn certify(
        &self,
        name: &str,
        key: &PublicKey,
        now: SystemTime,
        valid_for: Duration,
        extensions: impl FnOnce(&TbsCertificate) -> der::Result<Vec<Extension>>,
    ) -> Result<Certificate, Error> {
        self.certificate.check_validity(now).map_err(Error::AuthorityUnusable)?;
        let remaining = self.certificate.not_after().duration_since(now).unwrap_or_default();
        let validity = validity(now, valid_for.min(remaining))?;
        let prepare = || -> der::Result<_> {
            let own = x509_cert::Certificate::from_der(self.certificate.der())?.tbs_certificate;
            let (extensions, subject) = (extensions(&own)?, distinguished_name(name)?);
            Ok(Unsigned { issuer: own.subject, subject, validity, key, extensions })
        };
        prepare().map_err(Error::malformed)?.sign(&self.key)
    }
}

struct Unsigned<'a> {
    issuer: Name,
    subject: Name,
    validity: Validity,
    key: &'a PublicKey,
    extensions: Vec<Extension>,
}

impl Unsigned<'_> {
    fn sign(self, signer: &PrivateKey) -> Result<Certificate, Error> {
        let tbs = self.into_tbs(signer).map_err(Error::malformed)?;
        let signature = signer.sign(&tbs.to_der().map_err(Error::malformed)?)?;
        let signed = x509_cert::Certificate {
            signature_algorithm: tbs.signature.clone(),
            tbs_certificate: tbs,
            signature: BitString::from_bytes(&signature).map_err(Error::malformed)?,
        };
        Certificate::from_der(&signed.to_der().map_err(Error::malformed)?)
    }

    fn into_tbs(self, signer: &PrivateKey) -> der::Result<TbsCertificate> {
        let mut tbs = TbsCertificate {
            version: Version::V3,
            serial_number: SerialNumber::new(&[1])?,
            signature: signer.signature_algorithm()?,
            issuer: self.issuer,
            validity: self.validity,
            subject: self.subject,
            subject_public_key_info: self.key.to_info(),
            issuer_unique_id: None,
            subject_unique_id: None,
            extensions: Some(self.extensions),
        };
        // A hash of the contents is unique without a database, and keeps test vectors stable.
        let mut serial = digest::digest(&digest::SHA256, &tbs.to_der()?).as_ref()[..16].to_vec();
        serial[0] = serial[0] & 0x3f | 0x40; // positive, and always 16 bytes
        tbs.serial_number = SerialNumber::new(&serial)?;
        Ok(tbs)
    }
}

fn distinguished_name(name: &str) -> der::Result<Name> {
    let value = Any::new(Tag::Utf8String, name.as_bytes())?;
    Ok(RdnSequence(vec![vec![AttributeTypeAndValue { oid: rfc4519::CN, value }].try_into()?]))
}

fn validity(now: SystemTime, valid_for: Duration) -> Result<Validity, Error> {
    let now = now.duration_since(UNIX_EPOCH).map_err(|_| Error::Validity)?;
    let end = now.checked_add(valid_for).filter(|_| valid_for.as_secs() > 0);
    Ok(Validity {
        not_before: time(now.saturating_sub(BACKDATE))?,
        not_after: time(end.ok_or(Error::Validity)?)?,
    })
}

/// RFC 5280 wants the short form for as long as it reaches.
pub(crate) fn time(since_epoch: Duration) -> Result<Time, Error> {
    UtcTime::from_unix_duration(since_epoch)
        .map(Time::UtcTime)
        .or_else(|_| GeneralizedTime::from_unix_duration(since_epoch).map(Time::GeneralTime))
        .map_err(|_| Error::Validity)
}
