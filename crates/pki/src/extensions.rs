//! The X.509 extensions that carry a [`Template`], in both directions.

use std::{collections::BTreeSet, net::IpAddr};

use x509_cert::{
    TbsCertificate, Version,
    der::{
        self, Any, Decode, Encode, Tag, Tagged,
        asn1::{OctetString, SetOfVec},
        oid::{AssociatedOid, ObjectIdentifier},
    },
    ext::{
        Extension,
        pkix::{
            AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
            SubjectAltName, SubjectDirectoryAttributes, SubjectKeyIdentifier,
            name::{GeneralName, OtherName},
        },
    },
};

use crate::{Error, Group, Mac, Pool, PublicKey, Role, Template, role::cll_oid};

/// The type of the attribute that lists a host's groups.
const GROUPS: [u8; 21] = cll_oid(101);

pub(crate) const ID_ON_MAC_ADDRESS: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.8.12");

fn encode(
    extn_id: ObjectIdentifier,
    critical: bool,
    value: &impl Encode,
) -> der::Result<Extension> {
    Ok(Extension { extn_id, critical, extn_value: OctetString::new(value.to_der()?)? })
}

/// For a root, or with an `issuer` for an intermediate, which may certify no further CA.
pub(crate) fn for_authority(
    key: &PublicKey,
    issuer: Option<&TbsCertificate>,
) -> der::Result<Vec<Extension>> {
    let constraints = BasicConstraints { ca: true, path_len_constraint: issuer.map(|_| 0) };
    let usage = KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign);
    let mut extensions = vec![
        encode(BasicConstraints::OID, true, &constraints)?,
        encode(KeyUsage::OID, true, &usage)?,
        encode(SubjectKeyIdentifier::OID, false, &OctetString::new(&key.fingerprint()[..20])?)?,
    ];
    if let Some(id) = issuer.map(authority_key_id).transpose()?.flatten() {
        extensions.push(encode(AuthorityKeyIdentifier::OID, false, &id)?);
    }
    Ok(extensions)
}

pub(crate) fn for_leaf(subject: &Template, issuer: &TbsCertificate) -> der::Result<Vec<Extension>> {
    // A lease key's certificate is sent in every client's handshake, so it has nothing optional.
    let is_minimal = subject.pool.is_some();
    let mut extensions = Vec::new();
    if !is_minimal {
        extensions.push(encode(
            KeyUsage::OID,
            true,
            &KeyUsage(KeyUsages::DigitalSignature.into()),
        )?);
    }

    // As raw values, because the OID type has no room for an arc as large as a UUID.
    let roles = subject.roles.iter().map(|role| Any::new(Tag::ObjectIdentifier, role.oid()));
    extensions.push(encode(ExtendedKeyUsage::OID, false, &roles.collect::<Result<Vec<_>, _>>()?)?);

    let mut names: Vec<GeneralName> = subject.addresses.iter().map(|&ip| ip.into()).collect();
    if let Some(pool) = subject.pool {
        names.extend([pool.first(), pool.last()].map(|end| IpAddr::V4(end).into()));
    }
    if let Some(mac) = subject.mac {
        let value = Any::new(Tag::OctetString, mac.0)?;
        names.push(GeneralName::OtherName(OtherName { type_id: ID_ON_MAC_ADDRESS, value }));
    }
    if !names.is_empty() {
        extensions.push(encode(SubjectAltName::OID, false, &names)?);
    }

    // Attributes, because an extension's own OID cannot be written raw.
    let mut attributes = Vec::new();
    if let Some(terms) = &subject.terms {
        let value = Any::new(Tag::OctetString, terms.as_slice())?;
        attributes.push(attribute(Role::Submission.oid(), vec![value])?);
    }
    if !subject.groups.is_empty() {
        let names = BTreeSet::from_iter(&subject.groups).into_iter();
        let values = names.map(|group| Any::new(Tag::Utf8String, group.as_str().as_bytes()));
        attributes.push(attribute(&GROUPS, values.collect::<Result<_, _>>()?)?);
    }
    if !attributes.is_empty() {
        extensions.push(encode(SubjectDirectoryAttributes::OID, false, &attributes)?);
    }
    if let Some(id) = authority_key_id(issuer)?.filter(|_| !is_minimal) {
        extensions.push(encode(AuthorityKeyIdentifier::OID, false, &id)?);
    }
    Ok(extensions)
}

fn attribute(kind: &[u8], values: Vec<Any>) -> der::Result<Vec<Any>> {
    let values = Any::encode_from(&SetOfVec::try_from(values)?)?;
    Ok(vec![Any::new(Tag::ObjectIdentifier, kind)?, values])
}

