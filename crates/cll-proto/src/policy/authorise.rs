//! The checks of a verified host that depend on what we know now.

use std::{net::Ipv4Addr, time::Duration};

use cll_pki::{Mac, VerifyError};

use super::{lan::Lan, plaintext::Case};
use crate::{
    Config, DropReason,
    context::Context,
    drops::Result,
    identity::{PeerIdentity, PeerLease, Refusal, Verified},
    revocation::Revocations,
};

/// Returns the host's identity, and how long that identity can be trusted.
pub(crate) fn authorise(
    cx: &mut Context,
    lan: &Lan,
    revocations: &Revocations,
    Verified { mut identity, mut lease_refusal }: Verified,
) -> Result<(PeerIdentity, Duration)> {
    if revocations.is_revoked(&identity.key) {
        let revoked = VerifyError::Revoked(identity.name());
        return Err(cx.out.refuse(Refusal::untrusted(identity.mac, revoked)));
    }
    check_protocol(cx.config(), &identity)
        .map_err(|reason| cx.out.refuse(Refusal::new(identity.mac, reason)))?;
    let is_invalid = |lease: &mut PeerLease| match lease.signed {
        Some((signer, _)) => revocations.is_revoked(&signer),
        None => !may_claim(cx, lan, identity.mac, lease.address),
    };
    if identity.lease.take_if(is_invalid).is_some() {
        lease_refusal = Some(Refusal::new(identity.mac, DropReason::BadLease));
    }
    // A bad lease costs the host its address, and not its identity.
    if let Some(refusal) = lease_refusal {
        let reason = cx.out.refuse(refusal);
        cx.out.drops.add(reason, 1);
    }
    let now = cx.validation_time().for_certificate(&identity.certificate);
    let trusted_for = identity.trusted_until().duration_since(now);
    Ok((identity, trusted_for.map_err(|_| DropReason::CertificateExpired)?))
}

/// The host's signature covers its features, so this check binds the signature to our LAN.
pub(crate) fn check_protocol(config: &Config, identity: &PeerIdentity) -> Result {
    match identity.features {
        _ if config.min_protocol < 2 => Ok(()),
        None => Err(DropReason::OldProtocol),
        Some(features) if features.lan != config.lan_id() => Err(DropReason::OtherLan),
        Some(_) => Ok(()),
    }
}

/// Whether `mac` may use `address` without a lease certificate.
fn may_claim(cx: &Context, lan: &Lan, mac: Mac, address: Ipv4Addr) -> bool {
    let mut owners = lan.directory().certified_owners(address.into(), cx.validation_time().at);
    lan.allows_unsigned_lease(cx.config(), address)
        && !cx.credentials().covers(address.into())
        && !lan.legacy().has_address(address.into())
        && owners.all(|owner| owner == mac)
}

impl Lan {
    pub(crate) fn allows_unsigned_lease(&self, config: &Config, address: Ipv4Addr) -> bool {
        Case::UnsignedLease.is_allowed(config) || self.legacy().has_in_pool(address)
    }
}
