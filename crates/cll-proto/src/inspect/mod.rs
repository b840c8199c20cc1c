//! The cross-layer checks: whatever a plain frame says about its sender must be in the sender's
//! certificate.

mod claims;
mod ipv6;

use std::net::{IpAddr, Ipv6Addr};

use cll_pki::{Certificate, Mac, Role};
use ipnet::IpNet;

pub(crate) use self::claims::{Claims, Discovery};
use crate::{DropReason, wire::handshake::Target};

/// Whether `address` is listed in `certificate`, or is an IPv6 address made from its MAC.
pub(crate) fn owns(certificate: &Certificate, address: IpAddr) -> bool {
    certificate.addresses().contains(&address)
        || matches!((address, certificate.mac()), (IpAddr::V6(address), Some(mac)) if is_eui64(address, mac))
}

pub(crate) fn is_target(certificate: &Certificate, target: Target) -> bool {
    match target {
        Target::Mac(mac) => certificate.mac() == Some(mac),
        Target::Address(address) => owns(certificate, address),
    }
}

fn is_eui64(address: Ipv6Addr, Mac([a, b, c, d, e, f]): Mac) -> bool {
    address.octets()[8..] == [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
}

impl Claims {
    /// Whether the holder of `receiver` may see this frame of ours. The stack chose the peer by
    /// its MAC alone, and two certificates can name one MAC.
    pub(crate) fn is_fit_for(&self, receiver: &Certificate, networks: &[IpNet]) -> bool {
        self.discovery.is_some()
            || self
                .destination
                .is_none_or(|to| owns(receiver, to) || routes(receiver, to, networks))
    }

    /// Checks a frame that came from the holder of `sender`, on a LAN made of `networks`.
    pub(crate) fn check(&self, sender: &Certificate, networks: &[IpNet]) -> Result<(), DropReason> {
        if self.mac.is_some() && self.mac != sender.mac() {
            return Err(DropReason::SpoofedMac);
        }
        let is_routed = |source| self.discovery.is_none() && routes(sender, source, networks);
        let source_holds =
            self.source.is_none_or(|source| owns(sender, source) || is_routed(source));
        let answer_holds = match self.discovery {
            Some(Discovery::Answer(address)) => owns(sender, address),
            _ => true,
        };
        if source_holds && answer_holds { Ok(()) } else { Err(DropReason::SpoofedAddress) }
    }
}

fn routes(certificate: &Certificate, address: IpAddr, networks: &[IpNet]) -> bool {
    certificate.roles().contains(&Role::Router) && is_remote(address, networks)
}

/// With no network of its family to compare, an address may be a neighbour's.
fn is_remote(address: IpAddr, networks: &[IpNet]) -> bool {
    let is_link_local = match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.to_ipv4_mapped().is_some(),
    };
    !is_link_local
        && networks.iter().any(|network| network.addr().is_ipv4() == address.is_ipv4())
        && !networks.iter().any(|network| network.contains(&address))
}
