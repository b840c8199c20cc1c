use std::{
    collections::{BTreeSet, HashSet},
    time::{SystemTime, UNIX_EPOCH},
};

use der::{
    AnyRef, Decode, Encode,
    asn1::{BitStringRef, OctetStringRef, UintRef},
};
use x509_cert::time::Time;

use super::{
    RevocationList,
    format::{
        AUTHORITY_KEY_OID, Entry, Extension, NUMBER_OID, REVOKED_KEYS_OID, REVOKED_KEYS_VERSION,
        RevokedKeys, TbsCertList, X509_V2,
    },
    malformed,
};
use crate::{Authority, Certificate, Error, authority, extensions, signed::Signed};

impl Authority {
    /// Makes the list that follows `earlier`: all of its keys, and the keys of `certificates`.
    pub fn revoke(
        &self,
        earlier: Option<&RevocationList>,
        certificates: &[Certificate],
        now: SystemTime,
    ) -> Result<RevocationList, Error> {
        self.revoke_with_keys(earlier, certificates, &[], now)
    }

    /// Like [`revoke`](Self::revoke), and also revokes the keys with these fingerprints.
    pub fn revoke_with_keys(
        &self,
        earlier: Option<&RevocationList>,
        certificates: &[Certificate],
        keys: &[[u8; 32]],
        now: SystemTime,
    ) -> Result<RevocationList, Error> {
        if earlier.is_some_and(|list| !list.is_signed_by(self.certificate())) {
            return Err(Error::ForeignList(self.certificate().name().to_owned()));
        }
        let is_own_or_root = |certificate: &&Certificate| {
            certificate.is_root()
                || certificate.is_authority() && certificate.public_key() == self.key().public_key()
        };
        if let Some(ca) = certificates.iter().find(is_own_or_root) {
            return Err(Error::RevokingAuthority(ca.name().to_owned()));
        }
        let number = earlier.map_or(0, RevocationList::number).checked_add(1);
        let number = number.ok_or_else(|| malformed("its number can go no higher"))?;
        let now = now.duration_since(UNIX_EPOCH).map_err(|_| Error::Validity)?;
        let date = authority::time(now.saturating_sub(authority::BACKDATE))?;

        let contents =
            self.list_contents(earlier, certificates, keys, number, date).map_err(malformed)?;
        let signature = self.key().sign(&contents)?;
        let encode = || {
            let algorithm = self.key().signature_algorithm()?.to_der()?;
            let signed = Signed {
                contents: AnyRef::from_der(&contents)?,
                algorithm: AnyRef::from_der(&algorithm)?,
                signature: BitStringRef::from_bytes(&signature)?,
            };
            signed.to_der()
        };
        RevocationList::from_der(&encode().map_err(malformed)?)
    }

    fn list_contents(
        &self,
        earlier: Option<&RevocationList>,
        certificates: &[Certificate],
        keys: &[[u8; 32]],
        number: u64,
        date: Time,
    ) -> der::Result<Vec<u8>> {
        let own = x509_cert::Certificate::from_der(self.certificate().der())?.tbs_certificate;
        let entries = self.entries(earlier, certificates, date)?;

        let added = certificates.iter().map(|certificate| certificate.public_key().fingerprint());
        let kept = earlier.iter().flat_map(|list| list.keys()).chain(keys).copied();
        let keys: Vec<u8> =
            kept.chain(added).collect::<BTreeSet<_>>().into_iter().flatten().collect();
        let issuer_key = self.key().public_key().fingerprint();
        let revoked = RevokedKeys {
            version: REVOKED_KEYS_VERSION,
            issuer_key: OctetStringRef::new(&issuer_key)?,
            keys: OctetStringRef::new(&keys)?,
        };

        let mut values =
            vec![(NUMBER_OID, number.to_der()?), (REVOKED_KEYS_OID, revoked.to_der()?)];
        if let Some(id) = extensions::authority_key_id(&own)? {
            values.insert(0, (AUTHORITY_KEY_OID, id.to_der()?));
        }
        let extensions = values.iter().map(|(oid, value)| Extension::new(oid, value));
        let (algorithm, issuer) =
            (self.key().signature_algorithm()?.to_der()?, own.subject.to_der()?);
        let contents = TbsCertList {
            version: X509_V2,
            algorithm: AnyRef::from_der(&algorithm)?,
            issuer: AnyRef::from_der(&issuer)?,
            this_update: date,
            // RFC 5280 wants the field, and a list never expires.
            next_update: Some(Time::INFINITY),
            entries: (!entries.is_empty()).then_some(entries),
            extensions: extensions.collect::<der::Result<_>>()?,
        };
        contents.to_der()
    }

    fn entries<'a>(
        &self,
        earlier: Option<&'a RevocationList>,
        certificates: &'a [Certificate],
        date: Time,
    ) -> der::Result<Vec<Entry<'a>>> {
        let mut entries = Vec::new();
        if let Some(list) = earlier {
            let contents: TbsCertList<'_> = Signed::from_der(list.der())?.contents.decode_as()?;
            entries = contents.entries.unwrap_or_default();
        }
        let mut listed: HashSet<_> = entries.iter().map(|entry| entry.serial.as_bytes()).collect();
        // Another CA's serial number means nothing in this list.
        for certificate in certificates.iter().filter(|c| c.issuer() == self.certificate().name()) {
            let serial = UintRef::new(certificate.serial())?;
            if listed.insert(serial.as_bytes()) {
                entries.push(Entry { serial, date, extensions: None });
            }
        }
        Ok(entries)
    }
}
