use std::{fmt, time::Duration};

use cll_pki::{Certificate, PrivateKey, Role, VerifyError};
use ring::hmac;

use crate::{
    Beacon, Error, Package, Schedule,
    beacon::{RawBeacon, Series},
    emergency::MAX_CERTIFICATE_LEN,
    metadata::{self, LOOK_BACK, MAX_SPAN, Metadata},
    time, wire,
};

/// A server's secrets, from which every beacon and package follows. Servers that share them
/// agree without talking to each other.
pub struct Generator {
    schedule: Schedule,
    series: Series,
    secret: hmac::Key,
    certificate: Certificate,
    key: PrivateKey,
}

impl Generator {
    /// `secret` must be random. Whoever has it knows every beacon in advance.
    pub fn new(
        schedule: Schedule,
        secret: &[u8; 32],
        certificate: Certificate,
        key: PrivateKey,
    ) -> Result<Self, Error> {
        if certificate.public_key() != key.public_key() {
            return Err(cll_pki::Error::KeyMismatch(certificate.name().to_owned()).into());
        }
        if !certificate.roles().contains(&Role::Beacon) {
            return Err(VerifyError::MissingRole(Role::Beacon).into());
        }
        if certificate.der().len() > MAX_CERTIFICATE_LEN {
            return Err(Error::Setting(format!(
                "the certificate takes {} bytes, but a message has room for \
                 {MAX_CERTIFICATE_LEN}; use smaller keys",
                certificate.der().len()
            )));
        }
        // A changed schedule gets new beacons, so that it cannot reuse or reveal the old ones.
        let times = [schedule.start, schedule.period].map(u64::to_be_bytes);
        let context = [b"cll-beacon 1 schedule", times.as_flattened()].concat();
        let secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), &context);
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref());
        let series = wire::prefix(hmac::sign(&secret, b"series").as_ref());
        Ok(Self { schedule, series, secret, certificate, key })
    }

    /// When the beacons are due.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// The certificate that goes out with its packages.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Any beacon, due or not. Only an [`Emitter`](crate::Emitter) should decide what goes out.
    pub fn beacon(&self, index: u32) -> Beacon {
        let value = wire::prefix(hmac::sign(&self.secret, &index.to_be_bytes()).as_ref());
        Beacon { raw: RawBeacon { series: self.series, index, value }, schedule: self.schedule }
    }

    /// The package to publish while beacon `index` is current. Each covers `span` and is followed
    /// by the next after half of it, so a fresh copy lasts at least half a span.
    pub fn package(&self, index: u32, span: Duration) -> Result<Package, Error> {
        self.sign(self.due_metadata(index, span)?)
    }

    pub(crate) fn due_metadata(&self, index: u32, span: Duration) -> Result<Metadata, Error> {
        let len = u32::try_from(time::millis(span).div_ceil(self.schedule.period)).ok();
        let len = len.filter(|len| (2..=MAX_SPAN).contains(len));
        let len = len.ok_or(Error::Span { span, period: self.schedule.period() })?;
        Ok(self.metadata(index, len / 2, len))
    }

    /// Packages cover `len` beacons and begin every `stride`. This is the latest that has `index`.
    pub(crate) fn metadata(&self, index: u32, stride: u32, len: u32) -> Metadata {
        let before = index.saturating_sub(1) / stride * stride;
        Metadata {
            signer: metadata::key_id(self.key.public_key()),
            series: self.series,
            schedule: self.schedule,
            first: before.saturating_sub(LOOK_BACK) + 1,
            last: before.saturating_add(len),
        }
    }

    pub(crate) fn sign(&self, metadata: Metadata) -> Result<Package, Error> {
        let id = metadata.id();
        let fingerprints: Vec<_> = (metadata.first..=metadata.last)
            .map(|index| metadata::fingerprint(&id, &self.beacon(index).raw))
            .collect();
        let signature =
            self.key.sign(&metadata.to_be_signed(&metadata::part_digests(&fingerprints)))?;
        Ok(Package { metadata, id, certificate: self.certificate.clone(), signature, fingerprints })
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("schedule", &self.schedule).finish_non_exhaustive()
    }
}
