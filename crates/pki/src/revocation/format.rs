//! The DER of a list: RFC 5280's `TBSCertList`, with one extension of our own.
//!
//! x509-cert's types will not do, as their OIDs have no room for an arc as large as a UUID.

use der::{
    AnyRef, Decode, Sequence, Tag, Tagged,
    asn1::{OctetStringRef, UintRef},
};
use x509_cert::time::Time;

use crate::role;

pub(super) const X509_V2: u8 = 1;
pub(super) const REVOKED_KEYS_VERSION: u8 = 1;

pub(super) const NUMBER_OID: &[u8] = &[0x55, 0x1d, 20];
pub(super) const AUTHORITY_KEY_OID: &[u8] = &[0x55, 0x1d, 35];
pub(super) const REVOKED_KEYS_OID: &[u8] = &role::cll_oid(100);

#[derive(Sequence)]
pub(super) struct TbsCertList<'a> {
    pub(super) version: u8,
    pub(super) algorithm: AnyRef<'a>,
    pub(super) issuer: AnyRef<'a>,
    pub(super) this_update: Time,
    pub(super) next_update: Option<Time>,
    pub(super) entries: Option<Vec<Entry<'a>>>,
    #[asn1(context_specific = "0")]
    pub(super) extensions: Vec<Extension<'a>>,
}

impl<'a> TbsCertList<'a> {
    pub(super) fn extension<T: Decode<'a>>(&self, oid: &[u8]) -> der::Result<Option<T>> {
        let found = self.extensions.iter().find(|extension| extension.is(oid));
        found.map(|extension| T::from_der(extension.value.as_bytes())).transpose()
    }
}

/// A revoked certificate, for other programs. CLL itself goes by [`RevokedKeys`].
#[derive(Sequence)]
pub(super) struct Entry<'a> {
    pub(super) serial: UintRef<'a>,
    pub(super) date: Time,
    pub(super) extensions: Option<AnyRef<'a>>,
}

#[derive(Sequence)]
pub(super) struct Extension<'a> {
    id: AnyRef<'a>,
    #[asn1(default = "Default::default")]
    pub(super) critical: bool,
    value: OctetStringRef<'a>,
}

impl<'a> Extension<'a> {
    pub(super) fn new(oid: &'a [u8], value: &'a [u8]) -> der::Result<Self> {
        let id = AnyRef::new(Tag::ObjectIdentifier, oid)?;
        Ok(Self { id, critical: false, value: OctetStringRef::new(value)? })
    }

    fn is(&self, oid: &[u8]) -> bool {
        self.id.tag() == Tag::ObjectIdentifier && self.id.value() == oid
    }
}

#[derive(Sequence)]
pub(super) struct RevokedKeys<'a> {
    pub(super) version: u8,
    /// The fingerprint of the CA's key.
    pub(super) issuer_key: OctetStringRef<'a>,
    /// The fingerprints of the revoked keys, joined in ascending order.
    pub(super) keys: OctetStringRef<'a>,
}
