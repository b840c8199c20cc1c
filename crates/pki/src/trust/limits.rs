//! What a CA's own certificate allows it to sign.

use std::net::Ipv4Addr;

use der::{Any, AnyRef, Decode, Encode, oid::AssociatedOid};
use x509_cert::{
    TbsCertificate,
    ext::pkix::{
        BasicConstraints, CertificatePolicies, CrlDistributionPoints, ExtendedKeyUsage, KeyUsage,
        NameConstraints, SubjectAltName, constraints::name::GeneralSubtrees, name::GeneralName,
    },
};

use crate::{Certificate, Pool, Role, extensions};

/// The DER contents of the OID `anyExtendedKeyUsage`.
const ANY_USAGE: &[u8] = &[0x55, 0x1d, 0x25, 0];

/// The extensions of a CA certificate that limit it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) may_sign_certificates: bool,
    pub(super) may_sign_lists: bool,
    pub(super) has_unknown_critical_extension: bool,
    /// How many intermediates may follow this CA.
    pub(super) path_len: Option<u8>,
    /// The extended key usages, if the certificate lists any.
    usages: Option<Vec<Any>>,
    name_constraints: der::Result<Option<NameConstraints>>,
}

impl Limits {
    /// An extension that cannot be parsed allows nothing.
    pub(super) fn of(ca: &Certificate) -> der::Result<Self> {
        let tbs = x509_cert::Certificate::from_der(ca.der())?.tbs_certificate;
        let key_usage = |allows: fn(&KeyUsage) -> bool| {
            tbs.get().is_ok_and(|found| found.is_none_or(|(_, usage)| allows(&usage)))
        };
        Ok(Self {
            may_sign_certificates: key_usage(KeyUsage::key_cert_sign),
            may_sign_lists: key_usage(KeyUsage::crl_sign),
            has_unknown_critical_extension: has_unknown_critical_extension(&tbs),
            path_len: tbs.get::<BasicConstraints>()?.and_then(|(_, it)| it.path_len_constraint),
            usages: extensions::read_usages(&tbs).unwrap_or(Some(Vec::new())),
            name_constraints: tbs.get().map(|found| found.map(|(_, constraints)| constraints)),
        })
    }

    pub(super) fn may_grant(&self, role: Role) -> bool {
        let grants = |usage: &Any| [role.oid(), ANY_USAGE].contains(&usage.value());
        self.usages.as_ref().is_none_or(|usages| usages.iter().any(grants))
    }

    /// The contents of the name constraints for webpki to enforce, or `None` to leave them whole.
    ///
    /// webpki takes all `otherName`s for one type. It would refuse a host's MAC for a constraint
    /// on, say, Windows account names, so constraints on other types are left out.
    pub(super) fn applicable_name_constraints(&self) -> Option<Vec<u8>> {
        let mut constraints = self.name_constraints.clone().ok()??;
        for subtrees in [&mut constraints.permitted_subtrees, &mut constraints.excluded_subtrees] {
            subtrees.iter_mut().for_each(|subtrees| {
                subtrees.retain(|subtree| match &subtree.base {
                    GeneralName::OtherName(name) => name.type_id == extensions::ID_ON_MAC_ADDRESS,
                    _ => true,
                });
            });
            subtrees.take_if(|subtrees| subtrees.is_empty());
        }
        Some(AnyRef::from_der(&constraints.to_der().ok()?).ok()?.value().to_vec())
    }

    /// Whether the name constraints allow every address of `pool`, and not only its two ends.
    pub(super) fn permits(&self, pool: Pool) -> bool {
        let Ok(constraints) = &self.name_constraints else { return false };
        constraints.as_ref().is_none_or(|constraints| {
            let permitted = ipv4_ranges(&constraints.permitted_subtrees);
            let excluded = ipv4_ranges(&constraints.excluded_subtrees);
            (permitted.is_empty() || pool.is_covered_by(&permitted))
                && !excluded.iter().any(|range| range.overlaps(pool))
        })
    }
}

/// No policy is ever required of a chain, so any certificate policies will do.
fn has_unknown_critical_extension(tbs: &TbsCertificate) -> bool {
    let known = [
        BasicConstraints::OID,
        CertificatePolicies::OID,
        CrlDistributionPoints::OID,
        ExtendedKeyUsage::OID,
        KeyUsage::OID,
        NameConstraints::OID,
        SubjectAltName::OID,
    ];
    let mut extensions = tbs.extensions.iter().flatten();
    extensions.any(|extension| extension.critical && !known.contains(&extension.extn_id))
}

fn ipv4_ranges(subtrees: &Option<GeneralSubtrees>) -> Vec<Pool> {
    let range = |name: &GeneralName| {
        let GeneralName::IpAddress(octets) = name else { return None };
        let (&[address, mask], []) = octets.as_bytes().as_chunks() else { return None };
        let (address, mask) = (Ipv4Addr::from(address), Ipv4Addr::from(mask));
        Pool::new(address & mask, address | !mask)
    };
    subtrees.iter().flatten().filter_map(|subtree| range(&subtree.base)).collect()
}