/// OpenSSL needs this to tell apart two CAs of one name.
pub(crate) fn authority_key_id(
    issuer: &TbsCertificate,
) -> der::Result<Option<AuthorityKeyIdentifier>> {
    Ok(issuer.get()?.map(|(_, SubjectKeyIdentifier(id))| AuthorityKeyIdentifier {
        key_identifier: Some(id),
        ..Default::default()
    }))
}

pub(crate) fn read_template(name: String, tbs: &TbsCertificate) -> Result<Template, Error> {
    let roles = read_roles(tbs).map_err(Error::malformed)?;
    let terms = match roles.contains(&Role::Submission) {
        true => read_terms(tbs).map_err(Error::malformed)?,
        false => None,
    };
    // Other programs use that extension too, so one that cannot be read only grants no group.
    let groups = read_groups(tbs).unwrap_or_default();
    let mut subject =
        Template { name, mac: None, addresses: Vec::new(), roles, terms, pool: None, groups };
    let names = tbs.get::<SubjectAltName>().map_err(Error::malformed)?;
    for name in names.into_iter().flat_map(|(_, names)| names.0) {
        match name {
            GeneralName::IpAddress(octets) => {
                subject.addresses.push(read_address(octets.as_bytes())?)
            }
            GeneralName::OtherName(other) if other.type_id == ID_ON_MAC_ADDRESS => {
                match (other.value.tag(), other.value.value().try_into(), subject.mac) {
                    (Tag::OctetString, Ok(octets), None) => subject.mac = Some(Mac(octets)),
                    _ => return Err(Error::malformed("it must hold one MAC of six bytes")),
                }
            }
            _ => {}
        }
    }
    if subject.roles.contains(&Role::DhcpServer)
        && let [IpAddr::V4(first), IpAddr::V4(last)] = subject.addresses[..]
    {
        subject.pool = Pool::new(first, last);
        subject.addresses.clear();
    }
    Ok(subject)
}

fn read_address(octets: &[u8]) -> Result<IpAddr, Error> {
    <[u8; 4]>::try_from(octets)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
        .map_err(|_| Error::malformed("an IP address has neither 4 nor 16 bytes"))
}

fn read_roles(tbs: &TbsCertificate) -> der::Result<Vec<Role>> {
    // A CA's usages limit what it may grant. It holds none of them itself.
    if is_authority(tbs)? {
        return Ok(Vec::new());
    }
    let usages = read_usages(tbs)?.unwrap_or_default();
    let granted = |role: &Role| {
        usages
            .iter()
            .any(|usage| usage.tag() == Tag::ObjectIdentifier && usage.value() == role.oid())
    };
    Ok(Role::ALL.into_iter().filter(granted).collect())
}

/// The extended key usages as raw values, if the certificate has that extension.
pub(crate) fn read_usages(tbs: &TbsCertificate) -> der::Result<Option<Vec<Any>>> {
    let found = tbs.extensions.iter().flatten().find(|it| it.extn_id == ExtendedKeyUsage::OID);
    found.map(|extension| Vec::from_der(extension.extn_value.as_bytes())).transpose()
}

fn read_terms(tbs: &TbsCertificate) -> der::Result<Option<Vec<u8>>> {
    let values = read_attribute(tbs, Role::Submission.oid())?;
    values.map(|values| Ok(OctetString::from_der(values.value())?.into_bytes())).transpose()
}

fn read_groups(tbs: &TbsCertificate) -> Option<Vec<Group>> {
    let values = read_attribute(tbs, &GROUPS).ok()??;
    let names: Vec<String> = Any::new(Tag::Sequence, values.value()).ok()?.decode_as().ok()?;
    let groups: BTreeSet<Group> = names.iter().filter_map(|name| name.parse().ok()).collect();
    Some(groups.into_iter().collect())
}

/// The set of values of one of the subject's directory attributes.
fn read_attribute(tbs: &TbsCertificate, wanted: &[u8]) -> der::Result<Option<Any>> {
    let extensions = tbs.extensions.iter().flatten();
    for extension in extensions.filter(|found| found.extn_id == SubjectDirectoryAttributes::OID) {
        for attribute in Vec::<Vec<Any>>::from_der(extension.extn_value.as_bytes())? {
            if let [kind, values] = attribute.as_slice()
                && kind.tag() == Tag::ObjectIdentifier
                && kind.value() == wanted
            {
                return Ok(Some(values.clone()));
            }
        }
    }
    Ok(None)
}

pub(crate) fn is_authority(tbs: &TbsCertificate) -> der::Result<bool> {
    // An old root of X.509 version 1 has no extensions with which to say so.
    let is_old_root = tbs.version == Version::V1 && tbs.subject == tbs.issuer;
    Ok(is_old_root || tbs.get::<BasicConstraints>()?.is_some_and(|(_, constraints)| constraints.ca))
}
