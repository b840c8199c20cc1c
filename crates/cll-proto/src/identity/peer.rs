//! Verifying another host's certificate and lease.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::SystemTime,
};

use cll_pki::{Certificate, Mac, Role, TrustBundle, VerifyError};

use super::{clock::ValidationTime, owner::AddressOwner};
use crate::{
    DropReason, packet, time,
    wire::{
        extensions::{Extensions, Features},
        lease::Lease,
    },
};

/// The hash of a public key. Revocation lists name keys by it.
pub(crate) type Fingerprint = [u8; 32];

/// Why a handshake, a broadcast or a lease from `mac` was refused.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) mac: Mac,
    pub(crate) reason: DropReason,
    pub(crate) detail: Option<VerifyError>,
}

impl Refusal {
    pub(crate) fn new(mac: Mac, reason: DropReason) -> Self {
        Self { mac, reason, detail: None }
    }

    pub(crate) fn untrusted(mac: Mac, error: VerifyError) -> Self {
        let reason = match error {
            VerifyError::Expired { .. } => DropReason::CertificateExpired,
            VerifyError::NotYetValid { .. } => DropReason::CertificateNotYetValid,
            VerifyError::Revoked(_) => DropReason::CertificateRevoked,
            _ => DropReason::UntrustedCertificate,
        };
        Self { mac, reason, detail: Some(error) }
    }
}

/// The address that a peer has from DHCP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PeerLease {
    pub(crate) address: Ipv4Addr,
    /// The key that signed the lease, and the lease's end. `None` if the address is only claimed.
    pub(crate) signed: Option<(Fingerprint, SystemTime)>,
}

impl PeerLease {
    /// Verifies a lease certificate for the host with this MAC and key.
    pub(crate) fn verify(
        lease: &[u8],
        (mac, key): (Mac, &Fingerprint),
        trust: &TrustBundle,
        time: ValidationTime,
    ) -> Result<Self, Refusal> {
        let bad = || Refusal::new(mac, DropReason::BadLease);
        let lease = Lease::parse(lease).map_err(|_| bad())?;
        let signer = Certificate::from_der(lease.signer).map_err(|_| bad())?;
        let until = time::from_unix(lease.not_after);
        if until <= time.at {
            return Err(Refusal::new(mac, DropReason::LeaseExpired));
        }
        if !signer.pool().is_some_and(|pool| pool.contains(lease.address)) {
            return Err(Refusal::new(mac, DropReason::OutsidePool));
        }
        let trusted_until = trust
            .verify(&signer, Role::DhcpServer, time.for_certificate(&signer))
            .map_err(|error| Refusal { detail: Some(error), ..bad() })?;
        if !signer.public_key().verifies(&lease.signed_bytes(mac, key), lease.signature) {
            return Err(bad());
        }
        let signed = (signer.public_key().fingerprint(), until.min(trusted_until));
        Ok(Self { address: lease.address, signed: Some(signed) })
    }
}

/// A host that a trusted CA has certified.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PeerIdentity {
    pub(crate) mac: Mac,
    pub(crate) certificate: Arc<Certificate>,
    pub(crate) key: Fingerprint,
    pub(crate) lease: Option<PeerLease>,
    /// `None` for a host of version 1.
    pub(crate) features: Option<Features>,
    certified_until: SystemTime,
}

/// An identity whose signatures hold. The policy has yet to authorise it.
pub(crate) struct Verified {
    pub(crate) identity: PeerIdentity,
    /// Why the lease that came with the certificate was left out.
    pub(crate) lease_refusal: Option<Refusal>,
}

impl PeerIdentity {
    /// Verifies a certificate that came from `mac`, and that its key signed `signed`.
    pub(crate) fn verify(
        trust: &TrustBundle,
        time: ValidationTime,
        mac: Mac,
        (certificate, extensions): (&[u8], Extensions<'_>),
        (signed, signature): (&[u8], &[u8]),
    ) -> Result<Verified, Refusal> {
        let refuse = |reason| Refusal::new(mac, reason);
        let certificate = Certificate::from_der(certificate)
            .map_err(|_| refuse(DropReason::UntrustedCertificate))?;
        if certificate.mac() != Some(mac) {
            return Err(refuse(DropReason::SpoofedMac));
        }
        let verify = |role| {
            let verdict = trust.verify(&certificate, role, time.for_certificate(&certificate));
            verdict.map_err(|error| Refusal::untrusted(mac, error))
        };
        let mut certified_until = verify(Role::Host)?;
        if certificate.roles().contains(&Role::Router) {
            // An intermediate CA may be allowed to certify hosts and not routers.
            certified_until = certified_until.min(verify(Role::Router)?);
        }
        if !certificate.public_key().verifies(signed, signature) {
            return Err(refuse(DropReason::BadSignature));
        }
        let key = certificate.public_key().fingerprint();
        let lease =
            extensions.lease.map(|lease| PeerLease::verify(lease, (mac, &key), trust, time));
        let claimed = extensions.claimed_address.map(|address| PeerLease { address, signed: None });
        let (lease, lease_refusal) = match lease {
            Some(Ok(lease)) => (Some(lease), None),
            Some(Err(refusal)) => (None, Some(refusal)),
            None => (claimed, None),
        };
        let (certificate, features) = (certificate.into(), extensions.features);
        let identity = Self { mac, certificate, key, lease, features, certified_until };
        Ok(Verified { identity, lease_refusal })
    }

    pub(crate) fn name(&self) -> String {
        self.certificate.name().to_owned()
    }

    pub(crate) fn epoch(&self) -> Option<u32> {
        self.features.map(|features| features.epoch)
    }

    pub(crate) fn trusted_until(&self) -> SystemTime {
        let signed = self.lease.and_then(|lease| lease.signed);
        signed.map_or(self.certified_until, |(_, end)| end.min(self.certified_until))
    }
}

impl AddressOwner for PeerIdentity {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn owns(&self, address: IpAddr) -> bool {
        self.certificate.addresses().contains(&address)
            || packet::eui64_mac(address) == Some(self.mac)
            || self.lease.is_some_and(|lease| lease.address == address)
    }

    fn is_router(&self) -> bool {
        self.certificate.roles().contains(&Role::Router)
    }
}
